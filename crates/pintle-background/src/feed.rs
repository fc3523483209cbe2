//! Keeps up with a set of a store's objects: by list and watch, or by polling where the role may not watch.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use pintle_cluster::watch::{self, Source, Step, Trouble};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::api::Api;
use crate::backoff::Backoff;
use crate::id::slim;
use crate::store::{Changes, Error, Page, Query, Reason};

pub(crate) type Event = watch::Event<Error>;

pub(crate) trait Consumer: Send {
    fn take(&mut self, event: Event);

    /// With a resource version, everything up to it has been shown and changes come as they happen. Without, they may
    /// come late.
    fn reach(&mut self, _current: Option<u64>) {}

    /// The time between two lists when the role may not watch.
    fn interval(&self) -> Duration;

    /// Whether to try a watch at all.
    fn wants_watch(&self) -> bool {
        true
    }
}

/// Runs until it is dropped. When `hurry` is notified, the next polls come sooner.
pub(crate) async fn run(api: &Api, query: &Query, hurry: &Notify, mut consumer: impl Consumer) {
    let mut steps = pin!(watch::follow(Selection { api, query, watched: consumer.wants_watch() }));
    let mut pace = None;
    while let Some(step) = steps.next().await {
        match step {
            Step::Saw(Event::Listed(object)) => consumer.take(Event::Listed(slim(object))),
            Step::Saw(Event::Applied(object)) => consumer.take(Event::Applied(slim(object))),
            Step::Saw(Event::Failed(error)) => {
                tracing::debug!(kind = %query.kind, %error, "cannot watch; trying again")
            }
            Step::Saw(event) => consumer.take(event),
            Step::Current(version) => consumer.reach(Some(version)),
            Step::Lagging => consumer.reach(None),
            Step::Unwatched => {
                let interval = consumer.interval();
                tokio::select! {
                    biased;
                    () = hurry.notified() => pace = Some(Backoff::new(Duration::from_millis(20), interval)),
                    () = sleep(pace.as_mut().map_or(interval, Backoff::delay)) => {}
                }
            }
        }
    }
}

struct Selection<'a> {
    api: &'a Api,
    query: &'a Query,
    watched: bool,
}

impl Source for Selection<'_> {
    type Error = Error;

    /// A role that may not list may still get one object by its name.
    async fn page(&self, token: &str) -> Result<Page, Error> {
        match (self.api.list(self.query, token).await, self.query.id()) {
            (Err(error), Some(id)) if error.reason == Reason::Forbidden => {
                Ok(Page { items: self.api.get(&id).await?.into_iter().collect(), ..Page::default() })
            }
            (Ok(page), _) if !self.watched => Ok(Page { resource_version: <_>::default(), ..page }),
            (listed, _) => listed,
        }
    }

    async fn changes(&self, version: &str) -> Result<Changes, Error> {
        self.api.watch(self.query, version).await
    }

    fn trouble(error: &Error) -> Trouble {
        match error.reason {
            Reason::Unavailable | Reason::Throttled(_) => Trouble::Passing(error.patience(Duration::ZERO)),
            Reason::Expired => Trouble::Expired,
            Reason::Forbidden | Reason::NotFound | Reason::UnknownType => Trouble::Refused,
            Reason::AlreadyExists | Reason::Conflict | Reason::Terminating | Reason::Invalid => Trouble::Other,
        }
    }
}
