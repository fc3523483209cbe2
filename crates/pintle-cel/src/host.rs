//! The one way in which an expression reaches anything other than its variables.

use pintle_value::Value;

use crate::Watcher;

/// Answers the functions that read or change the outside. An error is shown to the user as it is.
pub trait Host {
    fn call(&self, call: Call<'_>) -> Result<Value, String>;

    /// The value of a declared variable that was not bound. Asked at most once per activation, on first use.
    fn variable(&self, name: &str) -> Result<Value, String> {
        Err(format!("no such attribute(s): {name}"))
    }

    fn now(&self) -> jiff::Timestamp;

    /// Receives the value of each part of a program that was compiled for watching.
    fn watcher(&self) -> Option<&dyn Watcher> {
        None
    }
}

/// A question for the [`Host`]. A `namespace` is empty where the function has no such argument: the host must confine
/// a namespaced policy itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Call<'a> {
    /// Answered with the object.
    GetResource {
        api_version: &'a str,
        resource: &'a str,
        namespace: &'a str,
        name: &'a str,
    },
    /// Answered with the list object, which has `items`.
    ListResources {
        api_version: &'a str,
        resource: &'a str,
        namespace: &'a str,
        labels: Option<Value>,
    },
    /// Answered with the object that the server returns.
    PostResource {
        api_version: &'a str,
        resource: &'a str,
        namespace: &'a str,
        body: Value,
    },
    /// Answered with the kind's plural name.
    ResourceName { api_version: &'a str, kind: &'a str },
    /// Answered with what the expression should see.
    Http {
        method: &'static str,
        url: &'a str,
        body: Option<Value>,
        headers: Option<Value>,
        ca_bundle: Option<&'a str>,
    },
    /// `projection` is empty for the whole entry.
    GlobalContext { name: &'a str, projection: &'a str },
    /// Answered with the image's manifest, configuration and names.
    ImageMetadata { image: &'a str },
    /// `check` is a SubjectAccessReview's spec without the subject, which is the (namespace, name) of a service
    /// account or else the request's user. Answered with the review's status.
    Authorize {
        service_account: Option<(&'a str, &'a str)>,
        check: Value,
    },
    /// `resources` is an array. The answer is ignored.
    Generate { namespace: &'a str, resources: Value },
    /// Answered with the number of attestors that verified.
    VerifyImageSignatures { image: &'a str, attestors: Value },
    /// Answered with the number of attestors that verified.
    VerifyAttestationSignatures {
        image: &'a str,
        attestation: &'a str,
        attestors: Value,
    },
    /// Answered with the payload of an attestation that has been verified.
    ExtractPayload { image: &'a str, attestation: &'a str },
    /// Answered with a string that matches the regular expression.
    Random { pattern: &'a str },
}

/// A host that refuses every call, and whose clock stands at the Unix epoch.
#[derive(Clone, Copy, Debug)]
pub struct Offline;

impl Host for Offline {
    fn call(&self, _: Call<'_>) -> Result<Value, String> {
        Err("this function needs a cluster, a registry or the network, and none is available here".to_owned())
    }

    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }
}

bitflags::bitflags! {
    /// What a program may ask of its [`Host`].
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Reads: u16 {
        const RESOURCES = 1;
        const HTTP = 1 << 1;
        const GLOBAL_CONTEXT = 1 << 2;
        const IMAGE_DATA = 1 << 3;
        const AUTHORIZER = 1 << 4;
        const GENERATOR = 1 << 5;
        const IMAGE_VERIFY = 1 << 6;
        const CLOCK = 1 << 7;
        const RANDOM = 1 << 8;
    }
}
