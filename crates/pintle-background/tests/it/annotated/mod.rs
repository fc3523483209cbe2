//! Restarts and copies by annotation, and the scheduler of restarts.

mod copies;
mod jobs;
mod restarts;
mod scheduler;

use std::sync::Arc;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_background::status::{Details, PREFIX};
use pintle_background::{ReflectOptions, ReloadOptions};
use pintle_memory_server::merge;
use pintle_value::{Value, Wildcard, json};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{BACKGROUND, Cluster, HOME, Written, api, id, object, pass};

pub(crate) const AUTO: (&str, &str) = ("reloader.stakater.com/auto", "true");
pub(crate) const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub(crate) const ONE_AT_A_TIME: (&str, &str) = ("restart.kyverno.io/max-concurrent", "1");
pub(crate) const ALLOWED: (&str, &str) = ("reflector.v1.k8s.emberstack.com/reflection-allowed", "true");
pub(crate) const AUTOMATIC: (&str, &str) = ("reflector.v1.k8s.emberstack.com/reflection-auto-enabled", "true");
pub(crate) const SELECTOR: &str = "reflector.v1.k8s.emberstack.com/reflection-auto-namespaces-selector";
pub(crate) const REFLECTS: &str = "reflector.v1.k8s.emberstack.com/reflects";

/// The Secret `vault/db`, which asks to be copied to the namespaces with the label `tenant=yes`.
pub(crate) fn source(value: &str) -> Value {
    let annotations = [ALLOWED, AUTOMATIC, (SELECTOR, "tenant=yes")];
    with(secret("vault/db", value), &annotations)
}

/// With both controllers on and no process running yet. Copies may come from `vault`.
pub(crate) fn stopped(seed: u64, reload: ReloadOptions) -> Arc<Cluster> {
    let cluster = Cluster::new(seed);
    let reflect = ReflectOptions {
        source_namespaces: vec![Wildcard::new("vault*")],
        excluded_namespaces: vec![Wildcard::new("kube-*")],
    };
    let mut options = cluster.options.lock();
    (options.reload, options.reflect) = (Some(reload), Some(reflect));
    drop(options);
    cluster
}

/// With these objects there before Pintle starts.
async fn started(reload: ReloadOptions, objects: impl IntoIterator<Item = Value>) -> Arc<Cluster> {
    let cluster = stopped(0, reload);
    objects.into_iter().for_each(|object| cluster.insert(object));
    cluster.revive(true);
    pass(5).await;
    cluster
}

pub(crate) fn with(object: Value, annotations: &[(&str, &str)]) -> Value {
    merge::patch(
        object,
        &json!({"metadata": {"annotations": Value::object(annotations.iter().copied())}}),
    )
}

pub(crate) fn secret(path: &str, value: &str) -> Value {
    object("Secret", path, json!({"data": {"key": BASE64_STANDARD.encode(value)}}))
}

/// What a Secret made by [`secret`] holds.
pub(crate) fn value(secret: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"]["key"].text()).unwrap()).unwrap()
}

/// Reloader's hash of such a Secret.
pub(crate) fn hash(value: &str) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("key={value}").as_bytes()))
}

/// It reads the Secrets `db` and `cache`.
pub(crate) fn workload(kind: &str, path: &str, annotations: &[(&str, &str)]) -> Value {
    let sources = ["db", "cache"].map(|name| json!({"secretRef": {"name": name}}));
    let spec = json!({"template": {"spec": {"containers": [{"name": "app", "envFrom": sources}]}}});
    let spec = if kind == "CronJob" {
        json!({"jobTemplate": {"spec": spec}})
    } else {
        spec
    };
    with(object(kind, path, json!({"spec": spec})), annotations)
}

/// The hash of `db` that a workload was restarted for, by either strategy.
pub(crate) fn mark(workload: &Value) -> String {
    let template = &workload["spec"]["template"];
    let note =
        json::parse(template.annotations()["reloader.stakater.com/last-reloaded-from"].text()).unwrap_or_default();
    let mut variables = template["spec"]["containers"][0]["env"].items().iter();
    match variables.find(|variable| variable["name"] == "STAKATER_DB_SECRET") {
        Some(variable) => variable["value"].text().into(),
        None if note["name"] == "db" => note["hash"].text().into(),
        None => note["others"]["STAKATER_DB_SECRET"].text().into(),
    }
}

/// Pintle's writes outside its own namespace.
pub(crate) fn writes(cluster: &Cluster) -> Vec<Written> {
    let is_ours = |write: &&Written| write.user == BACKGROUND && ![HOME, ""].contains(&write.id.namespace.as_str());
    cluster.log.lock().iter().filter(is_ours).cloned().collect()
}

/// The names of the objects that they went to, in order.
fn written(cluster: &Cluster) -> String {
    writes(cluster)
        .iter()
        .map(|write| write.id.name.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

async fn change(cluster: &Arc<Cluster>, object: Value) {
    cluster.apply(&object).await;
    pass(5).await;
}

/// Has the next updates of a kind refused, as by a webhook.
fn refuse(cluster: &Cluster, kind: &'static str, message: &str) {
    let refusal = ("update", kind, pintle_memory_server::status::plain(400, message));
    cluster.faults.lock().scripted.extend(vec![refusal; 20]);
}

async fn unannotate(cluster: &Arc<Cluster>, kind: &str, path: &str, key: &str) {
    let mut object = cluster.read(kind, path);
    object.unset(&["metadata", "annotations", key]).unwrap();
    cluster.client("user").replace(api(kind), &object).await.unwrap();
}

/// The stored status of all background work, as text.
pub(crate) fn status(cluster: &Cluster) -> String {
    let stored = cluster.read("ConfigMap", &format!("{HOME}/{PREFIX}background"));
    format!("{:?}", Details::read(&stored))
}

/// Stands in for the Deployment controller and the kubelets: a rollout takes two seconds, unless `db` holds `bad`.
pub(crate) fn run_pods(cluster: &Arc<Cluster>) -> AbortOnDropHandle<()> {
    let cluster = Arc::clone(cluster);
    AbortOnDropHandle::new(tokio::spawn(async move {
        let client = cluster.client("controller");
        let status = api("Deployment").with_subresource("status");
        loop {
            let behind = cluster
                .all("Deployment")
                .into_iter()
                .filter(|it| !is_observed(it))
                .collect::<Vec<_>>();
            pass(2).await;
            for deployment in behind {
                let db = cluster.get(&id("Secret", &format!("{}/db", deployment.namespace())));
                let available = i64::from(value(&db) != "bad");
                let patch = json!({"status": {
                    "observedGeneration": deployment.generation(),
                    "replicas": 1, "updatedReplicas": 1, "availableReplicas": available,
                }});
                _ = client
                    .merge(&status, deployment.namespace(), deployment.name(), &patch)
                    .await;
            }
        }
    }))
}

pub(crate) fn is_observed(deployment: &Value) -> bool {
    deployment["status"]["observedGeneration"].as_i64() == Some(deployment.generation())
}
