//! Runs a set of policies on a case, and records what it does.

use std::collections::BTreeSet;

use pintle_engine::trace::RuleTrace;
use pintle_engine::{AdmissionOptions, Effect, Outcome, Reason, Request, Stage, Status, admit, evaluate};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Action, Entry, Phase};
use pintle_value::{Str, Value, format_str};

use crate::Side;
use crate::case::{Case, DEFAULT_TEXT, EXISTING};
use crate::world::CaseWorld;

#[derive(Clone, Default)]
pub struct Observation {
    pub is_refused: bool,
    pub is_warned: bool,
    /// The failures and errors of rules that check or mutate the object, with their messages.
    pub problems: Vec<(Status, Str)>,
    /// The object after all mutations.
    pub object: Value,
    pub generated: Vec<Value>,
    /// The stored objects that were changed.
    pub targets: Vec<Value>,
    pub is_deleted: bool,
    /// The settings that one request cannot show at work: which objects are synchronized, and when and how it deletes.
    pub settings: BTreeSet<Str>,
    pub(crate) can_excuse_updates: bool,
    /// Whether an update was let through because the old object had the same failure.
    pub(crate) allows_existing_violation: bool,
    /// Whether an update keeps an image, which a classic rule then does not verify or pin again.
    pub(crate) keeps_image: bool,
}

pub(crate) struct Run {
    pub(crate) observation: Observation,
    /// The trace of each rule that was evaluated.
    pub(crate) rule_traces: Vec<RuleTrace>,
    /// For each look-up that found nothing, the plural and an object that it would have found.
    pub(crate) missed: Vec<(Str, Value)>,
}

pub(crate) fn run(side: &Side, case: &Case, request: &Request, known: &[ApiType], has_roles: bool) -> Run {
    let world = CaseWorld {
        case,
        policies: &side.set,
        known,
        has_roles,
        options: Default::default(),
        trace: Default::default(),
        missed: Default::default(),
    };
    let outcomes_of = |phase, request: &Request| {
        let rules: Vec<_> = request
            .candidates(&side.set, phase)
            .filter(|it| runs_in_background(it, case))
            .collect();
        if rules.is_empty() {
            Vec::new()
        } else {
            evaluate(rules, request, &world).outcomes
        }
    };
    let mut observation = Observation {
        object: request.object().clone(),
        can_excuse_updates: side
            .set
            .policies()
            .iter()
            .any(|policy| policy.id.kind.can_excuse_updates()),
        ..Observation::default()
    };
    let outcomes = if case.operation() == EXISTING {
        outcomes_of(Phase::Validate, request)
    } else {
        let mut request = request.clone();
        // The mutating webhook is called only for writes.
        if matches!(request.operation(), Operation::Delete | Operation::Connect) {
            request.stage = Stage::Validating;
        }
        let decision = admit(&side.set, &request, &AdmissionOptions::default(), &world);
        observation.is_refused = !decision.is_allowed();
        observation.is_warned = decision.warnings().next().is_some();
        observation.object = without_verification_annotation(decision.object);
        decision.outcomes
    };
    observation.add_checks(&outcomes, request);

    if !observation.is_refused {
        let admitted = request.clone().with_object(observation.object.clone());
        for phase in [Phase::MutateExisting, Phase::Generate, Phase::Delete] {
            for outcome in outcomes_of(phase, &admitted) {
                observation.add_effect(&outcome);
            }
        }
    }
    for objects in [&mut observation.generated, &mut observation.targets] {
        objects.sort_by_cached_key(|it| [it.kind(), it.namespace(), it.name()].map(Str::new));
    }
    Run {
        observation,
        rule_traces: world.trace.take(),
        missed: world.missed.take(),
    }
}

impl Observation {
    fn add_checks(&mut self, outcomes: &[Outcome], request: &Request) {
        for outcome in outcomes {
            self.allows_existing_violation |= outcome.verdict.reason == Some(Reason::ExistingViolation);
            if outcome.rule.action.phase() == Phase::VerifyImages && outcome.policy.id.kind.can_excuse_updates() {
                let old_images = images(request.old_object());
                self.keeps_image = images(request.object()).iter().any(|image| old_images.contains(image));
            }
            if matches!(outcome.status(), Status::Fail | Status::Error) {
                self.problems.push((outcome.status(), outcome.verdict.message.clone()));
            }
        }
    }

    fn add_effect(&mut self, outcome: &Outcome) {
        if let Action::Delete(deletion) = &outcome.rule.action
            && outcome.status() == Status::Pass
        {
            self.is_deleted = true;
            self.settings
                .insert(format_str!("schedule: {}", outcome.policy.written_schedule()));
            if let Some(propagation) = &deletion.propagation {
                self.settings
                    .insert(format_str!("deletionPropagationPolicy: {propagation}"));
            }
        }
        for generated in outcome.verdict.effect.generated() {
            let mut object = generated.object.clone();
            // The API server does not store empty labels or annotations.
            for map in ["labels", "annotations"] {
                if object["metadata"][map].entries().len() == 0 {
                    object.unset(&["metadata", map]);
                }
            }
            if matches!(&outcome.rule.action, Action::Generate(generation) if generation.synchronize) {
                self.settings
                    .insert(format_str!("{} {} is synchronized", object.kind(), object.name()));
            }
            self.generated.push(object);
        }
        if let Effect::Target(target) = &outcome.verdict.effect
            && target.after != target.before
        {
            self.targets.push(target.after.clone());
        }
    }
}

/// The images in an object, less the one that every made-up container starts with.
fn images(value: &Value) -> Vec<&str> {
    let inner = value
        .items()
        .iter()
        .chain(value.entries().map(|(_, member)| member))
        .flat_map(images);
    inner
        .chain(value["image"].as_str().filter(|image| *image != DEFAULT_TEXT))
        .collect()
}

/// Only a classic rule notes on an object which of its images it has verified.
fn without_verification_annotation(mut object: Value) -> Value {
    if object
        .unset(&["metadata", "annotations", "kyverno.io/verify-images"])
        .is_some()
        && object.annotations().entries().len() == 0
    {
        object.unset(&["metadata", "annotations"]);
    }
    object
}

/// Whether scans and background work would run a rule for the case.
fn runs_in_background(entry: &Entry, case: &Case) -> bool {
    let names_deletes = || {
        entry
            .coverage
            .iter()
            .any(|it| it.operations.is_some_and(|named| named.has(Operation::Delete)))
    };
    match (&entry.rule.action, case.operation()) {
        (Action::Validate(_), _) => entry.policy.settings.background,
        (Action::MutateExisting(mutation), EXISTING) => mutation.runs.on_policy_update(),
        (Action::Generate(generation), EXISTING) => generation.existing,
        (Action::Delete(_), operation) => operation == EXISTING,
        (_, "DELETE") => names_deletes(),
        _ => entry.policy.settings.admission,
    }
}
