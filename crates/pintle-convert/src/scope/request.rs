//! The variables that every rule has.

use pintle_policy::matcher::Operation;
use pintle_schema::Type;

use super::{Scope, is_same_resource};
use crate::cel::{Access, Expr};
use crate::findings::{Caveat, Result, unsupported};
use crate::invocation::Invocation;
use crate::query_value::QueryValue;
use crate::term::Term;

impl Scope<'_> {
    pub(crate) fn predefined(&self, name: &str) -> Result<QueryValue> {
        match name {
            "request" => Ok(self.request()),
            "images" => self.images(),
            "serviceAccountNamespace" => service_account_part(2),
            "serviceAccountName" => service_account_part(3),
            // Policies write these for null.
            "" | "null" | "true" | "false" => Ok(Term::missing().into()),
            _ => unsupported(format_args!("the variable `{name}` is not defined")),
        }
    }

    fn root(&self, name: &'static str, is_sent: impl Fn(Operation) -> bool) -> Term {
        let value = if self.rule.has_targets {
            Expr::ident("request").get(name)
        } else {
            Expr::ident(name)
        };
        let is_sent = self
            .rule
            .invocations
            .test(|invocation: Invocation| is_sent(invocation.operation()));
        let guard = if is_sent.constant().is_some() {
            is_sent
        } else {
            value.binary("!=", &Expr::null())
        };
        Term::nullable(value, self.rule.object_type.clone(), guard)
    }

    /// Null for a delete.
    pub(crate) fn object(&self) -> Term {
        self.root("object", |operation| operation != Operation::Delete)
    }

    pub(crate) fn old_object(&self) -> Term {
        self.root("oldObject", |operation| {
            matches!(operation, Operation::Update | Operation::Delete)
        })
    }

    /// The object, or the old one if it is being deleted.
    pub(crate) fn object_or_old(&self) -> Term {
        let object = self.object();
        let value = object.present().choose(&object.value, &self.old_object().value);
        let is_either = object.present().constant().is_none();
        Term::new(if is_either { value.named("resource") } else { value }, object.ty)
    }

    /// The namespace of the request, which is left out for a cluster-scoped object.
    pub(crate) fn namespace(&self) -> Term {
        let request = Term::new(Expr::ident("request"), Type::map(Type::Name));
        let is_known = |api| self.rule.known_types.iter().any(|known| is_same_resource(known, api));
        let is_sent = self.rule.types.iter().all(|api| api.namespaced && is_known(api));
        if is_sent {
            request.field("namespace").assume_present()
        } else {
            request.field("namespace")
        }
    }

    fn request(&self) -> QueryValue {
        let request = Expr::ident("request");
        let optional = |name, ty: Type| Term::new(request.clone(), Type::map(ty)).field(name).into();
        let names = |name| Term::new(request.get(name).as_dyn(), Type::map(Type::Name)).into();
        let object = if self.in_braces {
            self.object_or_old()
        } else {
            self.object()
        };
        let members = [
            ("object", object.into()),
            ("oldObject", self.old_object().into()),
            ("operation", QueryValue::Operation(self.rule.invocations, "".into())),
            ("namespace", self.namespace().into()),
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
    pub(crate) fn pod_path(&self) -> Result<&'static [&'static str]> {
        match crate::controllers::pod_path(self.rule.types.iter()) {
            Some(path) if !self.rule.has_extractors => Ok(path),
            _ => unsupported("the rule's kinds do not all keep their containers in one known place"),
        }
    }

    fn images(&self) -> Result<QueryValue> {
        self.note(Caveat::DefaultRegistry);
        let spec = self
            .pod_path()?
            .iter()
            .fold(self.object_or_old(), |term, key| term.field(key))
            .field("spec");
        let groups = ["containers", "initContainers", "ephemeralContainers"];
        Ok(QueryValue::Record(
            "`images`",
            groups
                .map(|group| (group, QueryValue::Images(spec.field(group))))
                .into(),
        ))
    }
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
