//! What a synchronizing rule wants for a trigger, and which of its copies may therefore go.

use std::collections::BTreeSet;

use pintle_engine::Status;
use pintle_policy::Reads;

use super::job::{Job, Sight};
use super::sync::Prompt;
use crate::Id;
use crate::copies::{Cause, Desired, Known};
use crate::evaluate::{Chance, Evaluated, Reach, evaluate};
use crate::follow::Read;
use crate::plan::Rule;
use crate::store::{Error, Reason};

/// What the evaluations of one rule came to.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) desired: Vec<Desired>,
    ids: BTreeSet<Id>,
    /// The causes for which `desired` is complete.
    pub(super) complete: Vec<Cause>,
    /// The first cause under which the rule applies, or may once it can read what it needs.
    pub(super) applies: Option<Cause>,
    /// The reads that gave a source, or found none.
    pub(super) sources: Vec<Read>,
    pub(super) missing: Vec<Id>,
    /// Whether anything was read from memory.
    pub(super) cached: bool,
    pub(super) failure: Option<Error>,
    /// The evaluation of the request that fired.
    pub(super) fired: Option<Evaluated>,
}

impl Job<'_> {
    /// Evaluates the request that fired, and replays the cause of each copy that this leaves unaccounted for.
    pub(super) async fn find(
        &self,
        rule: &Rule,
        sight: &Sight,
        prompt: Prompt<'_>,
        owned: &[(Id, Known)],
        reach: Reach,
    ) -> Result<Findings, Error> {
        let (api, chance) = (self.cx.api(), self.chance(rule, ""));
        let (mut findings, mut tried) = (Findings::default(), Vec::new());
        if let Some(request) = prompt.fired {
            let evaluated = evaluate(api, &rule.entry, request, reach.clone(), chance).await?;
            let cause = Cause::of(request, rule).at(evaluated.clock);
            findings.weigh(rule, &cause, &evaluated, self.desired(rule, request, &cause, &evaluated), prompt.changed);
            findings.fired = Some(evaluated);
            tried.push(cause);
        }
        let bound = self.binding(rule).map(|binding| (None, binding.cause.clone()));
        let causes = owned.iter().flat_map(|(id, known)| causes(known).into_iter().map(move |cause| (Some(id), cause)));
        for (copy, cause) in causes.chain(bound) {
            if copy.map_or(findings.applies.is_some(), |copy| findings.ids.contains(copy)) || tried.contains(&cause) {
                continue;
            }
            let Some(request) = cause.replay(rule, &sight.api, &sight.object) else { continue };
            let evaluated =
                evaluate(api, &rule.entry, &request, reach.clone(), Chance { clock: cause.time, ..chance }).await?;
            let mut desired = self.desired(rule, &request, &cause.clone().at(evaluated.clock), &evaluated);
            if !rule.reads(Reads::OLD_OBJECT) || evaluated.outcomes.is_empty() {
                findings.weigh(rule, &cause, &evaluated, desired, prompt.changed);
            } else if evaluated.passed() {
                // A replay has no old object. It is good only for the clones that exist, whose content needs none.
                desired.retain(|it| it.origin.source.is_some() && owned.iter().any(|(id, _)| *id == it.id));
                findings.weigh(rule, &cause, &evaluated, desired, prompt.changed);
                findings.complete.retain(|complete| *complete != cause);
            }
            tried.push(cause);
        }
        Ok(findings)
    }
}

fn causes(known: &Known) -> Vec<Cause> {
    known.origin.as_ref().map_or_else(|| Cause::guesses().into(), |origin| vec![origin.cause.clone()])
}

impl Findings {
    fn weigh(&mut self, rule: &Rule, cause: &Cause, evaluated: &Evaluated, desired: Vec<Desired>, changed: bool) {
        let (failure, sound) = (evaluated.failure().err(), evaluated.trouble.is_none());
        let lacking = failure.is_some() && sound && evaluated.missing().next().is_some();
        let unmet = |outcome: &pintle_engine::Outcome| {
            outcome.status() == Status::Skip && outcome.verdict.exceptions.is_empty() && !rule.reads(Reads::OLD_OBJECT)
        };
        // A condition on outside data, such as that the copy does not exist, is heeded only when the trigger changes.
        // Nor is a copy taken away because its user has since lost a role.
        let heeded = (changed || !evaluated.outside) && !rule.reads(Reads::ROLES);
        let withdrawn = heeded && evaluated.outcomes.iter().all(unmet);
        if sound && (withdrawn || (evaluated.passed() && failure.is_none())) {
            self.complete.push(cause.clone());
        }
        if evaluated.passed() || lacking || failure.as_ref().is_some_and(|error| error.reason != Reason::Invalid) {
            self.applies.get_or_insert_with(|| cause.clone());
            let sources: BTreeSet<_> = desired.iter().filter_map(|desired| desired.origin.source.as_ref()).collect();
            let is_source = |read: &&Read| read.objects.is_empty() || sources.iter().any(|it| read.query.covers(it));
            self.sources.extend(evaluated.reads.iter().filter(is_source).cloned());
        }
        if sound {
            self.missing.extend(evaluated.missing());
        }
        self.cached |= evaluated.reads.iter().any(|read| read.cached.is_some());
        self.failure = self.failure.take().or(failure.filter(|_| !lacking));
        self.desired.extend(desired.into_iter().filter(|desired| self.ids.insert(desired.id.clone())));
    }

    pub(super) fn dooms(&self, (id, known): &(Id, Known), rule: &Rule, prompt: Prompt<'_>) -> bool {
        let complete = || causes(known).iter().all(|cause| self.complete.contains(cause));
        !self.ids.contains(id)
            && match &known.origin {
                Some(origin) => origin.definition == rule.definition && (complete() || self.lacks_source(known)),
                // Kyverno may have left it in place on purpose, unless the trigger has only now stopped matching.
                None => complete() && prompt.changed && self.applies.is_none(),
            }
    }

    pub(super) fn lacks_source(&self, known: &Known) -> bool {
        known.origin.as_ref().and_then(|origin| origin.source.as_ref()).is_some_and(|it| self.missing.contains(it))
    }
}
