//! What a rehearsal needs to know of a policy's document.

use pintle_cluster::types;
use pintle_policy::matcher::TypePattern;
use pintle_policy::{Action, Kind, Policy};
use pintle_value::Value;

/// Kubernetes' own admission policies are not Pintle's to enforce, and do not count.
pub fn is_policy_or_exception(object: &Value) -> bool {
    let is_exception = || {
        types::exceptions()
            .iter()
            .any(|it| it.kind == object.kind() && it.group == object.gvk().group)
    };
    Kind::of(object).map_or_else(is_exception, |kind| !kind.is_native())
}

/// The types that a policy's rules match, generate or mutate.
pub(crate) fn named_types(policy: &Policy) -> Vec<TypePattern> {
    let mut named = Vec::new();
    for rule in &policy.rules {
        named.extend(rule.matcher.coverage().into_iter().map(|coverage| coverage.types));
        match &rule.action {
            Action::Generate(generation) => named.extend(generation.targets.iter().cloned()),
            Action::MutateExisting(mutation) => named.extend(mutation.targets.iter().cloned()),
            _ => {}
        }
    }
    named
}
