//! Where the values that expressions build live, and what building them is charged.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::fmt::Display;
use std::rc::Rc;

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use pintle_value::Value;
use pintle_value::regex::{Regex, folding_weight};

use super::Activation;
use crate::val::{List, Map, Opaque, Val};
use crate::{Call, Error};

/// How many patterns that are known only at run time stay compiled.
const KEPT_PATTERNS: usize = 64;
const PATTERN_COST: usize = 5_000;
/// Keeps one activation to ten thousand calls.
const HOST_CALL_COST: usize = 1_000;

/// Holds what an [`Activation`] builds until it is dropped. Creating one allocates nothing.
#[derive(Default)]
pub struct Arena {
    pub(super) bump: Bump,
    documents: OnceCell<typed_arena::Arena<Value>>,
    errors: OnceCell<typed_arena::Arena<Error>>,
    patterns: RefCell<VecDeque<Rc<Regex>>>,
}

impl Arena {
    pub fn new() -> Self {
        Self::default()
    }
}

impl<'a> Activation<'a> {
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
}
