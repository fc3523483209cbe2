//! Writing webhook configurations, only where they differ.

use std::collections::BTreeMap;

use pintle_cluster::{Client, Error};
use pintle_value::Value;

use super::mirror::{Changes, WebhookMirror};
use super::webhook::Endpoint;
use crate::configurations::api;
use crate::route::WebhookType;

pub(super) struct Store {
    client: Client,
    mirror: WebhookMirror,
    changes: Changes,
    /// Our configurations when [`Store::changed`] last returned.
    observed: Vec<Value>,
    /// What was last desired under each name, which tells our labels and annotations from others'.
    desired: BTreeMap<String, Value>,
}

impl Store {
    /// Waits until the stored configurations have been read.
    pub(super) async fn open(client: Client, mirror: WebhookMirror) -> Self {
        mirror.synced().await;
        Self {
            client,
            changes: mirror.subscribe(),
            observed: mirror.managed(),
            mirror,
            desired: BTreeMap::new(),
        }
    }

    /// Waits until a configuration that carries our label has changed, or has lost it.
    pub(super) async fn changed(&mut self) {
        loop {
            let managed = self.mirror.managed();
            if managed != self.observed {
                self.observed = managed;
                return;
            }
            self.changes.changed().await;
        }
    }

    /// As last seen, which may be before our own last write.
    pub(super) fn get(&self, webhook_type: WebhookType, name: &str) -> Option<Value> {
        self.mirror.get(webhook_type, name)
    }

    /// Makes the stored configuration have the desired webhooks, labels and annotations.
    pub(super) async fn apply(&mut self, webhook_type: WebhookType, desired: Value) -> Result<(), Error> {
        let last_desired = self.desired.get(desired.name()).cloned().unwrap_or_default();
        self.create_or_update(webhook_type, &desired, |stored| {
            updated(stored, &desired, &last_desired)
        })
        .await
    }

    /// For a configuration that is the user's once it exists: from then on it gets only certificates and the token.
    pub(super) async fn create_or_renew(
        &mut self,
        webhook_type: WebhookType,
        desired: Value,
        endpoint: &Endpoint<'_>,
    ) -> Result<(), Error> {
        self.create_or_update(webhook_type, &desired, |stored| endpoint.with_credentials(stored))
            .await
    }

    /// Gives a configuration the certificates and the token, if it exists, and changes nothing else.
    pub(super) async fn renew(
        &self,
        webhook_type: WebhookType,
        name: &str,
        endpoint: &Endpoint<'_>,
    ) -> Result<(), Error> {
        let Some(stored) = self.client.get(&api(webhook_type), "", name).await? else {
            return Ok(());
        };
        let renewed = endpoint.with_credentials(&stored);
        if renewed == stored {
            Ok(())
        } else {
            self.write(webhook_type, &renewed).await
        }
    }

    async fn create_or_update(
        &mut self,
        webhook_type: WebhookType,
        desired: &Value,
        update: impl Fn(&Value) -> Value,
    ) -> Result<(), Error> {
        let name = desired.name();
        let change = |stored: &Value| {
            let updated = update(stored);
            if updated == *stored { None } else { Some(updated) }
        };
        // The copy in memory saves a call, but it may not show our own last write yet.
        let is_up_to_date = match self.get(webhook_type, name).as_ref().map(change) {
            Some(Some(updated)) => match self.write(webhook_type, &updated).await {
                Err(error) if error.is_conflict() || error.is_not_found() => false,
                written => written.map(|()| true)?,
            },
            Some(None) => self.desired.get(name) == Some(desired),
            None => false,
        };
        if !is_up_to_date {
            let stored = self.client.get(&api(webhook_type), "", name).await?;
            if let Some(due) = stored.as_ref().map_or(Some(desired.clone()), change) {
                self.write(webhook_type, &due).await?;
            }
        }
        self.desired.insert(name.into(), desired.clone());
        Ok(())
    }

    async fn write(&self, webhook_type: WebhookType, configuration: &Value) -> Result<(), Error> {
        match configuration.resource_version() {
            "" => self.client.create(&api(webhook_type), configuration).await?,
            _ => self.client.replace(&api(webhook_type), configuration).await?,
        };
        tracing::info!(name = configuration.name(), "wrote a webhook configuration");
        Ok(())
    }
}

/// `stored` with the webhooks that are desired. Labels and annotations that were never ours stay.
fn updated(stored: &Value, desired: &Value, last_desired: &Value) -> Value {
    let mut updated = stored.clone();
    if stored["webhooks"].items() != desired["webhooks"].items() {
        updated.set(&["webhooks"], &desired["webhooks"]);
    }
    for map in ["labels", "annotations"] {
        for (key, _) in last_desired["metadata"][map].entries() {
            updated.unset(&["metadata", map, key]);
        }
        for (key, value) in desired["metadata"][map].entries() {
            updated.set(&["metadata", map, key], value);
        }
    }
    updated
}
