//! What policies add to a dry-run create of a Pod through the API server, which is the delay that a user feels.

use std::fs;

use anyhow::Result;
use pintle_sandbox::{ControlPlane, Error};
use pintle_value::{Value, json};

use crate::bench::load::Requests;
use crate::bench::usage::Processes;
use crate::bench::webhook::expect_refusal;
use crate::bench::workload::{DRY_CREATE, Family, Workload};

/// The creates of the compliant Pods. A refusal is an HTTP error, so a load of them also shows that they are allowed.
pub(super) fn requests(plane: &ControlPlane) -> Result<Requests> {
    let kubeconfig = json::parse(fs::read(plane.kubeconfig())?)?;
    let server = kubeconfig["clusters"][0]["cluster"]["server"].text();
    let token = kubeconfig["users"][0]["user"]["token"].text();
    let mut creates = Requests::to(server.trim_start_matches("https://")).with_bearer_token(token);
    for pod in Workload::written()?.compliant {
        creates.add(DRY_CREATE, &pod.to_string());
    }
    Ok(creates)
}

pub(super) fn api_server(plane: &ControlPlane) -> Processes {
    Processes(plane.api_server_id().into_iter().collect())
}

/// Waits until the API server refuses each violation, with the message of the check that it breaks.
pub(super) fn wait_until_enforced(plane: &ControlPlane) -> Result<()> {
    for violation in Workload::written()?.violations {
        let refusal = || match plane.call("POST", DRY_CREATE, Some(&violation.pod)) {
            Err(Error::Status { message, .. }) => Ok(Some(message)),
            answer => answer.map(|_| None),
        };
        plane.wait(&format!("{} to be enforced", violation.check), || {
            Ok(refusal()?.is_some())
        })?;
        expect_refusal(&violation, refusal()?)?;
    }
    Ok(())
}

/// Gives the API server the ValidatingPolicies' expressions as policies of its own.
pub(super) fn create_native_policies(plane: &ControlPlane) -> Result<()> {
    for policy in Family::Cel.policies()? {
        let create = |plural: &str, spec: Value| {
            let object = json!({ "metadata": policy["metadata"], "spec": spec });
            let collection = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
            plane.call("POST", &collection, Some(&object))
        };
        let mut spec = policy["spec"].clone();
        let binding = json!({ "policyName": policy.name(), "validationActions": spec.unset(&["validationActions"]) });
        create("validatingadmissionpolicies", spec)?;
        create("validatingadmissionpolicybindings", binding)?;
    }
    Ok(())
}

/// Returns once the API server admits every violation.
pub(super) fn unbind_native_policies(plane: &ControlPlane) -> Result<()> {
    let bindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    plane.call("DELETE", bindings, None)?;
    for violation in Workload::written()?.violations {
        plane.wait(&format!("{} to be admitted", violation.check), || {
            Ok(plane.call("POST", DRY_CREATE, Some(&violation.pod)).is_ok())
        })?;
    }
    Ok(())
}
