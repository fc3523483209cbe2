//! The `cleanup.kyverno.io/ttl` label.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use parking_lot::Mutex;
use pintle_policy::matcher::{ApiType, TypeName, TypePattern};
use pintle_value::{Str, Value, Wildcard, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::Notice;
use crate::api::{Api, log};
use crate::feed::{self, Consumer, Event};
use crate::id::{Id, stub};
use crate::store::{self, Call, Query, Reason};

pub const LABEL: &str = "cleanup.kyverno.io/ttl";
const PROPAGATION: &str = "cleanup.kyverno.io/propagation-policy";
const CONCURRENT_CALLS: usize = 8;

/// When an object is to be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// This long after it was created.
    After(SignedDuration),
    At(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither a duration such as 30m or 1d, nor a time such as 2026-10-04 or 2026-10-04T003000Z")]
pub struct Error(String);

impl std::str::FromStr for Ttl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let by_go = text.parse::<pintle_value::duration::Duration>().map(|it| SignedDuration::from_nanos(it.nanos()));
        let with_days = || text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours());
        let time = DateTime::strptime("%Y-%m-%dT%H%M%SZ", text)
            .or_else(|_| Date::strptime("%Y-%m-%d", text).map(DateTime::from));
        (by_go.or_else(|_| with_days()).map(Self::After))
            .or_else(|_| TimeZone::UTC.to_timestamp(time?).map(Self::At))
            .map_err(|_| Error(text.into()))
    }
}

fn expiry(object: &Value) -> Option<Timestamp> {
    let created = || object["metadata"]["creationTimestamp"].text().parse::<Timestamp>().ok();
    match object.labels()[LABEL].text().parse().ok().filter(|_| !object.is_terminating())? {
        Ttl::After(lifetime) => created()?.checked_add(lifetime).ok(),
        Ttl::At(time) => Some(time),
    }
}

/// Every `interval`, finds out anew which resources the role may delete, and searches those.
pub(super) async fn run(api: &Api, interval: Duration) {
    let everything = TypePattern::new("*", "*", TypeName::Kind(Wildcard::any()), "");
    let mut searched: BTreeMap<ApiType, AbortOnDropHandle<()>> = BTreeMap::new();
    loop {
        if let Ok(types) = api.types(&everything).await.inspect_err(log) {
            let asked = stream::iter(types).map(|served| async { (may_expire(api, &served).await, served) });
            let answers: Vec<_> = asked.buffer_unordered(CONCURRENT_CALLS).collect().await;
            let mut before = std::mem::take(&mut searched);
            for (allowed, served) in answers {
                if allowed.unwrap_or_else(|_| before.contains_key(&served)) {
                    let start = || AbortOnDropHandle::new(tokio::spawn(search(api.clone(), served.clone(), interval)));
                    searched.insert(served.clone(), before.remove(&served).unwrap_or_else(start));
                }
            }
            before.keys().for_each(|served| api.tell(Notice::Expiring { resource: &served.gvr(), searched: false }));
        }
        tokio::time::sleep(interval).await;
    }
}

async fn may_expire(api: &Api, served: &ApiType) -> Result<bool, store::Error> {
    for verb in ["delete", "list"] {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"verb": verb, "group": served.group, "resource": served.plural}},
        });
        if api.call(Call::Create(&review)).await?["status"]["allowed"] != Value::Bool(true) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A labelled object.
#[derive(Clone)]
struct Expiring {
    due: Timestamp,
    stub: Value,
    propagation: Option<Str>,
    listed: bool,
}

#[derive(Default)]
struct Labelled {
    objects: Mutex<BTreeMap<Id, Expiring>>,
    changed: Notify,
}

async fn search(api: Api, served: ApiType, interval: Duration) {
    api.tell(Notice::Expiring { resource: &served.gvr(), searched: true });
    let query = Query { labels: LABEL.into(), metadata_only: true, ..Query::new(served.gvk(), "") };
    let (labelled, hurry) = (Arc::new(Labelled::default()), Notify::new());
    let reap = async {
        loop {
            let now = api.now();
            let due: Vec<_> = labelled.objects.lock().extract_if(.., |_, object| object.due <= now).collect();
            let deletes = stream::iter(due).map(|(id, object)| expire(&api, &labelled, id, object, interval));
            deletes.buffer_unordered(CONCURRENT_CALLS).collect::<()>().await;
            let next = labelled.objects.lock().values().map(|object| object.due).min().unwrap_or(Timestamp::MAX);
            tokio::select! {
                biased;
                // Changes are taken together, since each look goes through all objects.
                () = labelled.changed.notified() => tokio::time::sleep(Duration::from_millis(100)).await,
                () = super::sleep_until(&api, next) => {}
            }
        }
    };
    futures::join!(reap, feed::run(&api, &query, &hurry, Watcher { labelled: Arc::clone(&labelled), interval }));
}

/// An object that has changed is left for the feed to show again, since it may have been given more time.
async fn expire(api: &Api, labelled: &Labelled, id: Id, object: Expiring, interval: Duration) {
    let propagation = object.propagation.as_deref();
    let deleted = api.delete(&object.stub, propagation).await;
    let error = deleted.as_ref().err();
    if deleted == Ok(false) || error.is_some_and(|error| error.reason == Reason::Conflict) {
        return;
    }
    api.tell(Notice::Deleted { policy: None, object: &object.stub, propagation, error });
    if let Some(error) = error {
        tracing::warn!(object = %id, %error, "cannot delete an object whose TTL has run out");
        let due = api.now().checked_add(error.patience(interval)).unwrap_or(Timestamp::MAX);
        labelled.objects.lock().entry(id).or_insert(Expiring { due, ..object });
    }
}

struct Watcher {
    labelled: Arc<Labelled>,
    interval: Duration,
}

impl Consumer for Watcher {
    fn take(&mut self, event: Event) {
        let mut objects = self.labelled.objects.lock();
        match event {
            Event::Listing => objects.values_mut().for_each(|object| object.listed = false),
            Event::Synced => objects.retain(|_, object| object.listed),
            Event::Listed(object) | Event::Applied(object) => {
                let asked = object.annotations()[PROPAGATION].as_str();
                let propagation = asked.filter(|it| ["Foreground", "Background", "Orphan"].contains(it)).map(Str::new);
                match expiry(&object) {
                    Some(due) => objects
                        .insert(Id::of(&object), Expiring { due, stub: stub(&object), propagation, listed: true }),
                    None => objects.remove(&Id::of(&object)),
                };
                self.labelled.changed.notify_one();
            }
            Event::Deleted(object) => drop(objects.remove(&Id::of(&object))),
            Event::Failed(_) => {}
        }
    }

    fn interval(&self) -> Duration {
        self.interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_and_times() {
        let due = |ttl: &str| {
            let object = json!({"metadata": {"creationTimestamp": "2026-03-01T10:00:00Z", "labels": {LABEL: ttl}}});
            expiry(&object).map(|due| due.to_string())
        };
        for (ttl, expected) in [
            ("90s", "2026-03-01T10:01:30Z"),
            ("1.5h", "2026-03-01T11:30:00Z"),
            ("1d12h", "2026-03-02T22:00:00Z"),
            ("2w", "2026-03-15T10:00:00Z"),
            ("2026-10-04", "2026-10-04T00:00:00Z"),
            ("2026-10-04T003000Z", "2026-10-04T00:30:00Z"),
        ] {
            assert_eq!(due(ttl).as_deref(), Some(expected), "{ttl}");
        }
        for ttl in ["", "5", "soon", "1y", "2026-13-01", "99999999999d"] {
            assert_eq!(due(ttl), None, "{ttl}");
        }
    }
}
