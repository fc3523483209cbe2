//! Evaluates one rule for one trigger, and works out what that says about the objects that it did not ask for.

use std::collections::{BTreeMap, BTreeSet};

use pintle_engine::{Effect, Outcome, PartlyGenerated, Request, Status};
use pintle_policy::Reads;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};

use super::random::{self, Variants};
use super::{Candidate, Evidence, Inputs};
use crate::evaluate::{Evaluated, Evaluator, SeedAndClock};
use crate::generated::{Cause, Generator, Manifest, seed};
use crate::policy_version::Rule;
use crate::record::Changes;
use crate::sync::decide::TriggerState;
use crate::{Error, Id};

/// What one evaluation says about the objects that it did not ask for.
#[derive(Clone)]
pub(super) struct Conclusion {
    pub(super) trigger: TriggerState,
    /// Whether the evaluation names all that the rule wants. Only then is any other object unwanted.
    pub(super) is_complete: bool,
    pub(super) missing_sources: Vec<Id>,
    /// Whether the rule applies, or may once it can be evaluated.
    pub(super) applies: bool,
    /// For a rule that draws random values or names, a hash of its seed.
    pub(super) seed: Str,
}

impl Conclusion {
    /// The rule wants nothing for this trigger.
    pub(super) fn nothing_wanted(trigger: TriggerState) -> Self {
        Self {
            is_complete: true,
            trigger,
            ..Self::unknown()
        }
    }

    /// The rule was not evaluated, so nothing follows about its objects.
    pub(super) fn unknown() -> Self {
        Self {
            trigger: TriggerState::Present,
            is_complete: false,
            missing_sources: Vec::new(),
            applies: false,
            seed: Str::default(),
        }
    }

    fn of(rule: &Rule, evaluated: &Evaluated) -> Self {
        let partial = partly_generated(evaluated);
        let has_failed = evaluated.failure().is_err();
        // A precondition on anything but the trigger may be that the object does not exist yet, or may fail only for
        // the moment. So it is no reason to delete.
        let reads_only_trigger = !evaluated.read_outside && !rule.reads(Reads::OLD_OBJECT);
        let is_unmet_precondition = |outcome: &Outcome| {
            reads_only_trigger && outcome.status() == Status::Skip && outcome.verdict.exceptions.is_empty()
        };
        // A rule that does not match has no outcomes.
        let does_not_apply = !evaluated.is_preempted
            && !rule.reads(Reads::ROLES)
            && evaluated.outcomes.iter().all(is_unmet_precondition);
        let names_all_objects = match partial {
            Some(partial) => partial.is_otherwise_whole,
            None => evaluated.passed() && !has_failed,
        };
        Self {
            is_complete: evaluated.failed_read.is_none() && (does_not_apply || names_all_objects),
            missing_sources: partial.iter().flat_map(|it| &it.missing_sources).map(Id::of).collect(),
            applies: evaluated.passed() || has_failed || evaluated.failed_read.is_some(),
            ..Self::unknown()
        }
    }

    /// Whether the rule is known not to apply to the trigger.
    pub(super) fn is_no_match(&self) -> bool {
        self.is_complete && !self.applies
    }
}

pub(super) struct RuleRun {
    pub(super) request: Request,
    pub(super) cause: Cause,
    pub(super) evaluated: Evaluated,
    pub(super) conclusion: Conclusion,
    /// A missing source is no failure: it is waited for.
    pub(super) failure: Result<(), Error>,
    pub(super) manifests: Vec<Manifest>,
    pub(super) variants: BTreeMap<Id, Variants>,
    /// The objects that an admitted write did not ask for, though a later state of its trigger does.
    pub(super) wanted_later: BTreeSet<Id>,
}

/// Evaluates the rule on the trigger as it is now. Unless the trigger has just been written, the request that matched
/// is replayed. `None` if the rule reads a user that is not known for this trigger.
pub(super) fn run(
    inputs: &Inputs,
    evaluator: &Evaluator<'_>,
    candidate: &Candidate,
    rule: &Rule,
    api: &ApiType,
    trigger: &Value,
) -> Option<RuleRun> {
    let rule_match = &candidate.rule_match;
    let is_same_trigger = rule_match.trigger_uid == trigger.uid();
    let cause = if is_same_trigger {
        rule_match.cause.clone()
    } else {
        rule_match.cause.without_user()
    };
    let evaluate = |cause: Cause, request: Request, time| {
        let seed_and_clock = SeedAndClock {
            seed: seed(&inputs.keys, rule, trigger.uid(), ""),
            clock: cause.time.unwrap_or(time),
        };
        RuleRun::new(inputs, evaluator, rule, cause, request, seed_and_clock)
    };
    let replay = |cause: Cause| {
        let request = cause.replay(rule, api, trigger)?;
        Some(evaluate(cause, request, inputs.now))
    };
    let mut run = match &candidate.evidence {
        Evidence::Admitted(write) if is_same_trigger => {
            let evaluate_on = |object: &Value| {
                evaluate(
                    cause.clone(),
                    write.request.clone().with_object(object.clone()),
                    write.time,
                )
            };
            let mut run = evaluate_on(trigger);
            if !run.manifests.is_empty() && !Changes::between(&write.sent, trigger).is_empty() {
                run.wanted_later = &run.ids() - &evaluate_on(&write.sent).ids();
            }
            run
        }
        Evidence::Existing => replay(cause)?,
        _ => {
            let mut run = replay(cause.clone())?;
            // Only the last operation that matched is remembered. If the rule has since been edited to name the other
            // one, the trigger still matches, and its objects must not be deleted.
            if is_same_trigger && run.conclusion.is_no_match() && !rule_match.claims.is_empty() {
                let mut others = cause.with_other_operations().filter_map(replay);
                run = others.find(|other| other.conclusion.applies).unwrap_or(run);
            }
            // A replay has no old object. It is good only for the clones that were wanted before, which need none.
            if rule.reads(Reads::OLD_OBJECT) && !run.evaluated.outcomes.is_empty() {
                let was_wanted = |id: &Id| rule_match.awaiting.is_some() || rule_match.claims(id);
                run.manifests
                    .retain(|it| it.origin.source.is_some() && was_wanted(&it.id));
                run.conclusion.is_complete = false;
                run.conclusion.applies = true;
                run.failure = Ok(());
            }
            run
        }
    };
    // A default that stood in for a failed read is good enough for a new object, and not to overwrite one with.
    if let Some(failed_read) = &run.evaluated.failed_read
        && run.failure.is_ok()
    {
        let is_claimed = |id: &Id| inputs.candidates.iter().any(|it| it.rule_match.claims(id));
        run.manifests.retain(|manifest| !is_claimed(&manifest.id));
        run.failure = Err(Error::Unavailable(failed_read.clone()));
    }
    Some(run)
}

impl RuleRun {
    fn new(
        inputs: &Inputs,
        evaluator: &Evaluator<'_>,
        rule: &Rule,
        mut cause: Cause,
        request: Request,
        seed_and_clock: SeedAndClock,
    ) -> Self {
        let evaluated = evaluator.run(rule, &request, seed_and_clock);
        cause.time = evaluated.read_clock.then_some(seed_and_clock.clock);
        let generator = Generator {
            rule,
            request: &request,
            cause: &cause,
            keys: &inputs.keys,
            seed: seed_and_clock.seed,
        };
        let manifests = generator.manifests(&evaluated);
        let mut conclusion = Conclusion::of(rule, &evaluated);
        let has_generated_name = manifests
            .iter()
            .any(|it| !it.content["metadata"]["generateName"].is_null());
        if evaluated.draws > 0 || has_generated_name {
            conclusion.seed = format!("{:.8}", inputs.keys.sign(&["seed", &generator.seed.to_string()])).into();
        }
        let mut variants = BTreeMap::new();
        if evaluated.draws > 0 {
            let generate = |seed| {
                let reseeded = SeedAndClock { seed, ..seed_and_clock };
                generator.manifests(&evaluator.run(rule, &request, reseeded))
            };
            variants = random::variants(&generator, &manifests, evaluated.draws, generate);
        }
        let lacks_only_sources = partly_generated(&evaluated).is_some_and(|it| it.lacks_only_sources);
        Self {
            failure: if lacks_only_sources {
                Ok(())
            } else {
                evaluated.failure()
            },
            request,
            cause,
            evaluated,
            conclusion,
            manifests,
            variants,
            wanted_later: BTreeSet::new(),
        }
    }

    fn ids(&self) -> BTreeSet<Id> {
        self.manifests.iter().map(|manifest| manifest.id.clone()).collect()
    }
}

/// What the rule says it could not generate, unless a failed read makes that unreliable.
fn partly_generated(evaluated: &Evaluated) -> Option<&PartlyGenerated> {
    if evaluated.failed_read.is_some() {
        return None;
    }
    evaluated
        .outcomes
        .iter()
        .find_map(|outcome| match &outcome.verdict.effect {
            Effect::PartlyGenerated(partial) => Some(&**partial),
            _ => None,
        })
}
