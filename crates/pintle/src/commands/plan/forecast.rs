//! All that a plan says, as data. Its JSON is the command's.

use std::collections::BTreeSet;

use jiff::Timestamp;
use pintle_background::Id;
use pintle_background::rehearsal::generator;
use pintle_rehearsal::{Answer, Failure, Rehearsal, Stage, Write, is_policy_or_exception};
use pintle_value::Value;
use rayon::prelude::*;
use serde::Serialize;

use super::steps::Taken;
use super::survey::{Mutation, Objection, Survey};
use super::{diff, rights};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Forecast {
    /// Whether anything would follow from what is requested.
    pub(super) would_change: bool,
    pub(super) requested: Vec<Change>,
    /// The writes of the background and cleanup roles.
    pub(super) changes: Vec<Change>,
    /// How many more copies would be written, with no change but to the marks of their origin.
    pub(super) relabelled: usize,
    /// How many writes a cluster's dry run had no answer for.
    pub(super) untried: usize,
    pub(super) rollouts: BTreeSet<Id>,
    /// The restarts that the scheduler would hold.
    pub(super) held: Vec<Held>,
    pub(super) refused: BTreeSet<Objection>,
    pub(super) audited: BTreeSet<Objection>,
    pub(super) allowed: BTreeSet<Objection>,
    pub(super) mutated: Vec<Change>,
    pub(super) failures: Vec<Failure>,
    /// The ClusterRoles to add.
    pub(super) missing_rights: Vec<Value>,
    /// Why the plan may be incomplete.
    pub(super) gaps: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Change {
    /// `create`, `update`, `delete` or `keep`.
    pub(super) action: &'static str,
    pub(super) object: Id,
    pub(super) by: BTreeSet<String>,
    pub(super) diff: String,
}

#[derive(Serialize)]
pub(super) struct Held {
    pub(super) object: Id,
    /// Null if it depends on other workloads.
    until: Option<Timestamp>,
    pub(super) reason: String,
}

impl Forecast {
    pub(super) fn new(rehearsal: &Rehearsal, taken: Taken, survey: Survey) -> Self {
        let (stage, journal) = (rehearsal.stage(), rehearsal.take_journal());
        let mut written: Vec<_> = journal.writes().filter(|(id, _)| !stage.is_bookkeeping(id)).collect();
        let requested = || taken.writes.iter().map(|(id, write)| (id, write));
        let (refusals, untried) = dry_run(stage, requested().chain(written.iter().copied()));
        let is_refused: BTreeSet<_> = refusals.iter().map(|objection| objection.object.clone()).collect();
        written.retain(|(id, _)| !is_refused.contains(*id));

        let Survey {
            refused,
            audited,
            allowed,
            mutated,
        } = taken.admission.join(survey);

        let mut gaps = rehearsal.gaps();
        let added: Vec<_> = requested().map(|(_, write)| &write.after).collect();
        let missing = rights::missing(stage, &journal.rights, &added).map_err(|error| gaps.push(format!("{error:#}")));
        let mut forecast = Self {
            would_change: false,
            // The user has the whole of a new object at hand.
            requested: requested()
                .map(|(id, write)| Change::of(id, write, stage, !write.before.is_null()))
                .collect(),
            changes: written
                .par_iter()
                .map(|(id, write)| Change::of(id, write, stage, true))
                .collect(),
            rollouts: requested()
                .chain(written.iter().copied())
                .filter(|(id, it)| rolls(it) && !is_refused.contains(*id))
                .map(|it| it.0.clone())
                .collect(),
            held: Vec::from_iter(journal.held.iter().map(|(id, hold)| Held {
                object: id.clone(),
                until: hold.until(),
                reason: hold.to_string(),
            })),
            refused: refused
                .into_iter()
                .chain(refusals.into_iter().map(|it| masked(it, stage)))
                .collect(),
            relabelled: 0,
            untried,
            audited: audited.into_iter().collect(),
            allowed: allowed.into_iter().collect(),
            mutated: mutated
                .par_iter()
                .map(|Mutation(it)| Change::of(&Id::of(&it.after), it, stage, true))
                .collect(),
            failures: journal.failures.iter().cloned().collect(),
            missing_rights: missing.unwrap_or_default(),
            gaps,
        };
        forecast.relabelled = forecast.changes.extract_if(.., |change| change.is_empty()).count();
        forecast
            .requested
            .iter_mut()
            .filter(|change| change.is_empty())
            .for_each(|change| change.action = "keep");
        forecast.mutated.retain(|change| !change.is_empty());
        forecast.would_change = forecast.totals().iter().any(|(count, _)| *count > 0);
        forecast
    }

    /// How many there are of each consequence.
    pub(super) fn totals(&self) -> [(usize, &'static str); 11] {
        let changes = |action| self.changes.iter().filter(|change| change.action == action).count();
        let objects = |all: &BTreeSet<Objection>| all.iter().map(|it| &it.object).collect::<BTreeSet<_>>().len();
        [
            (changes("create"), "to create"),
            (changes("update"), "to update"),
            (changes("delete"), "to delete"),
            (self.rollouts.len(), "to roll"),
            (self.held.len(), "to roll later"),
            (objects(&self.refused), "refused"),
            (objects(&self.audited), "audited"),
            (objects(&self.allowed), "no longer refused"),
            (self.mutated.len(), "mutated"),
            (self.failures.len(), "failing"),
            (
                self.missing_rights.len(),
                if self.missing_rights.len() == 1 {
                    "role to add"
                } else {
                    "roles to add"
                },
            ),
        ]
    }
}

impl Change {
    /// Whether it is an update of nothing that a diff shows.
    fn is_empty(&self) -> bool {
        self.action == "update" && self.diff.is_empty()
    }

    fn of(id: &Id, write: &Write, stage: &Stage, with_diff: bool) -> Self {
        let (Write { before, after, causes }, secrecies) = (write, stage.secrecies(id));
        Self {
            action: if write.changes_something() {
                write.verb()
            } else {
                "keep"
            },
            object: secrecies.iter().fold(id.clone(), Id::masked),
            by: match generator(before) {
                Some(policy) if causes.is_empty() && after.is_null() => [policy.to_owned()].into(),
                _ => causes.clone(),
            },
            diff: if with_diff && !after.is_null() {
                diff::hunks(before, after, &secrecies)
            } else {
                String::new()
            },
        }
    }
}

/// What the API server itself would refuse, and how many writes it could not judge.
fn dry_run<'a>(stage: &Stage, writes: impl Iterator<Item = (&'a Id, &'a Write)>) -> (Vec<Objection>, usize) {
    let is_sent =
        |write: &Write| write.changes_something() && !write.after.is_null() && !is_policy_or_exception(&write.after);
    let (ids, writes): (Vec<_>, Vec<_>) = writes.filter(|(_, write)| is_sent(write)).unzip();
    let (mut refusals, mut untried) = (Vec::new(), 0);
    for ((id, write), answer) in ids.into_iter().zip(&writes).zip(stage.ground.dry_run(&writes)) {
        let operation = if write.before.is_null() { "CREATE" } else { "UPDATE" };
        match answer {
            Answer::Accepted => {}
            Answer::Unknown => untried += 1,
            Answer::Refused(message) => {
                refusals.push(Objection {
                    object: id.clone(),
                    operation,
                    by: write.causes.first().cloned(),
                    message,
                });
            }
        }
    }
    (refusals, untried)
}

/// The API server quotes what it refuses, and a rule may have taken that from a Secret.
fn masked(refusal: Objection, stage: &Stage) -> Objection {
    stage
        .secrecies(&refusal.object)
        .iter()
        .fold(refusal, |refusal, secrecy| Objection {
            message: secrecy.mask(&refusal.message).into_owned(),
            object: refusal.object.masked(secrecy),
            ..refusal
        })
}

/// Whether a workload's controller would replace its Pods.
fn rolls(Write { before, after, .. }: &Write) -> bool {
    let (old, new) = (&before["spec"], &after["spec"]);
    let is_workload = matches!(
        (after.gvk().group.as_str(), after.kind()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("argoproj.io", "Rollout")
    );
    let is_held = new["paused"] == Value::Bool(true) || new["updateStrategy"]["type"] == "OnDelete";
    is_workload && !before.is_null() && old["template"] != new["template"] && !is_held
}
