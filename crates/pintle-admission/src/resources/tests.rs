use futures::future::join_all;
use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Events, Metrics, Query, types};
use pintle_memory_server::{Connection, ControlPlane, Server, Setup, Write};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Kind, Policy};
use pintle_value::json;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::callers::{Token, plain_path};
use crate::configurations::{WebhookRole, api};
use crate::route::WebhookType;
use crate::webhooks::tests::Fixture;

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

/// The settings that put a policy on each of the three kinds of webhook.
fn placements() -> [Value; 3] {
    let condition = json!({"name": "c", "expression": "object.metadata.name != 'exempt'"});
    [
        json!({"failurePolicy": "Fail"}),
        json!({"failurePolicy": "Ignore"}),
        json!({"matchConditions": [condition]}),
    ]
}

/// The policy `p` with these settings, and others with these failure policies.
fn documents(settings: &Value, others: &[&str]) -> Vec<Value> {
    let mut documents = vec![policy("Enforce", settings)];
    for (index, failure_policy) in others.iter().enumerate() {
        let mut other = policy("Enforce", &json!({"failurePolicy": failure_policy}));
        other.set(&["metadata", "name"], format!("other-{index}"));
        documents.push(other);
    }
    documents
}

/// The validating configuration that a leader writes for these policies.
fn configuration(documents: &[Value], token: Option<&Token>) -> Value {
    let policies: Vec<_> = documents.iter().filter_map(Policy::compile).map(Arc::new).collect();
    Fixture::new(Options::example()).configuration(WebhookType::Validate, &policies, token)
}

fn paths(configuration: &Value) -> Vec<String> {
    configuration["webhooks"].items().iter().map(plain_path).collect()
}

/// A replica that has seen these policies and no webhook configuration.
async fn replica(documents: &[Value]) -> (Arc<Resources>, WebhookMirror) {
    let client = client();
    for document in documents {
        client.create(&policies(), document).await.unwrap();
    }
    let mirror = WebhookMirror::start(&client, WebhookRole::Admission);
    let cluster = Cluster::start(client, pintle_cluster::Options::default());
    cluster.ready().await;
    mirror.synced().await;
    let resources = Resources::new(cluster, Options::example().into(), mirror.clone(), None, None);
    (Arc::new(resources), mirror)
}

/// The names of the policies that a path runs for a ConfigMap.
async fn run(replica: &Arc<Resources>, path: &str, name: &str) -> Vec<String> {
    let selection = replica.select(path, &request(name)).await.unwrap().unwrap();
    let reviewed = replica.answer(&selection, request(name), TIMEOUT).await.unwrap();
    reviewed
        .outcomes
        .iter()
        .map(|it| it.policy.id.name.to_string())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_policy_runs_once_whichever_version_of_it_the_leader_and_each_replica_have_seen() {
    for others in [
        &[][..],
        &["Fail"],
        &["Ignore"],
        &["Fail", "Fail", "Ignore"],
        &["Ignore", "Ignore"],
    ] {
        let versions = placements().map(|settings| documents(&settings, others));
        let mut replicas = Vec::new();
        for version in &versions {
            replicas.push(replica(version).await.0);
        }
        for version in &versions {
            let mut ran = Vec::new();
            for path in paths(&configuration(version, Some(&Token::generate()))) {
                let answers = join_all(replicas.iter().map(|replica| run(replica, &path, "a"))).await;
                assert!(answers.iter().all(|it| *it == answers[0]), "{path}: {answers:?}");
                ran.extend(answers[0].clone());
            }
            let mut expected: Vec<_> = version.iter().map(Value::name).collect();
            expected.sort_unstable();
            ran.sort();
            assert_eq!(ran, expected, "{version:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_webhook_runs_a_policy_under_its_new_conditions() {
    let [_, _, conditional] = placements();
    let (replica, _) = replica(&documents(&conditional, &["Fail"])).await;
    assert_eq!(run(&replica, "/validate/fail/all", "a").await, ["other-0", "p"]);
    assert_eq!(run(&replica, "/validate/fail/all", "exempt").await, ["other-0"]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_path_also_runs_what_the_stored_configuration_lists() {
    let [fail, ignore, _] = placements();
    let (replica, mirror) = replica(&documents(&ignore, &[])).await;
    let client = replica.cluster.client();
    let api = api(WebhookType::Validate);
    assert!(run(&replica, "/validate/fail", "a").await.is_empty());

    let mut changes = mirror.subscribe();
    let before_the_edit = configuration(&documents(&fail, &[]), None);
    assert_eq!(paths(&before_the_edit), ["/validate/fail"]);
    let stored = client.create(&api, &before_the_edit).await.unwrap();
    changes.changed().await;
    assert_eq!(run(&replica, "/validate/fail", "a").await, ["p"]);
    assert_eq!(run(&replica, "/validate/ignore", "a").await, ["p"]);

    client
        .delete(&api, "", stored.name(), &Deletion::of(&stored))
        .await
        .unwrap();
    changes.changed().await;
    assert!(run(&replica, "/validate/fail", "a").await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_selection_is_cached_until_a_policy_changes() {
    let (replica, _) = replica(&[]).await;
    let select = async || {
        replica
            .select("/validate/fail/all", &request("a"))
            .await
            .unwrap()
            .unwrap()
    };
    let first = select().await;
    assert!(Arc::ptr_eq(&first, &select().await));
    assert_eq!(first.label, "/validate/fail");

    let mut changes = replica.cluster.policies().subscribe();
    let new = policy("Enforce", &json!({}));
    replica.cluster.client().create(&policies(), &new).await.unwrap();
    changes.changed().await.unwrap();
    assert_eq!(run(&replica, "/validate/fail/all", "a").await, ["p"]);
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
    let mirror = WebhookMirror::start(&client, WebhookRole::Admission);
    let resources = Resources::new(cluster, Options::example().into(), mirror, None, None);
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
