//! Does a Service's job: one address that leads to the replicas that are ready.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use crate::{Port, Result};

pub(crate) struct Service {
    pub(crate) port: Port,
    pub(crate) endpoints: Endpoints,
    _runtime: Runtime,
}

#[derive(Clone, Default)]
pub(crate) struct Endpoints(Arc<Mutex<VecDeque<SocketAddr>>>);

impl Endpoints {
    fn lock(&self) -> MutexGuard<'_, VecDeque<SocketAddr>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, address: SocketAddr) {
        self.lock().push_back(address);
    }

    /// As in a cluster, connections that are open stay open.
    pub(crate) fn remove(&self, address: SocketAddr) {
        self.lock().retain(|other| *other != address);
    }

    fn next(&self) -> Option<SocketAddr> {
        let mut endpoints = self.lock();
        endpoints.pop_front().inspect(|address| endpoints.push_back(*address))
    }
}

impl Service {
    pub(crate) fn start() -> Result<Self> {
        let port = Port::claim()?;
        let endpoints = Endpoints::default();
        let runtime = crate::http::runtime()?;
        let listener = runtime.block_on(TcpListener::bind(port.address()))?;
        let ready = endpoints.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if let Some(endpoint) = ready.next() {
                    tokio::spawn(forward(client, endpoint));
                }
            }
        });
        Ok(Self {
            port,
            endpoints,
            _runtime: runtime,
        })
    }
}

async fn forward(mut client: TcpStream, endpoint: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(endpoint).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
