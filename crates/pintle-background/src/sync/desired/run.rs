//! One evaluation of one enrollment.

use std::collections::BTreeMap;

use pintle_engine::{Effect, Outcome, PartlyGenerated, Request, Status};
use pintle_policy::Reads;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};

use super::random::{self, Drawings};
use super::{Basis, Candidate, Inputs};
use crate::evaluate::{Chance, Evaluated, Evaluator};
use crate::generated::{Cause, Generator, Manifest, seed};
use crate::plan::Rule;
use crate::sync::decide::TriggerState;
use crate::{Error, Id};

/// What one evaluation says about the objects that it did not ask for.
#[derive(Clone)]
pub(super) struct Finding {
    pub(super) trigger: TriggerState,
    /// Whether it names all that is wanted.
    pub(super) is_complete: bool,
    pub(super) missing: Vec<Id>,
    /// Whether the rule applies, or may once it can be evaluated.
    pub(super) applies: bool,
    pub(super) seed: Str,
}

impl Finding {
    pub(super) fn without_evaluation(trigger: TriggerState, is_complete: bool) -> Self {
        Self {
            trigger,
            is_complete,
            missing: Vec::new(),
            applies: false,
            seed: Str::default(),
        }
    }
}

pub(super) struct Run {
    pub(super) request: Request,
    pub(super) cause: Cause,
    pub(super) evaluated: Evaluated,
    pub(super) finding: Finding,
    /// A missing source is none: it is waited for.
    pub(super) failure: Result<(), Error>,
    pub(super) manifests: Vec<(Manifest, Option<Drawings>)>,
}

/// `None` if the rule reads a user that is not known for this trigger.
pub(super) fn run(
    inputs: &Inputs,
    evaluator: &Evaluator<'_>,
    candidate: &Candidate,
    rule: &Rule,
    (api, trigger): (&ApiType, &Value),
) -> Option<Run> {
    let (enrollment, keys) = (&candidate.enrollment, &inputs.keys);
    let is_namesake = enrollment.trigger_uid != trigger.uid();
    let mut cause = if is_namesake {
        enrollment.cause.without_user()
    } else {
        enrollment.cause.clone()
    };
    let (request, time, is_replay) = match &candidate.basis {
        Basis::Admitted(request, time) if !is_namesake => (request.clone().with_object(trigger.clone()), *time, false),
        basis => (
            cause.replay(rule, api, trigger)?,
            inputs.now,
            !matches!(basis, Basis::Existing),
        ),
    };
    let chance = Chance {
        seed: seed(keys, rule, trigger.uid(), ""),
        clock: cause.time.unwrap_or(time),
    };
    let evaluated = evaluator.run(rule, &request, chance);
    cause.time = evaluated.read_clock.then_some(chance.clock);
    let generator = Generator {
        rule,
        request: &request,
        cause: &cause,
        keys,
        seed: chance.seed,
    };
    let mut manifests = generator.manifests(&evaluated);
    let mut finding = weigh(rule, &evaluated);
    let mut failure = if partial(&evaluated).is_some_and(|it| it.lacks_only_sources) {
        Ok(())
    } else {
        evaluated.failure()
    };

    // A replay has no old object. It is good only for the clones that were wanted before, whose content needs none.
    if is_replay && rule.reads(Reads::OLD_OBJECT) && !evaluated.outcomes.is_empty() {
        manifests
            .retain(|it| it.origin.source.is_some() && (enrollment.awaiting.is_some() || enrollment.claims(&it.id)));
        (finding.is_complete, finding.applies, failure) = (false, true, Ok(()));
    }
    // A default that stood in for a failed read is good enough for a new object, and not to overwrite one with.
    if let (Some(trouble), Ok(())) = (&evaluated.trouble, &failure) {
        let is_claimed = |id: &Id| {
            inputs
                .candidates
                .iter()
                .any(|candidate| candidate.enrollment.claims(id))
        };
        manifests.retain(|manifest| !is_claimed(&manifest.id));
        failure = Err(Error::Unavailable(trouble.clone()));
    }
    if evaluated.draws > 0
        || manifests
            .iter()
            .any(|it| !it.content["metadata"]["generateName"].is_null())
    {
        finding.seed = format!("{:.8}", keys.sign(&["seed", &chance.seed.to_string()])).into();
    }
    let mut drawings = BTreeMap::new();
    if evaluated.draws > 0 {
        let generate = |seed| generator.manifests(&evaluator.run(rule, &request, Chance { seed, ..chance }));
        drawings = random::draw(&generator, &evaluated, generate);
    }
    let manifests = manifests
        .into_iter()
        .map(|manifest| (drawings.remove(&manifest.id), manifest));
    let manifests = manifests.map(|(drawings, manifest)| (manifest, drawings)).collect();
    Some(Run {
        request,
        cause,
        evaluated,
        finding,
        failure,
        manifests,
    })
}

fn partial(evaluated: &Evaluated) -> Option<&PartlyGenerated> {
    evaluated
        .outcomes
        .iter()
        .find_map(|outcome| match &outcome.verdict.effect {
            Effect::PartlyGenerated(partial) if evaluated.trouble.is_none() => Some(&**partial),
            _ => None,
        })
}

fn weigh(rule: &Rule, evaluated: &Evaluated) -> Finding {
    let partial = partial(evaluated);
    let has_failed = evaluated.failure().is_err();
    // A condition on anything but the trigger may well be that the object does not exist yet, or may not hold only
    // for the moment.
    let is_about_trigger = !evaluated.read_outside && !rule.reads(Reads::OLD_OBJECT);
    let is_unmet = |it: &Outcome| it.status() == Status::Skip && it.verdict.exceptions.is_empty();
    let is_withdrawn = !evaluated.is_preempted
        && !rule.reads(Reads::ROLES)
        && evaluated
            .outcomes
            .iter()
            .all(|outcome| is_about_trigger && is_unmet(outcome));
    let is_whole = partial.map_or(evaluated.passed() && !has_failed, |partial| partial.is_otherwise_whole);
    Finding {
        trigger: TriggerState::Present,
        is_complete: evaluated.trouble.is_none() && (is_withdrawn || is_whole),
        missing: partial
            .iter()
            .flat_map(|partial| &partial.missing_sources)
            .map(Id::of)
            .collect(),
        applies: evaluated.passed() || has_failed || evaluated.trouble.is_some(),
        seed: Str::default(),
    }
}
