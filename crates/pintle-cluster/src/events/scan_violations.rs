//! The events for violations that scans find.
//!
//! A new policy can fail every object of a cluster. Reports hold all of those results, so the events are a sample, and
//! are written slowly so that they do not compete with the reports. The newest is written first, so that the backlog of
//! one policy does not delay the events of the next.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Event;

const CAPACITY: usize = 100;
const INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct ScanViolations {
    /// The newest last.
    waiting: Mutex<VecDeque<Event>>,
    added: Notify,
    last_taken: Mutex<Option<Instant>>,
}

impl ScanViolations {
    /// Says whether there was room. If not, the oldest event is dropped.
    pub(super) fn push(&self, event: Event) -> bool {
        let mut waiting = self.waiting.lock();
        let has_room = waiting.len() < CAPACITY;
        if !has_room {
            waiting.pop_front();
        }
        waiting.push_back(event);
        self.added.notify_one();
        has_room
    }

    /// Waits until an event is due. Cancelling this loses nothing.
    pub(super) async fn next(&self) -> Event {
        let last_taken = *self.last_taken.lock();
        if let Some(last_taken) = last_taken {
            sleep_until(last_taken + INTERVAL).await;
        }
        loop {
            let newest = self.waiting.lock().pop_back();
            if let Some(event) = newest {
                *self.last_taken.lock() = Some(Instant::now());
                return event;
            }
            self.added.notified().await;
        }
    }
}
