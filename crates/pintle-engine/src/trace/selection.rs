//! The steps that say whether a rule or an exception is for a request. [`matches`] gives every answer.

use pintle_policy::matcher::{Identity, Matcher, TypeName};
use pintle_value::{Path, Value, Wildcard};

use super::{Kind, Step, Trace, label};
use crate::context::Context;

use crate::matches;

pub(super) fn rule(trace: &Trace, cx: Context<'_>) {
    let policy_namespace = &cx.entry.policy.id.namespace;
    let namespace = cx.request.namespace();
    if !policy_namespace.is_empty() {
        trace.note(Step {
            holds: Some(policy_namespace == namespace),
            expected: Some(policy_namespace.into()),
            value: Some(namespace.into()),
            at: Some(Path::root().key("metadata").key("namespace")),
            ..Step::new(Kind::Clause, "namespace")
        });
    }
    clauses(trace, &cx.entry.rule.matcher, None, cx);
}

/// `within` is the place of the nearest part that has one.
pub(super) fn clauses(trace: &Trace, matcher: &Matcher, within: Option<&Path>, cx: Context<'_>) {
    let answer = || matches(matcher, cx.request, cx.policy_access.world());
    match matcher {
        Matcher::All(all) | Matcher::Any(all) => all.iter().for_each(|clause| clauses(trace, clause, within, cx)),
        Matcher::Not(excluded) => clauses(trace, excluded, within, cx),
        Matcher::At(placed) => {
            let (path, inner) = &**placed;
            // The block and its only filter have one place if the filter is written directly under it.
            if within == Some(path) {
                clauses(trace, inner, within, cx);
            } else if trace.begin(Step {
                at: Some(path.clone()),
                ..Step::new(Kind::Match, label(path))
            }) {
                clauses(trace, inner, Some(path), cx);
                trace.end(|step| step.answer(answer()));
            }
        }
        clause => {
            let Some((key, expected, value)) = describe(clause, cx) else {
                return;
            };
            let is_of_resources =
                !cx.entry.policy.id.kind.matches_by_resource_rules() && !matches!(clause, Matcher::User { .. });
            let at = within.map(|path| {
                if is_of_resources {
                    path.key("resources").key(key)
                } else {
                    path.key(key)
                }
            });
            let mut step = Step {
                expected: Some(expected),
                value,
                at,
                ..Step::new(Kind::Clause, key)
            };
            step.answer(answer());
            trace.note(step);
        }
    }
}

/// A clause's key, what it asks for, and what the request has.
fn describe(clause: &Matcher, cx: Context<'_>) -> Option<(&'static str, Value, Option<Value>)> {
    let request = cx.request;
    let world = cx.policy_access.world();
    let api = cx.request.api();
    let patterns = |patterns: &[Wildcard]| Value::array(patterns.iter().map(Wildcard::as_str));
    let roles = || world.roles(request.user()).unwrap_or_default();
    let (key, expected, found): (_, Value, Value) = match clause {
        Matcher::All(_) | Matcher::Any(_) | Matcher::Not(_) | Matcher::At(_) => return None,
        Matcher::Types(types) => {
            // That `Pod` takes in ephemeral containers is worth saying only of a request for them.
            let is_implied = |name: &String| name.ends_with("Pod/ephemeralcontainers") && api.subresource.is_empty();
            let names = types
                .iter()
                .map(ToString::to_string)
                .filter(|name| types.len() == 1 || !is_implied(name));
            let (key, name) = match types.first().map(|types| &types.name) {
                Some(TypeName::Plural(_)) => ("resources", &api.plural),
                _ => ("kinds", &api.kind),
            };
            let found = format!("{}/{name}/{}", api.api_version(), api.subresource);
            (key, Value::array(names), found.trim_matches('/').into())
        }
        Matcher::Operations(all) => (
            "operations",
            Value::array(all.members().map(|it| it.as_str())),
            request.operation().as_str().into(),
        ),
        Matcher::Names(names) if cx.entry.policy.id.kind.matches_by_resource_rules() => {
            ("resourceNames", patterns(names), request.name().into())
        }
        Matcher::Names(names) => ("names", patterns(names), request.name().into()),
        Matcher::Namespaces(names) => {
            let namespace = if api.is_namespace() {
                request.name()
            } else {
                request.namespace()
            };
            ("namespaces", patterns(names), namespace.into())
        }
        Matcher::Annotations(wanted) => {
            let wanted = Value::object(wanted.iter().map(|(key, value)| (key.as_str(), value.as_str())));
            ("annotations", wanted, request.subject().annotations().clone())
        }
        Matcher::Labels(selector) => (
            "selector",
            selector.to_string().into(),
            request.subject().labels().clone(),
        ),
        Matcher::EitherLabels(selector) => (
            "objectSelector",
            selector.to_string().into(),
            request.subject().labels().clone(),
        ),
        Matcher::NamespaceLabels {
            selector,
            namespace_itself,
            ..
        } => {
            let namespace = match request.namespace() {
                _ if api.is_namespace() && *namespace_itself => request.subject().clone(),
                "" => Value::Null,
                name => world.namespace(name).unwrap_or_default(),
            };
            (
                "namespaceSelector",
                selector.to_string().into(),
                namespace.labels().clone(),
            )
        }
        Matcher::User {
            identity: Identity::Subjects { users, groups },
            ..
        } => {
            let found = request
                .user()
                .get("username")
                .into_iter()
                .chain(request.user()["groups"].items());
            (
                "subjects",
                patterns(&[users.as_slice(), groups].concat()),
                Value::array(found),
            )
        }
        Matcher::User {
            identity: Identity::Roles(wanted),
            ..
        } => ("roles", Value::array(wanted), Value::array(roles().roles)),
        Matcher::User {
            identity: Identity::ClusterRoles(wanted),
            ..
        } => (
            "clusterRoles",
            Value::array(wanted),
            Value::array(roles().cluster_roles),
        ),
        Matcher::Payload(form) => return Some(("mode", format!("{form:?}").into(), None)),
    };
    Some((key, expected, Some(found)))
}
