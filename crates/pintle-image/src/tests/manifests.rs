//! Signed objects.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json, yaml};

use super::server::Server;
use super::signers::Signer;
use super::world::{Cluster, by_key, request, rule};

/// A ClusterPolicy with these fields under `validate.manifests`.
pub(super) fn manifests(fields: &str) -> Value {
    let mut policy = rule("p", "");
    let rule =
        format!("[{{name: r, match: {{resources: {{kinds: [ConfigMap]}}}}, validate: {{manifests: {{{fields}}}}}}}]");
    policy.set(&["spec", "rules"], yaml::parse(&rule).unwrap());
    policy
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

#[test]
fn a_signed_manifest_must_be_unchanged() {
    let signer = Signer::new();
    let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: v}}";
    let mut object = yaml::parse(text).unwrap();
    let judge = |fields: &str, object: &Value| {
        let policy = manifests(&format!(
            "annotationDomain: x.example, {}, {fields}",
            by_key(&signer.pem())
        ));
        Cluster::new(&[policy]).review(request(object.clone())).1
    };
    assert!(judge("", &object).ends_with(".attestors[0].entries[0].keys: signature not found"));
    let message = BASE64_STANDARD.encode(gzip(text.as_bytes()));
    object.set(
        &["metadata", "annotations"],
        json!({"x.example/message": message, "x.example/signature": signer.sign(text.as_bytes())}),
    );
    assert_eq!(judge("", &object), "pass: verified manifest signatures");
    object.set(&["data", "k"], "w");
    assert!(
        judge("", &object).ends_with(r#"diff found; {"items":[{"key":"data.k","values":{"after":"w","before":"v"}}]}"#)
    );
    assert!(
        judge(
            "ignoreFields: [{objects: [{kind: ConfigMap}], fields: [data]}]",
            &object
        )
        .starts_with("pass")
    );
}

#[test]
fn a_signed_image_may_hold_the_manifest() {
    let server = Server::start();
    let signer = Signer::new();
    let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: v}}";
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    archive
        .append_data(&mut header, "shop/a.yaml", text.as_bytes())
        .unwrap();
    let layer = server.layer("application/gzip", &gzip(&archive.into_inner().unwrap()), Value::Null);
    let image = format!("{}/app:yaml", server.host);
    let digest = server.manifest("yaml", &json!({"layers": [layer]}));
    let judge = |fields: &str, object: &Value| {
        Cluster::new(&[manifests(&format!("{}, {fields}", by_key(&signer.pem())))])
            .review(request(object.clone()))
            .1
    };
    let stored = format!("repository: '{image}'");
    let mut object = yaml::parse(text).unwrap();
    assert!(judge(&stored, &object).ends_with("no signatures found"));
    server.attach(&digest, "sig", &[signer.signature(&server, &digest)]);
    assert_eq!(judge(&stored, &object), "pass: verified manifest signatures");
    object.set(
        &["metadata", "annotations", "cosign.sigstore.dev/resourceBundleRef"],
        image,
    );
    assert_eq!(judge("", &object), "pass: verified manifest signatures");
    object.set(&["data", "k"], "w");
    assert!(judge("", &object).contains("diff found"));
}
