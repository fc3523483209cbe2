//! When to list, when to watch, and how long to wait after a failure.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use pintle_value::Str;
use tokio::time::{Instant, sleep};

use super::{Changes, Event, LONGEST_REFUSED_DELAY, Source, Step, Trouble};
use crate::client::Change;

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
pub fn follow<S: Source>(source: S) -> impl Stream<Item = Step<S::Error>> + Send {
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
            sleep(self.delay.mul_f64(0.5 + fastrand::f64() / 2.0).max(std::mem::take(&mut self.asked))).await;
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
                    self.delay =
                        if since.elapsed() < LONGEST_DELAY { self.longer_delay(LONGEST_DELAY) } else { Duration::ZERO };
                    self.stage = Stage::Connecting;
                    return Ok(vec![Step::Lagging]);
                };
                let (version, step) = match change? {
                    Change::Applied(object) => (object.resource_version().into(), Step::Saw(Event::Applied(object))),
                    Change::Deleted(object) => (object.resource_version().into(), Step::Saw(Event::Deleted(object))),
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
        self.delay = self.longer_delay(if trouble == Trouble::Refused { LONGEST_REFUSED_DELAY } else { LONGEST_DELAY });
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

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use parking_lot::Mutex;
    use pintle_value::{Value, json};

    use super::*;
    use crate::Error;
    use crate::client::Page;

    /// Answers each watch, which must start from the version given, with the next run of changes.
    struct Script(Mutex<VecDeque<Watch>>);

    type Watch = (&'static str, Vec<Result<Change, Error>>);

    fn object(version: &str) -> Value {
        json!({"metadata": {"resourceVersion": version}})
    }

    impl Source for Script {
        type Error = Error;

        fn trouble(error: &Error) -> Trouble {
            Trouble::of(error)
        }

        async fn page(&self, token: &str) -> Result<Page, Error> {
            let (item, next) = if token.is_empty() { ("1", "more") } else { ("2", "") };
            Ok(Page { items: vec![object(item)], resource_version: "5".into(), next: next.into() })
        }

        async fn changes(&self, version: &str) -> Result<Changes<Error>, Error> {
            let (expected, changes) = self.0.lock().pop_front().unwrap();
            assert_eq!(version, expected);
            Ok(stream::iter(changes).boxed())
        }
    }

    async fn told(watches: Vec<Watch>, count: usize) -> String {
        let names = follow(Script(Mutex::new(watches.into()))).take(count).map(|step| match step {
            Step::Saw(Event::Listed(object) | Event::Applied(object)) => object.resource_version().into(),
            Step::Saw(Event::Failed(_)) => "Failed".into(),
            Step::Saw(event) => format!("{event:?}"),
            other => format!("{other:?}"),
        });
        names.collect::<Vec<_>>().await.join(" ")
    }

    fn status(code: u16) -> Result<Change, Error> {
        Err(Error::from_status(code, Value::NULL, None))
    }

    #[tokio::test(start_paused = true)]
    async fn resumes_after_a_broken_connection_and_lists_again_after_410() {
        let watches = vec![
            ("5", vec![Ok(Change::Applied(object("6"))), Err(Error::Transport("reset".into()))]),
            ("6", vec![Ok(Change::Bookmark("9".into()))]),
            ("9", vec![status(410)]),
        ];
        let expected = "Listing 1 2 Synced Current(5) 6 Lagging Failed Current(6) Current(9) Lagging \
            Current(9) Lagging Listing 1 2 Synced";
        assert_eq!(told(watches, 17).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_watch_gives_way_to_lists() {
        let expected = "Listing 1 2 Synced Current(5) Lagging Failed Unwatched Listing 1 2 Synced Unwatched";
        assert_eq!(told(vec![("5", vec![status(403)])], 13).await, expected);
    }
}
