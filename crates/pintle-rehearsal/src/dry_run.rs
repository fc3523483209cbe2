//! Asks a real API server whether it would take the writes of a rehearsal, which knows no quotas, schemas or other
//! webhooks. Nothing is stored.

use futures::{StreamExt, stream};
use pintle_cluster::{Client, Error};
use pintle_policy::matcher::ApiType;

use crate::base_cluster::on_another_thread;
use crate::{BaseCluster, Write};

const CONCURRENT_CALLS: usize = 8;
/// Part of the name of each of our webhooks. Their refusals are ignored, because they judge by the policies of today, and
/// the rehearsal has judged by the policies as they will be.
const OWN_WEBHOOK: &str = ".kyverno.svc";

/// The API server's answer to one write, which is sent alone and with the user's credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DryRunResult {
    Accepted,
    Refused(String),
    /// The user may not make it, or it depends on another write of the rehearsal.
    Unknown,
}

/// One answer for each creation or update. Files accept everything.
pub fn dry_run(base: &BaseCluster, writes: &[&Write]) -> Vec<DryRunResult> {
    let Some((cluster, runtime)) = &base.live else {
        return vec![DryRunResult::Accepted; writes.len()];
    };
    let typed: Vec<_> = writes
        .iter()
        .map(|write| (base.type_of(&write.after.gvk()).ok(), *write))
        .collect();
    on_another_thread(|| {
        let answers = stream::iter(&typed).map(async |(api, write)| match api {
            Some(api) => send(cluster.client(), api, write).await,
            None => DryRunResult::Unknown,
        });
        runtime.block_on(answers.buffered(CONCURRENT_CALLS).collect())
    })
}

async fn send(client: &Client, api: &ApiType, Write { before, after, .. }: &Write) -> DryRunResult {
    let mut object = after.clone();
    let dry = client.dry_run(true);
    let (verb, answer) = if before.is_null() {
        object.unset_server_metadata();
        ("create", dry.create(api, &object).await)
    } else if before.uid() == after.uid() {
        object.set(&["metadata", "resourceVersion"], before.resource_version());
        ("update", dry.replace(api, &object).await)
    } else {
        return DryRunResult::Unknown;
    };
    let Err(error) = answer else {
        return DryRunResult::Accepted;
    };
    let is_about_object = match &error {
        Error::Refused { message, .. } if message.contains(OWN_WEBHOOK) => false,
        _ if error.is_forbidden() => client.can(verb, api, object.namespace(), "").await == Ok(true),
        _ => error.is_invalid(),
    };
    if is_about_object {
        DryRunResult::Refused(error.to_string())
    } else {
        DryRunResult::Unknown
    }
}
