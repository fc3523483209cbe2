//! Everything that a policy can read besides the request.

mod api_path;
mod empty;
mod policy_access;
mod signatures;

pub use api_path::ApiPath;
pub use empty::Empty;
use jiff::Timestamp;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::signing::Access;
use pintle_policy::{Entry, Id, Phase, PolicySet};
use pintle_value::image::Reference;
pub(crate) use policy_access::{EvaluationCache, PolicyAccess};
pub use signatures::{Finding, SignedArtifact, Verification};

use crate::Request;
use crate::trace::Trace;
use pintle_value::{Gvk, Str, Value, Wildcard};

/// The outside world, live or offline. A look-up that an implementation leaves out is [`Error::Unavailable`], and
/// never an empty answer.
///
/// Policies never hold one directly: the engine confines namespaced policies, and remembers answers for the length
/// of an evaluation. `types`, `namespace`, `roles` and `global_context` should answer from memory, since rules that
/// need nothing else run on async threads. The others may block.
pub trait World {
    fn now(&self) -> Timestamp;

    /// A new seed at each call.
    fn random_seed(&self) -> u64;

    fn options(&self) -> &Options;

    /// Fails with [`Error::Deadline`] once the evaluation has run out of time.
    fn check_deadline(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Says that the look-ups which follow are this policy's, so that each policy can be held to its share of them.
    fn attribute_to(&self, _policy: &Id) {}

    /// Where to record how rules come to their verdicts. Asked once for each evaluation.
    fn trace(&self) -> Option<&Trace> {
        None
    }

    /// Variables that the user has fixed for a rule, as an object. A context entry that loads wins over them.
    fn preset(&self, _entry: &Entry) -> Option<Value> {
        None
    }

    /// The served types that match, the preferred version of each alone. No match is not an error.
    fn types(&self, _pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        Err(Error::Unavailable("API discovery"))
    }

    /// The `openAPIV3Schema` of a custom resource; `None` for a built-in kind or an unknown one.
    fn schema(&self, _kind: &Gvk) -> Result<Option<Value>, Error> {
        Err(Error::Unavailable("the schema"))
    }

    /// A Namespace; null if there is none of that name.
    fn namespace(&self, _name: &str) -> Result<Value, Error> {
        Err(Error::Unavailable("the Namespace"))
    }

    /// The roles that are bound to Kubernetes' `UserInfo`.
    fn roles(&self, _user: &Value) -> Result<Roles, Error> {
        Err(Error::Unavailable("the list of roles"))
    }

    /// A stored object or its subresource. `None` only if the server says that it does not exist.
    fn get(&self, _api: &ApiType, _namespace: &str, _name: &str) -> Result<Option<Value>, Error> {
        Err(Error::Unavailable("the Kubernetes API"))
    }

    /// As [`World::get`], except that the answer may come from a cache.
    fn config_map(&self, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        self.get(&config_maps(), namespace, name)
    }

    /// The stored objects that match, each with its `apiVersion` and `kind`. An empty namespace stands for all.
    ///
    /// Implement [`World::list_named`], and not this.
    fn list(&self, api: &ApiType, namespace: &str, selector: &Selector) -> Result<Vec<Value>, Error> {
        self.list_named(api, namespace, selector, &Names::default())
    }

    /// As [`World::list`], for the objects with these names. A world that reads a cluster holds none of the others.
    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Vec<Value>, Error>;

    /// A GET of any path of the API server, or with a body a POST.
    fn call(&self, _path: &ApiPath, _body: Option<&Value>) -> Result<Value, Error> {
        Err(Error::Unavailable("the Kubernetes API"))
    }

    /// The status of a SubjectAccessReview with this spec.
    fn authorize(&self, _spec: &Value) -> Result<Value, Error> {
        Err(Error::Unavailable("authorization"))
    }

    /// An answer with any status is a success here.
    fn http(&self, _call: &HttpCall) -> Result<HttpAnswer, Error> {
        Err(Error::Unavailable("HTTP"))
    }

    /// What DNS gives for a host name.
    fn addresses(&self, _host: &str) -> Result<Vec<std::net::IpAddr>, Error> {
        Err(Error::Unavailable("DNS"))
    }

    /// The data of a GlobalContextEntry, or of one of its projections if that is not empty.
    fn global_context(&self, _name: &str, _projection: &str) -> Result<Value, Error> {
        Err(Error::Unavailable("global context"))
    }

    /// What the registry holds about an image. A registry that answers with a refusal gives [`Error::NotFound`].
    fn image(&self, _reference: &str, _access: &Access) -> Result<Value, Error> {
        Err(Error::Unavailable("image data"))
    }

    /// The digest that an image's tag stands for now. Fails as [`World::image`] does.
    fn digest(&self, _image: &Reference, _access: &Access) -> Result<String, Error> {
        Err(Error::Unavailable("the image registry"))
    }

    /// An error means that the question is still open.
    fn verify(&self, _verification: &Verification) -> Result<Finding, Error> {
        Err(Error::Unavailable("signature verification"))
    }

    /// All rules in force that may verify the request's images, for a rule that requires one of them to have done so.
    fn verifiers(&self, request: &Request) -> Vec<Entry>;
}

/// The answer to [`World::verifiers`] of a world in which these policies are in force.
pub fn verifiers_in(policies: &PolicySet, request: &Request) -> Vec<Entry> {
    request.candidates(policies, Phase::VerifyImages).cloned().collect()
}

pub fn config_maps() -> ApiType {
    ApiType::new("v1", "ConfigMap", "configmaps", true)
}

/// Narrows a list in ways that the API server cannot. The default matches every object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Names {
    pub namespace: Option<Wildcard>,
    /// If there are any, the object's name matches one of them.
    pub any_of: Vec<Wildcard>,
}

impl Names {
    pub fn matches(&self, object: &Value) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| namespace.matches(object.namespace()))
            && (self.any_of.is_empty() || self.any_of.iter().any(|name| name.matches(object.name())))
    }
}

/// The installation's settings that bear on evaluation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The registry of an image that names none.
    pub default_registry: Str,
    /// Whether that registry is written into the `images` variable.
    pub default_registry_mutation: bool,
    /// The most bytes that a rule's context entries may hold together; 0 for no limit.
    pub max_context_size: usize,
    /// Whether a context entry is loaded only when it is used.
    pub deferred_loading: bool,
    pub http_in_namespaced_policies: bool,
    /// Whether every policy's failure policy is taken to be `Ignore`.
    pub ignore_errors: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            default_registry: Str::new_inline("docker.io"),
            default_registry_mutation: true,
            max_context_size: 2 << 20,
            deferred_loading: true,
            http_in_namespaced_policies: false,
            ignore_errors: false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    /// As `namespace:name`.
    pub roles: Vec<Str>,
    pub cluster_roles: Vec<Str>,
}

impl Roles {
    pub fn is_empty(&self) -> bool {
        self.roles.is_empty() && self.cluster_roles.is_empty()
    }
}

/// A GET, or with a body a POST of JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HttpCall {
    pub url: String,
    pub headers: Vec<(Str, Str)>,
    pub body: Option<Value>,
    /// Whether a body is sent with PUT, and not with POST.
    pub put: bool,
    /// Certificates in PEM to trust in place of the system's.
    pub ca_bundle: Option<Str>,
    /// Whether to send the audience-scoped token, if `headers` has no `Authorization`.
    pub send_token: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HttpAnswer {
    pub status: u16,
    /// Parsed if it is JSON, and a string otherwise.
    pub body: Value,
}

/// Why something could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0} is not available here")]
    Unavailable(&'static str),
    #[error("{0}")]
    NotFound(String),
    /// Says which right is missing.
    #[error("{0}")]
    Forbidden(String),
    #[error("the cluster does not serve {0}")]
    UnknownType(String),
    #[error("a policy in namespace {namespace} may not reach {what}")]
    Confined { namespace: Str, what: String },
    #[error("{path:?} is not a valid API path: {cause}")]
    Path { path: String, cause: &'static str },
    #[error("the evaluation ran out of time")]
    Deadline,
    #[error("{0}")]
    Failed(String),
}
