//! Results that no scan can reproduce, written by the replica that produced them.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use pintle_cluster::Cluster;
use pintle_cluster::events::{Action, Event, Events, Reason, Reference, Source};
use pintle_engine::{Effect, Outcome, Request, Status};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Entry, Phase};
use pintle_value::{Str, Value};
use tokio::time::Instant;

use crate::Options;
use crate::options::{covers, is_reportable};
use crate::queue::Queue;
use crate::report::Subject;
use crate::result::{self, Key, Results};
use crate::unnamed::{Refusal, Unnamed, created};
use crate::writer::{PATIENCE, Writer, weight};

/// The API server gives up on a write after 34 s, so one that has not landed by then never will.
const CONFIRMATION_TIME: Duration = Duration::from_secs(35);
const FLUSH_TIME: Duration = Duration::from_secs(2);
/// How far the API server's clock may be behind ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// Takes results without ever waiting. Those that find its queue full are counted and lost.
#[derive(Clone)]
pub struct Reporter {
    options: Arc<Options>,
    outbox: Outbox,
    unnamed: Arc<Unnamed>,
    events: Events,
}

#[derive(Clone)]
struct Outbox {
    writer: Writer,
    /// By kind, namespace and name.
    queue: Arc<Queue<[Str; 3]>>,
}

impl Reporter {
    /// `cluster` is the reports role's.
    pub fn new(cluster: &Cluster, options: Options) -> Self {
        let writer = Writer::new(cluster.client(), options.format, cluster.metrics());
        let outbox = Outbox {
            writer,
            queue: Queue::new(options.capacity),
        };
        let named = outbox.clone();
        let found = move |api: &ApiType, subject, results| named.send(api, subject, results, Landing::Stored);
        let unnamed = Unnamed::new(cluster.client(), Box::new(found));
        Self {
            options: Arc::new(options),
            outbox,
            unnamed,
            events: cluster.events().clone(),
        }
    }

    /// Reports on a request that was allowed, once it is seen to have been stored. `evaluated` are the rules that were
    /// tried: one that no longer matches loses its earlier result.
    pub fn admitted(&self, request: &Request, evaluated: &[&Entry], outcomes: &[Outcome]) {
        if !self.options.admission || !has_report(request) {
            return;
        }
        let (api, operation, mut results) = (request.api(), request.operation(), Results::new());
        for entry in evaluated {
            let Entry { policy, rule, .. } = entry;
            let is_scanned = self.options.scans(policy, rule) && covers(entry, api, Operation::Create);
            if is_scanned || !self.options.reports(policy, rule) {
                continue;
            }
            if operation == Operation::Update && rule.action.enforcement().is_some() && covers(entry, api, operation) {
                results.entry(Key::of(policy, rule)).or_default();
            }
            self.collect(
                outcomes.iter().filter(|outcome| Arc::ptr_eq(&outcome.rule, rule)),
                &mut results,
            );
        }
        if !request.object().name().is_empty() {
            return self.submit(request, results, Landing::of(request));
        }
        let patched = outcomes.iter().rev().find_map(|outcome| match &outcome.verdict.effect {
            Effect::Patched(object) => Some(object),
            _ => None,
        });
        let Some(first) = outcomes.first().filter(|_| weight(&results) > 0) else {
            return;
        };
        match self
            .unnamed
            .expect(api, request.namespace(), patched.unwrap_or(request.object()), &results)
        {
            Ok(()) => {}
            Err(Refusal::Full) => self.outbox.writer.dropped("queue_full", &results),
            Err(Refusal::Unlisted(message)) => {
                self.outbox.writer.dropped("refused", &results);
                let (regarding, message) = (Reference::of(&first.policy.source), message.into());
                let (source, reason, action) = (Source::Admission, Reason::PolicyError, Action::None);
                self.events.emit(Event {
                    source,
                    reason,
                    action,
                    regarding,
                    related: None,
                    message,
                });
            }
        }
    }

    /// Reports background work under its trigger, and a MutatingPolicy's also under each target.
    pub fn processed(&self, request: &Request, outcomes: &[Outcome]) {
        // A policy without named rules has one result, which is the scan's if it has one.
        let is_scanned = |Outcome { policy, .. }: &Outcome| {
            !policy.id.kind.has_named_rules() && policy.rules.iter().any(|rule| self.options.scans(policy, rule))
        };
        let reported = outcomes
            .iter()
            .filter(|it| self.options.reports(&it.policy, &it.rule) && !is_scanned(it));
        for outcome in reported
            .clone()
            .filter(|outcome| !outcome.policy.id.kind.has_named_rules())
        {
            if let Effect::Target(target) = &outcome.verdict.effect
                && target.before.uid() != request.object().uid()
            {
                let stored = Request::existing(target.api.with_subresource(""), target.before.clone());
                self.report_stored(&stored, [outcome].into_iter());
            }
        }
        self.report_stored(request, reported);
    }

    fn report_stored<'a>(&self, request: &Request, outcomes: impl Iterator<Item = &'a Outcome>) {
        if has_report(request) && !request.object().name().is_empty() {
            let mut results = Results::new();
            self.collect(outcomes, &mut results);
            self.submit(request, results, Landing::Stored);
        }
    }

    /// Waits until what is queued has been written, but only briefly: some of it is about writes that never landed.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(FLUSH_TIME, self.outbox.queue.drained()).await;
    }

    fn collect<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome>, results: &mut Results) {
        for outcome in outcomes {
            // Finding nothing left to change must not erase the record of having changed it.
            let is_idle = outcome.status() == Status::Skip
                && outcome.verdict.exceptions.is_empty()
                && !matches!(outcome.rule.action.phase(), Phase::Validate | Phase::VerifyImages);
            if !is_idle {
                let wanted = self
                    .options
                    .statuses
                    .contains(&outcome.reported())
                    .then(|| result::render(outcome));
                results
                    .entry(Key::of(&outcome.policy, &outcome.rule))
                    .or_default()
                    .extend(wanted);
            }
        }
    }

    fn submit(&self, request: &Request, results: Results, landing: Landing) {
        if !results.is_empty() {
            let subject = Subject {
                namespace: request.namespace().into(),
                ..Subject::of(request.api(), request.object())
            };
            self.outbox.send(request.api(), subject, results, landing);
        }
    }
}

impl Outbox {
    fn send(&self, api: &ApiType, subject: Subject, results: Results, landing: Landing) {
        let (api, writer) = (api.clone(), self.writer.clone());
        let (key, results) = (
            [&subject.kind, &subject.namespace, &subject.name].map(Str::clone),
            Arc::new(results),
        );
        let (queued, submitted) = (Arc::clone(&results), Instant::now());
        let job = async move {
            let write = async {
                let subject = confirm(&writer, &api, subject, &landing, submitted + CONFIRMATION_TIME).await?;
                writer.write(&subject, &queued, false).await.ok()
            };
            if tokio::time::timeout_at(submitted + PATIENCE, write).await.is_err() {
                writer.dropped("timeout", &queued);
            }
        };
        if !self.queue.offer(key, weight(&results), job.boxed()) {
            self.writer.dropped("queue_full", &results);
        }
    }
}

fn has_report(request: &Request) -> bool {
    matches!(request.operation(), Operation::Create | Operation::Update)
        && !request.is_dry_run()
        && is_reportable(request.api())
}

/// How to tell that a write has been stored.
enum Landing {
    Stored,
    /// A create, in the mutating phase, before its object has a UID.
    CreatedSince(Timestamp),
    Created,
    UpdatedFrom(Str),
}

impl Landing {
    fn of(request: &Request) -> Self {
        match request.operation() {
            Operation::Update => Self::UpdatedFrom(request.old_object().resource_version().into()),
            _ if request.object().uid().is_empty() => Self::CreatedSince(Timestamp::now() - CLOCK_SKEW),
            _ => Self::Created,
        }
    }

    fn is_seen_in(&self, live: &Value, uid: &str) -> bool {
        match self {
            Self::Stored | Self::Created => live.uid() == uid,
            Self::CreatedSince(time) => created(live).is_some_and(|created| created >= *time),
            Self::UpdatedFrom(version) => live.resource_version() != version,
        }
    }
}

/// The subject as stored, or `None` if the write did not land or we may not look.
async fn confirm(
    writer: &Writer,
    api: &ApiType,
    subject: Subject,
    landing: &Landing,
    deadline: Instant,
) -> Option<Subject> {
    if matches!(landing, Landing::Stored) {
        return Some(subject);
    }
    let mut delay = Duration::from_millis(50);
    loop {
        tokio::time::sleep_until(deadline.min(Instant::now() + delay)).await;
        match writer
            .paced(writer.client.get(api, &subject.namespace, &subject.name))
            .await
        {
            Ok(Some(live)) if landing.is_seen_in(&live, &subject.uid) => return Some(Subject::of(api, &live)),
            Ok(_) if Instant::now() < deadline => delay *= 5,
            Err(error) if error.is_transient() => tokio::time::sleep(Duration::from_secs(5)).await,
            Ok(_) => return None,
            Err(error) => {
                tracing::debug!(%api, %error, "no report for an object that the reports role cannot read");
                return None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_refused_create_is_not_taken_for_the_object_that_has_its_name() {
        let old =
            json!({"metadata": {"uid": "1", "resourceVersion": "7", "creationTimestamp": "2026-01-01T00:00:00Z"}});
        let since = |time: &str| Landing::CreatedSince(time.parse().unwrap());
        assert!(!Landing::Created.is_seen_in(&old, "2") && !since("2026-01-02T00:00:00Z").is_seen_in(&old, ""));
        assert!(!Landing::UpdatedFrom("7".into()).is_seen_in(&old, "1"));
        assert!(
            since("2025-12-31T23:59:59Z").is_seen_in(&old, "")
                && Landing::UpdatedFrom("6".into()).is_seen_in(&old, "1")
        );
    }
}
