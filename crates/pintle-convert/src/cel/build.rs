//! Shorthands for making nodes.

use pintle_value::{Str, Value};

use super::{Access, Call, Expr, Loop, LoopKind, Op, Var};

impl Expr {
    pub(crate) fn literal(value: impl Into<Value>) -> Self {
        Self::raw(Op::Literal(value.into()), Vec::new())
    }

    pub(crate) fn null() -> Self {
        Self::literal(Value::Null)
    }

    pub(crate) fn ident(name: &'static str) -> Self {
        Self::raw(Op::Ident(name), Vec::new())
    }

    pub(crate) fn source(text: &str) -> Self {
        Self::raw(Op::Source(text.trim().into()), Vec::new())
    }

    /// Makes it one of the policy's `variables`, unless it is a constant or depends on a loop.
    pub(crate) fn named(&self, name: impl Into<Str>) -> Self {
        if self.size() == 1 || self.uses_outer_variable() {
            self.clone()
        } else {
            Self::raw(Op::Named(name.into()), vec![self.clone()])
        }
    }

    pub(crate) fn select(&self, key: Self, access: Access) -> Self {
        Self::new(Op::Select(access), vec![self.clone(), key])
    }

    /// A field that is known to be there.
    pub(crate) fn get(&self, name: &str) -> Self {
        self.select(Self::literal(name), Access::Present)
    }

    pub(crate) fn has(&self, key: Self) -> Self {
        Self::new(Op::Has, vec![self.clone(), key])
    }

    pub(crate) fn keys(&self) -> Self {
        Self::new(Op::Keys, vec![self.clone()])
    }

    pub(crate) fn call(name: &'static str, args: impl IntoIterator<Item = Self>) -> Self {
        Self::new(
            Op::Call(Call {
                name,
                is_method: false,
                can_fail: false,
            }),
            args.into_iter().collect(),
        )
    }

    /// A call that fails for some arguments.
    pub(crate) fn fallible(name: &'static str, args: impl IntoIterator<Item = Self>) -> Self {
        Self::new(
            Op::Call(Call {
                name,
                is_method: false,
                can_fail: true,
            }),
            args.into_iter().collect(),
        )
    }

    pub(crate) fn method(&self, name: &'static str, args: impl IntoIterator<Item = Self>) -> Self {
        let args = [self.clone()].into_iter().chain(args).collect();
        Self::new(
            Op::Call(Call {
                name,
                is_method: true,
                can_fail: false,
            }),
            args,
        )
    }

    pub(crate) fn matches(&self, regex: &str) -> Self {
        self.method("matches", [Self::literal(regex)])
    }

    pub(crate) fn len(&self) -> Self {
        Self::call("size", [self.clone()])
    }

    pub(crate) fn flatten(&self) -> Self {
        self.method("flatten", [])
    }

    pub(crate) fn not(&self) -> Self {
        Self::new(Op::Not, vec![self.clone()])
    }

    pub(crate) fn binary(&self, operator: &'static str, right: &Self) -> Self {
        Self::new(Op::Binary(operator), vec![self.clone(), right.clone()])
    }

    pub(crate) fn equals(&self, value: impl Into<Value>) -> Self {
        self.binary("==", &Self::literal(value))
    }

    pub(crate) fn is_in(&self, list: &Self) -> Self {
        self.binary("in", list)
    }

    pub(crate) fn has_type(&self, name: &'static str) -> Self {
        Self::call("type", [self.clone()]).binary("==", &Self::ident(name))
    }

    pub(crate) fn and(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Op::And, operands.into_iter().collect())
    }

    pub(crate) fn or(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Op::Or, operands.into_iter().collect())
    }

    /// Like `&&`, but an error on the left is never ignored, as in a classic rule.
    pub(crate) fn and_then(&self, right: &Self) -> Self {
        self.choose(right, &Self::literal(false))
    }

    /// Like `||`, but an error on the left is never ignored.
    pub(crate) fn or_else(&self, right: &Self) -> Self {
        self.choose(&Self::literal(true), right)
    }

    pub(crate) fn choose(&self, then: &Self, otherwise: &Self) -> Self {
        Self::new(Op::If, vec![self.clone(), then.clone(), otherwise.clone()])
    }

    /// Joins strings, or lists. There must be at least one.
    pub(crate) fn concat(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Op::Concat, parts.into_iter().collect())
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Op::List, items.into_iter().collect())
    }

    pub(crate) fn map(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        Self::new(
            Op::Map,
            entries.into_iter().flat_map(|(key, value)| [key, value]).collect(),
        )
    }

    /// A new variable for the items of this list, named after it.
    pub(crate) fn item_var(&self) -> Var {
        Var::new(super::naming::item_name(self))
    }

    pub(crate) fn all(&self, item: &Var, body: Self) -> Self {
        self.iterate(
            Loop {
                kind: LoopKind::All,
                item: item.clone(),
                index: None,
            },
            Self::literal(true),
            body,
        )
    }

    pub(crate) fn exists(&self, item: &Var, body: Self) -> Self {
        self.iterate(
            Loop {
                kind: LoopKind::Exists,
                item: item.clone(),
                index: None,
            },
            Self::literal(true),
            body,
        )
    }

    /// The list of `body` for each item that passes the filter.
    pub(crate) fn project(&self, item: &Var, filter: Self, body: Self) -> Self {
        self.iterate(
            Loop {
                kind: LoopKind::Map,
                item: item.clone(),
                index: None,
            },
            filter,
            body,
        )
    }

    pub(crate) fn iterate(&self, each: Loop, filter: Self, body: Self) -> Self {
        Self::new(Op::Loop(each), vec![self.clone(), filter, body])
    }

    pub(crate) fn every(&self, test: impl FnOnce(Self) -> Self) -> Self {
        let item = self.item_var();
        self.all(&item, test(item.expr()))
    }

    pub(crate) fn some(&self, test: impl FnOnce(Self) -> Self) -> Self {
        let item = self.item_var();
        self.exists(&item, test(item.expr()))
    }
}
