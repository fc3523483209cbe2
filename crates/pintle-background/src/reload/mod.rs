//! Restarts workloads when the data that they follow changes, by Reloader's annotations.
//!
//! # Guarantees
//!
//! - A workload is restarted only if a source differs from its [`baseline`], which is the data that the source had when
//!   the workload was first seen or last restarted. So a first start restarts nothing, and a change that was made while
//!   no leader ran is caught.
//! - A restart leaves its [`marks`] on the workload in the same write. A change that has been marked is not acted on
//!   again, whether the mark is from an earlier leader or from Reloader.
//! - Work that must be finished survives a crash: a pause is recorded on its Deployment, and a Job is stored before it is
//!   created.
//!
//! # Assumptions
//!
//! - The resourceVersions of sources and workloads can be compared, as they can when both are in one etcd.
//! - Stored baselines may be lost. The present data then becomes the baseline.
//!
//! # Flow
//!
//! 1. A watch event queues the workloads that it concerns. No event causes a list.
//! 2. [`reconcile`] compares a workload's sources with its baseline.
//! 3. If any differ, [`restart`] asks the scheduler, writes the workload and moves the baseline. [`jobs`] does the
//!    writing for Jobs and CronJobs.

mod annotations;
mod baseline;
mod csi;
mod jobs;
mod marks;
mod options;
mod pause_period;
mod reconcile;
mod restart;
mod sources;
mod template;
mod workloads;

use std::sync::Arc;

use baseline::Baseline;
use csi::ProviderClasses;
use futures::FutureExt;
use jiff::Timestamp;
use jobs::PlannedJob;
pub use marks::holds_hash;
pub use options::{ReloadOptions, Strategy};
use parking_lot::Mutex;
use pintle_value::Str;
use serde::{Deserialize, Serialize};
use workloads::Workloads;

use crate::annotated::{ControllerQueue, SourceCache, WatchEvent, Watches};
use crate::leader::Shared;
use crate::queue::Priority;
use crate::restart::Scheduler;
use crate::retry::{log, persist};
use crate::table::Table;
use crate::{Context, Controller, Id};

pub(crate) struct Reloader<'a> {
    cx: &'a Context,
    options: &'a ReloadOptions,
    scheduler: &'a Scheduler,
    sources: &'a SourceCache,
    pub(crate) queue: ControllerQueue,
    /// The watches of workloads and of the CSI driver's kinds.
    watches: Watches,
    workloads: Mutex<Workloads>,
    classes: Mutex<ProviderClasses>,
    rows: Table<Row>,
    first_starts: Table<FirstStart>,
    /// When this leader started. It stands in for the unknown time of a change that was made before.
    started: Timestamp,
    /// When the controller first ran with the present options, under any leader.
    first_started: Timestamp,
}

/// What is stored for one workload.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Row {
    uid: Str,
    baseline: Baseline,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<PlannedJob>,
}

/// Tells the end of an outage from a first start or a wider scope, which must restart nothing.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct FirstStart {
    options_hash: Str,
    time: Timestamp,
}

impl<'a> Reloader<'a> {
    pub(crate) async fn load(shared: &'a Shared, options: &'a ReloadOptions, sources: &'a SourceCache) -> Self {
        let cx = &shared.cx;
        let watches = Watches::new(options.workload_selections());
        let is_listing_sources = sources.watches.is_listing();
        let is_listing_workloads = watches.is_listing();
        let queue = ControllerQueue::new(cx, Controller::Reload, move || {
            is_listing_sources() || is_listing_workloads()
        });
        let rows = persist(|| Table::load(cx, "reload"), log).await;
        let first_starts = persist(|| Table::load(cx, "reload-start"), log).await;
        let started = cx.api.now();
        Self {
            cx,
            options,
            scheduler: &shared.scheduler,
            sources,
            queue,
            watches,
            workloads: Mutex::default(),
            classes: Mutex::default(),
            rows,
            first_started: record_first_start(&first_starts, options, started),
            first_starts,
            started,
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        let queues = [&self.queue];
        futures::join!(
            self.watches.run(self.cx, &queues, |event| self.observe(event)),
            self.queue.run(|key| reconcile::reconcile(self, key).boxed()),
            self.rows.write_behind(),
            self.first_starts.write_behind(),
            self.scheduler.on_release(|| self.queue.wake_all()),
        );
    }

    pub(crate) fn source_changed(&self, source: &Id) {
        let followers = self.workloads.lock().following(source);
        for key in &followers {
            self.queue.add_pending(key, Priority::Urgent);
        }
    }

    /// Queues every workload that is cached or has a row.
    pub(crate) fn enqueue_all(&self) {
        let cached = self.workloads.lock().ids();
        let stored = self.rows.ids().into_iter().map(Arc::new);
        for key in cached.into_iter().chain(stored) {
            self.queue.add(&key, Priority::Bulk);
        }
    }

    fn observe(&self, event: WatchEvent) {
        let workload = match event {
            WatchEvent::Applied { id, object, .. } if id.api_version == options::CSI => {
                let class = self.classes.lock().apply(id, &object, self.cx.api.now());
                if let Some(class) = class {
                    self.source_changed(&class);
                }
                return;
            }
            WatchEvent::Deleted(id) if id.api_version == options::CSI => return self.classes.lock().remove(&id),
            WatchEvent::Applied { id, object, is_initial } => {
                self.workloads.lock().apply(id, object, is_initial, self.options)
            }
            WatchEvent::Deleted(id) => self.workloads.lock().remove(id),
            WatchEvent::Listed => return self.enqueue_all(),
        };
        if let Some(key) = workload {
            self.queue.add(&key, Priority::Urgent);
        }
    }
}

/// Gives the time of the first start with these options, and stores `now` if this is that start. The table has one row.
fn record_first_start(table: &Table<FirstStart>, options: &ReloadOptions, now: Timestamp) -> Timestamp {
    let id = Id::default();
    let options_hash = options.stored_hash();
    match table.get(&id) {
        Some(first) if first.options_hash == options_hash => first.time,
        _ => {
            table.set(
                &id,
                Some(FirstStart {
                    options_hash,
                    time: now,
                }),
            );
            now
        }
    }
}
