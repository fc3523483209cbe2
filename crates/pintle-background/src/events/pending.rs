//! A recorded write while it is in memory, and what its UpdateRequest shows of it.

use std::sync::Arc;
use std::time::Duration;

use pintle_cluster::backoff::Backoff;
use pintle_engine::Request;
use pintle_value::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::run::Done;
use super::{Events, Intake, StoredRequest};
use crate::delete::discard;
use crate::plan::Plan;
use crate::record::Record;
use crate::retry::{Retry, log};
use crate::sync::Hold;
use crate::{Error, Id, Notice, Turn};

/// How long a failed request stays to be seen.
const LINGER: Duration = Duration::from_secs(60);
/// How long work is retried while its failure may pass.
pub(super) const PERSEVERANCE: Duration = Duration::from_secs(6 * 3600);

pub(super) struct Pending {
    pub(super) record: Record,
    stored: Option<Arc<StoredRequest>>,
    pub(super) state: State,
    pub(super) due: Instant,
    pub(super) since: Instant,
    /// How often to look whether the write has been stored.
    pub(super) pace: Backoff,
    pub(super) retry: Retry,
    pub(super) done: Done,
    pub(super) hold: Option<Arc<Hold>>,
    is_loaded: bool,
    pub(super) room: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Unconfirmed,
    Confirmed,
    /// Its UpdateRequest is to be deleted when it is `due`.
    Finished,
    /// As `Finished`, and it has been counted among the finished triggers of its UpdateRequest.
    Deleting,
}

impl Pending {
    pub(super) fn new(
        record: Record,
        stored: Option<Arc<StoredRequest>>,
        hold: Option<Arc<Hold>>,
        intake: &Intake,
    ) -> Self {
        let mut pending = Self {
            record,
            stored,
            state: State::Unconfirmed,
            due: Instant::now(),
            since: Instant::now(),
            pace: Backoff::new(Duration::from_millis(1), Duration::from_secs(2)),
            retry: Retry::default(),
            done: Done::default(),
            hold,
            is_loaded: true,
            room: intake.room(),
        };
        pending.unload();
        pending
    }

    pub(super) fn hasten(&mut self) {
        if self.state == State::Confirmed {
            self.due = Instant::now();
        }
    }

    /// A resourceVersion from when the write was admitted.
    pub(super) fn revision(&self) -> u64 {
        self.stored.as_ref().map_or(0, |stored| stored.object.revision())
    }

    pub(super) fn is_due(&self, state: State) -> bool {
        self.state == state && self.due <= Instant::now()
    }

    pub(super) fn unload(&mut self) {
        if self.room.is_none() && self.stored.is_some() && self.record.operation().is_some() {
            self.record.unload();
            self.is_loaded = false;
        }
    }

    pub(super) fn finish(&mut self, after: Duration) {
        (self.state, self.due) = (State::Finished, Instant::now() + after);
        (self.hold, self.room) = (None, None);
        self.record.unload();
    }
}

impl Events {
    /// The request, which is itself `None` for a run on an existing object. `None` if its record has been deleted.
    pub(super) async fn load(&self, pending: &mut Pending) -> Result<Option<Option<Request>>, Error> {
        let cx = &self.shared.cx;
        if let (Some(stored), false) = (&pending.stored, pending.is_loaded) {
            let document = cx.api.get(&Id::of(&stored.object)).await?.unwrap_or_default();
            let Some(record) = Record::read(&document)
                .into_iter()
                .find(|it| it.subject == pending.record.subject)
            else {
                return Ok(None);
            };
            (pending.record, pending.is_loaded) = (record, true);
            pending.room = self.shared.intake.room();
        }
        Ok(Some(pending.record.request(&cx.keyring.keys().await?)))
    }

    pub(super) async fn fail(&self, plan: &Plan, pending: &mut Pending, error: &Error) {
        let cx = &self.shared.cx;
        let is_new = pending.retry.is_new(error);
        if is_new && !pending.done.is_reported(error) {
            cx.report(plan, pending.record.phase, Some(&pending.record.subject), error);
        }
        if error.is_waiting() || pending.retry.is_waiting() {
            pending.since = Instant::now();
        }
        let again = pending
            .retry
            .after(error)
            .filter(|_| pending.since.elapsed() < PERSEVERANCE);
        cx.tell(Notice::Turn(if again.is_some() {
            Turn::Requeued
        } else {
            Turn::Dropped
        }));
        pending.hold.take_if(|_| !error.is_transient());
        let Some(delay) = again else {
            self.track_end(&Arc::new(pending.record.subject.clone()), &pending.done, Some(error));
            return self.give_up(pending, &error.to_string()).await;
        };
        pending.due = Instant::now() + delay;
        if is_new && !error.is_race() {
            self.show(pending, "Pending", &error.to_string()).await;
        }
    }

    pub(super) async fn give_up(&self, pending: &mut Pending, message: &str) {
        self.show(pending, "Failed", message).await;
        pending.finish(if pending.stored.is_some() {
            LINGER
        } else {
            Duration::ZERO
        });
    }

    async fn show(&self, pending: &Pending, state: &str, message: &str) {
        if let Some(stored) = &pending.stored {
            let status = json!({"state": state, "message": message});
            let _ = self
                .shared
                .cx
                .api
                .patch_status(&Id::of(&stored.object), status)
                .await
                .inspect_err(log);
        }
    }

    pub(super) async fn delete_finished(&self, requests: &mut Vec<Pending>) {
        let mut blocked_until = None;
        for mut pending in std::mem::take(requests) {
            if pending.is_due(State::Finished) {
                pending.stored.take_if(|stored| !stored.finish_one());
                pending.state = State::Deleting;
            }
            if pending.state != State::Deleting {
                requests.push(pending);
                continue;
            }
            let Some(stored) = &pending.stored else { continue };
            if blocked_until.is_none() && pending.due <= Instant::now() {
                let Err(error) = discard(&self.shared.cx, &stored.object).await.inspect_err(log) else {
                    continue;
                };
                pending.due = Instant::now() + pending.retry.after(&error).unwrap_or(LINGER);
            }
            pending.due = *blocked_until.get_or_insert(pending.due);
            requests.push(pending);
        }
    }
}

/// Into the order of the writes. A creation replaces no state, and goes by when its request was stored or last changed.
pub(super) fn sort(requests: &mut [Pending]) {
    let replaced = requests
        .iter()
        .filter(|it| it.record.replaces() > 0)
        .map(|it| (it.record.uid.clone(), it.record.replaces()));
    let replaced: Vec<_> = replaced.collect();
    requests.sort_by_cached_key(|pending| match pending.record.replaces() {
        0 => {
            let first_update = replaced
                .iter()
                .filter(|(uid, _)| *uid == pending.record.uid)
                .map(|(_, it)| it - 1)
                .min();
            first_update.unwrap_or(u64::MAX).min(pending.revision())
        }
        replaces => replaces,
    });
}
