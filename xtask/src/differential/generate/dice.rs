//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use pintle_value::{Value, yaml};

pub(super) struct Dice(RefCell<fastrand::Rng>);

/// Reads a table that is written in this program.
#[expect(
    clippy::expect_used,
    reason = "the tables are constants, and a test draws from every topic"
)]
pub(super) fn table(text: &str) -> Value {
    yaml::parse(text).expect("a table is valid YAML")
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed).into())
    }

    pub(super) fn roll(&self, range: RangeInclusive<u32>) -> u32 {
        self.0.borrow_mut().u32(range)
    }

    pub(super) fn percent(&self, chance: u32) -> bool {
        self.roll(1..=100) <= chance
    }

    pub(super) fn pick<T: Clone + Default>(&self, choices: &[T]) -> T {
        self.0.borrow_mut().choice(choices).cloned().unwrap_or_default()
    }

    /// One of some words that are separated by spaces.
    pub(super) fn word(&self, words: &'static str) -> &'static str {
        self.pick(&words.split_whitespace().collect::<Vec<_>>())
    }

    /// One of the lines of a text.
    pub(super) fn line(&self, lines: &'static str) -> &'static str {
        self.pick(&lines.trim().lines().map(str::trim).collect::<Vec<_>>())
    }

    /// One of the items of a list in YAML.
    pub(super) fn value(&self, list: &str) -> Value {
        self.pick(table(list).items())
    }

    pub(super) fn list(&self, count: RangeInclusive<u32>, mut draw: impl FnMut() -> Value) -> Value {
        Value::array((0..self.roll(count)).map(|_| draw()))
    }
}
