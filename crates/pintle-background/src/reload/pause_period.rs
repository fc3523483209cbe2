//! Reloader's `pause-period`: a Deployment is paused at the first change, so that later changes join its rollout.
//!
//! The pause and its time are written together with the restart, and any later reconcile can end it. So a crash cannot
//! leave the Deployment paused.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pintle_value::Value;

use super::Reloader;
use super::options::{PAUSE_PERIOD, PAUSED_AT, ReloadOptions};
use crate::restart::{Hold, later, pace};
use crate::{Error, Notice};

/// Zero if the workload asks for none. It is also zero if the user has paused the Deployment, which we must not resume.
pub(super) fn period(workload: &Value, options: &ReloadOptions) -> Result<SignedDuration, Error> {
    let is_paused_by_user = is_paused(workload) && paused_at(workload, options).is_none();
    if workload.kind() != "Deployment" || is_paused_by_user {
        return Ok(SignedDuration::ZERO);
    }
    let period = pace::duration(workload.annotations(), options.key(PAUSE_PERIOD)).map_err(Error::Annotation)?;
    Ok(period.unwrap_or_default())
}

/// Pauses a Deployment that is about to be written, unless it is paused already.
pub(super) fn begin(deployment: &mut Value, period: SignedDuration, now: Timestamp, options: &ReloadOptions) {
    if !period.is_zero() && !is_paused(deployment) {
        deployment.set(
            &["metadata", "annotations", options.key(PAUSED_AT)],
            format!("{now:.0}"),
        );
        deployment.set(&["spec", "paused"], true);
    }
}

/// Resumes a Deployment whose period is over, or says how much of the period is left.
pub(super) async fn resume_when_due(reloader: &Reloader<'_>, workload: &Value) -> Result<Option<Duration>, Error> {
    let Reloader { cx, options, .. } = reloader;
    let Some(began) = paused_at(workload, options) else {
        return Ok(None);
    };
    let end = later(began, period(workload, options).unwrap_or_default());
    let left = end.duration_since(cx.api.now());
    if is_paused(workload) && left.is_positive() {
        cx.notify(Notice::Scheduled {
            workload,
            hold: Some(&Hold::Settling(end)),
        });
        return Ok(Some(left.unsigned_abs()));
    }
    let mut resumed = workload.clone();
    resumed.unset(&["metadata", "annotations", options.key(PAUSED_AT)]);
    resumed.unset(&["spec", "paused"]);
    cx.pauses().check(&reloader.queue.actor)?;
    cx.api.replace(&resumed).await?;
    Ok(None)
}

/// When we or Reloader paused the workload. A time that cannot be parsed counts as long ago.
fn paused_at(workload: &Value, options: &ReloadOptions) -> Option<Timestamp> {
    if workload.kind() != "Deployment" {
        return None;
    }
    let text = options.annotation(workload.annotations(), PAUSED_AT)?;
    Some(text.parse().unwrap_or_default())
}

fn is_paused(deployment: &Value) -> bool {
    deployment["spec"]["paused"] == Value::Bool(true)
}
