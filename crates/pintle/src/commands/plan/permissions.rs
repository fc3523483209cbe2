//! The permissions that the roles would lack, as the ClusterRoles that grant them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use pintle_admission::preview::ResourceAttributes;
use pintle_rehearsal::{Overlay, Role};
use pintle_value::{Str, Value, json, yaml};

const CHART_VALUES: &str = include_str!("../../../../../charts/pintle/values.yaml");
/// The groups whose namespaced kinds Kubernetes' `view` role shows, Secrets apart.
const VIEWED: [&str; 7] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "networking.k8s.io",
    "policy",
];
const REVIEWS_AT_ONCE: usize = 8;

/// One ClusterRole for each role and resource, named after what it grants so that it never replaces a different one.
/// The permissions that the `added` ClusterRoles aggregate count as granted.
pub(super) fn missing(
    overlay: &Overlay,
    needed: &BTreeSet<(Role, ResourceAttributes)>,
    added: &[&Value],
) -> anyhow::Result<Vec<Value>> {
    let base = &overlay.base;
    let roles = added
        .iter()
        .copied()
        .chain(base.offline.stored.iter())
        .filter(|object| object.kind() == "ClusterRole");
    let roles: Vec<_> = roles.collect();
    let chart = yaml::parse(CHART_VALUES)?;
    let mut by_rule: BTreeMap<_, Vec<ResourceAttributes>> = BTreeMap::new();
    for (role, permission) in needed {
        by_rule
            .entry((
                *role,
                &permission.group,
                permission.qualified_resource(),
                permission.verb,
            ))
            .or_default()
            .push(permission.clone());
    }
    let mut lacking: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for ((role, group, resource, verb), mut permissions) in by_rule {
        let aggregated = roles.iter().filter(|it| it.labels()[label(role).as_str()] == "true");
        let rules: Vec<_> = aggregated.flat_map(|it| it["rules"].items()).collect();
        permissions.retain(|permission| !rules.iter().any(|rule| grants(rule, permission)));
        let lacks = match permissions.first() {
            None => false,
            Some(_) if base.is_live() => {
                is_denied(overlay, role, &permissions).context("cannot check the controllers' permissions")?
            }
            Some(permission) => !is_default(&chart, role, permission),
        };
        if lacks {
            lacking.entry((role, group, resource)).or_default().push(verb);
        }
    }
    let cluster_role = |((role, group, resource), verbs): ((Role, &Str, String), Vec<&str>)| {
        let qualified = format!("{}.{group}", resource.replace('/', "-"));
        let name = format!(
            "pintle:{}:{}:{}",
            role.name(),
            qualified.trim_end_matches('.'),
            verbs.join("-")
        );
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": {label(role): "true"}},
            "rules": [{"apiGroups": [group], "resources": [resource], "verbs": verbs}],
        })
    };
    Ok(lacking.into_iter().map(cluster_role).collect())
}

fn label(role: Role) -> String {
    format!("rbac.kyverno.io/aggregate-to-{}-controller", role.name())
}

/// Whether the cluster denies one of these permissions, which differ only in the object. Costs one review if the role has
/// the permission everywhere.
fn is_denied(overlay: &Overlay, role: Role, permissions: &[ResourceAttributes]) -> Result<bool, pintle_cluster::Error> {
    let denies = |permissions: Vec<ResourceAttributes>| {
        overlay
            .base
            .denied(overlay.account(role), permissions)
            .map(|denied| !denied.is_empty())
    };
    let Some(first) = permissions.first() else {
        return Ok(false);
    };
    let mut everywhere = first.clone();
    everywhere.namespace = Str::default();
    everywhere.name = Str::default();
    if denies(vec![everywhere])? {
        for some in permissions.chunks(REVIEWS_AT_ONCE) {
            if denies(some.to_vec())? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn grants(rule: &Value, permission: &ResourceAttributes) -> bool {
    let lists = |key: &str, wanted: &str| rule[key].items().iter().any(|item| *item == "*" || *item == wanted);
    let names = rule["resourceNames"].items();
    lists("apiGroups", &permission.group)
        && lists("resources", &permission.qualified_resource())
        && lists("verbs", permission.verb)
        && (names.is_empty() || names.iter().any(|name| *name == permission.name.as_str()))
}

/// Whether the chart, with its default values, gives the role a permission.
fn is_default(chart: &Value, role: Role, permission: &ResourceAttributes) -> bool {
    let rbac = &chart[format!("{}Controller", role.name()).as_str()]["rbac"];
    let group = permission.group.as_str();
    let resource = permission.resource.as_str();
    let is_viewed = rbac["createViewRoleBinding"] == Value::Bool(true)
        && VIEWED.contains(&group)
        && !["secrets", "nodes", "persistentvolumes", "ingressclasses"].contains(&resource);
    let is_read = is_viewed || (group.is_empty() && ["configmaps", "namespaces"].contains(&resource));
    (is_read && ["get", "list"].contains(&permission.verb))
        || rbac["coreClusterRole"]["extraResources"]
            .items()
            .iter()
            .any(|rule| grants(rule, permission))
}
