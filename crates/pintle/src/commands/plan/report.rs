//! The plan as data. `--output-format json` prints it as it is.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use pintle_background::Id;
use pintle_background::rehearsal::generator;
use pintle_engine::Secrecy;
use pintle_rehearsal::{DryRunResult, Failure, Overlay, Rehearsal, Write, dry_run, is_policy_or_exception};
use pintle_value::Value;
use rayon::prelude::*;
use serde::Serialize;

use super::admission::{AdmissionChanges, Mutation, Violation};
use super::steps::Requested;
use super::{diff, permissions};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    /// Whether anything would follow from what is requested.
    pub(super) would_change: bool,
    pub(super) requested: Vec<Change>,
    /// The writes of the background and cleanup roles.
    pub(super) changes: Vec<Change>,
    /// On how many other generated resources only Pintle's own labels and annotations would change.
    pub(super) relabelled: usize,
    /// How many writes a cluster's dry run had no answer for.
    pub(super) untried: usize,
    pub(super) rollouts: BTreeSet<Id>,
    /// The restarts that the scheduler would hold.
    pub(super) held: Vec<HeldRestart>,
    pub(super) refused: BTreeSet<Violation>,
    pub(super) audited: BTreeSet<Violation>,
    pub(super) allowed: BTreeSet<Violation>,
    pub(super) mutated: Vec<Change>,
    pub(super) failures: Vec<Failure>,
    /// The ClusterRoles to add.
    #[serde(rename = "missingRights")]
    pub(super) missing_permissions: Vec<Value>,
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
pub(super) struct HeldRestart {
    pub(super) object: Id,
    /// Null if it depends on other workloads.
    until: Option<Timestamp>,
    pub(super) reason: String,
}

impl Report {
    pub(super) fn new(rehearsal: &Rehearsal, requested: Requested, admission: AdmissionChanges) -> Self {
        let overlay = rehearsal.overlay();
        let journal = rehearsal.take_journal();
        let admission = requested.admission.join(admission);
        let requested: Vec<_> = requested.writes.iter().map(|(id, write)| (id, write)).collect();
        let mut caused: Vec<_> = journal.writes().filter(|(id, _)| !overlay.is_bookkeeping(id)).collect();

        let all = [requested.as_slice(), &caused].concat();
        let (refusals, untried) = refusals_by_server(overlay, &all);
        caused.retain(|(id, _)| !refusals.contains_key(*id));
        let rolling = all
            .iter()
            .filter(|(id, write)| rolls(write) && !refusals.contains_key(*id));
        let rollouts = rolling.map(|(id, _)| masked_id(id, overlay)).collect();
        let held = journal.held.iter().map(|(id, hold)| HeldRestart {
            object: masked_id(id, overlay),
            until: hold.until(),
            reason: hold.to_string(),
        });

        let mut changes: Vec<_> = caused
            .par_iter()
            .map(|(id, write)| Change::of(id, write, overlay, true))
            .collect();
        let relabelled = changes.extract_if(.., |change| change.is_empty()).count();
        let mutations = admission.mutated.par_iter();
        let mutated = mutations.map(|Mutation(write)| Change::of(&Id::of(&write.after), write, overlay, true));

        let mut gaps = rehearsal.gaps();
        let added: Vec<_> = requested.iter().map(|(_, write)| &write.after).collect();
        let missing_permissions = permissions::missing(overlay, &journal.permissions, &added).unwrap_or_else(|error| {
            gaps.push(format!("{error:#}"));
            Vec::new()
        });
        let mut report = Self {
            would_change: false,
            requested: requested
                .iter()
                .map(|(id, write)| Change::requested(id, write, overlay))
                .collect(),
            changes,
            relabelled,
            untried,
            rollouts,
            held: held.collect(),
            refused: admission.refused.into_iter().chain(refusals.into_values()).collect(),
            audited: admission.audited.into_iter().collect(),
            allowed: admission.allowed.into_iter().collect(),
            mutated: mutated.filter(|change| !change.is_empty()).collect(),
            failures: journal.failures.iter().cloned().collect(),
            missing_permissions,
            gaps,
        };
        report.would_change = report.totals().iter().any(|(count, _)| *count > 0);
        report
    }

    /// How many there are of each consequence.
    pub(super) fn totals(&self) -> [(usize, &'static str); 11] {
        let changes = |action| self.changes.iter().filter(|change| change.action == action).count();
        let objects = |all: &BTreeSet<Violation>| all.iter().map(|it| &it.object).collect::<BTreeSet<_>>().len();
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
                self.missing_permissions.len(),
                if self.missing_permissions.len() == 1 {
                    "ClusterRole to add"
                } else {
                    "ClusterRoles to add"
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

    /// A new object gets no diff, since the user has its manifest.
    fn requested(id: &Id, write: &Write, overlay: &Overlay) -> Self {
        let mut change = Self::of(id, write, overlay, !write.before.is_null());
        if change.is_empty() {
            change.action = "keep";
        }
        change
    }

    fn of(id: &Id, write: &Write, overlay: &Overlay, with_diff: bool) -> Self {
        let Write { before, after, causes } = write;
        let mut diff = String::new();
        if with_diff && !after.is_null() {
            diff = diff::hunks(before, after, &overlay.secrecies(id));
        }
        Self {
            action: if write.changes_something() {
                write.verb()
            } else {
                "keep"
            },
            object: masked_id(id, overlay),
            by: match generator(before) {
                Some(policy) if causes.is_empty() && after.is_null() => [policy.to_owned()].into(),
                _ => causes.clone(),
            },
            diff,
        }
    }
}

/// A rule may have computed the name from a Secret.
fn masked_id(id: &Id, overlay: &Overlay) -> Id {
    overlay.secrecies(id).iter().fold(id.clone(), Id::masked)
}

/// The writes that the real API server would refuse, and the number that it could not judge.
fn refusals_by_server(overlay: &Overlay, all: &[(&Id, &Write)]) -> (BTreeMap<Id, Violation>, usize) {
    let is_sent =
        |write: &Write| write.changes_something() && !write.after.is_null() && !is_policy_or_exception(&write.after);
    let (ids, writes): (Vec<_>, Vec<_>) = all.iter().copied().filter(|(_, write)| is_sent(write)).unzip();
    let mut refusals = BTreeMap::new();
    let mut untried = 0;
    for ((id, write), answer) in ids.into_iter().zip(&writes).zip(dry_run(&overlay.base, &writes)) {
        match answer {
            DryRunResult::Accepted => {}
            DryRunResult::Unknown => untried += 1,
            DryRunResult::Refused(message) => _ = refusals.insert(id.clone(), refusal(overlay, id, write, message)),
        }
    }
    (refusals, untried)
}

/// The API server quotes what it refuses, which may be a Secret or something that a rule took from one.
fn refusal(overlay: &Overlay, id: &Id, write: &Write, message: String) -> Violation {
    let mut secrecies = overlay.secrecies(id);
    if secrecies.is_empty() {
        secrecies.push(Secrecy::of_object(&write.after));
    }
    Violation {
        object: masked_id(id, overlay),
        operation: if write.before.is_null() { "CREATE" } else { "UPDATE" },
        by: write.causes.first().cloned(),
        message: secrecies
            .iter()
            .fold(message, |message, secrecy| secrecy.mask_refusal(&message)),
    }
}

/// Whether a workload's controller would replace its Pods.
fn rolls(Write { before, after, .. }: &Write) -> bool {
    let old = &before["spec"];
    let new = &after["spec"];
    let is_workload = matches!(
        (after.gvk().group.as_str(), after.kind()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("argoproj.io", "Rollout")
    );
    let is_restarted = old["template"] != new["template"] || old["restartAt"] != new["restartAt"];
    let is_held = new["paused"] == Value::Bool(true) || new["updateStrategy"]["type"] == "OnDelete";
    is_workload && !before.is_null() && is_restarted && !is_held
}
