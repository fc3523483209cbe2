//! Signatures that do not carry their log entry, against a stand-in for Rekor's search.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json};
use rcgen::PublicKeyData;

use super::server::{Server, sha256};
use super::signers::Signer;
use super::world::{Cluster, SIGNED, rule, validating};

fn hash(bytes: &[u8]) -> Value {
    json!({"algorithm": "sha256", "value": sha256(bytes).trim_start_matches("sha256:")})
}

/// What a log stores for a proposed entry.
fn canonical(proposed: &Value) -> Value {
    let mut stored = proposed.clone();
    let content = &proposed["spec"]["proposedContent"];
    if proposed["kind"] == "dsse" {
        let signatures = json!([{"verifier": &content["verifiers"][0]}]);
        stored.set(
            &["spec"],
            json!({"envelopeHash": hash(content["envelope"].text().as_bytes()), "signatures": signatures}),
        );
    }
    stored
}

/// Starts a log that answers a search with what `find` makes of its first entry. Gives it and its key.
fn log(find: impl Fn(Value) -> Option<Value> + Send + Sync + 'static) -> (Server, String) {
    let server = Server::start();
    let key = Signer::new();
    let pem = key.pem();
    server.intercept(move |asked| {
        asked.head.strip_prefix("POST /api/v1/log/entries/retrieve ")?;
        let found = find(canonical(&json::parse(&asked.body).unwrap()["entries"][0])).map(|stored| {
            let body = BASE64_STANDARD.encode(stored.to_string());
            let id = hash(&key.0.subject_public_key_info());
            let mut entry =
                json!({"body": body, "integratedTime": 1_700_000_000, "logID": &id["value"], "logIndex": 7});
            entry.set(
                &["verification", "signedEntryTimestamp"],
                key.sign(entry.to_string().as_bytes()),
            );
            json!({"24296fb2": entry})
        });
        Some((
            200,
            String::new(),
            Value::from(Vec::from_iter(found)).to_string().into(),
        ))
    });
    (server, pem)
}

fn attestors(signer: &Signer, (log, log_key): &(Server, String)) -> String {
    let rekor = format!("{{url: 'http://{}/', pubkey: {log_key:?}}}", log.host);
    format!(
        "attestors: [{{entries: [{{keys: {{publicKeys: {:?}, rekor: {rekor}}}}}]}}]",
        signer.pem()
    )
}

#[test]
fn a_missing_entry_is_looked_up_and_checked() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, _) = signer.publish(&server, "1");
    let asking = |log: &(Server, String)| Cluster::new(&[rule("p", &attestors(&signer, log))]);
    let honest = log(Some);
    asking(&honest).expect(&image, &["pass"]);
    assert_eq!(honest.0.take_log().len(), 1);
    asking(&log(|_| None)).expect(&image, &["fail", "signature not found in transparency log"]);
    asking(&(honest.0.clone(), Signer::new().pem())).expect(&image, &["fail", "not from a trusted log"]);
    let mistaken = log(|mut stored| {
        stored.set(&["spec", "data", "hash"], hash(b"other"));
        Some(stored)
    });
    asking(&mistaken).expect(&image, &["fail", "is for another signature"]);
    honest.0.intercept(|_| Some((429, String::new(), Vec::new())));
    asking(&honest).expect(&image, &["error", "searching the transparency log", "429"]);
}

#[test]
fn attestations_and_image_validating_policies_ask_too() {
    let server = Server::start();
    let signer = Signer::new();
    let log = log(Some);
    let (image, digest) = signer.publish(&server, "1");
    signer.attest(&server, &digest, "scan");
    let attested = rule(
        "p",
        &format!("attestations: [{{type: scan, {}}}]", attestors(&signer, &log)),
    );
    Cluster::new(&[attested]).expect(&image, &["pass"]);
    let ctlog = format!("{{url: 'http://{}', rekorPubKey: {:?}}}", log.0.host, log.1);
    let attestor = format!(
        "{{name: a, cosign: {{key: {{data: {:?}}}, ctlog: {ctlog}}}}}",
        signer.pem()
    );
    Cluster::new(&[validating(
        "p",
        &format!("attestors: [{attestor}], validations: [{SIGNED}]"),
    )])
    .expect(&image, &["pass"]);
    assert_eq!(log.0.take_log().len(), 2);
}

#[test]
fn a_namespaced_policy_asks_only_if_it_may_call_out() {
    let server = Server::start();
    let signer = Signer::new();
    let log = log(Some);
    let (image, _) = signer.publish(&server, "1");
    let mut policy = rule("p", &attestors(&signer, &log));
    policy.set(&["kind"], "Policy");
    policy.set(&["metadata", "namespace"], "shop");
    let mut cluster = Cluster::new(&[policy]);
    cluster.expect(&image, &["fail", "signature not found in transparency log"]);
    assert!(log.0.take_log().is_empty());
    cluster.options.http_in_namespaced_policies = true;
    cluster.expect(&image, &["pass"]);
}
