//! A list followed by a watch, kept going for ever.
//!
//! A consumer that applies each `Applied` and `Deleted` to a map holds the collection as of the last `Synced` or later.
//! It needs no pruning of its own: the watcher remembers what it has shown, and a later list shows only the difference.
//! An object that came and went between two lists is never shown.

mod known;
#[cfg(test)]
mod tests;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use pintle_policy::matcher::ApiType;
use pintle_value::Value;
use tokio::sync::Notify;

use crate::{Client, Error, Query};

const SLOW_POLLING: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Event {
    /// The object is new or has changed.
    Applied(Value),
    /// The object is gone, or no longer matches the query. If a list found that out, it has only its `apiVersion`,
    /// `kind`, namespace, name and UID. If an object was replaced by another of the same name, its `Deleted`
    /// comes before the `Applied` of the new one.
    Deleted(Value),
    /// A list has ended.
    Synced,
    /// A watch is running, and everything up to this resourceVersion has been shown.
    Current(u64),
    /// Changes may come late, until the next `Current`.
    Lagging,
    /// The stream tries again by itself, after a delay.
    Failed(Error),
}

/// How to follow a collection that the role may not watch.
#[derive(Clone, Debug)]
pub struct Polling {
    /// The time between two lists.
    pub interval: Duration,
    /// When this is notified, the next list comes at once and those after it sooner.
    pub poll_now: Arc<Notify>,
}

/// As [`watch_or_poll`], polling at a slow pace.
pub fn watch(client: &Client, api: &ApiType, namespace: &str, query: Query) -> BoxStream<'static, Event> {
    watch_or_poll(
        client,
        api,
        namespace,
        query,
        Polling {
            interval: SLOW_POLLING,
            poll_now: Arc::default(),
        },
    )
}

/// Follows a collection. The stream never ends, and makes a call only when it is read and has no event left.
///
/// It lists again whenever the server can no longer say what changed. Where the role may not watch it polls, and where
/// the role may not list but the query names one object, it gets that.
pub fn watch_or_poll(
    client: &Client,
    api: &ApiType,
    namespace: &str,
    query: Query,
    polling: Polling,
) -> BoxStream<'static, Event> {
    events(watcher::Watcher::new(client, api, namespace, query, polling))
}

/// As [`watch_or_poll`], but it never opens a watch.
pub fn poll(
    client: &Client,
    api: &ApiType,
    namespace: &str,
    query: Query,
    polling: Polling,
) -> BoxStream<'static, Event> {
    let mut watcher = watcher::Watcher::new(client, api, namespace, query, polling);
    watcher.only_polls = true;
    events(watcher)
}

fn events(watcher: watcher::Watcher) -> BoxStream<'static, Event> {
    let watcher = Box::new(watcher);
    let batches = stream::unfold(watcher, async |mut watcher| {
        Some((stream::iter(watcher.next().await), watcher))
    });
    batches.flatten().boxed()
}
