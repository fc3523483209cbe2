//! Stands in for `{{ variables }}` while a pattern, an overlay, a path or an expression is parsed.
//!
//! The engine parses these only after it has filled in their variables. To parse them ahead of time, each variable is
//! replaced by a numbered placeholder, which becomes an expression when the parsed form is compiled.

use pintle_policy::classic::template::{Document, Part, Prepared, Template};
use pintle_schema::Type;
use pintle_value::Value;

use crate::cel::Expr;
use crate::findings::{Result, unsupported};
use crate::query_value::QueryValue;
use crate::scope::Scope;
use crate::term::Term;

/// A character for private use, which stands on both sides of a variable's number.
pub(crate) const MARK: char = '\u{E000}';

#[derive(Clone)]
pub(crate) struct Placeholders<'a> {
    pub(crate) scope: &'a Scope<'a>,
    values: Vec<QueryValue>,
}

impl<'a> Placeholders<'a> {
    pub(crate) fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            scope,
            values: Vec::new(),
        }
    }

    /// The text with marks. A variable that is a constant string is filled in.
    pub(crate) fn mark(&mut self, template: &Template) -> Result<String> {
        let mut marked = String::new();
        for part in &template.parts {
            match part {
                Part::Text(text) if text.contains(MARK) => return unsupported("the text has the character U+E000"),
                Part::Text(text) => marked += text,
                Part::Variable(query) => match self.scope.variable(query)? {
                    QueryValue::Term(ref term) if let Some(text) = term.value.as_str() => marked += text,
                    value => {
                        marked += &format!("{MARK}{}{MARK}", self.values.len());
                        self.values.push(value);
                    }
                },
            }
        }
        Ok(marked)
    }

    pub(crate) fn mark_document(&mut self, document: &Document) -> Result<Value> {
        Ok(match document {
            Document::Fixed(value) => value.clone(),
            Document::Text(template) => self.mark(template)?.into(),
            Document::Yaml(template) => {
                let marked = self.mark(template)?;
                match self.fill_text(&marked)?.map(|value| value.term()).transpose()? {
                    Some(term) if !term.is_textual() => marked.into(),
                    Some(_) => return unsupported("a variable without quotes in a patch is read as YAML at run time"),
                    None => pintle_value::yaml::parse(&marked)
                        .ok()
                        .filter(|it| !it.is_null())
                        .unwrap_or(marked.into()),
                }
            }
            Document::List(items) => items
                .iter()
                .map(|item| self.mark_document(item))
                .collect::<Result<Vec<_>>>()?
                .into(),
            Document::Map(members) => {
                let members = members
                    .iter()
                    .map(|(key, member)| Ok((self.mark(key)?, self.mark_document(member)?)));
                Value::object(members.collect::<Result<Vec<_>>>()?)
            }
        })
    }

    /// Marked text that gives a string, even if it is one variable of another type.
    pub(crate) fn as_text(&mut self, marked: &str) -> Result<String> {
        if !marked.contains(MARK) {
            return Ok(marked.to_owned());
        }
        self.values.push(self.string(marked)?.into());
        Ok(format!("{MARK}{}{MARK}", self.values.len() - 1))
    }

    pub(crate) fn prepare<T: Clone>(&mut self, prepared: &Prepared<T>, build: impl Fn(&Value) -> T) -> Result<T> {
        match prepared {
            Prepared::Ready(ready) => Ok(ready.clone()),
            Prepared::Pending(document) => Ok(build(&self.mark_document(document)?)),
        }
    }

    fn value(&self, number: &str) -> Result<&QueryValue> {
        let found = number.parse().ok().and_then(|number: usize| self.values.get(number));
        found.map_or_else(|| unsupported("the text has the character U+E000"), Ok)
    }

    /// What marked text stands for, if it has a mark. A mark alone keeps the type of its value.
    pub(crate) fn fill_text(&self, marked: &str) -> Result<Option<QueryValue>> {
        match marked.split(MARK).collect::<Vec<_>>().as_slice() {
            [_] => Ok(None),
            ["", number, ""] => self.value(number).cloned().map(Some),
            _ => self.string(marked).map(|term| Some(term.into())),
        }
    }

    /// Marked text as a string, in which a value that is not one is written as JSON.
    pub(crate) fn string(&self, marked: &str) -> Result<Term> {
        let mut parts = Vec::new();
        let mut is_name = true;
        for (position, run) in marked.split(MARK).enumerate() {
            let term = if position % 2 == 0 {
                Term::constant(run)
            } else {
                self.value(run)?.term()?
            };
            is_name &= !matches!(term.ty, Type::String | Type::Unknown);
            parts.push(
                term.present()
                    .choose(&term.assume_present().to_text(), &Expr::literal("null")),
            );
        }
        Ok(Term::new(
            Expr::concat(parts),
            if is_name { Type::Name } else { Type::String },
        ))
    }

    /// The member of a map under a marked key.
    pub(crate) fn member(&self, map: &Term, key: &str) -> Result<Term> {
        Ok(if key.contains(MARK) {
            map.member(self.string(key)?.value)
        } else {
            map.field(key)
        })
    }

    pub(crate) fn fill(&self, marked: &Value) -> Result<QueryValue> {
        let members = |values: &mut dyn Iterator<Item = &Value>| {
            let terms = values
                .map(|value| self.fill(value)?.term())
                .collect::<Result<Vec<_>>>()?;
            let are_set = terms.iter().all(|term| term.present().is(true));
            let ty = match terms.iter().map(|term| term.ty.clone()).reduce(Type::union) {
                Some(common) if are_set => common,
                _ => Type::Unknown,
            };
            let values: Vec<_> = terms.iter().map(|term| term.or_value(&Expr::null())).collect();
            Ok((values, ty))
        };
        Ok(match marked {
            Value::String(text) if let Some(filled) = self.fill_text(text)? => filled,
            Value::Array(items) => {
                let (items, ty) = members(&mut items.iter())?;
                Term::new(Expr::list(items), Type::list(ty)).into()
            }
            Value::Object(entries) => {
                let keys = entries
                    .keys()
                    .map(|key| Ok(self.string(key)?.value))
                    .collect::<Result<Vec<_>>>()?;
                let (values, ty) = members(&mut entries.values())?;
                Term::new(Expr::map(keys.into_iter().zip(values)), Type::map(ty)).into()
            }
            scalar => Term::constant(scalar).into(),
        })
    }
}
