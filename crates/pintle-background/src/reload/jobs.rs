//! Runs a CronJob once, or a Job again.
//!
//! 1. The new Job, with its name, is stored in the workload's row.
//! 2. The Job that it replaces, if any, is deleted.
//! 3. The new Job is created unless its name is taken, and is then removed from the row.
//!
//! Every later reconcile begins with step 3, so a crash loses no Job and a retry creates no second one. There is one
//! exception: a Job that may have been created, have run and have been cleaned up since is given up, and the user is told.

use jiff::{SignedDuration, Timestamp};
use pintle_value::{Str, Value, json};
use serde::{Deserialize, Serialize};

use super::annotations::Followed;
use super::marks::Method;
use super::workloads::differs_only_in_status;
use super::{Reloader, Row};
use crate::delete::{self, Proof};
use crate::hash::short_hash;
use crate::history::{Attribution, Verb};
use crate::queue::Key;
use crate::restart::later;
use crate::{Actor, Controller, Error, Id};

/// The labels that the API server adds to a Job and to its Pod template, which are valid only for that Job.
const GENERATED_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];
/// The least time that a Job takes to start a Pod, end and be removed.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_secs(5);
/// If the old Job is still there after this long, its deletion is taken never to have reached the API server.
const DELETION_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

/// A Job that is still to be created.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PlannedJob {
    manifest: Value,
    /// The UID of the Job that it replaces, if any.
    replaces: Str,
    #[serde(rename = "planned")]
    planned_at: Timestamp,
    /// For how many seconds the Job stays once it has ended, if it is cleaned up automatically.
    #[serde(rename = "kept")]
    ttl_seconds: Option<i64>,
    trigger: Option<Id>,
    keys: Vec<Str>,
    user: Str,
    reason: Str,
    /// Whether it is certain that no attempt has created it. A new leader cannot know, so this is not stored.
    #[serde(skip)]
    is_unsent: bool,
}

impl PlannedJob {
    fn new(manifest: Value, replaces: &str, planned_at: Timestamp, attribution: Attribution) -> Self {
        let ttl_seconds = manifest["spec"]["ttlSecondsAfterFinished"].as_i64();
        Self {
            manifest,
            replaces: replaces.into(),
            planned_at,
            ttl_seconds,
            trigger: attribution.trigger,
            keys: attribution.keys,
            user: attribution.user,
            reason: attribution.reason,
            is_unsent: true,
        }
    }

    fn attribution(&self) -> Attribution {
        Attribution {
            trigger: self.trigger.clone(),
            keys: self.keys.clone(),
            user: self.user.clone(),
            reason: self.reason.clone(),
            ..Attribution::new(Actor::Controller(Controller::Reload))
        }
    }

    fn may_have_run(&self, now: Timestamp) -> bool {
        let earliest_end = later(self.planned_at, SHORTEST_LIFE);
        let may_be_gone = |ttl| now >= later(earliest_end, SignedDuration::from_secs(ttl));
        !self.is_unsent && self.ttl_seconds.is_some_and(may_be_gone)
    }
}

/// Creates the Jobs of one workload, which is a Job or a CronJob.
pub(super) struct Jobs<'a> {
    reloader: &'a Reloader<'a>,
    key: &'a Key,
}

impl<'a> Jobs<'a> {
    pub(super) fn new(reloader: &'a Reloader<'a>, key: &'a Key) -> Self {
        Self { reloader, key }
    }

    /// `marked` is the CronJob with its new marks. `row` has the new baseline, which is stored together with the Job.
    pub(super) async fn run_cron_job(&self, marked: &Value, row: Row, attribution: Attribution) -> Result<(), Error> {
        let api = &self.reloader.cx.api;
        let job = job_from_cron_job(marked, api.now());
        // A planned Job is created whatever becomes of its CronJob, so one that would be refused must not be planned.
        api.dry_run(true).create(&job).await?;

        let mut planned = PlannedJob::new(job, "", api.now(), attribution);
        let history_limits = ["successfulJobsHistoryLimit", "failedJobsHistoryLimit"];
        if history_limits
            .iter()
            .any(|limit| marked["spec"][*limit].as_i64() == Some(0))
        {
            planned.ttl_seconds = Some(0);
        }
        self.reloader.rows.set(
            self.key,
            Some(Row {
                job: Some(planned),
                ..row
            }),
        );
        self.finish().await
    }

    /// Deletes the Job `cached`, unless it has changed since, and creates `marked` in its place.
    pub(super) async fn replace(&self, cached: &Value, marked: &Value, attribution: Attribution) -> Result<(), Error> {
        let cx = self.reloader.cx;
        let manifest = without_last_run(marked.clone());
        cx.api.check_recreation(&manifest).await?;
        let live = match delete::read(&cx.api, self.key).await?.transpose() {
            Some(live) if differs_only_in_status(&live, cached) => live,
            _ => return Err(Error::Stale(self.key.to_string())),
        };
        self.set_planned(Some(PlannedJob::new(
            manifest,
            live.uid(),
            cx.api.now(),
            attribution.clone(),
        )));
        self.reloader
            .rows
            .save()
            .await
            .inspect_err(|_| self.set_planned(None))?;
        match delete::delete(cx, Proof::by_planned_job(&live, attribution), Some("Background")).await {
            Ok(true) => self.finish().await,
            // The API server may have deleted the Job all the same, so the plan stays.
            Err(error) if error.is(pintle_cluster::Error::is_transient) => Err(error),
            // We did not delete it. If somebody else has, it must stay deleted.
            not_deleted => {
                self.set_planned(None);
                not_deleted.map(drop)
            }
        }
    }

    /// Creates the Job that is planned for the workload, if there is one.
    pub(super) async fn finish(&self) -> Result<(), Error> {
        let Reloader { cx, rows, queue, .. } = self.reloader;
        let Some(planned) = rows.get(self.key).and_then(|row| row.job) else {
            return Ok(());
        };
        let id = Id::of(&planned.manifest);
        let now = cx.api.now();
        rows.save().await?;
        match cx.api.get(&id).await? {
            Some(old) if old.uid() == planned.replaces && old.is_terminating() => {
                return Err(Error::Stale(id.to_string()));
            }
            Some(old) if old.uid() == planned.replaces && now < later(planned.planned_at, DELETION_TIMEOUT) => {
                queue.add_after(self.key, DELETION_TIMEOUT.unsigned_abs());
                return Ok(());
            }
            Some(new) => self.carry_over_baseline(&planned, &new),
            None if planned.may_have_run(now) => {
                let reason = "it may have been run again and cleaned up already, so it is not run once more".into();
                cx.history_writer().record(
                    Verb::Released,
                    &id.object(),
                    Attribution {
                        reason,
                        ..planned.attribution()
                    },
                );
            }
            None => self.create(planned).await?,
        }
        self.set_planned(None);
        rows.save().await
    }

    /// Whether we have created the Job again, and the watch has not shown the new one yet.
    pub(super) async fn is_ahead_of_cache(&self, cached: &Value) -> Result<bool, Error> {
        let Reloader { cx, rows, options, .. } = self.reloader;
        if self.key.kind != "Job" || !options.covers(self.key) {
            return Ok(false);
        }
        let Some(row) = rows.get(self.key).filter(|row| row.uid != cached.uid()) else {
            return Ok(false);
        };
        let live = cx.api.get(self.key).await?;
        Ok(live.is_some_and(|job| job.uid() == row.uid && !Followed::of(&job, options).is_empty()))
    }

    async fn create(&self, planned: PlannedJob) -> Result<(), Error> {
        let Reloader {
            cx,
            queue,
            workloads,
            options,
            ..
        } = self.reloader;
        let is_namespace_gone = |error: &pintle_cluster::Error| {
            error.is_namespace_terminating() || (error.is_not_found() && !error.is_not_served())
        };
        cx.pauses().check(&queue.actor)?;
        match cx.api.create(&planned.manifest).await {
            Ok(job) if self.key.kind == "Job" => {
                self.carry_over_baseline(&planned, &job);
                cx.history_writer().record(Verb::Restarted, &job, planned.attribution());
            }
            Ok(job) => {
                workloads.lock().record_job(self.key, &job, options);
                let mut cron_job = self.key.object();
                cron_job.set(&["metadata", "uid"], &job["metadata"]["ownerReferences"][0]["uid"]);
                cx.history_writer()
                    .record(Verb::Restarted, &cron_job, planned.attribution());
            }
            Err(error) if error.is(is_namespace_gone) => {}
            Err(error) => {
                if error.is_transient() {
                    self.set_planned(Some(PlannedJob {
                        is_unsent: false,
                        ..planned
                    }));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// The Job that we created keeps the baseline of the one before, so that a change since it was planned is not lost.
    fn carry_over_baseline(&self, planned: &PlannedJob, job: &Value) {
        let method = Method::of(job, self.reloader.options);
        if self.key.kind == "Job" && method.read(job) == method.read(&planned.manifest) {
            self.update_row(|row| Row {
                uid: job.uid().into(),
                ..row
            });
        }
    }

    fn set_planned(&self, job: Option<PlannedJob>) {
        self.update_row(|row| Row { job, ..row });
    }

    fn update_row(&self, update: impl FnOnce(Row) -> Row) {
        let rows = &self.reloader.rows;
        rows.set(self.key, rows.get(self.key).map(update));
    }
}

/// The Job that `kubectl create job --from=cronjob/NAME` would make, with a name of at most 63 characters.
fn job_from_cron_job(cron_job: &Value, now: Timestamp) -> Value {
    let template = &cron_job["spec"]["jobTemplate"];
    let suffix = short_hash::<5>(&format!("{} {now}", cron_job.uid()));
    let name = format!("{:.52}-{suffix}", cron_job.name());
    let owner = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "name": cron_job.name(), "uid": cron_job.uid(), "controller": true,
    });
    let mut job = Id::new("batch/v1", "Job", cron_job.namespace(), &name).object();
    job.set(&["metadata", "labels"], template.labels());
    job.set(&["metadata", "annotations"], template.annotations());
    job.set(
        &["metadata", "annotations", "cronjob.kubernetes.io/instantiate"],
        "manual",
    );
    job.set(&["metadata", "ownerReferences"], Value::array([owner]));
    job.set(&["spec"], &template["spec"]);
    job
}

/// The Job without the fields that belong to its last run.
fn without_last_run(mut job: Value) -> Value {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planned_job_keeps_its_stored_names() {
        let stored = json!({
            "manifest": {"kind": "Job"}, "replaces": "1", "planned": "2026-03-01T10:00:00Z", "kept": 30,
            "trigger": Value::Null, "keys": ["data.key"], "user": "kubectl", "reason": "it changed",
        });
        let planned: PlannedJob = json::from_value(&stored).unwrap();
        assert_eq!(json::to_value(&planned).unwrap(), stored);
    }
}
