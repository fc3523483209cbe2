//! The sandbox, and the way from Kyverno to Pintle and back, with real helm on a real API server.

mod gitops;
mod outage;
mod preflight;
mod sandbox;
mod shadow;
mod switch;

use pintle_sandbox::{ControlPlane, Program, Result};

use crate::{CHART, PINTLE};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/install");

/// Hooks are left out, since no kubelet would run them: `hook` does.
fn helm(plane: &ControlPlane, args: &[&str]) -> Result<String> {
    plane.run(Program::Helm.locate()?, &[args, &["--no-hooks"]].concat(), "")
}

/// Runs one of the chart's hooks as its Job would, with the arguments and permissions that the chart gives it.
fn hook(plane: &ControlPlane, name: &str, release: &[&str]) -> Result<(bool, String)> {
    let template = [
        &[
            "template",
            "--dry-run=server",
            "--is-upgrade",
            "--show-only=templates/hooks.yaml",
        ],
        release,
    ]
    .concat();
    let mut objects = pintle_value::yaml::parse_all(&plane.run(Program::Helm.locate()?, &template, "")?)?;
    objects.retain(|object| object.annotations()["helm.sh/hook"] == name);
    let job = objects.remove(objects.iter().position(|object| object.kind() == "Job").unwrap());
    let pod = &job["spec"]["template"]["spec"];
    let kubeconfig = || plane.kubeconfig_of(job.namespace(), pod["serviceAccountName"].text(), name);
    if let Some(last_role) = objects.iter().rfind(|object| object.kind().ends_with("Role")) {
        plane.apply(&objects.iter().map(|object| format!("{object}\n")).collect::<String>())?;
        let [verb, resource] =
            ["verbs", "resources"].map(|list| last_role["rules"].items().last().unwrap()[list][0].text());
        let account = format!("--kubeconfig={}", kubeconfig()?.display());
        let can_i = ["auth", "can-i", verb, resource, "-n", job.namespace(), &account];
        plane.wait("the hook's permissions", || Ok(plane.kubectl(&can_i).is_ok()))?;
    }
    let args = pod["containers"][0]["args"].items().iter().map(|arg| arg.text());
    let output = plane
        .command(PINTLE)
        .args(args)
        .env("KUBECONFIG", kubeconfig()?)
        .output()?;
    Ok((
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    ))
}

/// The names of the webhook configurations.
fn webhooks(plane: &ControlPlane) -> Result<String> {
    plane.kubectl(&[
        "get",
        "validatingwebhookconfigurations,mutatingwebhookconfigurations",
        "--output=name",
    ])
}
