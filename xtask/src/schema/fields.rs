//! The table of the built-in kinds' fields, which `pintle lint` reads. Its notation is described there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Definitions, kinds, properties, referent, short_name};

/// JSON, with one line for each kind and each type that a kind leads to.
pub(super) fn render(definitions: &Definitions, version: &str) -> String {
    let (mut served, mut pending, mut types) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for (name, definition) in definitions {
        for (api_version, kind) in kinds(definition) {
            served.insert(format!("{api_version} {kind}"), Value::from(short_name(name)));
            pending.push(name.as_str());
        }
    }
    while let Some(name) = pending.pop() {
        types.entry(short_name(name)).or_insert_with(|| {
            let fields = properties(definitions, name).into_iter();
            Value::from_iter(fields.map(|(key, property)| (key, shape(definitions, property, &mut pending))))
        });
    }
    let [kinds, types] = [served, types].map(|table| {
        table.iter().map(|(name, shape)| format!("{}:{shape}", json!(name))).collect::<Vec<_>>().join(",\n")
    });
    format!("{{\"version\":{},\n\"kinds\":{{\n{kinds}\n}},\n\"types\":{{\n{types}\n}}}}\n", json!(version))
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
        Some((_, definition)) => shape(definitions, definition, pending),
        None if schema.get("type").is_none_or(|name| name == "object") => Value::Null,
        None => 0.into(),
    }
}
