//! Fills in variables. What a variable gives is data: it is never searched for more variables.

use std::borrow::Cow;
use std::fmt::{self, Write};

use pintle_jmespath::Expression;
use pintle_policy::classic::template::{Document, Part, Prepared, Query, Template};
use pintle_value::{Str, Value, json, yaml};

use super::Scope;
use crate::classic::error::Error;
use crate::secrecy;

/// The longest string that variables may be filled into.
const MAX_TEXT: usize = 10 << 20;
/// The size and depth of a document once its variables are filled in. Values are shared, so without these a few lines
/// of policy could describe one too large to write out.
const MAX_DOCUMENT: usize = 32 << 20;
const MAX_DEPTH: usize = 256;

impl Scope<'_> {
    pub(in crate::classic) fn query(self, query: &Query) -> Result<Value, Error> {
        self.with_expression(query, |expression| {
            self.trace_query(expression, None, || {
                self.load_ahead(expression);
                secrecy::note_expression(self.run.cx, expression);
                expression.evaluate(&self)
            })
        })
    }

    /// Evaluates a query on a document, and not on the variables.
    pub(in crate::classic) fn project(self, query: &Query, document: &Value) -> Result<Value, Error> {
        self.with_expression(query, |expression| {
            self.trace_query(expression, Some(document), || expression.search(document, &self))
        })
    }

    fn with_expression(
        self,
        query: &Query,
        run: impl Fn(&Expression) -> Result<Value, pintle_jmespath::Error>,
    ) -> Result<Value, Error> {
        let run =
            |expression: &Expression| run(expression).map_err(|cause| Error::evaluation(expression.source(), cause));
        match query {
            Query::Fixed(expression) => run(expression),
            Query::Assembled(template) => run(&self.assemble(template)?),
            Query::Field(path) => {
                self.run.cx.policy_access.cache().reads.borrow_mut().request_data = true;
                let object = match self.variable("target")? {
                    Some(target) => target.into_owned(),
                    None => self.variable("request")?.unwrap_or_default()["object"].clone(),
                };
                let missing = || Error::Expression {
                    expression: "@".into(),
                    cause: format!("the resource has no {path}"),
                };
                path.find(&object).cloned().ok_or_else(missing)
            }
        }
    }

    pub(in crate::classic) fn assemble(self, template: &Template) -> Result<Expression, Error> {
        let filled = self.value(template)?;
        let not_text = Error::Type {
            expected: "a string for a JMESPath expression",
            found: filled.type_name(),
        };
        let source = filled.as_str().ok_or(not_text)?;
        Expression::compile(source).map_err(|cause| Error::syntax(source, &cause))
    }

    /// Fills in a template as a string, in which a value that is not one is written as JSON.
    pub(in crate::classic) fn text(self, template: &Template) -> Result<Str, Error> {
        if let [Part::Text(text)] = &*template.parts {
            return Ok(text.clone());
        }
        let mut filled = Bounded(String::new());
        for part in &template.parts {
            let written = match part {
                Part::Text(text) => filled.write_str(text),
                Part::Variable(query) => match self.in_braces().query(query)? {
                    Value::String(text) => filled.write_str(&text),
                    Value::Float(number) => write!(filled, "{number}"),
                    other => size(&other).map(|_| filled.write_str(&json::marshal(&other)))?,
                },
            };
            written.map_err(|fmt::Error| Error::Limit(MAX_TEXT, "bytes in one string"))?;
        }
        self.run.budget.allocate(filled.0.len()).map_err(Error::spent)?;
        Ok(filled.0.into())
    }

    fn value(self, template: &Template) -> Result<Value, Error> {
        match &*template.parts {
            [Part::Variable(query)] => self.in_braces().query(query),
            _ => self.text(template).map(Value::String),
        }
    }

    pub(in crate::classic) fn document<'d>(self, document: &'d Document) -> Result<Cow<'d, Value>, Error> {
        let value = self.fill(document)?;
        // Only a list or a map around variables can be larger than what they give.
        if matches!(document, Document::List(_) | Document::Map(_)) {
            self.run.spend(size(&value)? / 8)?;
        }
        Ok(value)
    }

    fn fill<'d>(self, document: &'d Document) -> Result<Cow<'d, Value>, Error> {
        let owned = |document| self.fill(document).map(Cow::into_owned);
        Ok(Cow::Owned(match document {
            Document::Fixed(value) => return Ok(Cow::Borrowed(value)),
            Document::Text(template) => self.value(template)?,
            Document::Yaml(template) => {
                let value = self.value(template)?;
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
                    .map(|(key, member)| Ok((self.text(key)?, owned(member)?)));
                Value::Object(members.collect::<Result<_, Error>>()?)
            }
        }))
    }

    pub(in crate::classic) fn prepare<'p, T: Clone>(
        self,
        prepared: &'p Prepared<T>,
        build: impl FnOnce(&Value) -> Result<T, Error>,
    ) -> Result<Cow<'p, T>, Error> {
        match prepared {
            Prepared::Ready(ready) => Ok(Cow::Borrowed(ready)),
            Prepared::Pending(document) => build(
                &*self
                    .document(document)
                    .map_err(Error::during("variable substitution failed"))?,
            )
            .map(Cow::Owned),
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
