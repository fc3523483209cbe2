//! The permissions that a policy's fields call for, wherever they are nested: look-ups, targets, outputs and keys.

use pintle_value::{Path, Value, Wildcard};

use super::{GET, Needs, READ, UPDATE, api_path};
use crate::classic::generate::listed_type;
use crate::document::{OPAQUE, visit_fields};
use crate::matcher::{ApiType, TypePattern};
use crate::{Phase, Policy};

/// Calls `visit` with each field under `spec` that is not one of the user's own objects.
pub(super) fn walk<'a>(document: &'a Value, mut visit: impl FnMut(&str, &Path, &'a Value)) {
    visit_fields(document, |key, path, value| {
        if !OPAQUE.contains(&key) {
            visit(key, path, value);
        }
    });
}

pub(super) fn collect(policy: &Policy, needs: &mut Needs) {
    // A mutation can put anything into the object's own field, until the API server checks it.
    let mutates = policy
        .rules
        .iter()
        .any(|rule| matches!(rule.action.phase(), Phase::Mutate | Phase::VerifyImages));
    let namespaces: &[&str] = if mutates {
        &["request.namespace"]
    } else {
        &["request.namespace", "request.object.metadata.namespace"]
    };
    let core = |resource| TypePattern::plural("v1", resource);
    walk(&policy.source, |key, at, value| match key {
        "apiCall" if value["method"] == "POST" && value["service"].is_null() => needs.review_access(at),
        "apiCall" => api_path::collect(value["urlPath"].text(), namespaces, at, needs),
        "configMap" => needs.add_named(at, GET, core("configmaps"), literal(&value["name"]).unwrap_or_default()),
        "paramKind" => needs.add(at, READ, typed(value)),
        "secret" => needs.add_named(at, GET, core("secrets"), literal(&value["name"]).unwrap_or_default()),
        "secrets" | "PullSecrets" => {
            for secret in value.items() {
                let reference = literal(secret).or(literal(&secret["name"])).unwrap_or_default();
                needs.add_named(
                    at,
                    GET,
                    core("secrets"),
                    reference.rsplit('/').next().unwrap_or_default(),
                );
            }
        }
        "targets" => {
            for (index, target) in value.items().iter().enumerate() {
                needs.write(&at.index(index), UPDATE, typed(target));
                if literal(&target["name"]).is_none() || !target["selector"].is_null() {
                    needs.add(
                        &at.index(index),
                        READ,
                        TypePattern {
                            subresource: Wildcard::new(""),
                            ..typed(target)
                        },
                    );
                }
            }
        }
        "generate" if value.as_object().is_some() => {
            let synchronize = value["synchronize"] == Value::Bool(true);
            output(value, at, synchronize, needs);
            for (index, each) in value["foreach"].items().iter().enumerate() {
                output(each, &at.key("foreach").index(index), synchronize, needs);
            }
        }
        _ if value.text().trim_start().starts_with("k8s://") => needs.add(at, GET, core("secrets")),
        _ => {}
    });
}

/// Whether a context entry or a parameter may be a Secret.
pub(super) fn may_read_secrets(document: &Value, secrets: &ApiType) -> bool {
    let mut found = false;
    walk(document, |key, _, value| {
        found |= match key {
            "apiCall" => api_path::may_name_secrets(value["urlPath"].text()),
            "paramKind" => typed(value).matches(secrets),
            _ => key == "globalReference",
        };
    });
    found
}

fn output(output: &Value, at: &Path, synchronize: bool, needs: &mut Needs) {
    for kind in output["cloneList"]["kinds"].items() {
        let types = literal(kind).and_then(listed_type).unwrap_or_else(TypePattern::any);
        needs.add(at, READ, types.clone());
        needs.generate(at, synchronize, types);
    }
    if !output["kind"].text().is_empty() {
        needs.generate(at, synchronize, typed(output));
    }
}

/// The types that `apiVersion` and `kind` can name.
fn typed(address: &Value) -> TypePattern {
    let api_version = literal(&address["apiVersion"]).unwrap_or("*");
    TypePattern::kind(api_version, literal(&address["kind"]).unwrap_or("*/*"))
}

/// The text, unless it is empty, stands for many, or has a variable or a reference in it.
fn literal(value: &Value) -> Option<&str> {
    value
        .as_str()
        .filter(|text| !text.is_empty() && !text.contains(['{', '$', '*', '?']))
}
