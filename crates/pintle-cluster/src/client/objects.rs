//! The parts of a call about one object: its path, the conditions of a deletion, and what "not found" means.

use pintle_engine::world::{self, ApiPath};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};

use super::Error;

/// The conditions and manner of a deletion.
#[derive(Clone, Debug, Default)]
pub struct Deletion {
    pub uid: Option<Str>,
    pub resource_version: Option<Str>,
    /// `Foreground`, `Background` or `Orphan`.
    pub propagation: Option<Str>,
}

impl Deletion {
    /// Deletes this very object, and not another that has taken its name.
    pub fn of(object: &Value) -> Self {
        Self {
            uid: Some(object.uid().into()),
            ..Self::default()
        }
    }
}

/// An empty name would address the whole collection, and a DELETE would then empty it.
pub(super) fn named(api: &ApiType, namespace: &str, name: &str) -> Result<ApiPath, Error> {
    let path = ApiPath::of(api, namespace, name)?;
    let cause = match (name, namespace) {
        ("", _) => "the object has no name",
        (_, "") if api.namespaced => "the object has no namespace",
        _ => return Ok(path),
    };
    Err(world::Error::Path {
        path: path.to_string(),
        cause,
    }
    .into())
}

/// `None` if the object does not exist. A type that is not served stays an error.
pub(super) fn found(answer: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match answer {
        Err(error) if error.is_not_found() && !error.is_not_served() => Ok(None),
        answer => answer.map(Some),
    }
}
