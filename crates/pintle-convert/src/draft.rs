//! A policy whose expressions are still trees.

use pintle_policy::Family;
use pintle_policy::matcher::{ApiType, Operations};
use pintle_value::{Str, Value};

use crate::cel::Expr;

/// Part of a document.
#[derive(Clone)]
pub(crate) enum Tree {
    Fixed(Value),
    Cel(Expr),
    /// An expression that must be a boolean to the type checker.
    Test(Expr),
    List(Vec<Tree>),
    Map(Vec<(&'static str, Tree)>),
}

impl Tree {
    pub(crate) fn fixed(value: impl Into<Value>) -> Self {
        Self::Fixed(value.into())
    }

    /// A list of `{name, expression}`.
    pub(crate) fn conditions(conditions: &[(Str, Expr)]) -> Self {
        let entry = |(name, test): &(Str, Expr)| {
            Self::Map(vec![
                ("name", Self::fixed(name)),
                ("expression", Self::Test(test.clone())),
            ])
        };
        Self::List(
            conditions
                .iter()
                .filter(|(_, test)| !test.is(true))
                .map(entry)
                .collect(),
        )
    }

    pub(crate) fn map(&self, change: &dyn Fn(&Expr) -> Expr) -> Self {
        match self {
            Self::Fixed(_) => self.clone(),
            Self::Cel(expr) => Self::Cel(change(expr)),
            Self::Test(expr) => Self::Test(change(expr)),
            Self::List(items) => Self::List(items.iter().map(|item| item.map(change)).collect()),
            Self::Map(fields) => Self::Map(fields.iter().map(|(name, field)| (*name, field.map(change))).collect()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) family: Family,
    /// Tells it from the other policies that its rule becomes.
    pub(crate) suffix: Str,
    /// The fields of `spec` that come first and hold no expression.
    pub(crate) settings: Value,
    /// Each with the name of the rule, written or derived, that matches it.
    pub(crate) resources: Vec<(ApiType, Operations, Str)>,
    pub(crate) namespace_selector: Option<Value>,
    /// The conditions that come from `match` and `exclude`, which are never about a Pod template.
    pub(crate) selection: Vec<(Str, Expr)>,
    pub(crate) conditions: Vec<(Str, Expr)>,
    /// Those that the policy's author named.
    pub(crate) variables: Vec<(Str, Expr)>,
    /// The rest of `spec`.
    pub(crate) body: Vec<(&'static str, Tree)>,
}

impl Draft {
    /// Changes every expression but those of the selection.
    pub(crate) fn map(&self, change: &dyn Fn(&Expr) -> Expr) -> Self {
        let named = |list: &[(Str, Expr)]| list.iter().map(|(name, expr)| (name.clone(), change(expr))).collect();
        Self {
            conditions: named(&self.conditions),
            variables: named(&self.variables),
            body: self.body.iter().map(|(name, tree)| (*name, tree.map(change))).collect(),
            ..self.clone()
        }
    }
}
