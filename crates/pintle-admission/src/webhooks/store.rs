//! Writing webhook configurations, only where they differ.

use std::collections::BTreeMap;

use pintle_cluster::{Client, Error, Mirror};
use pintle_value::Value;
use tokio::sync::watch;

use super::hook::Endpoint;
use super::{Owner, api};
use crate::route::Stage;

pub(super) struct Store {
    client: Client,
    stored: BTreeMap<Stage, Mirror>,
    /// What was last wanted under each name, which tells our labels and annotations from others'.
    wanted: BTreeMap<String, Value>,
}

impl Store {
    /// Waits until the stored configurations have been read.
    pub(super) async fn open(client: Client, stages: &[Stage]) -> Self {
        let mirror = |stage: &Stage| (*stage, Mirror::start(&client, &api(*stage), "", Owner::Engine.query()));
        let stored: BTreeMap<_, _> = stages.iter().map(mirror).collect();
        futures::future::join_all(stored.values().map(Mirror::synced)).await;
        Self {
            client,
            stored,
            wanted: BTreeMap::new(),
        }
    }

    pub(super) fn subscribe(&self) -> Vec<watch::Receiver<bool>> {
        self.stored.values().map(Mirror::subscribe).collect()
    }

    /// As last seen, which may be before our own last write.
    pub(super) fn get(&self, stage: Stage, name: &str) -> Option<Value> {
        self.stored.get(&stage)?.get("", name)
    }

    /// Makes the stored configuration have the wanted webhooks, labels and annotations.
    pub(super) async fn apply(&mut self, stage: Stage, wanted: Value) -> Result<(), Error> {
        let earlier = self.wanted.get(wanted.name()).cloned().unwrap_or_default();
        self.create_or_update(stage, &wanted, |stored| updated(stored, &wanted, &earlier))
            .await
    }

    /// For a configuration that is the user's once it exists: from then on it gets only certificates and the token.
    pub(super) async fn offer(&mut self, stage: Stage, wanted: Value, endpoint: &Endpoint<'_>) -> Result<(), Error> {
        self.create_or_update(stage, &wanted, |stored| endpoint.with_credentials(stored))
            .await
    }

    /// Gives a configuration the certificates and the token, if it exists, and changes nothing else.
    pub(super) async fn renew(&self, stage: Stage, name: &str, endpoint: &Endpoint<'_>) -> Result<(), Error> {
        let Some(stored) = self.client.get(&api(stage), "", name).await? else {
            return Ok(());
        };
        let renewed = endpoint.with_credentials(&stored);
        if renewed == stored {
            Ok(())
        } else {
            self.write(stage, &renewed).await
        }
    }

    async fn create_or_update(
        &mut self,
        stage: Stage,
        wanted: &Value,
        update: impl Fn(&Value) -> Value,
    ) -> Result<(), Error> {
        let name = wanted.name();
        let change = |stored: &Value| Some(update(stored)).filter(|updated| updated != stored);
        // The copy in memory saves a call, but it may not show our own last write yet.
        let settled = match self.get(stage, name).as_ref().map(change) {
            Some(Some(updated)) => match self.write(stage, &updated).await {
                Err(error) if error.is_conflict() || error.is_not_found() => false,
                written => written.map(|()| true)?,
            },
            Some(None) => self.wanted.get(name) == Some(wanted),
            None => false,
        };
        if !settled {
            let stored = self.client.get(&api(stage), "", name).await?;
            if let Some(due) = stored.as_ref().map_or(Some(wanted.clone()), change) {
                self.write(stage, &due).await?;
            }
        }
        self.wanted.insert(name.into(), wanted.clone());
        Ok(())
    }

    async fn write(&self, stage: Stage, configuration: &Value) -> Result<(), Error> {
        match configuration.resource_version() {
            "" => self.client.create(&api(stage), configuration).await?,
            _ => self.client.replace(&api(stage), configuration).await?,
        };
        tracing::info!(name = configuration.name(), "wrote a webhook configuration");
        Ok(())
    }
}

/// `stored` with the webhooks that are wanted. Labels and annotations that were never ours stay.
fn updated(stored: &Value, wanted: &Value, earlier: &Value) -> Value {
    let mut updated = stored.clone();
    if stored["webhooks"].items() != wanted["webhooks"].items() {
        updated.set(&["webhooks"], &wanted["webhooks"]);
    }
    for map in ["labels", "annotations"] {
        for (key, _) in earlier["metadata"][map].entries() {
            updated.unset(&["metadata", map, key]);
        }
        for (key, value) in wanted["metadata"][map].entries() {
            updated.set(&["metadata", map, key], value);
        }
    }
    updated
}
