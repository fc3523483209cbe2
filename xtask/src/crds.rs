//! The chart's CRDs: `files/crds.yaml` says how each kind is served, and `files/schemas/` holds what its versions share.

mod kinds;
mod schema;

use serde_json::{Map, Value, json};

use kinds::{Kind, SchemaGroup};

/// Each file's path in the chart, and its content.
pub(crate) fn files() -> Vec<(String, Value)> {
    let mut files = Vec::new();
    let mut crds = Map::new();
    for family in kinds::families() {
        for kind in &family.kinds {
            crds.insert(format!("{}.{}", plural(kind), family.group), crd(&family, kind));
        }
        files.push((format!("files/schemas/{}.yaml", family.file), family.schema));
    }
    files.push(("files/crds.yaml".to_owned(), crds.into()));
    files
}

fn plural(kind: &Kind) -> String {
    let singular = kind.name.to_lowercase();
    singular
        .strip_suffix('y')
        .map_or_else(|| format!("{singular}s"), |stem| format!("{stem}ies"))
}

fn crd(family: &SchemaGroup, kind: &Kind) -> Value {
    let names = without_empty(json!({
        "kind": kind.name,
        "listKind": format!("{}List", kind.name),
        "singular": kind.name.to_lowercase(),
        "plural": plural(kind),
        "shortNames": Vec::from_iter(kind.short),
        "categories": (family.group.ends_with("kyverno.io") && kind.short.is_some()).then_some(["kyverno"]),
    }));
    let versions = kind.versions.iter().map(|(name, status)| {
        without_empty(json!({
            "name": name,
            "served": status.is_served(),
            "storage": status.is_stored(),
            "deprecated": status.is_deprecated().then_some(true),
        }))
    });
    let columns = kind.columns.iter().map(|column| {
        without_empty(json!({
            "name": column.name,
            "type": column.r#type,
            "jsonPath": column.path,
            "priority": column.wide.then_some(1),
        }))
    });
    json!({
        "schema": family.file,
        "spec": {
            "group": family.group,
            "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
            "names": names,
            "versions": Vec::from_iter(versions),
        },
        "everyVersion": without_empty(json!({
            "additionalPrinterColumns": Vec::from_iter(columns),
            "selectableFields": family.selectable.map(|path| json!([{ "jsonPath": path }])),
            "subresources": family.schema.pointer("/properties/status").map(|_| json!({ "status": {} })),
        })),
    })
}

fn without_empty(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    }
    object
}
