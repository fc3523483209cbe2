//! What the API server does to an object before it stores it, as far as that is known without the server.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::Value;

/// `schema` is that of a custom resource, or null.
pub fn complete(mut object: Value, schema: &Value) -> Value {
    match (object.api_version(), object.kind()) {
        ("v1", "Secret") => {
            for (key, text) in object.unset(&["stringData"]).unwrap_or_default().entries() {
                object.set(&["data", key], BASE64_STANDARD.encode(text.text()));
            }
            if object["type"].is_null() {
                object.set(&["type"], "Opaque");
            }
        }
        ("v1", "Namespace") => {
            let name = Value::from(object.name());
            object.set(&["metadata", "labels", "kubernetes.io/metadata.name"], name);
        }
        _ => {}
    }
    for map in ["labels", "annotations"] {
        if object["metadata"][map].entries().len() == 0 {
            object.unset(&["metadata", map]);
        }
    }
    fill(&object, schema)
}

fn fill(value: &Value, schema: &Value) -> Value {
    match value {
        _ if schema.is_null() => value.clone(),
        Value::Array(items) => Value::array(items.iter().map(|item| fill(item, &schema["items"]))),
        Value::Object(_) => {
            let mut filled = value.clone();
            for (key, property) in schema["properties"].entries() {
                if let Some(member) = value
                    .get(key)
                    .filter(|it| !it.is_null())
                    .or_else(|| property.get("default"))
                {
                    filled.set(&[key], fill(member, property));
                }
            }
            filled
        }
        scalar => scalar.clone(),
    }
}
