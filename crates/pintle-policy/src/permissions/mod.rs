//! What a namespaced policy does with Pintle's permissions, and so what its author must be allowed to do.
//!
//! The list errs on the side of too much: whatever is not known before evaluation counts as every kind. It assumes the
//! engine's confinement, so each permission is one in the policy's own namespace.
//!
//! The author is checked for the list when the policy is written, and the engine holds the policy to it when it runs. So
//! whatever the list misses is refused, and is never done unchecked.

mod api_path;
mod expressions;
mod fields;
mod reader;

use pintle_value::{Path, Str, Value, Wildcard};

use crate::matcher::{ApiType, TypePattern};
use crate::{Action, Kind, Phase, Policy};

/// The label that has an object deleted after a while.
pub const TTL_LABEL: &str = "cleanup.kyverno.io/ttl";

pub type Verbs = &'static [&'static str];
const GET: Verbs = &["get"];
const READ: Verbs = &["get", "list"];
const UPDATE: Verbs = &["get", "update"];
const EVERY_VERB: Verbs = &["*"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[derive(Clone, Debug)]
pub struct Permission {
    /// The part of the policy that calls for it.
    pub at: Path,
    pub verbs: Verbs,
    pub types: TypePattern,
    /// Empty for all objects.
    pub name: Str,
}

impl Permission {
    /// An empty name stands for all objects.
    pub fn covers(&self, verb: &str, api: &ApiType, name: &str) -> bool {
        (self.verbs == EVERY_VERB || self.verbs.contains(&verb))
            && (self.name.is_empty() || self.name == name)
            && self.types.matches(api)
    }
}

/// Empty for a cluster-wide policy, whose author is an administrator.
pub(crate) fn of(policy: &Policy) -> Vec<Permission> {
    if !policy.id.kind.namespaced {
        return Vec::new();
    }
    let text = policy.source["spec"].to_string();
    // A JSON patch escapes the slash.
    let sets_ttl = text.contains(TTL_LABEL) || text.contains(&TTL_LABEL.replace('/', "~1"));
    let mut needs = Needs {
        sets_ttl,
        ..Needs::default()
    };
    for rule in &policy.rules {
        let at = policy.path_of(rule);
        for types in rule.matcher.coverage().into_iter().map(|coverage| coverage.types) {
            needs.add(
                &at,
                READ,
                TypePattern {
                    subresource: Wildcard::new(""),
                    ..types.clone()
                },
            );
            match rule.action {
                Action::Mutate { .. } => needs.write(&at, UPDATE, types),
                Action::Delete(_) => needs.add(&at, &["delete"], types),
                _ => {}
            }
        }
    }
    fields::collect(policy, &mut needs);
    expressions::collect(policy, &mut needs);
    needs.permissions
}

/// The types that the policy's background work may write, in any version.
pub(crate) fn written_types(policy: &Policy) -> Vec<TypePattern> {
    let mut phases = policy.rules.iter().map(|rule| rule.action.phase());
    if !phases.any(|phase| matches!(phase, Phase::MutateExisting | Phase::Generate)) {
        return Vec::new();
    }
    let mut needs = Needs::default();
    fields::collect(policy, &mut needs);
    expressions::collect(policy, &mut needs);
    let writes = needs
        .permissions
        .into_iter()
        .filter(|it| it.verbs == EVERY_VERB || it.verbs.contains(&"update"));
    writes
        .map(|it| TypePattern {
            version: Wildcard::any(),
            ..it.types
        })
        .collect()
}

/// An exception's conditions run with the reach of the policy that it names, so these hold in every namespace.
pub(crate) fn of_exception(document: &Value) -> Vec<Permission> {
    let mut needs = Needs::default();
    expressions::collect_from_exception(document, &mut needs);
    needs.permissions
}

/// Whether the policy, of either scope, changes or makes objects and may look a Secret up.
pub(crate) fn may_copy_secrets(policy: &Policy) -> bool {
    let secrets = ApiType::new("v1", "Secret", "secrets", true);
    let mut phases = policy.rules.iter().map(|rule| rule.action.phase());
    phases.any(|phase| matches!(phase, Phase::Mutate | Phase::MutateExisting | Phase::Generate))
        && (fields::may_read_secrets(&policy.source, &secrets)
            || expressions::may_read_secrets(&policy.source, &secrets))
}

/// One warning for each place at which a namespaced policy reaches for quotas, RBAC or Secrets.
pub fn sensitive(policy: &Policy) -> Vec<(Path, String)> {
    let watched = [
        ApiType::new("v1", "ResourceQuota", "resourcequotas", true),
        ApiType::new("v1", "LimitRange", "limitranges", true),
        ApiType::new(RBAC, "Role", "roles", true),
        ApiType::new(RBAC, "RoleBinding", "rolebindings", true),
        ApiType::new("v1", "Secret", "secrets", true),
    ];
    let mut places: Vec<(Path, Vec<&str>)> = Vec::new();
    for Permission { at, types, .. } in policy.permissions.iter().cloned() {
        let types = TypePattern {
            subresource: Wildcard::any(),
            ..types
        };
        for api in watched.iter().filter(|api| types.matches(api)) {
            match places.iter_mut().find(|(place, _)| *place == at) {
                Some((_, reached)) if reached.contains(&api.plural.as_str()) => {}
                Some((_, reached)) => reached.push(&api.plural),
                None => places.push((at.clone(), vec![&api.plural])),
            }
        }
    }
    let warn = |(at, reached): (Path, Vec<&str>)| {
        (
            at,
            format!(
                "a namespaced policy can reach {} here with Pintle's permissions",
                reached.join(", ")
            ),
        )
    };
    places.into_iter().map(warn).collect()
}

#[derive(Default)]
struct Needs {
    permissions: Vec<Permission>,
    sets_ttl: bool,
}

impl Needs {
    fn add(&mut self, at: &Path, verbs: Verbs, types: TypePattern) {
        self.add_named(at, verbs, types, "");
    }

    fn add_named(&mut self, at: &Path, verbs: Verbs, types: TypePattern, name: &str) {
        self.permissions.push(Permission {
            at: at.clone(),
            verbs,
            types,
            name: name.into(),
        });
    }

    /// Adds what the API server, or Pintle's own check, asks of whoever writes these types. They would ask it of
    /// Pintle's account, or of the user whose request is mutated, and not of the author.
    fn write(&mut self, at: &Path, verbs: Verbs, types: TypePattern) {
        let is_written = |api: ApiType| types.matches(&api);
        if is_written(ApiType::new(RBAC, "Role", "roles", true)) {
            self.add(at, &["escalate"], TypePattern::plural(RBAC, "roles"));
        }
        if is_written(ApiType::new(RBAC, "RoleBinding", "rolebindings", true)) {
            self.add(at, &["bind"], TypePattern::plural(RBAC, "roles"));
            self.add(at, &["bind"], TypePattern::plural(RBAC, "clusterroles"));
        }
        let in_any_version = TypePattern {
            version: Wildcard::any(),
            ..types.clone()
        };
        let exceptions = ApiType::new("policies.kyverno.io/v1", "PolicyException", "policyexceptions", true);
        let policies = Kind::ALL.into_iter().filter(|kind| kind.namespaced).map(ApiType::from);
        if policies.chain([exceptions]).any(|api| in_any_version.matches(&api)) {
            self.add(at, EVERY_VERB, TypePattern::any());
        }
        if self.sets_ttl {
            self.add(
                at,
                &["delete"],
                TypePattern {
                    subresource: Wildcard::new(""),
                    ..types.clone()
                },
            );
        }
        self.add(at, verbs, types);
    }

    fn generate(&mut self, at: &Path, synchronize: bool, types: TypePattern) {
        let verbs: Verbs = if synchronize {
            &["get", "create", "update", "delete"]
        } else {
            &["get", "create", "update"]
        };
        self.write(at, verbs, types);
    }

    /// The engine lets a namespaced policy POST nothing else.
    fn review_access(&mut self, at: &Path) {
        self.add(
            at,
            &["create"],
            TypePattern::plural("authorization.k8s.io/v1", "localsubjectaccessreviews"),
        );
    }
}

#[cfg(test)]
mod tests;
