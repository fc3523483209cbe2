//! Which resources a policy's `kinds` stand for.

use pintle_policy::matcher::{ApiType, Operations, TypeName, TypePattern};
use pintle_value::Str;

use crate::plural;

/// The known types that a pattern names, or else the one that it spells out, with a regular plural.
///
/// A group, version or kind that the pattern leaves open is `*`. A type that is not known is taken to be namespaced.
pub fn resolve(pattern: &TypePattern, known: &[ApiType]) -> Vec<ApiType> {
    let name = pattern.name.pattern().as_str();
    let as_asked = |api: &ApiType| {
        let version = match pattern.version.as_str() {
            "*" if matches!(api.group.as_str(), "" | "apps" | "batch") => "v1",
            version => version,
        };
        ApiType {
            version: version.into(),
            ..api.with_subresource(pattern.subresource.as_str())
        }
    };
    let mut found: Vec<ApiType> = Vec::new();
    for api in known.iter().map(as_asked) {
        if name != "*" && pattern.matches(&api) && !found.contains(&api) {
            found.push(api);
        }
    }
    if found.is_empty() {
        let (kind, plural) = match pattern.name {
            _ if name == "*" => (name.into(), name.into()),
            TypeName::Kind(_) => (name.into(), plural(name)),
            TypeName::Plural(_) => (Str::default(), name.into()),
        };
        let group = pattern.group.as_str().into();
        found.push(as_asked(&ApiType {
            group,
            kind,
            plural,
            namespaced: true,
            ..ApiType::default()
        }));
    }
    found
}

/// The operations for which the API server sends requests about a resource or subresource.
pub fn operations_of(api: &ApiType) -> Operations {
    match api.subresource.as_str() {
        "" => Operations::CREATE | Operations::UPDATE | Operations::DELETE,
        "attach" | "exec" | "portforward" | "proxy" => Operations::CONNECT,
        "binding" | "eviction" | "token" => Operations::CREATE,
        "approval" | "ephemeralcontainers" | "finalize" | "resize" | "scale" | "status" => Operations::UPDATE,
        _ => Operations::all(),
    }
}
