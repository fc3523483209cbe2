//! Policies over Notary signatures, and over the referrers that those sign.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use pintle_value::{Value, json};
use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};

use super::server::Server;
use super::signers::Signer;
use super::world::{Cluster, SIGNED, rule, validating, with_rule_fields};

/// Signs in JWS.
pub(super) struct Notary {
    pub(super) key: EcdsaKeyPair,
    pub(super) certificate: rcgen::Certificate,
    /// In DER, from the certificate's own issuer upwards.
    pub(super) issuers: Vec<Vec<u8>>,
}

impl Notary {
    pub(super) fn new() -> Self {
        Self::issued(&CertificateParams::default(), &[])
    }

    /// Without issuers, it signs its own certificate.
    pub(super) fn issued(params: &CertificateParams, issuers: &[&CertifiedIssuer<'_, KeyPair>]) -> Self {
        let Signer(pair) = Signer::new();
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &pair.serialize_der()).unwrap();
        let certificate = match issuers.first() {
            Some(issuer) => params.signed_by(&pair, issuer),
            None => params.self_signed(&pair),
        };
        let issuers = issuers.iter().map(|issuer| issuer.der().to_vec()).collect();
        Self {
            key,
            certificate: certificate.unwrap(),
            issuers,
        }
    }

    /// Gives the digest of the signature's manifest.
    pub(super) fn sign(&self, server: &Server, digest: &str) -> String {
        let chain = std::iter::once(self.certificate.der().to_vec()).chain(self.issuers.clone());
        let chain: Vec<_> = chain.map(|der| BASE64_STANDARD.encode(der)).collect();
        let content_type = "application/vnd.cncf.notary.payload.v1+json";
        let protected = json!({"alg": "ES256", "cty": content_type, "io.cncf.notary.signingScheme": "notary.x509"});
        let [protected, payload] = [protected, json!({"targetArtifact": {"digest": digest}})]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let signature = self
            .key
            .sign(&SystemRandom::new(), format!("{protected}.{payload}").as_bytes())
            .unwrap();
        let envelope = json!({
            "protected": protected,
            "payload": payload,
            "signature": BASE64_URL_SAFE_NO_PAD.encode(signature),
            "header": {"x5c": chain},
        });
        let layer = server.layer("application/jose+json", envelope.to_string().as_bytes(), Value::Null);
        server.refer(digest, "application/vnd.cncf.notary.signature", layer)
    }

    /// Attaches a document to an image, and signs it.
    fn attest(&self, server: &Server, digest: &str, kind: &str, document: Value) {
        let layer = server.layer("application/json", document.to_string().as_bytes(), Value::Null);
        self.sign(server, &server.refer(digest, kind, layer));
    }
}

#[test]
fn a_rule_reads_signed_referrers_alone_and_together() {
    let server = Server::start();
    let notary = Notary::new();
    let image = format!("{}/app:1", server.host);
    let digest = server.image("1");
    let attestors = "attestors: [{entries: [{certificates: {cert: '{{ trusted }}'}}]}]";
    let condition = "{key: '{{ flaws }}', operator: AllNotIn, value: [grave], message: too grave}";
    let scan = format!("{{name: scan, type: x/scan, conditions: [{{all: [{condition}]}}], {attestors}}}");
    let unexcused = "{key: '{{ scan.flaws }}', operator: AnyNotIn, value: '{{ vex.excused }}'}";
    let check = format!(
        "type: Notary, useCache: false, {attestors}, attestations: [{scan}, {{name: vex, type: x/vex, {attestors}}}], \
         validate: {{message: unexcused, deny: {{conditions: {{any: [{unexcused}]}}}}}}"
    );
    let context = format!(
        "context: [{{name: trusted, variable: {{value: {:?}}}}}]",
        notary.certificate.pem()
    );
    let cluster = Cluster::new(&[with_rule_fields(rule("p", &check), &context)]);
    cluster.expect(&image, &["fail", "no signature is associated"]);
    notary.sign(&server, &digest);
    cluster.expect(&image, &["fail", "attestations not found for predicate type x/scan"]);
    notary.attest(&server, &digest, "x/vex", json!({"excused": ["small"]}));
    for (signer, flaw, expected) in [
        (&notary, "small", &["pass"][..]),
        (&notary, "grave", &["fail", "too grave"]),
        (
            &notary,
            "other",
            &["fail: validation in verifyImages failed: unexcused"],
        ),
        (&Notary::new(), "small", &["fail", "not issued by a trusted authority"]),
    ] {
        signer.attest(&server, &digest, "x/scan", json!({"flaws": [flaw]}));
        cluster.expect(&image, expected);
    }
}

#[test]
fn an_image_validating_policy_reads_a_signed_referrer() {
    let server = Server::start();
    let notary = Notary::new();
    let attestors = format!(
        "attestors: [{{name: a, notary: {{certs: {{value: {:?}}}}}}}]",
        notary.certificate.pem()
    );
    let attested = "{expression: 'images.containers.all(i, verifyAttestationSignatures(i, attestations.sbom, [attestors.a]) > 0)', message: unattested}";
    let readable = "{expression: 'images.containers.all(i, extractPayload(i, attestations.sbom).format == 2)', message: unreadable}";
    let attestations = "attestations: [{name: sbom, referrer: {type: x/sbom}}]";
    let fields = format!("{attestors}, {attestations}, validations: [{SIGNED}, {attested}, {readable}]");
    let cluster = Cluster::new(&[validating("p", &fields)]);
    for (tag, signer, format, expected) in [
        ("1", &notary, 2, "pass"),
        ("2", &notary, 1, "fail: unreadable"),
        ("3", &Notary::new(), 2, "fail: unattested"),
    ] {
        let image = format!("{}/app:{tag}", server.host);
        let digest = server.image(tag);
        cluster.expect(&image, &["fail: unsigned"]);
        notary.sign(&server, &digest);
        signer.attest(&server, &digest, "x/sbom", json!({"format": format}));
        cluster.expect(&image, &[expected]);
    }
}
