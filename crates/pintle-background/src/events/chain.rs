//! Caps the chains of work that our own writes set off, for rules that ask to see those writes.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Error, Id};

/// The most writes in a row that may each have been triggered by the one before.
pub(super) const LONGEST: u8 = 10;

/// How long a write is remembered. This is longer than it takes to come back as a request.
const REMEMBERED: Duration = Duration::from_secs(120);

/// For each object that was written in answer to a write of ours, how many such writes led to it.
#[derive(Default)]
pub(crate) struct Chains(Mutex<BTreeMap<Id, (u8, Instant)>>);

impl Chains {
    /// The depth of the work that our write of this object triggers.
    pub(crate) fn after(&self, written: &Id) -> u8 {
        self.0
            .lock()
            .get(written)
            .map_or(0, |(depth, _)| *depth)
            .saturating_add(1)
    }

    /// Must be called before the write, whose request may be handled before it returns.
    pub(crate) fn writing(&self, object: &Id, depth: u8) {
        let mut chains = self.0.lock();
        if depth == 0 {
            chains.remove(object);
        } else {
            chains.insert(object.clone(), (depth, Instant::now()));
        }
    }

    pub(crate) fn expire(&self) {
        self.0.lock().retain(|_, (_, written)| written.elapsed() < REMEMBERED);
    }
}

pub(super) fn too_long(trigger: &Id) -> Error {
    Error::Invalid(format!(
        "stopped at {trigger} after {LONGEST} writes that each triggered the next; make the rule converge, or set \
         skipBackgroundRequests"
    ))
}
