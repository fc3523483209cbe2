//! JSON Schemas for editors. Unlike a CRD's, they name each type once and refuse unknown fields.

use pintle_api::{cel, classic, cli};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

const CLASSIC: &str = "kyverno.io";
const CEL: &str = "policies.kyverno.io";

/// Each file's name, and its content.
pub(crate) fn files() -> [(&'static str, String); 2] {
    let test = generator().into_root_schema_for::<cli::Test>().to_value();
    [("policy.json", lines(&policy())), ("test.json", lines(&test))]
}

fn generator() -> SchemaGenerator {
    SchemaSettings::draft07()
        .with_transform(RecursiveTransform(tighten))
        .into_generator()
}

/// One schema for all kinds, since a file often holds several. Objects of other kinds pass.
fn policy() -> Value {
    let mut types = generator();
    let namespaced_and_cluster = |name: &str| vec![name.to_owned(), format!("Namespaced{name}")];
    let named = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    let specs: [(_, Vec<String>, _); 9] = [
        (
            CLASSIC,
            named(&["ClusterPolicy", "Policy"]),
            types.subschema_for::<classic::Spec>(),
        ),
        (
            CLASSIC,
            named(&["ClusterCleanupPolicy", "CleanupPolicy"]),
            types.subschema_for::<classic::CleanupSpec>(),
        ),
        (
            CLASSIC,
            named(&["PolicyException"]),
            types.subschema_for::<classic::ExceptionSpec>(),
        ),
        (
            CEL,
            namespaced_and_cluster("ValidatingPolicy"),
            types.subschema_for::<cel::ValidatingSpec>(),
        ),
        (
            CEL,
            namespaced_and_cluster("MutatingPolicy"),
            types.subschema_for::<cel::MutatingSpec>(),
        ),
        (
            CEL,
            namespaced_and_cluster("GeneratingPolicy"),
            types.subschema_for::<cel::GeneratingSpec>(),
        ),
        (
            CEL,
            namespaced_and_cluster("DeletingPolicy"),
            types.subschema_for::<cel::DeletingSpec>(),
        ),
        (
            CEL,
            namespaced_and_cluster("ImageValidatingPolicy"),
            types.subschema_for::<cel::ImageValidatingSpec>(),
        ),
        (
            CEL,
            named(&["PolicyException"]),
            types.subschema_for::<cel::ExceptionSpec>(),
        ),
    ];
    let cases = specs.map(|(group, kinds, spec)| {
        let header = json!({ "apiVersion": { "pattern": format!("^{}/", group.replace('.', r"\.")) }, "kind": { "enum": kinds } });
        json!({
            "if": { "type": "object", "required": ["apiVersion", "kind"], "properties": header },
            "then": { "required": ["spec"], "properties": { "spec": spec } },
        })
    });
    json!({
        "$schema": types.settings().meta_schema,
        "title": "Policies and exceptions",
        "allOf": cases,
        "definitions": types.take_definitions(true),
    })
}

/// Refuses unknown fields, and drops what only the API server reads and the defaults that stand for "absent".
fn tighten(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if schema.contains_key("properties") {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    let absent = [json!(null), json!(""), json!([])];
    schema.retain(|keyword, value| {
        !(keyword.starts_with("x-kubernetes-") || keyword == "default" && absent.contains(value))
    });
}

/// JSON with one line for each definition, which keeps both the file and its diffs small.
fn lines(schema: &Value) -> String {
    let members = |object: &Value, write: &dyn Fn(&str, &Value) -> String| {
        let members = object.as_object().into_iter().flatten();
        let lines: Vec<_> = members
            .map(|(key, value)| format!("{}:{}", json!(key), write(key, value)))
            .collect();
        format!("{{\n{}\n}}", lines.join(",\n"))
    };
    let write = |key: &str, value: &Value| match key {
        "definitions" | "properties" => members(value, &|_, value| value.to_string()),
        _ => value.to_string(),
    };
    members(schema, &write) + "\n"
}
