//! Chooses the types of which requests are made up.

use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_schema::resolve;
use pintle_value::Str;

use crate::world::concrete;
use crate::{Options, Side};

/// The types that either side matches, and all that are known.
pub(crate) fn matched_and_known(old: &Side, new: &Side, options: Options<'_>) -> (Vec<ApiType>, Vec<ApiType>) {
    let mut known = options.types.to_vec();
    for object in options.resources {
        let api = ApiType::new(
            object.api_version(),
            object.kind(),
            &pintle_schema::plural(object.kind()),
            !object.namespace().is_empty(),
        );
        if !known.iter().any(|it| it.kind == api.kind && it.group == api.group) {
            known.push(api);
        }
    }
    let patterns = [old, new]
        .into_iter()
        .flat_map(|side| side.set.entries())
        .flat_map(|entry| entry.coverage.iter());
    // These stand in for a kind that has a wildcard.
    let any_kind = ["v1/ConfigMap", "v1/Namespace", "v1/Pod"]
        .into_iter()
        .filter_map(TypePattern::parse);
    let patterns = patterns.flat_map(|it| match it.types.name.pattern().literal() {
        Some(_) => vec![it.types.clone()],
        None => any_kind.clone().collect(),
    });
    let named: Vec<_> = patterns.flat_map(|pattern| resolve(&pattern, &known)).collect();
    let mut types = Vec::new();
    for api in &named {
        // One side may name the kind, and the other the group.
        let alike = || named.iter().filter(|other| other.plural == api.plural);
        let group = alike()
            .map(|it| &it.group)
            .find(|group| api.group == "*" && *group != "*")
            .unwrap_or(&api.group);
        let kind = alike()
            .map(|it| &it.kind)
            .find(|kind| api.kind.is_empty() && !kind.is_empty())
            .unwrap_or(&api.kind);
        let subresource = if api.subresource == "*" {
            Str::default()
        } else {
            api.subresource.clone()
        };
        let api = concrete(
            &ApiType {
                group: group.clone(),
                kind: kind.clone(),
                subresource,
                ..api.clone()
            },
            &known,
        );
        if !types.contains(&api) {
            types.push(api);
        }
    }
    let unknown: Vec<_> = types
        .iter()
        .filter(|api| !known.iter().any(|it| it.plural == api.plural && it.group == api.group))
        .cloned()
        .collect();
    known.extend(unknown.iter().map(|api| api.with_subresource("")));
    (types, known)
}

pub(crate) fn is_controller(api: &ApiType) -> bool {
    const CONTROLLERS: [&str; 7] = [
        "CronJob",
        "DaemonSet",
        "Deployment",
        "Job",
        "ReplicaSet",
        "ReplicationController",
        "StatefulSet",
    ];
    CONTROLLERS.contains(&api.kind.as_str()) && api.subresource.is_empty()
}
