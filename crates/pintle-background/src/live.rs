//! The store of a real cluster.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use pintle_cluster::client::{Deletion, Page};
use pintle_cluster::{Cluster, types};
use pintle_engine::{Outcome, Request};
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Gvk, Value};

use crate::feed::watch::Trouble;
use crate::store::{Call, Changes, Error, Evaluation, Query, Reason, Store, remedy};
use crate::{Id, Notice, publish};

/// Kyverno's, so that the fields which it applied stay ours.
const FIELD_MANAGER: &str = "kyverno-generate";
const EVALUATION_TIMEOUT: Duration = Duration::from_secs(120);

/// Takes the outcomes of a rule that ran in the background. It must not block.
pub type Report = Box<dyn Fn(&Request, &[Outcome]) + Send + Sync>;

pub struct Live {
    cluster: Cluster,
    role: &'static str,
    report: Option<Report>,
    observer: Option<Observer>,
}

type Observer = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

impl Live {
    /// `cluster` is the view of `role`, which is named as in the label that aggregates its rights.
    pub fn shared(cluster: Cluster, role: &'static str, report: Option<Report>) -> Arc<dyn Store> {
        Arc::new(Self { cluster, role, report, observer: None })
    }

    /// A store whose notices go to `observer` alone.
    pub fn observed(cluster: Cluster, role: &'static str, observer: Observer) -> Arc<dyn Store> {
        Arc::new(Self { cluster, role, report: None, observer: Some(observer) })
    }

    async fn resolve(&self, kind: &Gvk) -> Result<ApiType, Error> {
        let pattern = TypePattern::kind(&kind.api_version(), &kind.kind);
        self.types(&pattern).await?.into_iter().next().ok_or_else(|| Error::unserved(&pattern))
    }

    async fn send(&self, call: Call<'_>, api: &ApiType, id: &Id) -> Result<Option<Value>, pintle_cluster::Error> {
        let (client, Id { namespace, name, .. }) = (self.cluster.client(), id);
        match call {
            Call::Get(_) => client.get(api, namespace, name).await,
            Call::Create(object) => client.create(api, object).await.map(Some),
            Call::Replace { object, dry_run, .. } => client.dry_run(dry_run).replace(api, object).await.map(Some),
            Call::Apply { object, dry_run } => {
                client.dry_run(dry_run).apply(api, object, FIELD_MANAGER).await.map(Some)
            }
            Call::PatchStatus { patch, .. } => client.merge(api, namespace, name, patch).await.map(Some),
            Call::Delete { uid, version, propagation, .. } => {
                let [uid, resource_version, propagation] = [uid, version, propagation].map(|it| it.map(Into::into));
                let deleted =
                    client.delete(api, namespace, name, &Deletion { uid, resource_version, propagation }).await?;
                Ok(deleted.then_some(Value::Null))
            }
        }
    }

    /// Admission also answers 403, so the server is asked whether a right is really missing.
    async fn explain(&self, error: pintle_cluster::Error, verb: &str, api: &ApiType, namespace: &str) -> Error {
        let mut error = Error::from(error);
        if error.reason == Reason::Forbidden && self.cluster.client().can(verb, api, namespace, "").await == Ok(false) {
            error.message = format!("{}; {}", error.message, remedy(self.role, verb, api));
        }
        error
    }
}

impl Store for Live {
    fn now(&self) -> Timestamp {
        self.cluster.client().now()
    }

    fn types<'a>(&'a self, pattern: &'a TypePattern) -> BoxFuture<'a, Result<Vec<ApiType>, Error>> {
        let discovery = self.cluster.discovery();
        if pattern.name.pattern().literal().is_some() {
            return discovery.resolve(pattern).map(|types| Ok(types?)).boxed();
        }
        let listable = discovery.matching(pattern).into_iter().filter(|served| served.supports("list"));
        std::future::ready(Ok(listable.map(|served| served.api).collect())).boxed()
    }

    fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move {
            let (id, (verb, subresource)) = (call.id(), call.right());
            let api = self.resolve(&id.gvk()).await?.with_subresource(subresource);
            // The server would ignore the namespace, which is all that confines a namespaced policy.
            if !api.namespaced && !id.namespace.is_empty() {
                return Err(Error::new(Reason::Invalid, format!("{id} cannot exist: {api} is cluster-scoped")));
            }
            match self.send(call, &api, &id).await {
                // It is the type that was not found, which says nothing about the object.
                Err(error) if error.is_not_found() && matches!(call, Call::Get(_) | Call::Delete { .. }) => {
                    Err(Error::new(Reason::Unavailable, error.to_string()))
                }
                Ok(answer) => answer.ok_or_else(|| Error::new(Reason::NotFound, format!("{id} does not exist"))),
                Err(error) => Err(self.explain(error, verb, &api, &id.namespace).await),
            }
        })
    }

    fn list<'a>(&'a self, query: &'a Query, after: &'a str) -> BoxFuture<'a, Result<Page, Error>> {
        Box::pin(async move {
            let api = self.resolve(&query.kind).await?;
            match self.cluster.client().page(&api, &query.namespace, &selection(query), after).await {
                Ok(page) => Ok(page),
                Err(error) => Err(self.explain(error, "list", &api, &query.namespace).await),
            }
        })
    }

    fn watch<'a>(&'a self, query: &'a Query, version: &'a str) -> BoxFuture<'a, Result<Changes, Error>> {
        Box::pin(async move {
            let api = self.resolve(&query.kind).await?;
            let changes = self.cluster.client().changes(&api, &query.namespace, &selection(query), version).await;
            Ok(changes.map_err(broken_watch)?.map_err(broken_watch).boxed())
        })
    }

    fn cached(&self, id: &Id) -> Option<Value> {
        (id.gvk() == types::namespaces().gvk())
            .then(|| self.cluster.namespaces().get("", &id.name))?
            .map(|it| it.unpack())
    }

    fn evaluate(&self, evaluation: Evaluation) -> BoxFuture<'_, ()> {
        self.cluster.evaluate(EVALUATION_TIMEOUT, evaluation).map(drop).boxed()
    }

    fn is_filtered(&self, api: &ApiType, object: &Value) -> bool {
        self.cluster.config().filters(api, object.namespace(), object.name())
    }

    fn tell(&self, notice: Notice<'_>) {
        match &self.observer {
            Some(observer) => observer(notice),
            None => publish::notice(&self.cluster, self.report.as_ref(), notice),
        }
    }
}

/// A version that the server cannot resume from is as good as expired.
fn broken_watch(error: pintle_cluster::Error) -> Error {
    match Trouble::of(&error) {
        Trouble::Other => Error { reason: Reason::Expired, ..error.into() },
        _ => error.into(),
    }
}

fn selection(query: &Query) -> pintle_cluster::Query {
    let named = if query.name.is_empty() { Default::default() } else { pintle_cluster::Query::named(&query.name) };
    pintle_cluster::Query { labels: query.labels.to_string(), metadata_only: query.metadata_only, ..named }
}

impl From<pintle_cluster::Error> for Error {
    fn from(error: pintle_cluster::Error) -> Self {
        let reason = match error.code() {
            _ if error.is_already_exists() => Reason::AlreadyExists,
            _ if error.is_namespace_terminating() => Reason::Terminating,
            Some(403 | 405) => Reason::Forbidden,
            Some(404) => Reason::NotFound,
            Some(409) => Reason::Conflict,
            Some(410) => Reason::Expired,
            Some(429) => Reason::Throttled(error.retry_after().unwrap_or_default()),
            Some(400 | 413 | 415 | 422) => Reason::Invalid,
            None if matches!(error, pintle_cluster::Error::Request(_)) => Reason::Invalid,
            _ => Reason::Unavailable,
        };
        Self::new(reason, without_values(&error.to_string()))
    }
}

/// The server quotes a value that it refuses, and a rule may have taken that from a Secret.
fn without_values(message: &str) -> String {
    let (mut kept, mut rest) = (String::new(), message);
    while let Some((before, quoted)) = rest.split_once(" value: \"") {
        let mut escaped = false;
        let closes = |letter: char| {
            let literal = escaped;
            escaped = !literal && letter == '\\';
            !literal && letter == '"'
        };
        kept.extend([before, " value"]);
        rest = quoted.split_once(closes).map_or("", |(_, after)| after);
    }
    kept + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_value_is_left_out() {
        let message = r#"Pod "web" is invalid: [a: Invalid value: "p\"w\\": too odd, b: Unsupported value: "x"]"#;
        assert_eq!(
            without_values(message),
            r#"Pod "web" is invalid: [a: Invalid value: too odd, b: Unsupported value]"#
        );
    }
}
