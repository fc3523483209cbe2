//! The variables that a rule sees, and the steps that every kind of rule has: templates, conditions and loops.

use std::cell::RefCell;
use std::collections::BTreeSet;

use pintle_policy::classic::condition::{Condition, Conditions};
use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::template::{Document, Query, Template};
use pintle_policy::matcher::ApiType;
use pintle_schema::Type;
use pintle_value::{Str, format_str};

use crate::cel::{Expr, Loop, LoopKind, Var};
use crate::findings::{Caveat, Result, at};
use crate::holes::Holes;
use crate::occasions::Occasions;
use crate::term::Term;
use crate::val::Val;
use crate::{operator, query};

/// What holds for all parts of one rule.
#[derive(Clone)]
pub(crate) struct Setting<'a> {
    pub(crate) known_types: &'a [ApiType],
    /// The policy's namespace; empty for a cluster-wide one.
    pub(crate) home: &'a str,
    /// The types that the rule matches.
    pub(crate) types: Vec<ApiType>,
    pub(crate) object_type: Type,
    pub(crate) occasions: Occasions,
    /// Whether CEL's `object` is a target, so that the trigger is read through `request`.
    pub(crate) has_targets: bool,
    pub(crate) has_extractors: bool,
    /// Whether the rule runs on a schedule, with no request at all.
    pub(crate) is_cleanup: bool,
    pub(crate) caveats: &'a RefCell<BTreeSet<Caveat>>,
    /// What the variables that have been read since the last [`Scope::checked`] began can fail on.
    pub(crate) faults: RefCell<Vec<Expr>>,
}

#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) name: Str,
    /// A context entry that has no CEL form matters only if it is read.
    pub(crate) value: Result<Val>,
    pub(crate) faults: Vec<Expr>,
}

/// One turn of a `foreach`.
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
    pub(crate) rule: &'a Setting<'a>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) elements: Vec<Element>,
    /// Whether the expression stands in braces, where the object of a delete is its old object.
    pub(crate) in_braces: bool,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(rule: &'a Setting<'a>) -> Self {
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

    pub(crate) fn with(&self, name: impl Into<Str>, value: impl Into<Val>) -> Self {
        let mut inner = self.clone();
        inner.bindings.push(Binding {
            name: name.into(),
            value: Ok(value.into()),
            faults: Vec::new(),
        });
        inner
    }

    pub(crate) fn look_up(&self, name: &str) -> Result<Val> {
        let Some(binding) = self.bindings.iter().rfind(|binding| binding.name == name) else {
            return self.predefined(name);
        };
        self.rule.faults.borrow_mut().extend(binding.faults.iter().cloned());
        binding.value.clone()
    }

    /// Runs `compile`, and gives what the variables that it has read can fail on.
    pub(crate) fn with_faults<T>(&self, compile: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Expr>)> {
        let outer = self.rule.faults.take();
        let compiled = compile();
        let faults = self.rule.faults.replace(outer);
        Ok((compiled?, faults))
    }

    /// A condition that gives an error whenever one of its variables would.
    pub(crate) fn checked(&self, compile: impl FnOnce() -> Result<Expr>) -> Result<Expr> {
        let (condition, faults) = self.with_faults(compile)?;
        Ok(condition.after(&faults, &Expr::literal(false)))
    }

    /// An expression that is written without braces, on the variables or on a document.
    pub(crate) fn query(&self, query: &Query, document: Option<&Val>) -> Result<Val> {
        query::compile(query, document, self)
    }

    /// A `{{ variable }}`.
    pub(crate) fn variable(&self, query: &Query) -> Result<Val> {
        let value = Self {
            in_braces: true,
            ..self.clone()
        }
        .query(query, None)?
        .map(Term::strict);
        if let Val::Term(term) = &value
            && term.present().is(true)
        {
            self.rule.faults.borrow_mut().extend(term.value.faults());
        }
        Ok(value)
    }

    pub(crate) fn text(&self, template: &Template) -> Result<Term> {
        let mut holes = Holes::new(self);
        let marked = holes.mark(template)?;
        holes.string(&marked)
    }

    pub(crate) fn document(&self, document: &Document) -> Result<Val> {
        let mut holes = Holes::new(self);
        let marked = holes.mark_document(document)?;
        holes.fill(&marked)
    }

    fn condition(&self, condition: &Condition) -> Result<Expr> {
        let compile = || {
            let (key, value) = (self.document(&condition.key)?, self.document(&condition.value)?);
            key.decide(&|key| value.decide(&|value| operator::holds(key, condition.operator, value, self)))
        };
        at(&condition.at, self.checked(compile))
    }

    /// Each of these must hold. One is evaluated only if those before it do.
    pub(crate) fn clauses(&self, conditions: &Conditions) -> Result<Vec<Expr>> {
        let compile = |list: &[Condition]| list.iter().map(|it| self.condition(it)).collect::<Result<Vec<_>>>();
        let (any, mut all) = (compile(&conditions.any)?, compile(&conditions.all)?);
        if let Some(any) = any
            .into_iter()
            .rev()
            .reduce(|later, condition| condition.or_else(&later))
        {
            // `all` is evaluated even if `any` does not hold, and its errors count.
            if any.can_fail() && all.iter().any(Expr::can_fail) {
                let all = in_turn(&all);
                return Ok(vec![
                    any.choose(&all, &all.choose(&Expr::literal(false), &Expr::literal(false))),
                ]);
            }
            all.insert(if all.iter().any(Expr::can_fail) { all.len() } else { 0 }, any);
        }
        Ok(all)
    }

    pub(crate) fn conditions(&self, conditions: &Conditions) -> Result<Expr> {
        Ok(in_turn(&self.clauses(conditions)?))
    }

    /// The scope of a loop's body, its element, and its preconditions. A value that is no list is the only element.
    pub(crate) fn enter<T>(&self, each: &ForEach<T>, list: &Term) -> Result<(Self, Element, Expr)> {
        let list = match list.ty {
            Type::List(_) | Type::Unknown => list.clone(),
            _ => Term::nullable(
                Expr::list([list.sure().value]),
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
        let inner = inner.with_context(&each.gate.context);
        let preconditions = inner.conditions(&each.gate.preconditions)?;
        Ok((inner, element, preconditions))
    }

    /// The list of a loop. `read` says what a missing key means.
    pub(crate) fn list<T>(&self, each: &ForEach<T>, read: fn(&Term) -> Term) -> Result<Term> {
        match self.query(&each.list, None)?.map(read) {
            Val::Or(list, empty) if list.ty.is_list() && empty.term()?.value.is_empty_list() => Ok(list),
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
pub(crate) fn in_turn(clauses: &[Expr]) -> Expr {
    clauses
        .iter()
        .rfold(Expr::literal(true), |later, clause| clause.and_then(&later))
}
