//! Bad signatures, and registries that misbehave or want credentials.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use parking_lot::Mutex;
use pintle_api::classic::CredentialProvider;
use pintle_policy::signing::Access;
use pintle_value::image::Reference;
use pintle_value::{Value, json};
use rcgen::{BasicConstraints, CertificateParams, CustomExtension, IsCa, Issuer, SanType, date_time_ymd};

use super::server::{Server, sha256};
use super::signers::{SIMPLE_SIGNING, Signer};
use super::world::{Cluster, RUNTIME, by_key, pod, request, rule};
use crate::{Environment, Options};

fn signed() -> (Server, Signer, Cluster) {
    let signer = Signer::new();
    let cluster = Cluster::new(&[rule("p", &by_key(&signer.pem()))]);
    (Server::start(), signer, cluster)
}

#[test]
fn each_refusal_says_what_is_wrong() {
    let (server, signer, cluster) = signed();
    let image = format!("{}/app:1", server.host);
    let digest = server.image("1");
    cluster.expect(
        &image,
        &[&format!(
            "fail: failed to verify image {image}: .attestors[0].entries[0].keys: no signatures found"
        )],
    );
    server.attach(&digest, "sig", &[Signer::new().signature(&server, &digest)]);
    cluster.expect(
        &image,
        &[
            "fail",
            "no matching signatures: invalid signature: it was made with another key",
        ],
    );
    server.attach(&digest, "sig", &[signer.signature(&server, &server.image("2"))]);
    cluster.expect(&image, &["fail", "the signature is for another image"]);
    let good = signer.signature(&server, &digest);
    server.attach(
        &digest,
        "sig",
        &[server.layer(SIMPLE_SIGNING, b"{}", good["annotations"].clone())],
    );
    cluster.expect(&image, &["fail", "what it signs was changed"]);
    server.attach(&digest, "sig", std::slice::from_ref(&good));
    server.put(&format!("/v2/app/blobs/{}", good["digest"].text()), "{}");
    cluster.expect(&image, &["fail", "content was tampered with"]);
    server.attach(&digest, "sig", &vec![good; 101]);
    cluster.expect(&image, &["fail", "more than the limit of 100"]);
    server.put(
        &format!("/v2/app/manifests/{}.sig", digest.replace(':', "-")),
        vec![b' '; (4 << 20) + 1],
    );
    cluster.expect(&image, &["fail", "is larger than the limit of 4194304 bytes"]);
    cluster.expect(&format!("{}/app:absent", server.host), &["fail", "404 Not Found"]);
}

#[test]
fn a_certificate_must_be_trusted_current_and_for_the_identity() {
    let authority = |key: Signer| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        (params.self_signed(&key.0).unwrap().pem(), Issuer::new(params, key.0))
    };
    let server = Server::start();
    let (root, issuer) = authority(Signer::new());
    let publish = |tag: &str, last_year| {
        let key = Signer::new();
        let digest = server.image(tag);
        let mut params = CertificateParams::default();
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.subject_alt_names = vec![SanType::Rfc822Name("ci@shop.example".try_into().unwrap())];
        let extension = |(number, text): (u64, &str)| {
            CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, number], text.into())
        };
        params.custom_extensions = [(1, "https://id.example"), (2, "push")].map(extension).into();
        let mut layer = key.signature(&server, &digest);
        layer.set(
            &["annotations", "dev.sigstore.cosign/certificate"],
            params.signed_by(&key.0, &issuer).unwrap().pem(),
        );
        server.attach(&digest, "sig", &[layer]);
        format!("{}/app:{tag}", server.host)
    };
    let current = publish("1", 2999);
    let expired = publish("2", 2001);
    let trusting = |kind: &str, fields: &str| {
        Cluster::new(&[rule(
            "p",
            &format!(
                "attestors: [{{entries: [{{{kind}: {{{fields}, rekor: {{ignoreTlog: true}}, ctlog: {{ignoreSCT: true}}}}}}]}}]"
            ),
        )])
    };
    let keyless = |fields: &str| trusting("keyless", &format!("roots: {root:?}, {fields}"));
    keyless(
        "subject: '*@shop.example', issuerRegExp: '^https://id', additionalExtensions: {githubWorkflowTrigger: push}",
    )
    .expect(&current, &["pass"]);
    keyless("subject: '*@shop.example'").expect(&expired, &["fail", "the certificate expired at 2001-01-01"]);
    keyless("subjectRegExp: '^dev@'").expect(
        &current,
        &["fail", "subject mismatch: expected ^dev@, received ci@shop.example"],
    );
    keyless("issuer: other").expect(
        &current,
        &["fail", "issuer mismatch: expected other, received https://id.example"],
    );
    keyless("additionalExtensions: {githubWorkflowTrigger: tag}").expect(&current, &["fail", "extension mismatch"]);
    trusting("certificates", &format!("certChain: {root:?}")).expect(&current, &["pass"]);
    trusting("certificates", &format!("certChain: {:?}", authority(Signer::new()).0))
        .expect(&current, &["fail", "not issued by a trusted authority"]);
    let inherited = "attestors: [{entries: [{keyless: {rekor: {ignoreTlog: true}, ctlog: {ignoreSCT: true}}}]}]";
    Cluster::new(&[rule("p", &format!("roots: {root:?}, {inherited}"))]).expect(&current, &["pass"]);
    let strict = |fields: &str| {
        Cluster::new(&[rule(
            "p",
            &format!("attestors: [{{entries: [{{keyless: {{roots: {root:?}, {fields}}}}}]}}]"),
        )])
    };
    strict("rekor: {ignoreTlog: true}").expect(&current, &["fail", "does not include required embedded SCT"]);
    strict("ctlog: {ignoreSCT: true}").expect(&current, &["fail", "signature not found in transparency log"]);

    // A log that is down is of no account for a stranger's signature.
    let log = Server::start();
    log.intercept(|_| Some((503, String::new(), Vec::new())));
    let asking = |subject| {
        strict(&format!(
            "subject: '{subject}', ctlog: {{ignoreSCT: true}}, rekor: {{url: 'http://{}'}}",
            log.host
        ))
    };
    asking("ci@*").expect(&current, &["error", "503"]);
    asking("dev@*").expect(&current, &["fail", "subject mismatch"]);
}

#[test]
fn an_outage_is_an_error_and_is_not_remembered() {
    let (server, signer, mut cluster) = signed();
    let (image, digest) = signer.publish(&server, "1");
    for status in [429, 503] {
        server.intercept(move |_| Some((status, String::new(), Vec::new())));
        [image.clone(), format!("{image}@{digest}")]
            .iter()
            .for_each(|image| _ = cluster.expect(image, &["error", &status.to_string()]));
    }
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    server.intercept(move |_| held.lock().recv().ok().and(None));
    let patience = std::mem::replace(&mut cluster.patience, Duration::from_millis(50));
    cluster.expect(&image, &["error", "ran out of time"]);
    drop(release);
    cluster.patience = patience;
    cluster.expect(&image, &["pass"]);
    let closed = pintle_sandbox::Port::claim().unwrap();
    cluster.expect(
        &format!("{}/app:1", closed.address()),
        &["error", "no answer from 127.0.0.1"],
    );
}

#[test]
fn a_hundred_reviews_of_a_new_image_make_one_round_of_calls() {
    let (server, signer, cluster) = signed();
    let (image, digest) = signer.publish(&server, "1");
    let access = Access::default();
    let tagged = Reference::parse(&image, "").unwrap();
    // The registry answers only when every review has asked.
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    server.intercept(move |_| held.lock().recv().ok().and(None));
    let resolved = RUNTIME.block_on(async {
        let session = cluster.images.session(&access, &cluster);
        let mut reviews: Vec<_> = (0..100).map(|_| Box::pin(session.digest(&tagged))).collect();
        for review in &mut reviews {
            assert!(futures::poll!(review).is_pending());
        }
        drop(release);
        join_all(reviews).await
    });
    assert!(resolved.iter().all(|found| found.as_ref() == Ok(&digest)));
    assert_eq!(server.take_log(), ["/v2/app/manifests/1"]);

    let pinned = format!("{image}@{digest}");
    let start = Arc::new(Barrier::new(100));
    std::thread::scope(|threads| {
        for _ in 0..100 {
            threads.spawn(|| {
                start.wait();
                cluster.expect(&pinned, &["pass"]);
            });
        }
    });
    assert_eq!(server.take_log().len(), 2, "the signature's manifest and its payload");
}

#[test]
fn the_cache_is_by_digest_and_can_be_switched_off() {
    let (server, signer, cluster) = signed();
    let (image, digest) = signer.publish(&server, "1");
    let uncached = [
        Cluster::new(&[rule("p", &format!("useCache: false, {}", by_key(&signer.pem())))]),
        Cluster::with(
            &[rule("p", &by_key(&signer.pem()))],
            Options {
                cache_size: 0,
                ..Options::default()
            },
        ),
    ];
    uncached
        .iter()
        .chain([&cluster])
        .for_each(|cluster| _ = cluster.expect(&image, &["pass"]));
    server.attach(&digest, "sig", &[]);
    cluster.expect(&image, &["pass"]);
    uncached
        .iter()
        .for_each(|cluster| _ = cluster.expect(&image, &["fail", "no signatures found"]));
    server.manifest("1", &json!({"moved": true}));
    cluster.expect(&image, &["fail", "no signatures found"]);
}

/// Makes a registry ask for a token, which its service gives to `ann` with the password `pw`.
fn lock(server: &Server) {
    let challenge = format!(
        "www-authenticate: Bearer realm=\"http://{}/token\",service=\"s\"\r\n",
        server.host
    );
    server.intercept(move |asked| match asked.path.as_str() {
        "/token?service=s&scope=repository%3Aapp%3Apull" if asked.head.contains("Basic YW5uOnB3") => {
            Some((200, String::new(), br#"{"token":"t"}"#.into()))
        }
        _ if asked.head.contains("authorization: Bearer t") => None,
        _ => Some((401, challenge.clone(), Vec::new())),
    });
}

fn secret(namespace: &str, name: &str, key: &str, content: &str) -> Value {
    json!({"metadata": {"namespace": namespace, "name": name}, "data": Value::object([(key, BASE64_STANDARD.encode(content))])})
}

#[test]
fn secrets_open_a_private_registry_and_hold_keys() {
    let (server, signer, mut cluster) = signed();
    let (image, _) = signer.publish(&server, "1");
    lock(&server);
    let config = format!(r#"{{"auths": {{"{}": {{"auth": "YW5uOnB3"}}}}}}"#, server.host);
    let secrets = ["shop", "kyverno"].map(|namespace| secret(namespace, "pull", ".dockerconfigjson", &config));
    cluster.secrets = [&secrets[..], &[secret("keys", "k", "cosign.pub", &signer.pem())]].concat();
    let mut with_own = pod(&image);
    with_own.set(
        &["spec", "imagePullSecrets"],
        json!([{"name": "absent"}, {"name": "pull"}]),
    );
    assert_eq!(cluster.review(request(with_own)).1, "pass: image verified");
    // Neither that token nor that result serves a Pod without the Secret.
    cluster.expect(&image, &["fail", "401 Unauthorized"]);

    let with = |secret: &str, namespace: Option<&str>| {
        let mut policy = rule(
            "p",
            &format!(
                "imageRegistryCredentials: {{secrets: [{secret}]}}, {}",
                by_key("k8s://keys/k")
            ),
        );
        if let Some(namespace) = namespace {
            policy.set(&["kind"], "Policy");
            policy.set(&["metadata", "namespace"], namespace);
        }
        let mut other = Cluster::new(&[policy]);
        other.secrets.clone_from(&cluster.secrets);
        other
    };
    with("pull", None).expect(&image, &["pass"]);
    with("absent", None).expect(&image, &["fail", "the Secret kyverno/absent was not found"]);
    with("kyverno/pull", Some("shop")).expect(&image, &["error", "may not reach the Secret kyverno/pull"]);
    with("pull", Some("shop")).expect(&image, &["error", "may not reach the Secret keys/k"]);
}

#[derive(Debug)]
struct Loopback;

impl crate::Blocklist for Loopback {
    fn blocks_host(&self, url: &url::Url) -> bool {
        crate::http::address(url).is_some_and(|address| self.blocks_address(address))
    }

    fn blocks_address(&self, address: std::net::IpAddr) -> bool {
        address.is_loopback()
    }
}

#[test]
fn a_namespaced_policy_obeys_the_blocklist_and_has_none_of_the_installations_credentials() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, _) = signer.publish(&server, "1");
    lock(&server);
    let config = format!(r#"{{"auths": {{"{}": {{"auth": "YW5uOnB3"}}}}}}"#, server.host);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.json"), &config).unwrap();
    let installed = |kind: &str, key: &str, blocklist| {
        let mut policy = rule("p", &by_key(key));
        policy.set(&["kind"], kind);
        policy.set(&["metadata", "namespace"], "shop");
        let access = Access {
            secrets: vec!["pull".into()],
            providers: vec![CredentialProvider::Default],
            ..Access::default()
        };
        let environment = Environment([("DOCKER_CONFIG".into(), folder.path().display().to_string())].into());
        let mut cluster = Cluster::with(
            &[policy],
            Options {
                access,
                environment,
                blocklist,
                ..Options::default()
            },
        );
        cluster.secrets = vec![secret("kyverno", "pull", ".dockerconfigjson", &config)];
        cluster
    };
    let key = signer.pem();
    let blocking = || Some(std::sync::Arc::new(Loopback) as _);
    installed("ClusterPolicy", &key, blocking()).expect(&image, &["pass"]);
    installed("Policy", &key, None).expect(&image, &["fail", "401 Unauthorized"]);
    installed("Policy", &key, blocking()).expect(&image, &["fail", "blocked for namespaced policies"]);
    let by_name = image.replace("127.0.0.1", "localhost");
    let (_, said) = installed("Policy", &key, blocking()).review(request(pod(&by_name)));
    assert!(said.contains("localhost is blocked for namespaced policies"), "{said}");
    let pinned = format!("{image}@{}", sha256(b""));
    installed("Policy", "hashivault://release", None).expect(&pinned, &["fail", "cannot sign in to a KMS"]);
}

#[cfg(unix)]
#[test]
fn dockers_configuration_and_helpers_are_used() {
    let server = Server::start();
    let signer = Signer::new();
    let folder = tempfile::tempdir().unwrap();
    let (image, _) = signer.publish(&server, "1");
    lock(&server);
    // Run as `docker-credential-test get`, the shell reads the script `get`, which it finds on PATH.
    std::os::unix::fs::symlink("/bin/bash", folder.path().join("docker-credential-test")).unwrap();
    std::fs::write(
        folder.path().join("get"),
        r#"read -r; echo '{"Username": "ann", "Secret": "pw"}'"#,
    )
    .unwrap();
    let stored = format!(
        r#"{{"auths": {{"{}": {{"username": "ann", "password": "pw"}}}}}}"#,
        server.host
    );
    for config in [stored.as_str(), r#"{"credsStore": "test"}"#] {
        std::fs::write(folder.path().join("config.json"), config).unwrap();
        let environment = Environment(
            ["DOCKER_CONFIG", "PATH"]
                .map(|name| (name.into(), folder.path().display().to_string()))
                .into(),
        );
        let access = Access {
            providers: vec![CredentialProvider::Default],
            ..Access::default()
        };
        Cluster::with(
            &[rule("p", &by_key(&signer.pem()))],
            Options {
                environment,
                access,
                ..Options::default()
            },
        )
        .expect(&image, &["pass"]);
    }
}

#[test]
fn image_data_comes_from_the_usual_platform_of_an_index() {
    let server = Server::start();
    let cluster = Cluster::new(&[]);
    let access = Access::default();
    let child = |architecture| json!({"digest": server.image(architecture), "platform": {"os": "linux", "architecture": architecture}});
    let index = json!({"manifests": [child("arm64"), child("amd64")]});
    server.manifest("all", &index);
    let data = RUNTIME
        .block_on(
            cluster
                .images
                .session(&access, &cluster)
                .data(&format!("{}/app:all", server.host)),
        )
        .unwrap();
    assert_eq!(data["configData"]["config"]["User"], "amd64");
    assert_eq!(data["manifestList"], index);
    assert_eq!(
        data["resolvedImage"].text(),
        format!("{}@{}", data["image"].text(), data["digest"].text())
    );
    assert_eq!(data["digest"].text(), sha256(index.to_string().as_bytes()));
}
