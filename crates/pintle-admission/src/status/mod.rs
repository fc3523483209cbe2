//! Writing the status of policies and of global context entries.
//!
//! A policy becomes Ready only after its webhook is stored. A status is written only to the generation that it describes,
//! and the members that other controllers own are kept.

mod shape;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_cluster::backoff::Backoff;
use pintle_cluster::{Client, Cluster, Error, types};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Id, Policy};
use pintle_value::{Gvr, Str, Value};
use shape::Readiness;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::options::Options;
use crate::permissions::{self, ResourceAttributes};
use crate::webhooks::{Registered, resource_rules};

/// The delays before a failed write or a missing permission is tried again.
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// Spaces out the writes for an entry whose data changes all the time.
const ENTRY_GAP: Duration = Duration::from_secs(1);

/// Marks each policy Ready once its webhook is registered. Never returns.
pub(crate) async fn reconcile_policies(
    cluster: &Cluster,
    options: &Options,
    mut registered: watch::Receiver<Registered>,
) {
    let client = cluster.client().unthrottled();
    let mut settled: HashMap<Id, (Arc<Policy>, Option<String>)> = HashMap::new();
    let mut backoff = RETRY;
    loop {
        let Registered { set, refused } = registered.borrow_and_update().clone();
        let before = std::mem::take(&mut settled);
        let mut reviewed = BTreeMap::new();
        let mut pending = false;
        for policy in set.policies().iter().filter(|policy| has_status(policy)) {
            let fault = if policy.problems.has_errors() {
                Some(policy.problems.summary())
            } else {
                refused.get(&policy.id).cloned()
            };
            let is_unchanged = before
                .get(&policy.id)
                .is_some_and(|(old, why)| Arc::ptr_eq(old, policy) && *why == fault);
            let update = async {
                let missing_permissions = unreadable(&client, options, policy, &mut reviewed).await?;
                let readiness = Readiness {
                    fault: fault.clone(),
                    missing_permissions,
                };
                let status = |stored: &Value| shape::status(policy, &readiness, stored, Timestamp::now());
                let cached = cluster.policies().status(&policy.id);
                if status(&cached) != cached {
                    write(&client, &policy.id.kind.into(), &policy.source, status).await?;
                }
                Ok(readiness.missing_permissions.is_empty())
            };
            let warn =
                |error: &Error| tracing::warn!(policy = %policy.id, %error, "cannot write a status; trying again");
            if is_unchanged || update.await.inspect_err(warn) == Ok(true) {
                settled.insert(policy.id.clone(), (policy.clone(), fault.clone()));
            } else {
                pending = true;
            }
        }
        cluster.metrics().reconciled("status-controller", !pending);
        tokio::select! {
            Ok(()) = registered.changed() => backoff = RETRY,
            () = sleep(backoff.delay()), if pending => {}
            else => return,
        }
    }
}

/// The status of the kinds that delete is the cleanup role's.
fn has_status(policy: &Policy) -> bool {
    !policy.id.kind.is_native() && !policy.id.kind.deletes()
}

/// The permissions that scans lack to read the resources that a CEL policy matches. `reviewed` remembers the answers.
async fn unreadable(
    client: &Client,
    options: &Options,
    policy: &Policy,
    reviewed: &mut BTreeMap<Gvr, Vec<String>>,
) -> Result<Vec<String>, Error> {
    let Some(user) = &options.accounts.reports else {
        return Ok(Vec::new());
    };
    if !policy.id.kind.status_layout().has_scan_permissions {
        return Ok(Vec::new());
    }
    let mut missing = Vec::new();
    for resource in resources(policy) {
        if !reviewed.contains_key(&resource) {
            let api = ApiType::new(&resource.api_version(), "", &resource.resource, false);
            let needed = ["get", "list", "watch"]
                .map(|verb| ResourceAttributes::new(verb, &api, "", ""))
                .into();
            let lacking = permissions::missing(client, user, needed).await?;
            reviewed.insert(
                resource.clone(),
                lacking.iter().map(ResourceAttributes::to_string).collect(),
            );
        }
        missing.extend(reviewed.get(&resource).into_iter().flatten().cloned());
    }
    Ok(missing)
}

/// What a CEL policy's rules name. Subresources count, as they do in Kyverno, though no scan reads them.
fn resources(policy: &Policy) -> Vec<Gvr> {
    let mut resources = Vec::new();
    for rule in resource_rules(policy) {
        let names = |key: &str| rule[key].items().iter().map(|name| Str::new(name.text()));
        for (group, version) in
            names("apiGroups").flat_map(|group| names("apiVersions").map(move |it| (group.clone(), it)))
        {
            let named = |resource| Gvr {
                group: group.clone(),
                version: version.clone(),
                resource,
            };
            resources.extend(names("resources").map(named));
        }
    }
    resources
}

/// Says of each entry whether it has data, and when a call last refreshed it. Never returns.
pub(crate) async fn reconcile_context_entries(cluster: &Cluster) {
    let client = cluster.client().unthrottled();
    let context = cluster.global_context();
    let mut changes = context.subscribe();
    let mut written = Vec::new();
    let mut backoff = RETRY;
    loop {
        let before = std::mem::take(&mut written);
        let mut pending = false;
        for (entry, state) in context.states() {
            let state = state.map(|refreshed| entry["spec"].get("apiCall").map(|_| refreshed));
            let summary = (Str::new(entry.uid()), entry.generation(), state.clone());
            let status = |stored: &Value| shape::entry_status(&entry, &state, stored, Timestamp::now());
            let warn =
                |error: &Error| tracing::warn!(entry = entry.name(), %error, "cannot write a status; trying again");
            if before.contains(&summary)
                || write(&client, &types::context_entries(), &entry, status)
                    .await
                    .inspect_err(warn)
                    .is_ok()
            {
                written.push(summary);
            } else {
                pending = true;
            }
        }
        sleep(ENTRY_GAP).await;
        tokio::select! {
            Ok(()) = changes.changed() => backoff = RETRY,
            () = sleep(backoff.delay()), if pending => {}
            else => return,
        }
    }
}

/// Replaces a status with what `status` makes of the stored one, unless the object has moved on from `source`.
pub(crate) async fn write(
    client: &Client,
    api: &ApiType,
    source: &Value,
    status: impl Fn(&Value) -> Value,
) -> Result<(), Error> {
    let current = |stored: &Value| stored.uid() == source.uid() && stored.generation() == source.generation();
    while let Some(mut stored) = client
        .get(api, source.namespace(), source.name())
        .await?
        .filter(current)
    {
        let wanted = status(&stored["status"]);
        if wanted == stored["status"] {
            break;
        }
        stored.set(&["status"], wanted);
        match client.replace(&api.with_subresource("status"), &stored).await {
            Err(error) if error.is_conflict() || error.is_not_found() => sleep(Duration::from_millis(10)).await,
            written => return written.map(drop),
        }
    }
    Ok(())
}
