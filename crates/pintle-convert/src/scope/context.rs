//! Context entries, which become `variables`.

use pintle_policy::classic::context::{Entry, Source};
use pintle_policy::classic::template::{Document, Template};

use pintle_policy::signing::Access as Credentials;
use pintle_schema::Type;
use pintle_value::{Str, format_str};

use super::{Binding, Scope, resources};
use crate::cel::{Access, Expr, Op};
use crate::findings::{Result, at, unsupported};
use crate::placeholders::{MARK, Placeholders};
use crate::query_value::QueryValue;
use crate::term::Term;

pub(crate) fn define<'a>(scope: &Scope<'a>, entries: &[Entry]) -> Scope<'a> {
    let mut scope = scope.clone();
    for entry in entries {
        let (value, error_sources) = match at(&entry.at, scope.with_error_sources(|| entry_value(&scope, entry))) {
            Ok((value, error_sources)) => (Ok(value), error_sources),
            Err(error) => (Err(error), Vec::new()),
        };
        scope.bindings.push(Binding {
            name: entry.name.clone(),
            value,
            error_sources,
        });
    }
    scope
}

fn entry_value(scope: &Scope<'_>, entry: &Entry) -> Result<QueryValue> {
    let name = &entry.name;
    let is_variable = matches!(entry.source, Source::Value(_) | Source::Query(_));
    let (mut value, error_sources) = scope.with_error_sources(|| {
        let source_name = if entry.projection.is_some() {
            format_str!("{name}Source")
        } else {
            name.clone()
        };
        let source = source_value(scope, &entry.source, &source_name)?;
        entry
            .projection
            .iter()
            .try_fold(source, |source, query| scope.query(query, Some(&source)))
    })?;
    if let Some(default) = &entry.default {
        let term = value.term()?.failed_call_as_null();
        if !is_variable || !error_sources.is_empty() || term.assume_present().value.can_fail() {
            return unsupported("CEL cannot catch an error, as this `default` does");
        }
        let default = scope.document(default)?.term()?;
        let is_alike = default.ty == term.ty || default.is_true()?.is(false);
        let ty = if is_alike {
            term.type_or_empty()
        } else {
            term.ty.clone().union(default.ty.clone())
        };
        let value = if term.ty == default.ty || (term.ty.is_text() && default.ty.is_text()) {
            default.value
        } else {
            default.value.as_dyn()
        };
        return Ok(Term::new(term.or_value(&value), ty).named(name.clone()).into());
    }
    scope.fail_with(error_sources);
    if is_variable {
        value = value.term()?.required()?.into();
    }
    Ok(match value.map(Term::strict) {
        merged @ (QueryValue::Or(..) | QueryValue::If(..)) => merged.term()?.named(name.clone()).into(),
        QueryValue::Term(term) if matches!(term.value.parts().0, Op::Named(_)) => term.into(),
        other => other.map(|term| term.named(name.clone())),
    })
}

fn source_value(scope: &Scope<'_>, source: &Source, name: &Str) -> Result<QueryValue> {
    match source {
        Source::Value(document) => scope.document(document),
        Source::Query(query) => scope.query(query, None),
        Source::ConfigMap { namespace, name: own } => {
            let namespace = scope.text(namespace)?.value;
            let own = scope.text(own)?.value;
            let map = name_look_up(
                scope,
                resources::get(scope, "v1", "configmaps", &namespace, &own)?,
                name,
            );
            let members = ["data", "metadata"].map(|key| (key, map.field(key).missing_as_null().into()));
            Ok(QueryValue::Record("a ConfigMap", members.into()))
        }
        Source::Api { path, body } => api_call(scope, path, body.as_ref(), name),
        Source::Image { reference, credentials } if *credentials == Credentials::default() => {
            let data = Expr::fallible("image.GetMetadata", [scope.text(reference)?.value]);
            Ok(image_data(
                &name_look_up(scope, Term::new(data, Type::Unknown), name).value,
            ))
        }
        Source::Image { .. } => unsupported("`image.GetMetadata` takes no credentials"),
        Source::Global(reference) => {
            let Some(reference) = reference.literal() else {
                return unsupported("the name of a global context entry has a variable");
            };
            let (entry, projection) = reference.split_once('.').unwrap_or((reference, ""));
            let data = Expr::fallible("globalContext.Get", [entry, projection].map(Expr::literal));
            Ok(name_look_up(scope, Term::new(data, Type::Unknown), name).into())
        }
        Source::Service { .. } => {
            unsupported("CEL's `http` does not send the ServiceAccount's token, as a service call does")
        }
    }
}

/// Names what a look-up gives, and notes that the rule fails if the look-up does.
fn name_look_up(scope: &Scope<'_>, mut term: Term, name: &Str) -> Term {
    // Kyverno types the fields of what it reads as `any`, over which no macro can range.
    term.value = term.value.as_dyn();
    let term = term.named(name.clone());
    // `resource.Get` gives null for an object that does not exist.
    let is_object = term.ty.is_object();
    let error_source = if is_object {
        term.value.select(Expr::literal("metadata"), Access::Strict)
    } else {
        term.value.clone()
    };
    scope.fail_with([error_source]);
    term
}

fn api_call(scope: &Scope<'_>, path: &Template, body: Option<&Document>, name: &Str) -> Result<QueryValue> {
    let mut placeholders = Placeholders::new(scope);
    let marked = placeholders.mark(path)?;
    let (path, parameters) = marked.split_once('?').unwrap_or((&marked, ""));
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let (api_version, rest) = match segments.as_slice() {
        ["api", version, rest @ ..] => ((*version).to_owned(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return unsupported("CEL can read resources, and no other path of the API server"),
    };
    let (namespace, plural, own) = match *rest {
        ["namespaces", namespace, plural] => (namespace, plural, None),
        ["namespaces", namespace, plural, own] => (namespace, plural, Some(own)),
        [plural] => ("", plural, None),
        [plural, own] => ("", plural, Some(own)),
        _ => return unsupported("CEL can read resources, and no other path of the API server"),
    };
    if api_version.contains(MARK) || plural.contains(MARK) {
        return unsupported("the type that an API call reads has a variable");
    }
    let mut namespace = placeholders.string(namespace)?.value;
    // A path with an empty namespace is not found, and CEL would read all namespaces.
    if namespace.constant().is_none()
        && !matches!(namespace.inlined().parts(), (Op::Select(_), [_, key]) if key.as_str().is_some())
    {
        namespace = Expr::fallible("optional.ofNonZeroValue", [namespace]).method("value", []);
    }
    match (body, own) {
        (None, Some(own)) if parameters.is_empty() => {
            let own = placeholders.string(own)?.value;
            let mut found = resources::get(scope, &api_version, plural, &namespace, &own)?;
            // Without a name the path is that of the list, which has none of an object's fields.
            if may_be_empty(&own) {
                let list = Expr::literal(pintle_value::json!({"metadata": {}})).as_dyn();
                found.value = own.equals("").choose(&list, &found.value);
            }
            Ok(name_look_up(scope, found, name).into())
        }
        (None, None) => {
            let list = resources::list(
                scope,
                &api_version,
                plural,
                &namespace,
                labels(parameters, &placeholders)?,
            )?;
            let items = Term::new(list.value.get("items"), list.ty);
            Ok(QueryValue::Record(
                "a list of resources",
                [("items", name_look_up(scope, items, &plural.into()).into())].into(),
            ))
        }
        (Some(body), None) if parameters.is_empty() && namespace.as_str() == Some("") => {
            let arguments = [
                Expr::literal(api_version),
                Expr::literal(plural),
                scope.document(body)?.term()?.value,
            ];
            Ok(name_look_up(
                scope,
                Term::new(Expr::fallible("resource.Post", arguments), Type::Unknown),
                name,
            )
            .into())
        }
        _ => unsupported("CEL has no such call of the API server"),
    }
}

/// Whether the name in a path may be empty. The name and the namespace of an object never are.
fn may_be_empty(name: &Expr) -> bool {
    match name.parts() {
        (Op::Literal(_), _) => false,
        (Op::Named(_) | Op::Concat, parts) => parts.iter().all(may_be_empty),
        (Op::Select(_), [_, key]) => !matches!(key.as_str(), Some("name" | "namespace")),
        _ => true,
    }
}

/// The labels that a query string asks for.
fn labels(parameters: &str, placeholders: &Placeholders<'_>) -> Result<Option<Expr>> {
    if parameters.is_empty() {
        return Ok(None);
    }
    let decoded = parameters
        .replace("%3D", "=")
        .replace("%2C", ",")
        .replace("%2F", "/")
        .replace("==", "=");
    let selector = decoded
        .strip_prefix("labelSelector=")
        .filter(|it| !it.contains(['&', '!', '(', '%', ' ', '+']));
    let pairs = selector.and_then(|it| {
        it.split(',')
            .map(|pair| pair.split_once('='))
            .collect::<Option<Vec<_>>>()
    });
    let Some(pairs) = pairs else {
        return unsupported("`resource.List` can select only by labels that have one value");
    };
    let entries = pairs
        .into_iter()
        .map(|(key, value)| Ok((placeholders.string(key)?.value, placeholders.string(value)?.value)));
    Ok(Some(Expr::map(entries.collect::<Result<Vec<_>>>()?)))
}

/// What an `imageRegistry` entry has of an image's metadata.
fn image_data(data: &Expr) -> QueryValue {
    let member = |key: &str, ty: Type| QueryValue::Term(Term::new(data.get(key), ty));
    let tag = Expr::concat([
        Expr::literal(":"),
        Term::new(data.clone(), Type::Unknown)
            .field("tag")
            .or_value(&Expr::literal("")),
        Expr::literal("@"),
    ]);
    let untagged = data.get("resolvedImage").method("replace", [tag, Expr::literal("@")]);
    let members = [
        ("manifest", member("manifest", Type::Unknown)),
        ("configData", member("config", Type::Unknown)),
        ("image", member("image", Type::Name)),
        ("registry", member("registry", Type::Name)),
        ("repository", member("repository", Type::Name)),
        ("identifier", member("identifier", Type::Name)),
        ("resolvedImage", Term::new(untagged, Type::Name).into()),
    ];
    QueryValue::Record("an image's metadata", members.into())
}
