//! The table of the built-in kinds' fields, for `pintle-schema`. Its notation is described there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Definitions, kinds, properties, referent, short_name};

const SCALARS: [&str; 7] = [
    "boolean",
    "enum",
    "integer",
    "intOrString",
    "number",
    "quantity",
    "string",
];

/// JSON, with one line for each kind and each type that a kind leads to.
pub(super) fn render(definitions: &Definitions, version: &str) -> String {
    let mut served = BTreeMap::new();
    let mut pending = Vec::new();
    let mut types = BTreeMap::new();
    for (name, definition) in definitions {
        for (api_version, kind) in kinds(definition) {
            served.insert(format!("{api_version} {kind}"), Value::from(short_name(name)));
            pending.push(name.as_str());
        }
    }
    let mut required = BTreeMap::new();
    types.extend(SCALARS.map(|name| (name.to_owned(), Value::from(0))));
    while let Some(name) = pending.pop() {
        let listed = definitions.get(name).and_then(|definition| definition.get("required"));
        required.extend(listed.map(|fields| (short_name(name), fields.clone())));
        types.entry(short_name(name)).or_insert_with(|| {
            let fields = properties(definitions, name).into_iter();
            Value::from_iter(fields.map(|(key, property)| (key, shape(definitions, property, &mut pending))))
        });
    }
    let [kinds, types, required] = [served, types, required].map(|table| {
        table
            .iter()
            .map(|(name, shape)| format!("{}:{shape}", json!(name)))
            .collect::<Vec<_>>()
            .join(",\n")
    });
    let sections = [("kinds", kinds), ("types", types), ("required", required)];
    let sections = sections.map(|(name, lines)| {
        format!(
            "\"{name}\":{{
{lines}
}}"
        )
    });
    format!(
        "{{\"version\":{},
{}}}
",
        json!(version),
        sections.join(
            ",
"
        )
    )
}

/// Adds the types that the shape names to `pending`.
fn shape<'a>(definitions: &'a Definitions, schema: &'a Value, pending: &mut Vec<&'a str>) -> Value {
    if let Some(items) = schema.get("items") {
        return json!([shape(definitions, items, pending)]);
    }
    if let Some(values) = schema.get("additionalProperties") {
        return json!({ "*": shape(definitions, values, pending) });
    }
    match referent(schema).and_then(|name| Some((name, definitions.get(name)?))) {
        Some((name, definition)) if definition.get("properties").is_some() => {
            pending.push(name);
            short_name(name).into()
        }
        Some((name, _)) if name.ends_with(".Quantity") => "quantity".into(),
        Some((name, _)) if name.ends_with(".IntOrString") => "intOrString".into(),
        Some((_, definition)) => shape(definitions, definition, pending),
        None if schema.get("type").is_none_or(|name| name == "object") => Value::Null,
        None if schema.get("enum").is_some() => "enum".into(),
        None => schema.get("type").cloned().unwrap_or_default(),
    }
}
