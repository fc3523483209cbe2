//! Finds the fields that an expression reads from an object whose kind does not have them.

use pintle_cel::syntax::{self, Expr, Kind, Span};
use pintle_value::{Gvk, Str, Value, json};

/// The fields of `object` and `oldObject` that `kind` lacks, by the OpenAPI v3 document of its group and version.
/// Only plain chains such as `object.spec.replicas` are followed.
pub fn undefined_fields(expression: &str, kind: &Gvk, openapi: &Value) -> Vec<(Str, Span)> {
    let schemas = &openapi["components"]["schemas"];
    let is_kind = |schema: &&Value| {
        schema["x-kubernetes-group-version-kind"]
            .items()
            .iter()
            .any(|gvk| json::from_value::<Gvk>(gvk).is_ok_and(|gvk| gvk == *kind))
    };
    let root = schemas.entries().map(|(_, schema)| schema).find(is_kind);
    let (Some(root), Ok(tree)) = (root, syntax::parse(expression)) else {
        return Vec::new();
    };
    let mut undefined = Vec::new();
    let mut pending = vec![&tree];
    while let Some(node) = pending.pop() {
        // A name with two underscores may be the escaped form of another.
        if let Kind::Select { operand, field, .. } = &node.kind
            && let Some(schema) = schema_of(operand, root, schemas)
            && schema
                .get("properties")
                .is_some_and(|properties| properties.get(field).is_none())
            && schema["x-kubernetes-preserve-unknown-fields"].is_null()
            && !field.contains("__")
        {
            undefined.push((field.clone(), node.span));
        }
        pending.extend(node.children().into_iter().rev());
    }
    undefined
}

fn schema_of<'a>(node: &Expr, root: &'a Value, schemas: &'a Value) -> Option<&'a Value> {
    let path = node.path()?;
    let ["object" | "oldObject", fields @ ..] = path.as_slice() else {
        return None;
    };
    fields.iter().try_fold(root, |schema, field| {
        let property = schema["properties"].get(field)?;
        let reference = property.get("$ref").unwrap_or(&property["allOf"][0]["$ref"]).text();
        reference
            .strip_prefix("#/components/schemas/")
            .map_or(Some(property), |name| schemas.get(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_references_and_leaves_open_maps_alone() {
        let openapi = json!({"components": {"schemas": {
            "Spec": {"properties": {"replicas": {}, "selector": {"additionalProperties": {}}}},
            "Deployment": {
                "x-kubernetes-group-version-kind": [{"group": "apps", "version": "v1", "kind": "Deployment"}],
                "properties": {"spec": {"allOf": [{"$ref": "#/components/schemas/Spec"}]}},
            },
        }}});
        let expression =
            "object.spec.replicas > object.replicas || has(oldObject.spec.size.a) || object.spec.selector.b";
        let found = undefined_fields(expression, &Gvk::new("apps/v1", "Deployment"), &openapi);
        let found: Vec<_> = found
            .iter()
            .map(|(field, span)| (field.as_str(), span.text(expression)))
            .collect();
        assert_eq!(
            found,
            [("replicas", "object.replicas"), ("size", "oldObject.spec.size")]
        );
    }
}
