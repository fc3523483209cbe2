//! `pintle serve` on a real API server. A control plane is dear, so each test takes one through several steps.

mod availability;
mod callers;
mod clients;
mod edits;
mod faults;
mod memory;
mod native;
mod refused;
mod secrets;
mod supplied;
mod tenants;
mod upkeep;

use pintle_sandbox::{Error, Replica, Result, Sandbox};
use pintle_value::{Value, json};

use crate::PINTLE;

const POLICIES: &str = "/apis/kyverno.io/v1/clusterpolicies";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SECRETS: &str = "/api/v1/namespaces/kyverno/secrets";
const SERVICE: &str = "kyverno-svc.kyverno.svc";
const AUTHORITY: &str = "kyverno-svc.kyverno.svc.kyverno-tls-ca";

/// A policy that refuses the ConfigMaps whose names begin with its own.
fn forbidding(name: &str) -> Value {
    json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": { "name": name },
        "spec": { "background": false, "rules": [{
            "name": "forbid",
            "match": { "any": [{ "resources": { "kinds": ["ConfigMap"], "names": [format!("{name}*")] } }] },
            "validate": { "failureAction": "Enforce", "message": "not this one", "deny": {} },
        }] },
    })
}

/// The policy with a member of its one rule replaced.
fn with_rule(mut policy: Value, keys: &[&str], value: Value) -> Value {
    let mut rule = policy["spec"]["rules"][0].clone();
    rule.set(keys, value);
    policy.set(&["spec", "rules"], vec![rule]);
    policy
}

/// Creates a policy, and waits until it is Ready.
fn enforce(sandbox: &Sandbox, policy: &Value) -> Result<()> {
    sandbox.call("POST", POLICIES, Some(policy))?;
    readiness(sandbox, policy.name(), "True").map(drop)
}

/// Waits until a policy's Ready condition has a status, and gives its message.
fn readiness(sandbox: &Sandbox, name: &str, status: &str) -> Result<String> {
    let policy = sandbox.wait_for(&format!("{POLICIES}/{name}"), |it| {
        it["status"]["conditions"][0]["status"] == status
    })?;
    Ok(policy["status"]["conditions"][0]["message"].text().into())
}

fn config_map(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": "default", "name": name } })
}

/// Why the API server would refuse to create an object, if it would.
fn refusal(sandbox: &Sandbox, collection: &str, object: &Value) -> Result<Option<String>> {
    match sandbox.call("POST", &format!("{collection}?dryRun=All"), Some(object)) {
        Err(Error::Status { message, .. }) => Ok(Some(message)),
        created => created.map(|_| None),
    }
}

/// Waits until the API server refuses a ConfigMap with a message that holds `cause`.
fn wait_for_refusal(sandbox: &Sandbox, name: &str, cause: &str) -> Result<()> {
    let refused =
        || Ok(refusal(sandbox, CONFIG_MAPS, &config_map(name))?.is_some_and(|message| message.contains(cause)));
    sandbox.wait(&format!("{name} to be refused with {cause:?}"), refused)
}

fn review(name: &str) -> String {
    let request = json!({
        "uid": "1", "operation": "CREATE", "namespace": "default", "name": name, "dryRun": true,
        "kind": { "group": "", "version": "v1", "kind": "ConfigMap" },
        "resource": { "group": "", "version": "v1", "resource": "configmaps" },
        "userInfo": { "username": "ada" },
        "object": config_map(name),
    });
    json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request }).to_string()
}

/// A replica's own answer about a ConfigMap, with no API server between.
fn answer(sandbox: &Sandbox, replica: &Replica, path: &str, name: &str) -> Result<Value> {
    let (status, body) = replica.request(sandbox, path, Some(&review(name)))?;
    assert_eq!(status, 200, "{body}");
    Ok(json::parse(body).unwrap()["response"].clone())
}

fn allows(sandbox: &Sandbox, replica: &Replica, name: &str) -> Result<bool> {
    Ok(answer(sandbox, replica, "/validate/fail", name)?["allowed"]
        .as_bool()
        .unwrap())
}

/// The sum of a metric's series that have all these labels.
fn metric(sandbox: &Sandbox, replica: &Replica, name: &str, labels: &[&str]) -> Result<f64> {
    let text = replica.metrics(sandbox)?;
    let rows = text
        .lines()
        .filter(|row| row.starts_with(&format!("{name}{{")) && labels.iter().all(|it| row.contains(it)));
    Ok(rows
        .map(|row| row.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum())
}

#[test]
fn one_replica_keeps_its_webhooks_and_outlasts_faults() -> Result<()> {
    let mut sandbox = Sandbox::start()?;
    faults::store_broken_policies(&sandbox)?;
    let flags = [
        "--roles=admission,cleanup",
        "--httpBlocklist=",
        "--protectManagedResources",
        "--tlsKeyAlgorithm=Ed25519",
    ];
    // These steps also call the replica directly.
    let replica = sandbox.replica(PINTLE, &[&flags[..], &["--webhookToken=false"]].concat())?;
    enforce(&sandbox, &forbidding("banned"))?;
    wait_for_refusal(&sandbox, "banned", "not this one")?;

    faults::broken_policies_fail_alone(&sandbox)?;
    upkeep::a_denial_is_told_counted_and_recorded(&sandbox, &replica)?;
    upkeep::bad_policies_are_refused_with_their_cause(&sandbox)?;
    upkeep::webhooks_are_repaired_and_otherwise_left_alone(&sandbox, &replica)?;
    upkeep::the_config_map_applies_at_once(&sandbox, &replica)?;
    upkeep::managed_objects_are_protected(&sandbox)?;
    upkeep::a_mutation_that_asks_for_it_sees_what_later_ones_add(&sandbox)?;
    upkeep::a_context_entry_follows_the_cluster(&sandbox, &replica)?;
    upkeep::a_custom_workload_is_checked_as_its_pods(&sandbox)?;
    upkeep::classic_and_deprecated_policies_are_counted(&sandbox, &replica)?;
    clients::malformed_reviews_get_well_formed_errors(&sandbox, &replica)?;
    clients::stalled_clients_keep_nobody_out(&sandbox, &replica)?;
    clients::overload_is_shed(&sandbox, &replica)?;
    faults::a_hanging_look_up_holds_up_only_its_own_request(&sandbox, &replica)?;
    faults::an_aggregated_api_that_is_down_blocks_no_policy(&sandbox)?;
    faults::enforcement_goes_on_while_the_api_server_is_away(&mut sandbox, &replica)?;
    faults::what_was_missed_is_listed_again(&mut sandbox, &replica)?;
    assert!(replica.stop(&sandbox)?.success());
    upkeep::removing_the_webhooks_leaves_none(&sandbox)
}
