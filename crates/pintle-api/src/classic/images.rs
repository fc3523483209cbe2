//! `verifyImages` rules, and signed manifests.

use pintle_value::Str;

use super::{Conditions, Deny, FailureAction, RegistryCredentials};
use crate::meta::StrMap;

objects! {
    /// Checks the signatures and attestations of images.
    pub struct ImageVerification {
        r#type: Option<SignatureType>,
        /// The images to check. May hold wildcards.
        image_references: Vec<Str>,
        /// Images that are left out although they match.
        skip_image_references: Vec<Str>,
        /// Each of these sets must have signed.
        attestors: Vec<AttestorSet>,
        attestations: Vec<Attestation>,
        /// A check across the named attestations.
        validate: Option<AttestationValidation>,
        #[schemars(extend("enum" = ["Audit", "Enforce"]))]
        failure_action: Option<FailureAction>,
        /// Where signatures are kept, if not beside the image.
        repository: Str,
        image_registry_credentials: Option<RegistryCredentials>,
        /// Whether signatures are found through the OCI 1.1 referrers API.
        #[serde(rename = "cosignOCI11")]
        cosign_oci11: bool,
        /// Whether a tag is pinned to its digest.
        mutate_digest: bool = true,
        /// Whether an image must have a digest.
        verify_digest: bool = true,
        /// Whether every matching image must have been verified.
        required: bool = true,
        /// Whether an earlier success is reused.
        use_cache: bool = true,
        /// The older form of imageReferences.
        image: Str,
        /// The older place of an attestor's keys.publicKeys.
        key: Str,
        /// The older place of an attestor's keyless.roots.
        roots: Str,
        /// The older place of an attestor's keyless.subject.
        subject: Str,
        /// The older place of an attestor's keyless.issuer.
        issuer: Str,
        /// The older place of an attestor's keyless.additionalExtensions.
        additional_extensions: StrMap,
        /// The older place of an attestor's annotations.
        annotations: StrMap,
    }

    pub struct AttestorSet {
        /// How many entries must verify. All, if absent.
        #[schemars(range(min = 1))]
        count: Option<i64>,
        entries: Vec<Attestor>,
    }

    pub struct Attestor {
        keys: Option<KeyAttestor>,
        certificates: Option<CertificateAttestor>,
        keyless: Option<KeylessAttestor>,
        /// A set within this one.
        #[schemars(with = "crate::declare::Any")]
        attestor: Option<AttestorSet>,
        /// Annotations that the signature must carry.
        annotations: StrMap,
        repository: Str,
        signature_algorithm: Str = Str::new_static("sha256"),
    }

    pub struct KeyAttestor {
        /// PEM keys, or a reference to one.
        public_keys: Str,
        /// The URI of a key in a key management service.
        kms: Str,
        /// A Secret with the key under cosign.pub.
        secret: Option<SecretRef>,
        signature_algorithm: Str = Str::new_static("sha256"),
        rekor: Option<Rekor>,
        ctlog: Option<CtLog>,
    }

    pub struct SecretRef {
        required name: Str,
        required namespace: Str,
    }

    pub struct CertificateAttestor {
        cert: Str,
        cert_chain: Str,
        rekor: Option<Rekor>,
        ctlog: Option<CtLog>,
    }

    pub struct KeylessAttestor {
        issuer: Str,
        issuer_reg_exp: Str,
        subject: Str,
        subject_reg_exp: Str,
        /// PEM certificates to trust in place of Sigstore's.
        roots: Str,
        /// Extensions that the certificate must carry.
        additional_extensions: StrMap,
        rekor: Option<Rekor>,
        ctlog: Option<CtLog>,
    }

    /// The transparency log.
    pub struct Rekor {
        url: Str,
        pubkey: Str,
        ignore_tlog: bool,
    }

    /// The certificate transparency log, and the timestamp authority.
    pub struct CtLog {
        pubkey: Str,
        #[serde(rename = "ignoreSCT")]
        ignore_sct: bool,
        tsa_cert_chain: Str,
    }

    /// A signed statement that the image must have.
    pub struct Attestation {
        /// The variable under which validate sees the statement.
        name: Str,
        r#type: Str,
        /// The older spelling of type.
        predicate_type: Str,
        attestors: Vec<AttestorSet>,
        /// Conditions on the predicate.
        #[schemars(with = "Vec<Conditions>")]
        conditions: Vec<pintle_value::Value>,
    }

    pub struct AttestationValidation {
        message: Str,
        deny: Option<Deny>,
    }

    pub struct ImageExtractor {
        /// A path of slashes, in which * stands for each element.
        required path: Str,
        /// The group in the images variable.
        name: Str,
        /// The field that names each image.
        key: Str,
        /// Of the list at the last *, only the elements whose key has this value are taken.
        filter: Str,
        /// The field that holds each image.
        value: Str,
        /// Applied to each value found.
        jmes_path: Str,
    }

    /// Checks the signature that an object carries in its annotations.
    pub struct Manifests {
        attestors: Vec<AttestorSet>,
        annotation_domain: Str,
        repository: Str,
        dry_run: Option<DryRun>,
        /// Fields that may differ from what was signed.
        ignore_fields: Vec<IgnoredFields>,
    }

    /// Has the API server fill in defaults before comparing.
    pub struct DryRun {
        enable: bool,
        namespace: Str,
    }

    pub struct IgnoredFields {
        objects: Vec<ObjectPattern>,
        fields: Vec<Str>,
    }

    pub struct ObjectPattern {
        group: Str,
        version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
    }
}

words! {
    pub enum SignatureType { Cosign, SigstoreBundle, Notary }
}
