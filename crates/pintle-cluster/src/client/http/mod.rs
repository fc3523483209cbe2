//! The transport to a real API server.

mod clock;
mod connections;
mod kubeconfig;
mod list;
mod proxy;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clock::Clock;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{Method, Request, Response, Version};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use kube::client::Body;
pub use kubeconfig::Connection;
use list::{ListDecoder, MAX_PIECE_BYTES, Piece};
use pintle_engine::world::ApiPath;
use pintle_value::{Value, json};
use tokio::io::AsyncRead;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Call, Change, Changes, Error, Form, Listing, Part, Transport, Verb};

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                         application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";
/// The API server ends any call but a watch after 60 s, so silence for longer means that the connection is dead.
const CALL_TIMEOUT: Duration = Duration::from_secs(70);
/// A watch is asked to end after about this long, and is given up on a little later if it has not.
const WATCH_SECONDS: u64 = 290;
/// The same over HTTP/1.1, which has no pings: only a watch that fails to end shows that its connection is dead.
const WATCH_SECONDS_WITHOUT_PINGS: u64 = 30;

pub(super) struct Http {
    client: kube::Client,
    clock: Clock,
    /// Whether the last answer came over HTTP/2.
    has_pings: AtomicBool,
}

impl Http {
    pub(super) async fn connect(connection: &Connection) -> Result<Self, Error> {
        let client = connection
            .client()
            .await
            .map_err(|error| Error::Configuration(error.to_string()))?;
        Ok(Self {
            client,
            clock: Clock::default(),
            has_pings: AtomicBool::new(false),
        })
    }

    /// Gives the response of a call that succeeded, with its body still to be read.
    async fn open(&self, call: &Call, path: &ApiPath) -> Result<Response<Body>, Error> {
        let sent = Timestamp::now();
        let mut response = with_timeout(self.client.send(request(call, path)?)).await?;
        // The connection may have died in the pool, or the server may have been closing it.
        if response.is_err() && call.body.is_none() {
            response = with_timeout(self.client.send(request(call, path)?)).await?;
        }
        let response = response.map_err(|error| Error::transport(&error))?;
        self.has_pings
            .store(response.version() == Version::HTTP_2, Ordering::Relaxed);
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
        let seconds = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        let status = json::parse(read(response, call.limit).await?).unwrap_or_default();
        Err(Error::from_status(code, &status, seconds.map(Duration::from_secs)))
    }
}

fn request(call: &Call, path: &ApiPath) -> Result<Request<Body>, Error> {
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
    Request::builder()
        .method(method)
        .uri(path.to_string())
        .header(ACCEPT, accept)
        .header(CONTENT_TYPE, content_type)
        .body(
            call.body
                .as_ref()
                .map_or_else(Body::empty, |body| Body::from(body.to_string().into_bytes())),
        )
        .map_err(|error| Error::transport(&error))
}

impl Transport for Http {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Value, Error>> {
        async move { decode(&read(self.open(call, &call.path).await?, call.limit).await?) }.boxed()
    }

    /// Items are parsed one by one, so that one that cannot be read fails alone.
    fn list<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Listing, Error>> {
        async move {
            let pieces = FramedRead::new(reader(self.open(call, &call.path).await?), ListDecoder::default());
            let parts = stream::try_unfold((pieces, call.path.clone()), async |(mut pieces, path)| {
                loop {
                    let part = match with_timeout(pieces.try_next())
                        .await?
                        .map_err(|error| Error::transport(&error))?
                    {
                        Some(Piece::Item(text)) => parse_or_skip(&text, &path).map(Part::Item),
                        Some(Piece::Envelope(text)) => Some(Part::End(decode(&text)?["metadata"].clone())),
                        None => return Ok(None),
                    };
                    if let Some(part) = part {
                        return Ok(Some((part, (pieces, path))));
                    }
                }
            });
            Ok(parts.boxed())
        }
        .boxed()
    }

    fn watch<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Changes, Error>> {
        async move {
            let has_pings = self.has_pings.load(Ordering::Relaxed);
            let longest = if has_pings {
                WATCH_SECONDS
            } else {
                WATCH_SECONDS_WITHOUT_PINGS
            };
            let seconds = longest - fastrand::u64(..longest / 5);
            let path = call.path.clone().with("timeoutSeconds", &seconds.to_string());
            let lines = FramedRead::new(
                reader(self.open(call, &path).await?),
                LinesCodec::new_with_max_length(MAX_PIECE_BYTES),
            );
            let changes = lines.filter_map(move |line| {
                std::future::ready(match line {
                    Ok(line) => parse_or_skip(line.as_bytes(), &path).map(|event| change(&event)),
                    Err(error) => Some(Err(Error::transport(&error))),
                })
            });
            Ok(changes
                .take_until(tokio::time::sleep(Duration::from_secs(seconds + 10)))
                .boxed())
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

fn reader(response: Response<Body>) -> impl AsyncRead + Unpin {
    StreamReader::new(response.into_body().into_data_stream().map_err(std::io::Error::other))
}

fn decode(text: &[u8]) -> Result<Value, Error> {
    json::parse(text).map_err(|error| Error::Decode(error.to_string()))
}

fn parse_or_skip(text: &[u8], path: &ApiPath) -> Option<Value> {
    json::parse(text)
        .inspect_err(|error| tracing::warn!(%path, %error, "skipping an object that cannot be read"))
        .ok()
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
    match with_timeout(Limited::new(response.into_body(), limit).collect()).await? {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge(limit)),
        Err(error) => Err(Error::transport(&*error)),
    }
}

async fn with_timeout<T>(step: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(CALL_TIMEOUT, step)
        .await
        .map_err(|elapsed| Error::transport(&elapsed))
}
