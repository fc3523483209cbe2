use pintle_cluster::{Client, Events, Metrics, Query, types};
use pintle_memory_server::{Connection, ControlPlane, Server, Setup, Write};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Kind, Policy};
use pintle_value::json;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::configurations::{api, resource_configuration};
use crate::route::WebhookType;

const TIMEOUT: Duration = Duration::from_secs(10);

struct AdmitsAll(Server);

impl ControlPlane for AdmitsAll {
    fn server(&self) -> &Server {
        &self.0
    }

    fn admit<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Value, pintle_cluster::Error>> {
        Box::pin(std::future::ready(Ok(write.new.clone())))
    }
}

fn policies() -> ApiType {
    Kind::named("ClusterPolicy").unwrap().into()
}

fn client() -> Client {
    let server = Server::new(Setup {
        clock: Box::new(jiff::Timestamp::now),
        source: None,
        implies_namespaces: true,
    });
    let served = [types::events(), policies(), types::config_maps(), types::namespaces()];
    for api in served.into_iter().chain(WebhookType::ALL.map(api)) {
        server.serve(api, true);
    }
    Connection::new(Arc::new(AdmitsAll(server)), "pintle").client()
}

/// A policy that every ConfigMap fails.
fn policy(action: &str, webhook: &Value) -> Value {
    let rule = json!({
        "name": "r",
        "match": {"any": [{"resources": {"kinds": ["ConfigMap"], "operations": ["CREATE"]}}]},
        "validate": {"failureAction": action, "deny": {}},
    });
    let spec = json!({"background": false, "webhookConfiguration": webhook, "rules": [rule]});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec})
}

fn request(name: &str) -> Request {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shop"}});
    Request::new(Operation::Create, types::config_maps(), object)
}

fn webhook(path: &str, resource: &str) -> Value {
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE"], "scope": "Namespaced",
    });
    json!({"clientConfig": {"url": format!("https://pintle/validate/{path}")}, "rules": [rule]})
}

/// A replica that has no leader, with one enforced policy.
async fn replica(settings: &Value) -> Arc<Resources> {
    let client = client();
    client.create(&policies(), &policy("Enforce", settings)).await.unwrap();
    let cluster = Cluster::start(client, pintle_cluster::Options::default());
    let resources = Resources::new(cluster, Options::example().into(), WebhookRole::Admission, None, None);
    resources.cluster.ready().await;
    futures::future::join_all(resources.selections.watches.iter().map(Mirror::synced)).await;
    Arc::new(resources)
}

/// Stores the webhooks, and gives whether `/validate/fail` and `/validate/ignore` then refuse a ConfigMap.
async fn refusals(replica: &Arc<Resources>, webhooks: &[Value], name: &str) -> [bool; 2] {
    let client = replica.cluster.client();
    let api = api(WebhookType::Validate);
    let metadata = json!({"name": resource_configuration(WebhookType::Validate)});
    let mut configuration = json!({"apiVersion": api.api_version(), "kind": api.kind, "metadata": metadata});
    let stored = client.get(&api, "", configuration.name()).await.unwrap();
    let mut changes = replica.selections.watches[1].subscribe();
    match stored {
        Some(stored) if stored["webhooks"].items() == webhooks => changes.mark_changed(),
        Some(mut stored) => {
            stored.set(&["webhooks"], Value::array(webhooks));
            client.replace(&api, &stored).await.unwrap();
        }
        None => {
            configuration.set(&["webhooks"], Value::array(webhooks));
            client.create(&api, &configuration).await.unwrap();
        }
    }
    changes.changed().await.unwrap();
    let refuses = async |path| {
        let selection = replica.select(path, &request(name)).await.unwrap().unwrap();
        let reviewed = replica.answer(&selection, request(name), TIMEOUT).await.unwrap();
        reviewed.answer.denial.is_some()
    };
    [refuses("/validate/fail").await, refuses("/validate/ignore").await]
}

#[tokio::test(start_paused = true)]
async fn the_old_path_runs_a_policy_until_its_new_failure_policy_is_stored() {
    let replica = replica(&json!({"failurePolicy": "Ignore"})).await;
    let mut for_a_tenant = webhook("ignore", "configmaps");
    let condition = json!({"name": "tenants", "expression": "request.namespace == 'lab'"});
    for_a_tenant.set(&["matchConditions"], json!([condition]));
    for (own, is_displaced) in [
        (None, true),
        (Some(webhook("ignore", "secrets")), true),
        (Some(webhook("ignore", "*")), false),
        (Some(for_a_tenant), true),
        (Some(webhook("ignore", "configmaps")), false),
    ] {
        let webhooks = Vec::from_iter(own.into_iter().chain([webhook("fail", "configmaps")]));
        let found = refusals(&replica, &webhooks, "a").await;
        assert_eq!(found, [is_displaced, true], "{webhooks:?}");
    }
    let settled = replica.select("/validate/fail", &request("a")).await.unwrap().unwrap();
    assert!(settled.displaced.is_none());
}

#[tokio::test(start_paused = true)]
async fn one_shared_path_runs_a_policy_under_its_new_conditions_until_they_are_stored() {
    let condition = json!({"name": "c", "expression": "object.metadata.name != 'exempt'"});
    let replica = replica(&json!({"matchConditions": [condition]})).await;
    let [fail, ignore, own] = ["fail", "ignore", "fail/finegrained/p"].map(|path| webhook(path, "configmaps"));
    let both = [fail.clone(), ignore.clone()];
    assert_eq!(refusals(&replica, &both, "a").await, [true, false]);
    assert_eq!(refusals(&replica, &both, "exempt").await, [false, false]);
    assert!(refusals(&replica, std::slice::from_ref(&ignore), "a").await[1]);
    assert_eq!(refusals(&replica, &[fail, ignore, own], "a").await, [false, false]);
}

#[tokio::test(start_paused = true)]
async fn an_audit_puts_no_name_that_may_come_from_a_secret_into_an_event() {
    let client = client();
    let (sender, queue) = Events::new(10, Metrics::DISABLED);
    let options = pintle_cluster::Options {
        events: sender,
        ..pintle_cluster::Options::default()
    };
    let cluster = Cluster::detached(client.clone(), options);
    let resources = Resources::new(cluster, Options::example().into(), WebhookRole::Admission, None, None);
    let audit = Policy::compile(&policy("Audit", &json!({}))).unwrap();
    let set = PolicySet::new(vec![Arc::new(audit)], Vec::new());
    let mut secret = request("hunter2");
    secret.secrecy = Secrecy::of_background_write(&secret, Vec::new());
    for mut request in [request("public"), secret] {
        request.stage = Stage::Validating;
        let admission_options = resources.options.admission_options(Rules::Urgent);
        let mut decision = admit(&set, &request, &admission_options, &resources.cluster.world(TIMEOUT));
        assert_eq!((decision.is_allowed(), decision.outcomes.len()), (true, 1));
        resources.publish(&request, &mut decision);
    }
    let stop = CancellationToken::new();
    stop.cancel();
    queue.write(client.clone(), "replica".into(), stop).await;
    let written = json!(client.list(&types::events(), "", &Query::default()).await.unwrap()).to_string();
    assert!(written.contains("public") && !written.contains("hunter2"), "{written}");
}
