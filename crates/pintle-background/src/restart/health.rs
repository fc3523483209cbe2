//! Whether a workload's controller has finished a rollout, as its status says.

use pintle_value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    /// Every Pod is of the current template, and available.
    Available,
    Progressing,
    /// Its controller has given up.
    Failed,
    /// Its controller replaces no Pods until somebody tells it to.
    Paused,
}

pub(super) fn health(workload: &Value) -> Health {
    let spec = &workload["spec"];
    let status = &workload["status"];
    let count = |key: &str| status[key].as_i64().unwrap_or_default();
    let wanted = spec["replicas"].as_i64().unwrap_or(1);
    let condition = |name: &str| {
        status["conditions"]
            .items()
            .iter()
            .find(|condition| condition["type"] == name)
            .unwrap_or(Value::NULL)
    };
    if spec["paused"] == Value::Bool(true) || spec["updateStrategy"]["type"] == "OnDelete" {
        return Health::Paused;
    }
    // Argo Rollouts writes the number as a string.
    let observed = status["observedGeneration"]
        .as_i64()
        .or_else(|| status["observedGeneration"].text().parse().ok());
    if observed.is_some_and(|observed| observed < workload.generation()) {
        return Health::Progressing;
    }
    let is_available = match workload.kind() {
        "Deployment" | "StatefulSet" | "DaemonSet" | "Rollout" if observed.is_none() => false,
        "Deployment" if condition("Progressing")["reason"] == "ProgressDeadlineExceeded" => return Health::Failed,
        "Deployment" => {
            let updated = count("updatedReplicas");
            updated >= wanted && count("replicas") <= updated && count("availableReplicas") >= updated
        }
        "StatefulSet" => {
            let partition = spec["updateStrategy"]["rollingUpdate"]["partition"]
                .as_i64()
                .unwrap_or_default();
            count("updatedReplicas") >= wanted - partition && count("availableReplicas") >= wanted
        }
        "DaemonSet" => count("updatedNumberScheduled").min(count("numberAvailable")) >= count("desiredNumberScheduled"),
        "Rollout" if status["phase"] == "Degraded" => return Health::Failed,
        "Rollout" => {
            status["phase"] == "Healthy" && (spec["restartAt"].is_null() || spec["restartAt"] == status["restartedAt"])
        }
        _ => ["Ready", "Available"]
            .iter()
            .all(|name| condition(name).is_null() || condition(name)["status"] == "True"),
    };
    if is_available {
        Health::Available
    } else {
        Health::Progressing
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::Health::{Available, Failed, Paused, Progressing};
    use super::*;

    fn of(kind: &str, spec: Value, mut status: Value) -> Health {
        if status["observedGeneration"].is_null() {
            status.set(&["observedGeneration"], 2);
        }
        health(&json!({"kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}))
    }

    #[test]
    fn a_deployment_is_available_when_no_old_pod_is_left() {
        let pods = |all: i64, updated: i64, available: i64| {
            let status = json!({"replicas": all, "updatedReplicas": updated, "availableReplicas": available});
            of("Deployment", json!({"replicas": 2}), status)
        };
        assert_eq!(
            [pods(2, 2, 2), pods(3, 2, 2), pods(2, 2, 1)],
            [Available, Progressing, Progressing]
        );
        assert_eq!(
            of("Deployment", json!({"replicas": 0}), json!({"observedGeneration": 1})),
            Progressing
        );
        assert_eq!(of("Deployment", json!({"paused": true}), json!({})), Paused);
        let late = json!({"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]});
        assert_eq!(of("Deployment", json!({}), late), Failed);
    }

    #[test]
    fn each_other_kind_is_read_as_its_controller_writes_it() {
        let partitioned = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let one_updated = || json!({"updatedReplicas": 1, "availableReplicas": 3});
        assert_eq!(of("StatefulSet", partitioned, one_updated()), Available);
        assert_eq!(of("StatefulSet", json!({"replicas": 3}), one_updated()), Progressing);
        let nodes = json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1});
        assert_eq!(of("DaemonSet", json!({}), nodes), Progressing);
        let healthy = || json!({"observedGeneration": "2", "phase": "Healthy"});
        assert_eq!(of("Rollout", json!({}), healthy()), Available);
        assert_eq!(
            of("Rollout", json!({"restartAt": "2026-01-01T00:00:00Z"}), healthy()),
            Progressing
        );
        assert_eq!(
            of(
                "Board",
                json!({}),
                json!({"conditions": [{"type": "Ready", "status": "False"}]})
            ),
            Progressing
        );
    }
}
