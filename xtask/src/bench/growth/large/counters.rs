//! Counts from the metrics of the API server and of a replica.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use pintle_sandbox::Sandbox;

use crate::bench::growth::metrics::{Sample, samples, sum};
use crate::bench::table::with_commas;

/// The calls that asked the API server to store something, by resource. Those that it refused are counted apart,
/// as in `secrets (409)`.
pub(super) struct Writes(BTreeMap<String, usize>);

impl Writes {
    /// All since the API server started.
    pub(super) fn read(sandbox: &Sandbox) -> Result<Self> {
        let writes = Self::parse(sandbox.call("GET", "/metrics", None)?.text());
        ensure!(writes.total() > 0, "the API server's metrics count no writes");
        Ok(writes)
    }

    fn parse(metrics: &str) -> Self {
        let mut counts = BTreeMap::new();
        for sample in samples(metrics, "apiserver_request_total").filter(is_write) {
            let mut resource = match sample.label("subresource") {
                "" => sample.label("resource").to_owned(),
                subresource => format!("{}/{subresource}", sample.label("resource")),
            };
            let code = sample.label("code");
            if code.starts_with(['4', '5']) {
                resource = format!("{resource} ({code})");
            }
            *counts.entry(resource).or_default() += sample.value as usize;
        }
        Self(counts)
    }

    pub(super) fn since(mut self, earlier: &Self) -> Self {
        for (resource, count) in &mut self.0 {
            *count -= earlier.of(resource);
        }
        self.0.retain(|_, count| *count > 0);
        self
    }

    pub(super) fn of(&self, resource: &str) -> usize {
        self.0.get(resource).copied().unwrap_or_default()
    }

    pub(super) fn total(&self) -> usize {
        self.0.values().sum()
    }
}

impl fmt::Display for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("none");
        }
        let describe = |(resource, count)| format!("{} {resource}", with_commas(count));
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}

/// Leases are renewed all the time. Reviews, requests for tokens and dry runs store nothing.
fn is_write(sample: &Sample) -> bool {
    let resource = sample.label("resource");
    matches!(sample.label("verb"), "POST" | "PUT" | "PATCH" | "APPLY" | "DELETE")
        && resource != "leases"
        && !resource.ends_with("reviews")
        && sample.label("subresource") != "token"
        && sample.label("dry_run").is_empty()
}

/// How many results a replica has had for Pods, in both families of policy.
pub(super) fn pod_results(metrics: &str) -> usize {
    let of_pods = |name| sum(metrics, name, ("resource_kind", "Pod"));
    of_pods("kyverno_policy_results_total") + of_pods("kyverno_validating_policy_results_total")
}

pub(super) fn copies_in_sync(metrics: &str) -> usize {
    sum(metrics, "kyverno_background_objects", ("state", "in_sync"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_that_store_something_are_writes() {
        let before = Writes::parse(r#"apiserver_request_total{resource="secrets",subresource="",verb="PUT"} 2"#);
        let after = Writes::parse(
            r#"
apiserver_request_total{dry_run="",resource="secrets",subresource="",verb="PUT"} 1.002e+03
apiserver_request_total{dry_run="All",resource="secrets",subresource="",verb="PUT"} 7
apiserver_request_total{resource="secrets",subresource="",verb="GET"} 7
apiserver_request_total{code="409",resource="secrets",subresource="",verb="PUT"} 4
apiserver_request_total{resource="clusterpolicies",subresource="status",verb="PUT"} 3
apiserver_request_total{resource="leases",subresource="",verb="PUT"} 7
apiserver_request_total{resource="subjectaccessreviews",subresource="",verb="POST"} 7
apiserver_request_total{resource="serviceaccounts",subresource="token",verb="POST"} 7
"#,
        );
        assert_eq!(
            after.since(&before).to_string(),
            "3 clusterpolicies/status, 1,000 secrets, 4 secrets (409)"
        );
    }
}
