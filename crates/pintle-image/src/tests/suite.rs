//! Signatures that other projects have published with their verdicts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use coset::TaggedCborSerializable;
use pintle_engine::world::{Finding, SignedArtifact, Verification};
use pintle_policy::signing::{Access, Identity, Proof, Root, Signer, Trust};
use pintle_value::image::Reference;
use pintle_value::{Str, Value, json, yaml};

use super::manifests::manifests;
use super::server::{Server, sha256};
use super::world::{Cluster, RUNTIME, by_key, request};
use crate::cosign::{Evidence, Verifier};
use crate::{Images, NoSecrets, Options, notary};

const ACTIONS: &str = "https://token.actions.githubusercontent.com";
const GITHUB: &str = "https://github.com/login/oauth";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";

struct Suite {
    folder: PathBuf,
    server: Server,
    images: Images,
}

impl Suite {
    fn open(part: &str) -> Self {
        let folder = Path::new(&std::env::var("PINTLE_SUITES").unwrap())
            .join("signatures")
            .join(part);
        let production = std::fs::read_to_string(folder.join("../sigstore/public-good-trusted-root.json")).unwrap();
        let images = Images::new(Options {
            root: Root::Json(production.into()),
            cache_size: 0,
            ..Options::default()
        });
        Self {
            folder,
            server: Server::start(),
            images,
        }
    }

    fn bytes(&self, file: &str) -> Option<Vec<u8>> {
        std::fs::read(self.folder.join(file)).ok()
    }

    /// A certificate in DER comes as PEM.
    fn text(&self, file: &str) -> Option<Str> {
        Some(
            String::from_utf8(self.bytes(file)?)
                .unwrap_or_else(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der.into_bytes())))
                .trim()
                .into(),
        )
    }

    fn json(&self, file: &str) -> Option<Value> {
        Some(json::parse(self.bytes(file)?).unwrap())
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.folder.join(folder)).unwrap().map(Result::unwrap);
        entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
    }

    /// `ok`, or why not.
    fn ask(&self, digest: &str, predicate: Option<&str>, signer: Signer) -> String {
        let image = Reference::parse(&format!("{}/app@{digest}", self.server.host), "").unwrap();
        let subject = predicate.map_or(SignedArtifact::Image(image.clone()), |kind| {
            SignedArtifact::Statements(image, kind.into())
        });
        let verification = Verification {
            subject,
            signer: Arc::new(signer),
            access: Access::default(),
            use_cache: false,
        };
        match RUNTIME.block_on(self.images.verify(&verification, &NoSecrets)).unwrap() {
            Finding::Verified(_) => "ok".into(),
            Finding::Refused(cause) => cause.into(),
        }
    }

    fn bundle(&self, file: &str, digest: &str, root: &str, proof: Proof) -> String {
        self.server.refer(
            digest,
            BUNDLE,
            self.server.layer(BUNDLE, &self.bytes(file).unwrap(), Value::Null),
        );
        let trust = Trust {
            root: self.text(root).map_or(Root::Installed, Root::Json),
            ..Trust::default()
        };
        self.ask(
            digest,
            None,
            Signer {
                proof,
                trust,
                any_bundle: true,
                ..Signer::default()
            },
        )
    }

    fn serve_layout(&self, layout: &str) -> Value {
        for name in self.names(&format!("{layout}/blobs/sha256")) {
            let content = self.bytes(&format!("{layout}/blobs/sha256/{name}")).unwrap();
            ["blobs", "manifests"].iter().for_each(|kind| {
                self.server
                    .put(&format!("/v2/app/{kind}/sha256:{name}"), content.clone())
            });
        }
        self.json(&format!("{layout}/index.json")).unwrap()["manifests"].clone()
    }

    fn tag(&self, layout: &str, tag: &str, descriptor: &Value) {
        let content = self.bytes(&format!(
            "{layout}/blobs/{}",
            descriptor["digest"].text().replace(':', "/")
        ));
        self.server.put(&format!("/v2/app/manifests/{tag}"), content.unwrap());
    }
}

fn keyless(subject: &str, issuer: &str) -> Proof {
    let identities = vec![Identity {
        subject: subject.into(),
        issuer: issuer.into(),
        ..Identity::default()
    }];
    Proof::Keyless {
        identities,
        roots: Str::default(),
        extensions: Default::default(),
    }
}

/// Each case has a name, what was said of it, and a part of what should have been.
#[track_caller]
fn check(cases: Vec<(String, String, &str)>, count: usize) {
    let is_right = |said: &str, expected: &str| {
        if expected == "ok" {
            said == "ok"
        } else {
            said != "ok" && said.contains(expected)
        }
    };
    let wrong: Vec<_> = cases
        .iter()
        .filter(|(_, said, expected)| !is_right(said, expected))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(cases.len(), count);
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_sigstore_bundles() {
    let suite = Suite::open("sigstore");
    let beacon = "https://github.com/sigstore-conformance/extremely-dangerous-public-oidc-beacon/.github/workflows/extremely-dangerous-oidc-beacon.yml@refs/heads/main";
    let mut cases = Vec::new();
    for name in suite
        .names("conformance")
        .into_iter()
        .filter(|name| !["README.md", "a.txt"].contains(&name.as_str()))
    {
        let file = |file: &str| format!("conformance/{name}/{file}");
        let digest = sha256(
            &suite
                .bytes(&file("artifact"))
                .or(suite.bytes("conformance/a.txt"))
                .unwrap(),
        );
        let identity = keyless(
            &suite.text(&file("identity")).unwrap_or(beacon.into()),
            &suite.text(&file("issuer")).unwrap_or(ACTIONS.into()),
        );
        let proof = suite.text(&file("key.pub")).map_or(identity, |source| Proof::Key {
            source,
            hash: Str::default(),
        });
        let said = suite.bundle(
            &file("bundle.sigstore.json"),
            &digest,
            &file("trusted_root.json"),
            proof,
        );
        cases.push((name.clone(), said, if name.ends_with("_fail") { "" } else { "ok" }));
    }
    let provenance = "sigstore-go/sigstore.js@2.0.0-provenance.sigstore.json";
    let statement = json::parse(
        BASE64_STANDARD
            .decode(suite.json(provenance).unwrap()["dsseEnvelope"]["payload"].text())
            .unwrap(),
    )
    .unwrap();
    let package = format!("sha512:{}", statement["subject"][0]["digest"]["sha512"].text());
    let image = sha256(&suite.bytes("cosign-oci/image-manifest.json").unwrap());
    let file = "sha256:bc103b4a84971ef6459b294a2b98568a2bfb72cded09d4acd1e16366a401f95b";
    let release = "https://github.com/sigstore/sigstore-js/.github/workflows/release.yml@refs/heads/main";
    let other_name = ["sigstore-go/othername.sigstore.json", "sigstore-go/scaffolding.json"];
    let attestation = [
        "cosign-oci/oci-attestation.sigstore.json",
        "cosign-oci/trusted_root_pgi.json",
    ];
    for ([bundle, root], digest, proof, expected) in [
        (
            [provenance, "sigstore-go/public-good.json"],
            package.as_str(),
            keyless(release, ACTIONS),
            "ok",
        ),
        (
            other_name,
            file,
            keyless("foo!oidc.local", "http://oidc.local:8080"),
            "ok",
        ),
        (
            other_name,
            file,
            keyless("foo@oidc.local", "http://oidc.local:8080"),
            "subject mismatch",
        ),
        (
            ["sigstore-go/dsse-2sigs.sigstore.json", "-"],
            &package,
            keyless("", ""),
            "invalid bundle",
        ),
        (attestation, &image, keyless("*@*", GITHUB), "ok"),
        (attestation, &image, keyless("nobody", GITHUB), "subject mismatch"),
        (attestation, file, keyless("*@*", GITHUB), "for another image"),
    ] {
        cases.push((bundle.into(), suite.bundle(bundle, digest, root, proof), expected));
    }
    check(cases, 77);
}

/// No published classic signature has a timestamp, so a bundle is taken apart for one.
#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_a_classic_signature_with_a_timestamp() {
    let suite = Suite::open("sigstore");
    let [bundle, root] = ["bundle.sigstore.json", "trusted_root.json"]
        .map(|file| suite.json(&format!("conformance/rekor2-happy-path/{file}")).unwrap());
    let pem = |entry: &Value| {
        pem::encode(&pem::Pem::new(
            "CERTIFICATE",
            BASE64_STANDARD.decode(entry["rawBytes"].text()).unwrap(),
        ))
    };
    let chain: String = root["timestampAuthorities"][0]["certChain"]["certificates"]
        .items()
        .iter()
        .rev()
        .map(pem)
        .collect();
    let trust = Trust {
        root: Root::Json(root.to_string().into()),
        ignore_log: true,
        timestamp_chain: chain.into(),
        ..Trust::default()
    };
    let signer = Signer {
        trust,
        ..Signer::default()
    };
    let access = Access::default();
    let material = &bundle["verificationMaterial"];
    let verifier = RUNTIME
        .block_on(Verifier::new(suite.images.session(&access, &NoSecrets), &signer))
        .unwrap();
    let judge = |timestamp: &str| {
        let evidence = Evidence {
            certificate: &pem(&material["certificate"]),
            chain: "",
            log_entry: "",
            timestamp,
        };
        RUNTIME
            .block_on(verifier.message(
                &suite.bytes("conformance/a.txt").unwrap(),
                bundle["messageSignature"]["signature"].text(),
                evidence,
            ))
            .map_err(|it| it.to_string())
    };
    let token = &material["timestampVerificationData"]["rfc3161Timestamps"][0]["signedTimestamp"];
    assert_eq!(judge(&json!({"SignedRFC3161Timestamp": token}).to_string()), Ok(()));
    assert_eq!(judge(""), Err("the signature has no timestamp".into()));
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_classic_signatures() {
    let suite = Suite::open("cosign-classic");
    let text = |file: &str| suite.text(&format!("containers-image/{file}")).unwrap();
    let unlogged = Trust {
        ignore_log: true,
        ignore_sct: true,
        ..Trust::default()
    };
    let logged = Trust {
        log_keys: text("rekor.pub"),
        ..Trust::default()
    };
    let key = |file| Proof::Key {
        source: text(file),
        hash: Str::default(),
    };
    let fulcio = Proof::Keyless {
        identities: vec![Identity {
            issuer: GITHUB.into(),
            ..Identity::default()
        }],
        roots: text("fulcio_v1.crt.pem"),
        extensions: Default::default(),
    };
    let chain = Proof::Certificate {
        leaf: Str::default(),
        chain: format!("{}\n{}", text("pki_root_crts.pem"), text("pki_intermediate_crts.pem")).into(),
    };
    let mut table = vec![
        ("key-rekor-valid", key("cosign2.pub"), &logged, "", "ok"),
        ("fulcio-rekor-valid", fulcio.clone(), &logged, "", "ok"),
        (
            "fulcio-rekor-valid",
            fulcio.clone(),
            &logged,
            "bundle",
            "not found in transparency log",
        ),
        (
            "fulcio-rekor-valid",
            fulcio.clone(),
            &logged,
            "certificate",
            "no certificate",
        ),
        (
            "fulcio-rekor-valid",
            fulcio,
            &logged,
            "chain",
            "not issued by a trusted authority",
        ),
        ("pki-valid", chain, &unlogged, "", "ok"),
    ];
    table.extend(
        ["valid", "valid-2", "valid-with-tag", "mixed"].map(|name| (name, key("cosign.pub"), &unlogged, "", "ok")),
    );
    let refused = [
        ("modified-manifest", "another image"),
        ("other-attachment", "no signatures"),
        ("unknown-key", "another key"),
    ];
    table.extend(refused.map(|(name, cause)| (name, key("cosign.pub"), &unlogged, "", cause)));
    let mut cases = Vec::new();
    for (name, proof, trust, dropped, expected) in table {
        let digest = sha256(&suite.bytes(&format!("containers-image/{name}/manifest.json")).unwrap());
        let layers = (1..)
            .map_while(|number| suite.json(&format!("containers-image/{name}/signature-{number}.json")))
            .map(|mut it| {
                it.unset(&["annotations", &format!("dev.sigstore.cosign/{dropped}")]);
                suite.server.layer(
                    it["mimeType"].text(),
                    &BASE64_STANDARD.decode(it["payload"].text()).unwrap(),
                    it["annotations"].clone(),
                )
            });
        suite.server.attach(&digest, "sig", &layers.collect::<Vec<_>>());
        cases.push((
            name.into(),
            suite.ask(
                &digest,
                None,
                Signer {
                    proof,
                    trust: trust.clone(),
                    ..Signer::default()
                },
            ),
            expected,
        ));
    }
    check(cases, 13);
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_classic_attestations() {
    let suite = Suite::open("cosign-classic");
    let mut cases = Vec::new();
    for version in suite
        .names("slsa-attestations")
        .into_iter()
        .filter(|name| name.starts_with('v'))
    {
        let layout = format!("slsa-attestations/{version}");
        let index = suite.serve_layout(&layout);
        let digest = suite.text(&format!("{layout}/digest")).unwrap();
        let attestations = index
            .items()
            .iter()
            .find(|it| it["annotations"]["kind"] == "dev.cosignproject.cosign/atts");
        suite.tag(
            &layout,
            &format!("{}.att", digest.replace(':', "-")),
            attestations.unwrap(),
        );
        let builder = format!(
            "https://github.com/slsa-framework/slsa-github-generator/.github/workflows/generator_container_slsa3.yml@refs/tags/{version}"
        );
        let signer = Signer {
            proof: keyless(&builder, ACTIONS),
            ..Signer::default()
        };
        cases.push((
            layout,
            suite.ask(&digest, Some("https://slsa.dev/provenance/v0.2"), signer),
            "ok",
        ));
    }
    check(cases, 9);
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_signed_yaml() {
    let suite = Suite::open("cosign-classic");
    let key = by_key(&suite.text("signed-yaml/key.pub").unwrap());
    let keyless = |fields: &str| format!("attestors: [{{entries: [{{keyless: {{subject: '*@*', {fields}}}}}]}}]");
    let early = keyless("ctlog: {ignoreSCT: true}");
    let cases = [
        ("signed", key.clone(), "pass"),
        ("multi-signed", key.clone(), "pass"),
        ("keyless-multi-signed", keyless(&format!("issuer: '{GITHUB}'")), "pass"),
        ("with-keyless-sig", early.clone(), "pass"),
        ("without-sig", key, "signature not found"),
        ("modified", early.clone(), "diff found"),
        (
            "modified",
            format!("{early}, ignoreFields: [{{fields: [data.key2]}}]"),
            "pass",
        ),
    ];
    let cases = cases.map(|(name, fields, expected)| {
        let object = yaml::parse(
            &suite
                .text(&format!("signed-yaml/sample-configmap-{name}.yaml"))
                .unwrap(),
        )
        .unwrap();
        (
            name.into(),
            Cluster::new(&[manifests(&fields)]).review(request(object)).1,
            expected,
        )
    });
    check(cases.into(), 7);
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_notary_signatures() {
    let suite = Suite::open("notary");
    let trusting = |roots: Str, timestamp_roots: Str| Signer {
        proof: Proof::Notary { roots, timestamp_roots },
        ..Signer::default()
    };
    let mut cases = Vec::new();
    for (name, certificate, expected) in [
        ("valid-signature", "e2e", "ok"),
        ("valid-signature", "new_e2e", "not issued by a trusted authority"),
        ("expired-signature", "e2e", "the signature expired"),
        ("invalid-signature", "e2e", ""),
        ("with-expired-cert", "expired_e2e", "the certificate expired"),
    ] {
        let layout = format!("notation/e2e-{name}");
        let index = suite.serve_layout(&layout);
        let digest = index
            .items()
            .iter()
            .find(|it| it["annotations"]["org.opencontainers.image.ref.name"] == "v1")
            .unwrap()["digest"]
            .text();
        suite.server.put(
            &format!("/v2/app/referrers/{digest}"),
            json!({"manifests": index}).to_string(),
        );
        let signer = trusting(
            suite.text(&format!("notation/certs/{certificate}.crt")).unwrap(),
            Str::default(),
        );
        cases.push((layout, suite.ask(digest, None, signer), expected));
    }
    let store = "notation-go/truststore/ca/valid-trust-store";
    let roots: Vec<_> = suite
        .names(store)
        .iter()
        .map(|name| suite.text(&format!("{store}/{name}")).unwrap())
        .collect();
    let trusted = "test-timestamp/globalsignRoot.cer";
    let other = "test-mismatch/DigiCertTSARootSHA384.cer";
    for (file, authority, expected) in [
        ("envelopes/ca_valid_sig_env.json", "-", "ok"),
        ("envelopes/ca_invalid_sig_env.json", "-", "invalid"),
        ("envelopes/ca_expired_sig_env.json", "-", "the signature expired"),
        ("envelopes/sa_valid_sig_env.json", "-", "is not trusted"),
        ("envelopes/sa_invalid_sig_env.json", "-", ""),
        ("envelopes/sa_expired_sig_env.json", "-", ""),
        ("timestamp/jwsWithTimestamp.sig", trusted, "ok"),
        ("timestamp/coseWithTimestamp.sig", trusted, "ok"),
        ("timestamp/jwsExpiredWithTimestamp.sig", trusted, "ok"),
        ("timestamp/coseExpiredWithTimestamp.sig", trusted, "ok"),
        ("timestamp/withoutTimestamp.sig", trusted, "has no timestamp"),
        (
            "timestamp/timestampBeforeNotBefore.sig",
            trusted,
            "was not valid before",
        ),
        (
            "timestamp/timestampAfterNotAfter.sig",
            trusted,
            "the certificate expired",
        ),
        ("timestamp/coseWithTimestamp.sig", other, "invalid timestamp"),
    ] {
        let content = suite.bytes(&format!("notation-go/{file}")).unwrap();
        let (media_type, payload, last) = unpack(&content);
        let digest = json::parse(payload).map_or(sha256(b""), |it| it["targetArtifact"]["digest"].text().into());
        // The verdicts on timestamps are about that step alone, so their signers are taken as trusted.
        let roots = if authority == "-" {
            roots.join("\n")
        } else {
            pem::encode(&pem::Pem::new("CERTIFICATE", last))
        };
        let timestamp_roots = suite
            .text(&format!("notation-go/truststore/tsa/{authority}"))
            .unwrap_or_default();
        // This leaves out revocation, since the timestamps' authority answers only on the internet.
        let annotations = Default::default();
        let verifier = notary::Verifier::new(&roots, &timestamp_roots, &annotations).unwrap();
        let checked = verifier.check(media_type, &content, &digest);
        if let Ok(revocable) = &checked {
            let is_for_stamps =
                |it: &notary::Issued| it.certificate.parse().unwrap().subject().to_string().contains("TSA");
            assert_eq!(revocable.iter().any(is_for_stamps), authority != "-", "{file}");
        }
        cases.push((
            file.into(),
            checked.map_or_else(|error| error.to_string(), |_| "ok".into()),
            expected,
        ));
    }
    check(cases, 19);
}

/// An envelope's media type, its payload, and the last certificate of its chain.
fn unpack(envelope: &[u8]) -> (&'static str, Vec<u8>, Vec<u8>) {
    if let Ok(jws) = json::parse(envelope) {
        let last = BASE64_STANDARD
            .decode(jws["header"]["x5c"].items().last().unwrap().text())
            .unwrap();
        return (
            "application/jose+json",
            BASE64_URL_SAFE_NO_PAD.decode(jws["payload"].text()).unwrap_or_default(),
            last,
        );
    }
    let cose = coset::CoseSign1::from_tagged_slice(envelope).unwrap();
    let last = cose
        .unprotected
        .rest
        .iter()
        .find_map(|(_, value)| value.as_array()?.last()?.as_bytes().cloned());
    ("application/cose", cose.payload.unwrap(), last.unwrap())
}
