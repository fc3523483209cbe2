//! Kubernetes events in Kyverno's wording, through one bounded queue.

mod outcomes;

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use pintle_api::meta::ResourceRef;
use pintle_engine::Outcome;
use pintle_value::{Str, Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::metrics::{Metrics, names};
use crate::throttle::Throttle;
use crate::{Client, types};

/// The API server's limit on an event's message.
const MAX_MESSAGE_BYTES: usize = 1024;
/// A scan can find a violation in every object of a cluster. Reports hold them all, so the events are a sample.
const SCAN_VIOLATIONS_AT_ONCE: u32 = 100;
const SCAN_VIOLATIONS_A_SECOND: f64 = 2.0;

macro_rules! string_enums {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant,)* }

        impl $name {
            fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    )*};
}

string_enums! {
    /// The controller that an event comes from.
    Source {
        Admission = "kyverno-admission",
        Scan = "kyverno-scan",
        Generate = "kyverno-generate",
        MutateExisting = "kyverno-mutate",
        Cleanup = "kyverno-cleanup",
        PolicyGenerator = "kyverno-admissionpolicy-generator",
    }
    /// Violations, errors and failures are events of the type `Warning`.
    Reason {
        PolicyViolation = "PolicyViolation",
        PolicyApplied = "PolicyApplied",
        PolicyError = "PolicyError",
        PolicySkipped = "PolicySkipped",
        Restarted = "Restarted",
        Reloaded = "Reloaded",
        ReloadFail = "ReloadFail",
        RolloutHalted = "RolloutHalted",
        Deleted = "Deleted",
        TookOver = "TookOver",
        Repaired = "Repaired",
        FanOut = "FanOut",
        SyncFailed = "SyncFailed",
    }
    /// What became of the resource.
    Action {
        Blocked = "Resource Blocked",
        Passed = "Resource Passed",
        Generated = "Resource Generated",
        Mutated = "Resource Mutated",
        CleanedUp = "Resource Cleaned Up",
        None = "None",
    }
}

/// Names the object that an event is about.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference(pub ResourceRef);

impl Reference {
    pub fn of(object: &Value) -> Self {
        let [api_version, kind, namespace, name, uid] = [
            object.api_version(),
            object.kind(),
            object.namespace(),
            object.name(),
            object.uid(),
        ]
        .map(Str::new);
        Self(ResourceRef {
            api_version,
            kind,
            namespace,
            name,
            uid,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub source: Source,
    pub reason: Reason,
    pub action: Action,
    pub regarding: Reference,
    pub related: Option<Reference>,
    /// Cut to the API server's limit. It must not hold a Secret's data.
    pub message: String,
}

impl Event {
    /// The `events.k8s.io/v1` object, as written by the replica `instance`.
    fn object(&self, instance: &str, now: Timestamp) -> Value {
        let ResourceRef { namespace, name, .. } = &self.regarding.0;
        // An event's name must be a DNS name, and the name of an object such as a ClusterRole need not be one.
        let stem = name.chars().take(200).map(|it| {
            if it.is_ascii_alphanumeric() {
                it.to_ascii_lowercase()
            } else {
                '-'
            }
        });
        let name = format!(
            "{}.{:x}",
            stem.collect::<String>().trim_matches('-'),
            now.as_nanosecond()
        );
        let is_warning = matches!(
            self.reason,
            Reason::PolicyViolation
                | Reason::PolicyError
                | Reason::SyncFailed
                | Reason::ReloadFail
                | Reason::RolloutHalted
        );
        let instance: String = format!("{}-{instance}", self.source.as_str())
            .chars()
            .take(128)
            .collect();
        json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {
                "name": name.trim_start_matches('.'),
                "namespace": if namespace.is_empty() { "default" } else { namespace },
            },
            "eventTime": format!("{now:.6}"),
            "reportingController": self.source.as_str(),
            "reportingInstance": instance,
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": self.reason.as_str(),
            "action": self.action.as_str(),
            "regarding": self.regarding.0,
            "related": self.related.as_ref().map(|related| &related.0),
            "note": self.message,
        })
    }
}

/// Which events are wanted.
#[derive(Clone, Debug, Default)]
struct EventFilter {
    /// Reasons, as `--omitEvents` gives them.
    omitted: Vec<Str>,
    /// Whether `PolicyApplied` is wanted at all.
    successes: bool,
    /// The actions for which it is; all of them if empty.
    success_actions: Vec<Str>,
}

impl EventFilter {
    fn wants(&self, reason: Reason, action: Action) -> bool {
        let listed = || self.success_actions.is_empty() || self.success_actions.iter().any(|it| it == action.as_str());
        (reason != Reason::PolicyApplied || self.successes && listed())
            && !self.omitted.iter().any(|omitted| omitted == reason.as_str())
    }
}

fn list(text: &str) -> Vec<Str> {
    text.split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .map(Str::new)
        .collect()
}

/// The sending end of the queue. It never waits: an event that finds the queue full is counted and lost.
#[derive(Clone, Debug)]
pub struct Events {
    queue: mpsc::Sender<Event>,
    filter: Arc<ArcSwap<EventFilter>>,
    scan_violations: Arc<Option<Throttle>>,
    metrics: Metrics,
}

/// The events that are yet to be written.
pub struct Queue {
    receiver: mpsc::Receiver<Event>,
    metrics: Metrics,
}

impl Events {
    pub fn new(capacity: usize, metrics: Metrics) -> (Self, Queue) {
        let (queue, receiver) = mpsc::channel(capacity.max(1));
        let scan_violations = Throttle::new(SCAN_VIOLATIONS_A_SECOND, SCAN_VIOLATIONS_AT_ONCE).into();
        let events = Self {
            queue,
            filter: Arc::default(),
            scan_violations,
            metrics: metrics.clone(),
        };
        (events, Queue { receiver, metrics })
    }

    /// Emits events for the failures, exceptions and successes on `resource`, which was `blocked` or not. If all passed
    /// and successes are not wanted, this builds nothing.
    pub fn outcomes(&self, source: Source, resource: &Value, outcomes: &[Outcome], blocked: bool) {
        outcomes::emit(self, source, resource, outcomes, blocked);
    }

    /// Leaves out the events with these comma-separated reasons.
    pub fn omit(&self, reasons: &str) {
        self.filter.rcu(|filter| EventFilter {
            omitted: list(reasons),
            ..EventFilter::clone(filter)
        });
    }

    /// Applies the `data` of the main ConfigMap.
    pub(crate) fn configure(&self, data: &Value) {
        self.filter.rcu(|filter| EventFilter {
            omitted: filter.omitted.clone(),
            successes: data["generateSuccessEvents"].text().trim().eq_ignore_ascii_case("true"),
            success_actions: list(data["successEventActions"].text()),
        });
    }

    pub fn emit(&self, mut event: Event) {
        if !self.filter.load().wants(event.reason, event.action) || event.regarding.0.name.is_empty() {
            return;
        }
        if event.message.len() > MAX_MESSAGE_BYTES {
            event
                .message
                .truncate(event.message.floor_char_boundary(MAX_MESSAGE_BYTES - "...".len()));
            event.message.push_str("...");
            event.message.shrink_to_fit();
        }
        let is_over_rate = (event.source, event.reason) == (Source::Scan, Reason::PolicyViolation)
            && self.scan_violations.iter().any(|throttle| !throttle.allows());
        if is_over_rate || self.queue.try_send(event).is_err() {
            self.metrics.add(&names::EVENTS_DROPPED, &[], 1);
        }
    }
}

impl Queue {
    /// Writes events in the name of the replica `instance`, at the pace of the client's rate limit. After `stop` it
    /// takes no more, and returns when the queue is empty.
    pub async fn write(mut self, client: Client, instance: String, stop: CancellationToken) {
        loop {
            let next = stop.run_until_cancelled(self.receiver.recv()).await;
            let Some(event) = next.unwrap_or_else(|| self.receiver.try_recv().ok()) else {
                return;
            };
            let Event {
                reason,
                regarding: Reference(regarding),
                message,
                ..
            } = &event;
            tracing::debug!(reason = reason.as_str(), kind = %regarding.kind, name = %regarding.name, "{message}");
            if let Err(error) = client
                .create(&types::events(), &event.object(&instance, Timestamp::now()))
                .await
            {
                tracing::debug!(%error, "cannot write an event");
                self.metrics.add(&names::EVENTS_DROPPED, &[], 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(reason: Reason, action: Action, message: &str) -> Event {
        let regarding = Reference::of(&json!({ "kind": "ClusterRole", "metadata": { "name": "system:Viewer" } }));
        Event {
            source: Source::Admission,
            reason,
            action,
            regarding,
            related: None,
            message: message.into(),
        }
    }

    #[tokio::test]
    async fn a_full_queue_drops_and_counts() {
        let metrics = Metrics::default();
        let (events, mut queue) = Events::new(1, metrics.clone());
        for _ in 0..3 {
            events.emit(event(Reason::PolicyError, Action::None, &"é".repeat(600)));
        }
        assert!(metrics.render().ends_with("} 2\n"));
        let written = queue.receiver.recv().await.unwrap().object("pod", Timestamp::now());
        assert_eq!(written["note"].text(), "é".repeat(510) + "...");
        assert!(written.name().starts_with("system-viewer.") && written.namespace() == "default");
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_tells_of_a_bounded_number_of_violations_and_crowds_out_nothing() {
        let (events, queue) = Events::new(1000, Metrics::DISABLED);
        let found = |reason| Event {
            source: Source::Scan,
            ..event(reason, Action::Passed, "")
        };
        let flood = || (0..5000).for_each(|_| events.emit(found(Reason::PolicyViolation)));
        flood();
        assert_eq!(queue.receiver.len(), 100);
        tokio::time::advance(std::time::Duration::from_secs(10)).await;
        flood();
        events.emit(found(Reason::PolicyError));
        events.emit(event(Reason::PolicyViolation, Action::Blocked, ""));
        assert_eq!(queue.receiver.len(), 122);
    }

    #[test]
    fn successes_are_written_only_for_the_actions_asked_for() {
        let filter = EventFilter {
            omitted: vec!["PolicySkipped".into()],
            successes: true,
            success_actions: vec!["Resource Mutated".into()],
        };
        assert!(
            filter.wants(Reason::PolicyApplied, Action::Mutated) && filter.wants(Reason::PolicyError, Action::None)
        );
        assert!(
            !filter.wants(Reason::PolicyApplied, Action::Passed)
                && !filter.wants(Reason::PolicySkipped, Action::Passed)
        );
        assert!(!EventFilter::default().wants(Reason::PolicyApplied, Action::Mutated));
    }
}
