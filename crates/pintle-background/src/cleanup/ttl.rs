//! The `cleanup.kyverno.io/ttl` label.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use parking_lot::Mutex;
use pintle_cluster::watch::Event;
use pintle_policy::matcher::{ApiType, TypeName, TypePattern};
use pintle_policy::permissions::TTL_LABEL;
use pintle_value::{Value, Wildcard};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Selection, polling_every};
use crate::delete::{self, Proof};
use crate::history::Attribution;
use crate::id::{Id, creation_time};
use crate::retry::{log, persist};
use crate::status::Problem;
use crate::{Actor, Context, Controller, Notice};

const PROPAGATION: &str = "cleanup.kyverno.io/propagation-policy";
const CONCURRENT_CALLS: usize = 8;
const ACTOR: Actor = Actor::Controller(Controller::Ttl);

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
        let by_go = text
            .parse::<pintle_value::duration::Duration>()
            .map(|it| SignedDuration::from_nanos(it.nanos()));
        let with_days = || text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours());
        let time = DateTime::strptime("%Y-%m-%dT%H%M%SZ", text)
            .or_else(|_| Date::strptime("%Y-%m-%d", text).map(DateTime::from));
        (by_go.or_else(|_| with_days()).map(Self::After))
            .or_else(|_| TimeZone::UTC.to_timestamp(time?).map(Self::At))
            .map_err(|_| Error(text.into()))
    }
}

fn expiry(object: &Value) -> Option<Timestamp> {
    if object.is_terminating() {
        return None;
    }
    match object.labels()[TTL_LABEL].text().parse().ok()? {
        Ttl::After(lifetime) => creation_time(object)?.checked_add(lifetime).ok(),
        Ttl::At(time) => Some(time),
    }
}

/// Now and then finds out anew which resources the role may delete, and watches those for the label.
pub(super) async fn run(cx: &Context) {
    let everything = TypePattern::new("*", "*", TypeName::Kind(Wildcard::any()), "");
    let mut watched: BTreeMap<ApiType, AbortOnDropHandle<()>> = BTreeMap::new();
    loop {
        if let Ok(types) = cx.api.types(&everything).await.inspect_err(log) {
            let asked = stream::iter(types).map(|served| async { (may_expire(cx, &served).await, served) });
            let answers: Vec<_> = asked.buffer_unordered(CONCURRENT_CALLS).collect().await;
            let mut before = std::mem::take(&mut watched);
            for (allowed, served) in answers {
                if allowed.unwrap_or_else(|_| before.contains_key(&served)) {
                    let start = || AbortOnDropHandle::new(tokio::spawn(expire_all(cx.clone(), served.clone())));
                    watched.insert(served.clone(), before.remove(&served).unwrap_or_else(start));
                }
            }
            for served in before.keys() {
                cx.notify(Notice::Expiring {
                    resource: &served.gvr(),
                    searched: false,
                });
            }
        }
        tokio::time::sleep(cx.options.ttl_interval).await;
    }
}

async fn may_expire(cx: &Context, served: &ApiType) -> Result<bool, pintle_cluster::Error> {
    let client = cx.api.cluster.client();
    Ok(client.can("delete", served, "", "").await? && client.can("list", served, "", "").await?)
}

async fn expire_all(cx: Context, served: ApiType) {
    cx.notify(Notice::Expiring {
        resource: &served.gvr(),
        searched: true,
    });
    let expiries = Mutex::new(BTreeMap::<Id, Timestamp>::new());
    let changed = Notify::new();
    let tracker = cx.trackers.track(ACTOR);
    let follow = async {
        let selection = Selection {
            labels: TTL_LABEL.into(),
            metadata_only: true,
            ..Selection::new(served.gvk(), "")
        };
        let polling = polling_every(cx.options.ttl_interval);
        let mut events = persist(|| cx.api.watch(&selection, polling.clone()), log).await;
        while let Some(event) = events.next().await {
            let (object, due) = match event {
                Event::Applied(object) => (Id::of(&object), expiry(&object)),
                Event::Deleted(object) => (Id::of(&object), None),
                _ => continue,
            };
            if due.is_none_or(|due| due > cx.api.now()) {
                tracker.set(&Arc::new(object.clone()), Vec::new(), Vec::new());
            }
            match due {
                Some(due) => expiries.lock().insert(object, due),
                None => expiries.lock().remove(&object),
            };
            changed.notify_one();
        }
    };
    let expire = async |id: Id| {
        let key = Arc::new(id.clone());
        let Err(error) = expire(&cx, &id).await else {
            return tracker.set(&key, Vec::new(), Vec::new());
        };
        tracker.set(&key, Vec::new(), vec![Problem::of(Arc::clone(&key), &error)]);
        let mut delay = Duration::ZERO;
        if error != crate::Error::Paused {
            tracing::warn!(object = %id, %error, "cannot delete an object whose TTL has run out");
            delay = cx.options.ttl_interval.max(error.retry_after());
        }
        expiries
            .lock()
            .entry(id)
            .or_insert(cx.api.now().checked_add(delay).unwrap_or(Timestamp::MAX));
    };
    let delete_expired = async {
        loop {
            let now = cx.api.now();
            let due: Vec<_> = expiries
                .lock()
                .extract_if(.., |_, due| *due <= now)
                .map(|(id, _)| expire(id))
                .collect();
            stream::iter(due)
                .buffer_unordered(CONCURRENT_CALLS)
                .collect::<()>()
                .await;
            cx.pauses().resumed(&ACTOR).await;
            let next = expiries.lock().values().min().copied().unwrap_or(Timestamp::MAX);
            tokio::select! {
                biased;
                // Changes are taken together, since each look goes through all objects.
                () = changed.notified() => tokio::time::sleep(Duration::from_millis(100)).await,
                () = cx.api.sleep_until(next) => {}
            }
        }
    };
    futures::join!(delete_expired, follow);
}

/// An object that has been given more time, or changes meanwhile, is left for the watch to show again.
async fn expire(cx: &Context, id: &Id) -> Result<(), crate::Error> {
    let selection = Selection {
        metadata_only: true,
        ..Selection::of(id)
    };
    let object = delete::read_by_list(&cx.api, &selection).await?;
    let Some(object) = object.filter(|object| expiry(object).is_some_and(|due| due <= cx.api.now())) else {
        return Ok(());
    };
    let propagation = object.annotations()[PROPAGATION]
        .as_str()
        .filter(|it| ["Foreground", "Background", "Orphan"].contains(it));
    let reason = format!("{TTL_LABEL}={} has run out", object.labels()[TTL_LABEL].text()).into();
    let attribution = Attribution {
        reason,
        ..Attribution::new(ACTOR)
    };
    let proof = Proof::by_label(&object, attribution);
    let deleted = delete::delete(cx, proof, propagation).await;
    if deleted == Ok(false) || deleted.as_ref().is_err_and(crate::Error::is_race) {
        return Ok(());
    }
    if deleted != Err(crate::Error::Paused) {
        cx.notify(Notice::Deleted {
            policy: None,
            object: &object,
            propagation,
            error: deleted.as_ref().err(),
        });
    }
    deleted.map(drop)
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn reads_durations_and_times() {
        let due = |ttl: &str| {
            let object = json!({"metadata": {"creationTimestamp": "2026-03-01T10:00:00Z", "labels": {TTL_LABEL: ttl}}});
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
