//! Translates a policy into one of Kubernetes' own admission policies, for the API server to enforce by itself.
//!
//! A translation means exactly what the policy and its exceptions mean, or there is none and the webhook stays in charge.

mod cel;
mod classic;

use pintle_value::{Value, json};

use crate::matcher::{ApiType, TypePattern};
use crate::{Exceptions, Family, Id, Policy};

/// A ValidatingAdmissionPolicy or MutatingAdmissionPolicy with its binding. Both are owned by the original, and are
/// written as `admissionregistration.k8s.io/v1`: older versions of the API take the same fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Translation {
    pub policy: Value,
    pub binding: Value,
}

/// Why there is no translation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TranslationError {
    #[error("not enabled.")]
    NotEnabled,
    #[error("pod controllers autogen is enabled.")]
    Autogen,
    #[error("multiple rules are not applicable.")]
    SeveralRules,
    /// Names what the API server has no counterpart for.
    #[error("{0} is not applicable.")]
    Feature(&'static str),
    #[error("no unique match for kind {0}.")]
    Kind(String),
    #[error("the API server could not compile it: {0}")]
    Invalid(String),
}

/// The served types that a pattern names, the preferred version of each alone.
pub type Discovery<'a> = &'a dyn Fn(&TypePattern) -> Vec<ApiType>;

/// The specs of a policy and its binding.
struct Specs {
    policy: Value,
    binding: Value,
}

/// The kind and name of a policy's translation, if its kind can have one. The binding's have `Binding` and `-binding`
/// added.
pub fn identity(id: &Id) -> Option<(&'static str, String)> {
    let (kind, prefix) = match (id.kind.family, id.kind.namespaced) {
        (Family::Classic, false) => ("ValidatingAdmissionPolicy", "cpol"),
        (Family::Validating, false) => ("ValidatingAdmissionPolicy", "vpol"),
        (Family::Mutating, false) => ("MutatingAdmissionPolicy", "mpol"),
        _ => return None,
    };
    Some((kind, format!("{prefix}-{}", id.name)))
}

/// `exceptions` are those that name the policy's own rule.
pub fn translate(
    policy: &Policy,
    exceptions: &Exceptions,
    types: Discovery<'_>,
) -> Result<Translation, TranslationError> {
    let (kind, name) = identity(&policy.id).ok_or(TranslationError::NotEnabled)?;
    let mut specs = match policy.id.kind.family {
        Family::Classic => classic::specs(policy, exceptions, types)?,
        _ => cel::specs(policy, exceptions)?,
    };
    refuse(policy.problems.has_errors(), "a policy with errors")?;
    refuse(!policy.settings.admission, "a policy that is disabled at admission")?;
    refuse(
        exceptions.iter().any(|exception| exception.expires.is_some()),
        "expiresAt in PolicyException",
    )?;
    specs
        .policy
        .set(&["failurePolicy"], format!("{:?}", policy.settings.failure_policy));
    specs.binding.set(&["policyName"], name.as_str());
    let owner = json!({
        "apiVersion": policy.id.kind.api_version(), "kind": policy.id.kind.name,
        "name": policy.id.name, "uid": policy.source.uid(),
    });
    let document = |kind: &str, name: &str, spec: &Value| {
        let metadata =
            json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "kyverno"}, "ownerReferences": [owner]});
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let translation = Translation {
        policy: document(kind, &name, &specs.policy),
        binding: document(&format!("{kind}Binding"), &format!("{name}-binding"), &specs.binding),
    };
    // A call to one of Kyverno's own libraries does not compile in the API server's environment.
    match Policy::compile(&translation.policy).filter(|compiled| compiled.problems.has_errors()) {
        Some(compiled) => Err(TranslationError::Invalid(compiled.problems.summary())),
        None => Ok(translation),
    }
}

fn refuse(present: bool, feature: &'static str) -> Result<(), TranslationError> {
    if present {
        Err(TranslationError::Feature(feature))
    } else {
        Ok(())
    }
}

/// An object with those of the named fields that `source` has.
fn pick(source: &Value, fields: &[&str]) -> Value {
    Value::object(
        fields
            .iter()
            .map(|field| (*field, &source[*field]))
            .filter(|(_, value)| !value.is_null()),
    )
}

/// Puts a match condition before the others, under a name that none has yet.
fn add_condition(spec: &mut Value, name: &str, expression: String) {
    let mut conditions = spec["matchConditions"].items().to_vec();
    let taken = conditions.iter().any(|condition| condition["name"] == name);
    let name = if taken {
        format!("exception-{}", conditions.len())
    } else {
        name.into()
    };
    conditions.insert(0, Value::object([("name", name), ("expression", expression)]));
    spec.set(&["matchConditions"], conditions);
}

/// A CEL list of the strings.
fn list_literal(strings: &[Value]) -> String {
    let quoted = strings.iter().map(|string| {
        let escaped = string
            .text()
            .replace('\\', "\\\\")
            .replace('\'', "\\'")
            .replace('\n', "\\n")
            .replace('\r', "\\r");
        format!("'{escaped}'")
    });
    format!("[{}]", quoted.collect::<Vec<_>>().join(", "))
}
