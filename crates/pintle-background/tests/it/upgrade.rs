
#[tokio::test(start_paused = true)]
async fn copies_are_signed_for_a_rollback_where_kyverno_left_its_key() {
    let cluster = Cluster::new(0);
    cluster.provide_namespace(HOME);
    let key = json!({"data": {"key": "BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc="}});
    cluster.insert(object("Secret", &format!("{HOME}/kyverno-generate-provenance"), key));
    cluster.start_webhook(true);
    cluster.start_leader();
    let policy = "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: copy}, spec: {rules: [{name: make,
        match: {any: [{resources: {kinds: [ConfigMap], names: [trigger]}}]},
        generate: {synchronize: true, apiVersion: v1, kind: Secret, namespace: shop, name: copy,
            data: {stringData: {key: '{{ request.object.data.key }}'}}}}]}}";
    cluster.load(policy).await;
    let set = async |value: &str| {
        cluster.apply(&object("ConfigMap", "shop/trigger", json!({"data": {"key": value}}))).await;
        pass(10).await;
    };
    let signature = || cluster.read("Secret", "shop/copy").annotations()["generate.kyverno.io/provenance"].clone();
    let writes = || cluster.log.lock().iter().filter(|it| it.user == BACKGROUND && it.id.name == "copy" && it.id.kind == "Secret").count();

    set("one").await;
    let first = signature();
    assert!(first.text().starts_with("v1:"), "{first}");
    assert_eq!(writes(), 2, "only the server knows the UID");
    set("two").await;
    assert_eq!((signature(), writes()), (first.clone(), 3), "an update keeps it, in one write");

    let mut stripped = cluster.read("Secret", "shop/copy");
    stripped.unset(&["metadata", "annotations", "generate.kyverno.io/provenance"]);
    cluster.apply(&stripped).await;
    pass(3600).await;
    assert_eq!((signature(), writes()), (first.clone(), 4));
    cluster.delete(&id("Secret", "shop/copy")).await;
    pass(10).await;
    assert!(signature() != first && !signature().is_null(), "a new object needs a new one");
}
