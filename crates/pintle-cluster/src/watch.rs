//! A list followed by a watch, kept going for ever.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, stream};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use tokio::time::Instant;

use crate::client::{Change, Page};
use crate::{Client, Error, Query};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// The delay while a type is not served or we may not read it, which is unlikely to change soon.
const LONGEST_REFUSED_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Event {
    /// A list begins. Whatever it has not named by `Synced` is gone.
    Listing,
    Listed(Value),
    Synced,
    Applied(Value),
    /// The object is gone, or no longer matches the query.
    Deleted(Value),
    /// The stream tries again by itself, after a delay.
    Failed(Error),
}

/// Follows a collection. The stream never ends; it lists again whenever the server can no longer say what changed.
pub fn watch(client: &Client, api: &ApiType, namespace: &str, query: Query) -> BoxStream<'static, Event> {
    follow(Collection { client: client.clone(), api: api.clone(), namespace: namespace.into(), query }).boxed()
}

/// The two calls that following takes.
trait Source: Send + Sync {
    fn page(&self, token: &str) -> impl Future<Output = Result<Page, Error>> + Send;
    fn changes(&self, version: &str) -> impl Future<Output = Result<Changes, Error>> + Send;
}

type Changes = BoxStream<'static, Result<Change, Error>>;

struct Collection {
    client: Client,
    api: ApiType,
    namespace: Str,
    query: Query,
}

impl Source for Collection {
    async fn page(&self, token: &str) -> Result<Page, Error> {
        self.client.page(&self.api, &self.namespace, &self.query, token).await
    }

    async fn changes(&self, version: &str) -> Result<Changes, Error> {
        self.client.changes(&self.api, &self.namespace, &self.query, version).await
    }
}

enum Stage {
    /// With the token of the next page, which is empty for the first.
    Listing(Str),
    Connecting,
    Watching(Changes, Instant),
}

struct Follower<S> {
    source: S,
    stage: Stage,
    /// How far we have seen.
    version: Str,
    /// The wait before the next call; zero while all is well.
    delay: Duration,
}

fn follow<S: Source>(source: S) -> impl Stream<Item = Event> + Send {
    let follower =
        Follower { source, stage: Stage::Listing(Str::default()), version: Str::default(), delay: Duration::ZERO };
    let steps = stream::unfold(follower, |mut follower| async move {
        let events = follower.step().await.unwrap_or_else(|error| follower.recover(error));
        Some((stream::iter(events), follower))
    });
    steps.flatten()
}

impl<S: Source> Follower<S> {
    async fn step(&mut self) -> Result<Vec<Event>, Error> {
        if !self.delay.is_zero() && !matches!(self.stage, Stage::Watching(..)) {
            tokio::time::sleep(self.delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
        match &mut self.stage {
            Stage::Listing(token) => {
                let page = self.source.page(token).await?;
                let (first, last) = (token.is_empty().then_some(Event::Listing), page.next.is_empty());
                self.version = page.resource_version;
                self.stage = if last { Stage::Connecting } else { Stage::Listing(page.next) };
                self.delay = Duration::ZERO;
                Ok(first
                    .into_iter()
                    .chain(page.items.into_iter().map(Event::Listed))
                    .chain(last.then_some(Event::Synced))
                    .collect())
            }
            Stage::Connecting => {
                self.stage = Stage::Watching(self.source.changes(&self.version).await?, Instant::now());
                Ok(Vec::new())
            }
            Stage::Watching(changes, since) => {
                let Some(change) = changes.next().await else {
                    // A server that ends every watch at once must not be asked in a tight loop.
                    self.delay =
                        if since.elapsed() < LONGEST_DELAY { self.longer_delay(LONGEST_DELAY) } else { Duration::ZERO };
                    self.stage = Stage::Connecting;
                    return Ok(Vec::new());
                };
                let (version, event) = match change? {
                    Change::Applied(object) => (object.resource_version().into(), Some(Event::Applied(object))),
                    Change::Deleted(object) => (object.resource_version().into(), Some(Event::Deleted(object))),
                    Change::Bookmark(version) => (version, None),
                };
                (self.version, self.delay) = (version, Duration::ZERO);
                Ok(event.into_iter().collect())
            }
        }
    }

    fn recover(&mut self, error: Error) -> Vec<Event> {
        let refused = matches!(error.code(), Some(403..=405));
        self.delay = self.longer_delay(if refused { LONGEST_REFUSED_DELAY } else { LONGEST_DELAY });
        // A role that may list but not watch is served by listing again, at the slow pace.
        if refused && !matches!(self.stage, Stage::Listing(_)) {
            self.delay = LONGEST_REFUSED_DELAY;
        }
        // 504 is how the server says that our version is ahead of its own, as after a restore from backup.
        let resumable = error.is_transient() && error.code() != Some(504);
        match self.stage {
            _ if !resumable => self.stage = Stage::Listing(Str::default()),
            Stage::Listing(_) => {}
            _ => self.stage = Stage::Connecting,
        }
        if error.code() == Some(410) { Vec::new() } else { vec![Event::Failed(error)] }
    }

    fn longer_delay(&self, longest: Duration) -> Duration {
        (self.delay * 2).clamp(FIRST_DELAY, longest)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use parking_lot::Mutex;
    use pintle_value::json;

    use super::*;

    /// Answers each watch, which must start from the version given, with the next run of changes.
    struct Script(Mutex<VecDeque<Watch>>);

    type Watch = (&'static str, Vec<Result<Change, Error>>);

    fn object(version: &str) -> Value {
        json!({"metadata": {"resourceVersion": version}})
    }

    impl Source for Script {
        async fn page(&self, token: &str) -> Result<Page, Error> {
            let (item, next) = if token.is_empty() { ("1", "more") } else { ("2", "") };
            Ok(Page { items: vec![object(item)], resource_version: "5".into(), next: next.into() })
        }

        async fn changes(&self, version: &str) -> Result<Changes, Error> {
            let (expected, changes) = self.0.lock().pop_front().unwrap();
            assert_eq!(version, expected);
            Ok(stream::iter(changes).boxed())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn resumes_after_a_broken_connection_and_lists_again_after_410() {
        let script = Script(Mutex::new(VecDeque::from([
            ("5", vec![Ok(Change::Applied(object("6"))), Err(Error::Transport("reset".into()))]),
            ("6", vec![Ok(Change::Bookmark("9".into()))]),
            ("9", vec![Err(Error::from_status(410, Value::NULL, None))]),
        ])));
        let names = follow(script).take(10).map(|event| match event {
            Event::Listed(object) | Event::Applied(object) | Event::Deleted(object) => object.resource_version().into(),
            Event::Failed(_) => "Failed".into(),
            other => format!("{other:?}"),
        });
        assert_eq!(names.collect::<Vec<_>>().await.join(" "), "Listing 1 2 Synced 6 Failed Listing 1 2 Synced");
    }
}
