//! The variables that a rule sees, and the steps that every kind of rule has: templates, conditions and loops.

pub(crate) mod context;
pub(crate) mod request;
pub(crate) mod resources;

use std::cell::RefCell;
use std::collections::BTreeSet;

use pintle_policy::classic::condition::{Condition, Conditions};
use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::template::{Document, Query, Template};
use pintle_policy::matcher::ApiType;
use pintle_schema::Type;
use pintle_value::{Str, format_str};

pub(crate) use self::request::{image_parts, user};
pub(crate) use self::resources::is_same_resource;
use crate::cel::{Expr, Loop, LoopKind, Var};
use crate::findings::{Caveat, Result, at};
use crate::invocation::Invocations;
use crate::placeholders::Placeholders;
use crate::query_value::QueryValue;
use crate::term::Term;
use crate::{operator, query};

/// What holds for all parts of one rule.
#[derive(Clone)]
pub(crate) struct RuleInfo<'a> {
    pub(crate) known_types: &'a [ApiType],
    /// The policy's namespace; empty for a cluster-wide one.
    pub(crate) policy_namespace: &'a str,
    /// The types that the rule matches.
    pub(crate) types: Vec<ApiType>,
    pub(crate) object_type: Type,
    pub(crate) invocations: Invocations,
    /// Whether CEL's `object` is a target, so that the trigger is read through `request`.
    pub(crate) has_targets: bool,
    pub(crate) has_extractors: bool,
    /// Whether the rule runs on a schedule, with no request at all.
    pub(crate) is_cleanup: bool,
    pub(crate) caveats: &'a RefCell<BTreeSet<Caveat>>,
    /// The parts of the variables read so far that can give an error. [`Scope::with_error_sources`] collects them.
    pub(crate) error_sources: RefCell<Vec<Expr>>,
}

#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) name: Str,
    /// A context entry that has no CEL form matters only if it is read.
    pub(crate) value: Result<QueryValue>,
    pub(crate) error_sources: Vec<Expr>,
}

/// The list and the variables of a `foreach`.
#[derive(Clone)]
pub(crate) struct Element {
    pub(crate) list: Term,
    pub(crate) item: Var,
    pub(crate) index: Var,
    /// Whether the last element goes first.
    pub(crate) is_descending: bool,
}

#[derive(Clone)]
pub(crate) struct Scope<'a> {
    pub(crate) rule: &'a RuleInfo<'a>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) elements: Vec<Element>,
    /// Whether the expression is written in `{{ }}`. There, `request.object` of a delete is the old object.
    pub(crate) in_braces: bool,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(rule: &'a RuleInfo<'a>) -> Self {
        Self {
            rule,
            bindings: Vec::new(),
            elements: Vec::new(),
            in_braces: false,
        }
    }

    pub(crate) fn note(&self, caveat: Caveat) {
        self.rule.caveats.borrow_mut().insert(caveat);
    }

    pub(crate) fn with(&self, name: impl Into<Str>, value: impl Into<QueryValue>) -> Self {
        let mut inner = self.clone();
        inner.bindings.push(Binding {
            name: name.into(),
            value: Ok(value.into()),
            error_sources: Vec::new(),
        });
        inner
    }

    pub(crate) fn look_up(&self, name: &str) -> Result<QueryValue> {
        let Some(binding) = self.bindings.iter().rfind(|binding| binding.name == name) else {
            return request::predefined(self, name);
        };
        self.fail_with(binding.error_sources.iter().cloned());
        binding.value.clone()
    }

    /// Notes that the rule gives an error if one of these does.
    pub(crate) fn fail_with(&self, error_sources: impl IntoIterator<Item = Expr>) {
        self.rule.error_sources.borrow_mut().extend(error_sources);
    }

    /// Runs `compile`, and also gives the parts of the variables that it has read which can give an error.
    pub(crate) fn with_error_sources<T>(&self, compile: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Expr>)> {
        let outer = self.rule.error_sources.take();
        let compiled = compile();
        let error_sources = self.rule.error_sources.replace(outer);
        Ok((compiled?, error_sources))
    }

    /// A condition that gives an error whenever one of its variables would.
    pub(crate) fn checked(&self, compile: impl FnOnce() -> Result<Expr>) -> Result<Expr> {
        let (condition, error_sources) = self.with_error_sources(compile)?;
        Ok(condition.failing_with(&error_sources, &Expr::literal(false)))
    }

    /// An expression that is written without braces, on the variables or on a document.
    pub(crate) fn query(&self, query: &Query, document: Option<&QueryValue>) -> Result<QueryValue> {
        query::compile(query, document, self)
    }

    /// A `{{ variable }}`.
    pub(crate) fn variable(&self, query: &Query) -> Result<QueryValue> {
        let value = Self {
            in_braces: true,
            ..self.clone()
        }
        .query(query, None)?
        .map(Term::strict);
        if let QueryValue::Term(term) = &value
            && term.present().is(true)
        {
            self.fail_with(term.value.error_sources());
        }
        Ok(value)
    }

    pub(crate) fn text(&self, template: &Template) -> Result<Term> {
        let mut placeholders = Placeholders::new(self);
        let marked = placeholders.mark(template)?;
        placeholders.string(&marked)
    }

    pub(crate) fn document(&self, document: &Document) -> Result<QueryValue> {
        let mut placeholders = Placeholders::new(self);
        let marked = placeholders.mark_document(document)?;
        placeholders.fill(&marked)
    }

    fn condition(&self, condition: &Condition) -> Result<Expr> {
        let compile = || {
            let key = self.document(&condition.key)?;
            let value = self.document(&condition.value)?;
            key.decide(&|key| value.decide(&|value| operator::holds(key, condition.operator, value, self)))
        };
        at(&condition.at, self.checked(compile))
    }

    /// The conditions as a list of tests that must all hold. Each is evaluated only if those before it hold.
    pub(crate) fn clauses(&self, conditions: &Conditions) -> Result<Vec<Expr>> {
        let compile = |list: &[Condition]| list.iter().map(|it| self.condition(it)).collect::<Result<Vec<_>>>();
        let any = compile(&conditions.any)?;
        let mut all = compile(&conditions.all)?;
        if !conditions.needs_any {
            return Ok(all);
        }
        // An empty `any` never holds.
        let no = Expr::literal(false);
        let any = any
            .iter()
            .rfold(no.clone(), |later, condition| condition.or_else(&later));
        // The engine evaluates `all` even if `any` does not hold, so an error in either must not be lost.
        if !all.iter().any(Expr::can_fail) {
            all.insert(0, any);
        } else if !any.can_fail() {
            all.push(any);
        } else {
            let both = all_in_order(&all);
            all = vec![any.choose(&both, &both.and_then(&no))];
        }
        Ok(all)
    }

    pub(crate) fn conditions(&self, conditions: &Conditions) -> Result<Expr> {
        Ok(all_in_order(&self.clauses(conditions)?))
    }

    /// The scope of a loop's body, its element, and its preconditions. A value that is no list is the only element.
    pub(crate) fn enter<T>(&self, each: &ForEach<T>, list: &Term) -> Result<(Self, Element, Expr)> {
        let list = match list.ty {
            Type::List(_) | Type::Unknown => list.clone(),
            _ => Term::nullable(
                Expr::list([list.assume_present().value]),
                Type::list(list.ty.clone()),
                list.present(),
            ),
        };
        let element = Element::of(list);
        let mut inner = self.clone();
        for (stem, var, ty) in [
            ("element", &element.item, element.list.ty.item()),
            ("elementIndex", &element.index, Type::Int),
        ] {
            let term = Term::new(var.expr(), ty);
            inner = inner
                .with(stem, term.clone())
                .with(format_str!("{stem}{}", self.elements.len()), term);
        }
        inner.elements.push(element.clone());
        let inner = context::define(&inner, &each.gate.context);
        let preconditions = inner.conditions(&each.gate.preconditions)?;
        Ok((inner, element, preconditions))
    }

    /// The list of a loop. `read` says what a missing key means.
    pub(crate) fn list<T>(&self, each: &ForEach<T>, read: fn(&Term) -> Term) -> Result<Term> {
        match self.query(&each.list, None)?.map(read) {
            QueryValue::Or(list, empty) if list.ty.is_list() && empty.term()?.value.is_empty_list() => Ok(list),
            list => list.term(),
        }
    }
}

impl Element {
    pub(crate) fn of(list: Term) -> Self {
        Self {
            item: list.value.item_var(),
            index: Var::new("i"),
            list,
            is_descending: false,
        }
    }

    pub(crate) fn iterate(&self, kind: LoopKind, list: &Expr, filter: Expr, body: Expr) -> Expr {
        list.iterate(
            Loop {
                kind,
                item: self.item.clone(),
                index: Some(self.index.clone()),
            },
            filter,
            body,
        )
    }
}

/// Whether all hold, stopping at the first that does not.
pub(crate) fn all_in_order(clauses: &[Expr]) -> Expr {
    clauses
        .iter()
        .rfold(Expr::literal(true), |later, clause| clause.and_then(&later))
}
