//! What the watches have shown of workloads. Only those that follow something are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pintle_cluster::Packed;
use pintle_value::{Str, Value};

use super::follows::Follows;
use super::marks::{Marks, Method};
use super::options::{PAUSED_AT, ReloadOptions};
use super::template;
use crate::Id;
use crate::annotated::in_namespace;
use crate::id::{creation_time, slim};
use crate::queue::Key;

#[derive(Default)]
pub(super) struct Workloads {
    followers: BTreeMap<Key, Arc<Workload>>,
    /// For each CronJob and variable, the hash in the latest Job that had the variable.
    runs: BTreeMap<Id, BTreeMap<Str, (Option<Timestamp>, Str)>>,
    /// The Deployments of Reloader itself that have replicas.
    reloaders: BTreeSet<Key>,
}

pub(super) struct Workload {
    pub(super) object: Packed,
    pub(super) follows: Follows,
    /// The resourceVersion at which its spec or its annotations were first seen as they are.
    pub(super) since: u64,
    generation: i64,
    annotations: Value,
}

impl Workloads {
    pub(super) fn get(&self, id: &Id) -> Option<Arc<Workload>> {
        self.followers.get(id).cloned()
    }

    pub(super) fn names(&self) -> Vec<Key> {
        self.followers.keys().cloned().collect()
    }

    pub(super) fn following(&self, source: &Id) -> Vec<Key> {
        let neighbours = in_namespace(&self.followers, &source.namespace);
        neighbours
            .filter(|(_, it)| it.follows.interest(source).is_some())
            .map(|(id, _)| Arc::clone(id))
            .collect()
    }

    pub(super) fn has_reloader(&self) -> bool {
        !self.reloaders.is_empty()
    }

    /// What a CronJob's Jobs were started for.
    pub(super) fn runs(&self, cron_job: &Id) -> Marks {
        let latest = self.runs.get(cron_job).into_iter().flatten();
        latest
            .map(|(variable, (_, hash))| (variable.clone(), hash.clone()))
            .collect()
    }

    /// Gives the workload that needs a turn.
    pub(super) fn apply(&mut self, id: Key, object: Value, options: &ReloadOptions) -> Option<Key> {
        if is_reloader(&object) {
            self.reloaders.insert(Arc::clone(&id));
        } else {
            self.reloaders.remove(&id);
        }
        // Such a Job has its CronJob's annotations, but it is the CronJob that is run again.
        if let Some(cron_job) = cron_job_of(&object) {
            self.note_run(&cron_job, &object, options);
            return self.followers.get_key_value(&cron_job).map(|(id, _)| Arc::clone(id));
        }
        if !options.restarts(&id) {
            return None;
        }
        let follows = Follows::of(&object, options);
        if follows.is_empty() && options.annotation(object.annotations(), PAUSED_AT).is_none() {
            return self.followers.remove(&id).map(|_| id);
        }
        let (generation, annotations) = (object.generation(), object.annotations().clone());
        let since = match self.followers.get(&id) {
            Some(before) if before.generation == generation && before.annotations == annotations => before.since,
            _ => object.revision(),
        };
        let workload = Workload {
            object: Packed::new(&slim(object)),
            follows,
            since,
            generation,
            annotations,
        };
        self.followers.insert(Arc::clone(&id), Arc::new(workload));
        Some(id)
    }

    pub(super) fn remove(&mut self, id: Key) -> Option<Key> {
        self.reloaders.remove(&id);
        self.runs.remove(&id);
        self.followers.remove(&id).map(|_| id)
    }

    pub(super) fn note_run(&mut self, cron_job: &Id, job: &Value, options: &ReloadOptions) {
        let created = creation_time(job);
        for (variable, hash) in Method::of(job, options).read(job) {
            let latest = self
                .runs
                .entry(cron_job.clone())
                .or_default()
                .entry(variable)
                .or_default();
            if created >= latest.0 {
                *latest = (created, hash);
            }
        }
    }
}

fn cron_job_of(job: &Value) -> Option<Id> {
    let owner = job["metadata"]["ownerReferences"]
        .items()
        .iter()
        .find(|owner| owner["kind"] == "CronJob")?;
    (job.kind() == "Job").then(|| Id::new("batch/v1", "CronJob", job.namespace(), owner["name"].text()))
}

/// By the last part of its image's name, which a mirror keeps.
fn is_reloader(workload: &Value) -> bool {
    let runs_it = |container: &Value| {
        let image = container["image"].text().rsplit('/').next().unwrap_or_default();
        image.split([':', '@']).next() == Some("reloader")
    };
    workload.kind() == "Deployment"
        && workload["spec"]["replicas"].as_i64() != Some(0)
        && template::of(workload)["spec"]["containers"].items().iter().any(runs_it)
}
