//! Keys that sign in cosign's formats, for the cases that no real tool will produce.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json};
use rcgen::{KeyPair, PublicKeyData, SigningKey};

use super::server::Server;

pub(crate) const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const ENVELOPE: &str = "application/vnd.dsse.envelope.v1+json";

pub(crate) struct Signer(pub(crate) KeyPair);

impl Signer {
    pub(crate) fn new() -> Self {
        Self(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        pem::encode(&pem::Pem::new("PUBLIC KEY", self.0.subject_public_key_info()))
    }

    pub(crate) fn sign(&self, message: &[u8]) -> String {
        BASE64_STANDARD.encode(self.0.sign(message).unwrap())
    }

    /// A layer that signs `digest`.
    pub(crate) fn signature(&self, server: &Server, digest: &str) -> Value {
        let payload = json!({"critical": {"image": {"docker-manifest-digest": digest}}}).to_string();
        server.layer(
            SIMPLE_SIGNING,
            payload.as_bytes(),
            json!({"dev.cosignproject.cosign/signature": self.sign(payload.as_bytes())}),
        )
    }

    /// Stores an attestation of `digest`: a DSSE envelope whose statement has an empty predicate.
    pub(crate) fn attest(&self, server: &Server, digest: &str, predicate_type: &str) {
        let subject = json!({"digest": {"sha256": digest.trim_start_matches("sha256:")}});
        let statement = json!({"subject": [subject], "predicateType": predicate_type, "predicate": {}}).to_string();
        let signed =
            self.sign(format!("DSSEv1 28 application/vnd.in-toto+json {} {statement}", statement.len()).as_bytes());
        let envelope = json!({"payload": BASE64_STANDARD.encode(statement), "signatures": [{"sig": signed}]});
        let layer = server.layer(ENVELOPE, envelope.to_string().as_bytes(), Value::Null);
        server.attach(digest, "att", &[layer]);
    }

    /// Stores a signed image, and gives its name by tag and its digest.
    pub(crate) fn publish(&self, server: &Server, tag: &str) -> (String, String) {
        let digest = server.image(tag);
        server.attach(&digest, "sig", &[self.signature(server, &digest)]);
        (format!("{}/app:{tag}", server.host), digest)
    }
}
