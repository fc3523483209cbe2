//! What an ImageValidatingPolicy trusts.

use pintle_value::Str;

use crate::meta::StrMap;

objects! {
    #[schemars(extend("oneOf" = [{ "required": ["glob"] }, { "required": ["expression"] }]))]
    pub struct ImageMatch {
        glob: Str,
        /// A CEL expression on `ref`.
        expression: Str,
    }

    /// What is asked of every matching image.
    pub struct ImageRequirements {
        /// Whether a tag is pinned to its digest.
        mutate_digest: bool = true,
        /// Whether an image must have a digest.
        verify_digest: bool = true,
        /// Whether an image must have been verified.
        required: bool = true,
    }

    /// A signer, which expressions find under attestors.NAME.
    #[schemars(extend("oneOf" = [{ "required": ["cosign"] }, { "required": ["notary"] }]))]
    pub struct Attestor {
        required name: Str,
        cosign: Option<Cosign>,
        notary: Option<Notary>,
    }

    pub struct Cosign {
        key: Option<Key>,
        keyless: Option<Keyless>,
        certificate: Option<Certificate>,
        /// Annotations that the signature must carry.
        annotations: StrMap,
        source: Option<Source>,
        ctlog: Option<CtLog>,
        tuf: Option<Tuf>,
        /// A Sigstore trusted root, as JSON.
        trusted_root: Option<StringOrExpression>,
    }

    pub struct Key {
        /// A PEM key.
        data: Str,
        /// A CEL expression for a PEM key.
        expression: Str,
        /// The URI of a key in a key management service.
        kms: Str,
        hash_algorithm: Str,
    }

    pub struct Keyless {
        /// The certificate must be for one of these.
        required identities: Vec<Identity>,
        /// PEM certificates to trust in place of Sigstore's.
        roots: Str,
        /// Extensions that the certificate must carry.
        additional_extensions: StrMap,
    }

    pub struct Identity {
        issuer: Str,
        issuer_reg_exp: Str,
        subject: Str,
        subject_reg_exp: Str,
        /// A CEL expression for the subject.
        subject_expression: Str,
    }

    pub struct Certificate {
        cert: Option<StringOrExpression>,
        cert_chain: Option<StringOrExpression>,
    }

    /// Text, or a CEL expression for it.
    #[schemars(extend("oneOf" = [{ "required": ["value"] }, { "required": ["expression"] }]))]
    pub struct StringOrExpression {
        value: Str,
        expression: Str,
    }

    /// Where signatures are kept, if not beside the image.
    pub struct Source {
        repository: Str,
        tag_prefix: Str,
        #[serde(rename = "PullSecrets")]
        pull_secrets: Vec<PullSecret>,
    }

    pub struct PullSecret {
        #[schemars(extend("default" = ""))]
        name: Str,
    }

    /// The transparency logs, and the timestamp authority.
    pub struct CtLog {
        url: Str,
        rekor_pub_key: Str,
        ct_log_pub_key: Str,
        tsa_cert_chain: Str,
        insecure_ignore_tlog: bool,
        #[serde(rename = "insecureIgnoreSCT")]
        insecure_ignore_sct: bool,
    }

    /// The repository that the trusted root is fetched from.
    pub struct Tuf {
        mirror: Str,
        root: TufRoot,
    }

    pub struct TufRoot {
        path: Str,
        /// In base64.
        data: Str,
    }

    pub struct Notary {
        certs: Option<StringOrExpression>,
        tsa_certs: Option<StringOrExpression>,
    }

    /// A signed statement, which expressions find under attestations.NAME.
    pub struct Attestation {
        required name: Str,
        /// An in-toto statement, by predicate type.
        intoto: Option<AttestationType>,
        /// An OCI referrer, by artifact type.
        referrer: Option<AttestationType>,
    }

    pub struct AttestationType {
        required r#type: Str,
    }
}
