//! Only the API server is answered, and it always is.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use pintle_sandbox::{Replica, Result, Sandbox};
use pintle_value::json;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::{
    AUTHORITY, CONFIG_MAPS, PINTLE, SERVICE, WEBHOOKS, clients, config_map, enforce, forbidding, metric, refusal,
    review, wait_for_refusal,
};

const PODS: &str = "/api/v1/namespaces/kyverno/pods";
const UNAUTHENTICATED_REQUESTS: &str = "kyverno_unauthenticated_requests_total";

pub(super) fn resource_webhooks() -> String {
    format!("{WEBHOOKS}/kyverno-resource-validating-webhook-cfg")
}

/// What comes before `/validate` in the stored path; empty if there is no token.
fn token(sandbox: &Sandbox) -> Result<String> {
    let stored = sandbox.call("GET", &resource_webhooks(), None)?;
    let url = stored["webhooks"][0]["clientConfig"]["url"]
        .text()
        .trim_start_matches("https://");
    Ok(url
        .split_once("/validate")
        .unwrap()
        .0
        .trim_start_matches(|letter| letter != '/')
        .into())
}

fn status(sandbox: &Sandbox, replica: &Replica, path: &str) -> Result<u16> {
    Ok(replica.request(sandbox, path, Some(&review("banned")))?.0)
}

/// Runs `change` while requests go through the API server, none of which may fail or slip through.
pub(super) fn under_load(sandbox: &Sandbox, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let refused = refusal(sandbox, CONFIG_MAPS, &config_map("banned")).unwrap().unwrap();
                assert!(refused.contains("not this one"), "{refused}");
            }
        });
        let changed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change));
        done.store(true, Ordering::Relaxed);
        changed.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[test]
fn only_the_api_server_is_answered_and_it_always_is() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let flags = [
        "--roles=admission",
        "--tlsKeyAlgorithm=Ed25519",
        "--webhookTokenLifetime=2s",
        "--v=5",
        "--dumpPayload",
    ];
    let replicas = [sandbox.replica(PINTLE, &flags)?, sandbox.replica(PINTLE, &flags)?];
    enforce(&sandbox, &forbidding("banned"))?;
    wait_for_refusal(&sandbox, "banned", "not this one")?;
    let first = token(&sandbox)?;

    strangers_are_refused_and_counted(&sandbox, &replicas[1])?;
    under_load(&sandbox, || {
        sandbox.wait("another token", || Ok(token(&sandbox)? != first))?;
        paths_are_plain_while_an_older_pod_is_there(&sandbox)?;
        let is_closed = |path: &str| status(&sandbox, &replicas[1], path).map(|status| status == 403);
        sandbox.wait("the old paths to close", || {
            Ok(is_closed(&format!("{first}/validate/fail"))? && is_closed("/validate/fail")?)
        })
    })?;
    for replica in replicas {
        assert!(!(replica.log() + &replica.metrics(&sandbox)?).contains("/token-"));
        replica.stop(&sandbox)?;
    }
    a_users_own_webhooks_get_the_token_and_nothing_else(&sandbox)?;
    a_client_certificate_can_be_required(&sandbox)
}

fn strangers_are_refused_and_counted(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let guessed = format!("/token-{}/validate/fail", "0".repeat(32));
    for path in ["/validate/fail", "/policyvalidate", &guessed] {
        assert_eq!(status(sandbox, replica, path)?, 403, "{path}");
    }
    assert_eq!(metric(sandbox, replica, UNAUTHENTICATED_REQUESTS, &["token"])?, 3.0);
    assert_eq!(
        status(sandbox, replica, &format!("{}/validate/fail", token(sandbox)?))?,
        200
    );
    Ok(())
}

fn paths_are_plain_while_an_older_pod_is_there(sandbox: &Sandbox) -> Result<()> {
    let selector =
        sandbox.call("GET", "/api/v1/namespaces/kyverno/services/kyverno-svc", None)?["spec"]["selector"].clone();
    let spec = json!({ "containers": [{ "name": "kyverno", "image": "older", "args": ["serve"] }] });
    sandbox.call(
        "POST",
        PODS,
        Some(&json!({ "metadata": { "name": "older", "labels": selector }, "spec": spec })),
    )?;
    sandbox.wait("plain paths", || Ok(token(sandbox)?.is_empty()))?;
    sandbox.call("DELETE", &format!("{PODS}/older"), None)?;
    sandbox.wait("a token", || Ok(!token(sandbox)?.is_empty()))
}

fn a_users_own_webhooks_get_the_token_and_nothing_else(sandbox: &Sandbox) -> Result<()> {
    let before = token(sandbox)?;
    let mut own = sandbox.call("GET", &resource_webhooks(), None)?["webhooks"][0].clone();
    own.set(
        &["clientConfig", "url"],
        own["clientConfig"]["url"].text().replace(&before, ""),
    );
    own.set(&["timeoutSeconds"], 23);
    sandbox.call("PATCH", &resource_webhooks(), Some(&json!({ "webhooks": [own] })))?;
    let replica = sandbox.replica(PINTLE, &["--roles=admission", "--autoUpdateWebhooks=false"])?;
    sandbox.wait("a new token", || {
        Ok(![before.as_str(), ""].contains(&token(sandbox)?.as_str()))
    })?;
    wait_for_refusal(sandbox, "banned", "not this one")?;
    assert_eq!(
        sandbox.call("GET", &resource_webhooks(), None)?["webhooks"][0]["timeoutSeconds"].as_i64(),
        Some(23)
    );
    replica.stop(sandbox).map(drop)
}

fn a_client_certificate_can_be_required(sandbox: &Sandbox) -> Result<()> {
    let [trusted, other] = [(); 2].map(|()| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    });
    let file = sandbox.folder().join("clients.pem");
    std::fs::write(&file, trusted.pem())?;
    let flags = [
        "--roles=admission",
        "--webhookToken=false",
        &format!("--clientCAFile={}", file.display()),
    ];
    let replica = sandbox.replica(PINTLE, &flags)?;
    assert_eq!(status(sandbox, &replica, "/validate/fail")?, 403);
    assert_eq!(
        metric(sandbox, &replica, UNAUTHENTICATED_REQUESTS, &["certificate"])?,
        1.0
    );
    for (issuer, is_answered) in [(&trusted, true), (&other, false)] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::default().signed_by(&key, issuer).unwrap();
        let identity = (certificate.into(), key.serialize_der().try_into().unwrap());
        let authority = clients::certificates(sandbox, AUTHORITY)?;
        let mut stream = clients::connect_as(replica.webhook_port(), SERVICE, &authority, Some(identity))?;
        let body = review("banned");
        let head = format!(
            "POST /validate/fail HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {}",
            body.len()
        );
        _ = write!(stream, "{head}\r\n\r\n{body}");
        let mut answer = String::new();
        _ = std::io::Read::read_to_string(&mut stream, &mut answer);
        assert_eq!(answer.contains("not this one"), is_answered, "{answer}");
    }
    Ok(())
}
