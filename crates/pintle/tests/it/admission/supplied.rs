//! An installation whose user supplies the certificates and edits the webhooks.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pintle_sandbox::{Port, Result, Sandbox};
use pintle_value::{Value, json};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::clients::{certificates, connect, finish};
use super::{
    AUTHORITY, CONFIG_MAPS, PINTLE, SECRETS, SERVICE, WEBHOOKS, config_map, enforce, forbidding, refusal,
    wait_for_refusal,
};

const PAIR: &str = "kyverno-svc.kyverno.svc.kyverno-tls-pair";

const CEL_POLICY: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: modern}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations: [{expression: \"object.metadata.name != 'modern'\", message: nor this one}]
";

/// Stores a new authority, without its key, and a certificate that it has signed. Gives the authority.
fn supply(sandbox: &Sandbox, name: &str) -> Result<String> {
    let mut root = CertificateParams::default();
    root.distinguished_name.push(DnType::CommonName, name);
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
    let leaf = CertificateParams::new([SERVICE.into(), "127.0.0.1".into()]).unwrap();
    let key = KeyPair::generate().unwrap();
    let pair = json!({ "tls.crt": leaf.signed_by(&key, &authority).unwrap().pem(), "tls.key": key.serialize_pem() });
    for (name, data) in [(AUTHORITY, json!({ "rootCA.crt": authority.pem() })), (PAIR, pair)] {
        let metadata = json!({ "namespace": "kyverno", "name": name });
        sandbox.apply(
            &json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }).to_string(),
        )?;
    }
    Ok(authority.pem())
}

/// The answer to a GET; `None` unless `authority` vouches for the server.
fn fetch(port: &Port, host: &'static str, authority: &[u8], path: &str) -> Result<Option<(u16, String)>> {
    let mut stream = connect(port, host, authority)?;
    let sent = write!(
        stream,
        "GET {path} HTTP/1.1\r\nHost: pintle\r\nConnection: close\r\n\r\n"
    )
    .and_then(|()| stream.flush());
    Ok(sent.ok().map(|()| finish(stream)))
}

#[test]
fn supplied_certificates_and_edited_webhooks_are_used_and_left_alone() -> Result<()> {
    let sandbox = &Sandbox::start()?;
    let metrics = Port::claim()?;
    let first = supply(sandbox, "first")?;
    let secrets = || [AUTHORITY, PAIR].map(|name| sandbox.get(&format!("{SECRETS}/{name}")).unwrap());
    let supplied = secrets();
    let port = format!("--metricsPort={}", metrics.number());
    let tls = [
        "--metricsCASecretName=metrics-ca",
        "--metricsTLSSecretName=metrics-pair",
        "--tlsKeyAlgorithm=ECDSA",
    ];
    let replica = sandbox.replica(
        PINTLE,
        &[["--roles=admission", "--autoUpdateWebhooks=false", &port], tls].concat(),
    )?;

    let path = format!("{WEBHOOKS}/kyverno-resource-validating-webhook-cfg");
    let registered = sandbox.wait_for(&path, |stored| !stored["webhooks"].items().is_empty())?;
    assert_eq!(registered["webhooks"][0]["rules"][0]["apiGroups"], json!(["*"]));
    let rules = json!([{
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"], "scope": "*",
    }]);
    let narrowed = registered["webhooks"].items().iter().cloned().map(|mut webhook| {
        webhook.set(&["rules"], &rules);
        webhook
    });
    sandbox.call("PATCH", &path, Some(&json!({ "webhooks": Value::array(narrowed) })))?;
    enforce(sandbox, &forbidding("banned"))?;
    sandbox.load(CEL_POLICY)?;
    wait_for_refusal(sandbox, "banned", "not this one")?;
    wait_for_refusal(sandbox, "modern", "nor this one")?;
    assert_eq!(secrets(), supplied);

    // Kyverno 1.19.2 leaves this webhook behind. Its path is found in the configuration.
    let protection = {
        let mut stored = sandbox.call("GET", &path, None)?;
        let mut webhook = stored["webhooks"][0].clone();
        let (url, _) = webhook["clientConfig"]["url"].text().rsplit_once("/validate").unwrap();
        webhook.set(&["clientConfig", "url"], format!("{url}/generation-labels"));
        webhook.set(&["name"], "protect-generation-labels.kyverno.svc");
        webhook.set(&["failurePolicy"], "Fail");
        webhook.set(
            &["objectSelector"],
            json!({ "matchLabels": { "generate.kyverno.io/policy-name": "a" } }),
        );
        stored.set(&["webhooks"], [stored["webhooks"].items(), &[webhook]].concat());
        stored
    };
    sandbox.call("PUT", &path, Some(&protection))?;
    let mut restored = config_map("restored");
    restored.set(&["metadata", "labels", "generate.kyverno.io/policy-name"], "a");
    let own = certificates(sandbox, "metrics-ca")?;
    let scrape = |authority| fetch(&metrics, "kyverno-svc-metrics.kyverno.svc", authority, "/metrics");
    sandbox.wait("the protection webhook to be called", || {
        assert_eq!(refusal(sandbox, CONFIG_MAPS, &restored)?, None);
        Ok(scrape(&own)?.is_some_and(|(_, text)| text.contains("/generation-labels")))
    })?;

    let second = supply(sandbox, "second")?;
    let serves_under = |authority: &str| {
        fetch(
            replica.webhook_port(),
            SERVICE,
            authority.as_bytes(),
            "/health/liveness",
        )
    };
    sandbox.wait("the new certificate to be served", || {
        Ok(serves_under(&second)?.is_some())
    })?;
    assert_eq!(serves_under(&first)?, None);
    let trusts = |webhook: &Value| {
        BASE64_STANDARD
            .decode(webhook["clientConfig"]["caBundle"].text())
            .unwrap()
            .starts_with(second.as_bytes())
    };
    let stored = sandbox.wait_for(&path, |stored| stored["webhooks"].items().iter().all(trusts))?;
    assert!(
        stored["webhooks"]
            .items()
            .iter()
            .all(|webhook| webhook["rules"] == rules),
        "{stored}"
    );
    wait_for_refusal(sandbox, "banned", "not this one")?;

    sandbox.wait("metrics over TLS", || {
        Ok(scrape(&own)?.is_some_and(|(_, text)| text.contains("kyverno_info{")))
    })?;
    assert_eq!(scrape(second.as_bytes())?, None);
    Ok(())
}
