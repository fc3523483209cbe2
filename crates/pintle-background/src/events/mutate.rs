//! Writes the targets of a mutate-existing rule.
//!
//! A rule is first evaluated on cached lists of targets and, for an update, with the resourceVersion that admission
//! saw, as in Kyverno. If a list may have been behind, or the rule reads that version, it is evaluated again with what
//! is current, for the targets that the first pass left as they were.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use pintle_engine::{Effect, Origin, Outcome, Request, Secrecy, Status, Target};
use pintle_policy::Reads;
use pintle_value::Value;

use super::EventRunner;
use super::receipt::{Receipt, carry_over};
use super::run::{Event, RuleProgress, WriteLimit};
use crate::api::Selection;
use crate::evaluate::{self, Evaluated, ReadFrom, SeedAndClock};
use crate::generated::seed;
use crate::history::Verb;
use crate::policy_version::Rule;
use crate::restart::Restart;
use crate::restart::pace::Pace;
use crate::{Actor, Error, Id, Notice};

/// How often a rule is evaluated in one pass while its targets keep changing.
const ATTEMPTS: usize = 5;
/// About how long a watch takes to show our own write, and with it all that came before.
const WATCH_LAG: Duration = Duration::from_millis(50);

/// One attempt at one rule for one event.
struct MutationAttempt<'a> {
    runner: &'a EventRunner,
    rule: &'a Rule,
    event: &'a Event<'a>,
    receipt: Receipt,
    progress: &'a mut RuleProgress,
}

pub(super) async fn run(
    runner: &EventRunner,
    rule: &Rule,
    event: &Event<'_>,
    progress: &mut RuleProgress,
) -> Result<(), Error> {
    progress.failed.clear();
    let mut mutation = MutationAttempt {
        runner,
        rule,
        event,
        receipt: Receipt::new(rule, event, runner.has_finished_run()),
        progress,
    };
    let admitted = if rule.reads(Reads::RESOURCE_VERSION) {
        as_admitted(event.request)
    } else {
        None
    };
    if event.lacks_receipts
        && let Some(admitted) = &admitted
    {
        // A target that holds either resourceVersion has been written for this update.
        mutation.skip_unchanged_targets(admitted).await?;
        mutation.skip_unchanged_targets(event.request).await?;
    }
    let (mut evaluated, mut result) = mutation.pass(admitted.as_ref().unwrap_or(event.request), 0).await?;
    runner.targets.keep(&evaluated);
    let may_be_behind = event.revision > 0 && evaluated.reads.iter().any(|read| read.is_cached);
    if may_be_behind && !mutation.progress.written.is_empty() {
        tokio::time::sleep(WATCH_LAG).await;
    }
    if may_be_behind || admitted.is_some() {
        let (second, second_result) = mutation.pass(event.request, event.revision).await?;
        result = Error::worse(result, second_result);
        if !evaluated.passed() || fails_whole(&second) {
            evaluated = second;
        }
    }
    mutation.progress.has_failed_whole = fails_whole(&evaluated);
    evaluated.publish(&runner.shared.cx, event.request, &result);
    result
}

impl MutationAttempt<'_> {
    async fn skip_unchanged_targets(&mut self, request: &Request) -> Result<(), Error> {
        let evaluated = self.evaluate(request, ReadFrom::Server).await?;
        let unchanged = evaluated
            .outcomes
            .iter()
            .filter(|outcome| outcome.status() == Status::Skip);
        self.progress.written.extend(unchanged.filter_map(target).map(id_of));
        Ok(())
    }

    /// Evaluates the rule on lists that have reached `revision`, and writes. After a conflict, it reads again.
    async fn pass(&mut self, request: &Request, revision: u64) -> Result<(Evaluated, Result<(), Error>), Error> {
        let mut read_from = self.runner.targets.up_to(revision);
        let mut result = Ok(());
        let mut attempt = 1;
        loop {
            let evaluated = self.evaluate(request, read_from).await?;
            let mut has_conflict = false;
            for (id, error) in self.write_all(request, &evaluated).await? {
                if error.is_race() && attempt < ATTEMPTS {
                    has_conflict = true;
                } else {
                    self.progress.failed.insert(id);
                    result = Error::worse(result, Err(error));
                }
            }
            if !has_conflict {
                let result = Error::worse(evaluated.failure(), result);
                return Ok((evaluated, result));
            }
            read_from = ReadFrom::Server;
            attempt += 1;
        }
    }

    async fn evaluate(&self, request: &Request, read_from: ReadFrom) -> Result<Evaluated, Error> {
        let cx = &self.runner.shared.cx;
        // Events that are run on the same stored state of their trigger draw the same random values.
        let stored = self.event.request.object().resource_version();
        let replaced = self.event.request.old_object().resource_version();
        let is_stored_state = request.origin == Origin::Admission && !stored.is_empty() && stored != replaced;
        let salt = if is_stored_state { stored } else { self.event.name };
        let seed_and_clock = SeedAndClock {
            seed: seed(&cx.keyring.keys().await?, self.rule, request.subject().uid(), salt),
            clock: self.event.time,
        };
        evaluate::run(&cx.api, read_from, self.rule, request, seed_and_clock).await
    }

    /// Writes the targets that have not been tried yet, and gives those that failed.
    async fn write_all(&mut self, request: &Request, evaluated: &Evaluated) -> Result<Vec<(Id, Error)>, Error> {
        let mut failures = Vec::new();
        let mut writes = Vec::new();
        for outcome in &evaluated.outcomes {
            let Some(target) = target(outcome) else { continue };
            let id = id_of(target);
            if self.progress.written.contains(&id) || self.progress.failed.contains(&id) {
                continue;
            }
            match outcome.status() {
                Status::Error | Status::Fail => failures.extend(evaluated.failure().err().map(|error| (id, error))),
                Status::Pass if self.receipt.is_on(&target.before) => _ = self.progress.written.insert(id),
                Status::Pass if result_of(target) != target.before && is_within(self.event.limit, target) => {
                    writes.push((target, &outcome.secrecy));
                }
                _ => {}
            }
        }
        let targets: Vec<_> = writes.iter().map(|(target, _)| *target).collect();
        let unconverged = self.unconverged(request, evaluated, &targets).await?;
        for (target, secrecy) in writes {
            let id = id_of(target);
            // A rule may name one object twice.
            if self.progress.written.contains(&id) {
                continue;
            }
            match self.write(target, unconverged.contains(&id), secrecy).await {
                Ok(()) => _ = self.progress.written.insert(id),
                Err(error) => failures.push((id, error)),
            }
        }
        Ok(failures)
    }

    /// Whether a write gets a receipt whatever the mutation is.
    fn always_needs_receipt(&self, target: &Target) -> bool {
        restarts(target) || self.rule.reads(Reads::VOLATILE | Reads::RESOURCE_VERSION)
    }

    /// Finds the targets that the rule would change again once they are written, as one that appends to a list does. It
    /// evaluates the rule on what it read before, with the results in place of the targets. A call cannot be replayed
    /// and may have read a target, so a rule that needs one is taken to change them all again.
    async fn unconverged(
        &self,
        request: &Request,
        evaluated: &Evaluated,
        targets: &[&Target],
    ) -> Result<BTreeSet<Id>, Error> {
        if targets
            .iter()
            .all(|it| !it.api.subresource.is_empty() || self.always_needs_receipt(it))
        {
            return Ok(BTreeSet::new());
        }
        let results: BTreeMap<_, _> = targets.iter().map(|it| (id_of(it), result_of(it))).collect();
        let reads = evaluated.reads.clone();
        let lookup = move |selection: &Selection| {
            let read = reads.iter().find(|read| read.selection == *selection)?;
            let objects = read
                .objects
                .iter()
                .map(|object| results.get(&Id::of(object)).unwrap_or(object));
            Some(objects.cloned().collect())
        };
        let again = self.evaluate(request, ReadFrom::Replay(Arc::new(lookup))).await?;
        if again.failed_read.is_some() {
            return Ok(targets.iter().copied().map(id_of).collect());
        }
        let changed = again
            .outcomes
            .iter()
            .filter_map(target)
            .filter(|it| result_of(it) != it.before);
        Ok(changed.map(id_of).collect())
    }

    async fn write(&self, target: &Target, is_unconverged: bool, secrecy: &Secrecy) -> Result<(), Error> {
        let shared = &self.runner.shared;
        let cx = &shared.cx;
        let id = id_of(target);
        let attribution = self.event.attribution(self.rule);
        cx.pauses().check(&attribution.actor)?;
        shared.chains.writing(&id, self.event.depth);
        let mut object = result_of(target);
        for key in ["namespace", "name", "resourceVersion"] {
            object.set(&["metadata", key], &target.before["metadata"][key]);
        }
        // A write to a subresource can neither restart a workload nor set an annotation.
        if target.api.subresource.is_empty() {
            if restarts(target) {
                self.schedule_restart(&attribution.actor, &target.before).await?;
            }
            if self.always_needs_receipt(target) {
                self.receipt.put_on(&mut object);
            } else if is_unconverged {
                self.receipt.for_this_event_only().put_on(&mut object);
            }
        }
        let stored = match cx.api.replace_at(&target.api, &object).await {
            Ok(stored) => stored,
            Err(error) if error.is(|cause| cause.is_not_found() && !cause.is_not_served()) => return Ok(()),
            Err(error) => return Err(error.masked(&id, secrecy)),
        };
        if stored.revision() != target.before.revision() {
            // A subresource may answer with an object of another kind.
            let mut written = id.object();
            written.set(&["metadata", "uid"], stored.uid());
            let verb = if restarts(target) {
                Verb::Restarted
            } else {
                Verb::Mutated
            };
            cx.history_writer().record(verb, &written, attribution);
        }
        cx.notify(Notice::Wrote {
            entry: &self.rule.entry,
            object: &stored,
            secrecy,
        });
        Ok(())
    }

    /// A limit on the policy counts all its restarts. One on the trigger or the workload counts that trigger's.
    async fn schedule_restart(&self, actor: &Actor, workload: &Value) -> Result<(), Error> {
        let policy = &self.rule.entry.policy.source;
        let trigger = self.event.request.subject();
        let mut pace = Pace::default();
        for (owner, group) in [(policy, policy), (trigger, trigger), (workload, trigger)] {
            pace.read(&Id::of(owner), owner.annotations(), &Id::of(group))?;
        }
        let restart = Restart {
            actor,
            workload,
            pace,
            changed: (self.event.request.origin == Origin::Admission).then_some(self.event.time),
            pause: SignedDuration::ZERO,
        };
        self.runner.shared.scheduler.admit(&restart).await
    }
}

fn is_within(limit: WriteLimit, target: &Target) -> bool {
    let without_metadata = |mut object: Value| {
        object.unset(&["metadata"]);
        object
    };
    match limit {
        WriteLimit::None => true,
        WriteLimit::NoRestart => !restarts(target),
        WriteLimit::MetadataOnly => without_metadata(target.after.clone()) == without_metadata(target.before.clone()),
    }
}

pub(super) fn target(outcome: &Outcome) -> Option<&Target> {
    match &outcome.verdict.effect {
        Effect::Target(target) => Some(target),
        _ => None,
    }
}

/// The mutated target with the receipts that it had. A rule that sets all annotations would otherwise drop them, and
/// would find something to change after each write.
fn result_of(target: &Target) -> Value {
    let mut result = target.after.clone();
    carry_over(&target.before, &mut result);
    result
}

fn id_of(Target { api, before, .. }: &Target) -> Id {
    Id::new(&api.api_version(), &api.kind, before.namespace(), before.name())
}

/// Whether the rule failed before it came to any target.
fn fails_whole(evaluated: &Evaluated) -> bool {
    evaluated
        .outcomes
        .iter()
        .any(|outcome| outcome.status() == Status::Error && target(outcome).is_none())
}

/// Whether the write changes a Pod template, or the containers of a Pod.
fn restarts(Target { before, after, .. }: &Target) -> bool {
    ["template", "jobTemplate", "containers"]
        .iter()
        .any(|key| before["spec"][*key] != after["spec"][*key])
}

/// The update with the resourceVersion that it replaces, if the trigger has been read and has another.
fn as_admitted(request: &Request) -> Option<Request> {
    let replaced = request.old_object().resource_version();
    let stored = request.object().resource_version();
    if replaced.is_empty() || stored.is_empty() || replaced == stored {
        return None;
    }
    let mut object = request.object().clone();
    object.set(&["metadata", "resourceVersion"], replaced);
    Some(request.clone().with_object(object))
}
