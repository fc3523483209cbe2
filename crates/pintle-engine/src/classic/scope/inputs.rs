//! What an expression is computed from, through the context variables that it names.

use pintle_jmespath::Expression;
use pintle_jmespath::ast::{Kind, Node};
use pintle_policy::classic::context::{Entry, Source};
use pintle_policy::classic::template::{Document, Part, Query, Template};
use pintle_value::Value;

use super::{MAX_LOADING, Scope, render};
use crate::classic::error::Error;

#[derive(Default)]
pub(in crate::classic) struct Inputs {
    /// What stands at each path that is read. Null for one that leads nowhere.
    pub(in crate::classic) values: Vec<Value>,
    /// Whether anything is done besides following paths and giving defaults.
    pub(in crate::classic) is_computed: bool,
    /// Whether a path begins with a context entry that reads from outside.
    pub(in crate::classic) has_look_up: bool,
    /// Whether a path begins with a name that nothing defines.
    pub(in crate::classic) has_unknown_name: bool,
    /// How many variables deep the search is.
    depth: usize,
}

pub(in crate::classic) fn of_document(scope: Scope<'_>, document: &Document) -> Result<Inputs, Error> {
    let mut inputs = Inputs::default();
    inputs.add_document(document, scope).map(|()| inputs)
}

pub(in crate::classic) fn of_query(scope: Scope<'_>, query: &Query) -> Result<Inputs, Error> {
    let mut inputs = Inputs::default();
    inputs.add_query(query, scope).map(|()| inputs)
}

pub(in crate::classic) fn of_name(scope: Scope<'_>, name: &str) -> Result<Inputs, Error> {
    let mut inputs = Inputs::default();
    inputs.add_path(name, &[], scope).map(|()| inputs)
}

impl Inputs {
    fn add_document(&mut self, document: &Document, scope: Scope<'_>) -> Result<(), Error> {
        match document {
            Document::Fixed(_) => Ok(()),
            Document::Text(template) | Document::Yaml(template) => self.add_template(template, scope),
            Document::List(items) => items.iter().try_for_each(|item| self.add_document(item, scope)),
            Document::Map(members) => members.iter().try_for_each(|(key, member)| {
                self.add_template(key, scope)?;
                self.add_document(member, scope)
            }),
        }
    }

    fn add_template(&mut self, template: &Template, scope: Scope<'_>) -> Result<(), Error> {
        template.parts.iter().try_for_each(|part| match part {
            Part::Text(_) => Ok(()),
            Part::Variable(query) => self.add_query(query, scope),
        })
    }

    fn add_query(&mut self, query: &Query, scope: Scope<'_>) -> Result<(), Error> {
        match query {
            Query::Fixed(expression) => self.add_expression(expression, scope),
            Query::Assembled(template) => self.add_expression(&render::assemble(scope, template)?, scope),
            Query::Field(_) => self.add_path("request", &["object"], scope),
        }
    }

    fn add_expression(&mut self, expression: &Expression, scope: Scope<'_>) -> Result<(), Error> {
        self.is_computed |= !is_plain(expression.ast());
        expression
            .root_paths()
            .iter()
            .try_for_each(|path| match path.keys().collect::<Vec<_>>().as_slice() {
                [] => self.add_path("request", &[], scope),
                [name, keys @ ..] => self.add_path(name, keys, scope),
            })
    }

    fn add_path(&mut self, name: &str, keys: &[&str], scope: Scope<'_>) -> Result<(), Error> {
        scope.run.spend(1 + keys.len())?;
        match scope
            .with_definition(name, |entry, scope| self.add_variable(entry, scope))
            .transpose()?
        {
            Some(true) => return Ok(()),
            Some(false) => self.has_look_up = true,
            None => {}
        }
        let root = scope.variable(name)?;
        // An object without containers has no `images`.
        self.has_unknown_name |= root.is_none() && name != "images";
        self.values
            .push(root.and_then(|root| root.at(keys).cloned()).unwrap_or_default());
        Ok(())
    }

    /// Gives whether the entry is a variable, and not a look-up.
    fn add_variable(&mut self, entry: &Entry, scope: Scope<'_>) -> Result<bool, Error> {
        if self.depth >= MAX_LOADING {
            return Err(Error::Limit(MAX_LOADING, "context entries that depend on one another"));
        }
        self.depth += 1;
        let added = match &entry.source {
            Source::Value(document) => self.add_document(document, scope).map(|()| true),
            Source::Query(query) => self.add_query(query, scope).map(|()| true),
            _ => Ok(false),
        };
        self.depth -= 1;
        self.is_computed |= entry
            .projection
            .as_ref()
            .is_some_and(|it| !matches!(it, Query::Fixed(it) if is_plain(it.ast())));
        added
    }
}

fn is_plain(node: &Node) -> bool {
    match &node.kind {
        Kind::Field(_) | Kind::Index(_) | Kind::Literal(_) => true,
        Kind::Child(pair) | Kind::Or(pair) => is_plain(pair.left()) && is_plain(pair.right()),
        _ => false,
    }
}
