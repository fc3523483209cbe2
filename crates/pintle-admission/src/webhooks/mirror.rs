//! The one watch that a replica keeps on the cluster's webhook configurations.
//!
//! It serves the authentication of callers, the choice of policies, shadow mode and the leader. It may lag behind the
//! API server, and behind the leader's own writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{join_all, select_all};
use pintle_cluster::{Client, Mirror, Query};
use pintle_value::{Value, json};
use tokio::sync::watch;

use crate::configurations::{MANAGED_BY, WebhookRole, api};
use crate::route::WebhookType;

/// The stored webhook configurations, kept current until the last clone is dropped.
#[derive(Clone)]
pub struct WebhookMirror(Arc<BTreeMap<WebhookType, Mirror>>);

impl WebhookMirror {
    /// Watches the types of configuration that a role may read. The admission role's include the cleanup role's.
    pub fn start(client: &Client, role: WebhookRole) -> Self {
        let client = client.unthrottled();
        let watch = |webhook_type: &WebhookType| {
            let mirror = Mirror::converting(&client, &api(*webhook_type), "", Query::default(), |it, _| trimmed(it));
            (*webhook_type, mirror)
        };
        Self(Arc::new(role.webhook_types().iter().map(watch).collect()))
    }

    pub(crate) fn webhook_types(&self) -> impl Iterator<Item = WebhookType> {
        self.0.keys().copied()
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.0.values().all(Mirror::is_synced)
    }

    pub(crate) async fn synced(&self) {
        join_all(self.0.values().map(Mirror::synced)).await;
    }

    /// Every configuration. Of those that we do not manage, only the addresses that their webhooks call are kept.
    pub(crate) fn all(&self) -> Vec<Value> {
        self.0.values().flat_map(Mirror::all).collect()
    }

    /// The configurations that carry our label.
    pub(crate) fn managed(&self) -> Vec<Value> {
        self.all().into_iter().filter(is_managed).collect()
    }

    /// A configuration, if it carries our label.
    pub(crate) fn get(&self, webhook_type: WebhookType, name: &str) -> Option<Value> {
        self.0.get(&webhook_type)?.get("", name).filter(is_managed)
    }

    pub(crate) fn subscribe(&self) -> Changes {
        Changes(self.0.values().map(Mirror::subscribe).collect())
    }
}

/// Tells of the changes to any configuration since it was made, or since it was last waited on.
pub(crate) struct Changes(Vec<watch::Receiver<bool>>);

impl Changes {
    /// Takes no lock.
    pub(crate) fn has_changed(&self) -> bool {
        self.0.iter().any(|mirror| mirror.has_changed().unwrap_or(true))
    }

    pub(crate) async fn changed(&mut self) {
        _ = select_all(self.0.iter_mut().map(|mirror| mirror.changed().boxed())).await;
    }
}

fn is_managed(configuration: &Value) -> bool {
    configuration.labels().get(MANAGED_BY).is_some()
}

/// Someone else's configuration matters only if it leads to us, so its rules and certificates need no memory.
fn trimmed(configuration: Value) -> Value {
    if is_managed(&configuration) {
        return configuration;
    }
    let webhooks = configuration["webhooks"].items().iter().map(|webhook| {
        let mut client = webhook["clientConfig"].clone();
        client.unset(&["caBundle"]);
        json!({ "clientConfig": client })
    });
    json!({ "webhooks": Value::array(webhooks) })
}
