//! Finds the objects that were mutated before the API server had named them, as with `generateName`.
//!
//! Nothing in such a request identifies its object. It is taken to be one that is stored a moment later with the same
//! `generateName` and owners, and with the labels that it had. Several may be, as when a controller makes them from one
//! template, and then all get the results.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use pintle_cluster::watch::{Event, watch};
use pintle_cluster::{Client, Query};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, format_str};
use tokio::time::{Instant, timeout_at};

use crate::options::REMEDY;
use crate::report::Subject;
use crate::result::Results;

/// The most requests of one type whose objects are looked for at once.
const CAPACITY: usize = 2_000;
/// How far a creation time may be before its request, since it is in whole seconds and by another clock,
const EARLY: SignedDuration = SignedDuration::from_secs(2);
/// and how far after it.
const LATE: SignedDuration = SignedDuration::from_secs(5);
/// How long the watch has to show the object.
const WAIT: Duration = Duration::from_secs(35);
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
/// How long a type is watched after its last request, since starting again costs a list.
const IDLE: Duration = Duration::from_secs(3600);

/// Called once for each object that is found. It must not block.
type Found = Box<dyn Fn(&ApiType, Subject, Results) + Send + Sync>;

/// Watches the metadata of each type for which it has lately been given results.
pub(crate) struct Unnamed {
    client: Client,
    found: Found,
    types: Mutex<HashMap<ApiType, Awaited>>,
}

struct Awaited {
    /// By namespace and `generateName`.
    families: HashMap<[Str; 2], Family>,
    count: usize,
    used: Instant,
    /// Why the type cannot be listed.
    failure: Option<Str>,
}

/// Why results are not kept.
#[derive(Debug)]
pub(crate) enum Refusal {
    Full,
    /// The type cannot be listed, as this message tells.
    Unlisted(Str),
}

#[derive(Default)]
struct Family {
    /// The oldest first.
    requests: Vec<Expected>,
    /// The UIDs that have had their results.
    seen: HashSet<Str>,
}

struct Expected {
    at: Timestamp,
    labels: Value,
    owners: Value,
    results: Results,
}

impl Unnamed {
    pub(crate) fn new(client: &Client, found: Found) -> Arc<Self> {
        Arc::new(Self {
            client: client.clone(),
            found,
            types: Mutex::default(),
        })
    }

    /// `object` is as the mutations left it.
    pub(crate) fn expect(
        self: &Arc<Self>,
        api: &ApiType,
        namespace: &str,
        object: &Value,
        results: &Results,
    ) -> Result<(), Refusal> {
        let mut types = self.types.lock();
        let awaited = types.entry(api.clone()).or_insert_with(|| {
            tokio::spawn(Arc::clone(self).follow(api.clone()));
            Awaited::new()
        });
        awaited.add(namespace, object, results, Timestamp::now())
    }

    fn note(&self, api: &ApiType, failure: Option<Str>) {
        if let Some(awaited) = self.types.lock().get_mut(api) {
            awaited.failure = failure;
        }
    }

    async fn follow(self: Arc<Self>, api: ApiType) {
        let mut events = watch(&self.client, &api, "", Query::default().metadata());
        loop {
            let sweep = Instant::now() + SWEEP_PERIOD;
            while Instant::now() < sweep
                && let Ok(Some(event)) = timeout_at(sweep, events.next()).await
            {
                match event {
                    Event::Applied(object) => {
                        let results = self
                            .types
                            .lock()
                            .get_mut(&api)
                            .and_then(|awaited| awaited.claim(&object));
                        results
                            .into_iter()
                            .for_each(|results| (self.found)(&api, Subject::of(&api, &object), results));
                    }
                    Event::Failed(error) if error.is_forbidden() => {
                        let message = format_str!("cannot report on {api} made with generateName: {error}{REMEDY}");
                        self.note(&api, Some(message));
                    }
                    Event::Failed(error) => tracing::debug!(%api, %error, "cannot look for objects that were mutated"),
                    Event::Synced => self.note(&api, None),
                    Event::Deleted(_) | Event::Current(_) | Event::Lagging => {}
                }
            }
            let mut types = self.types.lock();
            match types.get_mut(&api).filter(|awaited| awaited.used.elapsed() < IDLE) {
                Some(awaited) => awaited.forget(Timestamp::now() - WAIT),
                None => return drop(types.remove(&api)),
            }
        }
    }
}

impl Awaited {
    fn new() -> Self {
        Self {
            families: HashMap::new(),
            count: 0,
            used: Instant::now(),
            failure: None,
        }
    }

    fn add(&mut self, namespace: &str, object: &Value, results: &Results, at: Timestamp) -> Result<(), Refusal> {
        self.used = Instant::now();
        if let Some(message) = &self.failure {
            return Err(Refusal::Unlisted(message.clone()));
        }
        if self.count >= CAPACITY {
            return Err(Refusal::Full);
        }
        let (labels, owners, results) = (object.labels().clone(), owners(object), results.clone());
        self.families
            .entry(family(namespace, object))
            .or_default()
            .requests
            .push(Expected {
                at,
                labels,
                owners,
                results,
            });
        self.count += 1;
        Ok(())
    }

    /// The results for a stored object, the first time that it is shown. For each rule, the latest request's count.
    fn claim(&mut self, object: &Value) -> Option<Results> {
        let family = self
            .families
            .get_mut(&family(object.namespace(), object))
            .filter(|it| !it.seen.contains(object.uid()))?;
        let (created, owners) = (created(object)?, owners(object));
        let mut results = Results::new();
        for request in family
            .requests
            .iter()
            .rev()
            .filter(|request| request.fits(object, created, &owners))
        {
            for (key, ours) in &request.results {
                results.entry(key.clone()).or_insert_with(|| ours.clone());
            }
        }
        (!results.is_empty() && family.seen.insert(object.uid().into())).then_some(results)
    }

    fn forget(&mut self, before: Timestamp) {
        self.families.retain(|_, family| {
            family.requests.retain(|request| request.at >= before);
            // An object that is forgotten too early costs only a read of its report.
            if family.seen.len() > 2 * CAPACITY {
                family.seen.clear();
            }
            !family.requests.is_empty()
        });
        self.count = self.families.values().map(|family| family.requests.len()).sum();
    }
}

impl Expected {
    fn fits(&self, object: &Value, created: Timestamp, owners: &Value) -> bool {
        (-EARLY..=LATE).contains(&created.duration_since(self.at))
            && self.owners == *owners
            && self
                .labels
                .entries()
                .all(|(key, value)| object.labels()[key.as_str()] == *value)
    }
}

pub(crate) fn created(object: &Value) -> Option<Timestamp> {
    object["metadata"]["creationTimestamp"].text().parse().ok()
}

fn family(namespace: &str, object: &Value) -> [Str; 2] {
    [namespace, object["metadata"]["generateName"].text()].map(Str::new)
}

fn owners(object: &Value) -> Value {
    Value::array(
        object["metadata"]["ownerReferences"]
            .items()
            .iter()
            .map(|owner| &owner["uid"]),
    )
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;
    use crate::result;

    fn pod(uid: &str, second: u8) -> Value {
        json!({"metadata": {
            "namespace": "shop", "generateName": "web-", "uid": uid, "labels": {"app": "web"},
            "ownerReferences": [{"uid": "set"}], "creationTimestamp": format!("2026-01-01T00:00:{second}Z"),
        }})
    }

    fn results(policy: &str) -> Results {
        result::stored(&json!({"results": [{"policy": policy}]}))
    }

    #[test]
    fn results_go_once_to_each_object_that_fits_their_request() {
        let (mut awaited, at) = (Awaited::new(), created(&pod("", 20)).unwrap());
        awaited.add("shop", &pod("", 20), &results("first"), at).unwrap();
        awaited.add("shop", &pod("", 20), &results("second"), at).unwrap();
        let mut claim = |object: Value| awaited.claim(&object).map(|results| results.len());
        assert_eq!(
            [pod("a", 20), pod("a", 20), pod("b", 21)].map(&mut claim),
            [Some(2), None, Some(2)]
        );
        assert_eq!([pod("earlier", 17), pod("later", 26)].map(&mut claim), [None, None]);
        for (key, value, fits) in [
            ("labels", json!({"app": "web", "added": "later"}), true),
            ("labels", json!({"app": "db"}), false),
            ("ownerReferences", json!([{"uid": "other"}]), false),
            ("generateName", json!("db-"), false),
            ("namespace", json!("other"), false),
        ] {
            let mut other = pod(&value.to_string(), 20);
            other.set(&["metadata", key], value);
            assert_eq!(claim(other).is_some(), fits, "{key}");
        }
    }

    #[test]
    fn room_returns_as_requests_are_forgotten() {
        let (mut awaited, at) = (Awaited::new(), Timestamp::UNIX_EPOCH);
        let taken = (0..=CAPACITY).filter(|_| awaited.add("shop", &pod("", 20), &results("p"), at).is_ok());
        assert_eq!(taken.count(), CAPACITY);
        awaited.forget(at + WAIT);
        assert!(awaited.families.is_empty() && awaited.add("shop", &pod("", 20), &results("p"), at).is_ok());
    }
}
