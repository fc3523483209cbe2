//! Writing the status of policies and of global context entries.

mod shape;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_cluster::backoff::Backoff;
use pintle_cluster::{Client, Cluster, Error, types};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Family, Id, Policy};
use pintle_value::{Gvr, Str, Value};
use shape::Standing;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Options;
use crate::rights::{self, Right};
use crate::webhooks::{Registered, resource_rules};

/// After a failed write or a missing right the next look comes this soon, and then ever later.
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// Spaces out the writes for an entry whose data changes all the time.
const ENTRY_GAP: Duration = Duration::from_secs(1);

/// Marks each policy Ready once its webhook is registered. Never returns.
pub(crate) async fn keep_policies(cluster: &Cluster, options: &Options, mut registered: watch::Receiver<Registered>) {
    let client = cluster.client().unthrottled();
    let mut settled: HashMap<Id, (Arc<Policy>, Option<String>)> = HashMap::new();
    let mut backoff = RETRY;
    loop {
        let Registered { set, refused } = registered.borrow_and_update().clone();
        let (before, mut reviewed, mut pending) = (std::mem::take(&mut settled), BTreeMap::new(), false);
        for policy in set.policies().iter().filter(|policy| has_status(policy)) {
            let fault = policy.problems.has_errors().then(|| policy.problems.summary());
            let fault = fault.or_else(|| refused.get(&policy.id).cloned());
            let unchanged = before
                .get(&policy.id)
                .is_some_and(|(old, why)| Arc::ptr_eq(old, policy) && *why == fault);
            let update = async {
                let missing_rights = unreadable(&client, options, policy, &mut reviewed).await?;
                let standing = Standing {
                    fault: fault.clone(),
                    missing_rights,
                };
                let status = |stored: &Value| shape::status(policy, &standing, stored, Timestamp::now());
                let seen = cluster.policies().status(&policy.id);
                if status(&seen) != seen {
                    write(&client, &policy.id.kind.into(), &policy.source, status).await?;
                }
                Ok(standing.missing_rights.is_empty())
            };
            let warn =
                |error: &Error| tracing::warn!(policy = %policy.id, %error, "cannot write a status; trying again");
            if unchanged || update.await.inspect_err(warn) == Ok(true) {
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

/// What scans lack to read the resources that a CEL policy matches. `reviewed` remembers the answers.
async fn unreadable(
    client: &Client,
    options: &Options,
    policy: &Policy,
    reviewed: &mut BTreeMap<Gvr, Vec<String>>,
) -> Result<Vec<String>, Error> {
    let scanned = !matches!(policy.id.kind.family, Family::Classic | Family::Generating);
    let Some(user) = options.accounts.reports.as_ref().filter(|_| scanned) else {
        return Ok(Vec::new());
    };
    let mut missing = Vec::new();
    for resource in resources(policy) {
        if !reviewed.contains_key(&resource) {
            let api = ApiType::new(&resource.api_version(), "", &resource.resource, false);
            let needed = ["get", "list", "watch"]
                .map(|verb| Right::new(verb, &api, "", ""))
                .into();
            let lacking = rights::missing(client, user, needed).await?;
            reviewed.insert(resource.clone(), lacking.iter().map(Right::to_string).collect());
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
pub(crate) async fn keep_context_entries(cluster: &Cluster) {
    let (client, context) = (cluster.client().unthrottled(), cluster.global_context());
    let (mut changes, mut written) = (context.subscribe(), Vec::new());
    let mut backoff = RETRY;
    loop {
        let (before, mut pending) = (std::mem::take(&mut written), false);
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
