//! Tells a policy's author which permissions the background or cleanup controller lacks to carry it out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pintle_api::Problems;
use pintle_cluster::{Cluster, Error};
use pintle_policy::{ControllerCall, Phase, Policy};
use pintle_value::Path;

use crate::options::Options;
use crate::permissions::{self, ResourceAttributes};

/// Milliseconds between further checks of a missing permission. Its role often comes just before the policy, in the same
/// file, and takes a moment to be aggregated.
const AGGREGATION_DELAYS: [u64; 3] = [100, 300, 600];

/// An error for each resource on which the controller may not make these calls.
pub(super) async fn check_calls(
    policy: &Policy,
    calls: &[ControllerCall],
    cluster: &Cluster,
    options: &Options,
) -> Result<Problems, Error> {
    let mut problems = Problems::default();
    let (role, user) = if policy.id.kind.is_checked_by_cleanup() {
        ("cleanup", &options.accounts.cleanup)
    } else {
        ("background", &options.accounts.background)
    };
    let Some(user) = user else { return Ok(problems) };
    let client = cluster.client().unthrottled();
    let needed: BTreeSet<_> = calls.iter().map(ResourceAttributes::from).collect();
    let mut missing = permissions::missing(&client, user, needed.into_iter().collect()).await?;
    for delay in AGGREGATION_DELAYS.map(Duration::from_millis) {
        if !missing.is_empty() {
            tokio::time::sleep(delay).await;
            missing = permissions::missing(&client, user, missing).await?;
        }
    }
    let mut by_resource = BTreeMap::new();
    for call in calls {
        let attributes = ResourceAttributes::from(call);
        if missing.contains(&attributes) {
            let resource = (&call.api.group, attributes.qualified_resource());
            let (_, verbs) = by_resource.entry(resource).or_insert((&call.at, BTreeSet::new()));
            verbs.insert(call.verb);
        }
    }
    for ((group, resource), (path, verbs)) in by_resource {
        let verbs = Vec::from_iter(verbs).join(", ");
        let message = format!("{user} requires permissions {verbs} for resource {resource}");
        problems
            .error(path, message)
            .hint(role_to_add(role, group, &resource, &verbs));
    }
    Ok(problems)
}

/// A warning for each kind of trigger that the background controller may not read. It then cannot confirm that a write
/// was stored before it runs a mutate-existing rule.
pub(super) async fn check_triggers(policy: &Policy, cluster: &Cluster, options: &Options) -> Result<Problems, Error> {
    let mut problems = Problems::default();
    let Some(user) = &options.accounts.background else {
        return Ok(problems);
    };
    if !policy.settings.admission {
        return Ok(problems);
    }
    let rules = policy
        .rules
        .iter()
        .filter(|rule| rule.action.phase() == Phase::MutateExisting);
    let coverage = rules.flat_map(|rule| rule.matcher.coverage());
    let named = coverage.filter(|it| it.types.name.pattern().literal().is_some());
    let types = named.flat_map(|coverage| cluster.discovery().types(&coverage.types));
    let needed: BTreeSet<_> = types
        .map(|api| ResourceAttributes::new("get", &api.with_subresource(""), &policy.id.namespace, ""))
        .collect();
    let missing = permissions::missing(&cluster.client().unthrottled(), user, needed.into_iter().collect()).await?;
    for ResourceAttributes { group, resource, .. } in missing {
        let message = format!(
            "{user} may not get {resource}, so a write that something other than Pintle refuses still triggers this policy"
        );
        let hint = role_to_add("background", &group, &resource, "get");
        problems.warning(&Path::root().key("spec"), message).hint(hint);
    }
    Ok(problems)
}

fn role_to_add(role: &str, group: &str, resource: &str, verbs: &str) -> String {
    format!(
        "add a ClusterRole with the label rbac.kyverno.io/aggregate-to-{role}-controller: \"true\" and the rule \
         {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"
    )
}
