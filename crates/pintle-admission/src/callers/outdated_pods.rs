//! Finds the Pods behind a Service that would answer a path with a token with 404.
//!
//! Every replica watches from its start, and not only the leader. A rollback takes the permission to watch Pods away
//! before it starts the older version, and may end the leader too. A watch that is already open goes on.

use pintle_cluster::{Client, Mirror, Query, types};
use pintle_value::{Str, Value};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// A Pod understands tokens if it runs with this argument, since no other program would have started with it.
const ARGUMENT: &str = "--webhookToken=true";

/// The names of the Pods behind the Service that lack the argument. `None` until they have been listed.
pub(super) type Outdated = Option<Vec<Str>>;

/// Watches until it is dropped.
pub(crate) struct OutdatedPods {
    pub(super) names: watch::Receiver<Outdated>,
    _task: AbortOnDropHandle<()>,
}

impl OutdatedPods {
    pub(crate) fn watch(client: &Client, namespace: &str, service: &str) -> Self {
        let (sender, names) = watch::channel(None);
        let task = tokio::spawn(follow(client.clone(), namespace.to_owned(), service.to_owned(), sender));
        Self {
            names,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

/// A Pod counts from its creation, which is some seconds before it can be ready, until it is gone.
async fn follow(client: Client, namespace: String, service: String, outdated: watch::Sender<Outdated>) {
    let publish = |pods: Vec<Str>| {
        if outdated.borrow().as_ref() == Some(&pods) {
            return;
        }
        if !pods.is_empty() {
            tracing::warn!(
                service,
                pods = pods.join(" "),
                "webhook paths have no token while Pods lack {ARGUMENT}"
            );
        }
        outdated.send_replace(Some(pods));
    };
    let services = Mirror::start(&client, &types::services(), &namespace, Query::named(&service));
    let selector = || services.all().pop().unwrap_or_default()["spec"]["selector"].clone();
    let mut service_changes = services.subscribe();
    services.synced().await;
    loop {
        let watched_selector = selector();
        if watched_selector.entries().len() == 0 {
            publish(Vec::new());
            _ = service_changes.changed().await;
            continue;
        }
        let query = Query::running_pods(&watched_selector);
        let pods = Mirror::converting(&client, &types::pods(), &namespace, query, |pod, _| {
            understands_tokens(&pod)
        });
        let mut pod_changes = pods.subscribe();
        while selector() == watched_selector {
            if pods.is_synced() {
                let lacking = pods.named().into_iter().filter(|(_, understands)| !understands);
                publish(lacking.map(|(name, _)| name).collect());
            }
            tokio::select! {
                _ = service_changes.changed() => {}
                _ = pod_changes.changed() => {}
            }
        }
    }
}

fn understands_tokens(pod: &Value) -> bool {
    let mut arguments = pod["spec"]["containers"]
        .items()
        .iter()
        .flat_map(|container| container["args"].items());
    arguments.any(|argument| *argument == ARGUMENT)
}
