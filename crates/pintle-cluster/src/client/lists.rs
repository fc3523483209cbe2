//! The parts of a call about a collection: queries, pages, watch events, and the position in a paged list.

use std::sync::Arc;
use std::time::Duration;

use pintle_engine::world::ApiPath;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};

use super::{Client, Error, Form};
use crate::backoff::Backoff;
use crate::budget::Reservation;

const BY_NAME: &str = "metadata.name=";
/// The attempts at one page after the first. Their delays add up to about half a minute, which outlasts a failover.
const PAGE_ATTEMPTS: usize = 8;
const PAGE_RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(15));

/// Which objects of a collection to read, and how much of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    pub labels: String,
    pub fields: String,
    pub metadata_only: bool,
    /// The most objects to ask for at a time, if not the usual number.
    pub page_size: Option<u32>,
}

impl Query {
    pub fn labelled(selector: impl Into<String>) -> Self {
        Self {
            labels: selector.into(),
            ..Self::default()
        }
    }

    /// The Pods that have all these labels and have not ended. An evicted Pod stays until someone deletes it.
    pub fn running_pods(labels: &Value) -> Self {
        let labels: Vec<_> = labels
            .entries()
            .map(|(key, value)| format!("{key}={}", value.text()))
            .collect();
        Self {
            fields: "status.phase!=Failed,status.phase!=Succeeded".into(),
            ..Self::labelled(labels.join(","))
        }
    }

    pub fn named(name: &str) -> Self {
        Self {
            fields: format!("{BY_NAME}{name}"),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn metadata(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }

    /// The name of the one object that is asked for, if nothing else narrows the query.
    pub(crate) fn name(&self) -> Option<&str> {
        self.fields
            .strip_prefix(BY_NAME)
            .filter(|name| !name.contains(',') && self.labels.is_empty())
    }

    pub(super) fn form(&self) -> Form {
        if self.metadata_only {
            Form::Metadata
        } else {
            Form::Whole
        }
    }

    pub(super) fn path(&self, api: &ApiType, namespace: &str) -> Result<ApiPath, Error> {
        Ok(ApiPath::of(api, namespace, "")?
            .with("labelSelector", &self.labels)
            .with("fieldSelector", &self.fields))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub items: Vec<Value>,
    /// The version of the whole list, from which to watch.
    pub resource_version: Str,
    /// The token for the next page; empty on the last.
    pub next: Str,
    /// To be kept while the items are worked on.
    pub(crate) memory: Option<Arc<Reservation>>,
}

/// One event of a watch.
#[derive(Clone, Debug)]
pub enum Change {
    Applied(Value),
    /// The object is gone, or no longer matches the query.
    Deleted(Value),
    /// Nothing changed up to this resourceVersion.
    Bookmark(Str),
}

/// The position in a paged list.
pub(super) struct Pager {
    client: Client,
    api: ApiType,
    namespace: Str,
    query: Query,
    /// Empty before the first page, and `None` after the last.
    token: Option<Str>,
    /// For the page that the consumer is working on.
    memory: Option<Arc<Reservation>>,
}

impl Pager {
    pub(super) fn new(client: &Client, api: &ApiType, namespace: &str, query: &Query) -> Self {
        Self {
            client: client.clone(),
            api: api.clone(),
            namespace: namespace.into(),
            query: query.clone(),
            token: Some(Str::default()),
            memory: None,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Page>, Error> {
        self.memory = None;
        let Some(mut token) = self.token.take() else {
            return Ok(None);
        };
        let mut backoff = PAGE_RETRY;
        let mut attempts = 0;
        let page = loop {
            attempts += 1;
            match self.client.page(&self.api, &self.namespace, &self.query, &token).await {
                Ok(page) => break page,
                Err(error) if token.is_empty() || attempts == PAGE_ATTEMPTS => return Err(error),
                Err(Error::Expired { token: newer, .. }) => token = newer,
                Err(error) if error.is_transient() => tokio::time::sleep(backoff.delay_after(&error)).await,
                Err(error) => return Err(error),
            }
        };
        if !page.next.is_empty() {
            self.token = Some(page.next.clone());
        }
        self.memory.clone_from(&page.memory);
        Ok(Some(page))
    }
}

/// Gives an object the `apiVersion` and `kind` of its type.
pub(super) fn typed(mut object: Value, api: &ApiType) -> Value {
    if object.kind() != api.kind {
        object.set(&["apiVersion"], api.api_version());
        object.set(&["kind"], &api.kind);
    }
    object
}
