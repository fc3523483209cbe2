//! A list followed by a watch, kept going for ever.

mod follower;

use std::time::Duration;

pub use follower::follow;
use futures::StreamExt;
use futures::stream::BoxStream;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use tokio::time::sleep;

use crate::client::{Change, Page};
use crate::{Client, Error, Query};

/// The delay while a type is not served or we may not read it, which is unlikely to change soon.
const LONGEST_REFUSED_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Event<E = Error> {
    /// A list begins. Whatever it has not named by `Synced` is gone.
    Listing,
    Listed(Value),
    Synced,
    Applied(Value),
    /// The object is gone, or no longer matches the query.
    Deleted(Value),
    /// The stream tries again by itself, after a delay.
    Failed(E),
}

/// Follows a collection. The stream never ends; it lists again whenever the server can no longer say what changed, and
/// at a slow pace if the role may list but not watch.
pub fn watch(client: &Client, api: &ApiType, namespace: &str, query: Query) -> BoxStream<'static, Event> {
    let steps = follow(Collection { client: client.clone(), api: api.clone(), namespace: namespace.into(), query });
    let events = steps.filter_map(async |step| {
        match step {
            Step::Saw(event) => return Some(event),
            Step::Unwatched => sleep(LONGEST_REFUSED_DELAY).await,
            Step::Current(_) | Step::Lagging => {}
        }
        None
    });
    events.boxed()
}

/// What [`follow`] tells: the events, and how promptly they come.
#[derive(Debug)]
pub enum Step<E> {
    Saw(Event<E>),
    /// Changes come as they happen from now on, and everything up to this resource version has been shown.
    Current(u64),
    /// Changes may come late, until the next `Current`.
    Lagging,
    /// No watch follows this list. The next list begins as soon as the stream is read again, so the reader must pause.
    Unwatched,
}

/// The two calls that following takes.
pub trait Source: Send + Sync {
    type Error: Send;

    /// A list without a resource version is not watched.
    fn page(&self, token: &str) -> impl Future<Output = Result<Page, Self::Error>> + Send;
    fn changes(&self, version: &str) -> impl Future<Output = Result<Changes<Self::Error>, Self::Error>> + Send;
    fn trouble(error: &Self::Error) -> Trouble;
}

pub type Changes<E> = BoxStream<'static, Result<Change, E>>;

/// What a failed call means for the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The same call may succeed, after at least this long.
    Passing(Duration),
    /// The version or the token is too old, which is routine.
    Expired,
    /// The type is not served, or the role lacks the right.
    Refused,
    /// Nothing that was read can be relied on.
    Other,
}

impl Trouble {
    pub fn of(error: &Error) -> Self {
        match error.code() {
            Some(403..=405) => Self::Refused,
            Some(410) => Self::Expired,
            // How the server says that our version is ahead of its own, as after a restore from backup.
            Some(504) => Self::Other,
            _ if error.is_transient() => Self::Passing(error.retry_after().unwrap_or_default()),
            _ => Self::Other,
        }
    }
}

struct Collection {
    client: Client,
    api: ApiType,
    namespace: Str,
    query: Query,
}

impl Source for Collection {
    type Error = Error;

    async fn page(&self, token: &str) -> Result<Page, Error> {
        self.client.page(&self.api, &self.namespace, &self.query, token).await
    }

    async fn changes(&self, version: &str) -> Result<Changes<Error>, Error> {
        self.client.changes(&self.api, &self.namespace, &self.query, version).await
    }

    fn trouble(error: &Error) -> Trouble {
        Trouble::of(error)
    }
}
