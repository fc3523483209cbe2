//! Reconciles one workload: finds the sources that have changed under it, and has it restarted for them.

use std::sync::Arc;
use std::time::Duration;

use pintle_engine::MASK;
use pintle_value::Value;

use super::baseline::Observed;
use super::jobs::Jobs;
use super::marks::{self, Method};
use super::restart::DueRestart;
use super::sources::{self, Source};
use super::workloads::{Workload, differs_only_in_status};
use super::{Reloader, Row, pause_period};
use crate::annotated::Reconciled;
use crate::id::slim;
use crate::queue::Key;
use crate::status::Problem;
use crate::sync::decide::{Action, Difference, Facts, Live, Owner, Write, decide};
use crate::{Error, Id};

/// How often a write is tried in one reconcile while the workload's status keeps changing.
const ATTEMPTS: usize = 3;
/// Reloader does not notice every kind of restart that another controller has made, so it gets time to go first.
const HEAD_START: Duration = Duration::from_secs(2);
/// The head start when a Deployment of Reloader is known to run. Reloader makes only five calls a second.
const HEAD_START_IF_RUNNING: Duration = Duration::from_secs(60);
/// The length of a SHA-1 in hexadecimal.
const HASH_LENGTH: usize = 40;

pub(super) async fn reconcile(reloader: &Reloader<'_>, key: Key) -> Result<Reconciled, Error> {
    reconcile_workload(reloader, &key).await.map_err(without_hashes)
}

async fn reconcile_workload(reloader: &Reloader<'_>, key: &Key) -> Result<Reconciled, Error> {
    let jobs = Jobs::new(reloader, key);
    jobs.finish().await?;
    if !has_listed(reloader, key) {
        return Ok(Reconciled::default());
    }
    let workload = reloader.workloads.lock().get(key);
    let mut object = workload
        .as_ref()
        .map(|workload| workload.object.unpack())
        .unwrap_or_default();
    if jobs.is_ahead_of_cache(&object).await? {
        return Ok(Reconciled::managed());
    }
    let Some(workload) = workload else {
        // The row stays for as long as it holds a Job that is still to be created.
        if reloader.rows.get(key).is_some_and(|row| row.job.is_none()) {
            reloader.rows.set(key, None);
        }
        return Ok(Reconciled::default());
    };
    for _ in 0..ATTEMPTS {
        match converge(reloader, key, &workload, &object).await {
            Ok(requeue_after) => {
                let error = workload.followed.error.clone().map(Error::Annotation);
                let problem = error.map(|error| Problem::of(Arc::clone(key), &error));
                return Ok(Reconciled {
                    is_managed: true,
                    problem,
                    requeue_after,
                });
            }
            Err(error) if error.is(pintle_cluster::Error::is_conflict) => {}
            Err(error) => return Err(error),
        }
        // After a change of anything but the status, the watch event brings another reconcile.
        match reloader.cx.api.get(key).await? {
            Some(live) if differs_only_in_status(&live, &object) => object = slim(live),
            _ => break,
        }
    }
    Err(Error::Stale(key.to_string()))
}

/// Until the initial lists have ended, a source or a Job would be taken for deleted.
fn has_listed(reloader: &Reloader<'_>, key: &Id) -> bool {
    let any = |kind: &str| Id::new("", kind, &key.namespace, "");
    reloader
        .options
        .source_kinds()
        .all(|source| reloader.sources.watches.has_listed(&any(source.kind)))
        && reloader.watches.has_listed(key)
        && (key.kind != "CronJob" || reloader.watches.has_listed(&any("Job")))
}

/// Restarts the workload or ends its pause, if either is due. Gives the delay before the next reconcile.
async fn converge(
    reloader: &Reloader<'_>,
    key: &Key,
    workload: &Workload,
    object: &Value,
) -> Result<Option<Duration>, Error> {
    let mut row = reloader.rows.get(key).unwrap_or_default();
    let mut written_during_outage = None;
    if row.uid != object.uid() {
        row = Row {
            uid: object.uid().into(),
            job: row.job,
            ..Row::default()
        };
        written_during_outage = workload
            .written_before_start
            .filter(|written| *written > reloader.first_started);
    }
    let marks = match object.kind() {
        "CronJob" => reloader.workloads.lock().marks_of_jobs(key),
        _ => Method::of(object, reloader.options).read(object),
    };
    let observed = Observed {
        revision: workload.spec_revision,
        template_revision: workload.template_revision,
        reloaded_at: Method::of(object, reloader.options).reloaded_at(object),
        written_during_outage,
        marks: &marks,
    };
    let sources = sources::of_workload(reloader, &key.namespace, &workload.followed, &row.baseline);
    let mut changed = Vec::new();
    for source in row.baseline.compare(sources, &observed, reloader.options) {
        if needs_restart(reloader, object, &observed, &row, &source) {
            changed.push(source);
        } else {
            row.baseline.accept(&source, &observed);
        }
    }
    reloader.rows.set(key, Some(row.clone()));

    let Action::Write(write) = decide(Facts::WANTED, live_state(object, &changed)) else {
        return pause_period::resume_when_due(reloader, object).await;
    };
    // A restart that waits or fails must not prolong the pause of an earlier one.
    if let Some(wait) = head_start_left(reloader, object, write, &changed) {
        let pause_left = pause_period::resume_when_due(reloader, object).await?;
        return Ok(Some(pause_left.map_or(wait, |left| left.min(wait))));
    }
    let restart = DueRestart {
        reloader,
        key,
        workload: object,
        changed: &changed,
        observed: &observed,
    };
    let Err(error) = restart.run(write, row).await else {
        return Ok(None);
    };
    if !error.is_race()
        && let Some(left) = pause_period::resume_when_due(reloader, object).await?
    {
        reloader.queue.add_after(key, left);
    }
    Err(error)
}

/// Whether a source that differs from the baseline still calls for a restart.
fn needs_restart(reloader: &Reloader<'_>, object: &Value, observed: &Observed<'_>, row: &Row, source: &Source) -> bool {
    let is_marked = observed.marks.contains(&(source.variable(), source.hash()));
    match object.kind() {
        // The next Job of a suspended CronJob reads the new data anyway.
        "CronJob" => !is_marked && object["spec"]["suspend"] != Value::Bool(true),
        "Job" => !is_marked,
        _ if Method::of(object, reloader.options) == Method::RestartAt && was_restarted_since(object, source) => false,
        _ => !is_marked || row.baseline.mark_predates_change(source, observed),
    }
}

/// Whether somebody else has set a Rollout's `restartAt` since the source changed.
fn was_restarted_since(rollout: &Value, source: &Source) -> bool {
    match (source.change(), marks::restarted_by_other(rollout)) {
        (Some(change), Some(restarted)) => restarted >= change.time.as_second(),
        _ => false,
    }
}

/// The workload in the terms of the decision function. For a CronJob, the object in question is the Job to run.
fn live_state(object: &Value, changed: &[Source]) -> Live {
    let difference = match object.kind() {
        _ if object.is_terminating() => return Live::Terminating,
        _ if changed.is_empty() => Difference::None,
        "CronJob" => return Live::Absent,
        "Job" => Difference::Immutable,
        _ => Difference::Changes,
    };
    Live::Present(Owner::Adoptable, difference)
}

/// How much longer Reloader has to restart the workload first.
fn head_start_left(reloader: &Reloader<'_>, object: &Value, write: Write, changed: &[Source]) -> Option<Duration> {
    // Both controllers would write the same variable, so the second write changes nothing.
    let is_idempotent = write == Write::Update && Method::of(object, reloader.options) == Method::Variables;
    if is_idempotent || reloader.cx.options.is_rehearsal {
        return None;
    }
    let head_start = if reloader.workloads.lock().has_reloader() {
        HEAD_START_IF_RUNNING
    } else {
        HEAD_START
    };
    let elapsed = changed
        .iter()
        .filter_map(Source::change)
        .map(|change| change.observed.elapsed())
        .max()?;
    (elapsed < head_start).then(|| head_start - elapsed)
}

/// A refusal may quote the Pod template, and a short Secret can be guessed from the hash in it. The status, the log and
/// events have other readers than the workload.
fn without_hashes(mut error: Error) -> Error {
    if let Error::Call(call) = &mut error {
        let answer = call.answer.clone();
        for hash in answer
            .split(|c: char| !c.is_ascii_hexdigit())
            .filter(|run| run.len() == HASH_LENGTH)
        {
            call.answer = call.answer.replace(hash, MASK);
        }
    }
    error
}
