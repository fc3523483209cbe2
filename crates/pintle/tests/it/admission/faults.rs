//! A cluster that misbehaves.

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use pintle_sandbox::{Replica, Result, Sandbox};
use pintle_value::json;

use super::{
    CONFIG_MAPS, POLICIES, WEBHOOKS, allows, answer, config_map, enforce, forbidding, metric, readiness, refusal,
    review, wait_for_refusal, with_rule,
};

const OUTAGE: Duration = Duration::from_secs(60);

/// Before any replica runs, nothing checks policies.
pub(super) fn store_broken_policies(sandbox: &Sandbox) -> Result<()> {
    let condition = json!({ "all": [{ "key": "{{ request.[ }}", "operator": "Equals", "value": "" }] });
    let mut unregistrable = forbidding("unregistrable");
    let conditions = json!([{ "name": "not a name", "expression": "true" }]);
    unregistrable.set(&["spec", "webhookConfiguration", "matchConditions"], conditions);
    for policy in [
        with_rule(forbidding("broken"), &["preconditions"], condition),
        unregistrable,
    ] {
        sandbox.wait("the CRD", || Ok(sandbox.call("POST", POLICIES, Some(&policy)).is_ok()))?;
    }
    Ok(())
}

pub(super) fn broken_policies_fail_alone(sandbox: &Sandbox) -> Result<()> {
    assert!(readiness(sandbox, "broken", "False")?.starts_with("spec.rules[0].preconditions.all[0].key: "));
    assert!(readiness(sandbox, "unregistrable", "False")?.contains("not a name"));
    wait_for_refusal(sandbox, "broken", "spec.rules[0].preconditions")?;
    assert_eq!(refusal(sandbox, CONFIG_MAPS, &config_map("fine"))?, None);
    Ok(())
}

pub(super) fn a_hanging_look_up_holds_up_only_its_own_request(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let mute = TcpListener::bind("127.0.0.1:0")?;
    let calling = |name| {
        let context =
            json!([{ "name": "reply", "apiCall": { "service": { "url": format!("http://{}", mute.local_addr()?) } } }]);
        let deny = json!({ "conditions": { "all": [{ "key": "{{ reply }}", "operator": "Equals", "value": "no" }] } });
        std::io::Result::Ok(with_rule(
            with_rule(forbidding(name), &["context"], context),
            &["validate", "deny"],
            deny,
        ))
    };
    enforce(sandbox, &calling("slow")?)?;
    enforce(
        sandbox,
        &with_rule(calling("audited")?, &["validate", "failureAction"], "Audit".into()),
    )?;
    enforce(
        sandbox,
        &with_rule(
            forbidding("unrelated"),
            &["match", "any"],
            forbidding("slow")["spec"]["rules"][0]["match"]["any"].clone(),
        ),
    )?;
    thread::scope(|scope| {
        let hanging: Vec<_> = (0..16)
            .map(|_| scope.spawn(|| answer(sandbox, replica, "/validate/fail?timeout=30s", "slow")))
            .collect();
        let calls: Vec<_> = mute.incoming().take(hanging.len()).collect();
        assert!(allows(sandbox, replica, "fine")? && !allows(sandbox, replica, "banned")?);
        sandbox.call("POST", CONFIG_MAPS, Some(&config_map("audited")))?;
        assert!(hanging.iter().all(|request| !request.is_finished()));
        drop(calls);
        hanging.into_iter().try_for_each(|request| {
            request
                .join()
                .unwrap()
                .map(|it| assert_eq!(it["allowed"].as_bool(), Some(false)))
        })
    })?;
    let late = answer(sandbox, replica, "/validate/fail?timeout=1s", "slow")?;
    let message = late["status"]["message"].text();
    assert!(
        message.contains("ran out of time") && message.contains("unrelated:\n  forbid: not this one"),
        "{message}"
    );
    drop(mute);
    let about_audited =
        "/api/v1/namespaces/default/events?fieldSelector=involvedObject.kind=ConfigMap,involvedObject.name=audited";
    sandbox.wait_for(about_audited, |events| {
        events["items"][0]["message"]
            .text()
            .starts_with("policy audited/forbid error")
    })?;
    Ok(())
}

pub(super) fn an_aggregated_api_that_is_down_blocks_no_policy(sandbox: &Sandbox) -> Result<()> {
    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    let spec = json!({
        "group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": { "namespace": "default", "name": "absent" },
    });
    sandbox.call(
        "POST",
        services,
        Some(&json!({ "metadata": { "name": "v1.down.example.com" }, "spec": spec })),
    )?;
    let service = format!("{services}/v1.down.example.com");
    sandbox.wait_for(&service, |service| {
        service["status"]["conditions"][0]["status"] == "False"
    })?;
    let filters =
        json!([{ "resources": { "kinds": ["ConfigMap", "down.example.com/v1/Widget"], "names": ["beside"] } }]);
    enforce(sandbox, &with_rule(forbidding("beside"), &["match", "any"], filters))?;
    wait_for_refusal(sandbox, "beside", "not this one")?;
    sandbox.call("DELETE", &service, None).map(drop)
}

pub(super) fn enforcement_goes_on_while_the_api_server_is_away(sandbox: &mut Sandbox, replica: &Replica) -> Result<()> {
    sandbox.stop_api_server();
    let began = Instant::now();
    sandbox.wait("the Lease to lapse, and a minute to pass", || {
        assert!(allows(sandbox, replica, "fine")? && !allows(sandbox, replica, "banned")?);
        Ok(began.elapsed() > OUTAGE && replica.log().contains("no longer leading lease=kyverno\n"))
    })?;
    assert_eq!(replica.request(sandbox, "/health/readiness", None)?.0, 200);
    let unknown = replica.request(sandbox, "/vpol/not-seen-yet", Some(&review("fine")))?;
    assert_eq!(unknown.0, 503, "a policy that cannot be looked up is not passed over");
    Ok(())
}

/// The API server comes back, and policies change before the replica can follow. It answers 410 to the watches, which
/// are from before its start.
pub(super) fn what_was_missed_is_listed_again(sandbox: &mut Sandbox, replica: &Replica) -> Result<()> {
    let lists = |sandbox: &Sandbox| {
        metric(
            sandbox,
            replica,
            "kyverno_client_queries_total",
            &["\"list\"", "\"ClusterPolicy\""],
        )
    };
    let signal =
        |sandbox: &Sandbox, name| sandbox.run("sh", &["-c", &format!("kill -{name} {}", replica.process_id())], "");
    let lists_before = lists(sandbox)?;
    signal(sandbox, "STOP")?;
    sandbox.start_api_server()?;
    sandbox.kubectl(&[
        "delete",
        "validatingwebhookconfigurations,mutatingwebhookconfigurations",
        "--all",
    ])?;
    sandbox.wait("an unchecked write", || {
        Ok(sandbox.call("POST", POLICIES, Some(&forbidding("missed"))).is_ok())
    })?;
    sandbox.call("DELETE", &format!("{POLICIES}/beside"), None)?;
    signal(sandbox, "CONT")?;
    readiness(sandbox, "missed", "True")?;
    wait_for_refusal(sandbox, "missed", "not this one")?;
    sandbox.wait("the deletion to be seen", || allows(sandbox, replica, "beside"))?;
    assert!(lists(sandbox)? > lists_before);
    sandbox
        .wait_for(&format!("{WEBHOOKS}/kyverno-policy-validating-webhook-cfg"), |_| true)
        .map(drop)
}
