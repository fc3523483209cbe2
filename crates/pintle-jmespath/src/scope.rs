//! What an evaluation reads from outside.

use std::borrow::Cow;
use std::net::IpAddr;

use jiff::Timestamp;
use pintle_value::Value;

use crate::Budget;

pub type LoadError = Box<dyn std::error::Error + Send + Sync>;

/// What functions need besides their arguments.
pub trait Environment {
    fn now(&self) -> Timestamp;

    /// A fresh seed on each call. Policies make passwords from it, so in a cluster it must be unpredictable.
    fn random_seed(&self) -> u64;

    /// The registry of images that name none. Empty if they are to be left without one.
    fn default_registry(&self) -> &str;

    /// The addresses of a host name, for `is_external_url`.
    fn resolve_host(&self, host: &str) -> Result<Vec<IpAddr>, LoadError> {
        Err(format!("lookup {host}: host names are not resolved here").into())
    }

    /// Whether a call that fails on something absent under this top-level name may count as an empty list. The name is
    /// empty for the document of a search.
    fn is_optional(&self, _name: &str) -> bool {
        true
    }

    /// The budget that all evaluations here draw on. Without one, each has its own.
    fn budget(&self) -> Option<&Budget> {
        None
    }
}

/// The top-level names of an expression. Only those that the evaluation reaches are asked for.
pub trait Scope: Environment {
    /// The value of `name`, or `None` if there is no such name. May be called repeatedly, so remember what is loaded.
    fn get(&self, name: &str) -> Result<Option<Cow<'_, Value>>, LoadError>;

    /// All names as one object. Only a bare `@` or `*` at the root needs it.
    fn root(&self) -> Result<Value, LoadError>;
}

/// An environment that always gives the same answers.
#[derive(Clone, Copy, Debug, Default)]
pub struct FixedEnvironment {
    pub now: Timestamp,
    pub seed: u64,
}

impl Environment for FixedEnvironment {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn random_seed(&self) -> u64 {
        self.seed
    }

    fn default_registry(&self) -> &str {
        pintle_value::image::DEFAULT_REGISTRY
    }
}

/// It has no names.
impl Scope for FixedEnvironment {
    fn get(&self, _name: &str) -> Result<Option<Cow<'_, Value>>, LoadError> {
        Ok(None)
    }

    fn root(&self) -> Result<Value, LoadError> {
        Ok(pintle_value::Object::new().into())
    }
}
