//! One turn of one trigger.

use std::sync::Arc;
use std::time::Duration;

use pintle_cluster::backoff::Backoff;
use pintle_policy::Phase;
use pintle_value::{Str, Value};
use tokio::time::Instant;

use super::barrier::{Hold, Mark};
use super::desired::{Basis, Candidate, Desired, Inputs, Trigger, desired};
use super::step::{Applied, Step};
use super::{Reconciler, SNAPSHOT_LIFE};
use crate::delete::{self, CurrentPolicy};
use crate::evaluate::Reach;
use crate::existing::is_excluded;
use crate::progress::Ticket;
use crate::queue::{Key, Priority};
use crate::retry::Retry;
use crate::status::Problem;
use crate::{Error, Id, Notice, Turn};

/// How often an object that is in conflict is looked at again: for at most ten triggers a second.
const CONFLICT_INTERVAL: Duration = Duration::from_secs(30);
const CONFLICT_INTERVAL_FOR_EACH_TRIGGER: Duration = Duration::from_millis(100);

/// What has been learnt about a trigger since its last turn, and who waits for the next.
#[derive(Default)]
pub(super) struct Work {
    /// The newest first.
    pub(super) admitted: Vec<Candidate>,
    pub(super) found: Vec<Candidate>,
    pub(super) discover: bool,
    /// The trigger as it was read at some time.
    pub(super) snapshot: Option<(Value, Instant)>,
    /// Whether the cache of Namespaces may be behind.
    pub(super) needs_read: bool,
    pub(super) depth: u8,
    /// Who wrote the trigger, if that is why it has a turn.
    pub(super) user: Str,
    /// What the turn found wrong with objects, and the sources that it missed.
    pub(super) problems: Vec<Problem>,
    pub(super) awaited: Vec<Id>,
    pub(super) tickets: Vec<Ticket>,
    pub(super) holds: Vec<Arc<Hold>>,
    retry: Option<Box<Retry>>,
    /// Since when something is to be given up, and how often to look whether it can be.
    waiting: Option<(Mark, Backoff)>,
}

impl Reconciler {
    /// Gives the time after which the trigger needs another.
    pub(super) async fn turn(self: &Arc<Self>, trigger: Key) -> Option<Duration> {
        let (cx, version) = (&self.shared.cx, self.version());
        let mut work = self.work.lock().remove(&trigger).unwrap_or_default();
        let result = self.reconcile(&trigger, &mut work).await;
        self.track(&trigger, &mut work, result.as_ref().err());
        if let Ok(Some(_)) = result {
            self.tracker.expect(&trigger);
        }
        let again = match result {
            Ok(again) => {
                cx.tell(Notice::Turn(Turn::Done));
                (work.retry, work.tickets) = Default::default();
                again
            }
            Err(error) => {
                let retry = work.retry.get_or_insert_default();
                if retry.is_new(&error) {
                    cx.report(&version.plan, Phase::Generate, Some(&trigger), &error);
                }
                let again = retry.after(&error);
                cx.tell(Notice::Turn(if again.is_some() {
                    Turn::Requeued
                } else {
                    Turn::Dropped
                }));
                work.tickets
                    .iter_mut()
                    .for_each(|ticket| ticket.fail(&error, again.is_none()));
                work.holds.retain(|_| error.is_transient());
                // Their events are tried again by themselves.
                work.admitted.clear();
                let later = self.unfinished_after(&error, &mut work);
                again.or(later)
            }
        };
        if again.is_some() {
            self.carry_over(&trigger, *work);
        }
        if version.plan.version() != self.version().plan.version() {
            self.queue.add(&trigger, Priority::Bulk);
        }
        again
    }

    /// When a failed turn must be followed by another, whether or not the failure itself is worth a retry.
    fn unfinished_after(&self, error: &Error, work: &mut Work) -> Option<Duration> {
        if let Some((_, pace)) = &mut work.waiting {
            return Some(pace.delay());
        }
        // An object in the way has none of our labels, so no watch shows that it has gone.
        let triggers = self.inventory.lock().len().try_into().unwrap_or(u32::MAX);
        let interval = CONFLICT_INTERVAL.max(CONFLICT_INTERVAL_FOR_EACH_TRIGGER.saturating_mul(triggers));
        matches!(error, Error::Conflict(_)).then_some(interval)
    }

    fn carry_over(&self, trigger: &Key, left: Work) {
        let mut all = self.work.lock();
        let next = all.entry(Arc::clone(trigger)).or_default();
        next.needs_read |= next.snapshot.is_none();
        next.discover |= left.discover;
        if next.user.is_empty() {
            next.user = left.user;
        }
        next.admitted.extend(left.admitted);
        next.found.extend(left.found);
        next.tickets.extend(left.tickets.into_iter().filter(Ticket::is_awaited));
        next.holds.extend(left.holds);
        (next.retry, next.waiting) = (left.retry, left.waiting);
    }

    async fn reconcile(self: &Arc<Self>, key: &Key, work: &mut Work) -> Result<Option<Duration>, Error> {
        let (api, version) = (&self.shared.cx.api, self.version());
        let keys = self.shared.cx.keyring.keys().await?;
        let mut inputs = Inputs {
            candidates: Vec::new(),
            version,
            keys,
            now: api.now(),
        };
        let is_needed = inputs.version.plan.synchronized().next().is_some();
        let object = if is_needed {
            Some(self.read_trigger(key, work).await?)
        } else {
            None
        };
        let trigger = self.classify(key, object).await?;
        if let (Trigger::Present(api, object), true) = (&trigger, work.discover) {
            work.found
                .extend(self.discover(&inputs.version, &inputs.keys, api, object).await?);
        }
        work.discover = false;
        inputs.candidates = self.candidates(key, work);

        let (given, seen) = (inputs.clone(), trigger.clone());
        let cached = api
            .evaluate(self.cached(), move |evaluator| desired(&given, &seen, evaluator))
            .await?;
        let revision = if let Trigger::Present(_, object) = &trigger {
            object.revision()
        } else {
            0
        };
        let step = Step {
            reconciler: self,
            trigger: key,
            revision,
            inputs: &inputs,
            depth: work.depth,
            user: &work.user,
            direct: None,
        };
        let Applied {
            result,
            is_deferred,
            problems,
        } = step.apply(&cached).await;
        (work.problems, work.awaited) = (problems, cached.awaited.clone());
        if !cached.failure.as_ref().is_some_and(Error::is_transient) {
            work.holds.clear();
        }
        self.publish(key, &inputs, &cached, &result);
        if !is_deferred {
            work.waiting = None;
            return result.map(|()| None);
        }
        // What has been admitted is in the inventory now, and its holds must not hold up its own deletions.
        work.holds.clear();
        if let Some(delay) = self.wait_for_claims(work, is_needed).await? {
            return result.map(|()| Some(delay));
        }
        let given_up = self.give_up(key, work, inputs).await;
        Error::worse(result, given_up).map(|()| None)
    }

    /// Another trigger may want the same object. Gives a delay while one that was stored by now has not been evaluated.
    async fn wait_for_claims(&self, work: &mut Work, has_rules: bool) -> Result<Option<Duration>, Error> {
        if work.waiting.is_none() && has_rules {
            self.shared.intake.catch_up(&self.policy, Phase::Generate).await?;
        }
        let pace = Backoff::new(Duration::from_millis(20), Duration::from_secs(5));
        let (mark, pace) = work.waiting.get_or_insert((self.shared.barrier.mark(), pace));
        if !self.shared.barrier.has_passed(*mark, &self.policy) {
            return Ok(Some(pace.delay()));
        }
        work.waiting = None;
        Ok(None)
    }

    /// Does the turn again on direct reads, with which it may delete and forget.
    async fn give_up(self: &Arc<Self>, key: &Key, work: &mut Work, mut inputs: Inputs) -> Result<(), Error> {
        let api = &self.shared.cx.api;
        let plan = &inputs.version.plan;
        // An object whose source is missing is to come back, even after a crash.
        self.save().await?;
        let policy = CurrentPolicy::read(api, plan).await?;
        let object = if plan.synchronized().next().is_some() {
            Some(delete::read(api, key).await?)
        } else {
            None
        };
        let trigger = self.classify(key, object.as_deref().cloned()).await?;
        let revision = if let Trigger::Present(_, object) = &trigger {
            object.revision()
        } else {
            0
        };
        inputs.candidates = self.candidates(key, work);
        let given = inputs.clone();
        let direct = policy
            .evaluate(api, object, move |_, evaluator| desired(&given, &trigger, evaluator))
            .await?;
        let step = Step {
            reconciler: self,
            trigger: key,
            revision,
            inputs: &inputs,
            depth: work.depth,
            user: &work.user,
            direct: Some(&direct),
        };
        let Applied { result, problems, .. } = step.apply(&direct).await;
        work.problems = problems;
        result
    }

    fn candidates(&self, key: &Id, work: &Work) -> Vec<Candidate> {
        let inventory = self.inventory.lock();
        let recorded = inventory.enrollments(key).iter().map(|it| Candidate {
            enrollment: it.clone(),
            basis: Basis::Recorded,
        });
        work.admitted
            .iter()
            .cloned()
            .chain(recorded)
            .chain(work.found.iter().cloned())
            .collect()
    }

    pub(super) fn cached(&self) -> Reach {
        let sources = Arc::clone(&self.sources);
        Reach::Cache {
            cache: Arc::new(move |selection| sources.get(selection)),
            namespaces: true,
        }
    }

    /// The cheapest state of the trigger that is no older than the last one evaluated.
    async fn read_trigger(&self, key: &Key, work: &mut Work) -> Result<Option<Value>, Error> {
        let api = &self.shared.cx.api;
        let snapshot = work
            .snapshot
            .take()
            .filter(|(_, read)| read.elapsed() < SNAPSHOT_LIFE)
            .map(|(object, _)| object);
        let is_usable = |object: &Value| self.inventory.lock().is_up_to_date(object);
        let is_new = || self.inventory.lock().enrollments(key).is_empty();
        let namespace = || {
            let cached = (key.gvk() == pintle_cluster::types::namespaces().gvk())
                .then(|| api.cluster.namespaces().get("", &key.name));
            Some(cached??.unpack()).filter(is_usable)
        };
        let known = snapshot
            .filter(|object| is_new() || is_usable(object))
            .or_else(namespace);
        if let (Some(object), false) = (known, work.needs_read) {
            return Ok(Some(object));
        }
        let object = api.get(key).await?;
        if object.as_ref().is_none_or(Value::is_terminating) {
            self.changed.lock().insert(Arc::clone(key), Instant::now());
        }
        Ok(object)
    }

    /// `object` is `None` if the trigger was not read.
    async fn classify(&self, key: &Key, object: Option<Option<Value>>) -> Result<Trigger, Error> {
        let api = &self.shared.cx.api;
        let served = match api.type_of(key).await {
            Err(error) if error.is_unserved() && object.is_none() => return Ok(Trigger::Unread),
            served => served?,
        };
        let live = object.clone().flatten().filter(|live| !live.is_terminating());
        Ok(
            match (is_excluded(api, &served, key, live.as_ref()).await?, object, live) {
                (true, ..) => Trigger::Excluded,
                (_, None, _) => Trigger::Unread,
                (_, _, None) => Trigger::Gone,
                (_, _, Some(live)) => Trigger::Present(served, live),
            },
        )
    }

    fn publish(&self, key: &Id, inputs: &Inputs, desired: &Desired, result: &Result<(), Error>) {
        let cx = &self.shared.cx;
        for (request, evaluated) in &desired.runs {
            evaluated.publish(cx, request, &result.clone().and(evaluated.failure()));
        }
        for source in &desired.missing {
            let error = Error::Unavailable(format!("{source} does not exist; it is copied as soon as it does"));
            cx.report(&inputs.version.plan, Phase::Generate, Some(key), &error);
        }
    }
}
