//! The role's client, for objects that are known by kind and not by resource. Its errors name the object, and the
//! permission to add.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use pintle_cluster::client::Page;
use pintle_cluster::watch::{Event, Polling, poll, watch_or_poll};
use pintle_cluster::{Client, Cluster, Query};
use pintle_engine::Secrecy;
use pintle_engine::world::Names;
use pintle_policy::Entry;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Gvk, Str, Value};

use crate::error::FailedCall;
use crate::id::slim;
use crate::{Error, Id};

/// This is Kyverno's field manager, so that the fields which it applied stay ours.
const FIELD_MANAGER: &str = "kyverno-generate";

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) cluster: Cluster,
    pub(crate) role: &'static str,
    dry_run: bool,
}

/// A set of objects of one kind. An empty field does not narrow it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Selection {
    pub(crate) kind: Gvk,
    pub(crate) namespace: Str,
    pub(crate) name: Str,
    /// A `labelSelector` parameter.
    pub(crate) labels: Str,
    /// Patterns that the server cannot select by. They are applied as objects arrive.
    pub(crate) names: Names,
    pub(crate) metadata_only: bool,
}

impl Selection {
    pub(crate) fn new(kind: Gvk, namespace: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            ..Self::default()
        }
    }

    pub(crate) fn of(id: &Id) -> Self {
        Self {
            name: id.name.clone(),
            ..Self::new(id.gvk(), &id.namespace)
        }
    }

    /// Whether the object may be among those selected, whatever its labels.
    pub(crate) fn covers(&self, id: &Id) -> bool {
        self.kind.kind == id.kind
            && (self.namespace.is_empty() || self.namespace == id.namespace)
            && (self.name.is_empty() || self.name == id.name)
    }

    /// Names the one object that is selected, if there is a name.
    pub(crate) fn id(&self) -> Id {
        Id::new(&self.kind.api_version(), &self.kind.kind, &self.namespace, &self.name)
    }

    fn query(&self) -> Query {
        let named = if self.name.is_empty() {
            Query::default()
        } else {
            Query::named(&self.name)
        };
        Query {
            labels: self.labels.to_string(),
            metadata_only: self.metadata_only,
            ..named
        }
    }
}

impl Api {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            role: "background",
            dry_run: false,
        }
    }

    /// With `true`, writes are answered but not stored.
    pub(crate) fn dry_run(&self, dry_run: bool) -> Self {
        Self {
            dry_run,
            ..self.clone()
        }
    }

    /// The API server's time.
    pub(crate) fn now(&self) -> Timestamp {
        self.cluster.client().now()
    }

    /// Looks at the clock now and then, since it may be set or the machine suspended.
    pub(crate) async fn sleep_until(&self, time: Timestamp) {
        while let Ok(left) = Duration::try_from(time.duration_since(self.now()))
            && !left.is_zero()
        {
            tokio::time::sleep(left.min(Duration::from_secs(60))).await;
        }
    }

    /// The served types that match. Of those that a wildcard matches, only the ones that can be listed.
    pub(crate) async fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        let discovery = self.cluster.discovery();
        if pattern.name.pattern().literal().is_none() {
            let listable = discovery
                .matching(pattern)
                .into_iter()
                .filter(|served| served.supports("list"));
            return Ok(listable.map(|served| served.api).collect());
        }
        let served = discovery
            .resolve(pattern)
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        if served.is_empty() {
            Err(Error::UnknownType(pattern.to_string()))
        } else {
            Ok(served)
        }
    }

    /// The type under which an object is served.
    pub(crate) async fn type_of(&self, id: &Id) -> Result<ApiType, Error> {
        let pattern = TypePattern::kind(&id.api_version, &id.kind);
        let api = self.types(&pattern).await?.into_iter().next();
        let api = api.ok_or_else(|| Error::UnknownType(pattern.to_string()))?;
        // The server would ignore the namespace, which is all that confines a namespaced policy.
        if !api.namespaced && !id.namespace.is_empty() {
            return Err(Error::Invalid(format!("{id} cannot exist: {api} is cluster-scoped")));
        }
        Ok(api)
    }

    /// The types whose stored objects a rule may match. A kind that it names and the cluster does not serve is an
    /// error, given beside the rest.
    pub(crate) async fn types_matched_by(&self, entry: &Entry) -> (Vec<ApiType>, Result<(), Error>) {
        let mut types = Vec::new();
        let mut complete = Ok(());
        for coverage in entry.coverage.iter() {
            complete = complete.and(self.types(&coverage.types).await.map(|served| types.extend(served)));
        }
        types.retain(|api| api.subresource.is_empty() && (api.namespaced || entry.policy.id.namespace.is_empty()));
        types.sort();
        types.dedup();
        (types, complete)
    }

    /// `None` only if the server says that there is no such object.
    pub(crate) async fn get(&self, id: &Id) -> Result<Option<Value>, Error> {
        let api = self.type_of(id).await?;
        self.explain("get", &api, id, self.client().get(&api, &id.namespace, &id.name).await)
            .await
    }

    pub(crate) async fn create(&self, object: &Value) -> Result<Value, Error> {
        let id = Id::of(object);
        let api = self.type_of(&id).await?;
        self.explain("create", &api, &id, self.client().create(&api, object).await)
            .await
    }

    /// Fails if the object could not be created once the present one of its name has been deleted.
    pub(crate) async fn check_recreation(&self, object: &Value) -> Result<(), Error> {
        match self.dry_run(true).create(object).await {
            // The server checks all else before it finds that the name is taken.
            Err(error) if !error.is(pintle_cluster::Error::is_already_exists) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn replace(&self, object: &Value) -> Result<Value, Error> {
        self.replace_at(&self.type_of(&Id::of(object)).await?, object).await
    }

    /// Replaces an object that has been read, and creates one that has not.
    pub(crate) async fn put(&self, object: &Value) -> Result<Value, Error> {
        if object.uid().is_empty() {
            self.create(object).await
        } else {
            self.replace(object).await
        }
    }

    /// `api` may be a subresource.
    pub(crate) async fn replace_at(&self, api: &ApiType, object: &Value) -> Result<Value, Error> {
        let id = Id::new(&api.api_version(), &api.kind, object.namespace(), object.name());
        self.explain("update", api, &id, self.client().replace(api, object).await)
            .await
    }

    /// A forced server-side apply.
    pub(crate) async fn apply(&self, object: &Value) -> Result<Value, Error> {
        let id = Id::of(object);
        let api = self.type_of(&id).await?;
        self.explain(
            "patch",
            &api,
            &id,
            self.client().apply(&api, object, FIELD_MANAGER).await,
        )
        .await
    }

    pub(crate) async fn patch_status(&self, id: &Id, status: Value) -> Result<Value, Error> {
        let api = self.type_of(id).await?.with_subresource("status");
        let patch = Value::object([("status", status)]);
        self.explain(
            "patch",
            &api,
            id,
            self.client().merge(&api, &id.namespace, &id.name, &patch).await,
        )
        .await
    }

    /// Each page is read when it is asked for. Objects come without their `managedFields`.
    pub(crate) async fn pages(&self, selection: &Selection) -> Result<Pages<'_>, Error> {
        let id = selection.id();
        let api = self.type_of(&id).await?;
        let pages = self.client().pages(&api, &selection.namespace, &selection.query());
        let explained = pages.then(move |page| {
            let api = api.clone();
            let id = id.clone();
            async move { self.explain("list", &api, &id, page).await }
        });
        let names = selection.names.clone();
        let wanted = move |page: Page| {
            page.items
                .into_iter()
                .filter(|it| names.matches(it))
                .map(slim)
                .collect()
        };
        Ok(explained.map_ok(wanted).boxed())
    }

    pub(crate) async fn list(&self, selection: &Selection) -> Result<Vec<Value>, Error> {
        self.pages(selection).await?.try_concat().await
    }

    pub(crate) async fn watch(&self, selection: &Selection, polling: Polling) -> Result<Events, Error> {
        let api = self.type_of(&selection.id()).await?;
        Ok(watch_or_poll(
            self.cluster.client(),
            &api,
            &selection.namespace,
            selection.query(),
            polling,
        ))
    }

    /// As [`Self::watch`], by lists alone.
    pub(crate) async fn poll(&self, selection: &Selection, polling: Polling) -> Result<Events, Error> {
        let api = self.type_of(&selection.id()).await?;
        Ok(poll(
            self.cluster.client(),
            &api,
            &selection.namespace,
            selection.query(),
            polling,
        ))
    }

    /// Turns the client's error into ours. Admission also answers 403, so the server is asked whether a permission is
    /// really missing.
    pub(crate) async fn explain<T>(
        &self,
        verb: &'static str,
        api: &ApiType,
        id: &Id,
        answer: Result<T, pintle_cluster::Error>,
    ) -> Result<T, Error> {
        let cause = match answer {
            Ok(answer) => return Ok(answer),
            Err(cause) => cause,
        };
        let is_denied = cause.is_forbidden()
            && !cause.is_namespace_terminating()
            && Box::pin(self.cluster.client().can(verb, api, &id.namespace, "")).await == Ok(false);
        let remedy = if is_denied {
            format!("; {}", remedy(self.role, verb, api))
        } else {
            String::new()
        };
        let subject = if id.name.is_empty() {
            api.plural.to_string()
        } else {
            id.to_string()
        };
        Err(Error::Call(Box::new(FailedCall {
            verb,
            subject,
            answer: cause.to_string(),
            cause,
            remedy,
            secrecy: Secrecy::default(),
        })))
    }

    fn client(&self) -> Client {
        self.cluster.client().dry_run(self.dry_run)
    }
}

pub(crate) type Pages<'a> = BoxStream<'a, Result<Vec<Value>, Error>>;
pub(crate) type Events = BoxStream<'static, Event>;

/// How to follow objects that the role may not watch.
pub(crate) fn polling_every(interval: Duration) -> Polling {
    Polling {
        interval,
        poll_now: Arc::default(),
    }
}

/// What a user must do to give a role a permission that it lacks.
pub(crate) fn remedy(role: &str, verb: &str, api: &ApiType) -> String {
    let separator = if api.subresource.is_empty() { "" } else { "/" };
    format!(
        "add a ClusterRole with the label rbac.kyverno.io/aggregate-to-{role}-controller: \"true\" and the rule \
         {{apiGroups: [\"{}\"], resources: [{}{separator}{}], verbs: [{verb}]}}",
        api.group, api.plural, api.subresource
    )
}
