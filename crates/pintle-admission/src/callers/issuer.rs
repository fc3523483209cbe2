//! Which token the leader writes into the webhooks' paths.
//!
//! When the API server cannot reach a webhook, it shows the whole URL to the user whose request failed. So a token is
//! never kept: each leader makes its own, which ends one that an outage has shown, and replaces it after its lifetime.

use std::time::Duration;

use pintle_cluster::{Client, Mirror, Query, types};
use pintle_value::{Str, Value};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Token;
use crate::Options;

/// A Pod understands tokens if it runs with this argument, since no other program would have started with it.
const ARGUMENT: &str = "--webhookToken=true";

/// The names of the Pods behind the Service that lack the argument. `None` until they have been listed.
type Outdated = Option<Vec<Str>>;

pub(crate) struct Issuer {
    token: Token,
    issued: Instant,
    lifetime: Duration,
    outdated: watch::Receiver<Outdated>,
    _task: AbortOnDropHandle<()>,
}

impl Issuer {
    pub(crate) fn start(client: &Client, options: &Options, service: &str, lifetime: Duration) -> Self {
        let (sender, outdated) = watch::channel(None);
        let task = tokio::spawn(follow(
            client.clone(),
            options.namespace.clone(),
            service.to_owned(),
            sender,
        ));
        Self {
            token: Token::generate(),
            issued: Instant::now(),
            lifetime,
            outdated,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// `None` while the paths must be plain. Until the Pods are known, they stay as they are.
    pub(crate) fn current(&mut self, stored_is_plain: bool) -> Option<Token> {
        if self.issued.elapsed() >= self.lifetime {
            (self.token, self.issued) = (Token::generate(), Instant::now());
        }
        let is_understood = self
            .outdated
            .borrow_and_update()
            .as_ref()
            .map_or(!stored_is_plain, Vec::is_empty);
        is_understood.then(|| self.token.clone())
    }

    /// Waits until [`Issuer::current`] may give another answer.
    pub(crate) async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.outdated.changed() => {}
            () = tokio::time::sleep(self.lifetime.saturating_sub(self.issued.elapsed())) => {}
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
        let selecting = selector();
        if selecting.entries().len() == 0 {
            publish(Vec::new());
            _ = service_changes.changed().await;
            continue;
        }
        let query = Query::running_pods(&selecting);
        let pods = Mirror::converting(&client, &types::pods(), &namespace, query, |pod, _| {
            understands_tokens(&pod)
        });
        let mut pod_changes = pods.subscribe();
        while selector() == selecting {
            if pods.is_synced() {
                publish(
                    pods.named()
                        .into_iter()
                        .filter(|(_, understands)| !understands)
                        .map(|(name, _)| name)
                        .collect(),
                );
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
