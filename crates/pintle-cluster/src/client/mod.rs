//! Calls to the API server, under one identity.
//!
//! A write takes the namespace and name from the object itself. Every object that is read comes with its own `apiVersion`
//! and `kind`, which the server leaves out of lists.

mod error;
mod http;
mod lists;
mod objects;
mod paging;
mod transport;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use error::root_cause;
pub use error::{Error, WEBHOOK_TOKEN_DIGITS, WEBHOOK_TOKEN_PREFIX};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
pub use http::Connection;
use jiff::Timestamp;
pub use lists::{Change, Page, Query};
pub use objects::Deletion;
use pintle_engine::world::ApiPath;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};
pub use transport::{Call, Changes, Form, Listing, Part, Transport, Verb};

use self::lists::{Pager, typed};
use self::objects::{found, named};
use self::paging::read_page;
use crate::budget::Pool;
use crate::metrics::{Metrics, names};
use crate::throttle::Throttle;
use crate::types;

/// How often a call is repeated when the server asks for that with `Retry-After`.
const RETRIES: usize = 3;
/// A longer `Retry-After` is left to the caller.
const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// Clones share their connections and their rate limit.
#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    throttle: Option<Arc<Throttle>>,
    metrics: Metrics,
    dry_run: bool,
    /// The form in which creates and replaces are answered.
    write_answers: Form,
    paging: paging::Paging,
}

impl Client {
    /// Loads the configuration; makes no call yet.
    pub async fn connect(connection: &Connection) -> Result<Self, Error> {
        let throttle = Throttle::new(connection.qps, connection.burst).map(Arc::new);
        Ok(Self {
            throttle,
            ..Self::over(Arc::new(http::Http::connect(connection).await?))
        })
    }

    /// A client with no rate limit.
    pub fn over(transport: Arc<dyn Transport>) -> Self {
        Self {
            transport,
            throttle: None,
            metrics: Metrics::DISABLED,
            dry_run: false,
            write_answers: Form::Whole,
            paging: <_>::default(),
        }
    }

    /// See [`Transport::immediate`].
    pub(crate) fn immediate(&self) -> Option<Self> {
        Some(Self {
            transport: self.transport.immediate()?,
            ..self.unthrottled()
        })
    }

    /// The same identity with no rate limit, for calls that must not queue behind bulk work.
    #[must_use]
    pub fn unthrottled(&self) -> Self {
        Self {
            throttle: None,
            ..self.clone()
        }
    }

    /// With `true`, a client whose writes are answered but not stored.
    #[must_use]
    pub fn dry_run(&self, dry_run: bool) -> Self {
        Self {
            dry_run,
            ..self.clone()
        }
    }

    /// The same client, whose creates and replaces are answered with only the object's `metadata`. That spares the API
    /// server the encoding of a large object. It is of no use for a review, whose result is in its `status`.
    #[must_use]
    pub fn with_metadata_answers(&self) -> Self {
        Self {
            write_answers: Form::Metadata,
            ..self.clone()
        }
    }

    /// The same client, counting its calls.
    #[must_use]
    pub fn counted(self, metrics: &Metrics) -> Self {
        Self {
            metrics: metrics.clone(),
            ..self
        }
    }

    /// The same client, whose pages are reserved from this pool.
    pub(crate) fn paging_within(mut self, pool: &Pool) -> Self {
        self.paging.pool = pool.clone();
        self
    }

    /// The namespace of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        self.transport.default_namespace()
    }

    /// The API server's clock, which stamps `creationTimestamp`: ours, corrected where its answers contradict it. It
    /// is good to about a second once any call has been answered.
    pub fn now(&self) -> Timestamp {
        self.transport.now()
    }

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

    /// One page. `token` is empty for the first, and [`Page::next`] after that. An empty namespace stands for all.
    pub async fn page(&self, api: &ApiType, namespace: &str, query: &Query, token: &str) -> Result<Page, Error> {
        read_page(self, api, namespace, query, token).await
    }

    /// Every page, each fetched when it is asked for. The stream ends after an error.
    ///
    /// A long list is not started again. If its token expires it goes on from the same place, and its later pages are
    /// then newer than its earlier ones. A later page that fails with a transient error is asked for again.
    pub fn pages(&self, api: &ApiType, namespace: &str, query: &Query) -> BoxStream<'static, Result<Page, Error>> {
        let pager = Pager::new(self, api, namespace, query);
        stream::try_unfold(pager, async |mut pager| {
            Ok(pager.next().await?.map(|page| (page, pager)))
        })
        .boxed()
    }

    /// Every object, holding one page in memory at a time.
    pub fn stream(&self, api: &ApiType, namespace: &str, query: &Query) -> BoxStream<'static, Result<Value, Error>> {
        self.pages(api, namespace, query)
            .map_ok(|page| stream::iter(page.items).map(Ok))
            .try_flatten()
            .boxed()
    }

    /// Every object at once.
    pub async fn list(&self, api: &ApiType, namespace: &str, query: &Query) -> Result<Vec<Value>, Error> {
        self.stream(api, namespace, query).try_collect().await
    }

    /// One watch, from a resourceVersion. It ends after some minutes; [`watch`](crate::watch::watch) does not.
    pub async fn changes(
        &self,
        api: &ApiType,
        namespace: &str,
        query: &Query,
        resource_version: &str,
    ) -> Result<Changes, Error> {
        self.count("watch", api, namespace);
        let path = query
            .path(api, namespace)?
            .with("watch", "true")
            .with("allowWatchBookmarks", "true");
        let call = Call::read(
            Verb::Watch,
            path.with("resourceVersion", resource_version),
            query.form(),
        );
        let changes = self.unthrottled().with_retries(|| self.transport.watch(&call)).await?;
        let api = api.clone();
        let changes = changes.map_ok(move |change| match change {
            Change::Applied(object) => Change::Applied(typed(object, &api)),
            Change::Deleted(object) => Change::Deleted(typed(object, &api)),
            Change::Bookmark(_) => change,
        });
        Ok(changes.boxed())
    }

    /// A GET of any path, or with a body a POST, whose answer may have at most `limit` bytes.
    pub async fn call(&self, path: &ApiPath, body: Option<&Value>, limit: usize) -> Result<Value, Error> {
        let call = match body {
            Some(body) => Call::write(Verb::Create, path.clone(), body),
            None => Call::read(Verb::Get, path.clone(), Form::Whole),
        };
        self.fetch(Call {
            limit: Some(limit),
            ..call
        })
        .await
    }

    /// The aggregated discovery document under `/api` or `/apis`.
    pub async fn discover(&self, root: &str) -> Result<Value, Error> {
        self.fetch(Call::read(Verb::Get, ApiPath::parse(root)?, Form::Discovery))
            .await
    }

    fn count(&self, operation: &str, api: &ApiType, namespace: &str) {
        let about = [("resource_kind", api.kind.as_str()), ("resource_namespace", namespace)];
        self.metrics.add(
            &names::CLIENT_QUERIES,
            &[[("client_type", "dynamic"), ("operation", operation)], about].concat(),
            1,
        );
    }

    async fn fetch(&self, mut call: Call) -> Result<Value, Error> {
        if self.dry_run && call.body.is_some() {
            call.path = call.path.with("dryRun", "All");
        }
        if matches!(call.verb, Verb::Create | Verb::Update) {
            call.form = self.write_answers;
        }
        self.with_retries(|| self.transport.send(&call)).await
    }

    /// Keeps to the rate limit, and repeats a call that the server asks to have repeated soon.
    async fn with_retries<'a, T>(&self, attempt: impl Fn() -> BoxFuture<'a, Result<T, Error>>) -> Result<T, Error> {
        let mut retries = 0;
        loop {
            if let Some(throttle) = &self.throttle {
                throttle.wait().await;
            }
            let error = match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            match (error.code(), error.retry_after()) {
                (Some(429), Some(delay)) if delay <= LONGEST_RETRY && retries < RETRIES => {
                    tokio::time::sleep(delay).await;
                }
                _ => return Err(error),
            }
            retries += 1;
        }
    }
}
