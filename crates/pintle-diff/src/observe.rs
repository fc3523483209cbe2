//! What a set of policies does with a case, and how two such observations differ.

use std::fmt;

use pintle_engine::trace::Course;
use pintle_engine::{Effect, Outcome, Reason, Request, Status, Terms, admit, evaluate};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::schema::{Merge, Schema};
use pintle_policy::{Action, Entry, Phase};
use pintle_value::{Str, Value};

use crate::Side;
use crate::case::{Case, EXISTING, USUAL};
use crate::world::CaseWorld;

#[derive(Clone, Default)]
pub struct Observation {
    pub is_refused: bool,
    pub is_warned: bool,
    /// The failures and errors of rules that check or mutate the object, with their messages.
    pub problems: Vec<(Status, Str)>,
    /// After all mutations.
    pub object: Value,
    pub generated: Vec<Value>,
    /// The stored objects that were changed.
    pub targets: Vec<Value>,
    pub is_deleted: bool,
    /// Whether an update was let through because the old object had the same failure.
    is_excused: bool,
    /// Whether a classic rule has met an image in an update that it does not verify or pin again.
    keeps_image: bool,
}

/// How two sets differ on a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Admits,
    Refuses,
    Misses,
    Reports,
    Warns,
    Mutates,
    Generates,
    MutatesExisting,
    Deletes,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Admits => "the new policies admit what the old ones refuse",
            Self::Refuses => "the new policies refuse what the old ones admit",
            Self::Misses => "the new policies pass what the old ones report",
            Self::Reports => "the new policies report what the old ones pass",
            Self::Warns => "only one side warns the client",
            Self::Mutates => "the mutated objects differ",
            Self::Generates => "the generated objects differ",
            Self::MutatesExisting => "the changes to stored objects differ",
            Self::Deletes => "only one side deletes the object",
        })
    }
}

/// A difference that is counted, and is no reason to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerated {
    ExistingViolation,
    FailureOrError,
    Order,
}

impl fmt::Display for Tolerated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ExistingViolation => {
                "only the classic rule lets an update through that keeps an old violation or image"
            }
            Self::FailureOrError => "one side gives `fail` where the other gives `error`, with the same decision",
            Self::Order => "the entries of a merged list are in another order",
        })
    }
}

pub(crate) struct Run {
    pub(crate) observation: Observation,
    pub(crate) courses: Vec<Course>,
    pub(crate) missed: Vec<(Str, Value)>,
}

impl Side {
    pub(crate) fn run(&self, case: &Case, request: &Request, known: &[ApiType], has_roles: bool) -> Run {
        let (trace, missed, options) = Default::default();
        let world = CaseWorld {
            case,
            policies: &self.set,
            known,
            has_roles,
            options,
            trace,
            missed,
        };
        let rules = |phase, request: &Request| {
            request
                .candidates(&self.set, phase)
                .filter(|it| runs(it, case))
                .collect::<Vec<_>>()
        };
        let mut seen = Observation {
            object: request.object().clone(),
            ..Observation::default()
        };
        let outcomes = match request.operation() {
            _ if case.operation() == EXISTING => evaluate(rules(Phase::Validate, request), request, &world).outcomes,
            operation => {
                let mut request = request.clone();
                // The mutating webhook is called only for writes.
                if matches!(operation, Operation::Delete | Operation::Connect) {
                    request.stage = pintle_engine::Stage::Validating;
                }
                let decision = admit(&self.set, &request, &Terms::default(), &world);
                (seen.is_refused, seen.is_warned) = (!decision.is_allowed(), decision.warnings().next().is_some());
                seen.object = without_bookkeeping(decision.object);
                decision.outcomes
            }
        };
        seen.is_excused = outcomes
            .iter()
            .any(|it| it.verdict.reason == Some(Reason::ExistingViolation));
        let verifies = |it: &Outcome| it.rule.action.phase() == Phase::VerifyImages && it.policy.id.kind.is_classic();
        let kept = images(request.old_object());
        seen.keeps_image = outcomes.iter().any(verifies) && images(request.object()).iter().any(|it| kept.contains(it));
        let problems = outcomes
            .iter()
            .filter(|it| matches!(it.status(), Status::Fail | Status::Error));
        seen.problems = problems.map(|it| (it.status(), it.verdict.message.clone())).collect();

        let admitted = request.clone().with_object(seen.object.clone());
        let is_admitted = !seen.is_refused;
        for phase in [Phase::MutateExisting, Phase::Generate, Phase::Delete]
            .into_iter()
            .filter(|_| is_admitted)
        {
            evaluate(rules(phase, &admitted), &admitted, &world)
                .outcomes
                .iter()
                .for_each(|it| seen.add_effect(it));
        }
        for objects in [&mut seen.generated, &mut seen.targets] {
            objects.sort_by_cached_key(|it| [it.kind(), it.namespace(), it.name()].map(Str::new));
        }
        Run {
            observation: seen,
            courses: world.trace.take(),
            missed: world.missed.take(),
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
        .chain(value["image"].as_str().filter(|image| *image != USUAL))
        .collect()
}

/// Only a classic rule notes on an object which of its images it has verified.
fn without_bookkeeping(mut object: Value) -> Value {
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
fn runs(entry: &Entry, case: &Case) -> bool {
    let names_deletes = || {
        entry
            .coverage
            .iter()
            .any(|it| it.operations.is_some_and(|named| named.has(Operation::Delete)))
    };
    match (&entry.rule.action, case.operation()) {
        (Action::Validate(_), _) => entry.policy.settings.background,
        (Action::MutateExisting(retrofit), EXISTING) => retrofit.on_policy_update,
        (Action::Generate(generation), EXISTING) => generation.existing,
        (Action::Delete(_), operation) => operation == EXISTING,
        (_, "DELETE") => names_deletes(),
        _ => entry.policy.settings.admission,
    }
}

impl Observation {
    fn add_effect(&mut self, outcome: &Outcome) {
        self.is_deleted |= outcome.rule.action.phase() == Phase::Delete && outcome.status() == Status::Pass;
        for generated in outcome.verdict.effect.generated() {
            let mut object = generated.object.clone();
            // The API server stores neither.
            for map in ["labels", "annotations"]
                .into_iter()
                .filter(|map| generated.object["metadata"][*map].entries().len() == 0)
            {
                object.unset(&["metadata", map]);
            }
            self.generated.push(object);
        }
        if let Effect::Target(target) = &outcome.verdict.effect {
            self.targets
                .extend((target.after != target.before).then(|| target.after.clone()));
        }
    }

    /// `Err` for a difference that matters.
    pub(crate) fn compare(&self, new: &Self) -> Result<Option<Tolerated>, Kind> {
        let (excusing, other) = if self.is_excused { (self, new) } else { (new, self) };
        let is_excused = excusing.is_excused && excusing.problems.is_empty() && !other.problems.is_empty();
        let are_alike = self.problems.is_empty() == new.problems.is_empty() && self.object == new.object;
        if is_excused || (self.keeps_image != new.keeps_image && !are_alike) {
            return Ok(Some(Tolerated::ExistingViolation));
        }
        let either = |old: bool, new: bool, lost, gained| {
            if old == new {
                Ok(())
            } else {
                Err(if old { lost } else { gained })
            }
        };
        either(self.is_refused, new.is_refused, Kind::Admits, Kind::Refuses)?;
        either(
            !self.problems.is_empty(),
            !new.problems.is_empty(),
            Kind::Misses,
            Kind::Reports,
        )?;
        either(self.is_deleted, new.is_deleted, Kind::Deletes, Kind::Deletes)?;
        let has_failure = |side: &Self| side.problems.iter().any(|(status, _)| *status == Status::Fail);
        let mut tolerated = (has_failure(self) != has_failure(new)).then_some(Tolerated::FailureOrError);
        if self.is_refused {
            return Ok(tolerated);
        }
        // A classic policy can also warn of a mutation, which no other kind does.
        either(
            self.is_warned && !self.problems.is_empty(),
            new.is_warned && !new.problems.is_empty(),
            Kind::Warns,
            Kind::Warns,
        )?;
        either(true, self.generated == new.generated, Kind::Generates, Kind::Generates)?;
        let objects = [
            (
                std::slice::from_ref(&self.object),
                std::slice::from_ref(&new.object),
                Kind::Mutates,
            ),
            (&self.targets, &new.targets, Kind::MutatesExisting),
        ];
        for (old, new, kind) in objects.into_iter().filter(|(old, new, _)| old != new) {
            let sorted = |objects: &[Value]| {
                objects
                    .iter()
                    .map(|it| by_key(it, Schema::of(it.api_version(), it.kind())))
                    .collect::<Vec<_>>()
            };
            either(true, sorted(old) == sorted(new), kind, kind)?;
            tolerated = Some(Tolerated::Order);
        }
        Ok(tolerated)
    }
}

/// The value with each list that is merged by key in the order of its keys. Init containers run in theirs.
fn by_key(value: &Value, schema: &Schema) -> Value {
    let members = value.entries().map(|(name, member)| {
        let field = schema.field(name);
        let mut items: Vec<_> = member.items().iter().map(|item| by_key(item, field.schema)).collect();
        match field.patch {
            Merge::Keyed([key, ..]) if name != "initContainers" => {
                items.sort_by_cached_key(|item| item[*key].to_string())
            }
            Merge::Set => items.sort_by_cached_key(Value::to_string),
            _ => {}
        }
        (
            name.clone(),
            if member.as_array().is_some() {
                items.into()
            } else {
                by_key(member, field.schema)
            },
        )
    });
    if value.as_object().is_some() {
        Value::object(members)
    } else {
        value.clone()
    }
}
