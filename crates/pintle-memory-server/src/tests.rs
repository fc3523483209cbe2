use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_cluster::client::{Change, Deletion};
use pintle_cluster::{Client, Discovery, Error, Query, types};
use pintle_policy::matcher::TypePattern;
use pintle_value::{Value, json};
use tokio::time::sleep;

use super::*;

/// Admission takes a second. The user `guest` may only get.
struct Plane {
    server: Server,
    admitted: Mutex<Vec<Write>>,
}

impl ControlPlane for Plane {
    fn server(&self) -> &Server {
        &self.server
    }

    fn allows(&self, request: &Request) -> bool {
        request.user != "guest" || request.permission() == "get"
    }

    fn admit<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Value, Error>> {
        self.admitted.lock().push(write.clone());
        sleep(Duration::from_secs(1)).map(|()| Ok(write.new.clone())).boxed()
    }
}

fn start() -> (Arc<Plane>, Client) {
    let clock = Box::new(|| Timestamp::UNIX_EPOCH);
    let server = Server::new(Setup {
        clock,
        source: None,
        implies_namespaces: false,
    });
    server.limit_pages(2);
    let subresources = ["", "status", "scale"].map(|name| types::deployments().with_subresource(name));
    for api in [types::namespaces(), types::secrets(), types::own_access_reviews()]
        .into_iter()
        .chain(subresources)
    {
        server.serve(api, true);
    }
    server.insert(
        &types::namespaces(),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}),
    );
    let plane = Arc::new(Plane {
        server,
        admitted: Mutex::default(),
    });
    (Arc::clone(&plane), Connection::new(plane, "admin").client())
}

fn named(name: &str, rest: Value) -> Value {
    merge::patch(json!({"metadata": {"namespace": "shop", "name": name}}), &rest)
}

#[tokio::test(start_paused = true)]
async fn preconditions_hold_and_a_write_that_changes_nothing_is_none() {
    let ((plane, client), api) = (start(), types::secrets());
    let first = client
        .create(&api, &named("a", json!({"stringData": {"key": "x"}})))
        .await
        .unwrap();
    assert_eq!([first["data"]["key"].text(), first["type"].text()], ["eA==", "Opaque"]);
    assert!(
        client
            .create(&api, &named("a", json!({})))
            .await
            .unwrap_err()
            .is_already_exists()
    );
    assert_eq!(
        plane.admitted.lock().len(),
        2,
        "admission does not know that the name is taken"
    );
    assert_eq!(client.replace(&api, &first).await.unwrap(), first);

    let second = client
        .merge(&api, "shop", "a", &json!({"immutable": true}))
        .await
        .unwrap();
    assert!(client.replace(&api, &first).await.unwrap_err().is_conflict());
    for patch in [
        json!({"data": {"key": "eQ=="}}),
        json!({"type": "other"}),
        json!({"immutable": null}),
    ] {
        assert!(
            client.merge(&api, "shop", "a", &patch).await.unwrap_err().is_invalid(),
            "{patch}"
        );
    }
    let another = Deletion {
        uid: Some("another".into()),
        ..Deletion::default()
    };
    assert!(
        client
            .delete(&api, "shop", "a", &another)
            .await
            .unwrap_err()
            .is_conflict()
    );
    assert_eq!(
        client
            .dry_run(true)
            .delete(&api, "shop", "a", &Deletion::of(&first))
            .await,
        Ok(true)
    );
    assert_eq!(client.get(&api, "shop", "a").await, Ok(Some(second)));
}

#[tokio::test(start_paused = true)]
async fn subresources_write_only_their_part() {
    let ((_, client), api) = (start(), types::deployments());
    let all = |number: u8| json!({"spec": {"replicas": number, "paused": number}, "status": {"replicas": number}});
    client.create(&api, &named("web", all(1))).await.unwrap();
    client
        .merge(&api.with_subresource("status"), "shop", "web", &all(2))
        .await
        .unwrap();
    let scale = client
        .merge(&api.with_subresource("scale"), "shop", "web", &all(3))
        .await
        .unwrap();
    let stored = client.get(&api, "shop", "web").await.unwrap().unwrap();
    assert_eq!((scale.kind(), stored.generation()), ("Scale", 2));
    assert_eq!(
        [&stored["spec"], &stored["status"]],
        [&json!({"replicas": 3, "paused": 1}), &json!({"replicas": 2})]
    );

    let discovery = Discovery::new(&client);
    discovery.refresh().await.unwrap();
    assert_eq!(
        discovery.matching(&TypePattern::parse("Deployment/scale").unwrap())[0]
            .body
            .kind,
        "Scale"
    );
}

#[tokio::test(start_paused = true)]
async fn finalizers_and_namespaces_hold_up_a_deletion() {
    let ((plane, client), api) = (start(), types::secrets());
    client
        .create(&api, &named("a", json!({"metadata": {"finalizers": ["keep"]}})))
        .await
        .unwrap();
    client.delete(&api, "shop", "a", &Deletion::default()).await.unwrap();
    assert!(
        client
            .get_metadata(&api, "shop", "a")
            .await
            .unwrap()
            .unwrap()
            .is_terminating()
    );
    client
        .merge(&api, "shop", "a", &json!({"metadata": {"finalizers": null}}))
        .await
        .unwrap();
    assert_eq!(client.get(&api, "shop", "a").await, Ok(None));

    client
        .delete(&types::namespaces(), "", "shop", &Deletion::default())
        .await
        .unwrap();
    assert!(
        client
            .create(&api, &named("b", json!({})))
            .await
            .unwrap_err()
            .is_namespace_terminating()
    );
    plane.server.finalize(
        &types::namespaces(),
        &plane.server.get(&types::namespaces(), "", "shop").unwrap(),
    );
    assert!(
        client
            .create(&api, &named("b", json!({})))
            .await
            .unwrap_err()
            .is_not_found()
    );
    assert!(
        client
            .get(&types::pods(), "shop", "a")
            .await
            .unwrap_err()
            .is_not_served()
    );
}

#[tokio::test(start_paused = true)]
async fn pages_show_one_moment_and_a_watch_all_that_follows() {
    let ((plane, client), api, query) = (start(), types::secrets(), Query::labelled("shown"));
    let label = |value: Option<&str>| json!({"metadata": {"labels": {"shown": value}}});
    for name in ["a", "b", "c"] {
        client.create(&api, &named(name, label(Some("")))).await.unwrap();
    }
    let first = client.page(&api, "", &query, "").await.unwrap();
    client.merge(&api, "shop", "c", &label(None)).await.unwrap();
    client.create(&api, &named("d", label(Some("")))).await.unwrap();
    let second = client.page(&api, "", &query, &first.next).await.unwrap();
    assert_eq!(second.items.iter().map(Value::name).collect::<Vec<_>>(), ["c"]);

    let changes = client.changes(&api, "", &query, &first.resource_version).await.unwrap();
    let changes: Vec<_> = changes.take(2).collect().await;
    assert!(
        matches!(&changes[..], [Ok(Change::Deleted(c)), Ok(Change::Applied(d))] if [c.name(), d.name()] == ["c", "d"])
    );

    plane.server.compact();
    let Err(Error::Expired { token, .. }) = client.page(&api, "", &query, &first.next).await else {
        panic!()
    };
    assert_eq!(
        client.page(&api, "", &query, &token).await.unwrap().items[0].name(),
        "d"
    );
    assert_eq!(
        client
            .changes(&api, "", &query, &first.resource_version)
            .await
            .err()
            .unwrap()
            .code(),
        Some(410)
    );
}

#[tokio::test(start_paused = true)]
async fn a_write_outlives_its_caller_and_is_admitted_again_if_it_is_overtaken() {
    let ((plane, client), api) = (start(), types::secrets());
    client.create(&api, &named("a", json!({}))).await.unwrap();
    for key in ["one", "two"] {
        assert!(
            client
                .merge(&api, "shop", "a", &json!({"data": {key: ""}}))
                .now_or_never()
                .is_none()
        );
    }
    sleep(Duration::from_secs(5)).await;
    assert_eq!(
        plane.server.get(&api, "shop", "a").unwrap()["data"],
        json!({"one": "", "two": ""})
    );
    assert_eq!(plane.admitted.lock().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn permissions_go_by_the_user() {
    let guest = Connection::new(start().0, "guest").client();
    let api = types::secrets();
    assert!(
        guest
            .list(&api, "", &Query::default())
            .await
            .unwrap_err()
            .is_forbidden()
    );
    assert_eq!(
        [
            guest.can("get", &api, "", "").await,
            guest.can("list", &api, "", "").await
        ],
        [Ok(true), Ok(false)]
    );
}
