//! The `attestors` of `verifyImages` and of `validate.manifests`.

use std::sync::Arc;

use pintle_api::classic::{Attestor, AttestorSet, CtLog, KeyAttestor, Rekor, SignatureType};
use pintle_api::meta::StrMap;
use pintle_value::regex::Regex;
use pintle_value::{Path, Str, format_str};

use super::compiler::Compiler;
use crate::signing::{Identity, Proof, Signer, Trust};

const KEY_END: &str = "-----END PUBLIC KEY-----";
const HASHES: [&str; 4] = ["sha224", "sha256", "sha384", "sha512"];

/// Signers of whom some number must have signed.
#[derive(Clone, Debug)]
pub struct Quorum {
    /// At least one.
    pub needed: usize,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub enum Member {
    /// With the field that describes it, such as `.keys`.
    Signer(&'static str, Arc<Signer>),
    Nested(Quorum),
}

/// What holds for each attestor of one check, unless it says otherwise.
#[derive(Default)]
pub(super) struct AttestorDefaults {
    pub(super) format: Option<SignatureType>,
    pub(super) repository: Str,
    pub(super) annotations: StrMap,
    pub(super) roots: Str,
}

impl AttestorDefaults {
    pub(super) fn quorums(&self, sets: &[AttestorSet]) -> Vec<Quorum> {
        sets.iter().map(|set| self.quorum(set)).collect()
    }

    fn quorum(&self, set: &AttestorSet) -> Quorum {
        let members: Vec<_> = set.entries.iter().flat_map(|entry| self.members(entry)).collect();
        let count = set
            .count
            .and_then(|count| usize::try_from(count).ok())
            .filter(|count| *count > 0);
        Quorum {
            needed: count.unwrap_or(members.len()).max(1),
            members,
        }
    }

    /// An entry with several keys stands for one member each.
    fn members(&self, entry: &Attestor) -> Vec<Member> {
        let annotations = if entry.annotations.is_empty() {
            &self.annotations
        } else {
            &entry.annotations
        };
        let repository = if entry.repository.is_empty() {
            &self.repository
        } else {
            &entry.repository
        };
        let signer = |field, proof, trust| {
            let signer = Signer {
                proof,
                trust,
                annotations: annotations.clone(),
                repository: repository.clone(),
                tag_prefix: Str::default(),
                any_bundle: self.format == Some(SignatureType::SigstoreBundle),
            };
            Member::Signer(field, Arc::new(signer))
        };
        match entry {
            Attestor {
                attestor: Some(nested), ..
            } => vec![Member::Nested(self.quorum(nested))],
            _ if self.format == Some(SignatureType::Notary) => {
                let given = entry.certificates.clone().unwrap_or_default();
                let roots = format_str!("{}\n{}", given.cert, given.cert_chain);
                let timestamp_roots = trust(&None, &given.ctlog).timestamp_chain;
                vec![signer("", Proof::Notary { roots, timestamp_roots }, Trust::default())]
            }
            Attestor { keys: Some(keys), .. } => {
                let named = [entry.signature_algorithm(), keys.signature_algorithm()];
                let hash = named
                    .into_iter()
                    .find(|hash| !hash.is_empty() && hash != "sha256")
                    .unwrap_or_default();
                let key = |source| Proof::Key {
                    source,
                    hash: hash.clone(),
                };
                key_sources(keys)
                    .into_iter()
                    .map(|it| signer(".keys", key(it), trust(&keys.rekor, &keys.ctlog)))
                    .collect()
            }
            Attestor {
                certificates: Some(given),
                ..
            } => {
                let proof = Proof::Certificate {
                    leaf: given.cert.clone(),
                    chain: given.cert_chain.clone(),
                };
                vec![signer(".certificates", proof, trust(&given.rekor, &given.ctlog))]
            }
            Attestor {
                keyless: Some(given), ..
            } => {
                let identity = Identity {
                    subject: given.subject.clone(),
                    subject_regex: given.subject_reg_exp.clone(),
                    issuer: given.issuer.clone(),
                    issuer_regex: given.issuer_reg_exp.clone(),
                };
                let roots = if given.roots.is_empty() {
                    self.roots.clone()
                } else {
                    given.roots.clone()
                };
                let extensions = given.additional_extensions.clone();
                let proof = Proof::Keyless {
                    identities: vec![identity],
                    roots,
                    extensions,
                };
                vec![signer(".keyless", proof, trust(&given.rekor, &given.ctlog))]
            }
            _ => {
                let proof = Proof::Keyless {
                    identities: vec![Identity::default()],
                    roots: self.roots.clone(),
                    extensions: StrMap::new(),
                };
                vec![signer("", proof, Trust::default())]
            }
        }
    }
}

fn key_sources(keys: &KeyAttestor) -> Vec<Str> {
    match &keys.secret {
        _ if keys.public_keys.contains(KEY_END) => keys
            .public_keys
            .split_inclusive(KEY_END)
            .filter(|key| key.ends_with(KEY_END))
            .map(Str::new)
            .collect(),
        Some(secret) if keys.public_keys.is_empty() => vec![format_str!("k8s://{}/{}", secret.namespace, secret.name)],
        _ if keys.public_keys.is_empty() => vec![keys.kms.trim().into()],
        _ => vec![keys.public_keys.trim().into()],
    }
}

fn trust(rekor: &Option<Rekor>, ctlog: &Option<CtLog>) -> Trust {
    let rekor = rekor.clone().unwrap_or_default();
    let ctlog = ctlog.clone().unwrap_or_default();
    Trust {
        ignore_log: rekor.ignore_tlog,
        log_url: rekor.url,
        log_keys: rekor.pubkey,
        ignore_sct: ctlog.ignore_sct,
        ct_keys: ctlog.pubkey,
        timestamp_chain: ctlog.tsa_cert_chain,
        ..Trust::default()
    }
}

pub(super) fn check(compiler: &mut Compiler<'_>, sets: &[AttestorSet], format: Option<SignatureType>, path: &Path) {
    for (index, set) in sets.iter().enumerate() {
        check_set(compiler, set, format, &path.key("attestors").index(index));
    }
}

fn check_set(compiler: &mut Compiler<'_>, set: &AttestorSet, format: Option<SignatureType>, path: &Path) {
    let defaults = AttestorDefaults {
        format,
        ..AttestorDefaults::default()
    };
    let quorum = defaults.quorum(set);
    let may_grow = set
        .entries
        .iter()
        .flat_map(|entry| &entry.keys)
        .any(|keys| keys.public_keys.contains("{{"));
    if set.entries.is_empty() {
        compiler.problems.error(&path.key("entries"), "An entry is required");
    } else if quorum.needed > quorum.members.len() && !may_grow {
        compiler
            .problems
            .error(&path.key("count"), "Count cannot exceed length of entry");
    }
    for (index, entry) in set.entries.iter().enumerate() {
        check_entry(compiler, entry, format, &path.key("entries").index(index));
    }
}

fn check_entry(compiler: &mut Compiler<'_>, entry: &Attestor, format: Option<SignatureType>, path: &Path) {
    let fields = [
        ("keys", entry.keys.is_some()),
        ("certificates", entry.certificates.is_some()),
        ("keyless", entry.keyless.is_some()),
        ("attestor", entry.attestor.is_some()),
    ];
    let Some(field) = compiler.exactly_one(&fields, path) else {
        return;
    };
    let path = path.key(field);
    let is_empty_or_variable = |text: &str| text.is_empty() || text.contains("{{");
    match entry {
        Attestor {
            attestor: Some(nested), ..
        } => check_set(compiler, nested, format, &path),
        Attestor {
            certificates: Some(given),
            ..
        } if given.cert.is_empty() && given.cert_chain.is_empty() => {
            compiler.problems.error(&path, "cert or certChain required");
        }
        Attestor { certificates: None, .. } if format == Some(SignatureType::Notary) => {
            compiler
                .problems
                .error(&path, "an attestor of type Notary must give certificates");
        }
        Attestor { keys: Some(keys), .. } => {
            if key_sources(keys).iter().any(|source| source.is_empty()) {
                compiler
                    .problems
                    .error(&path, "A public key, kms key or secret is required");
            }
            for hash in [entry.signature_algorithm(), keys.signature_algorithm()] {
                if !is_empty_or_variable(&hash) && !HASHES.contains(&hash.as_str()) {
                    let message = format!("Invalid signature algorithm provided: {hash}");
                    compiler
                        .problems
                        .error(&path, message)
                        .hint(format!("use one of {}", HASHES.join(", ")));
                }
            }
        }
        Attestor {
            keyless: Some(given), ..
        } => {
            for (key, source) in [
                ("subjectRegExp", &given.subject_reg_exp),
                ("issuerRegExp", &given.issuer_reg_exp),
            ] {
                if !is_empty_or_variable(source)
                    && let Err(error) = Regex::new(source)
                {
                    compiler.problems.error(&path.key(key), error);
                }
            }
        }
        _ => {}
    }
}
