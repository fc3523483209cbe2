//! Clearing the webhook configurations that an earlier installation left, and those that this one would.

use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Error, Query};

use crate::route::Stage;
use crate::webhooks;

/// Deletes every webhook configuration that carries our label, so that nothing calls a server that is gone.
pub async fn remove_webhooks(client: &Client) -> Result<(), Error> {
    remove(client, |_, _| true).await
}

/// Deletes the configurations that carry our label and that no role keeps.
pub(crate) async fn clear(client: &Client) {
    if let Err(error) = remove(client, |name, stage| !webhooks::is_ours(name, stage)).await {
        tracing::warn!(%error, "cannot clear what an earlier installation left");
    }
}

async fn remove(client: &Client, unwanted: impl Fn(&str, Stage) -> bool) -> Result<(), Error> {
    let labelled = Query::labelled(format!("{}=kyverno", webhooks::MANAGED_BY)).metadata();
    for stage in Stage::ALL {
        let api = webhooks::api(stage);
        for stored in client.list(&api, "", &labelled).await?.iter().filter(|stored| unwanted(stored.name(), stage)) {
            client.delete(&api, "", stored.name(), &Deletion::of(stored)).await?;
            tracing::info!(name = stored.name(), "deleted a webhook configuration");
        }
    }
    Ok(())
}
