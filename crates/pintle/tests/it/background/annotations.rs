//! Restarts by annotation, where a real API server and real controllers matter.

use pintle_sandbox::Sandbox;
use pintle_value::{Value, json};

use super::{create, patch};
use crate::PINTLE;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const STATUS: &str = "/api/v1/namespaces/kyverno/configmaps/pintle-status-background";

fn workload(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name, "annotations": {"reloader.stakater.com/auto": "true"}}, "spec": spec})
}

fn template(secret: &str, restart_policy: &str) -> Value {
    let container = json!({"name": "app", "image": "example.com/app:1", "envFrom": [{"secretRef": {"name": secret}}]});
    json!({"metadata": {"labels": {"app": secret}}, "spec": {"restartPolicy": restart_policy, "containers": [container]}})
}

fn marked(list: &Value) -> usize {
    list["items"]
        .items()
        .iter()
        .filter(|it| it["spec"].to_string().contains("STAKATER_"))
        .count()
}

#[test]
fn jobs_run_again_and_a_rollout_that_never_becomes_available_holds_the_rest_until_it_is_resumed() {
    let sandbox = Sandbox::start().unwrap();
    sandbox.allow_annotations().unwrap();
    let staged = json!({"restart.kyverno.io/max-concurrent": "1", "restart.kyverno.io/timeout": "2s"});
    create(
        &sandbox,
        SECRETS,
        json!({"metadata": {"name": "db", "annotations": staged}}),
    );
    create(&sandbox, SECRETS, json!({"metadata": {"name": "batch"}}));
    for name in ["a", "b", "c"] {
        let spec = json!({"selector": {"matchLabels": {"app": "db"}}, "template": template("db", "Always")});
        create(&sandbox, DEPLOYMENTS, workload(name, spec));
    }
    let job = json!({"template": template("batch", "Never")});
    let first = create(&sandbox, JOBS, workload("migrate", job.clone()));
    let yearly = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}});
    create(
        &sandbox,
        "/apis/batch/v1/namespaces/default/cronjobs",
        workload(&"r".repeat(52), yearly),
    );
    let _replica = sandbox.replica(PINTLE, &["--reload"]).unwrap();
    sandbox
        .wait_for(STATUS, |status| {
            status["data"]["status.json"].text().contains("\"inSync\":5")
        })
        .unwrap();

    for name in ["db", "batch"] {
        patch(
            &sandbox,
            &format!("{SECRETS}/{name}"),
            json!({"stringData": {"key": "new"}}),
        );
    }
    let jobs = sandbox.wait_for(JOBS, |jobs| marked(jobs) == 2).unwrap();
    assert!(jobs["items"].items().len() == 2 && jobs["items"].items().iter().all(|job| job.uid() != first.uid()));

    for halted in 1..=2 {
        let events = "/api/v1/namespaces/default/events?fieldSelector=reason=RolloutHalted";
        sandbox
            .wait_for(events, |events| events["items"].items().len() == halted)
            .unwrap();
        assert_eq!(marked(&sandbox.call("GET", DEPLOYMENTS, None).unwrap()), halted);
        sandbox.run(PINTLE, &["resume", "reload"], "").unwrap();
    }
    sandbox.wait_for(DEPLOYMENTS, |all| marked(all) == 3).unwrap();
}
