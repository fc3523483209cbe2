//! Peak memory where a policy meets far more data than the container has room for.
//!
//! Each size has a cluster of its own. The objects are stored before the replica starts, so its peak is that of the
//! work alone.

use anyhow::{Result, bail, ensure};
use pintle_sandbox::Sandbox;
use pintle_value::json;

use super::Settings;
use super::cluster::{wait_for_reports, wait_until_scanning};
use super::metrics::sum;
use super::server::{create, idle_memory, in_parallel};
use crate::bench::table::{Column, PEAK, Table, with_commas};
use crate::bench::workload::{DRY_CREATE, PodFactory};

const MAX_PEAK_MIB: f64 = 128.0;
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const CONFIG_MAP_BYTES: usize = 700_000;
/// 50,000 bytes, in base64.
const SECRET_LETTERS: usize = 66_668;
const TRIGGERS: usize = 3;
const REQUESTS: usize = 60;
const PAST_LIMIT: Column = Column("past_limit", "Requests refused by a limit");

const AUDIT: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: audit}
spec:
  rules:
    - name: named
      match: {any: [{resources: {kinds: [ConfigMap], names: ['dashboard-*']}}]}
      validate: {failureAction: Audit, pattern: {metadata: {name: '?*'}}}
";

const WILDCARD_TARGET: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: wildcard-target}
spec:
  rules:
    - name: label
      match: {any: [{resources: {kinds: [ConfigMap], names: ['trigger-*']}}]}
      mutate:
        targets: [{apiVersion: v1, kind: Secret, namespace: default, name: 'app-*'}]
        patchStrategicMerge: {metadata: {labels: {trigger: '{{ request.object.metadata.name }}'}}}
";

/// It refuses every Pod once it has listed the others, which proves that it did.
const LIST_PODS: &str = r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: list-pods}
spec:
  validationActions: [Deny]
  webhookConfiguration: {timeoutSeconds: 30}
  evaluation: {background: {enabled: false}}
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: "resource.List('v1', 'pods', 'default').items.size() == 0"
      message: the Pods were listed
"#;

pub(super) fn scan(settings: &Settings) -> Result<Table> {
    let mut table = Table::new("An audit rule on ConfigMaps of 700 KB");
    let data = json!({"dashboard.json": "x".repeat(CONFIG_MAP_BYTES)});
    for count in settings.sizes(2500) {
        let sandbox = Sandbox::start()?;
        create(&sandbox, 0..count, |number| {
            let config_map = json!({"metadata": {"name": format!("dashboard-{number}")}, "data": data});
            (CONFIG_MAPS.into(), config_map)
        })?;
        let replica = sandbox.replica(settings.pintle, &[])?;
        sandbox.load(AUDIT)?;
        wait_for_reports(&sandbox, count)?;
        table.push(format!("{} ConfigMaps", with_commas(count)), idle_memory(&replica)?);

        replica.stop(&sandbox)?;
        let replica = sandbox.replica(settings.pintle, &[])?;
        wait_until_scanning(&sandbox, &replica)?;
        sandbox.wait("the scan after a restart", || {
            Ok(scanned(&replica.metrics(&sandbox)?) >= count)
        })?;
        table.push(
            format!("{}, after a restart", with_commas(count)),
            idle_memory(&replica)?,
        );
    }
    Ok(table)
}

/// How many results the replica's scans have had.
fn scanned(metrics: &str) -> usize {
    let cause = ("rule_execution_cause", "background_scan");
    sum(metrics, "kyverno_policy_results_total", cause)
}

pub(super) fn targets(settings: &Settings) -> Result<Table> {
    let mut table = Table::new("One target, named by a wildcard, among Helm Secrets of 50 KB");
    let data = json!({"release": "A".repeat(SECRET_LETTERS)});
    for count in settings.sizes(20_000) {
        let sandbox = Sandbox::start()?;
        sandbox.allow_annotations()?;
        create(&sandbox, 0..count, |number| {
            let metadata = json!({"name": format!("sh.helm.release.v1.app-{number}.v1"), "labels": {"owner": "helm"}});
            (
                SECRETS.into(),
                json!({"metadata": metadata, "type": "helm.sh/release.v1", "data": data}),
            )
        })?;
        sandbox.call("POST", SECRETS, Some(&json!({"metadata": {"name": "app-login"}})))?;
        let replica = sandbox.replica(settings.pintle, &[])?;
        sandbox.load(WILDCARD_TARGET)?;
        // The first trigger lists the Secrets, and later ones may find them cached.
        for number in 0..TRIGGERS {
            let name = format!("trigger-{number}");
            sandbox.call("POST", CONFIG_MAPS, Some(&json!({"metadata": {"name": name}})))?;
            sandbox.wait_for(&format!("{SECRETS}/app-login"), |target| {
                target.labels()["trigger"] == name.as_str()
            })?;
        }
        table.push(format!("{} Secrets", with_commas(count)), idle_memory(&replica)?);
    }
    Ok(table)
}

pub(super) fn lists(settings: &Settings) -> Result<Table> {
    let mut table = Table::new("60 requests at once, each of which lists the Pods");
    let pod_factory = PodFactory::new()?;
    for count in settings.sizes(6000) {
        let sandbox = Sandbox::start()?;
        sandbox.wait_for("/api/v1/namespaces/default/serviceaccounts/default", |_| true)?;
        create(&sandbox, 0..count, |number| {
            ("/api/v1/namespaces/default/pods".into(), pod_factory.pod(number, 2))
        })?;
        let replica = sandbox.replica(settings.pintle, &[])?;
        sandbox.load(LIST_PODS)?;
        let refusals = in_parallel(REQUESTS, |number| {
            match sandbox.call("POST", DRY_CREATE, Some(&pod_factory.pod(count + number, 2))) {
                Ok(_) => bail!("the policy did not refuse a Pod"),
                Err(refusal) => Ok(refusal.to_string()),
            }
        })?;
        let mut past_limit = 0.0;
        for refusal in refusals
            .iter()
            .filter(|refusal| !refusal.contains("the Pods were listed"))
        {
            ensure!(refusal.contains("memory limit"), "a request failed: {refusal}");
            past_limit += 1.0;
        }
        let figures = idle_memory(&replica)?.into_iter().chain([(PAST_LIMIT, past_limit)]);
        table.push(format!("{} Pods", with_commas(count)), figures);
    }
    Ok(table)
}

pub(super) fn check(table: &Table) -> Result<()> {
    for row in &table.rows {
        let peak = row.get(PEAK).unwrap_or(f64::INFINITY);
        ensure!(
            peak <= MAX_PEAK_MIB,
            "{}: {}: the peak of {peak:.0} MiB is above {MAX_PEAK_MIB} MiB",
            table.title,
            row.name
        );
    }
    Ok(())
}
