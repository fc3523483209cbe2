//! One reconciliation of one trigger: first on caches, and then on direct reads if something is to be removed.

use std::sync::Arc;
use std::time::Duration;

use pintle_cluster::backoff::Backoff;
use pintle_cluster::types;
use pintle_policy::Phase;
use pintle_value::{Str, Value};
use tokio::time::Instant;

use super::apply::{Applier, DirectEvaluation};
use super::barrier::{DeletionHold, Mark};
use super::desired::{Candidate, DesiredState, Evidence, Inputs, ObservedTrigger, desired_state};
use super::{Reconciler, SNAPSHOT_LIFE, discover};
use crate::delete::{self, CurrentPolicy};
use crate::existing::is_excluded;
use crate::policy_version::PolicyVersion;
use crate::progress::Ticket;
use crate::queue::{Key, Priority};
use crate::record::{selection_for, selection_for_generation};
use crate::retry::Retry;
use crate::status::{Problem, State};
use crate::{Attempt, Error, Id, Notice, evaluate};

/// How often an object that is in conflict is looked at again. With many triggers, it is ten of them a second.
const CONFLICT_INTERVAL: Duration = Duration::from_secs(30);
const CONFLICT_INTERVAL_FOR_EACH_TRIGGER: Duration = Duration::from_millis(100);
/// How often a removal looks whether the deletion barrier has been passed.
const BARRIER_POLLING: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(5));

/// What has been learnt about a trigger since it was last reconciled, and who waits for the next time.
#[derive(Default)]
pub(super) struct PendingWork {
    /// The matches that writes of the trigger brought, the newest first.
    pub(super) admitted: Vec<Candidate>,
    /// The matches that `discover` found.
    pub(super) found: Vec<Candidate>,
    /// Whether to look for objects that are labelled as generated for the trigger.
    pub(super) discover: bool,
    /// The trigger, and when it was read.
    pub(super) snapshot: Option<(Value, Instant)>,
    /// Whether the snapshot and the cache of Namespaces may be behind.
    pub(super) needs_read: bool,
    /// How many writes of ours led to the write of the trigger.
    pub(super) depth: u8,
    /// Who wrote the trigger, for the history.
    pub(super) user: Str,
    pub(super) tickets: Vec<Ticket>,
    pub(super) holds: Vec<Arc<DeletionHold>>,
    retry: Option<Box<Retry>>,
    barrier: Option<BarrierWait>,
}

/// The holds that a removal is waiting for, and when to look at them again.
struct BarrierWait {
    mark: Mark,
    polling: Backoff,
    /// Whether it has waited before, and these are the holds that were taken meanwhile.
    is_second: bool,
}

struct Reconciliation<'a> {
    reconciler: &'a Arc<Reconciler>,
    trigger: &'a Key,
    work: Box<PendingWork>,
    /// For the status: what is wrong with objects, and the sources that do not exist.
    problems: Vec<Problem>,
    missing_sources: Vec<Id>,
}

/// Reconciles a trigger. Gives the time after which it must be reconciled again.
pub(super) async fn process(reconciler: &Arc<Reconciler>, trigger: Key) -> Option<Duration> {
    let policy_version = Arc::clone(&reconciler.store.policy().policy_version);
    let work = reconciler.work.lock().remove(&trigger).unwrap_or_default();
    let mut reconciliation = Reconciliation {
        reconciler,
        trigger: &trigger,
        work,
        problems: Vec::new(),
        missing_sources: Vec::new(),
    };
    let result = reconciliation.run().await;
    reconciliation.update_status(result.as_ref().err());
    let requeue_after = match result {
        Ok(requeue_after) => reconciliation.succeed(requeue_after),
        Err(error) => reconciliation.fail(&policy_version, &error),
    };
    if requeue_after.is_some() {
        reconciliation.keep_work_for_next_time();
    }
    if policy_version.version() != reconciler.store.policy().policy_version.version() {
        reconciler.queue.add(&trigger, Priority::Bulk);
    }
    requeue_after
}

impl Reconciliation<'_> {
    /// Gives a delay if a removal has to wait.
    async fn run(&mut self) -> Result<Option<Duration>, Error> {
        let reconciler = self.reconciler;
        let cx = &reconciler.shared.cx;
        let mut inputs = Inputs {
            policy: reconciler.store.policy(),
            keys: cx.keyring.keys().await?,
            candidates: Vec::new(),
            now: cx.api.now(),
        };
        let has_rules = inputs.policy.policy_version.synchronized().next().is_some();
        let trigger = if has_rules {
            let object = self.read_trigger().await?;
            self.classify(object).await?
        } else {
            self.classify_unread().await?
        };
        if self.work.discover
            && let ObservedTrigger::Present(api, object) = &trigger
        {
            let found = discover::by_labels(reconciler, &inputs, api, object).await?;
            self.work.found.extend(found);
        }
        self.work.discover = false;
        // A new claim must not be older than the state of the trigger that it rests on.
        inputs.now = cx.api.now();
        inputs.candidates = self.candidates();

        let revision = trigger.revision();
        let given = inputs.clone();
        let evaluation = evaluate::with_evaluator(&cx.api, reconciler.caches(), move |it| {
            desired_state(&given, &trigger, it)
        });
        let desired = evaluation.await?;
        let applied = self.applier(&inputs, revision, None).apply(&desired).await;
        self.problems = applied.problems;
        self.missing_sources.clone_from(&desired.missing_sources);
        // The trigger's claims are in the inventory now. In any case its holds must not keep its own removals waiting.
        if applied.needs_direct_reads || !desired.failure.as_ref().is_some_and(Error::is_transient) {
            self.work.holds.clear();
        }
        self.publish(&inputs.policy.policy_version, &desired, &applied.result);
        if !applied.needs_direct_reads {
            self.work.barrier = None;
            return applied.result.map(|()| None);
        }
        if let Some(delay) = self.wait_for_other_claims(&desired, has_rules).await? {
            return applied.result.map(|()| Some(delay));
        }
        let direct_result = self.run_on_direct_reads(inputs, has_rules).await;
        Error::worse(applied.result, direct_result).map(|()| None)
    }

    /// Another trigger, of this policy or of another, may want the same object. Gives a delay while one that is stored
    /// by now has not been evaluated. After a wait it waits once more, for the triggers that were stored during it.
    async fn wait_for_other_claims(
        &mut self,
        desired: &DesiredState,
        has_rules: bool,
    ) -> Result<Option<Duration>, Error> {
        let Reconciler { shared, policy, .. } = &**self.reconciler;
        let objects: Vec<_> = desired.objects.iter().map(|item| &*item.claim.object).collect();
        let rivals = shared.claims.rivals(policy, &objects);
        if let Some(wait) = &mut self.work.barrier {
            if !shared.barrier.has_passed(wait.mark, policy, &rivals) {
                return Ok(Some(wait.polling.delay()));
            }
            if wait.is_second {
                self.work.barrier = None;
                return Ok(None);
            }
        }

        let namespace = &shared.cx.options.namespace;
        if !rivals.is_empty() {
            shared
                .request_watch
                .catch_up(&selection_for_generation(namespace))
                .await?;
        } else if has_rules {
            let of_policy = selection_for(namespace, policy, Phase::Generate);
            shared.request_watch.catch_up(&of_policy).await?;
        }
        let is_second = self.work.barrier.take().is_some();
        let mark = shared.barrier.mark();
        if shared.barrier.has_passed(mark, policy, &rivals) {
            return Ok(None);
        }
        let wait = self.work.barrier.insert(BarrierWait {
            mark,
            polling: BARRIER_POLLING,
            is_second,
        });
        Ok(Some(wait.polling.delay()))
    }

    /// Reconciles again without any cache. Only this pass may delete objects.
    async fn run_on_direct_reads(&mut self, mut inputs: Inputs, has_rules: bool) -> Result<(), Error> {
        let reconciler = self.reconciler;
        let api = &reconciler.shared.cx.api;
        // An object whose source is missing must come back with the source, even after a crash.
        reconciler.store.save().await?;
        let policy = CurrentPolicy::read(api, &inputs.policy.policy_version).await?;
        let (object, trigger) = if has_rules {
            let object = delete::read(api, self.trigger).await?;
            let trigger = self.classify(Option::clone(&object)).await?;
            (Some(object), trigger)
        } else {
            (None, self.classify_unread().await?)
        };
        inputs.now = api.now();
        inputs.candidates = self.candidates();
        let revision = trigger.revision();
        let given = inputs.clone();
        let evaluation = policy.evaluate(api, object, move |_, it| desired_state(&given, &trigger, it));
        let desired = evaluation.await?;
        let applied = self.applier(&inputs, revision, Some(&desired)).apply(&desired).await;
        self.problems = applied.problems;
        applied.result
    }

    fn applier<'a>(
        &'a self,
        inputs: &'a Inputs,
        trigger_revision: u64,
        direct: Option<&'a DirectEvaluation>,
    ) -> Applier<'a> {
        Applier {
            reconciler: self.reconciler,
            trigger: self.trigger,
            trigger_revision,
            inputs,
            depth: self.work.depth,
            user: &self.work.user,
            direct,
        }
    }

    fn candidates(&self) -> Vec<Candidate> {
        let inventory = self.reconciler.store.inventory();
        let recorded = inventory.rule_matches(self.trigger).iter().map(|rule_match| Candidate {
            rule_match: rule_match.clone(),
            evidence: Evidence::Recorded,
        });
        let mut candidates = self.work.admitted.clone();
        candidates.extend(recorded);
        candidates.extend_from_slice(&self.work.found);
        candidates
    }

    async fn read_trigger(&mut self) -> Result<Option<Value>, Error> {
        if let Some(object) = self.trigger_from_memory() {
            return Ok(Some(object));
        }
        let reconciler = self.reconciler;
        let object = reconciler.shared.cx.api.get(self.trigger).await?;
        if object.as_ref().is_none_or(Value::is_terminating) {
            reconciler
                .changed
                .lock()
                .insert(Arc::clone(self.trigger), Instant::now());
        }
        Ok(object)
    }

    /// The trigger from its snapshot or from the cache of Namespaces, unless a later state has been evaluated.
    fn trigger_from_memory(&mut self) -> Option<Value> {
        let snapshot = self.work.snapshot.take();
        if self.work.needs_read {
            return None;
        }
        let inventory = self.reconciler.store.inventory();
        let is_new = inventory.rule_matches(self.trigger).is_empty();
        if let Some((object, read)) = snapshot
            && read.elapsed() < SNAPSHOT_LIFE
            && (is_new || inventory.is_up_to_date(&object))
        {
            return Some(object);
        }
        if self.trigger.gvk() != types::namespaces().gvk() {
            return None;
        }
        let namespaces = self.reconciler.shared.cx.api.cluster.namespaces();
        let namespace = namespaces.get("", &self.trigger.name)?.unpack();
        inventory.is_up_to_date(&namespace).then_some(namespace)
    }

    async fn classify(&self, object: Option<Value>) -> Result<ObservedTrigger, Error> {
        let api = &self.reconciler.shared.cx.api;
        let served = api.type_of(self.trigger).await?;
        let live = object.filter(|live| !live.is_terminating());
        if is_excluded(api, &served, self.trigger, live.as_ref()).await? {
            return Ok(ObservedTrigger::Excluded);
        }
        Ok(live.map_or(ObservedTrigger::Gone, |live| ObservedTrigger::Present(served, live)))
    }

    /// A policy without rules does not read its triggers, but the exclusions by name and namespace still hold.
    async fn classify_unread(&self) -> Result<ObservedTrigger, Error> {
        match self.classify(None).await {
            Ok(ObservedTrigger::Excluded) => Ok(ObservedTrigger::Excluded),
            Err(error) if !error.is_unserved() => Err(error),
            _ => Ok(ObservedTrigger::Unread),
        }
    }

    /// Passes the first evaluations of new matches on to reports and events.
    fn publish(&self, policy_version: &PolicyVersion, desired: &DesiredState, result: &Result<(), Error>) {
        let cx = &self.reconciler.shared.cx;
        for (request, evaluated) in &desired.first_evaluations {
            evaluated.publish(cx, request, &result.clone().and(evaluated.failure()));
        }
        for source in &desired.newly_missing_sources {
            let error = Error::Unavailable(format!("{source} does not exist; it is copied as soon as it does"));
            cx.report(policy_version, Phase::Generate, Some(self.trigger), &error);
        }
    }

    /// `failure` is that of the reconciliation as a whole.
    fn update_status(&mut self, failure: Option<&Error>) {
        let objects = self.reconciler.store.inventory().reported_objects(self.trigger);
        let mut problems = std::mem::take(&mut self.problems);
        if let Some(error) = failure
            && problems.is_empty()
        {
            let affected = if objects.is_empty() {
                std::slice::from_ref(self.trigger)
            } else {
                &objects
            };
            problems.extend(affected.iter().map(|object| Problem::of(Arc::clone(object), error)));
        }
        // Without its source a copy has no name, so the problem is shown on the trigger.
        for source in &self.missing_sources {
            let cause = format!("the source {source} does not exist");
            let remedy = "create it, or correct the rule";
            problems.push(Problem::new(Arc::clone(self.trigger), State::Failing, &cause, remedy));
        }
        self.reconciler.tracker.set(self.trigger, objects, problems);
    }

    fn succeed(&mut self, requeue_after: Option<Duration>) -> Option<Duration> {
        if requeue_after.is_some() {
            self.reconciler.tracker.mark_pending(self.trigger);
        }
        self.reconciler.shared.cx.notify(Notice::Processed(Attempt::Done));
        self.work.retry = None;
        self.work.tickets.clear();
        requeue_after
    }

    /// Gives the time until the next attempt, if there is to be one.
    fn fail(&mut self, policy_version: &PolicyVersion, error: &Error) -> Option<Duration> {
        let cx = &self.reconciler.shared.cx;
        let work = &mut *self.work;
        let report = || cx.report(policy_version, Phase::Generate, Some(self.trigger), error);
        let retry_after = work.retry.get_or_insert_default().fail(cx, error, report);
        for ticket in &mut work.tickets {
            ticket.fail(error, retry_after.is_none());
        }
        if !error.is_transient() {
            work.holds.clear();
        }
        // Their UpdateRequests are tried again by themselves.
        work.admitted.clear();
        if retry_after.is_some() {
            return retry_after;
        }
        if let Some(wait) = &mut work.barrier {
            return Some(wait.polling.delay());
        }
        // An object that is in the way has none of our labels, so no watch shows that it has gone.
        let triggers = self.reconciler.store.inventory().len().try_into().unwrap_or(u32::MAX);
        let interval = CONFLICT_INTERVAL.max(CONFLICT_INTERVAL_FOR_EACH_TRIGGER.saturating_mul(triggers));
        matches!(error, Error::Conflict(_)).then_some(interval)
    }

    /// Merges what is left of the work with what has arrived meanwhile.
    fn keep_work_for_next_time(self) {
        let left = *self.work;
        let mut all = self.reconciler.work.lock();
        let next = all.entry(Arc::clone(self.trigger)).or_default();
        next.needs_read |= next.snapshot.is_none();
        next.discover |= left.discover;
        if next.user.is_empty() {
            next.user = left.user;
        }
        next.admitted.extend(left.admitted);
        next.found.extend(left.found);
        next.tickets.extend(left.tickets.into_iter().filter(Ticket::is_awaited));
        next.holds.extend(left.holds);
        next.retry = left.retry;
        next.barrier = left.barrier;
    }
}
