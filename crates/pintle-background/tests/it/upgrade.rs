//! Taking over what version 1 of the stored format left on a real cluster. The test `upgrade` of the `pintle` crate
//! wrote the fixture, and says what is in it.

use pintle_value::{Value, json, yaml};

use crate::cluster::{BACKGROUND, Cluster, HOME, id, object, pass};

#[tokio::test(start_paused = true)]
async fn nothing_is_lost_recreated_or_restarted() {
    let cluster = Cluster::new(0);
    let mut stored = yaml::parse_all(include_str!("stored-by-version-1.yaml")).unwrap();
    stored.sort_by_key(Value::revision);
    for item in &stored {
        cluster.provide_namespace(item.namespace());
    }
    for item in &stored {
        // Random values and requests depend on resourceVersions, so each object gets the one that it had.
        for filler in cluster.server.revision() + 1..item.revision() {
            cluster.insert(object(
                "ConfigMap",
                &format!("{HOME}/filler"),
                json!({"data": {"n": filler.to_string()}}),
            ));
        }
        cluster.insert(item.clone());
    }
    let written = |kind: &str| {
        let log = cluster.log.lock();
        let own = log
            .iter()
            .filter(|write| write.user == BACKGROUND && write.id.kind == kind);
        let mut names: Vec<_> = own
            .filter(|it| it.id.namespace != HOME)
            .map(|it| it.id.name.to_string())
            .collect();
        names.sort();
        names
    };
    cluster.start_webhook(true);
    for _ in 0..2 {
        cluster.start_leader();
        pass(30).await;
    }
    assert_eq!([written("Secret"), written("ConfigMap")], [[""; 0]; 2]);
    assert_eq!(
        written("Deployment"),
        ["api", "frozen", "frozen"],
        "once for each rule, where it was still to be done"
    );
    assert!(cluster.all("UpdateRequest").is_empty());

    // Each copy is in sync, and is the policy's own.
    let before = cluster.read("Secret", "team-a/password");
    cluster
        .apply(&object(
            "Secret",
            "team-a/password",
            json!({"data": {"password": "bWluZQ=="}}),
        ))
        .await;
    cluster
        .apply(&object(
            "Secret",
            "default/registry",
            json!({"data": {"token": "dHdv"}}),
        ))
        .await;
    cluster
        .delete(&id("ConfigMap", "team-a/made-by-kubernetes-admin"))
        .await;
    pass(10).await;
    assert_eq!(cluster.read("Secret", "team-a/password")["data"], before["data"]);
    assert_eq!(cluster.read("Secret", "team-a/registry")["data"]["token"], "dHdv");
    assert!(!cluster.read("ConfigMap", "team-a/made-by-kubernetes-admin").is_null());
    cluster.delete(&id("ClusterPolicy", "tenants")).await;
    cluster.delete(&id("GeneratingPolicy", "everywhere")).await;
    pass(30).await;
    let exists = |kind, path| !cluster.read(kind, path).is_null();
    assert!(!exists("Secret", "team-a/password") && !exists("ConfigMap", "team-a/everywhere"));
    assert!(exists("Secret", "team-a/registry"), "a clone");
    assert!(exists("ConfigMap", "kube-system/everywhere"), "its trigger is excluded");
}
