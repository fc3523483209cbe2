//! Calls to the API server, under one identity.

mod error;
mod lists;
mod objects;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use error::Error;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
pub use lists::{Change, Page, Query};
pub use objects::Deletion;
use pintle_engine::world::ApiPath;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};

use crate::metrics::{Metrics, names};
use crate::throttle::Throttle;

const JSON: &str = "application/json";
/// The API server ends any call but a watch after 60 s, so silence for longer means that the connection is dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(70);
/// How often a call is repeated when the server asks for that with `Retry-After`.
const RETRIES: usize = 3;
/// A longer `Retry-After` is left to the caller.
const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// How to reach a cluster, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// If absent: `KUBECONFIG`, then `~/.kube/config`, then the Pod's own account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The user to act as. Groups are left for the server to add.
    pub impersonate: Option<String>,
    /// Calls a second; 0 leaves the pace to the API server's flow control.
    pub qps: f64,
    pub burst: u32,
}

/// Clones share their connections and their rate limit.
#[derive(Clone)]
pub struct Client {
    transport: kube::Client,
    throttle: Option<Arc<Throttle>>,
    metrics: Metrics,
    dry_run: bool,
}

/// One call, which can be sent again.
struct Call {
    method: Method,
    path: ApiPath,
    accept: &'static str,
    content_type: &'static str,
    body: Option<Value>,
    /// The most bytes that the answer may have.
    limit: usize,
}

impl Call {
    fn get(path: ApiPath) -> Self {
        Self { method: Method::GET, path, accept: JSON, content_type: JSON, body: None, limit: usize::MAX }
    }

    fn write(method: Method, path: ApiPath, body: &Value) -> Self {
        Self { method, body: Some(body.clone()), ..Self::get(path) }
    }
}

impl Client {
    /// Loads the configuration; makes no call yet.
    pub async fn connect(connection: &Connection) -> Result<Self, Error> {
        let failed = |error: &dyn std::error::Error| Error::Configuration(error.to_string());
        let options = KubeConfigOptions { context: connection.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match &connection.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path).map_err(|error| failed(&error))?;
                kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|error| failed(&error))?
            }
            None if options.context.is_some() => {
                kube::Config::from_kubeconfig(&options).await.map_err(|error| failed(&error))?
            }
            None => kube::Config::infer().await.map_err(|error| failed(&error))?,
        };
        if connection.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&connection.impersonate);
        }
        // The API server names the manager of the fields that we write after the user agent.
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("pintle/", env!("CARGO_PKG_VERSION")))));
        config.default_retry = false;
        let transport = kube::Client::try_from(config).map_err(|error| failed(&error))?;
        Ok(Self {
            transport,
            throttle: Throttle::new(connection.qps, connection.burst).map(Arc::new),
            metrics: Metrics::DISABLED,
            dry_run: false,
        })
    }

    /// The same identity with no rate limit, for calls that must not queue behind bulk work.
    #[must_use]
    pub fn unthrottled(&self) -> Self {
        Self { throttle: None, ..self.clone() }
    }

    /// With `true`, a client whose creates, replacements and patches are answered but not stored.
    #[must_use]
    pub fn dry_run(&self, dry_run: bool) -> Self {
        Self { dry_run, ..self.clone() }
    }

    /// The same client, counting its calls.
    #[must_use]
    pub fn counted(self, metrics: &Metrics) -> Self {
        Self { metrics: metrics.clone(), ..self }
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

    /// A GET of any path, or with a body a POST, whose answer may have at most `limit` bytes.
    pub async fn call(&self, path: &ApiPath, body: Option<&Value>, limit: usize) -> Result<Value, Error> {
        let call = body.map_or_else(|| Call::get(path.clone()), |body| Call::write(Method::POST, path.clone(), body));
        self.fetch(Call { limit, ..call }).await
    }

    /// A GET in a form other than plain JSON.
    pub(crate) async fn negotiate(&self, path: &str, accept: &'static str) -> Result<Value, Error> {
        self.fetch(Call { accept, ..Call::get(ApiPath::parse(path)?) }).await
    }

    async fn fetch(&self, call: Call) -> Result<Value, Error> {
        let response = self.open(&call).await?;
        json::parse(read(response, call.limit).await?).map_err(|error| Error::Decode(error.to_string()))
    }

    /// Gives the response of a call that succeeded, with its body still to be read.
    async fn open(&self, call: &Call) -> Result<Response<Body>, Error> {
        for _ in 0..RETRIES {
            let response = self.send(call).await;
            match response.as_ref().err().filter(|error| error.code() == Some(429)).and_then(Error::retry_after) {
                Some(delay) if delay <= LONGEST_RETRY => tokio::time::sleep(delay).await,
                _ => return response,
            }
        }
        self.send(call).await
    }

    async fn send(&self, call: &Call) -> Result<Response<Body>, Error> {
        if let Some(throttle) = &self.throttle {
            throttle.wait().await;
        }
        let request = http::Request::builder()
            .method(&call.method)
            .uri(if self.dry_run { call.path.clone().with("dryRun", "All").to_string() } else { call.path.to_string() })
            .header(ACCEPT, call.accept)
            .header(CONTENT_TYPE, call.content_type)
            .body(call.body.as_ref().map_or_else(Body::empty, |body| Body::from(body.to_string().into_bytes())))
            .map_err(|error| Error::transport(&error))?;
        let response = in_time(self.transport.send(request)).await?.map_err(|error| Error::transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let status = json::parse(read(response, call.limit).await?).unwrap_or_default();
        Err(Error::from_status(code, &status, seconds.map(Duration::from_secs)))
    }
}

async fn read(response: Response<Body>, limit: usize) -> Result<bytes::Bytes, Error> {
    match in_time(Limited::new(response.into_body(), limit).collect()).await? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge(limit)),
        Err(error) => Err(Error::transport(&*error)),
    }
}

async fn in_time<T>(step: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(CALL_TIMEOUT, step).await.map_err(|elapsed| Error::transport(&elapsed))
}
