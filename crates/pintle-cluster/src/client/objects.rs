//! Calls about one object. Writes take its namespace and name from the object itself.

use pintle_engine::world::{self, ApiPath};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};

use super::lists::typed;
use super::{Call, Client, Error, Form, Verb};
use crate::types;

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

impl Client {
    /// `None` if the server says that it does not exist. A type that is not served is an error.
    pub async fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        self.count("get", api, namespace);
        found(
            self.fetch(Call::read(Verb::Get, named(api, namespace, name)?, Form::Whole))
                .await,
        )
    }

    /// As [`Client::get`], with only the object's `apiVersion`, `kind` and `metadata`.
    pub async fn get_metadata(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        self.count("get", api, namespace);
        let answer = self
            .fetch(Call::read(Verb::Get, named(api, namespace, name)?, Form::Metadata))
            .await;
        Ok(found(answer)?.map(|object| typed(object, api)))
    }

    pub async fn create(&self, api: &ApiType, object: &Value) -> Result<Value, Error> {
        self.count("create", api, object.namespace());
        let name = if api.subresource.is_empty() { "" } else { object.name() };
        self.fetch(Call::write(
            Verb::Create,
            ApiPath::of(api, object.namespace(), name)?,
            object,
        ))
        .await
    }

    /// A PUT, which is conditional if the object has a resourceVersion.
    pub async fn replace(&self, api: &ApiType, object: &Value) -> Result<Value, Error> {
        self.count("update", api, object.namespace());
        self.fetch(Call::write(
            Verb::Update,
            named(api, object.namespace(), object.name())?,
            object,
        ))
        .await
    }

    /// A JSON merge patch.
    pub async fn merge(&self, api: &ApiType, namespace: &str, name: &str, patch: &Value) -> Result<Value, Error> {
        self.count("patch", api, namespace);
        self.fetch(Call::write(Verb::Merge, named(api, namespace, name)?, patch))
            .await
    }

    /// A server-side apply that takes over fields which others manage.
    pub async fn apply(&self, api: &ApiType, object: &Value, manager: &str) -> Result<Value, Error> {
        self.count("patch", api, object.namespace());
        let path = named(api, object.namespace(), object.name())?
            .with("fieldManager", manager)
            .with("force", "true");
        self.fetch(Call::write(Verb::Apply, path, object)).await
    }

    /// Gives whether there was anything to delete. A precondition that does not hold is a conflict.
    pub async fn delete(&self, api: &ApiType, namespace: &str, name: &str, deletion: &Deletion) -> Result<bool, Error> {
        self.count("delete", api, namespace);
        let options = json!({
            "preconditions": {"uid": deletion.uid, "resourceVersion": deletion.resource_version},
            "propagationPolicy": deletion.propagation,
            // The server ignores the parameters of a DELETE that has a body.
            "dryRun": self.dry_run.then_some(["All"]),
        });
        Ok(found(
            self.fetch(Call::write(Verb::Delete, named(api, namespace, name)?, &options))
                .await,
        )?
        .is_some())
    }

    /// Whether this client's own identity has a permission. An empty namespace or name asks about all of them.
    pub async fn can(&self, verb: &str, api: &ApiType, namespace: &str, name: &str) -> Result<bool, Error> {
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb,
            "group": api.group,
            "resource": api.plural,
            "subresource": api.subresource,
            "namespace": namespace,
            "name": name,
        }}});
        Ok(self.create(&types::own_access_reviews(), &review).await?["status"]["allowed"] == Value::Bool(true))
    }
}

/// An empty name would address the whole collection, and a DELETE would then empty it.
fn named(api: &ApiType, namespace: &str, name: &str) -> Result<ApiPath, Error> {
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

fn found(answer: Result<Value, Error>) -> Result<Option<Value>, Error> {
    match answer {
        Err(error) if error.is_not_found() && !error.is_not_served() => Ok(None),
        answer => answer.map(Some),
    }
}
