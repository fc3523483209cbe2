//! Generates the tables of merge keys and of fields from the document that `kubectl get --raw /openapi/v2` prints.

mod fields;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value};

use crate::generate::update;

const MERGE_KEYS: &str = "crates/pintle-policy/src/schema/table.rs";
const FIELDS: &str = "crates/pintle-schema/src/kubernetes.json";

type Definitions = Map<String, Value>;

/// Rewrites the tables from the OpenAPI document in this file.
pub(crate) fn write(root: &Path, document: &Path) -> anyhow::Result<()> {
    let text = std::fs::read(document).with_context(|| format!("cannot read {}", document.display()))?;
    let document: Value = serde_json::from_slice(&text).context("the OpenAPI document is not JSON")?;
    let definitions = document
        .get("definitions")
        .and_then(Value::as_object)
        .context("no `definitions` in it")?;
    let version = document
        .pointer("/info/version")
        .and_then(Value::as_str)
        .context("no `info.version` in it")?;
    update(&root.join(MERGE_KEYS), &render(definitions, version)?, false)?;
    update(&root.join(FIELDS), &fields::render(definitions, version), false)
}

fn render(definitions: &Definitions, version: &str) -> anyhow::Result<String> {
    let notable = notable(definitions);
    let kinds: BTreeMap<_, _> = definitions
        .iter()
        .filter(|(name, _)| notable.contains(name.as_str()))
        .flat_map(|(name, definition)| kinds(definition).map(move |kind| (kind, name.as_str())))
        .collect();
    let mut out = format!("//! Generated from Kubernetes {version} by `cargo xtask schema`. Do not edit.\n\n");
    out += "use super::Merge::{self, AtomicMap, Keyed, Plain, Set};\nuse super::{Field, Schema};\n\n";
    out += "const fn field(apply: Merge, patch: Merge, schema: &'static Schema) -> Field ";
    out += "{ Field { apply, patch, schema } }\n\n";
    out += "pub(super) static KINDS: &[((&str, &str), &Schema)] = &[\n";
    for (kind, name) in &kinds {
        writeln!(out, "    ({kind:?}, &{}),", constant(name))?;
    }
    out += "];\n\n";
    let mut pending: Vec<_> = kinds.into_values().collect();
    let mut types = BTreeMap::new();
    while let Some(name) = pending.pop() {
        types.entry(name).or_insert_with(|| {
            let fields = properties(definitions, name).into_iter().filter_map(|(key, property)| {
                let (apply, patch) = merges(definitions, property);
                let inner = referent(property).filter(|inner| notable.contains(inner));
                pending.extend(inner);
                let schema = inner.map_or("Schema::PLAIN".to_owned(), |inner| format!("&{}", constant(inner)));
                (inner.is_some() || apply != "Plain" || patch != "Plain")
                    .then(|| format!("({key:?}, field({apply}, {patch}, {schema}))"))
            });
            fields.collect::<Vec<_>>().join(", ")
        });
    }
    for (name, fields) in types {
        writeln!(
            out,
            "pub(super) static {}: Schema = Schema {{ fields: &[{fields}] }};",
            constant(name)
        )?;
    }
    Ok(out)
}

/// The types that hold, at any depth, a field that does not merge in the default way.
fn notable(definitions: &Definitions) -> BTreeSet<&str> {
    let mut notable = BTreeSet::new();
    loop {
        let known = notable.len();
        // A CRD's schema is recursive, and the API server merges none of it.
        for name in definitions.keys().filter(|name| !name.ends_with(".JSONSchemaProps")) {
            if properties(definitions, name).values().any(|property| {
                let (apply, patch) = merges(definitions, property);
                apply != "Plain" || patch != "Plain" || referent(property).is_some_and(|inner| notable.contains(inner))
            }) {
                notable.insert(name.as_str());
            }
        }
        if notable.len() == known {
            return notable;
        }
    }
}

fn properties<'a>(definitions: &'a Definitions, name: &str) -> BTreeMap<&'a String, &'a Value> {
    let properties = definitions
        .get(name)
        .and_then(|definition| definition.get("properties")?.as_object());
    properties.into_iter().flatten().collect()
}

/// The name of a property's type, or of its entries' type.
fn referent(property: &Value) -> Option<&str> {
    property
        .get("items")
        .unwrap_or(property)
        .get("$ref")?
        .as_str()?
        .strip_prefix("#/definitions/")
}

/// How server-side apply and a strategic merge patch treat a property, as Rust source.
fn merges(definitions: &Definitions, property: &Value) -> (String, String) {
    let extension = |of: &Value, name: &str| of.get(format!("x-kubernetes-{name}")).cloned().unwrap_or_default();
    let own_type = match property.get("items") {
        Some(_) => None,
        None => referent(property).and_then(|name| definitions.get(name)),
    };
    let apply = match extension(property, "list-type").as_str() {
        Some("map") => format!("Keyed(&{})", extension(property, "list-map-keys")),
        Some("set") => "Set".to_owned(),
        _ if own_type
            .into_iter()
            .chain([property])
            .any(|of| extension(of, "map-type") == "atomic") =>
        {
            "AtomicMap".to_owned()
        }
        _ => "Plain".to_owned(),
    };
    let merged = extension(property, "patch-strategy")
        .as_str()
        .is_some_and(|strategy| strategy.contains("merge"));
    let patch = match extension(property, "patch-merge-key") {
        _ if !merged => "Plain".to_owned(),
        Value::Null => "Set".to_owned(),
        _ if apply.starts_with("Keyed") => apply.clone(),
        key => format!("Keyed(&[{key}])"),
    };
    (apply, patch)
}

/// The API versions and kinds that a type serves, less the lists of objects.
fn kinds(definition: &Value) -> impl Iterator<Item = (String, String)> {
    let listed = definition
        .get("x-kubernetes-group-version-kind")
        .and_then(Value::as_array);
    let is_object = definition
        .pointer("/properties/metadata")
        .and_then(referent)
        .is_some_and(|name| name.ends_with("ObjectMeta"));
    let listed = if is_object { listed } else { None };
    listed.into_iter().flatten().filter_map(|entry| {
        let [group, version, kind] = ["group", "version", "kind"].map(|key| entry.get(key).and_then(Value::as_str));
        Some((
            format!("{}/{}", group?, version?).trim_start_matches('/').to_owned(),
            kind?.to_owned(),
        ))
    })
}

/// `io.k8s.api.core.v1.PodSpec` as `CORE_V1_PODSPEC`.
fn constant(name: &str) -> String {
    short_name(name).replace('.', "_").to_uppercase()
}

/// `io.k8s.api.core.v1.PodSpec` as `core.v1.PodSpec`.
fn short_name(name: &str) -> String {
    let mut words: Vec<_> = name.rsplit('.').take(3).collect();
    words.reverse();
    words.join(".")
}
