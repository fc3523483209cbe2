//! Scans and admission reviews, by both families of policy.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pintle_sandbox::{Replica, Sandbox};
use pintle_value::Value;

use crate::bench::growth::cluster::wait_for_reports;
use crate::bench::growth::server::create;
use crate::bench::load::{MANY_CLIENTS, Requests};
use crate::bench::usage::Processes;
use crate::bench::webhook::{MUTATING, VALIDATING, Webhook, paths_for_pods};
use crate::bench::workload::{DEPLOYMENTS, Family, PodFactory, Workload, deployment_of, review};

/// What the benchmarks' twelve checks do not use. The compliant Pods pass these too.
pub(super) const MORE_POLICIES: &str = include_str!("policies.yaml");
const POD_SECURITY: [&str; 2] = [
    include_str!("../../../../examples/pod-security/policy.yaml"),
    include_str!("../../../../examples/pod-security/cel/policy.yaml"),
];
const PODS: &str = "/api/v1/namespaces/default/pods";
const SCANNED_PODS: usize = 500;
const ADMITTED_PODS: usize = 100;
/// How many clients send reviews, and for how long.
const LOADS: [(usize, Duration); 2] = [(1, Duration::from_secs(3)), (MANY_CLIENTS, Duration::from_secs(15))];

/// Objects as a webhook gets them.
pub(super) struct Fixtures {
    workload: Workload,
    deployment: Value,
}

impl Fixtures {
    /// Also stores the Pods to scan, of which one in ten breaks a check. The cluster must have no policies yet.
    pub(super) fn create(sandbox: &Sandbox) -> Result<Self> {
        let workload = Workload::admitted(sandbox)?;
        let pod_factory = PodFactory::new()?;
        create(sandbox, 0..SCANNED_PODS, |number| {
            let mut pod = pod_factory.pod(number, 3);
            if number % 10 == 0 {
                pod.set(&["spec", "hostPID"], true);
            }
            (PODS.into(), pod)
        })?;
        let deployment = deployment_of(&pod_factory.pod(0, 3));
        Ok(Self {
            workload,
            deployment: sandbox.call("POST", DEPLOYMENTS, Some(&deployment))?,
        })
    }

    /// Creates the policies, and waits until the server has reported on the Pods.
    pub(super) fn scan(&self, sandbox: &Sandbox, replica: &Replica) -> Result<()> {
        for family in Family::ALL {
            family.create_policies(sandbox)?;
        }
        for family in Family::ALL {
            Webhook::enforcing(sandbox, replica.webhook_port(), family, &self.workload)?;
        }
        for policies in POD_SECURITY.into_iter().chain([MORE_POLICIES]) {
            sandbox.load(policies)?;
        }
        wait_for_reports(sandbox, SCANNED_PODS)?;
        Processes(vec![replica.process_id()]).settle()
    }

    /// Sends a few reviews through the API server, and many straight to the webhooks.
    pub(super) fn review(&self, sandbox: &Sandbox, replica: &Replica) -> Result<()> {
        let pod_factory = PodFactory::new()?;
        create(sandbox, SCANNED_PODS..SCANNED_PODS + ADMITTED_PODS, |number| {
            (PODS.into(), pod_factory.pod(number, 2 + number % 3))
        })?;
        let admitted = sandbox.call("GET", &format!("{PODS}/billing-{SCANNED_PODS}"), None)?;
        ensure!(admitted.labels()["cost-center"] == "payments", "a Pod was not mutated");

        let validating = webhook_paths(sandbox, VALIDATING)?;
        let mutating = webhook_paths(sandbox, MUTATING)?;
        let mut requests = Requests::to(replica.webhook_port().address());
        for (number, review) in self.reviews().iter().enumerate() {
            let body = review.to_string();
            validating.iter().for_each(|path| requests.add(path, &body));
            // Clusters have fewer mutations than validations.
            if number % 3 == 0 {
                mutating.iter().for_each(|path| requests.add(path, &body));
            }
        }
        for (clients, duration) in LOADS {
            requests.send(&Processes(vec![replica.process_id()]), clients, duration)?;
        }
        Ok(())
    }

    /// Most create a Pod. A fifth are updates, a tenth are of a Deployment, and a twentieth are refused.
    fn reviews(&self) -> Vec<Value> {
        let compliant = self.workload.compliant.iter();
        let violations = self.workload.violations.iter().map(|violation| &violation.pod);
        let pods = compliant.clone().chain(violations).chain(compliant);
        let mut reviews = Vec::new();
        for (number, pod) in pods.enumerate() {
            let object = if number % 11 == 0 { &self.deployment } else { pod };
            let mut review = review(object);
            if number % 5 == 0 {
                review.set(&["request", "operation"], "UPDATE");
                review.set(&["request", "oldObject"], object);
                review.set(&["request", "object", "metadata", "labels", "track"], "canary");
            }
            // Only a review that is not a dry run leads to reports and events.
            review.set(&["request", "dryRun"], number % 2 == 0);
            reviews.push(review);
        }
        reviews
    }
}

fn webhook_paths(sandbox: &Sandbox, configuration: &str) -> Result<Vec<String>> {
    let stored = sandbox.get(configuration)?.context("no webhooks are registered")?;
    let paths: Vec<_> = paths_for_pods(&stored).collect();
    ensure!(!paths.is_empty(), "{configuration} has no webhook for Pods");
    Ok(paths)
}
