//! A server that answers reviews, which is sent them directly.

use anyhow::{Context, Result, bail, ensure};
use pintle_sandbox::{ControlPlane, Port};
use pintle_value::{Value, json};

use super::load::Requests;
use super::workload::{Family, Violation, Workload, review};

pub(super) const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kyverno-resource-validating-webhook-cfg";
pub(super) const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kyverno-resource-mutating-webhook-cfg";

pub(super) struct Webhook<'a> {
    pub(super) plane: &'a ControlPlane,
    pub(super) port: &'a Port,
    pub(super) path: String,
}

impl<'a> Webhook<'a> {
    /// Waits until Pintle or Kyverno has registered a webhook for a family's checks, and enforces them all through it.
    pub(super) fn enforcing(
        plane: &'a ControlPlane,
        port: &'a Port,
        family: Family,
        workload: &Workload,
    ) -> Result<Self> {
        let mut webhook = Self {
            plane,
            port,
            path: String::new(),
        };
        let mut fault = None;
        let waited = plane.wait(&format!("the {} to be enforced", family.name()), || {
            let Some(path) = plane.get(VALIDATING)?.and_then(|it| path_of(&it, family)) else {
                return Ok(false);
            };
            webhook.path = path;
            fault = workload
                .violations
                .iter()
                .rev()
                .try_for_each(|it| expect_refusal(it, webhook.refusal(&it.pod)?))
                .err();
            Ok(fault.is_none())
        });
        waited.with_context(|| fault.map_or("no webhook is registered".into(), |fault| format!("{fault:#}")))?;
        Ok(webhook)
    }

    /// Why it refuses a Pod, if it does.
    pub(super) fn refusal(&self, pod: &Value) -> Result<Option<String>> {
        let (code, text) = self
            .plane
            .request(self.port, &self.path, Some(&review(pod).to_string()))?;
        let response = json::parse(&text).unwrap_or_default()["response"].clone();
        match response["allowed"].as_bool() {
            Some(allowed) if code == 200 => Ok((!allowed).then(|| response["status"]["message"].text().to_owned())),
            _ => bail!("{} answered {code}: {text}", self.path),
        }
    }

    /// The reviews of Pods, once it has allowed each of them.
    pub(super) fn allowed(&self, pods: &[Value]) -> Result<Requests> {
        let mut requests = Requests::to(self.port.address());
        for pod in pods {
            if let Some(refusal) = self.refusal(pod)? {
                bail!("{} passes every check, but was refused: {refusal}", pod.name());
            }
            requests.add(&self.path, &review(pod).to_string());
        }
        Ok(requests)
    }
}

/// Fails unless a violation was refused by the check that it breaks.
pub(super) fn expect_refusal(violation: &Violation, refusal: Option<String>) -> Result<()> {
    let refusal = refusal.with_context(|| format!("a Pod that breaks {} was allowed", violation.check))?;
    ensure!(
        refusal.contains(&violation.message),
        "a Pod that breaks {} was refused with: {refusal}",
        violation.check
    );
    Ok(())
}

fn path_of(configuration: &Value, family: Family) -> Option<String> {
    let stem = if family == Family::Classic { "validate" } else { "vpol" };
    // The stem may come after a token.
    paths_for_pods(configuration).find(|path| path.split('/').skip(1).take(2).any(|segment| segment == stem))
}

/// The path of each webhook in a configuration that the API server calls for Pods.
pub(super) fn paths_for_pods(configuration: &Value) -> impl Iterator<Item = String> {
    let is_for_pods = |rule: &Value| rule["resources"].items().iter().any(|resource| *resource == "pods");
    configuration["webhooks"]
        .items()
        .iter()
        .filter(move |hook| hook["rules"].items().iter().any(is_for_pods))
        .filter_map(|hook| hook["clientConfig"]["url"].text().splitn(4, '/').nth(3))
        .map(|path| format!("/{path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_violation_must_be_refused_for_the_right_reason() {
        let violation = Violation {
            check: "tags".into(),
            message: "tag the image".into(),
            pod: Value::Null,
        };
        assert!(expect_refusal(&violation, Some("denied: tag the image".into())).is_ok());
        assert!(expect_refusal(&violation, Some("the policy does not compile".into())).is_err());
        assert!(expect_refusal(&violation, None).is_err());
    }
}
