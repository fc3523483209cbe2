//! Calls to the API server, under one identity.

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
pub use http::Connection;
use jiff::Timestamp;
pub use lists::{Change, Page, Query};
pub use objects::Deletion;
use pintle_engine::world::ApiPath;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;
pub use transport::{Call, Changes, Form, Listing, Part, Transport, Verb};

use crate::budget::Pool;
use crate::metrics::{Metrics, names};
use crate::throttle::Throttle;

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

    fn count(&self, operation: &str, api: &ApiType, namespace: &str) {
        let about = [("resource_kind", api.kind.as_str()), ("resource_namespace", namespace)];
        self.metrics.add(
            &names::CLIENT_QUERIES,
            &[[("client_type", "dynamic"), ("operation", operation)], about].concat(),
            1,
        );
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

    async fn fetch(&self, mut call: Call) -> Result<Value, Error> {
        if self.dry_run && call.body.is_some() {
            call.path = call.path.with("dryRun", "All");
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
