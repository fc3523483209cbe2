//! A policy whose expressions are still trees.

use pintle_policy::Family;
use pintle_policy::matcher::{ApiType, Operations};
use pintle_value::{Str, Value};

use crate::cel::{Expr, Repeats};
use crate::scope::all_in_order;

/// A guard of up to so many nodes is clearer without a name.
const SHORT_GUARD: usize = 12;

/// Part of a document.
#[derive(Clone)]
pub(crate) enum DraftValue {
    Fixed(Value),
    Cel(Expr),
    /// An expression that must be a boolean to the type checker.
    Test(Expr),
    List(Vec<DraftValue>),
    Map(Vec<(&'static str, DraftValue)>),
}

impl DraftValue {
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

    fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Cel(expr) | Self::Test(expr) => vec![expr],
            Self::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Self::Map(fields) => fields.iter().flat_map(|(_, field)| field.expressions()).collect(),
        }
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
    pub(crate) body: Vec<(&'static str, DraftValue)>,
}

impl Draft {
    /// Turns as many preconditions as it can into match conditions, and gives the rest as a guard for the body.
    ///
    /// The API server evaluates match conditions before it calls the webhook. It has no Namespace to give them, and
    /// refuses the request if one gives an error, which is right only if the rule would refuse it too.
    pub(crate) fn add_preconditions(&mut self, preconditions: &[Expr], errors_refuse: bool) -> Expr {
        let mut guards = Vec::new();
        for (name, test) in std::mem::take(&mut self.selection) {
            if test.reads("namespaceObject") || test.needs_engine() {
                guards.push(test);
            } else {
                self.selection.push((name, test));
            }
        }
        let is_movable =
            |test: &&Expr| !test.needs_engine() && (!test.can_fail() || (errors_refuse && guards.is_empty()));
        let (moved, rest) = preconditions.split_at(preconditions.iter().take_while(is_movable).count());
        self.conditions.push(("preconditions".into(), all_in_order(moved)));
        guards.extend_from_slice(rest);
        let guard = all_in_order(&guards);
        if guard.size() > SHORT_GUARD {
            guard.named("applies")
        } else {
            guard
        }
    }

    /// The same policy with a variable for each value that its body computes more than once.
    pub(crate) fn with_repeats_named(&self) -> Self {
        // With targets, `object` is the trigger in some expressions and a target in others.
        let has_targets = self.body.iter().any(|(field, _)| *field == "targetMatchConstraints");
        if has_targets || matches!(self.family, Family::Deleting | Family::ImageValidating) {
            return self.clone();
        }
        let mut repeats = Repeats::default();
        for expr in self.body.iter().flat_map(|(_, part)| part.expressions()) {
            repeats.count(expr);
        }
        let mut named = self.map(&|expr| repeats.name_in(expr));
        for (_, test) in &mut named.selection {
            *test = repeats.name_in(test);
        }
        named
    }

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
