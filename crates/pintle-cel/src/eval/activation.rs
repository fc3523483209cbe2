//! One run of any number of programs against one set of variables.

use std::cell::Cell;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use bumpalo::collections::Vec as BumpVec;
use pintle_value::Value;
use pintle_value::regex::{Regex, folding_weight};

use super::{Arena, Outcome, Scope};
use crate::val::{List, Map, Opaque, Val, convert};
use crate::{Call, Error, Host, Program, Slot, eval, limits};

/// How many patterns that are known only at run time stay compiled.
const KEPT_PATTERNS: usize = 64;
const PATTERN_COST: usize = 5_000;
/// Keeps one activation to ten thousand calls.
const HOST_CALL_COST: usize = 1_000;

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
        convert::to_value(self.run(program)?, self)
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
        let outcome = eval::value(self, &program.0.root, &Scope::OUTERMOST);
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
                eval::value(self, &program.0.root, &Scope::OUTERMOST).map_err(blame),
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

    /// Charges for memory. Call it before building anything that may be much larger than the arguments.
    #[inline]
    pub(crate) fn reserve(&self, bytes: usize) -> Result<(), Error> {
        self.spend(bytes / 8)
    }

    /// An empty vector in the arena, with room for `capacity` items.
    #[inline]
    pub(crate) fn vec<T>(&self, capacity: usize) -> Result<BumpVec<'a, T>, Error> {
        self.reserve(capacity.saturating_mul(size_of::<T>()))?;
        Ok(BumpVec::with_capacity_in(capacity, &self.arena.bump))
    }

    pub(crate) fn text(&self, text: &str) -> Result<&'a str, Error> {
        self.reserve(text.len())?;
        Ok(self.arena.bump.alloc_str(text))
    }

    pub(crate) fn string(&self, text: impl Display) -> Result<Val<'a>, Error> {
        self.text(&text.to_string()).map(Val::Str)
    }

    /// The strings one after another.
    pub(crate) fn concat(&self, parts: &[&str]) -> Result<Val<'a>, Error> {
        let length = parts.iter().map(|part| part.len()).sum();
        self.reserve(length)?;
        let mut joined = bumpalo::collections::String::with_capacity_in(length, &self.arena.bump);
        joined.extend(parts.iter().copied());
        Ok(Val::Str(joined.into_bump_str()))
    }

    pub(crate) fn bytes(&self, bytes: &[u8]) -> Result<Val<'a>, Error> {
        self.reserve(bytes.len())?;
        Ok(Val::Bytes(self.arena.bump.alloc_slice_copy(bytes)))
    }

    /// Stops as soon as the budget is spent, so `items` may be endless.
    pub(crate) fn collect<T>(&self, items: impl IntoIterator<Item = T>) -> Result<&'a mut [T], Error> {
        let items = items.into_iter();
        let mut collected = self.vec(items.size_hint().0)?;
        for item in items {
            if collected.len() == collected.capacity() {
                self.reserve(collected.len() * size_of::<T>())?;
            }
            collected.push(item);
        }
        Ok(collected.into_bump_slice_mut())
    }

    pub(crate) fn list(&self, items: impl IntoIterator<Item = Val<'a>>) -> Result<Val<'a>, Error> {
        Ok(Val::Items(self.collect(items)?))
    }

    /// Sets an entry of a map that is being built, and says whether it replaced one.
    pub(crate) fn insert(
        &self,
        entries: &mut BumpVec<'a, (Val<'a>, Val<'a>)>,
        key: Val<'a>,
        value: Val<'a>,
    ) -> Result<bool, Error> {
        if !matches!(key, Val::Str(_) | Val::Int(_) | Val::Uint(_) | Val::Bool(_)) {
            return Err(Error::Invalid(format!("unsupported key type: {}", key.type_name())));
        }
        self.spend(6 + entries.len() / 4 * (1 + key.reading_cost()))?;
        let known = entries.iter_mut().find(|(known, _)| known.same_scalar(key));
        let replaced = known.map(|entry| entry.1 = value).is_some();
        if !replaced {
            entries.push((key, value));
        }
        Ok(replaced)
    }

    #[inline]
    pub(crate) fn optional(&self, value: Option<Val<'a>>) -> Val<'a> {
        self.debit(3);
        Val::Optional(value.map(|value| &*self.arena.bump.alloc(value)))
    }

    pub(crate) fn own(&self, value: Opaque<'a>) -> Val<'a> {
        self.debit(size_of::<Opaque<'a>>() / 8);
        Val::Own(self.arena.bump.alloc(value))
    }

    /// Keeps a document alive for as long as the arena. The caller charges for it.
    pub(crate) fn keep(&self, document: Value) -> &'a Value {
        self.arena
            .documents
            .get_or_init(typed_arena::Arena::new)
            .alloc(document)
    }

    /// Makes an error a value that can be passed along, and absorbed by `&&` or `||`.
    #[cold]
    pub(super) fn fail(&self, error: Error) -> &'a Error {
        self.debit(match &error {
            Error::NoSuchKey(key) => 16 + key.len() / 8,
            Error::Invalid(message) | Error::Host(message) => 16 + message.len() / 8,
            _ => 16,
        });
        self.arena.errors.get_or_init(typed_arena::Arena::new).alloc(error)
    }

    /// The items of a list that the caller is about to walk.
    #[inline]
    pub(crate) fn items(&self, list: Val<'a>) -> Result<List<'a>, Error> {
        let list = list.as_list().ok_or(Error::NoSuchOverload)?;
        self.spend(list.len()).map(|()| list)
    }

    pub(crate) fn look_up(&self, map: Map<'a>, key: Val<'_>) -> Result<Option<Val<'a>>, Error> {
        self.spend((1 + map.lookup_cost()) * (1 + key.reading_cost()))
            .map(|()| map.get(key))
    }

    /// Runs `work`, which searches `text`, with the compiled form of an argument that is declared `regex`.
    pub(crate) fn with_regex<T>(
        &self,
        pattern: Val<'a>,
        text: &str,
        work: impl FnOnce(&Regex) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let compiled;
        let regex = match pattern {
            Val::Regex(regex) => regex,
            Val::Str(pattern) => {
                compiled = self.compile_regex(pattern)?;
                &*compiled
            }
            _ => return Err(Error::NoSuchOverload),
        };
        self.spend((1 + text.len() / 16) * (1 + regex.weight() / 16))?;
        work(regex)
    }

    fn compile_regex(&self, pattern: &str) -> Result<Rc<Regex>, Error> {
        let mut kept = self.arena.patterns.borrow_mut();
        if let Some(regex) = kept.iter().find(|regex| regex.as_str() == pattern) {
            return Ok(Rc::clone(regex));
        }
        self.spend(PATTERN_COST + pattern.len() * 16 + folding_weight(pattern))?;
        let regex = Regex::new(pattern);
        self.spend(regex.as_ref().map_or_else(|error| error.weight(), Regex::weight))?;
        let regex = Rc::new(regex.map_err(Error::invalid)?);
        kept.truncate(KEPT_PATTERNS - 1);
        kept.push_front(Rc::clone(&regex));
        Ok(regex)
    }

    pub(crate) fn ask(&self, call: Call<'_>) -> Result<&'a Value, Error> {
        self.spend(HOST_CALL_COST)?;
        let answer = self.host.call(call).map_err(Error::Host)?;
        self.reserve(answer.text().len()).map(|()| self.keep(answer))
    }

    #[inline]
    pub(super) fn checked<T>(&self, result: Result<T, Error>) -> Outcome<'a, T> {
        result.map_err(|error| self.fail(error))
    }
}
