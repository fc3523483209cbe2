//! Stores the background work that an admission request calls for, as UpdateRequests, before the request is answered.
//!
//! # Guarantees
//!
//! - A request that the API server repeats gives one UpdateRequest, and a Secret in it is encrypted.
//! - No request is refused, or delayed by more than two seconds, because its work cannot be stored. The client then gets a
//!   warning, and the work is retried from memory.
//!
//! # Assumptions
//!
//! The request may still be refused after we have answered, so `events` confirms the write before it acts.

mod changes;
mod document;
mod select;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use changes::Changes;
pub(crate) use document::{
    NOT_STORED, Record, RequestKind, is_withheld, selection, selection_for, selection_for_generation,
};
use futures::future::join_all;
use jiff::SignedDuration;
use pintle_engine::{AdmissionOptions, Request, Rules, World};
use pintle_policy::PolicySet;
use pintle_policy::permissions::TTL_LABEL;
use select::Draft;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::id::creation_time;
use crate::retry::{log, persist};
use crate::{Context, Error, Handover, Id, Notice};

/// How long a request is held up for its record.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many records may wait to be tried again, and for how long.
const MAX_RETRIES: usize = 1_000;
const RETRY_FOR: Duration = Duration::from_secs(900);
/// A stored request of the same name that is older than this may be given up before this write confirms it. A second one
/// is then stored under another name.
const STALE: SignedDuration = SignedDuration::from_secs(20);

/// Clones share their queue of retries.
#[derive(Clone)]
pub struct Recorder {
    cx: Context,
    retries: Arc<Semaphore>,
    handover: Handover,
}

/// The work that one request calls for.
#[derive(Debug)]
pub struct PendingRecords {
    request: Request,
    drafts: Vec<Draft>,
}

impl Recorder {
    /// `cx` is the admission role's.
    pub fn new(cx: Context, handover: Handover) -> Self {
        Self {
            cx: cx.for_role("admission"),
            retries: Arc::new(Semaphore::new(MAX_RETRIES)),
            handover,
        }
    }

    /// Must be called in the validating phase, for a request that `policies` allow. If the request calls for work, this
    /// also evaluates the other policies, which may wait for `world`, and gives `None` if one of them refuses it.
    pub fn select(&self, policies: &PolicySet, request: &Request, world: &dyn World) -> Option<PendingRecords> {
        if select::is_dry_run(request) {
            return None;
        }
        let options = &self.cx.options;
        let own = request.username() == options.username;
        if !own {
            self.handover.expect_write(|| Id::of_request(request));
        }
        let drafts = select::drafts(policies, request, own, world);
        if drafts.is_empty() {
            return None;
        }
        let admission_options = AdmissionOptions {
            rules: Rules::Urgent,
            background_user: Some(&options.username),
            ignore_errors: options.ignore_errors,
            ..AdmissionOptions::default()
        };
        let all = self.cx.api.cluster.policies().current();
        if select::is_refused(&all, policies, request, &admission_options, world) {
            return None;
        }
        Some(PendingRecords {
            request: request.clone(),
            drafts,
        })
    }

    /// Returns within two seconds, with a warning for the client if some of the work is not stored yet.
    pub async fn record(&self, PendingRecords { request, drafts }: PendingRecords) -> Option<String> {
        let attempts = join_all(
            drafts
                .iter()
                .map(|draft| timeout(STORE_TIMEOUT, self.store(draft, &request))),
        )
        .await;
        let mut warning = None;
        for (draft, attempt) in drafts.into_iter().zip(attempts) {
            let cause = match attempt {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the API server is slow to answer".into(),
            };
            let outcome = if self.retry(draft, request.clone()) {
                "is delayed"
            } else {
                "was dropped"
            };
            tracing::warn!(object = %Id::of_request(&request), cause, "background work {outcome}");
            warning = Some(format!("background work for this request {outcome}: {cause}"));
        }
        warning
    }

    /// Says whether there was room in the queue.
    fn retry(&self, draft: Draft, request: Request) -> bool {
        let memory = self
            .cx
            .api
            .cluster
            .options()
            .budget
            .queues
            .reserve(request.review().footprint());
        let slot = Arc::clone(&self.retries).try_acquire_owned().ok().zip(memory);
        self.cx.notify(Notice::Unrecorded { lost: slot.is_none() });
        let Some(slot) = slot else { return false };
        let recorder = self.clone();
        tokio::spawn(async move {
            if timeout(RETRY_FOR, persist(|| recorder.store(&draft, &request), log))
                .await
                .is_err()
            {
                recorder.cx.notify(Notice::Unrecorded { lost: true });
            }
            drop(slot);
        });
        true
    }

    async fn store(&self, draft: &Draft, request: &Request) -> Result<(), Error> {
        let Context {
            api, options, keyring, ..
        } = &self.cx;
        let keys = keyring.keys().await?;
        let record = draft.finish(request, &keys, api.now());
        if !draft.must_be_stored() && self.handover.hint(&record) {
            return Ok(());
        }
        let mut document = record.document(&options.namespace);
        if let Some(ttl) = &api.cluster.config().update_request_ttl {
            document.set(&["metadata", "labels", TTL_LABEL], ttl);
        }
        let mut created = api.create(&document).await;
        if created.as_ref().is_err_and(Error::is_race) {
            let stored = api.get(&Id::of(&document)).await?.unwrap_or_default();
            if creation_time(&stored).is_some_and(|since| api.now().duration_since(since) < STALE) {
                return Ok(());
            }
            document.set(
                &["metadata", "name"],
                format!("ur-{}", keys.sign(&["again", &record.name, request.uid()])),
            );
            created = api.create(&document).await;
        }
        match created {
            Err(error) if !error.is_race() => Err(error),
            _ => Ok(()),
        }
    }
}
