//! Kubernetes' authorizer: builds an access review, which the host answers.

use pintle_value::Value;

use crate::val::Opaque;
use crate::val::Val::{self, Bool, Own, Str};
use crate::{Activation, Call, Error, Libraries};

library! {
    /// `authorizer` asks what the user of the request may do, as in
    /// `authorizer.group('apps').resource('deployments').namespace('prod').check('delete').allowed()`.
    /// `authorizer.requestResource` is a check of the request's own resource.
    AUTHORIZER("The authorizer", needs Libraries::AUTHORIZER) |cx|;

    /// Asks about the service account with that namespace and name instead.
    "<authorization.Authorizer>.serviceAccount(string, string) -> authorization.Authorizer" {
        [Own(Opaque::Check(_)), Str(namespace), Str(name)] => {
            cx.own(Opaque::Check(Check { service_account: Some((namespace, name)), attributes: &[] }))
        },
    }

    /// A check of a path that is not a resource, such as `/healthz`.
    "<authorization.Authorizer>.path(string) -> authorization.PathCheck" {
        [check, Str(path)] => check_with(cx, check, "path", required("path", path)?)?,
    }

    /// A check within an API group. The core group is `''`.
    "<authorization.Authorizer>.group(string) -> authorization.GroupCheck" {
        [check, Str(group)] => check_with(cx, check, "group", group)?,
    }

    /// A check of a resource, by its plural name.
    "<authorization.GroupCheck>.resource(string) -> authorization.ResourceCheck" {
        [check, Str(resource)] => check_with(cx, check, "resource", required("resource", resource)?)?,
    }

    /// Narrows the check to a subresource.
    "<authorization.ResourceCheck>.subresource(string) -> authorization.ResourceCheck" {
        [check, Str(subresource)] => check_with(cx, check, "subresource", subresource)?,
    }

    /// Narrows the check to a namespace.
    "<authorization.ResourceCheck>.namespace(string) -> authorization.ResourceCheck" {
        [check, Str(namespace)] => check_with(cx, check, "namespace", namespace)?,
    }

    /// Narrows the check to one object.
    "<authorization.ResourceCheck>.name(string) -> authorization.ResourceCheck" {
        [check, Str(name)] => check_with(cx, check, "name", name)?,
    }

    /// Narrows the check to the objects that a field selector matches.
    "<authorization.ResourceCheck>.fieldSelector(string) -> authorization.ResourceCheck" {
        [check, Str(selector)] => check_with(cx, check, "fieldSelector", selector)?,
    }

    /// Narrows the check to the objects that a label selector matches.
    "<authorization.ResourceCheck>.labelSelector(string) -> authorization.ResourceCheck" {
        [check, Str(selector)] => check_with(cx, check, "labelSelector", selector)?,
    }

    /// Asks whether the verb is allowed.
    #[reads = AUTHORIZER]
    "<authorization.ResourceCheck|authorization.PathCheck>.check(string) -> authorization.Decision" {
        [Own(Opaque::Check(check)), Str(verb)] => {
            cx.own(Opaque::Decision(cx.ask(Call::Authorize { service_account: check.service_account, check: check.review(verb) })?))
        },
    }

    /// Whether the answer was yes.
    "<authorization.Decision>.allowed() -> bool" {
        [Own(Opaque::Decision(status))] => Bool(status["allowed"].as_bool() == Some(true)),
    }

    /// The reason that was given, if any.
    "<authorization.Decision>.reason() -> string" {
        [Own(Opaque::Decision(status))] => Str(status["reason"].text()),
    }

    /// Whether the authorizer failed.
    "<authorization.Decision>.errored() -> bool" {
        [Own(Opaque::Decision(status))] => Bool(!status["evaluationError"].text().is_empty()),
    }

    /// How the authorizer failed, or the empty string.
    "<authorization.Decision>.error() -> string" {
        [Own(Opaque::Decision(status))] => Str(status["evaluationError"].text()),
    }
}

/// An access review that is being built. The type checker allows only the calls that fit what it has so far.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Check<'a> {
    service_account: Option<(&'a str, &'a str)>,
    /// Of two with one name, the later counts.
    attributes: &'a [(&'static str, &'a str)],
}

impl Check<'_> {
    fn review(&self, verb: &str) -> Value {
        let attribute = |&(name, value): &(&'static str, &str)| match name {
            "fieldSelector" | "labelSelector" => (name, Value::object([("rawSelector", value)])),
            _ => (name, value.into()),
        };
        let attributes = Value::object(self.attributes.iter().chain([&("verb", verb)]).map(attribute));
        let kind = if attributes.get("path").is_some() {
            "nonResourceAttributes"
        } else {
            "resourceAttributes"
        };
        Value::object([(kind, attributes)])
    }
}

fn required<'a>(name: &str, value: &'a str) -> Result<&'a str, Error> {
    if value.trim().is_empty() {
        Err(Error::Invalid(format!("{name} must not be empty")))
    } else {
        Ok(value)
    }
}

fn check_with<'a>(cx: &Activation<'a>, check: Val<'a>, name: &'static str, value: &'a str) -> Result<Val<'a>, Error> {
    let Own(Opaque::Check(check)) = check else {
        return Err(Error::NoSuchOverload);
    };
    let attributes = cx.collect(check.attributes.iter().copied().chain([(name, value)]))?;
    Ok(cx.own(Opaque::Check(Check { attributes, ..*check })))
}

/// `authorizer.requestResource`, given `request`.
pub(crate) fn request_check<'a>(cx: &Activation<'a>, args: &[Val<'a>]) -> Result<Val<'a>, Error> {
    let [Val::Object(request)] = *args else {
        return Err(Error::NoSuchOverload);
    };
    let field = |name| request.get(name).unwrap_or(Value::NULL);
    let attributes = cx.collect([
        ("group", field("resource")["group"].text()),
        ("resource", field("resource")["resource"].text()),
        ("subresource", field("subResource").text()),
        ("namespace", field("namespace").text()),
        ("name", field("name").text()),
    ])?;
    Ok(cx.own(Opaque::Check(Check {
        service_account: None,
        attributes,
    })))
}
