//! A policy's `status.sync`, and its `Synced` condition.

use jiff::Timestamp;
use pintle_policy::Policy;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};

use super::{Health, Summary};
use crate::{Context, Error, Id};

pub const CONDITION: &str = "Synced";
/// The setting that also gives the condition to the kinds whose only one is `Ready` in Kyverno. Chainsaw tests that were
/// written for Kyverno assert the whole list of conditions.
const SETTING: &str = "syncedCondition";
const MAX_CAUSES: usize = 10;
const MAX_NAMES: usize = 3;

/// Writes the policy's status if it differs. `summary` is `None` for a policy that has no background work.
pub(super) async fn update(cx: &Context, policy: &Policy, summary: Option<&Summary>) -> Result<(), Error> {
    let cluster = &cx.api.cluster;
    let is_enabled = cluster.config().data[SETTING]
        .text()
        .trim()
        .eq_ignore_ascii_case("true");
    let has_condition = is_enabled || !policy.id.kind.has_only_ready_condition();
    let desired = |stored: &Value| status(stored, summary, has_condition, cx.api.now());
    let cached = cluster.policies().status(&policy.id);
    if desired(&cached) == cached {
        return Ok(());
    }
    let Some(mut live) = cx.api.get(&Id::of(&policy.source)).await? else {
        return Ok(());
    };
    let status = desired(&live["status"]);
    if live.uid() != policy.source.uid() || status == live["status"] {
        return Ok(());
    }
    live.set(&["status"], status);
    let api = ApiType::from(policy.id.kind).with_subresource("status");
    cx.api.replace_at(&api, &live).await.map(drop)
}

/// The status with our fields brought up to date. The fields and conditions of other controllers stay as they are.
fn status(stored: &Value, summary: Option<&Summary>, has_condition: bool, now: Timestamp) -> Value {
    let mut status = stored.clone();
    match summary {
        Some(summary) => status.set(&["sync"], json!(summary.clone().shortened(MAX_CAUSES, MAX_NAMES))),
        None => _ = status.unset(&["sync"]),
    }
    let (before, mut conditions): (Vec<_>, Vec<_>) = stored["conditions"]
        .items()
        .iter()
        .cloned()
        .partition(|it| it["type"] == CONDITION);
    if has_condition && let Some(summary) = summary {
        conditions.push(condition(summary, before.first().unwrap_or(Value::NULL), now));
    }
    if conditions != stored["conditions"].items() {
        status.set(&["conditions"], conditions);
    }
    status
}

fn condition(summary: &Summary, before: &Value, now: Timestamp) -> Value {
    let value = if summary.state == Health::Synced {
        "True"
    } else {
        "False"
    };
    let since = if before["status"] == value {
        before["lastTransitionTime"].clone()
    } else {
        format!("{now:.0}").into()
    };
    let mut message = format!("{} of {} in sync", summary.in_sync, summary.wanted);
    if let Some(worst) = summary.causes.first() {
        message = format!("{message}; for {}, {}", worst.objects.count, worst.cause);
    }
    json!({
        "type": CONDITION, "status": value, "reason": summary.state, "message": message,
        "lastTransitionTime": since, "observedGeneration": summary.observed_generation,
    })
}
