//! Walks a program's tree.

mod access;
mod activation;
mod arena;
mod comprehension;

pub use activation::Activation;
pub use arena::Arena;

use crate::Error;
use crate::program::{Element, Invocation, Node};
use crate::val::Val;
use access::Found;

/// An error is borrowed too, so that nothing on the evaluator's paths needs a drop.
pub(crate) type Outcome<'a, T = Val<'a>> = Result<T, &'a Error>;

static NO_SUCH_OVERLOAD: Error = Error::NoSuchOverload;

/// No function takes more, counting its receiver.
pub(crate) const MOST_ARGUMENTS: usize = 5;

/// The macros' variables, innermost first, kept on the call stack.
pub(crate) struct Scope<'s, 'a> {
    value: Outcome<'a>,
    outer: Option<&'s Scope<'s, 'a>>,
}

impl<'a> Scope<'_, 'a> {
    pub(crate) const OUTERMOST: Self = Scope {
        value: Ok(Val::Null),
        outer: None,
    };

    #[inline]
    fn with(&self, value: Outcome<'a>) -> Scope<'_, 'a> {
        Scope {
            value,
            outer: Some(self),
        }
    }

    #[inline]
    pub(crate) fn get(&self, depth: usize) -> Outcome<'a> {
        (0..depth).fold(self, |scope, _| scope.outer.unwrap_or(scope)).value
    }
}

impl<'a> Activation<'a> {
    /// Evaluates a node. Leaves are handled here, in the caller, which saves most calls.
    #[inline(always)]
    pub(crate) fn value(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        match node {
            Node::Local(depth) => scope.get(*depth),
            Node::Constant(constant) => Ok(constant.get()),
            _ => self.branch(node, scope),
        }
    }

    fn branch(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        match node {
            Node::Local(depth) => scope.get(*depth),
            Node::Constant(constant) => Ok(constant.get()),
            Node::Input(slot, name) => self.input(*slot, name),
            Node::Lazy(name, program) => self.member(name, program),
            Node::Access(_) | Node::Present(_) | Node::Or(_) | Node::AndThen(_) => self.wrapped(node, scope),
            Node::OrValue(parts) => self.or_value(parts, scope),
            Node::HasValue(_) | Node::Not(_) | Node::Logic { .. } | Node::Equals(_) => {
                self.truth(node, scope).map(Val::Bool)
            }
            Node::Bind(parts) => self.bound(parts, scope),
            Node::Conditional(parts) => self.conditional(parts, scope),
            Node::Call(call) => self.call(call, scope),
            Node::List(elements) => self.list_literal(elements, scope),
            Node::Map { entries, strict } => self.map_literal(entries, *strict, scope),
            Node::Loop(comprehension) => self.comprehension(comprehension, scope),
            Node::Fail(error) => Err(error),
            Node::Watched(watch) => self.watch(watch, scope),
        }
    }

    /// Evaluates a node that must give a boolean.
    fn truth(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, bool> {
        match node {
            Node::Equals(parts) => self.equal(parts, scope),
            Node::Logic { decisive, terms } => decide(*decisive, terms.iter().map(|term| self.truth(term, scope))),
            Node::Not(operand) => self.truth(operand, scope).map(|verdict| !verdict),
            Node::HasValue(operand) => self.has_value(operand, scope),
            _ => match self.branch(node, scope)? {
                Val::Bool(verdict) => Ok(verdict),
                _ => Err(&NO_SUCH_OVERLOAD),
            },
        }
    }

    #[inline]
    fn checked<T>(&self, result: Result<T, Error>) -> Outcome<'a, T> {
        result.map_err(|error| self.fail(error))
    }

    #[inline]
    fn equal(&self, [left, right]: &'a [Node; 2], scope: &Scope<'_, 'a>) -> Outcome<'a, bool> {
        let (left, right) = (self.value(left, scope)?, self.value(right, scope)?);
        self.checked(left.equals(right, self))
    }

    #[inline(never)]
    fn bound(&self, [value, body]: &'a [Node; 2], scope: &Scope<'_, 'a>) -> Outcome<'a> {
        self.branch(body, &scope.with(self.branch(value, scope)))
    }

    #[inline(never)]
    fn conditional(&self, [condition, then, otherwise]: &'a [Node; 3], scope: &Scope<'_, 'a>) -> Outcome<'a> {
        self.value(if self.truth(condition, scope)? { then } else { otherwise }, scope)
    }

    #[inline(never)]
    fn call(&self, call: &'a Invocation, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        let mut args = [Val::Null; MOST_ARGUMENTS];
        let mut cost = 0;
        for (arg, node) in args.iter_mut().zip(&call.args) {
            *arg = self.value(node, scope)?;
            cost += arg.reading_cost();
        }
        self.dispatch(call, args.get(..call.args.len()).unwrap_or_default(), cost)
    }

    #[inline]
    fn dispatch(&self, call: &Invocation, args: &[Val<'a>], cost: usize) -> Outcome<'a> {
        self.checked(self.spend(cost))?;
        for run in &call.candidates {
            match run(self, args) {
                Err(Error::NoSuchOverload) => {}
                result => return self.checked(result),
            }
        }
        Err(self.mismatch(call.name, args))
    }

    #[cold]
    fn mismatch(&self, name: &str, args: &[Val<'a>]) -> &'a Error {
        if !name.starts_with(char::is_alphabetic) {
            return &NO_SUCH_OVERLOAD;
        }
        let types: Vec<_> = args.iter().map(|arg| arg.type_name()).collect();
        self.fail(Error::NoSuchOverloadFor(format!("{name}({})", types.join(", "))))
    }

    fn element(&self, element: &'a Element, scope: &Scope<'_, 'a>) -> Outcome<'a, Option<Val<'a>>> {
        if !element.optional {
            return self.branch(&element.value, scope).map(Some);
        }
        self.find(&element.value, scope).and_then(Found::optional)
    }

    #[inline(never)]
    fn list_literal(&self, elements: &'a [Element], scope: &Scope<'_, 'a>) -> Outcome<'a> {
        let mut items = self.checked(self.vec(elements.len()))?;
        for element in elements {
            items.extend(self.element(element, scope)?);
        }
        Ok(Val::Items(items.into_bump_slice()))
    }

    #[inline(never)]
    fn map_literal(&self, entries: &'a [(Node, Element)], strict: bool, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        let mut pairs = self.checked(self.vec(entries.len()))?;
        for (key, element) in entries {
            let key = self.branch(key, scope)?;
            let Some(value) = self.element(element, scope)? else {
                continue;
            };
            if self.checked(self.insert(&mut pairs, key, value))? && strict {
                return Err(self.repeated(key));
            }
        }
        Ok(Val::Pairs(pairs.into_bump_slice()))
    }

    #[cold]
    fn repeated(&self, key: Val<'a>) -> &'a Error {
        self.fail(Error::Invalid(format!("insert failed: key {key} already exists")))
    }
}

/// The first verdict that is `decisive` wins, even over errors before it. Otherwise the first error does.
#[inline]
fn decide<'a>(decisive: bool, verdicts: impl Iterator<Item = Outcome<'a, bool>>) -> Outcome<'a, bool> {
    let mut outcome = Ok(!decisive);
    for verdict in verdicts {
        match verdict {
            Ok(verdict) if verdict == decisive => return Ok(decisive),
            Ok(_) => {}
            Err(Error::CostLimit) => return verdict,
            Err(_) => outcome = outcome.and(verdict),
        }
    }
    outcome
}
