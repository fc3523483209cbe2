//! Decides whether two observations differ, and whether that matters.

use std::fmt;

use pintle_engine::Status;
use pintle_policy::schema::{Merge, Schema};
use pintle_value::Value;

use crate::{Case, Observation};

pub struct Difference {
    pub kind: DifferenceKind,
    pub case: Case,
    pub old: Observation,
    pub new: Observation,
}

/// How the new policies differ from the old ones on a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DifferenceKind {
    Admits,
    Refuses,
    Misses,
    Reports,
    Warns,
    Mutates,
    Generates,
    MutatesExisting,
    Deletes,
    Settings,
}

impl fmt::Display for DifferenceKind {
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
            Self::Settings => "the same objects are generated or deleted, but with other settings",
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

/// Gives `Err` for a difference that matters, and `Ok(Some(..))` for one that is tolerated.
pub(crate) fn between(old: &Observation, new: &Observation) -> Result<Option<Tolerated>, DifferenceKind> {
    if only_classic_allows(old, new) || only_classic_allows(new, old) {
        return Ok(Some(Tolerated::ExistingViolation));
    }
    match (old.is_refused, new.is_refused) {
        (true, false) => return Err(DifferenceKind::Admits),
        (false, true) => return Err(DifferenceKind::Refuses),
        _ => {}
    }
    match (old.problems.is_empty(), new.problems.is_empty()) {
        (false, true) => return Err(DifferenceKind::Misses),
        (true, false) => return Err(DifferenceKind::Reports),
        _ => {}
    }
    let has_failure = |side: &Observation| side.problems.iter().any(|(status, _)| *status == Status::Fail);
    let mut tolerated = None;
    if has_failure(old) != has_failure(new) {
        tolerated = Some(Tolerated::FailureOrError);
    }
    if old.is_refused {
        return Ok(tolerated);
    }
    // A classic policy can also warn of a mutation, which no other kind does, so only warnings of problems count.
    let warns = |side: &Observation| side.is_warned && !side.problems.is_empty();
    let checks = [
        (old.is_deleted == new.is_deleted, DifferenceKind::Deletes),
        (warns(old) == warns(new), DifferenceKind::Warns),
        (old.generated == new.generated, DifferenceKind::Generates),
        (old.settings == new.settings, DifferenceKind::Settings),
    ];
    if let Some((_, kind)) = checks.into_iter().find(|(is_equal, _)| !is_equal) {
        return Err(kind);
    }
    let mutated = [
        (
            std::slice::from_ref(&old.object),
            std::slice::from_ref(&new.object),
            DifferenceKind::Mutates,
        ),
        (&old.targets, &new.targets, DifferenceKind::MutatesExisting),
    ];
    let sorted = |object: &Value| sorted_by_key(object, Schema::of(object.api_version(), object.kind()));
    for (old, new, kind) in mutated.into_iter().filter(|(old, new, _)| old != new) {
        if !old.iter().map(sorted).eq(new.iter().map(sorted)) {
            return Err(kind);
        }
        tolerated = Some(Tolerated::Order);
    }
    Ok(tolerated)
}

/// Whether one side lets an update through for a reason that the other side, which is all CEL, cannot express.
fn only_classic_allows(classic: &Observation, other: &Observation) -> bool {
    if other.can_excuse_updates {
        return false;
    }
    let keeps_violation =
        classic.allows_existing_violation && classic.problems.is_empty() && !other.problems.is_empty();
    let are_alike = classic.problems.is_empty() == other.problems.is_empty() && classic.object == other.object;
    keeps_violation || (classic.keeps_image && !are_alike)
}

/// The value with each list that is merged by key sorted by that key. Init containers run in order, and keep theirs.
fn sorted_by_key(value: &Value, schema: &Schema) -> Value {
    if value.as_object().is_none() {
        return value.clone();
    }
    Value::object(value.entries().map(|(name, member)| {
        let field = schema.field(name);
        if member.as_array().is_none() {
            return (name.clone(), sorted_by_key(member, field.schema));
        }
        let mut items: Vec<_> = member
            .items()
            .iter()
            .map(|item| sorted_by_key(item, field.schema))
            .collect();
        match field.patch {
            Merge::Keyed([key, ..]) if name != "initContainers" => {
                items.sort_by_cached_key(|item| item[*key].to_string())
            }
            Merge::Set => items.sort_by_cached_key(Value::to_string),
            _ => {}
        }
        (name.clone(), items.into())
    }))
}
