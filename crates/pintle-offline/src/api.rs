//! Answers an `apiCall` from a world's objects, as the API server would.

use pintle_engine::World;
use pintle_engine::world::{ApiPath, Error};
use pintle_memory_server::{Filter, Scope};
use pintle_policy::matcher::TypePattern;
use pintle_value::{Gvr, Str, Value, json};

/// Serves objects and collections, with their label and field selectors.
pub fn get(world: &dyn World, path: &ApiPath) -> Result<Value, Error> {
    let unavailable = || Error::Unavailable("that path of the Kubernetes API");
    let (group, version, segments) = path.split().ok_or_else(unavailable)?;
    let segments: Vec<&str> = segments.iter().map(Str::as_str).collect();
    let (namespace, plural, name) = match *segments {
        ["namespaces", namespace, plural] => (namespace, plural, None),
        ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
        [plural] => ("", plural, None),
        [plural, name] => ("", plural, Some(name)),
        _ => return Err(unavailable()),
    };
    let api_version = Gvr {
        group: group.into(),
        version: version.into(),
        resource: plural.into(),
    }
    .api_version();
    let api = world
        .types(&TypePattern::plural(&api_version, plural))?
        .into_iter()
        .next()
        .ok_or_else(unavailable)?;
    if let Some(name) = name {
        return world
            .get(&api, namespace, name)?
            .ok_or_else(|| Error::NotFound(format!("{plural} {name:?} not found")));
    }
    let [labels, fields] = ["labelSelector", "fieldSelector"].map(|key| path.parameter(key).unwrap_or_default().into());
    let filter = Filter::new(Scope {
        labels,
        fields,
        ..Scope::default()
    })?;
    let mut items = world.list(&api, namespace, filter.labels())?;
    items.retain(|item| filter.takes(item));
    let mut list = json!({ "apiVersion": api_version, "kind": format!("{}List", api.kind), "metadata": {} });
    list.set(&["items"], items);
    Ok(list)
}
