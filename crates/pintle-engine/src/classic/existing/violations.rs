//! The violations of one object, in a form that can be compared with another's.

use std::collections::BTreeMap;

use pintle_policy::classic::condition::Operator;
use pintle_value::Value;

use crate::classic::error::Error;
use crate::classic::operator;

/// By identity. Several can share one, such as those of a list's entries that have no names.
#[derive(Default)]
pub(super) struct Violations(BTreeMap<String, Vec<Option<Amount>>>);

/// A value that is past a limit, and the comparison that found it to be.
struct Amount(Value, Operator);

impl Violations {
    pub(super) fn add(&mut self, identity: String) {
        self.0.entry(identity).or_default().push(None);
    }

    pub(super) fn add_amount(&mut self, identity: &str, amount: &Value, comparison: Operator) {
        self.0
            .entry(identity.into())
            .or_default()
            .push(Some(Amount(amount.clone(), comparison)));
    }

    /// A place that cannot be evaluated is a violation of its own. An outage hides an unknown number, and is given back.
    pub(super) fn add_error(&mut self, location: &str, error: Error) -> Result<(), Error> {
        if error.is_outage() {
            return Err(error);
        }
        self.add(format!("{location} error"));
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn are_among(&self, earlier: &Self) -> bool {
        self.0.iter().all(|(identity, now)| {
            let before = earlier.0.get(identity).map_or(&[][..], Vec::as_slice);
            let mut amounts = now.iter().flatten().zip(before.iter().flatten());
            now.len() <= before.len() && !amounts.any(|(now, before)| now.is_further_than(before))
        })
    }
}

impl Amount {
    fn is_further_than(&self, earlier: &Self) -> bool {
        operator::holds(&self.0, self.1, &earlier.0) && !operator::holds(&earlier.0, self.1, &self.0)
    }
}

/// What an entry of a list goes by: its `name`, which may be null, or itself if it is a scalar.
pub(super) fn entry_name(entry: &Value) -> &Value {
    if matches!(entry, Value::Object(_) | Value::Array(_)) {
        &entry["name"]
    } else {
        entry
    }
}
