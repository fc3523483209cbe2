//! One user's calls, from their arrival to their answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use pintle_cluster::client::{Call, Change, Changes, Form, Transport, Verb};
use pintle_cluster::{Client, Error};
use pintle_value::{Str, Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, sleep_until};

use crate::collection::Delivery;
use crate::{CallEffects, ControlPlane, Request, status, write};

/// Clones are closed together.
#[derive(Clone)]
pub struct Connection {
    plane: Arc<dyn ControlPlane>,
    user: Str,
    closed: Arc<AtomicBool>,
    /// Whether calls take no time.
    immediate: bool,
}

impl Connection {
    pub fn new(plane: Arc<dyn ControlPlane>, user: &str) -> Self {
        Self {
            plane,
            user: user.into(),
            closed: Arc::default(),
            immediate: false,
        }
    }

    pub fn client(&self) -> Client {
        Client::over(Arc::new(self.clone()))
    }

    /// As when the process is killed: no call is sent and no answer arrives. Writes that are under way still land.
    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
    }

    /// Lets time pass, and never returns once the connection is closed.
    async fn wait(&self, time: Duration) {
        if !time.is_zero() && !self.immediate {
            sleep(time).await;
        }
        if self.closed.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    }

    async fn call(&self, call: &Call) -> Result<Value, Error> {
        self.wait(Duration::ZERO).await;
        let server = self.plane.server();
        if call.form == Form::Discovery {
            return Ok(server.types.lock().document(call.path.to_string() == "/api"));
        }
        let request = Request::route(server, &self.user, call)?;
        let CallEffects {
            request_delay,
            failure,
            response_delay,
            loses_answer,
        } = self.plane.call_effects(&request);
        let answer = if let Some(failure) = failure {
            self.wait(request_delay).await;
            Err(failure)
        } else if request.is_write() && !self.immediate {
            // A task of its own, since the server goes on with a write whose caller has gone.
            let plane = Arc::clone(&self.plane);
            let writing = tokio::spawn(async move {
                if !request_delay.is_zero() {
                    sleep(request_delay).await;
                }
                write(&*plane, &request).await
            });
            writing
                .await
                .unwrap_or_else(|error| Err(Error::Transport(error.to_string())))
        } else if request.is_write() {
            write(&*self.plane, &request).await
        } else {
            self.wait(request_delay).await;
            read(&*self.plane, &request, call)
        };
        self.wait(response_delay).await;
        if loses_answer {
            Err(Error::Transport("connection reset by peer".into()))
        } else {
            answer
        }
    }

    async fn open(&self, call: &Call) -> Result<Changes, Error> {
        self.wait(Duration::ZERO).await;
        let request = Request::route(self.plane.server(), &self.user, call)?;
        let call_effects = self.plane.call_effects(&request);
        self.wait(call_effects.request_delay).await;
        if let Some(failure) = call_effects.failure {
            return Err(failure);
        }
        authorize(&*self.plane, &request)?;
        let revision = call
            .path
            .parameter("resourceVersion")
            .and_then(|version| version.parse().ok());
        let deliveries = self
            .plane
            .server()
            .watch(&request.api, request.scope(), revision.unwrap_or_default())?;
        let changes = stream::unfold(
            (self.clone(), request, deliveries),
            async |(this, request, mut deliveries)| {
                let change = this.deliver(&request, &mut deliveries).await?;
                Some((change, (this, request, deliveries)))
            },
        );
        Ok(changes.boxed())
    }

    async fn deliver(
        &self,
        request: &Request,
        from: &mut UnboundedReceiver<Delivery>,
    ) -> Option<Result<Change, Error>> {
        let (revision, stored, change) = from.recv().await?;
        self.wait(Duration::ZERO).await;
        let lag = self.plane.watch_lag(request)?;
        if !lag.is_zero() {
            sleep_until(stored + lag).await;
            self.wait(Duration::ZERO).await;
        }
        Some(match change {
            _ if revision <= self.plane.server().state.lock().compacted => Err(status::expired(None)),
            Change::Applied(object) => Ok(Change::Applied(request.show(object))),
            Change::Deleted(object) => Ok(Change::Deleted(request.show(object))),
            Change::Bookmark(_) => Ok(change),
        })
    }
}

impl Transport for Connection {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Value, Error>> {
        self.call(call).boxed()
    }

    fn watch<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Changes, Error>> {
        self.open(call).boxed()
    }

    fn now(&self) -> Timestamp {
        self.plane.server().now()
    }

    fn immediate(&self) -> Option<Arc<dyn Transport>> {
        Some(Arc::new(Self {
            immediate: true,
            ..self.clone()
        }))
    }
}

fn authorize(plane: &dyn ControlPlane, request: &Request) -> Result<(), Error> {
    if plane.allows(request) {
        Ok(())
    } else {
        Err(status::forbidden(request))
    }
}

fn read(plane: &dyn ControlPlane, request: &Request, call: &Call) -> Result<Value, Error> {
    authorize(plane, request)?;
    let Request {
        api, namespace, name, ..
    } = request;
    if request.verb == Verb::Get {
        let object = plane.server().get(api, namespace, name)?;
        plane.read(request);
        return if object.is_null() {
            Err(status::not_found(&api.plural, name))
        } else {
            Ok(request.show(object))
        };
    }
    let limit = call
        .path
        .parameter("limit")
        .and_then(|limit| limit.parse().ok())
        .filter(|limit| *limit > 0);
    let token = call.path.parameter("continue").unwrap_or_default();
    let (metadata, items) = plane.server().page(api, request.scope(), token, limit)?;
    plane.read(request);
    Ok(Value::object([
        ("apiVersion", api.api_version().into()),
        ("kind", format!("{}List", api.kind).into()),
        ("metadata", metadata),
        ("items", Value::array(items.into_iter().map(|item| request.show(item)))),
    ]))
}

async fn write(plane: &dyn ControlPlane, request: &Request) -> Result<Value, Error> {
    if request.is_access_review() {
        let mut spec = request.body["spec"].clone();
        if request.api.kind.starts_with("Self") {
            spec.set(&["user"], &request.user);
        }
        return Ok(json!({"status": plane.review(&spec)?}));
    }
    authorize(plane, request)?;
    let server = plane.server();
    loop {
        let mut write = write::prepare(server, request)?;
        write.new = plane.admit(&write).await?;
        let stored = match write::commit(server, &write) {
            // If the request has a precondition, preparing it again refuses it.
            Err(error) if error.is_conflict() => continue,
            Err(error) if error.is_already_exists() && request.verb == Verb::Apply => continue,
            stored => stored?,
        };
        if request.verb == Verb::Apply && (!write.dry_run || stored == write.old) {
            write::note_applied(server, &request.api, &request.body);
        }
        if !write.dry_run && stored.resource_version() != write.old.resource_version() {
            plane.stored(request, &write, &stored);
        }
        return Ok(request.show(if stored.is_null() {
            write.subject().clone()
        } else {
            stored
        }));
    }
}
