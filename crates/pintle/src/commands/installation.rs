//! The settings of an installation, Kyverno's or ours, as its Deployments give them.

use anyhow::Context;
use pintle_cluster::{Client, Query, types};
use pintle_policy::Kind;
use pintle_rehearsal::Settings;
use pintle_value::Value;

use super::serve;

pub(crate) const CONTROLLERS: [&str; 4] = ["admission", "background", "cleanup", "reports"];

pub(crate) async fn deployments(client: &Client, namespace: &str) -> anyhow::Result<Vec<Value>> {
    let all = client.list(&types::deployments(), namespace, &Query::default()).await;
    let all = all.with_context(|| format!("cannot list the Deployments in namespace {namespace}"))?;
    Ok(all.into_iter().filter(is_controller).collect())
}

pub(crate) fn is_controller(document: &Value) -> bool {
    let component = document.labels()["app.kubernetes.io/component"].text();
    document.kind() == "Deployment"
        && component
            .strip_suffix("-controller")
            .is_some_and(|it| CONTROLLERS.contains(&it))
}

/// Whether it is a policy or an exception of the kinds that Kyverno 1.20 no longer runs.
pub(crate) fn is_classic(document: &Value) -> bool {
    document.gvk().group == "kyverno.io" && (Kind::of(document).is_some() || document.kind() == "PolicyException")
}

/// The flags of a Deployment of Kyverno's, or of ours.
pub(crate) fn flags(deployment: &Value) -> Vec<String> {
    let words = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .items()
        .iter()
        .map(Value::text);
    words.skip_while(|word| *word == "serve").map(str::to_owned).collect()
}

/// The settings of the controllers among some files' objects, or else the defaults.
pub(super) fn settings_among(namespace: &str, objects: &[Value]) -> anyhow::Result<Settings> {
    let is_ours = |it: &&Value| is_controller(it) && ["", namespace].contains(&it.namespace());
    settings(namespace, &objects.iter().filter(is_ours).cloned().collect::<Vec<_>>())
}

pub(super) fn settings(namespace: &str, deployments: &[Value]) -> anyhow::Result<Settings> {
    let mut settings = serve::settings_of(namespace, deployments.iter().flat_map(flags).collect())?;
    if let Some(name) = config_map(deployments) {
        settings.cluster.config_map = name.into();
    }
    Ok(settings)
}

/// The name of the main ConfigMap, if they give one.
pub(super) fn config_map(deployments: &[Value]) -> Option<&str> {
    let mut variables = deployments
        .iter()
        .flat_map(|it| it["spec"]["template"]["spec"]["containers"][0]["env"].items());
    variables.find(|variable| variable["name"] == "INIT_CONFIG")?["value"].as_str()
}
