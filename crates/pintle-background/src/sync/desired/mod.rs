//! What a policy's synchronizing rules want for one trigger, and what that makes of each object it has a claim on.

mod random;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pintle_engine::Request;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
pub(super) use random::Drawings;
use run::{Finding, Run};

use super::decide::{Evaluation, RuleState, TriggerState};
use super::inventory::{Claim, Enrollment, Moment};
use super::rules::Version;
use crate::evaluate::{Evaluated, Evaluator, Read};
use crate::generated::Manifest;
use crate::keys::Keys;
use crate::plan::Rule;
use crate::{Error, Id};

/// An enrollment to evaluate.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) enrollment: Enrollment,
    pub(super) basis: Basis,
}

/// What speaks for an enrollment.
#[derive(Clone, Debug)]
pub(super) enum Basis {
    /// This write has just set the rule off, at this time.
    Admitted(Box<Request>, Timestamp),
    /// The ledger, or an origin that proves ownership.
    Recorded,
    /// Only an object's labels, so that it counts only if the rule wants that object.
    Labels,
    /// `generateExisting`.
    Existing,
}

#[derive(Clone)]
pub(super) enum Trigger {
    /// No rule needs it.
    Unread,
    Gone,
    Excluded,
    Present(ApiType, Value),
}

#[derive(Clone)]
pub(super) struct Inputs {
    pub(super) version: Arc<Version>,
    pub(super) keys: Keys,
    /// The newest first, since an object belongs to the first that wants it.
    pub(super) candidates: Vec<Candidate>,
    pub(super) now: Timestamp,
}

/// One object that is wanted, or was.
pub(super) struct Item {
    pub(super) rule: Str,
    pub(super) claim: Claim,
    /// As the claim's, but exact when the claim is new: only then can the object not have been written since.
    pub(super) since: Moment,
    pub(super) rule_state: RuleState,
    pub(super) trigger: TriggerState,
    pub(super) evaluation: Evaluation,
    /// For a rule that draws random values, a hash of its seed.
    pub(super) seed: Str,
    pub(super) manifest: Option<Manifest>,
    /// For a rule that draws random values, these take the place of the manifest's content.
    pub(super) drawings: Option<Drawings>,
}

impl Item {
    /// Whether `wanted` may be this object under a new name.
    pub(super) fn gives_way_to(&self, wanted: &Self) -> bool {
        self.evaluation == Evaluation::Unwanted
            && (&self.rule, &self.claim.source) == (&wanted.rule, &wanted.claim.source)
            && self.claim.since < wanted.claim.since
    }
}

#[derive(Default)]
pub(super) struct Desired {
    /// With the claims of all items, wanted or not, and whether each is to stay when it has none left.
    pub(super) enrollments: Vec<(Enrollment, bool)>,
    pub(super) items: Vec<Item>,
    /// The reads that gave a source, or found none.
    pub(super) sources: Vec<Read>,
    /// The sources that do not exist: all of them, and those that new enrollments miss.
    pub(super) awaited: Vec<Id>,
    pub(super) missing: Vec<Id>,
    pub(super) failure: Option<Error>,
    /// Whether a rule was found not to apply to a trigger that it was thought to apply to.
    pub(super) withdraws: bool,
    /// The first evaluations of new enrollments, for reports.
    pub(super) runs: Vec<(Request, Evaluated)>,
}

struct Builder<'a> {
    inputs: &'a Inputs,
    evaluator: &'a Evaluator<'a>,
    desired: Desired,
    /// By rule.
    claimed: BTreeMap<(Str, Arc<Id>), &'a Claim>,
    wanted: BTreeSet<(Str, Arc<Id>)>,
    applying: BTreeSet<Str>,
}

pub(super) fn desired(inputs: &Inputs, trigger: &Trigger, evaluator: &Evaluator<'_>) -> Desired {
    let claims = inputs.candidates.iter().rev().flat_map(|Candidate { enrollment, .. }| {
        enrollment
            .claims
            .iter()
            .map(|claim| ((enrollment.rule.clone(), Arc::clone(&claim.object)), claim))
    });
    let mut builder = Builder {
        inputs,
        evaluator,
        desired: Desired::default(),
        claimed: claims.collect(),
        wanted: BTreeSet::new(),
        applying: BTreeSet::new(),
    };
    let existing = existing(&inputs.version, trigger);
    let candidates = inputs.candidates.iter().chain(&existing);
    let evaluated: Vec<_> = candidates
        .map(|candidate| (candidate, builder.evaluate(candidate, trigger)))
        .collect();
    // A later enrollment may want what an earlier one does not, so nothing is unwanted until all have had their say.
    for (candidate, (enrollment, finding)) in evaluated {
        builder.finish(candidate, enrollment, &finding);
    }
    builder.desired
}

fn existing(version: &Version, trigger: &Trigger) -> Vec<Candidate> {
    let Trigger::Present(_, object) = trigger else {
        return Vec::new();
    };
    let rules = version
        .plan
        .synchronized()
        .filter(|rule| rule.runs_on_existing() && !rule.skips(object));
    let enrollment = |rule: &Rule| Enrollment {
        rule: rule.name().clone(),
        policy_uid: version.rules.policy_uid.clone(),
        trigger_uid: object.uid().into(),
        ..Enrollment::default()
    };
    rules
        .map(|rule| Candidate {
            enrollment: enrollment(rule),
            basis: Basis::Existing,
        })
        .collect()
}

impl Builder<'_> {
    /// Gives the enrollment with the claims on what it wants.
    fn evaluate(&mut self, candidate: &Candidate, trigger: &Trigger) -> (Enrollment, Finding) {
        let before = &candidate.enrollment;
        let mut enrollment = Enrollment {
            claims: Vec::new(),
            ..before.clone()
        };
        let finding = match (trigger, self.inputs.version.active(&before.rule)) {
            (Trigger::Excluded, _) => Finding::without_evaluation(TriggerState::Excluded, true),
            (Trigger::Gone, _) => Finding::without_evaluation(TriggerState::Gone, true),
            (_, None) => Finding::without_evaluation(TriggerState::Present, true),
            (Trigger::Present(api, object), Some(rule)) if !self.is_accounted_for(before) => {
                let run = run::run(self.inputs, self.evaluator, candidate, rule, (api, object));
                self.take_in(candidate, rule, object, run, &mut enrollment)
            }
            _ => Finding::without_evaluation(TriggerState::Present, false),
        };
        (enrollment, finding)
    }

    /// Whether newer enrollments of the rule apply, and want all that this one has a claim on.
    fn is_accounted_for(&self, enrollment: &Enrollment) -> bool {
        self.applying.contains(&enrollment.rule)
            && enrollment.claims.iter().all(|it| self.is_wanted(&enrollment.rule, it))
    }

    fn is_wanted(&self, rule: &Str, claim: &Claim) -> bool {
        self.wanted.contains(&(rule.clone(), Arc::clone(&claim.object)))
    }

    fn take_in(
        &mut self,
        candidate: &Candidate,
        rule: &Rule,
        trigger: &Value,
        run: Option<Run>,
        enrollment: &mut Enrollment,
    ) -> Finding {
        let Inputs { version, now, .. } = self.inputs;
        let is_namesake = enrollment.trigger_uid != trigger.uid();
        let state = if is_namesake {
            TriggerState::Gone
        } else {
            TriggerState::Present
        };
        let Some(run) = run else {
            return Finding::without_evaluation(state, is_namesake);
        };
        self.desired.failure = Error::worse(self.desired.failure.take().map_or(Ok(()), Err), run.failure.clone()).err();

        // What was made for another trigger or policy of the same name enrolls this one only by being wanted again.
        let is_tentative = matches!(candidate.basis, Basis::Labels)
            || is_namesake
            || enrollment.policy_uid != version.rules.policy_uid;
        if is_tentative
            && !run
                .manifests
                .iter()
                .any(|(manifest, _)| candidate.enrollment.claims(&manifest.id))
        {
            let is_complete = run.finding.is_complete || (is_namesake && run.evaluated.trouble.is_none());
            return Finding {
                trigger: state,
                is_complete,
                applies: false,
                ..run.finding
            };
        }

        self.follow_sources(&run);
        let Run {
            request,
            cause,
            evaluated,
            mut finding,
            manifests,
            ..
        } = run;
        let since = enrollment.awaiting.unwrap_or(match candidate.basis {
            Basis::Admitted(_, time) => Moment::of(time, trigger),
            _ => Moment::after(*now),
        });
        enrollment.policy_uid.clone_from(&version.rules.policy_uid);
        enrollment.trigger_uid = trigger.uid().into();
        enrollment.cause = cause;
        enrollment.awaiting = (!finding.missing.is_empty()).then_some(since);
        for (manifest, drawings) in manifests {
            enrollment
                .claims
                .extend(self.want(rule, manifest, since, &finding.seed, drawings));
        }

        let is_existing = matches!(candidate.basis, Basis::Existing);
        self.desired.withdraws |= finding.is_complete && !finding.applies && !is_existing;
        // Only the newest enrollment that applies is worth keeping without a claim.
        finding.applies = finding.applies && self.applying.insert(rule.name().clone());
        if finding.applies {
            self.desired.awaited.extend(finding.missing.iter().cloned());
        }
        if matches!(candidate.basis, Basis::Admitted(..)) || (is_existing && finding.applies) {
            // A policy that passes has made do without what it did not find.
            if !evaluated.passed() {
                self.desired.missing.extend(finding.missing.iter().cloned());
            }
            self.desired.runs.push((request, evaluated));
        }
        finding
    }

    fn follow_sources(&mut self, run: &Run) {
        let sources: BTreeSet<_> = run
            .manifests
            .iter()
            .filter_map(|(it, _)| it.origin.source.as_ref())
            .collect();
        let is_source =
            |read: &&Read| read.objects.is_empty() || read.objects.iter().any(|it| sources.contains(&Id::of(it)));
        if run.finding.applies {
            self.desired
                .sources
                .extend(run.evaluated.reads.iter().filter(is_source).cloned());
        }
    }

    /// `None` if a newer enrollment already wants the object.
    fn want(
        &mut self,
        rule: &Rule,
        manifest: Manifest,
        since: Moment,
        seed: &Str,
        drawings: Option<Drawings>,
    ) -> Option<Claim> {
        let key = (rule.name().clone(), Arc::new(manifest.id.clone()));
        let before = self.claimed.get(&key);
        let since = before.map_or(since, |claim| claim.since);
        let claim = Claim {
            object: before.map_or_else(|| Arc::clone(&key.1), |claim| Arc::clone(&claim.object)),
            since: since.rounded_up(),
            source: manifest.origin.source.clone().map(Arc::new),
            definition: rule.definition.clone(),
        };
        self.wanted.insert(key).then(|| {
            self.desired.items.push(Item {
                rule: rule.name().clone(),
                claim: claim.clone(),
                since,
                rule_state: RuleState::Synchronizing,
                trigger: TriggerState::Present,
                evaluation: Evaluation::Wanted,
                seed: seed.clone(),
                manifest: Some(manifest),
                drawings,
            });
            claim
        })
    }

    /// Adds the items that the enrollment has a claim on and that none wants.
    fn finish(&mut self, candidate: &Candidate, mut enrollment: Enrollment, finding: &Finding) {
        let version = &self.inputs.version;
        let definition = version.rules.rules.get(&enrollment.rule).map(|word| &word.definition);
        for claim in &candidate.enrollment.claims {
            // Each object is decided once, though two enrollments have a claim on it.
            if !self.wanted.insert((enrollment.rule.clone(), Arc::clone(&claim.object))) {
                continue;
            }
            let evaluation = match claim.source.as_deref() {
                _ if definition.is_some_and(|definition| *definition != claim.definition) && finding.is_complete => {
                    Evaluation::Redefined
                }
                Some(source) if finding.missing.contains(source) => Evaluation::SourceMissing,
                _ if finding.is_complete => Evaluation::Unwanted,
                _ => Evaluation::Undecided,
            };
            self.desired.items.push(Item {
                rule: enrollment.rule.clone(),
                claim: claim.clone(),
                since: claim.since,
                rule_state: version.state(&enrollment.rule, claim.source.is_some()),
                trigger: finding.trigger,
                evaluation,
                seed: finding.seed.clone(),
                manifest: None,
                drawings: None,
            });
            if !matches!(candidate.basis, Basis::Labels) || finding.applies {
                enrollment.claims.push(claim.clone());
            }
        }
        let stays = finding.applies || version.state(&enrollment.rule, false) == RuleState::Broken;
        self.desired.enrollments.push((enrollment, stays));
    }
}
