//! Deleting webhook configurations: those of an earlier installation, and our own when Pintle is uninstalled.

use std::time::Duration;

use pintle_cluster::backoff::Backoff;
use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Error};

use crate::configurations::{self, Owner};
use crate::route::WebhookType;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));

/// Deletes every webhook configuration that carries an owner's label, so that nothing calls a server that is gone.
pub async fn remove_webhooks(client: &Client, owner: Owner) -> Result<(), Error> {
    remove(client, owner, |_, _| true).await
}

/// The kind and name of each configuration that carries our label, and whether a role writes it.
pub async fn stored_webhooks(client: &Client) -> Result<Vec<(&'static str, String, bool)>, Error> {
    let mut found = Vec::new();
    for webhook_type in WebhookType::ALL {
        let stored = client
            .list(
                &configurations::api(webhook_type),
                "",
                &Owner::Engine.query().metadata(),
            )
            .await?;
        let names = stored.iter().map(|stored| stored.name());
        found.extend(names.map(|name| {
            (
                webhook_type.configuration_kind(),
                name.to_owned(),
                configurations::is_ours(name, webhook_type),
            )
        }));
    }
    Ok(found)
}

/// Deletes the configurations that carry our label and that no role writes. It tries until it succeeds, since anyone may
/// call a path without a token for as long as one of them lists it.
pub(crate) async fn clear(client: &Client) {
    let mut backoff = RETRY;
    while let Err(error) = remove(client, Owner::Engine, |name, webhook_type| {
        !configurations::is_ours(name, webhook_type)
    })
    .await
    {
        tracing::warn!(%error, "cannot clear what an earlier installation left; trying again");
        tokio::time::sleep(backoff.delay()).await;
    }
}

async fn remove(client: &Client, owner: Owner, unwanted: impl Fn(&str, WebhookType) -> bool) -> Result<(), Error> {
    let labelled = owner.query().metadata();
    for webhook_type in WebhookType::ALL {
        let api = configurations::api(webhook_type);
        for stored in client
            .list(&api, "", &labelled)
            .await?
            .iter()
            .filter(|stored| unwanted(stored.name(), webhook_type))
        {
            client.delete(&api, "", stored.name(), &Deletion::of(stored)).await?;
            tracing::info!(name = stored.name(), "deleted a webhook configuration");
        }
    }
    Ok(())
}
