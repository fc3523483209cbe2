//! The same checks of a Pod in each engine's language, and Pods that pass and fail them.

use anyhow::Result;
use pintle_sandbox::ControlPlane;
use pintle_value::{Value, json, yaml};

pub(super) const REGO: &str = include_str!("checks.rego");
pub(super) const DRY_CREATE: &str = "/api/v1/namespaces/default/pods?dryRun=All";
pub(super) const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
/// Enough that no engine gains by remembering the last few.
const DIFFERENT_PODS: usize = 100;

/// The two ways of writing the checks for Pintle and Kyverno.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Classic,
    Cel,
}

impl Family {
    pub(super) const ALL: [Self; 2] = [Self::Classic, Self::Cel];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Classic => "ClusterPolicies",
            Self::Cel => "ValidatingPolicies",
        }
    }

    pub(super) fn source(self) -> &'static str {
        match self {
            Self::Classic => include_str!("cluster-policies.yaml"),
            Self::Cel => include_str!("validating-policies.yaml"),
        }
    }

    pub(super) fn policies(self) -> Result<Vec<Value>> {
        Ok(yaml::parse_all(self.source())?)
    }

    /// Creates the policies, and waits for nothing.
    pub(super) fn create_policies(self, plane: &ControlPlane) -> Result<()> {
        for policy in self.policies()? {
            plane.call("POST", self.collection(), Some(&policy))?;
        }
        Ok(())
    }

    /// Where the API server keeps them.
    pub(super) fn collection(self) -> &'static str {
        match self {
            Self::Classic => "/apis/kyverno.io/v1/clusterpolicies",
            Self::Cel => "/apis/policies.kyverno.io/v1/validatingpolicies",
        }
    }
}

/// A Pod that fails one check alone.
pub(super) struct Violation {
    /// The policy's name.
    pub(super) check: String,
    pub(super) message: String,
    pub(super) pod: Value,
}

pub(super) struct Workload {
    pub(super) compliant: Vec<Value>,
    pub(super) violations: Vec<Violation>,
}

impl Workload {
    /// The Pods as their author wrote them.
    pub(super) fn written() -> Result<Self> {
        let pod_factory = PodFactory::new()?;
        let violation = |changes: &Value| {
            let mut pod = pod_factory.pod(0, 3);
            let mut containers = pod["spec"]["containers"].items().to_vec();
            if let Some(container) = containers.last_mut() {
                overwrite(container, &changes["container"]);
            }
            pod.set(&["spec", "containers"], containers);
            overwrite(&mut pod, &changes["pod"]);
            Violation {
                check: changes["check"].text().into(),
                message: changes["message"].text().into(),
                pod,
            }
        };
        Ok(Self {
            compliant: (0..DIFFERENT_PODS).map(|index| pod_factory.pod(index, 3)).collect(),
            violations: yaml::parse(include_str!("violations.yaml"))?
                .items()
                .iter()
                .map(violation)
                .collect(),
        })
    }

    /// The Pods as a webhook gets them, with defaults and managed fields. The cluster must have no policies yet.
    pub(super) fn admitted(plane: &ControlPlane) -> Result<Self> {
        let mut workload = Self::written()?;
        for pod in workload
            .compliant
            .iter_mut()
            .chain(workload.violations.iter_mut().map(|it| &mut it.pod))
        {
            *pod = plane.call("POST", DRY_CREATE, Some(pod))?;
        }
        Ok(workload)
    }
}

/// Makes compliant Pods.
pub(super) struct PodFactory(Value);

impl PodFactory {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(yaml::parse(include_str!("pod.yaml"))?))
    }

    /// The first of the containers, which are at least two, is an init container.
    pub(super) fn pod(&self, index: usize, containers: usize) -> Value {
        let container = |number| {
            let mut container = self.0["spec"]["containers"][0].clone();
            container.set(&["name"], format!("worker-{number}"));
            container.set(
                &["image"],
                format!("images.example.com/billing/worker:v1.{index}.{number}"),
            );
            container
        };
        let mut pod = self.0.clone();
        pod.set(&["metadata", "name"], format!("billing-{index}"));
        pod.set(&["spec", "initContainers"], vec![container(0)]);
        pod.set(&["spec", "containers"], Value::array((1..containers).map(container)));
        pod
    }
}

/// A Deployment of such Pods, with no replicas.
pub(super) fn deployment_of(pod: &Value) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": pod.name() },
        "spec": {
            "replicas": 0,
            "selector": { "matchLabels": pod.labels() },
            "template": { "metadata": { "labels": pod.labels() }, "spec": pod["spec"] },
        },
    })
}

fn overwrite(object: &mut Value, by_dotted_path: &Value) {
    by_dotted_path
        .entries()
        .for_each(|(path, value)| object.set(&path.split('.').collect::<Vec<_>>(), value));
}

/// The review of the creation of a Pod or a Deployment. It is a dry run, which leaves no report to write.
pub(super) fn review(object: &Value) -> Value {
    let (group, plural) = match object.kind() {
        "Deployment" => ("apps", "deployments"),
        _ => ("", "pods"),
    };
    let kind = json!({ "group": group, "version": "v1", "kind": object.kind() });
    let resource = json!({ "group": group, "version": "v1", "resource": plural });
    let mut review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": object.uid(),
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": object.name(),
            "namespace": object.namespace(),
            "operation": "CREATE",
            "userInfo": { "username": "deployer", "groups": ["system:authenticated"] },
            "dryRun": true,
        },
    });
    review.set(&["request", "object"], object);
    review
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_language_has_a_check_for_each_violation() {
        let violations = Workload::written().unwrap().violations;
        assert_eq!(REGO.matches("\nfaults contains ").count(), violations.len());
        assert!(violations.iter().all(|violation| REGO.contains(&violation.message)));
        for family in Family::ALL {
            let policies = family.policies().unwrap();
            assert_eq!(policies.len(), violations.len());
            for (policy, violation) in policies.iter().zip(&violations) {
                assert_eq!(policy.name(), violation.check);
                assert!(policy.to_string().contains(&violation.message), "{}", violation.check);
            }
        }
    }
}
