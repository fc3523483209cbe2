//! Works out since when a rule has wanted an object. An object that was created before then is the user's, so a time
//! that is too early could overwrite it.
//!
//! A new claim therefore counts from the evaluation that makes it. It counts from an earlier time only with a proof that
//! nothing which decides the object's name has changed since: the policy, the trigger, and what the rule looks up. There is no
//! such proof for most look-ups, so their answers are taken to be unchanged for a few seconds after a write, and no longer.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use pintle_policy::Reads;
use pintle_value::{Str, Value, format_str};

use super::run::RuleRun;
use super::{Candidate, Evidence};
use crate::Id;
use crate::policy_version::{Rule, version_label};
use crate::record::Changes;
use crate::sync::inventory::{RuleMatch, ServerTime};

/// Long enough for a running leader to come to a write. An object that is applied together with its trigger, such as a
/// ResourceQuota with its Namespace, is then taken over whatever the rule looks up.
const LOOK_UPS_HOLD_FOR: SignedDuration = SignedDuration::from_secs(5);

/// The times from which the new claims of one evaluation count.
pub(super) struct WantedSince {
    now: ServerTime,
    earlier: Option<EarlierMatch>,
    /// The objects that the earlier time holds for.
    proven: BTreeSet<Id>,
    /// The versions of the policy and of the trigger that were evaluated.
    versions: Str,
}

/// A time at which this version of the rule matched the trigger, of which at most the status has changed since.
#[derive(Clone, Copy)]
struct EarlierMatch {
    time: ServerTime,
    has_same_status: bool,
    /// Whether it is within [`LOOK_UPS_HOLD_FOR`].
    is_recent: bool,
}

impl WantedSince {
    pub(super) fn new(candidate: &Candidate, rule: &Rule, trigger: &Value, run: &RuleRun, now: Timestamp) -> Self {
        let policy_version = version_label(&rule.entry.policy);
        let versions = format_str!("{policy_version}/{}", trigger.resource_version());
        let earlier = match (&candidate.evidence, candidate.rule_match.awaiting) {
            (Evidence::Admitted(write), _)
                if write.is_latest
                    && write.admitted_under == policy_version
                    && is_same_but_for_status(&write.sent, trigger) =>
            {
                Some(EarlierMatch {
                    time: ServerTime::of(write.time, trigger),
                    has_same_status: Changes::between(&write.sent, trigger).is_empty(),
                    is_recent: now.duration_since(write.time) <= LOOK_UPS_HOLD_FOR,
                })
            }
            (_, Some(time)) if candidate.rule_match.awaiting_versions == versions => Some(EarlierMatch {
                time,
                has_same_status: true,
                is_recent: false,
            }),
            _ => None,
        };
        Self {
            now: ServerTime::after(now),
            earlier,
            proven: earlier.map(|it| it.objects(rule, trigger, run)).unwrap_or_default(),
            versions,
        }
    }

    pub(super) fn of(&self, object: &Id) -> ServerTime {
        match self.earlier {
            Some(earlier) if self.proven.contains(object) => earlier.time,
            _ => self.now,
        }
    }

    /// Records since when the rule has been waiting for a source, if it `is_waiting`.
    pub(super) fn note_waiting(&self, rule_match: &mut RuleMatch, is_waiting: bool) {
        if !is_waiting {
            rule_match.awaiting = None;
            rule_match.awaiting_versions = Str::default();
            return;
        }
        rule_match.awaiting = match self.earlier {
            Some(earlier) if earlier.has_same_status => Some(earlier.time),
            _ => Some(self.now),
        };
        rule_match.awaiting_versions.clone_from(&self.versions);
    }
}

impl EarlierMatch {
    /// Those of a run's objects that the rule wanted at this time too, or would have with their sources in place.
    fn objects(self, rule: &Rule, trigger: &Value, run: &RuleRun) -> BTreeSet<Id> {
        let reads = &run.evaluated.reads;
        let sources: BTreeSet<_> = run
            .manifests
            .iter()
            .filter_map(|it| it.origin.source.as_ref())
            .collect();
        let mut objects_read = reads.iter().flat_map(|read| &read.objects);
        // Otherwise an expression chooses the objects, and may go by a source's content or by another's absence.
        let names_its_objects = !rule.definition.is_empty();
        let reads_only_sources = !run.evaluated.has_other_look_ups
            && !rule.reads(Reads::NAMESPACE)
            && objects_read.all(|object| sources.contains(&Id::of(object)))
            && (names_its_objects || reads.iter().all(|read| !read.objects.is_empty()));
        if !reads_only_sources && !self.is_recent {
            return BTreeSet::new();
        }
        let reads_by_name = reads.iter().filter(|read| !read.selection.name.is_empty());
        let named_sources: BTreeSet<_> = reads_by_name.flat_map(|read| &read.objects).map(Id::of).collect();
        let mut objects = BTreeSet::new();
        for manifest in &run.manifests {
            let was_wanted = match &manifest.source {
                None => reads.is_empty() || self.is_recent,
                Some(source) if names_its_objects && named_sources.contains(&Id::of(source)) => true,
                // Any write of the source may have made the rule want this copy, so it must be older than the trigger.
                Some(source) => self.has_same_status && source.revision() < trigger.revision(),
            };
            if was_wanted && !run.wanted_later.contains(&manifest.id) {
                objects.insert(manifest.id.clone());
            }
        }
        objects
    }
}

/// After any other change, the trigger may have ceased to match for a while, by writes that have not been received.
fn is_same_but_for_status(sent: &Value, trigger: &Value) -> bool {
    let [sent, trigger] = [sent, trigger].map(|object| {
        let mut object = object.clone();
        object.unset(&["status"]);
        object
    });
    Changes::between(&sent, &trigger).is_empty()
}
