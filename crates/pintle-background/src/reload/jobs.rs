//! Runs a CronJob once, or a Job again.
//!
//! 1. The new Job, with its name, is stored in the workload's row.
//! 2. A Job that it replaces is deleted.
//! 3. It is created unless the name is taken, and then leaves the row.
//!
//! Any later turn takes up step 3. So a crash loses no Job, and a retry makes no second one. The exception is a Job that
//! may have been created, have run and have been cleaned up since: that one is given up, and the user is told.

use jiff::{SignedDuration, Timestamp};
use pintle_value::{Str, Value, json};
use serde::{Deserialize, Serialize};

use super::follows::Follows;
use super::marks::Method;
use super::reconcile::is_same;
use super::{Reloader, Row};
use crate::delete::{self, Proof};
use crate::history::{Attribution, Verb};
use crate::plan::short_hash;
use crate::queue::Key;
use crate::restart::later;
use crate::{Error, Id};

/// What the API server adds to a Job and to its Pod template, for that one Job.
const GENERATED_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];
/// The least that a Job takes to start a Pod, end and be removed.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_secs(5);
/// After this, a deletion that has not shown is taken never to have reached the server.
const DELETION_TIME: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PlannedJob {
    manifest: Value,
    /// The UID of the Job that it replaces, if any.
    replaces: Str,
    planned: Timestamp,
    /// For how many seconds the Job stays once it has ended, if it is cleaned up by itself.
    kept: Option<i64>,
    trigger: Option<Id>,
    keys: Vec<Str>,
    user: Str,
    reason: Str,
    /// Whether it is certain that no attempt has created it. A new leader cannot know.
    #[serde(skip)]
    is_unsent: bool,
}

impl Reloader<'_> {
    /// `row` has the new baseline, which is stored together with the Job.
    pub(super) async fn run_cron_job(
        &self,
        key: &Key,
        marked: &Value,
        row: Row,
        attribution: Attribution,
    ) -> Result<(), Error> {
        let (spec, now) = (&marked["spec"], self.cx.api.now());
        let name = format!(
            "{:.52}-{}",
            marked.name(),
            short_hash::<5>(&format!("{} {now}", marked.uid()))
        );
        let mut job = Id::new("batch/v1", "Job", &key.namespace, &name).object();
        for map in ["labels", "annotations"] {
            job.set(&["metadata", map], &spec["jobTemplate"]["metadata"][map]);
        }
        job.set(
            &["metadata", "annotations", "cronjob.kubernetes.io/instantiate"],
            "manual",
        );
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": key.name, "uid": row.uid, "controller": true});
        job.set(&["metadata", "ownerReferences"], Value::array([owner]));
        job.set(&["spec"], &spec["jobTemplate"]["spec"]);
        // Once it is planned it is owed, whatever becomes of the CronJob, so a Job that would be refused is not planned.
        self.cx.api.dry_run(true).create(&job).await?;

        let mut planned = PlannedJob::new(job, "", now, attribution);
        if ["successfulJobsHistoryLimit", "failedJobsHistoryLimit"]
            .iter()
            .any(|key| spec[*key].as_i64() == Some(0))
        {
            planned.kept = Some(0);
        }
        self.rows.set(
            key,
            Some(Row {
                job: Some(planned),
                ..row
            }),
        );
        self.finish_job(key).await
    }

    pub(super) async fn replace_job(
        &self,
        key: &Key,
        judged: &Value,
        marked: &Value,
        attribution: Attribution,
    ) -> Result<(), Error> {
        let manifest = successor(marked.clone());
        self.cx.api.check_recreation(&manifest).await?;
        let live = delete::read(&self.cx.api, key).await?.transpose();
        let live = live
            .filter(|live| is_same(live, judged))
            .ok_or_else(|| Error::Stale(key.to_string()))?;
        self.plan_job(
            key,
            Some(PlannedJob::new(
                manifest,
                live.uid(),
                self.cx.api.now(),
                attribution.clone(),
            )),
        );
        self.rows.save().await.inspect_err(|_| self.plan_job(key, None))?;
        match delete::delete(self.cx, Proof::by_label(&live, attribution), Some("Background")).await {
            Ok(true) => self.finish_job(key).await,
            // The deletion may have been stored all the same.
            Err(error) if error.is(pintle_cluster::Error::is_transient) => Err(error),
            // A Job that somebody else deletes stays deleted.
            refused => {
                self.plan_job(key, None);
                refused.map(drop)
            }
        }
    }

    /// Creates the Job that is planned for a workload, if there is one.
    pub(super) async fn finish_job(&self, key: &Key) -> Result<(), Error> {
        let Some(planned) = self.rows.get(key).and_then(|row| row.job) else {
            return Ok(());
        };
        let (id, now) = (Id::of(&planned.manifest), self.cx.api.now());
        self.rows.save().await?;
        match self.cx.api.get(&id).await? {
            Some(old) if old.uid() == planned.replaces && old.is_terminating() => {
                return Err(Error::Stale(id.to_string()));
            }
            Some(old) if old.uid() == planned.replaces && now < later(planned.planned, DELETION_TIME) => {
                self.work.add_after(key, DELETION_TIME.unsigned_abs());
                return Ok(());
            }
            Some(new) => self.hand_on_baseline(key, &planned, &new),
            None if planned.may_have_run(now) => {
                let reason = "it may have been run again and cleaned up already, so it is not run once more".into();
                self.cx.record(
                    Verb::Released,
                    &id.object(),
                    Attribution {
                        reason,
                        ..self.attribution_of(&planned)
                    },
                );
            }
            None => self.create_job(key, planned).await?,
        }
        self.plan_job(key, None);
        self.rows.save().await
    }

    async fn create_job(&self, key: &Key, planned: PlannedJob) -> Result<(), Error> {
        self.cx.check_pause(&self.work.actor)?;
        match self.cx.api.create(&planned.manifest).await {
            Ok(job) if key.kind == "Job" => {
                self.hand_on_baseline(key, &planned, &job);
                self.cx.record(Verb::Restarted, &job, self.attribution_of(&planned));
            }
            Ok(job) => {
                self.workloads.lock().note_run(key, &job, self.options);
                let mut cron_job = key.object();
                cron_job.set(&["metadata", "uid"], &job["metadata"]["ownerReferences"][0]["uid"]);
                self.cx
                    .record(Verb::Restarted, &cron_job, self.attribution_of(&planned));
            }
            Err(error) if error.is(|it| it.is_namespace_terminating() || it.is_not_found() && !it.is_not_served()) => {}
            Err(error) => {
                if error.is_transient() {
                    self.plan_job(
                        key,
                        Some(PlannedJob {
                            is_unsent: false,
                            ..planned
                        }),
                    );
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// The Job that we made is the same workload as the one before, so that a change since it was planned is not lost.
    fn hand_on_baseline(&self, key: &Key, planned: &PlannedJob, job: &Value) {
        let method = Method::of(job, self.options);
        if key.kind == "Job" && method.read(job) == method.read(&planned.manifest) {
            self.rows.set(
                key,
                self.rows.get(key).map(|row| Row {
                    uid: job.uid().into(),
                    ..row
                }),
            );
        }
    }

    /// Whether the watch has yet to show a Job that we have made again.
    pub(super) async fn is_ahead_of_watch(&self, key: &Key, shown: &Value) -> Result<bool, Error> {
        match self.rows.get(key) {
            Some(row) if key.kind == "Job" && self.options.restarts(key) && row.uid != shown.uid() => {
                let is_followed = |job: &Value| job.uid() == row.uid && !Follows::of(job, self.options).is_empty();
                Ok(self.cx.api.get(key).await?.is_some_and(|job| is_followed(&job)))
            }
            _ => Ok(false),
        }
    }

    fn plan_job(&self, key: &Key, job: Option<PlannedJob>) {
        self.rows.set(key, self.rows.get(key).map(|row| Row { job, ..row }));
    }

    fn attribution_of(&self, planned: &PlannedJob) -> Attribution {
        let PlannedJob {
            trigger,
            keys,
            user,
            reason,
            ..
        } = planned.clone();
        Attribution {
            trigger,
            keys,
            user,
            reason,
            ..Attribution::new(self.work.actor.clone())
        }
    }
}

impl PlannedJob {
    fn new(manifest: Value, replaces: &str, planned: Timestamp, attribution: Attribution) -> Self {
        let Attribution {
            trigger,
            keys,
            user,
            reason,
            ..
        } = attribution;
        let kept = manifest["spec"]["ttlSecondsAfterFinished"].as_i64();
        Self {
            manifest,
            replaces: replaces.into(),
            planned,
            kept,
            trigger,
            keys,
            user,
            reason,
            is_unsent: true,
        }
    }

    fn may_have_run(&self, now: Timestamp) -> bool {
        let is_over = |kept| now >= later(later(self.planned, SHORTEST_LIFE), SignedDuration::from_secs(kept));
        !self.is_unsent && self.kept.is_some_and(is_over)
    }
}

/// The Job without what belongs to its last run.
fn successor(mut job: Value) -> Value {
    job.unset_server_metadata();
    job.unset(&["status"]);
    if job["spec"]["manualSelector"] != Value::Bool(true) {
        job.unset(&["spec", "selector"]);
        for label in GENERATED_LABELS {
            job.unset(&["metadata", "labels", label]);
            job.unset(&["spec", "template", "metadata", "labels", label]);
        }
    }
    job
}
