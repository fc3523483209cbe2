//! The transport to a real API server.

use std::path::PathBuf;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use pintle_engine::world::ApiPath;
use pintle_value::{Value, json};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::clock::Clock;
use super::{Call, Change, Changes, Error, Form, Transport, Verb};

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                         application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";
/// The API server ends any call but a watch after 60 s, so silence for longer means that the connection is dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(70);
/// A watch is asked to end after about this long, and is given up on a little later if it has not.
const WATCH_SECONDS: u64 = 290;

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

pub(super) struct Http {
    client: kube::Client,
    clock: Clock,
}

impl Http {
    pub(super) async fn connect(connection: &Connection) -> Result<Self, Error> {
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
        let client = kube::Client::try_from(config).map_err(|error| failed(&error))?;
        Ok(Self { client, clock: Clock::default() })
    }

    /// Gives the response of a call that succeeded, with its body still to be read.
    async fn open(&self, call: &Call, path: &ApiPath) -> Result<Response<Body>, Error> {
        let (method, content_type) = match call.verb {
            Verb::Get | Verb::List | Verb::Watch => (Method::GET, JSON),
            Verb::Create => (Method::POST, JSON),
            Verb::Update => (Method::PUT, JSON),
            Verb::Merge => (Method::PATCH, "application/merge-patch+json"),
            Verb::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::Delete => (Method::DELETE, JSON),
        };
        let accept = match (call.form, call.verb) {
            (Form::Whole, _) => JSON,
            (Form::Metadata, Verb::List) => METADATA_LIST,
            (Form::Metadata, _) => METADATA,
            (Form::Discovery, _) => DISCOVERY,
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path.to_string())
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, content_type)
            .body(call.body.as_ref().map_or_else(Body::empty, |body| Body::from(body.to_string().into_bytes())))
            .map_err(|error| Error::transport(&error))?;
        let sent = Timestamp::now();
        let response = in_time(self.client.send(request)).await?.map_err(|error| Error::transport(&error))?;
        // A policy's own call may go through a proxy to a Pod, whose clock must not set ours.
        if let Some(date) = response.headers().get(DATE)
            && call.limit.is_none()
        {
            self.clock.observe(date.as_bytes(), sent, Timestamp::now());
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let status = json::parse(read(response, call.limit).await?).unwrap_or_default();
        Err(Error::from_status(code, &status, seconds.map(Duration::from_secs)))
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Value, Error>> {
        async move {
            let body = read(self.open(call, &call.path).await?, call.limit).await?;
            if call.verb == Verb::List {
                return list(&body, &call.path);
            }
            json::parse(body).map_err(|error| Error::Decode(error.to_string()))
        }
        .boxed()
    }

    fn watch<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Changes, Error>> {
        async move {
            let seconds = WATCH_SECONDS - fastrand::u64(..60);
            let path = call.path.clone().with("timeoutSeconds", &seconds.to_string());
            let body = self.open(call, &path).await?.into_body().into_data_stream().map_err(std::io::Error::other);
            let changes = FramedRead::new(StreamReader::new(body), LinesCodec::new()).filter_map(move |line| {
                std::future::ready(match line {
                    Ok(line) => readable(&line, &path).map(|event| change(&event)),
                    Err(error) => Some(Err(Error::transport(&error))),
                })
            });
            Ok(changes.take_until(tokio::time::sleep(Duration::from_secs(seconds + 10))).boxed())
        }
        .boxed()
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}

#[derive(Deserialize)]
struct RawList<'a> {
    metadata: Value,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Items are parsed one by one, so that one that cannot be read fails alone.
fn list(body: &[u8], path: &ApiPath) -> Result<Value, Error> {
    let list: RawList<'_> = serde_json::from_slice(body).map_err(|error| Error::Decode(error.to_string()))?;
    let items = list.items.into_iter().flatten().filter_map(|item| readable(item.get(), path));
    Ok(Value::object([("metadata", list.metadata), ("items", Value::array(items))]))
}

fn readable(text: &str, path: &ApiPath) -> Option<Value> {
    json::parse(text).inspect_err(|error| tracing::warn!(%path, %error, "skipping an object that cannot be read")).ok()
}

fn change(event: &Value) -> Result<Change, Error> {
    let object = &event["object"];
    match event["type"].text() {
        "ADDED" | "MODIFIED" => Ok(Change::Applied(object.clone())),
        "DELETED" => Ok(Change::Deleted(object.clone())),
        "BOOKMARK" => Ok(Change::Bookmark(object.resource_version().into())),
        _ => {
            let code = object["code"].as_i64().and_then(|code| code.try_into().ok());
            Err(Error::from_status(code.unwrap_or(500), object, None))
        }
    }
}

async fn read(response: Response<Body>, limit: Option<usize>) -> Result<bytes::Bytes, Error> {
    let limit = limit.unwrap_or(usize::MAX);
    match in_time(Limited::new(response.into_body(), limit).collect()).await? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge(limit)),
        Err(error) => Err(Error::transport(&*error)),
    }
}

async fn in_time<T>(step: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(CALL_TIMEOUT, step).await.map_err(|elapsed| Error::transport(&elapsed))
}
