//! The calls of a [`Store`] in the form that reconcilers want.

use std::ops::Deref;
use std::sync::Arc;

use pintle_policy::Entry;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Str, Value};

use crate::backoff::Backoff;
use crate::id::{Id, slim};
use crate::store::{Call, Error, Page, Query, Reason, Store};

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Arc<dyn Store>);

impl Deref for Api {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Api {
    /// `None` only if the server says that there is no such object.
    pub(crate) async fn get(&self, id: &Id) -> Result<Option<Value>, Error> {
        match self.call(Call::Get(id)).await {
            Err(error) if error.reason == Reason::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// The type under which an object is served.
    pub(crate) async fn type_of(&self, id: &Id) -> Result<ApiType, Error> {
        let pattern = TypePattern::kind(&id.api_version, &id.kind);
        self.types(&pattern).await?.into_iter().next().ok_or_else(|| Error::unserved(&pattern))
    }

    pub(crate) fn pages<'a>(&'a self, query: &'a Query) -> Pages<'a> {
        Pages { api: self, query, after: Some(Str::default()) }
    }

    pub(crate) async fn replace(&self, object: &Value) -> Result<Value, Error> {
        self.call(Call::Replace { id: &Id::of(object), subresource: "", object, dry_run: false }).await
    }

    pub(crate) async fn patch_status(&self, id: &Id, status: Value) -> Result<Value, Error> {
        self.call(Call::PatchStatus { id, patch: &Value::object([("status", status)]) }).await
    }

    /// Deletes an object provided that it is still the one seen, and in the state seen if `seen` has a resource
    /// version. Says whether it was still there.
    pub(crate) async fn delete(&self, seen: &Value, propagation: Option<&str>) -> Result<bool, Error> {
        let (uid, version) = (seen["metadata"]["uid"].as_str(), seen["metadata"]["resourceVersion"].as_str());
        match self.call(Call::Delete { id: &Id::of(seen), uid, version, propagation }).await {
            Err(error) if error.reason == Reason::NotFound => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }

    /// The resources whose stored objects a rule may match. A kind that it names and the cluster does not serve is an
    /// error, given beside the rest.
    pub(crate) async fn subjects(&self, entry: &Entry) -> (Vec<ApiType>, Result<(), Error>) {
        let (mut types, mut complete) = (Vec::new(), Ok(()));
        for pattern in entry.coverage.iter().map(|coverage| &coverage.types) {
            match self.types(pattern).await {
                Ok(served) if served.is_empty() && pattern.name.pattern().literal().is_some() => {
                    complete = Err(Error::unserved(pattern));
                }
                Ok(served) => types.extend(served),
                Err(error) => complete = Err(error),
            }
        }
        types.retain(|api| api.subresource.is_empty() && (api.namespaced || entry.policy.id.namespace.is_empty()));
        types.sort();
        types.dedup();
        (types, complete)
    }
}

/// A list that is read a page at a time.
pub(crate) struct Pages<'a> {
    api: &'a Api,
    query: &'a Query,
    after: Option<Str>,
}

impl Pages<'_> {
    /// `None` after the last page.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Value>>, Error> {
        let Some(after) = &self.after else { return Ok(None) };
        let Page { items, next, .. } = self.api.list(self.query, after).await?;
        self.after = Some(next).filter(|token| !token.is_empty());
        Ok(Some(items.into_iter().map(slim).collect()))
    }
}

/// Repeats a step until it succeeds, showing each failure to `failed`.
pub(crate) async fn persist<T, F>(mut step: impl FnMut() -> F, failed: impl Fn(&Error)) -> T
where
    F: Future<Output = Result<T, Error>>,
{
    let mut backoff = Backoff::RETRY;
    loop {
        match step().await {
            Ok(done) => return done,
            Err(error) => {
                failed(&error);
                tokio::time::sleep(error.patience(backoff.delay())).await;
            }
        }
    }
}

/// For a failure that no user can act on.
pub(crate) fn log(error: &Error) {
    tracing::warn!(%error, "background work will be tried again");
}
