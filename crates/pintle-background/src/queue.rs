//! A work queue of triggers, as controllers have one.
//!
//! A trigger that is added while it waits is not queued twice. One that is added while it runs is processed again
//! afterwards, and never twice at once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::Id;

/// A trigger's name.
pub(crate) type Key = Arc<Id>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// Part of a run over many triggers.
    Bulk,
    /// A person may be waiting for it.
    Urgent,
}

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<QueueState>,
    added: Notify,
}

#[derive(Default)]
struct QueueState {
    slots: BTreeMap<Key, QueueSlot>,
    /// These three may name a trigger that has since been processed. Only its slot says whether it still waits.
    urgent: VecDeque<Key>,
    bulk: VecDeque<Key>,
    timers: BTreeSet<(Instant, Key)>,
}

struct QueueSlot {
    since: Instant,
    is_running: bool,
    ready: Option<Priority>,
    due: Option<Instant>,
}

impl Queue {
    pub(crate) fn add(&self, key: &Key, priority: Priority) {
        self.state.lock().add(key, priority);
        self.added.notify_one();
    }

    pub(crate) fn add_after(&self, key: &Key, delay: Duration) {
        self.state.lock().add_at(key, Instant::now() + delay);
        self.added.notify_one();
    }

    /// Processes every trigger that has work now, without waiting for its timer.
    pub(crate) fn wake_all(&self) {
        let mut state = self.state.lock();
        let keys: Vec<_> = state.slots.keys().cloned().collect();
        for key in &keys {
            state.add(key, Priority::Bulk);
        }
        self.added.notify_one();
    }

    /// Whether the trigger is being processed, or waits to be.
    pub(crate) fn contains(&self, id: &Id) -> bool {
        self.state.lock().slots.contains_key(id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.state.lock().slots.is_empty()
    }

    /// The number of triggers that have work, and how long the oldest has had it.
    pub(crate) fn backlog(&self) -> (usize, Duration) {
        let state = self.state.lock();
        let oldest = state.slots.values().map(|slot| slot.since.elapsed()).max();
        (state.slots.len(), oldest.unwrap_or_default())
    }

    /// Processes `workers` triggers at once, and as many more that are urgent. Each takes one of the `permits`, which
    /// policies share. `process` says when the trigger is to be processed again. Never returns.
    pub(crate) async fn run<'a>(
        &self,
        workers: usize,
        permits: &Semaphore,
        process: impl Fn(Key) -> BoxFuture<'a, Option<Duration>>,
    ) {
        let mut running = FuturesUnordered::new();
        let process = &process;
        loop {
            while running.len() < 2 * workers {
                let Some(key) = self.state.lock().next(running.len() < workers) else {
                    break;
                };
                running.push(async move {
                    let _permit = permits.acquire().await;
                    (process(Arc::clone(&key)).await, key)
                });
            }
            let timer = self.state.lock().timers.first().map(|(due, _)| *due);
            tokio::select! {
                biased;
                Some((again, key)) = running.next() => self.state.lock().finish(&key, again),
                Some(()) = OptionFuture::from(timer.map(sleep_until)) => self.state.lock().fire_timers(),
                () = self.added.notified() => {}
            }
        }
    }
}

impl QueueState {
    fn slot(&mut self, key: &Key) -> &mut QueueSlot {
        let new = || QueueSlot {
            since: Instant::now(),
            is_running: false,
            ready: None,
            due: None,
        };
        self.slots.entry(Arc::clone(key)).or_insert_with(new)
    }

    fn add(&mut self, key: &Key, priority: Priority) {
        let slot = self.slot(key);
        if slot.ready < Some(priority) {
            slot.ready = Some(priority);
            let queue = if priority == Priority::Urgent {
                &mut self.urgent
            } else {
                &mut self.bulk
            };
            queue.push_back(Arc::clone(key));
        }
    }

    fn add_at(&mut self, key: &Key, due: Instant) {
        let slot = self.slot(key);
        if slot.due.is_none_or(|earlier| due < earlier) {
            slot.due = Some(due);
            self.timers.insert((due, Arc::clone(key)));
        }
    }

    fn next(&mut self, takes_bulk: bool) -> Option<Key> {
        loop {
            let key = match self.urgent.pop_front() {
                Some(key) => key,
                None if takes_bulk => self.bulk.pop_front()?,
                None => return None,
            };
            if let Some(slot) = self.slots.get_mut(&key)
                && slot.ready.is_some()
                && !slot.is_running
            {
                slot.is_running = true;
                slot.ready = None;
                slot.due = None;
                return Some(key);
            }
        }
    }

    fn finish(&mut self, key: &Key, again: Option<Duration>) {
        let slot = self.slot(key);
        slot.is_running = false;
        match (slot.ready.take(), again) {
            (Some(priority), _) => self.add(key, priority),
            (None, Some(delay)) => self.add_at(key, Instant::now() + delay),
            (None, None) if slot.due.is_none() => drop(self.slots.remove(key)),
            (None, None) => {}
        }
    }

    /// Queues the triggers whose time has come. One that is running is queued by `finish`.
    fn fire_timers(&mut self) {
        while self.timers.first().is_some_and(|(due, _)| *due <= Instant::now()) {
            let Some((due, key)) = self.timers.pop_first() else {
                break;
            };
            if self.slots.get(&key).is_some_and(|slot| slot.due == Some(due)) {
                self.add(&key, Priority::Urgent);
            }
        }
    }
}
