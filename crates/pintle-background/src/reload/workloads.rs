//! The cache of workloads. Only those that follow a source, or that are paused for one, are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pintle_cluster::SerializedObject;
use pintle_value::{Str, Value};

use super::annotations::Followed;
use super::marks::{Marks, Method};
use super::options::{PAUSED_AT, ReloadOptions};
use super::template;
use crate::Id;
use crate::annotated::in_namespace;
use crate::id::{creation_time, slim};
use crate::queue::Key;

#[derive(Default)]
pub(super) struct Workloads {
    cached: BTreeMap<Key, Arc<Workload>>,
    /// For each CronJob and variable, the creation time and the hash of the latest Job that had the variable.
    job_marks: BTreeMap<Id, BTreeMap<Str, (Option<Timestamp>, Str)>>,
    /// The Deployments of Reloader itself that have replicas.
    reloaders: BTreeSet<Key>,
}

pub(super) struct Workload {
    pub(super) object: SerializedObject,
    pub(super) followed: Followed,
    /// The resourceVersion at which its spec and annotations were first seen as they are now.
    pub(super) spec_revision: u64,
    /// The same for its Pod template and a Rollout's `restartAt`, which are what replaces Pods.
    pub(super) template_revision: u64,
    /// When a client last wrote it, if the initial list had it as it is now and its `managedFields` show the time.
    pub(super) written_before_start: Option<Timestamp>,
    generation: i64,
    annotations: Value,
}

impl Workloads {
    pub(super) fn get(&self, id: &Id) -> Option<Arc<Workload>> {
        self.cached.get(id).cloned()
    }

    pub(super) fn ids(&self) -> Vec<Key> {
        self.cached.keys().cloned().collect()
    }

    pub(super) fn following(&self, source: &Id) -> Vec<Key> {
        in_namespace(&self.cached, &source.namespace)
            .filter(|(_, workload)| workload.followed.interest(source).is_some())
            .map(|(id, _)| Arc::clone(id))
            .collect()
    }

    pub(super) fn has_reloader(&self) -> bool {
        !self.reloaders.is_empty()
    }

    /// A CronJob is never written, so its marks are on the Jobs that were started for it.
    pub(super) fn marks_of_jobs(&self, cron_job: &Id) -> Marks {
        let latest = self.job_marks.get(cron_job).into_iter().flatten();
        latest
            .map(|(variable, (_, hash))| (variable.clone(), hash.clone()))
            .collect()
    }

    /// Takes in a watch event, and gives the workload that needs to be reconciled.
    pub(super) fn apply(&mut self, id: Key, object: Value, is_initial: bool, options: &ReloadOptions) -> Option<Key> {
        if is_reloader(&object) {
            self.reloaders.insert(Arc::clone(&id));
        } else {
            self.reloaders.remove(&id);
        }
        // Such a Job may have Reloader's annotations too, but only its CronJob is run again.
        if let Some(cron_job) = owning_cron_job(&object) {
            self.record_job(&cron_job, &object, options);
            return self.cached.get_key_value(&cron_job).map(|(id, _)| Arc::clone(id));
        }
        if !options.covers(&id) {
            return None;
        }
        let followed = Followed::of(&object, options);
        if followed.is_empty() && options.annotation(object.annotations(), PAUSED_AT).is_none() {
            return self.cached.remove(&id).map(|_| id);
        }
        let generation = object.generation();
        let annotations = object.annotations().clone();
        let (spec_revision, written_before_start) = match self.cached.get(&id) {
            Some(before) if before.generation == generation && before.annotations == annotations => {
                (before.spec_revision, before.written_before_start)
            }
            _ if is_initial => (object.revision(), last_written(&object)),
            _ => (object.revision(), None),
        };
        let template_revision = match self.cached.get(&id) {
            Some(before) if before.generation == generation || has_same_pods(&before.object.unpack(), &object) => {
                before.template_revision
            }
            _ => object.revision(),
        };
        let object = SerializedObject::new(&slim(object));
        let workload = Workload {
            object,
            followed,
            spec_revision,
            template_revision,
            written_before_start,
            generation,
            annotations,
        };
        self.cached.insert(Arc::clone(&id), Arc::new(workload));
        Some(id)
    }

    /// Gives the id back if the workload was cached.
    pub(super) fn remove(&mut self, id: Key) -> Option<Key> {
        self.reloaders.remove(&id);
        self.job_marks.remove(&id);
        self.cached.remove(&id).map(|_| id)
    }

    pub(super) fn record_job(&mut self, cron_job: &Id, job: &Value, options: &ReloadOptions) {
        let created = creation_time(job);
        for (variable, hash) in Method::of(job, options).read(job) {
            let marks = self.job_marks.entry(cron_job.clone()).or_default();
            let latest = marks.entry(variable).or_default();
            if created >= latest.0 {
                *latest = (created, hash);
            }
        }
    }
}

/// Whether two states of a workload have the same UID, spec and annotations, which is all that a restart depends on.
pub(super) fn differs_only_in_status(left: &Value, right: &Value) -> bool {
    left.uid() == right.uid() && left.generation() == right.generation() && left.annotations() == right.annotations()
}

fn has_same_pods(left: &Value, right: &Value) -> bool {
    template::of(left) == template::of(right) && left["spec"]["restartAt"] == right["spec"]["restartAt"]
}

/// The time of the last write, apart from writes to the `status` and `scale` subresources.
fn last_written(workload: &Value) -> Option<Timestamp> {
    let entries = workload["metadata"]["managedFields"].items().iter();
    entries
        .filter(|entry| entry["subresource"].is_null())
        .filter_map(|entry| entry["time"].text().parse().ok())
        .max()
}

fn owning_cron_job(job: &Value) -> Option<Id> {
    if job.kind() != "Job" {
        return None;
    }
    let owner = job["metadata"]["ownerReferences"]
        .items()
        .iter()
        .find(|owner| owner["kind"] == "CronJob")?;
    Some(Id::new("batch/v1", "CronJob", job.namespace(), owner["name"].text()))
}

/// Reloader is recognized by the last part of its image's name, which stays the same in a mirror.
fn is_reloader(workload: &Value) -> bool {
    let runs_reloader = |container: &Value| {
        let image = container["image"].text().rsplit('/').next().unwrap_or_default();
        image.split([':', '@']).next() == Some("reloader")
    };
    workload.kind() == "Deployment"
        && workload["spec"]["replicas"].as_i64() != Some(0)
        && template::of(workload)["spec"]["containers"]
            .items()
            .iter()
            .any(runs_reloader)
}
