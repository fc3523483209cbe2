//! Keeps up with a set of objects: by list and watch, or by polling where the role may not watch.

use std::time::Duration;

use futures::StreamExt;
use pintle_value::{Str, Value};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::api::Api;
use crate::backoff::Backoff;
use crate::id::slim;
use crate::store::{self, Error, Query, Reason};

/// How often a watch may fail in a row before its version is distrusted: a restored server never reaches it.
const RESUMES: usize = 4;

/// What a feed has learnt.
#[derive(Debug)]
pub(crate) enum Change {
    /// Every object is about to be shown again.
    Listing,
    Listed(Value),
    /// Whatever was not shown since `Listing` is gone.
    Complete,
    /// Changes come as they happen from now on, and everything up to this resource version has been shown.
    Current(u64),
    Applied(Value),
    Deleted(Value),
    /// Changes may come late, until the next `Current`.
    Lagging,
}

pub(crate) trait Consumer: Send {
    fn take(&mut self, change: Change);

    /// The time between two lists when the role may not watch.
    fn interval(&self) -> Duration;

    /// Whether to try a watch at all.
    fn wants_watch(&self) -> bool {
        true
    }
}

/// Runs until it is dropped. When `hurry` is notified, the next polls come sooner.
pub(crate) async fn run(api: &Api, query: &Query, hurry: &Notify, mut consumer: impl Consumer) {
    let (mut retry, mut pace) = (Backoff::RETRY, None);
    // Users often grant a right a moment after they apply the policy that needs it.
    let (mut denied, mut watch_from) = (Backoff::new(Duration::from_secs(1), Duration::from_secs(300)), Instant::now());
    loop {
        consumer.take(Change::Listing);
        let ended = match list(api, query, &mut consumer).await {
            Ok(Some(version)) if consumer.wants_watch() && Instant::now() >= watch_from => {
                retry = Backoff::RETRY;
                let error = watch(api, query, version, &mut consumer).await;
                if error.reason == Reason::Forbidden {
                    watch_from = Instant::now() + denied.delay();
                }
                Some(error).filter(|error| error.reason != Reason::Forbidden)
            }
            listed => listed.err(),
        };
        consumer.take(Change::Lagging);
        if let Some(error) = ended {
            tracing::debug!(kind = %query.kind, %error, "listing again");
            sleep(error.patience(retry.delay())).await;
            continue;
        }
        let interval = consumer.interval();
        tokio::select! {
            biased;
            () = hurry.notified() => pace = Some(Backoff::new(Duration::from_millis(20), interval)),
            () = sleep(pace.as_mut().map_or(interval, Backoff::delay)) => {}
        }
    }
}

/// Gives the version to watch from, unless the role may only get the object by its name.
async fn list(api: &Api, query: &Query, consumer: &mut impl Consumer) -> Result<Option<Str>, Error> {
    let mut pages = api.pages(query);
    let version = loop {
        match (pages.next().await, query.id()) {
            (Ok(Some(page)), _) => page.into_iter().for_each(|object| consumer.take(Change::Listed(object))),
            (Ok(None), _) => break Some(pages.version),
            (Err(error), Some(id)) if error.reason == Reason::Forbidden => {
                api.get(&id).await?.into_iter().for_each(|object| consumer.take(Change::Listed(slim(object))));
                break None;
            }
            (Err(error), _) => return Err(error),
        }
    };
    consumer.take(Change::Complete);
    Ok(version)
}

/// Resumes a broken watch for as long as the server allows.
async fn watch(api: &Api, query: &Query, mut version: Str, consumer: &mut impl Consumer) -> Error {
    let (mut retry, mut failures) = (Backoff::RETRY, 0);
    loop {
        let started = Instant::now();
        let ended = stream(api, query, &mut version, consumer).await;
        consumer.take(Change::Lagging);
        if started.elapsed() > Duration::from_secs(10) {
            (retry, failures) = (Backoff::RETRY, 0);
        }
        failures += usize::from(ended.is_err());
        match ended {
            Err(error) if failures > RESUMES => return error,
            Ok(()) => sleep(retry.delay()).await,
            Err(error) if matches!(error.reason, Reason::Unavailable | Reason::Throttled(_)) => {
                sleep(error.patience(retry.delay())).await;
            }
            Err(error) => return error,
        }
    }
}

async fn stream(api: &Api, query: &Query, version: &mut Str, consumer: &mut impl Consumer) -> Result<(), Error> {
    let mut events = api.watch(query, version).await?;
    consumer.take(Change::Current(version.parse().unwrap_or_default()));
    while let Some(event) = events.next().await {
        let (reached, change) = match event? {
            store::Change::Applied(object) => (object.resource_version().into(), Change::Applied(slim(object))),
            store::Change::Deleted(object) => (object.resource_version().into(), Change::Deleted(object)),
            store::Change::Bookmark(reached) => (reached.clone(), Change::Current(reached.parse().unwrap_or_default())),
        };
        *version = reached;
        consumer.take(change);
    }
    Ok(())
}
