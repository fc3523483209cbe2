use std::collections::VecDeque;

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_value::json;
use tokio::time::Instant;

use super::*;
use crate::client::{Call, Change, Changes, Transport, Verb};
use crate::types;

/// Expects each call in turn, by its verb and its token or version.
struct Script(Mutex<VecDeque<(&'static str, Answer)>>);

enum Answer {
    Body(Value),
    Watch(Vec<Result<Change, Error>>),
    Refusal(Error),
}

impl Script {
    fn client(calls: Vec<(&'static str, Answer)>) -> Client {
        Client::over(Arc::new(Self(Mutex::new(calls.into()))))
    }

    fn answer(&self, call: &Call) -> Answer {
        let from = call.path.parameter(if call.verb == Verb::Watch {
            "resourceVersion"
        } else {
            "continue"
        });
        let (expected, answer) = self.0.lock().pop_front().unwrap();
        assert_eq!(format!("{:?} {}", call.verb, from.unwrap_or_default()).trim(), expected);
        answer
    }
}

impl Transport for Script {
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Value, Error>> {
        let answer = match self.answer(call) {
            Answer::Body(body) => Ok(body),
            Answer::Refusal(error) => Err(error),
            Answer::Watch(_) => panic!("not a watch"),
        };
        std::future::ready(answer).boxed()
    }

    fn watch<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Changes, Error>> {
        let answer = match self.answer(call) {
            Answer::Watch(changes) => Ok(stream::iter(changes).boxed()),
            Answer::Refusal(error) => Err(error),
            Answer::Body(_) => panic!("a watch"),
        };
        std::future::ready(answer).boxed()
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }
}

/// From `name:uid:version`.
fn object(short: &str) -> Value {
    let parts: Vec<_> = short.split(':').collect();
    json!({"metadata": {"namespace": "shop", "name": parts[0], "uid": parts[1], "resourceVersion": parts[2]}})
}

fn page(items: &str, version: &str, next: &str) -> Answer {
    let items = Value::array(items.split_whitespace().map(object));
    Answer::Body(json!({"metadata": {"resourceVersion": version, "continue": next}, "items": items}))
}

fn status(code: u16) -> Error {
    Error::from_status(code, Value::NULL, None)
}

fn expired(token: &str) -> Answer {
    Answer::Refusal(Error::from_status(410, &json!({"metadata": {"continue": token}}), None))
}

async fn assert_events(events: &mut BoxStream<'static, Event>, expected: &str) {
    let names = events
        .take(expected.split_whitespace().count())
        .map(|event| match event {
            Event::Applied(object) => format!("+{}:{}", object.name(), object.uid()),
            Event::Deleted(object) => {
                assert_eq!([object.kind(), object.namespace()], ["Pod", "shop"]);
                format!("-{}:{}", object.name(), object.uid())
            }
            Event::Failed(_) => "Failed".into(),
            other => format!("{other:?}"),
        });
    assert_eq!(names.collect::<Vec<_>>().await.join(" "), expected);
}

fn pods(calls: Vec<(&'static str, Answer)>) -> BoxStream<'static, Event> {
    watch(&Script::client(calls), &types::pods(), "", Query::default())
}

#[tokio::test(start_paused = true)]
async fn resumes_after_a_broken_connection() {
    let mut events = pods(vec![
        ("List", page("a:1:1", "5", "more")),
        ("List more", Answer::Refusal(status(503))),
        ("List more", page("b:2:2", "5", "")),
        (
            "Watch 5",
            Answer::Watch(vec![
                Ok(Change::Applied(object("c:3:6"))),
                Err(Error::Transport("reset".into())),
            ]),
        ),
        ("Watch 6", Answer::Watch(vec![Ok(Change::Bookmark("9".into()))])),
        ("Watch 9", Answer::Watch(vec![])),
    ]);
    assert_events(
        &mut events,
        "+a:1 Lagging Failed +b:2 Synced Current(5) +c:3 Lagging Failed",
    )
    .await;
    assert_events(&mut events, "Current(6) Current(9) Lagging Current(9)").await;
}

#[tokio::test(start_paused = true)]
async fn a_second_list_shows_only_the_difference() {
    let mut events = pods(vec![
        (
            "List",
            page("same:1:1 changed:2:2 replaced:3:3 vanished:4:4 deleted:5:5", "5", ""),
        ),
        (
            "Watch 5",
            Answer::Watch(vec![Ok(Change::Deleted(object("deleted:5:6"))), Err(status(410))]),
        ),
        ("List", page("same:1:1 changed:2:7 replaced:8:8 new:9:9", "9", "")),
    ]);
    assert_events(
        &mut events,
        "+same:1 +changed:2 +replaced:3 +vanished:4 +deleted:5 Synced Current(5)",
    )
    .await;
    assert_events(
        &mut events,
        "-deleted:5 Lagging +changed:2 -replaced:3 +replaced:8 +new:9 -vanished:4 Synced",
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_list_that_outlasts_its_token_goes_on_and_is_not_watched_from() {
    let calls = || {
        vec![
            ("List", page("a:1:1", "5", "old")),
            ("List old", expired("new")),
            ("List new", page("b:2:8", "9", "")),
        ]
    };
    let listed = Script::client(calls()).stream(&types::pods(), "", &Query::default());
    assert_eq!(listed.try_collect::<Vec<_>>().await.unwrap().len(), 2);

    let again = [("List", page("b:2:8", "9", "")), ("Watch 9", Answer::Watch(vec![]))];
    let mut events = pods(calls().into_iter().chain(again).collect());
    assert_events(&mut events, "+a:1 Lagging +b:2 Synced -a:1 Synced Current(9)").await;
}

#[tokio::test(start_paused = true)]
async fn a_list_does_not_start_again_after_a_page_fails() {
    let list = async |calls| Script::client(calls).list(&types::pods(), "", &Query::default()).await;
    let first = || ("List", page("a:1:1", "5", "old"));
    let unavailable = |call| (call, Answer::Refusal(status(503)));
    let recovering = vec![
        first(),
        unavailable("List old"),
        ("List old", expired("new")),
        unavailable("List new"),
        ("List new", page("b:2:8", "9", "")),
    ];
    assert_eq!(list(recovering).await.unwrap().len(), 2);
    let failing = std::iter::once(first()).chain((0..8).map(|_| unavailable("List old")));
    assert_eq!(list(failing.collect()).await, Err(status(503)));
}

#[tokio::test(start_paused = true)]
async fn polls_where_it_may_not_watch_and_gets_where_it_may_not_list() {
    let client = Script::client(vec![
        ("List", page("a:1:1", "5", "")),
        ("Watch 5", Answer::Refusal(status(403))),
        ("List", Answer::Refusal(status(403))),
        ("Get", Answer::Body(object("a:1:6"))),
        ("List", Answer::Refusal(status(403))),
        (
            "Get",
            Answer::Refusal(Error::from_status(404, &json!({"details": {"name": "a"}}), None)),
        ),
    ]);
    let polling = Polling {
        interval: Duration::from_secs(60),
        poll_now: Arc::default(),
    };
    let mut events = watch_or_poll(&client, &types::pods(), "shop", Query::named("a"), polling.clone());
    let start = Instant::now();
    assert_events(&mut events, "+a:1 Synced Lagging Failed +a:1 Synced").await;
    assert_eq!(start.elapsed(), polling.interval);
    polling.poll_now.notify_one();
    assert_events(&mut events, "-a:1 Synced").await;
    assert_eq!(start.elapsed(), polling.interval);
}
