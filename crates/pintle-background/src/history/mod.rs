//! The record of what was done to users' objects, and why.
//!
//! An [`Action`] is recorded after the API server has answered its write. It gives a log line, an event, a count in the
//! metrics and an entry in the stored history. Routine writes are gathered first, so that a fan-out is one action.
//!
//! # Guarantees
//!
//! - An entry holds only names, and never a value from an object.
//! - Entries and their number are bounded in size, and a history that cannot be stored holds up no work.
//!
//! It is no audit log. A write whose answer is lost is not recorded, and a crash loses the entries of the last two seconds
//! and any fan-out that has not ended.

mod action;
mod fan_out;
mod store;

use std::collections::VecDeque;
use std::time::Duration;

pub use action::{Action, Attribution, SEVERAL, Verb};
use fan_out::FanOuts;
use parking_lot::Mutex;
use pintle_value::{Str, Value, format_str};
use store::Store;
pub use store::{LABEL, PREFIX, entries};
use tokio::sync::Notify;

use crate::generated::shape;
use crate::record::Changes;
use crate::retry::{log, persist};
use crate::{Context, Error, Id, Notice};

/// The least time between two writes of the history.
const PERIOD: Duration = Duration::from_secs(2);
/// The most entries that wait to be stored, which is about what the store holds.
const MAX_WAITING: usize = 8_000;
/// Users' objects decide how many keys change and how long a reason is. An entry that outgrew a ConfigMap could never be
/// stored, and would hold up all later ones.
const MAX_KEYS: usize = 32;
const MAX_REASON_LENGTH: usize = 1_000;

#[derive(Default)]
pub(crate) struct History {
    fan_outs: Mutex<FanOuts>,
    /// As lines of JSON, the oldest first.
    waiting: Mutex<VecDeque<String>>,
    store: tokio::sync::Mutex<Store>,
    added: Notify,
}

/// The names of the fields that differ, such as `data.password`.
pub(crate) fn changed_keys(old: &Value, new: &Value) -> Vec<Str> {
    // Our own labels are left out, since they would crowd out the fields that matter.
    let [old, new] = [old, new].map(|object| shape::clean(object.clone()));
    Changes::between(&old, &new).keys()
}

/// Records the actions of a role, and stores them.
#[derive(Clone, Copy)]
pub(crate) struct HistoryWriter<'a> {
    pub(crate) cx: &'a Context,
}

impl HistoryWriter<'_> {
    /// Only the name and the UID of `object` are read.
    pub(crate) fn record(self, verb: Verb, object: &Value, mut attribution: Attribution) {
        attribution.keys.truncate(MAX_KEYS);
        attribution.reason = format_str!("{:.MAX_REASON_LENGTH$}", attribution.reason.as_str());
        let action = Action {
            time: self.cx.api.now(),
            verb,
            object: Id::of(object),
            uid: object.uid().into(),
            count: 1,
            attribution,
        };
        if verb == Verb::Released {
            self.cx.trackers.release(&action);
        }
        if verb.is_routine() {
            self.cx.history.fan_outs.lock().add(action);
        } else {
            self.publish_action(&action);
        }
        self.cx.history.added.notify_one();
    }

    fn publish_action(self, action: &Action) {
        action.log();
        self.cx.notify(Notice::Acted(action));
        let mut waiting = self.cx.history.waiting.lock();
        if waiting.len() >= MAX_WAITING {
            waiting.pop_front();
        }
        waiting.extend(serde_json::to_string(action));
    }

    /// Stores what is recorded. Never returns.
    pub(crate) async fn run(self) {
        if self.cx.options.is_rehearsal {
            return std::future::pending().await;
        }
        // Another replica may have led since our last term.
        *self.cx.history.store.lock().await = Store::default();
        loop {
            persist(|| self.store(false), log).await;
            if self.cx.history.fan_outs.lock().is_empty() {
                futures::join!(tokio::time::sleep(PERIOD), self.cx.history.added.notified());
            } else {
                tokio::time::sleep(PERIOD).await;
            }
        }
    }

    /// With `is_last`, fan-outs that have not ended are stored as far as they have come.
    pub(crate) async fn store(self, is_last: bool) -> Result<(), Error> {
        let ended = self.cx.history.fan_outs.lock().take_ended(is_last);
        for action in &ended {
            self.publish_action(action);
        }
        let mut store = self.cx.history.store.lock().await;
        loop {
            let lines: Vec<_> = self
                .cx
                .history
                .waiting
                .lock()
                .iter()
                .take(store::MAX_LINES)
                .cloned()
                .collect();
            if lines.is_empty() {
                return Ok(());
            }
            let stored = store.append(self.cx, &lines).await?;
            self.cx
                .history
                .waiting
                .lock()
                .retain(|line| !stored.contains(line.as_str()));
        }
    }
}
