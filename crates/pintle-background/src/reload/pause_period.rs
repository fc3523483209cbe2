//! Reloader's `pause-period`: a Deployment is paused at the first change, so that those which follow join its rollout.
//!
//! The pause and its time are written together with the change, and any later turn ends it. No crash can leave it paused.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pintle_value::Value;

use super::Reloader;
use super::options::{PAUSE_PERIOD, PAUSED_AT};
use crate::restart::{Hold, later, pace};
use crate::{Error, Notice};

impl Reloader<'_> {
    /// Zero if there is none, or if the user has paused the Deployment, which is then not ours to resume.
    pub(super) fn pause_period(&self, workload: &Value) -> Result<SignedDuration, Error> {
        if workload.kind() != "Deployment" || is_paused(workload) && self.paused_at(workload).is_none() {
            return Ok(SignedDuration::ZERO);
        }
        let period = pace::duration(workload.annotations(), self.options.key(PAUSE_PERIOD));
        Ok(period.map_err(Error::Annotation)?.unwrap_or_default())
    }

    pub(super) fn paused_for(&self, mut deployment: Value, period: SignedDuration) -> Value {
        if !period.is_zero() && !is_paused(&deployment) {
            let now = format!("{:.0}", self.cx.api.now());
            deployment.set(&["metadata", "annotations", self.options.key(PAUSED_AT)], now);
            deployment.set(&["spec", "paused"], true);
        }
        deployment
    }

    /// Resumes a Deployment whose period is over, or says how much of it is left.
    pub(super) async fn end_pause(&self, workload: &Value) -> Result<Option<Duration>, Error> {
        let Some(began) = self.paused_at(workload) else {
            return Ok(None);
        };
        let end = later(began, self.pause_period(workload).unwrap_or_default());
        if is_paused(workload)
            && let Ok(left) = Duration::try_from(end.duration_since(self.cx.api.now()))
            && !left.is_zero()
        {
            self.cx.tell(Notice::Scheduled {
                workload,
                hold: Some(&Hold::Settling(end)),
            });
            return Ok(Some(left));
        }
        let mut resumed = workload.clone();
        resumed.unset(&["metadata", "annotations", self.options.key(PAUSED_AT)]);
        resumed.unset(&["spec", "paused"]);
        self.cx.check_pause(&self.work.actor)?;
        self.cx.api.replace(&resumed).await.map(|_| None)
    }

    /// A time that cannot be read is long ago.
    fn paused_at(&self, workload: &Value) -> Option<Timestamp> {
        let text = self.options.annotation(workload.annotations(), PAUSED_AT)?;
        (workload.kind() == "Deployment").then(|| text.parse().unwrap_or_default())
    }
}

fn is_paused(deployment: &Value) -> bool {
    deployment["spec"]["paused"] == Value::Bool(true)
}
