//! The variables that every rule has.

use pintle_policy::matcher::Operation;
use pintle_schema::Type;

use super::{Scope, is_same_resource};
use crate::cel::{Access, Expr};
use crate::findings::{Caveat, Result, unsupported};
use crate::invocation::Invocation;
use crate::query_value::QueryValue;
use crate::term::Term;

pub(crate) fn predefined(scope: &Scope<'_>, name: &str) -> Result<QueryValue> {
    match name {
        "request" => Ok(request_value(scope)),
        "images" => images(scope),
        "serviceAccountNamespace" => service_account_part(2),
        "serviceAccountName" => service_account_part(3),
        // Policies write these for null.
        "" | "null" | "true" | "false" => Ok(Term::missing().into()),
        _ => unsupported(format_args!("the variable `{name}` is not defined")),
    }
}

fn root_variable(scope: &Scope<'_>, name: &'static str, is_sent: impl Fn(Operation) -> bool) -> Term {
    let value = if scope.rule.has_targets {
        Expr::ident("request").get(name)
    } else {
        Expr::ident(name)
    };
    let is_sent = scope
        .rule
        .invocations
        .test(|invocation: Invocation| is_sent(invocation.operation()));
    let guard = if is_sent.constant().is_some() {
        is_sent
    } else {
        value.binary("!=", &Expr::null())
    };
    Term::nullable(value, scope.rule.object_type.clone(), guard)
}

/// Null for a delete.
pub(crate) fn object(scope: &Scope<'_>) -> Term {
    root_variable(scope, "object", |operation| operation != Operation::Delete)
}

pub(crate) fn old_object(scope: &Scope<'_>) -> Term {
    root_variable(scope, "oldObject", |operation| {
        matches!(operation, Operation::Update | Operation::Delete)
    })
}

/// The object, or the old one if it is being deleted.
pub(crate) fn object_or_old(scope: &Scope<'_>) -> Term {
    let object = object(scope);
    let value = object.present().choose(&object.value, &old_object(scope).value);
    let is_either = object.present().constant().is_none();
    Term::new(if is_either { value.named("resource") } else { value }, object.ty)
}

/// The namespace of the request, which is left out for a cluster-scoped object.
pub(crate) fn namespace(scope: &Scope<'_>) -> Term {
    let request = Term::new(Expr::ident("request"), Type::map(Type::Name));
    let is_known = |api| scope.rule.known_types.iter().any(|known| is_same_resource(known, api));
    let is_sent = scope.rule.types.iter().all(|api| api.namespaced && is_known(api));
    if is_sent {
        request.field("namespace").assume_present()
    } else {
        request.field("namespace")
    }
}

fn request_value(scope: &Scope<'_>) -> QueryValue {
    let request = Expr::ident("request");
    let optional = |name, ty: Type| Term::new(request.clone(), Type::map(ty)).field(name).into();
    let names = |name| Term::new(request.get(name).as_dyn(), Type::map(Type::Name)).into();
    let object = if scope.in_braces {
        object_or_old(scope)
    } else {
        object(scope)
    };
    let members = [
        ("object", object.into()),
        ("oldObject", old_object(scope).into()),
        ("operation", QueryValue::Operation(scope.rule.invocations, "".into())),
        ("namespace", namespace(scope).into()),
        ("name", optional("name", Type::Name)),
        ("subResource", optional("subResource", Type::Name)),
        ("dryRun", optional("dryRun", Type::Bool)),
        ("options", optional("options", Type::Unknown)),
        ("userInfo", user().into()),
        ("kind", names("kind")),
        ("resource", names("resource")),
        ("requestKind", names("requestKind")),
        ("requestResource", names("requestResource")),
    ];
    QueryValue::Record("`request`", members.into())
}

/// The keys from the rule's object to its Pod or Pod template.
pub(crate) fn pod_path(scope: &Scope<'_>) -> Result<&'static [&'static str]> {
    match crate::controllers::pod_path(scope.rule.types.iter()) {
        Some(path) if !scope.rule.has_extractors => Ok(path),
        _ => unsupported("the rule's kinds do not all keep their containers in one known place"),
    }
}

fn images(scope: &Scope<'_>) -> Result<QueryValue> {
    scope.note(Caveat::DefaultRegistry);
    let spec = pod_path(scope)?
        .iter()
        .fold(object_or_old(scope), |term, key| term.field(key))
        .field("spec");
    let groups = ["containers", "initContainers", "ephemeralContainers"];
    Ok(QueryValue::Record(
        "`images`",
        groups
            .map(|group| (group, QueryValue::Images(spec.field(group))))
            .into(),
    ))
}

pub(crate) fn user() -> Term {
    Term::new(Expr::ident("request").get("userInfo"), Type::user())
}

/// A part of the name of the ServiceAccount that makes the request, or nothing if it is some other user.
fn service_account_part(position: i64) -> Result<QueryValue> {
    let name = user().field("username");
    let is_account = name.value.matches("^system:serviceaccount:.*:");
    let part = name
        .value
        .method("split", [Expr::literal(":")])
        .select(Expr::literal(position), Access::Present);
    let term = Term::nullable(is_account.choose(&part, &Expr::literal("")), Type::Name, name.present());
    Ok(term.missing_if_null().into())
}

/// The parts of an image's reference, as the `images` variable has them.
pub(crate) fn image_parts(written: &Expr) -> QueryValue {
    const HOST: &str = "^(localhost|[^/]*[.:A-Z][^/]*)/";
    let part = |text: &Expr, separator: &str, index: i64| {
        text.method("split", [Expr::literal(separator)])
            .select(Expr::literal(index), Access::Present)
    };
    let without = |regex: &str| {
        Expr::call(
            "regex.replace",
            [written.clone(), Expr::literal(regex), Expr::literal("")],
        )
    };
    let has = |text: &str| written.method("contains", [Expr::literal(text)]);
    let registry = written
        .matches(HOST)
        .choose(&part(written, "/", 0), &Expr::literal("docker.io"));
    let path = without(&format!("{HOST}|[:@].*$"));
    let has_tag = written.matches("^[^@]*:[^/@]*(@|$)");
    let tag = has_tag.choose(&without("^[^@]*:|@.*$"), &Expr::literal("latest"));
    let name = |value: Expr| QueryValue::Term(Term::new(value, Type::Name));
    let optional = |value: Expr, guard: Expr| QueryValue::Term(Term::guarded(value, Type::Name, &guard));
    let members = [
        ("registry", name(registry)),
        ("name", name(without("^[^@]*/|[:@][^/]*$"))),
        ("path", name(path)),
        ("tag", optional(tag, Expr::or([has_tag, has("@").not()]))),
        ("digest", optional(part(written, "@", 1), has("@"))),
    ];
    QueryValue::Record("an image", members.into())
}
