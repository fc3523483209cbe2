//! From our types to the structural schemas that Kubernetes takes.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// The schema of `T`, in which an optional field is one that may be left out, never one that may be null.
pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().subschema_for::<T>().to_value();
    visit(&mut schema, &make_structural);
    schema
}

/// The schema of an object with a spec, and perhaps a status.
pub(super) fn resource(spec: Value, status: Option<Value>) -> Value {
    let description = spec.get("description").cloned();
    let fields = Schema::from_iter(
        [("spec".to_owned(), spec)]
            .into_iter()
            .chain(status.map(|it| ("status".into(), it))),
    );
    with_header(json!({ "description": description, "type": "object", "required": ["spec"], "properties": fields }))
}

/// Adds the fields that every object has.
pub(super) fn with_header(mut schema: Value) -> Value {
    for (field, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        put(&mut schema, "/properties", field, json!({ "type": kind }));
    }
    schema
}

/// Sets a member of the object at a JSON pointer.
pub(super) fn put(schema: &mut Value, pointer: &str, key: &str, value: Value) {
    if let Some(Value::Object(members)) = schema.pointer_mut(pointer) {
        members.insert(key.to_owned(), value);
    }
}

/// For the copy of a spec in a status, which need not be explained twice.
pub(super) fn without_descriptions(mut schema: Value) -> Value {
    visit(&mut schema, &|schema| drop(schema.shift_remove("description")));
    schema
}

/// For kinds that never had the first spellings: a filter outside `any` and `all`, and the operators In and NotIn.
pub(super) fn without_old_spellings(mut schema: Value) -> Value {
    visit(&mut schema, &|schema| {
        if let Some(Value::Object(fields)) = schema
            .get_mut("properties")
            .filter(|fields| fields.get("any").is_some())
        {
            fields.retain(|name, _| name == "any" || name == "all");
            schema.shift_remove("x-kubernetes-preserve-unknown-fields");
            schema.shift_remove("description");
        }
        if let Some(Value::Array(words)) = schema.get_mut("enum") {
            words.retain(|word| word != "In" && word != "NotIn");
        }
    });
    schema
}

fn make_structural(schema: &mut Schema) {
    // An Option of a schema that has its own alternatives comes as `anyOf: [T, null]`.
    if let Some(Value::Array(alternatives)) = schema.shift_remove("anyOf")
        && let Some(Value::Object(present)) = alternatives.into_iter().next()
    {
        for (keyword, value) in present {
            schema.entry(keyword).or_insert(value);
        }
    }
    // A count that is always written needs no default.
    if schema.get("default").is_some_and(|default| default == 0) {
        schema.shift_remove("default");
    }
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".into(), kind);
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
}

fn visit(schema: &mut Value, change: &dyn Fn(&mut Schema)) {
    let Some(schema) = schema.as_object_mut() else { return };
    change(schema);
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|field| visit(field, change)),
            ("items" | "additionalProperties", value) => visit(value, change),
            _ => {}
        }
    }
}
