//! Counts how many triggers of a run are waiting, being retried, done or failed.

use tokio::sync::watch;

use crate::Error;

/// Clones share their counts.
#[derive(Clone, Default)]
pub(crate) struct Progress(watch::Sender<Counts>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    /// The triggers that have not been processed yet.
    pub(crate) waiting: usize,
    /// The memory that the listed objects of those triggers take.
    pub(crate) waiting_bytes: usize,
    pub(crate) retrying: usize,
    pub(crate) done: usize,
    pub(crate) failed: usize,
    /// The latest failure, while there is any.
    pub(crate) error: Option<Error>,
}

impl Counts {
    pub(crate) fn remaining(&self) -> usize {
        self.waiting + self.retrying
    }
}

impl Progress {
    pub(crate) fn ticket(&self) -> Ticket {
        self.ticket_holding(0)
    }

    /// For a trigger that keeps this many bytes in memory until it is first processed.
    pub(crate) fn ticket_holding(&self, bytes: usize) -> Ticket {
        self.edit(|counts| {
            counts.waiting += 1;
            counts.waiting_bytes += bytes;
        });
        Ticket {
            progress: self.clone(),
            bytes,
            is_retrying: false,
            has_failed: false,
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        self.0.borrow().clone()
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(&mut Counts)) {
        self.0.send_modify(edit);
    }

    pub(crate) async fn until(&self, reached: impl FnMut(&Counts) -> bool) {
        let _ = self.0.subscribe().wait_for(reached).await;
    }
}

/// Stands for one trigger in a [`Progress`]. Dropping it counts the trigger as done or failed.
pub(crate) struct Ticket {
    progress: Progress,
    bytes: usize,
    is_retrying: bool,
    has_failed: bool,
}

impl Ticket {
    pub(crate) fn belongs_to(&self, progress: &Progress) -> bool {
        self.progress.0.same_channel(&progress.0)
    }

    /// Whether anything but this ticket still holds its [`Progress`].
    pub(crate) fn is_awaited(&self) -> bool {
        self.progress.0.sender_count() > 1
    }

    /// With `is_final`, the trigger counts as failed when the ticket is dropped.
    pub(crate) fn fail(&mut self, error: &Error, is_final: bool) {
        let is_first = !std::mem::replace(&mut self.is_retrying, true);
        self.has_failed = is_final;
        self.progress.edit(|counts| {
            counts.waiting -= usize::from(is_first);
            counts.waiting_bytes -= std::mem::take(&mut self.bytes);
            counts.retrying += usize::from(is_first);
            counts.error = Some(error.clone());
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.progress.edit(|counts| {
            if self.is_retrying {
                counts.retrying -= 1;
            } else {
                counts.waiting -= 1;
            }
            counts.waiting_bytes -= self.bytes;
            if self.has_failed {
                counts.failed += 1;
            } else {
                counts.done += 1;
            }
            if counts.retrying + counts.failed == 0 {
                counts.error = None;
            }
        });
    }
}
