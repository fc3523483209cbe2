//! Nobody gains a permission by writing a namespaced policy, an exception or a TTL label.

use std::collections::{BTreeMap, BTreeSet};

use pintle_api::Problems;
use pintle_cluster::{Client, Error};
use pintle_engine::Request;
use pintle_policy::matcher::{ApiType, TypeName, TypePattern};
use pintle_policy::permissions::{Permission, TTL_LABEL};
use pintle_value::{Str, Wildcard};

use crate::permissions::{ResourceAttributes, missing_for};
use crate::webhooks::usual_plural;

/// An error for each resource on which the request's user lacks one of these permissions. An empty namespace stands
/// for all.
pub(super) async fn examine(
    client: &Client,
    request: &Request,
    namespace: &str,
    permissions: &[Permission],
    served: &[ApiType],
) -> Result<Problems, Error> {
    let mut problems = Problems::default();
    let everything = ResourceAttributes::new("*", &ApiType::new("*/*", "", "*", true), namespace, "");
    if permissions.is_empty() || missing_for(client, request.user(), vec![everything]).await?.is_empty() {
        return Ok(problems);
    }
    let mut paths = BTreeMap::new();
    for Permission { at, verbs, types, name } in permissions {
        for api in resources(types, served) {
            let api = ApiType {
                version: "*".into(),
                ..api
            };
            for verb in *verbs {
                paths
                    .entry(ResourceAttributes::new(verb, &api, namespace, name))
                    .or_insert(at);
            }
        }
    }
    let mut lacking: BTreeMap<_, (_, BTreeSet<_>)> = BTreeMap::new();
    for attributes in missing_for(client, request.user(), paths.keys().cloned().collect()).await? {
        let Some(at) = paths.get(&attributes) else { continue };
        let resource = (
            attributes.group.clone(),
            attributes.qualified_resource(),
            attributes.name.clone(),
        );
        lacking
            .entry(resource)
            .or_insert((*at, BTreeSet::new()))
            .1
            .insert(attributes.verb);
    }
    let scope = if namespace.is_empty() {
        "all namespaces".into()
    } else {
        format!("namespace {namespace:?}")
    };
    for ((group, resource, name), (at, verbs)) in lacking {
        let user = request.username();
        let verbs = Vec::from_iter(verbs).join(", ");
        let named = if name.is_empty() {
            String::new()
        } else {
            format!(" named {name:?}")
        };
        let cause =
            format!("user {user:?} cannot {verbs} resource {resource:?}{named} in API group {group:?} in {scope}");
        problems.error(at, cause).hint(if resource == "*" {
            "a kind that is a wildcard or a variable, or is itself a policy, counts as every kind"
        } else {
            "this would be done with Pintle's permissions, so its author needs them too"
        });
    }
    Ok(problems)
}

/// The resources that RBAC is asked about. A wildcard also stands for kinds that are yet to be served.
fn resources(types: &TypePattern, served: &[ApiType]) -> Vec<ApiType> {
    let or_any = |part: &Wildcard| part.literal().cloned().unwrap_or_else(|| "*".into());
    let unserved = |plural: Str, subresource| ApiType {
        group: or_any(&types.group),
        plural,
        subresource,
        ..ApiType::default()
    };
    let Some(name) = types.name.pattern().literal() else {
        return vec![unserved("*".into(), Str::default())];
    };
    let in_any_version = TypePattern {
        version: Wildcard::any(),
        ..types.clone()
    };
    let (namespaced, others): (Vec<_>, Vec<_>) = served
        .iter()
        .filter(|api| in_any_version.matches(api))
        .cloned()
        .partition(|api| api.namespaced);
    match (namespaced.is_empty(), others.is_empty(), &types.name) {
        (false, ..) => namespaced,
        (true, false, _) => others,
        (true, true, TypeName::Kind(_)) => vec![unserved(usual_plural(name).into(), or_any(&types.subresource))],
        (true, true, TypeName::Plural(_)) => vec![unserved(name.clone(), or_any(&types.subresource))],
    }
}

/// Why the request's user may not set or change the object's TTL label, if the request does so.
pub(super) async fn ttl_rejection(client: &Client, request: &Request) -> Result<Option<String>, Error> {
    let label = &request.object().labels()[TTL_LABEL];
    if label.is_null() || *label == request.old_object().labels()[TTL_LABEL] {
        return Ok(None);
    }
    let api = request.api().with_subresource("");
    let name = request.object().name();
    let delete = ResourceAttributes::new("delete", &api, request.review()["namespace"].text(), name);
    if missing_for(client, request.user(), vec![delete]).await?.is_empty() {
        return Ok(None);
    }
    let user = request.username();
    let resource = &api.plural;
    Ok(Some(format!(
        "the label {TTL_LABEL} deletes the object, and user {user:?} cannot delete {resource} {name:?}"
    )))
}
