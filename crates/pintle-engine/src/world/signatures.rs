//! What a policy can ask about signatures.

use std::sync::Arc;

use pintle_policy::signing::{Access, Signer};
use pintle_value::image::Reference;
use pintle_value::{Str, Value};

/// Whether one signer has signed one thing. Equal questions have equal answers while the registry stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Verification {
    pub subject: SignedArtifact,
    pub signer: Arc<Signer>,
    pub access: Access,
    /// Whether an earlier success will do.
    pub use_cache: bool,
}

/// Every image here is named by its digest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SignedArtifact {
    /// Gives no documents.
    Image(Reference),
    /// Gives the image's in-toto statements that have this predicate type.
    Statements(Reference, Str),
    /// Gives the JSON content of the image's referrers that have this artifact type.
    Referrers(Reference, Str),
    /// Gives the Kubernetes objects that the image's layers hold.
    ManifestImage(Reference),
    /// An object's signature annotations, without their domain. Gives the objects that their message holds.
    ManifestAnnotations(Vec<(Str, Str)>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// With the documents that the signatures cover, as an array.
    Verified(Value),
    /// Says why not.
    Refused(Str),
}
