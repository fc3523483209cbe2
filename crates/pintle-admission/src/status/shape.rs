//! A policy's status, in Kyverno's shapes.

use jiff::Timestamp;
use pintle_policy::{Phase, Policy};
use pintle_value::{Value, json};

/// A condition's message may have 32 KiB.
const MAX_MESSAGE_CHARS: usize = 8000;

/// All that a status depends on besides the policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Readiness {
    /// Why the policy is not enforced.
    pub(super) fault: Option<String>,
    /// What scans may not do with the resources that it matches.
    pub(super) missing_permissions: Vec<String>,
}

/// `stored` with the members that admission owns brought up to date. Those of other controllers stay as they are.
pub(super) fn status(policy: &Policy, readiness: &Readiness, stored: &Value, now: Timestamp) -> Value {
    let mut status = stored.clone();
    let layout = policy.id.kind.status_layout();
    if let Some([generated_at, message_at]) = layout.admission_policy {
        for (path, default) in [(generated_at, Value::from(false)), (message_at, Value::from(""))] {
            if stored.at(path).is_none() {
                status.set(path, default);
            }
        }
    }
    if layout.has_autogen {
        let autogen = if policy.autogen.is_null() {
            json!({})
        } else {
            policy.autogen.clone()
        };
        status.set(&["autogen"], autogen);
    }
    let condition = |before, kind, verdict| condition(&policy.source, before, kind, verdict, now);
    let enforced = |message| readiness.fault.as_deref().map_or(Ok(message), Err);
    if layout.has_top_level_conditions {
        let synced = stored["conditions"]
            .items()
            .iter()
            .filter(|it| it["type"] == "Synced")
            .cloned();
        let ready = condition(stored, "Ready", enforced("Ready"));
        status.set(&["conditions"], Value::array([ready].into_iter().chain(synced)));
        status.set(&["rulecount"], rule_count(policy));
        return status;
    }
    let before = &stored["conditionStatus"];
    let missing = format!(
        "Policy is not ready for reporting, missing permissions: {}.",
        readiness.missing_permissions.join("; ")
    );
    let reported = if readiness.missing_permissions.is_empty() {
        Ok("Policy is ready for reporting.")
    } else {
        Err(&*missing)
    };
    let mut conditions = Vec::new();
    if policy.settings.admission || readiness.fault.is_some() {
        conditions.push(condition(before, "WebhookConfigured", enforced("Webhook configured.")));
    }
    conditions.push(condition(before, "RBACPermissionsGranted", reported));
    status.set(&["conditionStatus", "conditions"], Value::array(conditions));
    let scans_work = reported.is_ok() || !policy.settings.background;
    status.set(&["conditionStatus", "ready"], readiness.fault.is_none() && scans_work);
    status.set(&["conditionStatus", "message"], before["message"].text());
    status
}

/// A GlobalContextEntry's status, given when a call last refreshed it or why it has no data.
pub(super) fn entry_status(
    entry: &Value,
    state: &Result<Option<Timestamp>, String>,
    stored: &Value,
    now: Timestamp,
) -> Value {
    let mut status = stored.clone();
    let verdict = state.as_ref().map(|_| "Ready").map_err(String::as_str);
    status.set(&["conditions"], vec![condition(entry, stored, "Ready", verdict, now)]);
    if let Ok(Some(refreshed)) = state {
        status.set(&["lastRefreshTime"], format!("{refreshed:.0}"));
    }
    status
}

/// A condition of `object`. It keeps its time from the conditions `before` unless its truth has changed.
fn condition(object: &Value, before: &Value, kind: &str, verdict: Result<&str, &str>, now: Timestamp) -> Value {
    let (holds, reason) = if verdict.is_ok() {
        ("True", "Succeeded")
    } else {
        ("False", "Failed")
    };
    let same = before["conditions"]
        .items()
        .iter()
        .find(|it| it["type"] == kind && it["status"] == holds);
    let since = same.map_or_else(|| format!("{now:.0}").into(), |it| it["lastTransitionTime"].clone());
    let (Ok(message) | Err(message)) = verdict;
    let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
    json!({
        "type": kind, "status": holds, "reason": reason, "message": message,
        "lastTransitionTime": since, "observedGeneration": object.generation(),
    })
}

fn rule_count(policy: &Policy) -> Value {
    let count = |phases: &[Phase]| {
        policy
            .rules
            .iter()
            .filter(|rule| !rule.derived && phases.contains(&rule.action.phase()))
            .count()
    };
    json!({
        "validate": count(&[Phase::Validate]),
        "mutate": count(&[Phase::Mutate, Phase::MutateExisting]),
        "generate": count(&[Phase::Generate]),
        "verifyimages": count(&[Phase::VerifyImages]),
    })
}
