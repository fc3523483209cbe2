//! Turns what the trackers hold into policies' status, the role's ConfigMap, metrics and events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use pintle_value::{Str, Value};
use tokio::time::{Instant, sleep};

use super::summary::Snapshot;
use super::{Details, Health, PREFIX, State, Summary, details};
use crate::retry::{Retry, log};
use crate::{Actor, Context, Controller, Error, Id, Notice};

/// How long changes are gathered.
const PERIOD: Duration = Duration::from_secs(1);
/// While only the counts change and the state does not, they are written this often.
const PROGRESS_PERIOD: Duration = Duration::from_secs(3);
/// How often the age of stuck work is brought up to date.
const IDLE_PERIOD: Duration = Duration::from_secs(15);
/// The API server keeps an event for an hour.
const EVENT_RENEWAL: Duration = Duration::from_secs(45 * 60);
/// The most events in one period, so that they do not crowd other events out of the queue.
const MAX_EVENTS: usize = 50;
const CONCURRENT_WRITES: usize = 4;

struct Reporter<'a> {
    cx: &'a Context,
    /// Each actor's last summary, and when it was made.
    shown: BTreeMap<Actor, (Summary, Instant)>,
    /// The cause that each object's last event gave, and when.
    events: BTreeMap<(Actor, Arc<Id>), (Str, Instant)>,
    details: Details,
    /// The ConfigMap as it is stored, once it has been read.
    stored: Option<Value>,
    has_read_releases: bool,
}

/// Reports whenever a tracker, the configuration or a policy changes. Never returns.
pub(crate) async fn run_reporter(cx: &Context) {
    if cx.options.is_rehearsal {
        return std::future::pending().await;
    }
    let mut reporter = Reporter {
        cx,
        shown: BTreeMap::new(),
        events: BTreeMap::new(),
        details: Details::default(),
        stored: None,
        has_read_releases: false,
    };
    let mut config = cx.api.cluster.subscribe_config();
    let mut policies = cx.api.cluster.policies().subscribe();
    let mut retry = Retry::default();
    loop {
        sleep(PERIOD).await;
        cx.trackers.changed.notified().now_or_never();
        let next = match reporter.report().await {
            Ok(next) => {
                retry = Retry::default();
                next
            }
            Err(error) => {
                if retry.is_new(&error) && !error.is_race() {
                    log(&error);
                }
                retry.delay(&error)
            }
        };
        tokio::select! {
            biased;
            () = cx.trackers.changed.notified() => {}
            _ = config.changed() => {}
            _ = policies.changed() => {}
            () = sleep(next) => {}
        }
    }
}

impl Reporter<'_> {
    /// Gives the time after which to report again, even if nothing has changed.
    async fn report(&mut self) -> Result<Duration, Error> {
        let snapshots = self.cx.trackers.snapshot();
        let is_behind = self.summarize(&snapshots);
        let has_more_events = self.emit_events(&snapshots);
        // The details are written first, so that whoever sees a cause in a policy's status can find its objects.
        let stored = self.store_details(&snapshots).await;
        stored.and(self.update_policies().await)?;
        Ok(
            if is_behind || has_more_events || snapshots.values().any(Snapshot::is_in_progress) {
                Duration::ZERO
            } else if snapshots.values().any(|snapshot| !snapshot.problems.is_empty()) {
                IDLE_PERIOD
            } else {
                EVENT_RENEWAL
            },
        )
    }

    /// Updates `shown` and the metrics. Says whether a summary was held back because only its counts changed.
    fn summarize(&mut self, snapshots: &BTreeMap<Actor, Snapshot>) -> bool {
        for (actor, _) in self.shown.extract_if(.., |actor, _| !snapshots.contains_key(actor)) {
            self.cx.notify(Notice::Status {
                actor: &actor,
                summary: None,
                oldest: Duration::ZERO,
            });
        }
        let mut is_behind = false;
        for (actor, snapshot) in snapshots {
            let summary = snapshot.summary(self.cx.pauses().is_paused(actor));
            self.cx.notify(Notice::Status {
                actor,
                summary: Some(&summary),
                oldest: snapshot.oldest,
            });
            let has_same_state = |shown: &Summary| {
                shown.state == summary.state && shown.observed_generation == summary.observed_generation
            };
            match self.shown.get(actor) {
                Some((shown, _)) if *shown == summary => {}
                Some((shown, at)) if has_same_state(shown) && at.elapsed() < PROGRESS_PERIOD => is_behind = true,
                _ => _ = self.shown.insert(actor.clone(), (summary, Instant::now())),
            }
        }
        is_behind
    }

    /// Gives each failing object an event in its own namespace. Says whether some must wait for the next period.
    fn emit_events(&mut self, snapshots: &BTreeMap<Actor, Snapshot>) -> bool {
        self.events.retain(|(actor, object), (cause, at)| {
            let problem = snapshots.get(actor).and_then(|snapshot| snapshot.problems.get(object));
            at.elapsed() < EVENT_RENEWAL && problem.is_some_and(|problem| problem.cause == *cause)
        });
        let mut room = MAX_EVENTS;
        for (actor, snapshot) in snapshots {
            for problem in snapshot
                .problems
                .values()
                .filter(|problem| problem.state != State::Pending)
            {
                let key = (actor.clone(), Arc::clone(&problem.object));
                if self.events.contains_key(&key) {
                    continue;
                }
                if room == 0 {
                    return true;
                }
                room -= 1;
                self.cx.notify(Notice::Problem { actor, problem });
                self.events.insert(key, (problem.cause.clone(), Instant::now()));
            }
        }
        false
    }

    async fn update_policies(&self) -> Result<(), Error> {
        let policies = self.cx.api.cluster.policies().current();
        let is_cleanup = self.cx.api.role == crate::cleanup::ROLE;
        let mut writes = Vec::new();
        for policy in policies
            .policies()
            .iter()
            .filter(|policy| policy.id.kind.deletes() == is_cleanup)
        {
            let summary = self.shown.get(&Actor::from(&policy.id)).map(|(summary, _)| summary);
            writes.push(super::policy::update(self.cx, policy, summary));
        }
        let written: Vec<_> = stream::iter(writes).buffered(CONCURRENT_WRITES).collect().await;
        written.into_iter().collect()
    }

    async fn store_details(&mut self, snapshots: &BTreeMap<Actor, Snapshot>) -> Result<(), Error> {
        let Context {
            api, options, trackers, ..
        } = self.cx;
        let id = Id::new("v1", "ConfigMap", &options.namespace, &format!("{PREFIX}{}", api.role));
        let mut stored = match self.stored.take() {
            Some(stored) => stored,
            None => api.get(&id).await?.unwrap_or_else(|| id.object()),
        };
        if !std::mem::replace(&mut self.has_read_releases, true) {
            self.details = Details::read(&stored).unwrap_or_default();
        }
        let released = std::mem::take(&mut *trackers.released.lock());
        for action in &released {
            self.details.add_release(action);
        }
        self.details.prune_releases(api.now(), |object| {
            snapshots.values().any(|it| it.wanted.contains(object))
        });
        let summaries = self
            .shown
            .iter()
            .filter(|(actor, (summary, _))| has_details(actor, summary));
        self.details.summaries = summaries
            .map(|(actor, (summary, _))| (actor.clone(), summary.clone()))
            .collect();

        let text = self.details.text();
        let is_needless = stored.uid().is_empty() && self.details == Details::default();
        if !is_needless && stored["data"][details::KEY].text() != text {
            stored.set(&["data", details::KEY], text);
            stored = api.put(&stored).await?;
        }
        self.stored = Some(stored);
        Ok(())
    }
}

fn has_details(actor: &Actor, summary: &Summary) -> bool {
    match actor {
        Actor::Policy(_) => summary.causes.iter().any(|cause| !cause.objects.names.is_empty()),
        Actor::Controller(Controller::Ttl) => summary.wanted > 0 || summary.state == Health::Pending,
        // These are off by default. Their entry tells `pintle status` that they run.
        Actor::Controller(Controller::Reload | Controller::Reflect) => true,
    }
}

/// Removes the metrics, which would go stale in a replica that no longer leads.
impl Drop for Reporter<'_> {
    fn drop(&mut self) {
        self.summarize(&BTreeMap::new());
    }
}
