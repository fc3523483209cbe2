//! Walks a program's tree.

mod access;
mod activation;
mod arena;
mod comprehension;

pub use activation::Activation;
pub use arena::Arena;

use crate::program::{Element, Invocation, Node};
use crate::val::Val;
use crate::{Error, watch};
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

/// Evaluates a node. Leaves are handled here, in the caller, which saves most calls.
#[inline(always)]
pub(crate) fn value<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a> {
    match node {
        Node::Local(depth) => scope.get(*depth),
        Node::Constant(constant) => Ok(constant.get()),
        _ => branch(activation, node, scope),
    }
}

fn branch<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a> {
    match node {
        Node::Local(depth) => scope.get(*depth),
        Node::Constant(constant) => Ok(constant.get()),
        Node::Input(slot, name) => activation.input(*slot, name),
        Node::Lazy(name, program) => activation.member(name, program),
        Node::Access(_) | Node::Present(_) | Node::Or(_) | Node::AndThen(_) => access::wrapped(activation, node, scope),
        Node::OrValue(parts) => access::or_value(activation, parts, scope),
        Node::HasValue(_) | Node::Not(_) | Node::Logic { .. } | Node::Equals(_) => {
            truth(activation, node, scope).map(Val::Bool)
        }
        Node::Bind(parts) => bound(activation, parts, scope),
        Node::Conditional(parts) => conditional(activation, parts, scope),
        Node::Call(call) => invoke(activation, call, scope),
        Node::List(elements) => list_literal(activation, elements, scope),
        Node::Map { entries, strict } => map_literal(activation, entries, *strict, scope),
        Node::Loop(comprehension) => comprehension::evaluate(activation, comprehension, scope),
        Node::Fail(error) => Err(error),
        Node::Watched(watch) => watch::evaluate(activation, watch, scope),
    }
}

/// Evaluates a node that must give a boolean.
fn truth<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Outcome<'a, bool> {
    match node {
        Node::Equals(parts) => equal(activation, parts, scope),
        Node::Logic { decisive, terms } => decide(*decisive, terms.iter().map(|term| truth(activation, term, scope))),
        Node::Not(operand) => truth(activation, operand, scope).map(|verdict| !verdict),
        Node::HasValue(operand) => access::has_value(activation, operand, scope),
        _ => match branch(activation, node, scope)? {
            Val::Bool(verdict) => Ok(verdict),
            _ => Err(&NO_SUCH_OVERLOAD),
        },
    }
}

#[inline]
fn equal<'a>(activation: &Activation<'a>, [left, right]: &'a [Node; 2], scope: &Scope<'_, 'a>) -> Outcome<'a, bool> {
    let (left, right) = (value(activation, left, scope)?, value(activation, right, scope)?);
    activation.checked(left.equals(right, activation))
}

#[inline(never)]
fn bound<'a>(activation: &Activation<'a>, [value, body]: &'a [Node; 2], scope: &Scope<'_, 'a>) -> Outcome<'a> {
    branch(activation, body, &scope.with(branch(activation, value, scope)))
}

#[inline(never)]
fn conditional<'a>(
    activation: &Activation<'a>,
    [condition, then, otherwise]: &'a [Node; 3],
    scope: &Scope<'_, 'a>,
) -> Outcome<'a> {
    value(
        activation,
        if truth(activation, condition, scope)? {
            then
        } else {
            otherwise
        },
        scope,
    )
}

#[inline(never)]
fn invoke<'a>(activation: &Activation<'a>, call: &'a Invocation, scope: &Scope<'_, 'a>) -> Outcome<'a> {
    let mut args = [Val::Null; MOST_ARGUMENTS];
    let mut cost = 0;
    for (arg, node) in args.iter_mut().zip(&call.args) {
        *arg = value(activation, node, scope)?;
        cost += arg.reading_cost();
    }
    dispatch(activation, call, args.get(..call.args.len()).unwrap_or_default(), cost)
}

#[inline]
fn dispatch<'a>(activation: &Activation<'a>, call: &Invocation, args: &[Val<'a>], cost: usize) -> Outcome<'a> {
    activation.checked(activation.spend(cost))?;
    for run in &call.candidates {
        match run(activation, args) {
            Err(Error::NoSuchOverload) => {}
            result => return activation.checked(result),
        }
    }
    Err(mismatch(activation, call.name, args))
}

#[cold]
fn mismatch<'a>(activation: &Activation<'a>, name: &str, args: &[Val<'a>]) -> &'a Error {
    if !name.starts_with(char::is_alphabetic) {
        return &NO_SUCH_OVERLOAD;
    }
    let types: Vec<_> = args.iter().map(|arg| arg.type_name()).collect();
    activation.fail(Error::NoSuchOverloadFor(format!("{name}({})", types.join(", "))))
}

fn literal_element<'a>(
    activation: &Activation<'a>,
    element: &'a Element,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a, Option<Val<'a>>> {
    if !element.optional {
        return branch(activation, &element.value, scope).map(Some);
    }
    access::find(activation, &element.value, scope).and_then(Found::optional)
}

#[inline(never)]
fn list_literal<'a>(activation: &Activation<'a>, elements: &'a [Element], scope: &Scope<'_, 'a>) -> Outcome<'a> {
    let mut items = activation.checked(activation.vec(elements.len()))?;
    for element in elements {
        items.extend(literal_element(activation, element, scope)?);
    }
    Ok(Val::Items(items.into_bump_slice()))
}

#[inline(never)]
fn map_literal<'a>(
    activation: &Activation<'a>,
    entries: &'a [(Node, Element)],
    strict: bool,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a> {
    let mut pairs = activation.checked(activation.vec(entries.len()))?;
    for (key, element) in entries {
        let key = branch(activation, key, scope)?;
        let Some(value) = literal_element(activation, element, scope)? else {
            continue;
        };
        if activation.checked(activation.insert(&mut pairs, key, value))? && strict {
            return Err(repeated(activation, key));
        }
    }
    Ok(Val::Pairs(pairs.into_bump_slice()))
}

#[cold]
fn repeated<'a>(activation: &Activation<'a>, key: Val<'a>) -> &'a Error {
    activation.fail(Error::Invalid(format!("insert failed: key {key} already exists")))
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
