//! A policy's `status.sync`, and its `Synced` condition.

use jiff::Timestamp;
use pintle_policy::matcher::ApiType;
use pintle_policy::{Family, Policy};
use pintle_value::{Value, json};

use super::{Health, Summary};
use crate::{Context, Error, Id};

pub const CONDITION: &str = "Synced";
/// The setting that gives the condition to ClusterPolicy and Policy too. Tests that were written for Kyverno assert that
/// `Ready` is their only one.
const CLASSIC_CONDITION: &str = "syncedCondition";
const MOST_CAUSES: usize = 10;
const MOST_NAMES: usize = 3;

impl Context {
    /// Writes only if the policy shows something else. With `None`, it has no background work.
    pub(super) async fn show_summary(&self, policy: &Policy, summary: Option<&Summary>) -> Result<(), Error> {
        let cluster = &self.api.cluster;
        let has_condition = policy.id.kind.family != Family::Classic
            || cluster.config().data[CLASSIC_CONDITION]
                .text()
                .trim()
                .eq_ignore_ascii_case("true");
        let wanted = |stored: &Value| status(stored, summary, has_condition, self.api.now());
        let seen = cluster.policies().status(&policy.id);
        if wanted(&seen) == seen {
            return Ok(());
        }
        let Some(mut live) = self.api.get(&Id::of(&policy.source)).await? else {
            return Ok(());
        };
        let status = wanted(&live["status"]);
        if live.uid() != policy.source.uid() || status == live["status"] {
            return Ok(());
        }
        live.set(&["status"], status);
        let api = ApiType::from(policy.id.kind).with_subresource("status");
        self.api.replace_at(&api, &live).await.map(drop)
    }
}

/// `stored` with what other controllers own left as it is.
fn status(stored: &Value, summary: Option<&Summary>, has_condition: bool, now: Timestamp) -> Value {
    let mut status = stored.clone();
    match summary {
        Some(summary) => status.set(&["sync"], json!(summary.clone().shortened(MOST_CAUSES, MOST_NAMES))),
        None => _ = status.unset(&["sync"]),
    }
    let (before, mut conditions): (Vec<_>, Vec<_>) = stored["conditions"]
        .items()
        .iter()
        .cloned()
        .partition(|it| it["type"] == CONDITION);
    if let (Some(summary), true) = (summary, has_condition) {
        conditions.push(condition(summary, before.first().unwrap_or(Value::NULL), now));
    }
    if conditions != stored["conditions"].items() {
        status.set(&["conditions"], conditions);
    }
    status
}

fn condition(summary: &Summary, before: &Value, now: Timestamp) -> Value {
    let holds = if summary.state == Health::Synced {
        "True"
    } else {
        "False"
    };
    let since = if before["status"] == holds {
        before["lastTransitionTime"].clone()
    } else {
        format!("{now:.0}").into()
    };
    let mut message = format!("{} of {} in sync", summary.in_sync, summary.wanted);
    if let Some(worst) = summary.causes.first() {
        message = format!("{message}; for {}, {}", worst.objects.count, worst.cause);
    }
    json!({
        "type": CONDITION, "status": holds, "reason": summary.state, "message": message,
        "lastTransitionTime": since, "observedGeneration": summary.observed_generation,
    })
}
