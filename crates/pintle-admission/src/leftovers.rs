//! Clearing the webhook configurations that an earlier installation left, and those that this one would.

use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Error};

use crate::route::Stage;
use crate::webhooks::{self, Owner};

/// Deletes every webhook configuration that carries an owner's label, so that nothing calls a server that is gone.
pub async fn remove_webhooks(client: &Client, owner: Owner) -> Result<(), Error> {
    remove(client, owner, |_, _| true).await
}

/// The kind and name of each configuration that carries our label, and whether a role keeps it.
pub async fn stored_webhooks(client: &Client) -> Result<Vec<(&'static str, String, bool)>, Error> {
    let mut found = Vec::new();
    for stage in Stage::ALL {
        let stored = client
            .list(&webhooks::api(stage), "", &Owner::Engine.query().metadata())
            .await?;
        let names = stored.iter().map(|stored| stored.name());
        found.extend(names.map(|name| {
            (
                stage.configuration_kind(),
                name.to_owned(),
                webhooks::is_ours(name, stage),
            )
        }));
    }
    Ok(found)
}

/// Deletes the configurations that carry our label and that no role keeps.
pub(crate) async fn clear(client: &Client) {
    if let Err(error) = remove(client, Owner::Engine, |name, stage| !webhooks::is_ours(name, stage)).await {
        tracing::warn!(%error, "cannot clear what an earlier installation left");
    }
}

async fn remove(client: &Client, owner: Owner, unwanted: impl Fn(&str, Stage) -> bool) -> Result<(), Error> {
    let labelled = owner.query().metadata();
    for stage in Stage::ALL {
        let api = webhooks::api(stage);
        for stored in client
            .list(&api, "", &labelled)
            .await?
            .iter()
            .filter(|stored| unwanted(stored.name(), stage))
        {
            client.delete(&api, "", stored.name(), &Deletion::of(stored)).await?;
            tracing::info!(name = stored.name(), "deleted a webhook configuration");
        }
    }
    Ok(())
}
