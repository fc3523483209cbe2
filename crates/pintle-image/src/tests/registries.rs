//! Registries that stumble, redirect, or have ways of their own.

use std::sync::atomic::{AtomicUsize, Ordering};

use pintle_policy::signing::Access;
use pintle_value::json;

use super::notary::Notary;
use super::server::{HANG_UP, Server};
use super::signers::Signer;
use super::world::{Cluster, RUNTIME, by_key, rule};

fn signed() -> (Server, String, Cluster) {
    let server = Server::start();
    let signer = Signer::new();
    let image = signer.publish(&server, "1").0;
    (
        server,
        image,
        Cluster::new(&[rule("p", &format!("useCache: false, {}", by_key(&signer.pem())))]),
    )
}

#[test]
fn a_call_is_made_again_after_an_outage_and_not_after_a_refusal() {
    let (server, image, cluster) = signed();
    for status in [408, 429, 500, 503, HANG_UP] {
        let calls = AtomicUsize::new(0);
        server.intercept(move |asked| {
            let stumbles = asked.path.contains("/blobs/") && calls.fetch_add(1, Ordering::Relaxed) < 2;
            stumbles.then(|| (status, String::new(), Vec::new()))
        });
        cluster.expect(&image, &["pass"]);
    }
    let access = Access::default();
    for (status, headers, attempts) in [(503, "", 3), (429, "retry-after: 3600\r\n", 1), (403, "", 1)] {
        server.take_log();
        server.intercept(move |_| Some((status, headers.into(), Vec::new())));
        let reference = pintle_value::image::Reference::parse(&image, "").unwrap();
        RUNTIME
            .block_on(cluster.images.session(&access, &cluster).pull(&reference, ""))
            .unwrap_err();
        assert_eq!(server.take_log().len(), attempts, "{status}");
    }
}

/// Asks for a token for the scope `mirror/app`, which its service gives to anybody.
fn lock(server: &Server) {
    let realm = format!("http://{}/token", server.host);
    let challenge = format!("www-authenticate: Bearer realm=\"{realm}\",service=\"s\",scope=\"mirror/app\"\r\n");
    let token = json!({"token": server.host});
    let header = format!("authorization: Bearer {}", server.host);
    server.intercept(move |asked| {
        if asked.path.starts_with("/token?service=s&scope=mirror%2Fapp") && !asked.head.contains("authorization") {
            return Some((200, String::new(), token.to_string().into()));
        }
        (!asked.head.contains(&header)).then(|| (401, challenge.clone(), Vec::new()))
    });
}

#[test]
fn the_token_is_for_the_scope_of_the_challenge() {
    let (server, image, cluster) = signed();
    lock(&server);
    cluster.expect(&image, &["pass"]);
    assert!(
        server
            .take_log()
            .contains(&"/token?service=s&scope=mirror%2Fapp&scope=repository%3Aapp%3Apull".into())
    );
}

#[test]
fn a_redirect_may_lead_to_a_host_with_a_challenge_of_its_own() {
    let (server, _, cluster) = signed();
    let front = Server::start();
    lock(&server);
    let host = server.host.clone();
    front.intercept(move |asked| Some((307, format!("location: http://{host}{}\r\n", asked.path), Vec::new())));
    cluster.expect(&format!("{}/app:1", front.host), &["pass"]);
    assert_eq!(
        server
            .take_log()
            .iter()
            .filter(|path| path.starts_with("/token"))
            .count(),
        1
    );
}

#[test]
fn the_tag_stands_in_for_a_broken_referrers_endpoint() {
    let notary = Notary::new();
    let attestors = format!(
        "attestors: [{{entries: [{{certificates: {{cert: {:?}}}}}]}}]",
        notary.certificate.pem()
    );
    let cluster = Cluster::new(&[rule("p", &format!("type: Notary, useCache: false, {attestors}"))]);
    for (status, body, without_tag) in [
        (500, "", "error"),
        (501, "", "fail"),
        (200, "<html>", "fail"),
        (405, "", "fail"),
    ] {
        let server = Server::start();
        let image = format!("{}/app:1", server.host);
        let digest = server.image("1");
        let signature = notary.sign(&server, &digest);
        server.intercept(move |asked| {
            asked
                .path
                .contains("/referrers/")
                .then(|| (status, "retry-after: 60\r\n".into(), body.into()))
        });
        cluster.expect(&image, &[without_tag]);
        server.manifest(
            &digest.replace(':', "-"),
            &json!({"manifests": [{"digest": signature}]}),
        );
        cluster.expect(&image, &["pass"]);
    }
}
