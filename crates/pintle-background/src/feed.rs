//! Keeps up with a set of a store's objects: by list and watch, or by polling where the role may not watch.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::Notify;
use tokio::time::sleep;

use self::watch::{Source, Step, Trouble};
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

pub(crate) mod watch {
    use futures::stream::BoxStream;
    use futures::{Stream, StreamExt, stream};
    use pintle_cluster::Error;
    use pintle_cluster::client::{Change, Page};
    use pintle_value::{Str, Value};
    use std::time::Duration;
    use tokio::time::{Instant, sleep};

    /// The delay while a type is not served or we may not read it, which is unlikely to change soon.
    const LONGEST_REFUSED_DELAY: Duration = Duration::from_secs(30);

    #[derive(Clone, Debug)]
    pub(crate) enum Event<E = Error> {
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

    /// What [`follow`] tells: the events, and how promptly they come.
    #[derive(Debug)]
    pub(crate) enum Step<E> {
        Saw(Event<E>),
        /// Changes come as they happen from now on, and everything up to this resource version has been shown.
        Current(u64),
        /// Changes may come late, until the next `Current`.
        Lagging,
        /// No watch follows this list. The next list begins as soon as the stream is read again, so the reader must pause.
        Unwatched,
    }

    /// The two calls that following takes.
    pub(crate) trait Source: Send + Sync {
        type Error: Send;

        /// A list without a resource version is not watched.
        fn page(&self, token: &str) -> impl Future<Output = Result<Page, Self::Error>> + Send;
        fn changes(&self, version: &str) -> impl Future<Output = Result<Changes<Self::Error>, Self::Error>> + Send;
        fn trouble(error: &Self::Error) -> Trouble;
    }

    pub(crate) type Changes<E> = BoxStream<'static, Result<Change, E>>;

    /// What a failed call means for the next.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Trouble {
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
        pub(crate) fn of(error: &Error) -> Self {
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

    const FIRST_DELAY: Duration = Duration::from_millis(100);
    const LONGEST_DELAY: Duration = Duration::from_secs(5);
    /// How long a refused watch is not tried again. Users often grant a right just after the policy that needs it.
    const FIRST_BAN: Duration = Duration::from_secs(1);
    const LONGEST_BAN: Duration = Duration::from_secs(300);

    enum Stage<E> {
        /// With the token of the next page, which is empty for the first.
        Listing(Str),
        Connecting,
        Watching(Changes<E>, Instant),
    }

    struct Follower<S: Source> {
        source: S,
        stage: Stage<S::Error>,
        /// How far we have seen.
        version: Str,
        /// The wait before the next call, which is zero while all is well, and what the server has asked it to be.
        delay: Duration,
        asked: Duration,
        /// When a watch was last refused, and for how long none is tried.
        refused: Instant,
        ban: Duration,
    }

    /// Never ends, and makes a call only when it is read and has nothing left to tell.
    pub(crate) fn follow<S: Source>(source: S) -> impl Stream<Item = Step<S::Error>> + Send {
        let follower = Follower {
            source,
            stage: Stage::Listing(Str::default()),
            version: Str::default(),
            delay: Duration::ZERO,
            asked: Duration::ZERO,
            refused: Instant::now(),
            ban: Duration::ZERO,
        };
        let steps = stream::unfold(follower, |mut follower| async move {
            let steps = follower.advance().await.unwrap_or_else(|error| follower.recover(error));
            Some((stream::iter(steps), follower))
        });
        steps.flatten()
    }

    impl<S: Source> Follower<S> {
        async fn advance(&mut self) -> Result<Vec<Step<S::Error>>, S::Error> {
            if !self.delay.is_zero() && !matches!(self.stage, Stage::Watching(..)) {
                sleep(self.delay.max(std::mem::take(&mut self.asked))).await;
            }
            let current = |version: &str| Step::Current(version.parse().unwrap_or_default());
            match &mut self.stage {
                Stage::Listing(token) => {
                    let page = self.source.page(token).await?;
                    let (first, last) = (token.is_empty().then_some(Event::Listing), page.next.is_empty());
                    let watched = !page.resource_version.is_empty() && self.refused.elapsed() >= self.ban;
                    (self.version, self.delay) = (page.resource_version, Duration::ZERO);
                    self.stage = if last && watched { Stage::Connecting } else { Stage::Listing(page.next) };
                    let listed = page.items.into_iter().map(Event::Listed);
                    let events = first.into_iter().chain(listed).chain(last.then_some(Event::Synced));
                    Ok(events.map(Step::Saw).chain((last && !watched).then_some(Step::Unwatched)).collect())
                }
                Stage::Connecting => {
                    self.stage = Stage::Watching(self.source.changes(&self.version).await?, Instant::now());
                    Ok(vec![current(&self.version)])
                }
                Stage::Watching(changes, since) => {
                    let Some(change) = changes.next().await else {
                        // A server that ends every watch at once must not be asked in a tight loop.
                        self.delay = if since.elapsed() < LONGEST_DELAY {
                            self.longer_delay(LONGEST_DELAY)
                        } else {
                            Duration::ZERO
                        };
                        self.stage = Stage::Connecting;
                        return Ok(vec![Step::Lagging]);
                    };
                    let (version, step) = match change? {
                        Change::Applied(object) => {
                            (object.resource_version().into(), Step::Saw(Event::Applied(object)))
                        }
                        Change::Deleted(object) => {
                            (object.resource_version().into(), Step::Saw(Event::Deleted(object)))
                        }
                        Change::Bookmark(version) => (version.clone(), current(&version)),
                    };
                    (self.version, self.delay) = (version, Duration::ZERO);
                    Ok(vec![step])
                }
            }
        }

        fn recover(&mut self, error: S::Error) -> Vec<Step<S::Error>> {
            let (trouble, failed) = (S::trouble(&error), Step::Saw(Event::Failed(error)));
            let stage = std::mem::replace(&mut self.stage, Stage::Listing(Str::default()));
            self.delay =
                self.longer_delay(if trouble == Trouble::Refused { LONGEST_REFUSED_DELAY } else { LONGEST_DELAY });
            match (trouble, stage) {
                (Trouble::Expired, _) => return vec![Step::Lagging],
                (Trouble::Passing(asked), stage @ Stage::Listing(_)) => (self.stage, self.asked) = (stage, asked),
                (Trouble::Passing(asked), _) => (self.stage, self.asked) = (Stage::Connecting, asked),
                (Trouble::Refused, Stage::Connecting | Stage::Watching(..)) => {
                    (self.refused, self.ban) = (Instant::now(), (self.ban * 2).clamp(FIRST_BAN, LONGEST_BAN));
                    self.delay = Duration::ZERO;
                    return vec![Step::Lagging, failed, Step::Unwatched];
                }
                (Trouble::Refused | Trouble::Other, _) => {}
            }
            vec![Step::Lagging, failed]
        }

        fn longer_delay(&self, longest: Duration) -> Duration {
            (self.delay * 2).clamp(FIRST_DELAY, longest)
        }
    }
}
