//! The rights that the roles would lack, as the ClusterRoles that grant them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use pintle_admission::preview::Right;
use pintle_rehearsal::{Role, Stage};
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
/// The rights that the `added` ClusterRoles aggregate count as granted.
pub(super) fn missing(stage: &Stage, needed: &BTreeSet<(Role, Right)>, added: &[&Value]) -> anyhow::Result<Vec<Value>> {
    let ground = &stage.ground;
    let roles = added
        .iter()
        .copied()
        .chain(ground.scene.stored.iter())
        .filter(|object| object.kind() == "ClusterRole");
    let (roles, chart): (Vec<_>, _) = (roles.collect(), yaml::parse(CHART_VALUES)?);
    let mut alike: BTreeMap<_, Vec<Right>> = BTreeMap::new();
    for (role, right) in needed {
        alike
            .entry((*role, &right.group, right.qualified_resource(), right.verb))
            .or_default()
            .push(right.clone());
    }
    let mut lacking: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for ((role, group, resource, verb), mut rights) in alike {
        let aggregated = roles.iter().filter(|it| it.labels()[label(role).as_str()] == "true");
        let rules: Vec<_> = aggregated.flat_map(|it| it["rules"].items()).collect();
        rights.retain(|right| !rules.iter().any(|rule| grants(rule, right)));
        let lacks = match rights.first() {
            None => false,
            Some(_) if ground.is_live() => is_denied(stage, role, &rights).context("cannot check the roles' rights")?,
            Some(right) => !is_default(&chart, role, right),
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

/// Whether the cluster denies one of these rights, which differ only in the object. Costs one review if the role has
/// the right everywhere.
fn is_denied(stage: &Stage, role: Role, rights: &[Right]) -> Result<bool, pintle_cluster::Error> {
    let denies = |rights: Vec<Right>| {
        stage
            .ground
            .denied(stage.account(role), rights)
            .map(|denied| !denied.is_empty())
    };
    let mut everywhere: Vec<_> = rights.iter().take(1).cloned().collect();
    everywhere
        .iter_mut()
        .for_each(|right| (right.namespace, right.name) = Default::default());
    if denies(everywhere)? {
        for some in rights.chunks(REVIEWS_AT_ONCE) {
            if denies(some.to_vec())? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn grants(rule: &Value, right: &Right) -> bool {
    let lists = |key: &str, wanted: &str| rule[key].items().iter().any(|item| *item == "*" || *item == wanted);
    let names = rule["resourceNames"].items();
    lists("apiGroups", &right.group)
        && lists("resources", &right.qualified_resource())
        && lists("verbs", right.verb)
        && (names.is_empty() || names.iter().any(|name| *name == right.name.as_str()))
}

/// Whether the chart, with its default values, gives the role a right.
fn is_default(chart: &Value, role: Role, right: &Right) -> bool {
    let rbac = &chart[format!("{}Controller", role.name()).as_str()]["rbac"];
    let (group, resource) = (right.group.as_str(), right.resource.as_str());
    let is_viewed = rbac["createViewRoleBinding"] == Value::Bool(true)
        && VIEWED.contains(&group)
        && !["secrets", "nodes", "persistentvolumes", "ingressclasses"].contains(&resource);
    let is_read = is_viewed || (group.is_empty() && ["configmaps", "namespaces"].contains(&resource));
    (is_read && ["get", "list"].contains(&right.verb))
        || rbac["coreClusterRole"]["extraResources"]
            .items()
            .iter()
            .any(|rule| grants(rule, right))
}
