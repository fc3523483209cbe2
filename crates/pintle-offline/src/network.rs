//! Calls to services that a test has not mocked. Nothing starts until a policy makes one.

use std::cell::Cell;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::Duration;

use pintle_cluster::outbound::Outbound;
use pintle_engine::world::{Error, HttpAnswer, HttpCall};
use tokio::runtime::{Builder, Runtime};

const TIMEOUT: Duration = Duration::from_secs(30);

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// How many calls this thread has made.
pub(crate) fn calls() -> u64 {
    CALLS.get()
}

/// Goes through the same block list as a cluster's calls.
pub(crate) fn http(call: &HttpCall) -> Result<HttpAnswer, Error> {
    static OUTBOUND: LazyLock<Outbound> = LazyLock::new(Outbound::default);
    wait(OUTBOUND.call(call))
}

pub(crate) fn wait<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build());
    CALLS.set(calls() + 1);
    let runtime = RUNTIME.as_ref().map_err(|error| Error::Failed(error.to_string()))?;
    runtime
        .block_on(async { tokio::time::timeout(TIMEOUT, call).await })
        .map_err(|_| Error::Deadline)?
}

pub(crate) fn addresses(host: &str) -> Result<Vec<IpAddr>, Error> {
    CALLS.set(calls() + 1);
    let found = (host, 0)
        .to_socket_addrs()
        .map_err(|error| Error::Failed(format!("cannot resolve {host}: {error}")))?;
    Ok(found.map(|address| address.ip()).collect())
}
