//! Whom a policy trusts to sign, and how it signs in to registries, in terms that do not depend on its language.

use pintle_api::classic::{CredentialProvider, RegistryCredentials};
use pintle_api::meta::StrMap;
use pintle_value::Str;

/// One party whose signature counts. An empty text stands for a setting that is not given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signer {
    pub proof: Proof,
    pub trust: Trust,
    /// What the signed payload must say besides.
    pub annotations: StrMap,
    /// Where signatures are kept, if not beside the image.
    pub repository: Str,
    pub tag_prefix: Str,
    /// Whether a Sigstore bundle with any statement about the image counts as its signature.
    pub any_bundle: bool,
}

/// How a signature is tied to its signer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Proof {
    /// `source` is PEM, `k8s://NAMESPACE/NAME` for a Secret, or the URI of a key in a KMS.
    Key { source: Str, hash: Str },
    /// In PEM. Without a leaf, any certificate that the chain has issued will do.
    Certificate { leaf: Str, chain: Str },
    /// A certificate from `roots`, or else from the trusted root's authorities, for one of the identities.
    Keyless {
        identities: Vec<Identity>,
        roots: Str,
        extensions: StrMap,
    },
    /// A Notary signature. Both lists of certificates are in PEM.
    Notary { roots: Str, timestamp_roots: Str },
}

impl Default for Proof {
    /// Anyone whom Sigstore has given a certificate.
    fn default() -> Self {
        Self::Keyless {
            identities: vec![Identity::default()],
            roots: Str::default(),
            extensions: StrMap::new(),
        }
    }
}

/// Every part that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    /// May hold wildcards.
    pub subject: Str,
    pub subject_regex: Str,
    /// May hold wildcards.
    pub issuer: Str,
    pub issuer_regex: Str,
}

/// The Sigstore services that must vouch for a signature. Keys and chains, in PEM, replace those of the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trust {
    pub root: Root,
    pub ignore_log: bool,
    /// The Rekor server that is asked about a signature which does not carry its entry.
    pub log_url: Str,
    pub log_keys: Str,
    pub ignore_sct: bool,
    pub ct_keys: Str,
    pub timestamp_chain: Str,
}

/// Where Sigstore's trusted root comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Root {
    /// As the installation's flags say.
    #[default]
    Installed,
    Json(Str),
    /// A TUF repository, whose first root is in the file `path` or, in base64, in `data`.
    Tuf {
        mirror: Str,
        path: Str,
        data: Str,
    },
}

/// How to reach registries, besides what the installation's flags give.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// Pull Secrets, as `name` in Pintle's own namespace or as `namespace/name`.
    pub secrets: Vec<Str>,
    /// In place of the installation's, unless empty.
    pub providers: Vec<CredentialProvider>,
    /// Whether plain HTTP may be used.
    pub insecure: bool,
    /// Whether the policy is namespaced. It then has none of the installation's credentials, and obeys the blocklist.
    pub confined: bool,
}

impl From<Option<&RegistryCredentials>> for Access {
    fn from(written: Option<&RegistryCredentials>) -> Self {
        written.map_or_else(Self::default, |written| Self {
            secrets: written.secrets.clone(),
            providers: written.providers.clone(),
            insecure: written.allow_insecure_registry,
            confined: false,
        })
    }
}
