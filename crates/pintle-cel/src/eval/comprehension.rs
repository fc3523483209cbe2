//! The macros that loop over a list or map.

use super::{Activation, NO_SUCH_OVERLOAD, Outcome, Scope, decide};
use crate::Error;
use crate::library::sort_by_key;
use crate::program::{Loop, LoopKind};
use crate::val::Val;

/// An index and an item, or a key and a value.
type Iteration<'a> = (Val<'a>, Val<'a>);

impl<'a> Activation<'a> {
    #[inline(never)]
    pub(super) fn comprehension(&self, plan: &'a Loop, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        let range = self.value(&plan.range, scope)?;
        if let Some(list) = range.as_list() {
            let iterations = list.iter().enumerate().map(|(index, item)| (Val::count(index), item));
            return self.repeat(plan, list.len(), iterations, scope);
        }
        match range.as_map() {
            // With one variable, it is the key.
            Some(map) => self.repeat(
                plan,
                map.len(),
                map.iter().map(|(k, v)| (k, if plan.pairs { v } else { k })),
                scope,
            ),
            None => Err(self.not_iterable(range)),
        }
    }

    #[cold]
    fn not_iterable(&self, range: Val<'a>) -> &'a Error {
        self.fail(Error::Invalid(format!(
            "got '{}', expected iterable type",
            range.type_name()
        )))
    }

    #[inline]
    fn repeat(
        &self,
        plan: &'a Loop,
        length: usize,
        mut iterations: impl Iterator<Item = Iteration<'a>>,
        scope: &Scope<'_, 'a>,
    ) -> Outcome<'a> {
        let test = |iteration| self.iteration(plan, iteration, scope, |scope| self.truth(&plan.body, scope));
        match plan.kind {
            LoopKind::All | LoopKind::Exists => {
                decide(plan.kind == LoopKind::Exists, iterations.map(test)).map(Val::Bool)
            }
            LoopKind::Every => self.every(&mut iterations.map(test)),
            LoopKind::ExistsOne => iterations
                .try_fold(0, |count, iteration| Ok(count + usize::from(test(iteration)?)))
                .map(|count| Val::Bool(count == 1)),
            LoopKind::List => self.transform_list(plan, length, &mut iterations, scope),
            LoopKind::Map | LoopKind::Entries | LoopKind::SortBy => {
                self.transform_pairs(plan, length, &mut iterations, scope)
            }
        }
    }

    #[cold]
    fn every(&self, verdicts: &mut dyn Iterator<Item = Outcome<'a, bool>>) -> Outcome<'a> {
        let verdict = decide(false, &mut *verdicts);
        self.unbilled(|| verdicts.take_while(|_| self.budget() >= 0).for_each(drop));
        verdict.map(Val::Bool)
    }

    /// Charges for one turn, and runs `work` with its variables in scope.
    #[inline]
    fn iteration<T>(
        &self,
        plan: &Loop,
        (first, second): Iteration<'a>,
        scope: &Scope<'_, 'a>,
        work: impl FnOnce(&Scope<'_, 'a>) -> Outcome<'a, T>,
    ) -> Outcome<'a, T> {
        self.checked(self.spend(plan.cost))?;
        if plan.pairs {
            work(&scope.with(Ok(first)).with(Ok(second)))
        } else {
            work(&scope.with(Ok(second)))
        }
    }

    /// The body's value, unless the filter refuses the turn.
    fn transformed(
        &self,
        plan: &'a Loop,
        iteration: Iteration<'a>,
        scope: &Scope<'_, 'a>,
    ) -> Outcome<'a, Option<Val<'a>>> {
        self.iteration(plan, iteration, scope, |scope| match &plan.filter {
            Some(filter) if !self.truth(filter, scope)? => Ok(None),
            _ => self.branch(&plan.body, scope).map(Some),
        })
    }

    #[inline(never)]
    fn transform_list(
        &self,
        plan: &'a Loop,
        length: usize,
        iterations: &mut dyn Iterator<Item = Iteration<'a>>,
        scope: &Scope<'_, 'a>,
    ) -> Outcome<'a> {
        let mut items = self.checked(self.vec(length))?;
        for iteration in iterations {
            items.extend(self.transformed(plan, iteration, scope)?);
        }
        Ok(Val::Items(items.into_bump_slice()))
    }

    #[inline(never)]
    fn transform_pairs(
        &self,
        plan: &'a Loop,
        length: usize,
        iterations: &mut dyn Iterator<Item = Iteration<'a>>,
        scope: &Scope<'_, 'a>,
    ) -> Outcome<'a> {
        let mut pairs = self.checked(self.vec(length))?;
        for iteration in iterations {
            match (self.transformed(plan, iteration, scope)?, plan.kind) {
                (None, _) => {}
                (Some(key), LoopKind::SortBy) => pairs.push((key, iteration.1)),
                (Some(entries), LoopKind::Entries) => self.merge(&mut pairs, entries)?,
                (Some(value), _) => pairs.push((iteration.0, value)),
            }
        }
        match plan.kind {
            LoopKind::SortBy => self.checked(sort_by_key(self, &mut pairs)),
            _ => Ok(Val::Pairs(pairs.into_bump_slice())),
        }
    }

    fn merge(&self, pairs: &mut bumpalo::collections::Vec<'a, Iteration<'a>>, entries: Val<'a>) -> Outcome<'a, ()> {
        for (key, value) in entries.as_map().ok_or(&NO_SUCH_OVERLOAD)?.iter() {
            if self.checked(self.insert(pairs, key, value))? {
                return Err(self.repeated(key));
            }
        }
        Ok(())
    }
}
