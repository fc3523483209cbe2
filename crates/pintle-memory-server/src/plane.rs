//! What the owner of a server decides.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use pintle_cluster::Error;
use pintle_cluster::client::Verb;
use pintle_value::{Value, json};

use crate::{Request, Server, Write};

/// A server with its authorizer, its webhooks and the network before it. By default all is allowed and nothing fails.
pub trait ControlPlane: Send + Sync + 'static {
    fn server(&self) -> &Server;

    fn allows(&self, _request: &Request) -> bool {
        true
    }

    /// The `status` of a SubjectAccessReview with this `spec`. By default it is what [`ControlPlane::allows`] says.
    fn review(&self, spec: &Value) -> Result<Value, Error> {
        let [verb, group, resource, subresource, namespace, name] =
            ["verb", "group", "resource", "subresource", "namespace", "name"]
                .map(|key| spec["resourceAttributes"][key].text());
        let verb = match verb {
            "get" => Some(Verb::Get),
            "list" => Some(Verb::List),
            "watch" => Some(Verb::Watch),
            "create" => Some(Verb::Create),
            "update" => Some(Verb::Update),
            "patch" => Some(Verb::Merge),
            "delete" => Some(Verb::Delete),
            _ => None,
        };
        let api = self
            .server()
            .types
            .lock()
            .find(group, "", resource, subresource)
            .cloned();
        let request = verb
            .zip(api)
            .map(|(verb, api)| Request::new(spec["user"].text(), verb, &api, namespace, name));
        Ok(json!({"allowed": request.is_some_and(|request| self.allows(&request))}))
    }

    /// Gives the object to store, which is null for a deletion, or refuses the write. Dry runs come here too.
    fn admit<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Value, Error>> {
        std::future::ready(Ok(write.new.clone())).boxed()
    }

    /// Is told of each write that changed something. `stored` is null if the object is gone.
    fn stored(&self, _request: &Request, _write: &Write, _stored: &Value) {}

    /// Is told of each get and list.
    fn read(&self, _request: &Request) {}

    /// What happens to a call on its way. An evaluation's look-up may fail, but is never delayed.
    fn call_effects(&self, _request: &Request) -> CallEffects {
        CallEffects::default()
    }

    /// How long after it was stored a watch shows its next change. `None` breaks the watch there.
    fn watch_lag(&self, _request: &Request) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}

/// The delays and faults of one call.
#[derive(Clone, Debug, Default)]
pub struct CallEffects {
    /// Until the server takes it up.
    pub request_delay: Duration,
    /// What is answered in place of carrying it out.
    pub failure: Option<Error>,
    /// Until the answer arrives.
    pub response_delay: Duration,
    /// Whether the connection breaks after it was carried out.
    pub loses_answer: bool,
}
