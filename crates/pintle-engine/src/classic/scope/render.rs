//! Fills in variables. What a variable gives is data: it is never searched for more variables.

use std::borrow::Cow;
use std::fmt::{self, Write};

use pintle_jmespath::Expression;
use pintle_policy::classic::template::{Document, Part, Prepared, Query, Template};
use pintle_value::{Str, Value, json, yaml};

use super::{Scope, trace};
use crate::classic::error::Error;
use crate::secrecy;

/// The longest string that variables may be filled into.
const MAX_TEXT: usize = 10 << 20;
/// The size and depth of a document once its variables are filled in. Values are shared, so without these a few lines
/// of policy could describe one too large to write out.
const MAX_DOCUMENT: usize = 32 << 20;
const MAX_DEPTH: usize = 256;

pub(in crate::classic) fn evaluate(scope: Scope<'_>, query: &Query) -> Result<Value, Error> {
    with_expression(scope, query, |expression| {
        trace::query(scope, expression, None, || {
            scope.load_ahead(expression);
            secrecy::note_expression(scope.run.cx, expression);
            expression.evaluate(&scope)
        })
    })
}

/// Evaluates a query on a document, and not on the variables.
pub(in crate::classic) fn project(scope: Scope<'_>, query: &Query, document: &Value) -> Result<Value, Error> {
    with_expression(scope, query, |expression| {
        trace::query(scope, expression, Some(document), || {
            expression.search(document, &scope)
        })
    })
}

fn with_expression(
    scope: Scope<'_>,
    query: &Query,
    run: impl Fn(&Expression) -> Result<Value, pintle_jmespath::Error>,
) -> Result<Value, Error> {
    let run = |expression: &Expression| run(expression).map_err(|cause| Error::evaluation(expression.source(), cause));
    match query {
        Query::Fixed(expression) => run(expression),
        Query::Assembled(template) => run(&assemble(scope, template)?),
        Query::Field(path) => {
            scope.run.cx.policy_access.cache().reads.borrow_mut().request_data = true;
            let object = match scope.variable("target")? {
                Some(target) => target.into_owned(),
                None => scope.variable("request")?.unwrap_or_default()["object"].clone(),
            };
            let missing = || Error::Expression {
                expression: "@".into(),
                cause: format!("the resource has no {path}"),
            };
            path.find(&object).cloned().ok_or_else(missing)
        }
    }
}

pub(in crate::classic) fn assemble(scope: Scope<'_>, template: &Template) -> Result<Expression, Error> {
    let filled = template_value(scope, template)?;
    let not_text = Error::Type {
        expected: "a string for a JMESPath expression",
        found: filled.type_name(),
    };
    let source = filled.as_str().ok_or(not_text)?;
    Expression::compile(source).map_err(|cause| Error::syntax(source, &cause))
}

/// Fills in a template as a string, in which a value that is not one is written as JSON.
pub(in crate::classic) fn text(scope: Scope<'_>, template: &Template) -> Result<Str, Error> {
    if let [Part::Text(text)] = &*template.parts {
        return Ok(text.clone());
    }
    let mut filled = Bounded(String::new());
    for part in &template.parts {
        let written = match part {
            Part::Text(text) => filled.write_str(text),
            Part::Variable(query) => match evaluate(scope.in_braces(), query)? {
                Value::String(text) => filled.write_str(&text),
                Value::Float(number) => write!(filled, "{number}"),
                other => size(&other).map(|_| filled.write_str(&json::marshal(&other)))?,
            },
        };
        written.map_err(|fmt::Error| Error::Limit(MAX_TEXT, "bytes in one string"))?;
    }
    scope.run.budget.allocate(filled.0.len()).map_err(Error::spent)?;
    Ok(filled.0.into())
}

fn template_value(scope: Scope<'_>, template: &Template) -> Result<Value, Error> {
    match &*template.parts {
        [Part::Variable(query)] => evaluate(scope.in_braces(), query),
        _ => text(scope, template).map(Value::String),
    }
}

pub(in crate::classic) fn document<'d>(scope: Scope<'_>, document: &'d Document) -> Result<Cow<'d, Value>, Error> {
    let value = fill(scope, document)?;
    // Only a list or a map around variables can be larger than what they give.
    if matches!(document, Document::List(_) | Document::Map(_)) {
        scope.run.spend(size(&value)? / 8)?;
    }
    Ok(value)
}

fn fill<'d>(scope: Scope<'_>, document: &'d Document) -> Result<Cow<'d, Value>, Error> {
    let owned = |document| fill(scope, document).map(Cow::into_owned);
    Ok(Cow::Owned(match document {
        Document::Fixed(value) => return Ok(Cow::Borrowed(value)),
        Document::Text(template) => template_value(scope, template)?,
        Document::Yaml(template) => {
            let value = template_value(scope, template)?;
            value
                .as_str()
                .and_then(|text| yaml::parse(text).ok())
                .filter(|parsed| !parsed.is_null())
                .unwrap_or(value)
        }
        Document::List(items) => Value::Array(items.iter().map(owned).collect::<Result<_, _>>()?),
        Document::Map(members) => {
            let members = members
                .iter()
                .map(|(key, member)| Ok((text(scope, key)?, owned(member)?)));
            Value::Object(members.collect::<Result<_, Error>>()?)
        }
    }))
}

pub(in crate::classic) fn prepare<'p, T: Clone>(
    scope: Scope<'_>,
    prepared: &'p Prepared<T>,
    build: impl FnOnce(&Value) -> Result<T, Error>,
) -> Result<Cow<'p, T>, Error> {
    match prepared {
        Prepared::Ready(ready) => Ok(Cow::Borrowed(ready)),
        Prepared::Pending(document) => {
            build(&*self::document(scope, document).map_err(Error::during("variable substitution failed"))?)
                .map(Cow::Owned)
        }
    }
}

/// About the length of the value as JSON, if that and its depth are within the limits.
pub(in crate::classic) fn size(value: &Value) -> Result<usize, Error> {
    let mut bytes = 0;
    measure(value, MAX_DEPTH, &mut bytes).map(|()| bytes)
}

fn measure(value: &Value, depth: usize, bytes: &mut usize) -> Result<(), Error> {
    *bytes += 3 + value.text().len() + value.entries().map(|(key, _)| key.len() + 3).sum::<usize>();
    if *bytes > MAX_DOCUMENT {
        return Err(Error::Limit(MAX_DOCUMENT, "bytes in one value"));
    }
    let depth = depth
        .checked_sub(1)
        .ok_or(Error::Limit(MAX_DEPTH, "levels in one value"))?;
    value
        .items()
        .iter()
        .chain(value.entries().map(|(_, member)| member))
        .try_for_each(|member| measure(member, depth, bytes))
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_TEXT {
            Err(fmt::Error)
        } else {
            self.0.write_str(text)
        }
    }
}
