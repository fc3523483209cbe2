//! Bounds the work and the memory of evaluations.

use std::cell::Cell;

use pintle_value::Value;

use crate::Error;

const MAX_STEPS: usize = 50_000_000;
const MAX_BYTES: usize = 128 << 20;
const MAX_VALUE_DEPTH: usize = 256;
const TEXT_BYTES_PER_STEP: usize = 8;

/// What has been spent, by one evaluation or by all that share an [`Environment::budget`](crate::Environment::budget).
#[derive(Default)]
pub struct Budget {
    steps: Cell<usize>,
    bytes: Cell<usize>,
}

impl Budget {
    /// Accounts for work. A step is a node of an expression, an item, or 8 bytes of text.
    #[inline]
    pub fn step(&self, steps: usize) -> Result<(), Error> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            Err(Error::Budget("50 million steps"))
        } else {
            Ok(())
        }
    }

    /// Accounts for memory that the evaluation allocates. Freeing it gives nothing back.
    pub fn allocate(&self, bytes: usize) -> Result<(), Error> {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        if self.bytes.get() > MAX_BYTES {
            Err(Error::Budget("128 MiB of results"))
        } else {
            Ok(())
        }
    }

    pub fn steps(&self) -> usize {
        self.steps.get()
    }

    pub fn reset(&self) {
        self.steps.set(0);
        self.bytes.set(0);
    }

    pub(crate) fn allocate_items(&self, count: usize) -> Result<(), Error> {
        self.allocate(count.saturating_mul(size_of::<Value>()))
    }

    /// Accounts for reading the top level of `value`.
    pub(crate) fn scan(&self, value: &Value) -> Result<(), Error> {
        self.step(match value {
            Value::String(text) => text.len() / TEXT_BYTES_PER_STEP,
            Value::Array(items) => items.len(),
            Value::Object(entries) => entries.len(),
            _ => 0,
        })
    }

    /// Accounts for reading all of `value`. Whatever nests or repeats a value must call this: sharing makes
    /// `[@, @] | [@, @] | ...` cheap to build, but no one could print, compare or drop the result.
    pub(crate) fn walk(&self, value: &Value) -> Result<(), Error> {
        self.walk_from(value, 0)
    }

    fn walk_from(&self, value: &Value, depth: usize) -> Result<(), Error> {
        self.scan(value)?;
        match value {
            _ if depth > MAX_VALUE_DEPTH => Err(Error::Budget("256 levels of nesting in a result")),
            Value::Array(items) => items.iter().try_for_each(|item| self.walk_from(item, depth + 1)),
            Value::Object(entries) => entries.iter().try_for_each(|(key, item)| {
                self.step(key.len() / TEXT_BYTES_PER_STEP)?;
                self.walk_from(item, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
