//! Writes the targets of a mutate-existing rule.
//!
//! A rule is first evaluated on cached lists of targets and, for an update, with the resourceVersion that admission
//! saw, as in Kyverno. If a list may have been behind, or the rule reads that version, it is evaluated again with what
//! is current, for the targets that the first time left as they were.

use std::time::Duration;

use jiff::SignedDuration;
use pintle_engine::{Effect, Origin, Outcome, Request, Secrecy, Status, Target};
use pintle_policy::Reads;
use pintle_value::Value;

use super::Events;
use super::receipt::Receipt;
use super::run::{Event, Limit, RuleProgress};
use crate::evaluate::{Chance, Evaluated, Reach};
use crate::generated::seed;
use crate::history::Verb;
use crate::plan::Rule;
use crate::restart::Restart;
use crate::restart::pace::Pace;
use crate::{Actor, Error, Id, Notice};

/// How often a rule is evaluated in one turn while its targets keep changing.
const ROUNDS: usize = 5;
/// About how long a watch takes to show our own write, and with it all that came before.
const WATCH_LAG: Duration = Duration::from_millis(50);

impl Events {
    pub(super) async fn mutate(
        &self,
        rule: &Rule,
        event: &Event<'_>,
        progress: &mut RuleProgress,
    ) -> Result<(), Error> {
        let admitted = as_admitted(event.request).filter(|_| rule.reads(Reads::RESOURCE_VERSION));
        progress.failed.clear();
        if let (Some(admitted), true) = (&admitted, event.lacks_receipts) {
            // A target that holds either version has been written for this update.
            for request in [admitted, event.request] {
                let evaluated = self.evaluate(rule, event, request, Reach::Server).await?;
                let unchanged = evaluated
                    .outcomes
                    .iter()
                    .filter(|outcome| outcome.status() == Status::Skip);
                progress.written.extend(unchanged.filter_map(target).map(id_of));
            }
        }
        let (evaluated, mut result) = self
            .pass(rule, event, admitted.as_ref().unwrap_or(event.request), 0, progress)
            .await?;
        self.targets.keep(&evaluated);
        let may_be_behind = event.revision > 0 && evaluated.reads.iter().any(|read| read.is_cached);
        if may_be_behind && !progress.written.is_empty() {
            tokio::time::sleep(WATCH_LAG).await;
        }
        let mut reported = evaluated;
        if may_be_behind || admitted.is_some() {
            let (again, written) = self.pass(rule, event, event.request, event.revision, progress).await?;
            result = Error::worse(result, written);
            if !reported.passed() || fails_whole(&again) {
                reported = again;
            }
        }
        progress.has_failed_whole = fails_whole(&reported);
        reported.publish(&self.shared.cx, event.request, &result);
        result
    }

    /// Evaluates the rule on lists that have reached `revision`, and writes. After a conflict, it reads again.
    async fn pass(
        &self,
        rule: &Rule,
        event: &Event<'_>,
        request: &Request,
        revision: u64,
        progress: &mut RuleProgress,
    ) -> Result<(Evaluated, Result<(), Error>), Error> {
        let mut reach = self.targets.reach(revision);
        let mut result = Ok(());
        let mut round = 0;
        loop {
            round += 1;
            let evaluated = self.evaluate(rule, event, request, reach).await?;
            let mut has_raced = false;
            for (id, error) in self.write_all(rule, event, &evaluated, progress).await {
                if error.is_race() && round < ROUNDS {
                    has_raced = true;
                } else {
                    progress.failed.insert(id);
                    result = Error::worse(result, Err(error));
                }
            }
            if !has_raced {
                let result = Error::worse(evaluated.failure(), result);
                return Ok((evaluated, result));
            }
            reach = Reach::Server;
        }
    }

    async fn evaluate(
        &self,
        rule: &Rule,
        event: &Event<'_>,
        request: &Request,
        reach: Reach,
    ) -> Result<Evaluated, Error> {
        let cx = &self.shared.cx;
        // Events that are run on the same stored state of their trigger draw the same random values.
        let (stored, replaced) = (
            event.request.object().resource_version(),
            event.request.old_object().resource_version(),
        );
        let is_stored_state = request.origin == Origin::Admission && !["", replaced].contains(&stored);
        let occasion = if is_stored_state { stored } else { event.name };
        let seed = seed(&cx.keyring.keys().await?, rule, request.subject().uid(), occasion);
        cx.api
            .run(
                reach,
                rule,
                request,
                Chance {
                    seed,
                    clock: event.time,
                },
            )
            .await
    }

    /// Writes the targets that have not been tried yet, and gives those that failed.
    async fn write_all(
        &self,
        rule: &Rule,
        event: &Event<'_>,
        evaluated: &Evaluated,
        progress: &mut RuleProgress,
    ) -> Vec<(Id, Error)> {
        let receipt = Receipt::new(rule, event);
        let mut failures = Vec::new();
        for (outcome, target) in evaluated
            .outcomes
            .iter()
            .filter_map(|outcome| Some((outcome, target(outcome)?)))
        {
            let (id, Target { before, after, .. }) = (id_of(target), target);
            if progress.written.contains(&id) || progress.failed.contains(&id) {
                continue;
            }
            let written = match outcome.status() {
                Status::Error | Status::Fail => evaluated.failure(),
                Status::Pass if receipt.is_on(before) => Ok(()),
                Status::Pass if after != before && event.limit.allows(target) => {
                    self.shared.chains.writing(&id, event.depth);
                    self.write(rule, event, target, &receipt, &outcome.secrecy).await
                }
                _ => continue,
            };
            match written {
                Ok(()) => _ = progress.written.insert(id),
                Err(error) => failures.push((id, error)),
            }
        }
        failures
    }

    async fn write(
        &self,
        rule: &Rule,
        event: &Event<'_>,
        target: &Target,
        receipt: &Receipt,
        secrecy: &Secrecy,
    ) -> Result<(), Error> {
        let cx = &self.shared.cx;
        let attribution = event.attribution(rule);
        cx.check_pause(&attribution.actor)?;
        let mut object = target.after.clone();
        for key in ["namespace", "name", "resourceVersion"] {
            object.set(&["metadata", key], &target.before["metadata"][key]);
        }
        let restarts = restarts(target);
        if restarts && target.api.subresource.is_empty() {
            self.schedule(rule, event, &attribution.actor, &target.before).await?;
        }
        if target.api.subresource.is_empty() && (restarts || rule.reads(Reads::VOLATILE | Reads::RESOURCE_VERSION)) {
            receipt.put_on(&mut object);
        }
        match cx.api.replace_at(&target.api, &object).await {
            Ok(stored) => {
                if stored.revision() != target.before.revision() {
                    // A subresource may answer with an object of another kind.
                    let mut subject = id_of(target).object();
                    subject.set(&["metadata", "uid"], stored.uid());
                    cx.record(
                        if restarts { Verb::Restarted } else { Verb::Mutated },
                        &subject,
                        attribution,
                    );
                }
                cx.tell(Notice::Wrote {
                    entry: &rule.entry,
                    object: &stored,
                    secrecy,
                });
                Ok(())
            }
            Err(error) if error.is(|cause| cause.is_not_found() && !cause.is_not_served()) => Ok(()),
            Err(error) => Err(error.masked(&id_of(target), secrecy)),
        }
    }

    /// A limit on the policy counts all its restarts. One on the trigger or the workload counts that trigger's.
    async fn schedule(&self, rule: &Rule, event: &Event<'_>, actor: &Actor, workload: &Value) -> Result<(), Error> {
        let (policy, trigger) = (&rule.entry.policy.source, event.request.subject());
        let mut pace = Pace::default();
        for (owner, group) in [(policy, policy), (trigger, trigger), (workload, trigger)] {
            pace.read(&Id::of(owner), owner.annotations(), &Id::of(group))?;
        }
        let changed = (event.request.origin == Origin::Admission).then_some(event.time);
        self.shared
            .scheduler
            .admit(&Restart {
                actor,
                workload,
                pace,
                changed,
                pause: SignedDuration::ZERO,
            })
            .await
    }
}

impl Limit {
    fn allows(self, target: &Target) -> bool {
        let body = |object: &Value| {
            Value::object(
                object
                    .entries()
                    .filter(|(key, _)| *key != "metadata")
                    .map(|(key, value)| (key.clone(), value)),
            )
        };
        match self {
            Self::None => true,
            Self::NoRestart => !restarts(target),
            Self::MetadataOnly => body(&target.after) == body(&target.before),
        }
    }
}

pub(super) fn target(outcome: &Outcome) -> Option<&Target> {
    if let Effect::Target(target) = &outcome.verdict.effect {
        Some(target)
    } else {
        None
    }
}

fn id_of(Target { api, before, .. }: &Target) -> Id {
    Id::new(&api.api_version(), &api.kind, before.namespace(), before.name())
}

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
    let (mut object, replaced) = (request.object().clone(), request.old_object().resource_version());
    if [replaced, object.resource_version()].contains(&"") || replaced == object.resource_version() {
        return None;
    }
    object.set(&["metadata", "resourceVersion"], replaced);
    Some(request.clone().with_object(object))
}
