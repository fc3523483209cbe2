//! What the large cluster holds, and the reports and copies that it should end with.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::Result;
use pintle_sandbox::Sandbox;
use pintle_value::{Value, json, yaml};

use crate::bench::growth::policies::unrelated_policy;
use crate::bench::growth::server::create;
use crate::bench::table::with_commas;
use crate::bench::workload::{Family, PodFactory};

pub(super) const POLICIES: usize = 200;
/// The twelve checks, and the policy of the Pod's team.
pub(super) const RESULTS_PER_POD: usize = 13;
const TEAMS: usize = 100;
/// One Pod in this many breaks one check.
const PODS_PER_VIOLATION: usize = 20;
const OBJECTS_PER_PROGRESS_LINE: usize = 5000;
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
/// "first" and "second", in base64.
const FIRST_TOKEN: &str = "Zmlyc3Q=";
const CHANGED_TOKEN: &str = "c2Vjb25k";
/// The group, version, kind and resource of what the remaining policies check. The cluster has few such objects.
const OTHER_TYPES: [[&str; 4]; 5] = [
    ["", "v1", "Service", "services"],
    ["", "v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
    ["networking.k8s.io", "v1", "Ingress", "ingresses"],
    ["policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"],
    [
        "autoscaling",
        "v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
    ],
];

const GENERATING_POLICIES: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: clone-registry}
spec:
  rules:
    - name: clone
      match: {any: [{resources: {kinds: [Namespace], names: ['tenant-*']}}]}
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: Secret
        name: registry
        namespace: '{{ request.object.metadata.name }}'
        clone: {namespace: default, name: registry}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: deny-ingress}
spec:
  rules:
    - name: generate
      match: {any: [{resources: {kinds: [Namespace], names: ['tenant-*']}}]}
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        name: deny-ingress
        namespace: '{{ request.object.metadata.name }}'
        data: {spec: {podSelector: {}, policyTypes: [Ingress]}}
";

pub(super) struct Contents {
    pub(super) namespaces: usize,
    pub(super) pods: usize,
}

impl Contents {
    /// Each namespace gets a Secret and a NetworkPolicy.
    pub(super) fn copies(&self) -> usize {
        2 * self.namespaces
    }

    pub(super) fn create(&self, sandbox: &Sandbox) -> Result<()> {
        // This lets the background controller copy Secrets.
        sandbox.allow_annotations()?;
        let source = json!({"metadata": {"name": "registry"}, "data": {"token": FIRST_TOKEN}});
        sandbox.call("POST", SECRETS, Some(&source))?;

        create_with_progress(sandbox, "Namespaces", self.namespaces, |number| {
            let labels = json!({"team": format!("team-{}", number % TEAMS)});
            let metadata = json!({"name": namespace(number), "labels": labels});
            ("/api/v1/namespaces".into(), json!({"metadata": metadata}))
        })?;
        // The API server takes no Pod before its ServiceAccount is there.
        for namespace in (0..self.namespaces).map(namespace) {
            sandbox.wait_for(
                &format!("/api/v1/namespaces/{namespace}/serviceaccounts/default"),
                |_| true,
            )?;
        }

        let pod_factory = PodFactory::new()?;
        create_with_progress(sandbox, "Pods", self.pods, |number| {
            let pod = self.pod(&pod_factory, number);
            (format!("/api/v1/namespaces/{}/pods", pod.namespace()), pod)
        })?;

        for family in Family::ALL {
            sandbox.wait_for(family.collection(), |_| true)?;
        }
        for (family, policy) in policies()? {
            sandbox.call("POST", family.collection(), Some(&policy))?;
        }
        Ok(())
    }

    fn pod(&self, pod_factory: &PodFactory, number: usize) -> Value {
        let tenant = number % self.namespaces;
        let mut pod = pod_factory.pod(number, 2);
        pod.set(&["metadata", "namespace"], namespace(tenant));
        pod.set(&["metadata", "labels", &format!("label-{}", tenant % TEAMS)], "yes");
        if violations(number) > 0 {
            pod.unset(&["metadata", "labels", "team"]);
        }
        pod
    }

    /// How many Pods have no report with exactly the passes and failures that they should have.
    pub(super) fn missing_reports(&self, sandbox: &Sandbox) -> Result<usize> {
        let mut reported = HashSet::new();
        for_each_listed(sandbox, "/apis/wgpolicyk8s.io/v1alpha2/policyreports?", |report| {
            let name = report["scope"]["name"].text();
            let Some(Ok(number)) = name.strip_prefix("billing-").map(str::parse::<usize>) else {
                return;
            };
            let results = report["results"].items();
            let count = |status: &str| results.iter().filter(|result| result["result"] == status).count();
            let failures = violations(number);
            if results.len() == RESULTS_PER_POD
                && count("fail") == failures
                && count("pass") == RESULTS_PER_POD - failures
            {
                reported.insert(number);
            }
        })?;
        Ok((0..self.pods).filter(|number| !reported.contains(number)).count())
    }

    /// How many copies are absent or out of date, after [`change_source`].
    pub(super) fn missing_copies(&self, sandbox: &Sandbox) -> Result<usize> {
        let secrets = "/api/v1/secrets?fieldSelector=metadata.name=registry";
        let network_policies = "/apis/networking.k8s.io/v1/networkpolicies?fieldSelector=metadata.name=deny-ingress";
        let has_token = |copy: &Value| copy["data"]["token"] == CHANGED_TOKEN;
        let denies_ingress = |copy: &Value| copy["spec"]["policyTypes"] == json!(["Ingress"]);
        Ok(self.namespaces_without(sandbox, secrets, has_token)?
            + self.namespaces_without(sandbox, network_policies, denies_ingress)?)
    }

    fn namespaces_without(&self, sandbox: &Sandbox, list: &str, is_current: impl Fn(&Value) -> bool) -> Result<usize> {
        let mut lacking: HashSet<_> = (0..self.namespaces).map(namespace).collect();
        for_each_listed(sandbox, list, |copy| {
            if is_current(copy) {
                lacking.remove(copy.namespace());
            }
        })?;
        Ok(lacking.len())
    }
}

pub(super) fn change_source(sandbox: &Sandbox) -> Result<()> {
    let patch = json!({"data": {"token": CHANGED_TOKEN}});
    sandbox.call("PATCH", &format!("{SECRETS}/registry"), Some(&patch))?;
    Ok(())
}

fn namespace(number: usize) -> String {
    format!("tenant-{number}")
}

/// How many checks the Pod with this number breaks.
fn violations(number: usize) -> usize {
    usize::from(number.is_multiple_of(PODS_PER_VIOLATION))
}

fn policies() -> Result<Vec<(Family, Value)>> {
    let mut policies = Vec::new();
    // Both families have the same checks in the same order, and each gives every other one.
    for (offset, family) in Family::ALL.into_iter().enumerate() {
        let checks = family.policies()?.into_iter().skip(offset).step_by(2);
        policies.extend(checks.map(|policy| (family, policy)));
    }
    let generating = yaml::parse_all(GENERATING_POLICIES)?;
    policies.extend(generating.into_iter().map(|policy| (Family::Classic, policy)));
    for team in 0..TEAMS {
        let selector = json!({"matchLabels": {"team": format!("team-{team}")}});
        let resources = json!({"kinds": ["Pod"], "namespaceSelector": selector});
        policies.push((Family::Classic, unrelated_policy(Family::Classic, team, &resources)));
    }
    let types = OTHER_TYPES.into_iter().cycle();
    let families = Family::ALL.into_iter().cycle();
    for (number, ([group, version, kind, resource], family)) in (policies.len()..POLICIES).zip(types.zip(families)) {
        let mut policy = unrelated_policy(family, number, &json!({"kinds": [kind]}));
        if family == Family::Cel {
            let rule = json!({"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE"], "resources": [resource]});
            policy.set(&["spec", "matchConstraints", "resourceRules"], vec![rule]);
        }
        policies.push((family, policy));
    }
    Ok(policies)
}

fn create_with_progress(
    sandbox: &Sandbox,
    what: &str,
    count: usize,
    make: impl Fn(usize) -> (String, Value) + Sync,
) -> Result<()> {
    let began = Instant::now();
    for first in (0..count).step_by(OBJECTS_PER_PROGRESS_LINE) {
        let end = count.min(first + OBJECTS_PER_PROGRESS_LINE);
        create(sandbox, first..end, &make)?;
        eprintln!(
            "  {} of {} {what} created in {:.0?}",
            with_commas(end),
            with_commas(count),
            began.elapsed()
        );
    }
    Ok(())
}

/// Reads a list in pages. `list` is a path that has a query, which may be empty.
fn for_each_listed(sandbox: &Sandbox, list: &str, mut visit: impl FnMut(&Value)) -> Result<()> {
    let mut token = String::new();
    loop {
        let page = sandbox.call("GET", &format!("{list}&limit=2000&continue={token}"), None)?;
        page["items"].items().iter().for_each(&mut visit);
        token = page["metadata"]["continue"].text().into();
        if token.is_empty() {
            return Ok(());
        }
    }
}
