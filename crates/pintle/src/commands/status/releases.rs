//! Pintle no longer watches an object that it has released, so whether that still exists is looked up here.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use pintle_background::Id;
use pintle_background::status::{Objects, Released};
use pintle_cluster::{Client, Discovery, Query};
use pintle_policy::matcher::TypePattern;
use pintle_value::Str;

/// Removes the objects that no longer exist. Those that the user may not list are kept.
pub(super) async fn drop_deleted(client: &Client, all: &mut Vec<Released>) {
    let discovery = Discovery::new(client);
    for Released { objects, .. } in all.iter_mut() {
        if let Ok(existing) = existing(client, &discovery, objects).await {
            objects.count = objects.count.saturating_sub(objects.names.len() - existing.len());
            objects.names = existing;
        }
    }
    all.retain(|released| released.objects.count > 0);
}

async fn existing(client: &Client, discovery: &Discovery, objects: &Objects) -> anyhow::Result<BTreeSet<Str>> {
    let served = discovery
        .resolve(&TypePattern::kind(&objects.api_version, &objects.kind))
        .await?;
    let Some(api) = served.first() else {
        return Ok(BTreeSet::new());
    };
    // Copies usually share their name or their namespace, which narrows the list.
    let shared = |part: fn(Id) -> Str| {
        let mut values: BTreeSet<_> = objects.ids().map(part).collect();
        if values.len() == 1 { values.pop_first() } else { None }
    };
    let query = shared(|id| id.name)
        .map(|name| Query::named(&name))
        .unwrap_or_default()
        .metadata();
    let listed = client.stream(api, &shared(|id| id.namespace).unwrap_or_default(), &query);
    let names: BTreeSet<_> = listed
        .map_ok(|object| Objects::name_of(&Id::of(&object)))
        .try_collect()
        .await?;
    Ok(&names & &objects.names)
}
