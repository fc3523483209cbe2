//! Answers an `apiCall` from a world's objects, as the API server would.

use pintle_engine::World;
use pintle_engine::world::{ApiPath, Error};
use pintle_policy::matcher::{Selector, TypePattern};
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
    let api_version = Gvr { group: group.into(), version: version.into(), resource: plural.into() }.api_version();
    let api = world.types(&TypePattern::plural(&api_version, plural))?.into_iter().next().ok_or_else(unavailable)?;
    if let Some(name) = name {
        return world
            .get(&api, namespace, name)?
            .ok_or_else(|| Error::NotFound(format!("{plural} {name:?} not found")));
    }
    let labels = label_selector(path.parameter("labelSelector").unwrap_or_default())?;
    let mut items = world.list(&api, namespace, &labels)?;
    items.retain(|item| has_fields(item, path.parameter("fieldSelector").unwrap_or_default()));
    let mut list = json!({ "apiVersion": api_version, "kind": format!("{}List", api.kind), "metadata": {} });
    list.set(&["items"], items);
    Ok(list)
}

/// Reads `a=1,b!=2,c,!d,e in (1,2),f notin (3)`.
pub fn label_selector(text: &str) -> Result<Selector, Error> {
    let mut in_set = false;
    let terms = text.split(|c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    });
    let expressions = terms.map(str::trim).filter(|term| !term.is_empty()).map(|term| {
        let signs = [("!=", "NotIn"), ("==", "In"), ("=", "In"), (" notin ", "NotIn"), (" in ", "In")];
        match signs.into_iter().find_map(|(sign, operator)| Some((term.split_once(sign)?, operator))) {
            Some(((key, values), operator)) => {
                let values: Vec<_> = values.trim().trim_matches(['(', ')']).split(',').map(str::trim).collect();
                json!({ "key": key.trim(), "operator": operator, "values": values })
            }
            None if term.starts_with('!') => json!({ "key": term.trim_start_matches('!'), "operator": "DoesNotExist" }),
            None => json!({ "key": term, "operator": "Exists" }),
        }
    });
    Selector::parse(&Value::object([("matchExpressions", Value::array(expressions))]))
        .map_err(|error| Error::Failed(format!("labelSelector {text:?}: {error}")))
}

fn has_fields(object: &Value, selector: &str) -> bool {
    selector.split(',').filter_map(|term| term.split_once('=')).all(|(field, wanted)| {
        let found = field.trim_end_matches('!').split('.').fold(object, |value, key| &value[key]);
        let found =
            if matches!(found, Value::String(_) | Value::Null) { found.text().to_owned() } else { found.to_string() };
        let equal = found == wanted.trim_start_matches('=');
        equal != field.ends_with('!')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_read_as_the_api_server_reads_them() {
        let labels = json!({ "a": "1", "b": "2" });
        let holds = |text| label_selector(text).unwrap().matches(&labels);
        assert!(["", "a=1,b==2", "a!=2,b,!c", "a in (0, 1),b notin (3,4)"].into_iter().all(holds));
        assert!(!["a=2", "a!=1", "c", "!a", "b,a notin (0,1)"].into_iter().any(holds));
        let pod = json!({ "spec": { "nodeName": "n", "hostNetwork": true } });
        assert!(has_fields(&pod, "spec.nodeName==n,spec.hostNetwork=true,status.phase!=Failed"));
        assert!(!has_fields(&pod, "spec.nodeName!=n"));
    }
}
