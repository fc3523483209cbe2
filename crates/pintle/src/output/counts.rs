//! Totals of results.

use std::fmt;

use pintle_engine::Status;
use pintle_value::Value;

/// How many results have each status. It displays as `pass: 1, fail: 0, ...`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts([usize; Status::ALL.len()]);

impl Counts {
    pub(crate) fn add(&mut self, status: Status) {
        if let Some(count) = self.0.get_mut(status as usize) {
            *count += 1;
        }
    }

    pub(crate) fn of(self, status: Status) -> usize {
        self.0.get(status as usize).copied().unwrap_or_default()
    }

    pub(crate) fn total(self) -> usize {
        self.0.iter().sum()
    }

    /// Whether a rule failed or could not be evaluated.
    pub(crate) fn has_faults(self) -> bool {
        self.of(Status::Fail) + self.of(Status::Error) > 0
    }

    /// A report's `summary`.
    pub(crate) fn summary(self) -> Value {
        Value::object(Status::ALL.map(|status| (status.as_str(), self.of(status))))
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &Status::ALL
                .map(|status| format!("{status}: {}", self.of(status)))
                .join(", "),
        )
    }
}
