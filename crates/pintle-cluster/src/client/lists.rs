//! Calls about a collection. Every object comes with its own `apiVersion` and `kind`, which the server leaves out of
//! lists.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use pintle_engine::world::ApiPath;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Call, Client, Error, JSON, read};

/// Objects in one page of a list. It bounds the memory that listing takes.
const PAGE_SIZE: u32 = 250;
/// A watch is asked to end after about this long, and is given up on a little later if it has not.
const WATCH_SECONDS: u64 = 290;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// Which objects of a collection to read, and how much of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub labels: String,
    pub fields: String,
    pub metadata_only: bool,
    /// How many objects to ask for at a time, if not the usual number.
    pub page_size: Option<u32>,
}

impl Query {
    pub fn labelled(selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..Self::default() }
    }

    pub fn named(name: &str) -> Self {
        Self { fields: format!("metadata.name={name}"), ..Self::default() }
    }

    #[must_use]
    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    fn path(&self, api: &ApiType, namespace: &str) -> Result<ApiPath, Error> {
        Ok(ApiPath::of(api, namespace, "")?.with("labelSelector", &self.labels).with("fieldSelector", &self.fields))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub items: Vec<Value>,
    /// The version of the whole list, from which to watch.
    pub resource_version: Str,
    /// The token for the next page; empty on the last.
    pub next: Str,
}

/// What a watch tells.
#[derive(Clone, Debug)]
pub enum Change {
    Applied(Value),
    /// The object is gone, or no longer matches the query.
    Deleted(Value),
    /// Nothing changed up to this resourceVersion.
    Bookmark(Str),
}

/// Items are parsed one by one, so that one that cannot be read fails alone.
#[derive(Deserialize)]
struct RawList<'a> {
    metadata: Value,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Client {
    /// One page. `token` is empty for the first, and [`Page::next`] after that. An empty namespace stands for all.
    pub async fn page(&self, api: &ApiType, namespace: &str, query: &Query, token: &str) -> Result<Page, Error> {
        self.count("list", api, namespace);
        let limit = query.page_size.unwrap_or(PAGE_SIZE).to_string();
        let path = query.path(api, namespace)?.with("limit", &limit).with("continue", token);
        let call = Call { accept: if query.metadata_only { METADATA_LIST } else { JSON }, ..Call::get(path) };
        let body = read(self.open(&call).await?, call.limit).await?;
        let list: RawList<'_> = serde_json::from_slice(&body).map_err(|error| Error::Decode(error.to_string()))?;
        let items = list.items.into_iter().flatten().filter_map(|item| readable(item.get(), api));
        Ok(Page {
            items: items.map(|item| typed(item, api)).collect(),
            resource_version: list.metadata["resourceVersion"].text().into(),
            next: list.metadata["continue"].text().into(),
        })
    }

    /// Every page, each fetched when it is asked for. The stream ends after an error.
    pub fn pages(&self, api: &ApiType, namespace: &str, query: &Query) -> BoxStream<'static, Result<Page, Error>> {
        let start = (self.clone(), api.clone(), Str::from(namespace), query.clone(), Str::default());
        let pages = stream::try_unfold(Some(start), async |state| {
            let Some((client, api, namespace, query, token)) = state else { return Ok(None) };
            let page = client.page(&api, &namespace, &query, &token).await?;
            let next = (!page.next.is_empty()).then(|| (client, api, namespace, query, page.next.clone()));
            Ok(Some((page, next)))
        });
        pages.boxed()
    }

    /// Every object, holding one page in memory at a time.
    pub fn stream(&self, api: &ApiType, namespace: &str, query: &Query) -> BoxStream<'static, Result<Value, Error>> {
        self.pages(api, namespace, query).map_ok(|page| stream::iter(page.items).map(Ok)).try_flatten().boxed()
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
    ) -> Result<BoxStream<'static, Result<Change, Error>>, Error> {
        self.count("watch", api, namespace);
        let seconds = WATCH_SECONDS - fastrand::u64(..60);
        let path = (query.path(api, namespace)?.with("watch", "true").with("allowWatchBookmarks", "true"))
            .with("resourceVersion", resource_version)
            .with("timeoutSeconds", &seconds.to_string());
        let call = Call { accept: if query.metadata_only { METADATA } else { JSON }, ..Call::get(path) };
        let body = self.unthrottled().open(&call).await?.into_body().into_data_stream().map_err(std::io::Error::other);
        let api = api.clone();
        let changes = FramedRead::new(StreamReader::new(body), LinesCodec::new()).filter_map(move |line| {
            std::future::ready(match line {
                Ok(line) => readable(&line, &api).map(|event| change(&event, &api)),
                Err(error) => Some(Err(Error::transport(&error))),
            })
        });
        Ok(changes.take_until(tokio::time::sleep(Duration::from_secs(seconds + 10))).boxed())
    }
}

fn readable(text: &str, api: &ApiType) -> Option<Value> {
    json::parse(text).inspect_err(|error| tracing::warn!(%api, %error, "skipping an object that cannot be read")).ok()
}

fn change(event: &Value, api: &ApiType) -> Result<Change, Error> {
    let object = &event["object"];
    match event["type"].text() {
        "ADDED" | "MODIFIED" => Ok(Change::Applied(typed(object.clone(), api))),
        "DELETED" => Ok(Change::Deleted(typed(object.clone(), api))),
        "BOOKMARK" => Ok(Change::Bookmark(object.resource_version().into())),
        _ => {
            let code = object["code"].as_i64().and_then(|code| code.try_into().ok());
            Err(Error::from_status(code.unwrap_or(500), object, None))
        }
    }
}

fn typed(mut object: Value, api: &ApiType) -> Value {
    if object.kind() != api.kind {
        object.set(&["apiVersion"], api.api_version());
        object.set(&["kind"], &api.kind);
    }
    object
}
