//! Resolves kinds, and writes the calls that read objects from the API server.

use pintle_policy::classic::mutate::Address;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_schema::Type;

use super::{Scope, request};
use crate::cel::Expr;
use crate::findings::{Caveat, Result, unsupported};
use crate::term::Term;

pub(crate) fn is_same_resource(left: &ApiType, right: &ApiType) -> bool {
    left.group == right.group && left.plural == right.plural
}

/// The one type that an `apiVersion`, which may be empty, and a kind name.
pub(crate) fn resolve_kind(scope: &Scope<'_>, api_version: &str, kind: &str) -> Result<ApiType> {
    let mut found = pintle_schema::resolve(&TypePattern::kind(api_version, kind), scope.rule.known_types);
    let known = |api: &ApiType| scope.rule.known_types.iter().find(|known| is_same_resource(known, api));
    let Some(mut api) = found
        .pop()
        .filter(|api| found.is_empty() && api.group != "*" && !kind.contains(['*', '?']))
    else {
        return unsupported(format_args!(
            "{kind} needs an apiVersion, since it names no one known type"
        ));
    };
    match known(&api) {
        Some(known) if api_version.is_empty() => api.version = known.version.clone(),
        Some(_) => {}
        None => scope.note(Caveat::UnknownKind(api.kind.clone())),
    }
    Ok(api)
}

pub(crate) fn resolve_address(scope: &Scope<'_>, address: &Address) -> Result<ApiType> {
    match (address.api_version.literal(), address.kind.literal()) {
        (Some(api_version), Some(kind)) => resolve_kind(scope, api_version, kind),
        _ => unsupported("the kind or its apiVersion has a variable"),
    }
}

fn resource_type(scope: &Scope<'_>, api_version: &str, plural: &str) -> Type {
    let found = pintle_schema::resolve(&TypePattern::plural(api_version, plural), scope.rule.known_types);
    found.first().map_or(Type::Resource, Type::of)
}

/// The arguments that say where to look. A namespaced policy names no namespace, and sees only its own.
fn look_up_arguments(scope: &Scope<'_>, api_version: &str, plural: &str, namespace: &Expr) -> Result<Vec<Expr>> {
    let mut arguments = vec![Expr::literal(api_version), Expr::literal(plural)];
    if scope.rule.policy_namespace.is_empty() {
        arguments.push(namespace.clone());
    } else if !is_policy_namespace(scope, namespace) {
        return unsupported("a namespaced CEL policy can read only its own namespace");
    }
    Ok(arguments)
}

/// Whether the expression surely gives the namespace of the policy, which is also that of its triggers.
pub(crate) fn is_policy_namespace(scope: &Scope<'_>, namespace: &Expr) -> bool {
    let own = [
        request::namespace(scope),
        request::object_or_old(scope).field("metadata").field("namespace"),
    ];
    let is_own = own
        .iter()
        .any(|own| own.assume_present().value == namespace.without_errors());
    is_own
        || namespace
            .as_str()
            .is_some_and(|text| text.is_empty() || text == scope.rule.policy_namespace)
}

pub(crate) fn get(scope: &Scope<'_>, api_version: &str, plural: &str, namespace: &Expr, name: &Expr) -> Result<Term> {
    let arguments = look_up_arguments(scope, api_version, plural, namespace)?
        .into_iter()
        .chain([name.clone()]);
    Ok(Term::new(
        Expr::fallible("resource.Get", arguments),
        resource_type(scope, api_version, plural),
    ))
}

/// The list object, with the type of its items.
pub(crate) fn list(
    scope: &Scope<'_>,
    api_version: &str,
    plural: &str,
    namespace: &Expr,
    labels: Option<Expr>,
) -> Result<Term> {
    let arguments = look_up_arguments(scope, api_version, plural, namespace)?
        .into_iter()
        .chain(labels);
    Ok(Term::new(
        Expr::fallible("resource.List", arguments),
        Type::list(resource_type(scope, api_version, plural)),
    ))
}
