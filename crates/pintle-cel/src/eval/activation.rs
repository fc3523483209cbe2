//! One run of any number of programs against one set of variables.

use std::cell::Cell;
use std::sync::Arc;

use pintle_value::Value;

use super::{Arena, Outcome, Scope};
use crate::val::Val;
use crate::{Error, Host, Program, Slot, limits};

/// The variables, the members of groups that have been evaluated, and the cost budget that programs share.
pub struct Activation<'a> {
    pub(super) arena: &'a Arena,
    pub(crate) host: &'a dyn Host,
    inputs: OutcomeCache<'a>,
    members: OutcomeCache<'a>,
    /// Negative once it is overspent, and from then on.
    budget: Cell<isize>,
    /// The budget of what is done only for a watcher. `None` while that is being spent.
    spare: Cell<Option<isize>>,
}

/// A few outcomes by number, newest first. Being in the arena, it needs no drop.
#[derive(Default)]
struct OutcomeCache<'a>(Cell<Option<&'a CachedOutcome<'a>>>);

struct CachedOutcome<'a> {
    key: usize,
    outcome: Outcome<'a>,
    older: Option<&'a CachedOutcome<'a>>,
}

impl<'a> OutcomeCache<'a> {
    #[inline]
    fn get(&self, key: usize) -> Option<Outcome<'a>> {
        let mut entries = std::iter::successors(self.0.get(), |entry| entry.older);
        entries.find(|entry| entry.key == key).map(|entry| entry.outcome)
    }

    #[inline]
    fn set(&self, arena: &'a Arena, key: usize, outcome: Outcome<'a>) -> Outcome<'a> {
        self.0.set(Some(arena.bump.alloc(CachedOutcome {
            key,
            outcome,
            older: self.0.get(),
        })));
        outcome
    }
}

impl<'a> Activation<'a> {
    pub fn new(arena: &'a Arena, host: &'a dyn Host) -> Self {
        Self::with_budget(arena, host, limits::COST.cast_signed())
    }

    pub(crate) fn with_budget(arena: &'a Arena, host: &'a dyn Host, budget: isize) -> Self {
        let spare = Cell::new(Some(budget));
        let budget = Cell::new(budget);
        Self {
            arena,
            host,
            inputs: OutcomeCache::default(),
            members: OutcomeCache::default(),
            budget,
            spare,
        }
    }

    /// Gives a variable its value. Members of groups that were already evaluated keep theirs.
    pub fn bind(&mut self, slot: Slot, value: &'a Value) {
        let _ = self.inputs.set(self.arena, slot.0, Ok(value.into()));
    }

    /// Like [`Activation::bind`], for a value that the activation is to keep.
    pub fn set(&mut self, slot: Slot, value: Value) {
        self.bind(slot, self.keep(value));
    }

    /// The result as JSON has it: an empty optional is null, bytes are base64, and times and the libraries' own
    /// types are strings.
    pub fn eval(&self, program: &'a Program) -> Result<Value, Error> {
        self.run(program)?.to_value(self)
    }

    pub fn eval_bool(&self, program: &'a Program) -> Result<bool, Error> {
        match self.run(program)? {
            Val::Bool(verdict) => Ok(verdict),
            other => Err(Error::Conversion {
                from: other.type_name(),
                to: "bool",
            }),
        }
    }

    /// `&&` and `||` absorb errors, but must not hide that the budget ran out.
    #[inline]
    fn run(&self, program: &'a Program) -> Result<Val<'a>, Error> {
        let outcome = self.value(&program.0.root, &Scope::OUTERMOST);
        self.spend(0)?;
        outcome.map_err(Error::clone)
    }

    #[inline]
    pub(super) fn input(&self, slot: Slot, name: &str) -> Outcome<'a> {
        self.inputs.get(slot.0).unwrap_or_else(|| self.fetch(slot, name))
    }

    fn fetch(&self, slot: Slot, name: &str) -> Outcome<'a> {
        let outcome = self.host.variable(name).map(|value| self.keep(value).into());
        self.inputs.set(
            self.arena,
            slot.0,
            outcome.map_err(|message| self.fail(Error::Host(message))),
        )
    }

    /// The program is borrowed for as long as the activation lives, so its address identifies it.
    pub(super) fn member(&self, name: &str, program: &'a Program) -> Outcome<'a> {
        let key = Arc::as_ptr(&program.0).addr();
        let blame = |cause: &Error| {
            self.fail(Error::Member {
                name: name.into(),
                cause: Box::new(cause.clone()),
            })
        };
        let evaluate = || {
            self.members.set(
                self.arena,
                key,
                self.value(&program.0.root, &Scope::OUTERMOST).map_err(blame),
            )
        };
        self.members.get(key).unwrap_or_else(evaluate)
    }

    /// Does work for a watcher, at no cost to the programs themselves.
    pub(crate) fn unbilled<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(spare) = self.spare.take() else { return work() };
        let own = self.budget.replace(spare);
        let result = work();
        self.spare.set(Some(self.budget.replace(own)));
        result
    }

    /// Charges without checking: the next [`Activation::spend`] notices.
    #[inline]
    pub(super) fn debit(&self, cost: usize) {
        self.budget.set(self.budget.get().saturating_sub_unsigned(cost));
    }

    #[inline]
    pub(crate) fn spend(&self, cost: usize) -> Result<(), Error> {
        self.debit(cost);
        if self.budget() < 0 {
            Err(Error::CostLimit)
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(crate) fn budget(&self) -> isize {
        self.budget.get()
    }
}
