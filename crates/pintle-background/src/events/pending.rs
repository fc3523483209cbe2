//! A recorded write while it is in memory, and the UpdateRequest that stores it.
//!
//! It goes through the [`RequestState`]s in order. One that was not stored, or is obsolete, is never confirmed and goes
//! straight to finished.

use std::sync::Arc;
use std::time::Duration;

use pintle_cluster::backoff::Backoff;
use pintle_engine::Request;
use pintle_value::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::run::EventProgress;
use super::{EventRunner, RequestWatch, StoredRequest};
use crate::delete::discard;
use crate::leader::Shared;
use crate::policy_version::PolicyVersion;
use crate::record::Record;
use crate::retry::{Retry, log};
use crate::sync::DeletionHold;
use crate::{Context, Error, Id};

/// How long a failed UpdateRequest stays, so that a user can see it.
const KEEP_FAILED: Duration = Duration::from_secs(60);
/// How often to look whether the write has been stored.
const CONFIRMATION_POLLING: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_secs(2));

pub(super) struct PendingRequest {
    pub(super) record: Record,
    /// `None` for a hint from a webhook in this process.
    stored: Option<Arc<StoredRequest>>,
    pub(super) state: RequestState,
    /// When to take the next step.
    pub(super) due: Instant,
    pub(super) received: Instant,
    /// `None` until the trigger has been read once.
    polling: Option<Backoff>,
    pub(super) retry: Retry,
    pub(super) progress: EventProgress,
    /// Keeps sync from deleting an object that this write may claim.
    pub(super) hold: Option<Arc<DeletionHold>>,
    /// Whether the record has its objects.
    is_loaded: bool,
    /// Allows the record to keep its objects while it waits.
    pub(super) memory_permit: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestState {
    /// It is not known yet whether the API server stored the write.
    Unconfirmed,
    Confirmed,
    /// Its UpdateRequest is to be deleted when it is `due`.
    Finished,
    /// As `Finished`, and it has been counted among the finished triggers of its UpdateRequest.
    Deleting,
}

impl PendingRequest {
    pub(super) fn new(
        record: Record,
        stored: Option<Arc<StoredRequest>>,
        hold: Option<Arc<DeletionHold>>,
        watch: &RequestWatch,
    ) -> Self {
        let mut pending = Self {
            record,
            stored,
            state: RequestState::Unconfirmed,
            due: Instant::now(),
            received: Instant::now(),
            polling: None,
            retry: Retry::for_event(),
            progress: EventProgress::default(),
            hold,
            is_loaded: true,
            memory_permit: watch.memory_permit(),
        };
        pending.unload();
        pending
    }

    /// A resourceVersion from when the write was admitted.
    pub(super) fn revision(&self) -> u64 {
        self.stored.as_ref().map_or(0, |stored| stored.object.revision())
    }

    pub(super) fn has_work(&self) -> bool {
        matches!(self.state, RequestState::Unconfirmed | RequestState::Confirmed)
    }

    pub(super) fn has_work_due(&self) -> bool {
        self.has_work() && self.due <= Instant::now()
    }

    pub(super) fn is_due(&self, state: RequestState) -> bool {
        self.state == state && self.due <= Instant::now()
    }

    pub(super) fn retry_now(&mut self) {
        if self.state == RequestState::Confirmed {
            self.due = Instant::now();
        }
    }

    /// Sets when to look again whether the write has been stored. The request is stored just before the write, so the
    /// first read is often too early by less than a round trip, and the second follows it at once.
    pub(super) fn poll_again(&mut self) {
        self.due = Instant::now();
        match &mut self.polling {
            Some(polling) => self.due += polling.delay(),
            None => self.polling = Some(CONFIRMATION_POLLING),
        }
    }

    /// Drops the record's objects, unless it may keep them or they could not be read again.
    pub(super) fn unload(&mut self) {
        if self.memory_permit.is_none() && self.stored.is_some() && self.record.operation().is_some() {
            self.record.unload();
            self.is_loaded = false;
        }
    }

    /// Reads the record's objects again if they were dropped. False if its UpdateRequest has been deleted.
    pub(super) async fn load(&mut self, shared: &Shared) -> Result<bool, Error> {
        if !self.is_loaded
            && let Some(stored) = &self.stored
        {
            let document = shared.cx.api.get(&Id::of(&stored.object)).await?.unwrap_or_default();
            let mut records = Record::read(&document).into_iter();
            let Some(record) = records.find(|it| it.subject == self.record.subject) else {
                return Ok(false);
            };
            self.record = record;
            self.is_loaded = true;
            self.memory_permit = shared.request_watch.memory_permit();
        }
        Ok(true)
    }

    /// The admission request of a loaded record. `None` if Kyverno asked for a run on an existing object.
    pub(super) async fn request(&self, cx: &Context) -> Result<Option<Request>, Error> {
        Ok(self.record.request(&cx.keyring.keys().await?))
    }

    pub(super) fn finish(&mut self) {
        self.state = RequestState::Finished;
        self.due = Instant::now();
        self.hold = None;
        self.memory_permit = None;
        self.record.unload();
    }

    /// Reports a failure, and either sets the time of the next attempt or gives up.
    pub(super) async fn fail(&mut self, runner: &EventRunner, policy_version: &PolicyVersion, error: &Error) {
        let cx = &runner.shared.cx;
        let is_new = self.retry.is_new(error);
        let report = || {
            if !self.progress.is_reported_by_sync(error) {
                cx.report(policy_version, self.record.phase, Some(&self.record.subject), error);
            }
        };
        let retry_after = self.retry.fail(cx, error, report);
        if !error.is_transient() {
            self.hold = None;
        }
        let Some(delay) = retry_after else {
            runner
                .status
                .show_given_up(&Arc::new(self.record.subject.clone()), &self.progress, error);
            return self.give_up(cx, &error.to_string()).await;
        };
        self.due = Instant::now() + delay;
        if is_new && !error.is_race() {
            self.set_status(cx, "Pending", &error.to_string()).await;
        }
    }

    pub(super) async fn give_up(&mut self, cx: &Context, message: &str) {
        self.set_status(cx, "Failed", message).await;
        self.finish();
        if self.stored.is_some() {
            self.due += KEEP_FAILED;
        }
    }

    async fn set_status(&self, cx: &Context, state: &str, message: &str) {
        let Some(stored) = &self.stored else { return };
        let status = json!({"state": state, "message": message});
        if let Err(error) = cx.api.patch_status(&Id::of(&stored.object), status).await {
            log(&error);
        }
    }
}

/// Deletes the UpdateRequests that are finished, in order. One that cannot be deleted holds back those after it.
pub(super) async fn delete_finished(cx: &Context, requests: &mut Vec<PendingRequest>) {
    let mut blocked_until = None;
    for mut pending in std::mem::take(requests) {
        if pending.is_due(RequestState::Finished) {
            // An UpdateRequest with several triggers is deleted by the last of them.
            pending.stored.take_if(|stored| !stored.finish_one());
            pending.state = RequestState::Deleting;
        }
        if pending.state != RequestState::Deleting {
            requests.push(pending);
            continue;
        }
        let Some(stored) = &pending.stored else { continue };
        if blocked_until.is_none() && pending.due <= Instant::now() {
            let Err(error) = discard(cx, &stored.object).await else {
                continue;
            };
            log(&error);
            pending.due = Instant::now() + pending.retry.delay(&error);
        }
        pending.due = *blocked_until.get_or_insert(pending.due);
        requests.push(pending);
    }
}

/// Sorts requests into the order of their writes, by the resourceVersion that each replaces. Attempts to replace the
/// same one go by their time.
pub(super) fn sort(requests: &mut [PendingRequest]) {
    let records = requests.iter().map(|pending| &pending.record);
    let updates: Vec<_> = records
        .filter(|it| it.replaces() > 0)
        .map(|it| (it.uid.clone(), it.replaces()))
        .collect();
    let position = |pending: &PendingRequest| match pending.record.replaces() {
        // A creation replaces nothing. It goes by when its request was stored, and before any update of its object.
        0 => {
            let of_object = updates.iter().filter(|(uid, _)| *uid == pending.record.uid);
            of_object
                .map(|(_, replaces)| replaces - 1)
                .fold(pending.revision(), u64::min)
        }
        replaces => replaces,
    };
    requests.sort_by_cached_key(|pending| (position(pending), pending.record.time.as_second()));
}
