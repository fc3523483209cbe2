//! The macros that loop over a list or map.

use super::{Activation, NO_SUCH_OVERLOAD, Outcome, Scope, decide};
use crate::library::sort_by_key;
use crate::program::{Loop, LoopKind};
use crate::val::Val;
use crate::{Error, eval};

/// An index and an item, or a key and a value.
type Iteration<'a> = (Val<'a>, Val<'a>);

#[inline(never)]
pub(super) fn evaluate<'a>(activation: &Activation<'a>, plan: &'a Loop, scope: &Scope<'_, 'a>) -> Outcome<'a> {
    let range = eval::value(activation, &plan.range, scope)?;
    if let Some(list) = range.as_list() {
        let iterations = list.iter().enumerate().map(|(index, item)| (Val::count(index), item));
        return repeat(activation, plan, list.len(), iterations, scope);
    }
    match range.as_map() {
        // With one variable, it is the key.
        Some(map) => repeat(
            activation,
            plan,
            map.len(),
            map.iter().map(|(k, v)| (k, if plan.pairs { v } else { k })),
            scope,
        ),
        None => Err(not_iterable(activation, range)),
    }
}

#[cold]
fn not_iterable<'a>(activation: &Activation<'a>, range: Val<'a>) -> &'a Error {
    activation.fail(Error::Invalid(format!(
        "got '{}', expected iterable type",
        range.type_name()
    )))
}

#[inline]
fn repeat<'a>(
    activation: &Activation<'a>,
    plan: &'a Loop,
    length: usize,
    mut iterations: impl Iterator<Item = Iteration<'a>>,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a> {
    let test = |iteration| {
        with_iteration(activation, plan, iteration, scope, |scope| {
            eval::truth(activation, &plan.body, scope)
        })
    };
    match plan.kind {
        LoopKind::All | LoopKind::Exists => decide(plan.kind == LoopKind::Exists, iterations.map(test)).map(Val::Bool),
        LoopKind::Every => every(activation, &mut iterations.map(test)),
        LoopKind::ExistsOne => iterations
            .try_fold(0, |count, iteration| Ok(count + usize::from(test(iteration)?)))
            .map(|count| Val::Bool(count == 1)),
        LoopKind::List => transform_list(activation, plan, length, &mut iterations, scope),
        LoopKind::Map | LoopKind::Entries | LoopKind::SortBy => {
            transform_pairs(activation, plan, length, &mut iterations, scope)
        }
    }
}

#[cold]
fn every<'a>(activation: &Activation<'a>, verdicts: &mut dyn Iterator<Item = Outcome<'a, bool>>) -> Outcome<'a> {
    let verdict = decide(false, &mut *verdicts);
    activation.unbilled(|| verdicts.take_while(|_| activation.budget() >= 0).for_each(drop));
    verdict.map(Val::Bool)
}

/// Charges for one turn, and runs `work` with its variables in scope.
#[inline]
fn with_iteration<'a, T>(
    activation: &Activation<'a>,
    plan: &Loop,
    (first, second): Iteration<'a>,
    scope: &Scope<'_, 'a>,
    work: impl FnOnce(&Scope<'_, 'a>) -> Outcome<'a, T>,
) -> Outcome<'a, T> {
    activation.checked(activation.spend(plan.cost))?;
    if plan.pairs {
        work(&scope.with(Ok(first)).with(Ok(second)))
    } else {
        work(&scope.with(Ok(second)))
    }
}

/// The body's value, unless the filter refuses the turn.
fn transformed<'a>(
    activation: &Activation<'a>,
    plan: &'a Loop,
    iteration: Iteration<'a>,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a, Option<Val<'a>>> {
    with_iteration(activation, plan, iteration, scope, |scope| match &plan.filter {
        Some(filter) if !eval::truth(activation, filter, scope)? => Ok(None),
        _ => eval::branch(activation, &plan.body, scope).map(Some),
    })
}

#[inline(never)]
fn transform_list<'a>(
    activation: &Activation<'a>,
    plan: &'a Loop,
    length: usize,
    iterations: &mut dyn Iterator<Item = Iteration<'a>>,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a> {
    let mut items = activation.checked(activation.vec(length))?;
    for iteration in iterations {
        items.extend(transformed(activation, plan, iteration, scope)?);
    }
    Ok(Val::Items(items.into_bump_slice()))
}

#[inline(never)]
fn transform_pairs<'a>(
    activation: &Activation<'a>,
    plan: &'a Loop,
    length: usize,
    iterations: &mut dyn Iterator<Item = Iteration<'a>>,
    scope: &Scope<'_, 'a>,
) -> Outcome<'a> {
    let mut pairs = activation.checked(activation.vec(length))?;
    for iteration in iterations {
        match (transformed(activation, plan, iteration, scope)?, plan.kind) {
            (None, _) => {}
            (Some(key), LoopKind::SortBy) => pairs.push((key, iteration.1)),
            (Some(entries), LoopKind::Entries) => merge(activation, &mut pairs, entries)?,
            (Some(value), _) => pairs.push((iteration.0, value)),
        }
    }
    match plan.kind {
        LoopKind::SortBy => activation.checked(sort_by_key(activation, &mut pairs)),
        _ => Ok(Val::Pairs(pairs.into_bump_slice())),
    }
}

fn merge<'a>(
    activation: &Activation<'a>,
    pairs: &mut bumpalo::collections::Vec<'a, Iteration<'a>>,
    entries: Val<'a>,
) -> Outcome<'a, ()> {
    for (key, value) in entries.as_map().ok_or(&NO_SUCH_OVERLOAD)?.iter() {
        if activation.checked(activation.insert(pairs, key, value))? {
            return Err(eval::repeated(activation, key));
        }
    }
    Ok(())
}
