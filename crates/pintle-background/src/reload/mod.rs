//! Restarts workloads when the data that they follow changes, by Reloader's annotations.
//!
//! # Guarantees
//!
//! - A workload is restarted only if a source differs from its [`baseline`], which is the data that the source had when
//!   the workload was first seen or last restarted. So neither a first start nor a new workload restarts anything, and a
//!   change made while no leader ran is caught.
//! - A restart leaves its [`marks`] in the same write. A change whose mark is there is not acted on again, whether the
//!   mark is from a dead leader or from Reloader.
//! - Nothing that must be finished is only in memory: a pause is on its Deployment, and a Job is stored before it is made.
//!
//! # Flow
//!
//! 1. A watch event queues the workloads that it concerns. No event causes a list.
//! 2. `reconcile` compares a workload's sources with its baseline, and asks the scheduler whether it may restart now.
//! 3. It writes the workload, or leaves that to `jobs`, and then moves the baseline.

mod baseline;
mod csi;
mod follows;
mod jobs;
mod marks;
mod options;
mod pause_period;
mod reconcile;
mod restart;
mod template;
mod workloads;

use std::sync::Arc;

use baseline::Baseline;
use csi::Classes;
use futures::FutureExt;
use jiff::Timestamp;
use jobs::PlannedJob;
pub use marks::holds_hash;
pub use options::{ReloadOptions, Strategy};
use parking_lot::Mutex;
use pintle_value::Str;
use serde::{Deserialize, Serialize};
use workloads::Workloads;

use crate::annotated::{Seen, Sources, Watches, Work};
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
    sources: &'a Sources,
    pub(crate) work: Work,
    watches: Watches,
    workloads: Mutex<Workloads>,
    classes: Mutex<Classes>,
    rows: Table<Row>,
    /// Stands in for the time of a change that was made earlier.
    started: Timestamp,
}

/// What is stored for one workload.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Row {
    uid: Str,
    baseline: Baseline,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<PlannedJob>,
}

impl<'a> Reloader<'a> {
    pub(crate) async fn load(shared: &'a Shared, options: &'a ReloadOptions, sources: &'a Sources) -> Self {
        let (cx, watches) = (&shared.cx, Watches::new(options.own_selections()));
        let (lists_sources, lists_workloads) = (sources.watches.is_listing(), watches.is_listing());
        Self {
            cx,
            options,
            scheduler: &shared.scheduler,
            sources,
            work: Work::new(cx, Controller::Reload, move || lists_sources() || lists_workloads()),
            watches,
            workloads: Mutex::default(),
            classes: Mutex::default(),
            rows: persist(|| Table::load(cx, "reload"), log).await,
            started: cx.api.now(),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        let works = [&self.work];
        futures::join!(
            self.watches.run(self.cx, &works, |seen| self.observe(seen)),
            self.work.run(|key| self.reconcile(key).boxed()),
            self.rows.write_behind(),
            self.scheduler.on_release(|| self.work.hasten()),
        );
    }

    pub(crate) fn source_changed(&self, source: &Id) {
        let following = self.workloads.lock().following(source);
        following.iter().for_each(|key| self.work.expect(key, Priority::Urgent));
    }

    pub(crate) fn check_all(&self) {
        let watched = self.workloads.lock().names();
        for key in watched.into_iter().chain(self.rows.ids().into_iter().map(Arc::new)) {
            self.work.add(&key, Priority::Bulk);
        }
    }

    fn observe(&self, seen: Seen) {
        let workload = match seen {
            Seen::Applied { id, object, .. } if id.api_version == options::CSI => {
                let class = self.classes.lock().apply(id, &object, self.cx.api.now());
                return class.iter().for_each(|class| self.source_changed(class));
            }
            Seen::Deleted(id) if id.api_version == options::CSI => return self.classes.lock().remove(&id),
            Seen::Applied { id, object, .. } => self.workloads.lock().apply(id, object, self.options),
            Seen::Deleted(id) => self.workloads.lock().remove(id),
            Seen::Listed => return self.check_all(),
        };
        workload.iter().for_each(|key| self.work.add(key, Priority::Urgent));
    }
}
