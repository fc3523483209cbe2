//! Works out one trigger's desired state: the objects that the policy's rules want, and those that they wanted before.
//!
//! This writes nothing and reads only through the evaluator, so the same code serves the pass on caches and the pass on
//! direct reads.

mod random;
mod run;
mod since;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use pintle_engine::{Request, Secrecy};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
pub(super) use random::{Variant, Variants};
use run::{Conclusion, RuleRun};
use since::WantedSince;

use super::decide::{Evaluation, RuleState, TriggerState};
use super::inventory::{Claim, RuleMatch, ServerTime};
use super::rule_history::ObservedPolicy;
use crate::evaluate::{Evaluated, Evaluator, Read};
use crate::generated::Manifest;
use crate::keys::Keys;
use crate::policy_version::Rule;
use crate::{Error, Id};

/// A rule that may match the trigger, and is to be evaluated.
#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) rule_match: RuleMatch,
    pub(super) evidence: Evidence,
}

/// Why a rule is thought to match.
#[derive(Clone, Debug)]
pub(super) enum Evidence {
    /// This write of the trigger has just matched.
    Admitted(Box<AdmittedWrite>),
    /// The ledger says so, or an origin that proves ownership.
    Recorded,
    /// Only an object's labels say so. That counts only if the rule wants that very object.
    Labels,
    /// The rule has `generateExisting`.
    Existing,
}

#[derive(Clone, Debug)]
pub(super) struct AdmittedWrite {
    pub(super) request: Request,
    /// The trigger as the write left it.
    pub(super) sent: Value,
    pub(super) time: Timestamp,
    /// See [`TriggerWrite`](super::TriggerWrite) for these two.
    pub(super) admitted_under: Str,
    pub(super) is_latest: bool,
}

pub(super) enum ObservedTrigger {
    /// The policy has no rule that needs it.
    Unread,
    Gone,
    Excluded,
    Present(ApiType, Value),
}

impl ObservedTrigger {
    /// Its resourceVersion; 0 if there is none.
    pub(super) fn revision(&self) -> u64 {
        match self {
            Self::Present(_, object) => object.revision(),
            _ => 0,
        }
    }
}

#[derive(Clone)]
pub(super) struct Inputs {
    pub(super) policy: Arc<ObservedPolicy>,
    pub(super) keys: Keys,
    /// The newest first, since an object belongs to the first that wants it.
    pub(super) candidates: Vec<Candidate>,
    pub(super) now: Timestamp,
}

/// An object that a rule wants, or wanted before.
pub(super) struct ClaimedObject {
    pub(super) rule: Str,
    pub(super) claim: Claim,
    /// As the claim's, but exact when the claim is new. Only then can the object not have been written since.
    pub(super) since: ServerTime,
    pub(super) rule_state: RuleState,
    pub(super) trigger: TriggerState,
    pub(super) evaluation: Evaluation,
    /// For a rule that draws random values or names, a hash of its seed.
    pub(super) seed: Str,
    /// `None` unless the object is wanted.
    pub(super) manifest: Option<Manifest>,
    /// For a rule that draws random values, one of these takes the place of the manifest's content.
    pub(super) variants: Option<Variants>,
}

impl ClaimedObject {
    /// Whether `wanted` may be this object under a new name.
    pub(super) fn is_replaced_by(&self, wanted: &Self) -> bool {
        self.evaluation == Evaluation::Unwanted
            && self.rule == wanted.rule
            && self.claim.source == wanted.claim.source
            && self.claim.since < wanted.claim.since
    }
}

#[derive(Default)]
pub(super) struct DesiredState {
    /// Each has the claims on its objects, wanted or not, and says whether it is to be kept when it has none left.
    pub(super) rule_matches: Vec<(RuleMatch, bool)>,
    /// The wanted ones come first.
    pub(super) objects: Vec<ClaimedObject>,
    /// The reads that gave a source, or found none.
    pub(super) sources: Vec<Read>,
    /// The sources that do not exist, by names that may be shown.
    pub(super) missing_sources: Vec<Id>,
    /// Those of them that a new match lacks. The user is told about these once.
    pub(super) newly_missing_sources: Vec<Id>,
    pub(super) failure: Option<Error>,
    /// Whether a rule was found not to apply to a trigger that it was thought to apply to.
    pub(super) has_lost_match: bool,
    /// The evaluations of new matches, for reports.
    pub(super) first_evaluations: Vec<(Request, Evaluated)>,
}

struct Builder<'a> {
    inputs: &'a Inputs,
    evaluator: &'a Evaluator<'a>,
    desired: DesiredState,
    /// The claims from before this evaluation, by rule and object. Those of an earlier trigger or policy of the same
    /// name are left out.
    earlier_claims: BTreeMap<(Str, Arc<Id>), &'a Claim>,
    /// The rule and the name of each object in `desired`.
    added: BTreeSet<(Str, Arc<Id>)>,
    /// The rules that have been found to apply.
    applying: BTreeSet<Str>,
}

pub(super) fn desired_state(inputs: &Inputs, trigger: &ObservedTrigger, evaluator: &Evaluator<'_>) -> DesiredState {
    let mut earlier_claims = BTreeMap::new();
    for Candidate { rule_match, .. } in &inputs.candidates {
        let is_same_trigger = matches!(trigger, ObservedTrigger::Present(_, it) if rule_match.trigger_uid == it.uid());
        if !is_same_trigger || rule_match.policy_uid != inputs.policy.history.policy_uid {
            continue;
        }
        for claim in &rule_match.claims {
            earlier_claims
                .entry((rule_match.rule.clone(), Arc::clone(&claim.object)))
                .or_insert(claim);
        }
    }
    let mut builder = Builder {
        inputs,
        evaluator,
        desired: DesiredState::default(),
        earlier_claims,
        added: BTreeSet::new(),
        applying: BTreeSet::new(),
    };
    let existing = generate_existing(&inputs.policy, trigger);
    let mut evaluated = Vec::new();
    for candidate in inputs.candidates.iter().chain(&existing) {
        let mut rule_match = candidate.rule_match.with_claims(Vec::new());
        let conclusion = builder.add_wanted(candidate, trigger, &mut rule_match);
        evaluated.push((candidate, rule_match, conclusion));
    }
    // A later candidate may want what an earlier one does not, so nothing is unwanted until all have been evaluated.
    for (candidate, rule_match, conclusion) in evaluated {
        builder.add_unwanted(candidate, rule_match, &conclusion);
    }
    builder.desired
}

/// A candidate for each rule with `generateExisting`.
fn generate_existing(policy: &ObservedPolicy, trigger: &ObservedTrigger) -> Vec<Candidate> {
    let ObservedTrigger::Present(_, object) = trigger else {
        return Vec::new();
    };
    let rules = policy
        .policy_version
        .synchronized()
        .filter(|rule| rule.runs_on_existing() && !rule.skips(object));
    let candidate = |rule: &Rule| Candidate {
        rule_match: RuleMatch {
            rule: rule.name().clone(),
            policy_uid: policy.history.policy_uid.clone(),
            trigger_uid: object.uid().into(),
            ..RuleMatch::default()
        },
        evidence: Evidence::Existing,
    };
    rules.map(candidate).collect()
}

impl Builder<'_> {
    /// Evaluates a candidate, adds the objects that it wants, and puts the claims on them into `rule_match`.
    fn add_wanted(
        &mut self,
        candidate: &Candidate,
        trigger: &ObservedTrigger,
        rule_match: &mut RuleMatch,
    ) -> Conclusion {
        let inputs = self.inputs;
        let (api, object, rule) = match (trigger, inputs.policy.synchronized_rule(&rule_match.rule)) {
            (ObservedTrigger::Excluded, _) => return Conclusion::nothing_wanted(TriggerState::Excluded),
            (ObservedTrigger::Gone, _) => return Conclusion::nothing_wanted(TriggerState::Gone),
            (_, None) => return Conclusion::nothing_wanted(TriggerState::Present),
            (ObservedTrigger::Present(api, object), Some(rule)) if !self.is_superseded(&candidate.rule_match) => {
                (api, object, rule)
            }
            _ => return Conclusion::unknown(),
        };
        // The trigger that matched has been deleted, and another has its name.
        let is_recreated = rule_match.trigger_uid != object.uid();
        let Some(mut run) = run::run(inputs, self.evaluator, candidate, rule, api, object) else {
            return if is_recreated {
                Conclusion::nothing_wanted(TriggerState::Gone)
            } else {
                Conclusion::unknown()
            };
        };
        let so_far = self.desired.failure.take().map_or(Ok(()), Err);
        self.desired.failure = Error::worse(so_far, run.failure.clone()).err();

        // What was made for another trigger or policy of the same name counts only if the rule wants it again.
        let is_unproven = matches!(candidate.evidence, Evidence::Labels)
            || is_recreated
            || rule_match.policy_uid != inputs.policy.history.policy_uid;
        if is_unproven && !run.manifests.iter().any(|it| candidate.rule_match.claims(&it.id)) {
            run.conclusion.applies = false;
            if is_recreated {
                run.conclusion.trigger = TriggerState::Gone;
                run.conclusion.is_complete |= run.evaluated.failed_read.is_none();
            }
            return run.conclusion;
        }
        rule_match.policy_uid.clone_from(&inputs.policy.history.policy_uid);
        rule_match.trigger_uid = object.uid().into();
        // The look-ups may have taken a while, and a claim must not be older than what they found.
        let now = inputs.now.max(self.evaluator.world.now());
        let since = WantedSince::new(candidate, rule, object, &run, now);
        self.add_run(&candidate.evidence, rule, run, &since, rule_match)
    }

    /// Whether newer matches of the rule apply, and want all that this one has a claim on.
    fn is_superseded(&self, rule_match: &RuleMatch) -> bool {
        let is_wanted = |claim: &Claim| {
            self.added
                .contains(&(rule_match.rule.clone(), Arc::clone(&claim.object)))
        };
        self.applying.contains(&rule_match.rule) && rule_match.claims.iter().all(is_wanted)
    }

    /// `since` is when the rule came to want the objects that it had no claim on yet.
    fn add_run(
        &mut self,
        evidence: &Evidence,
        rule: &Rule,
        mut run: RuleRun,
        since: &WantedSince,
        rule_match: &mut RuleMatch,
    ) -> Conclusion {
        if run.conclusion.applies {
            let sources: BTreeSet<_> = run
                .manifests
                .iter()
                .filter_map(|it| it.origin.source.as_ref())
                .collect();
            let is_source =
                |read: &&Read| read.objects.is_empty() || read.objects.iter().any(|it| sources.contains(&Id::of(it)));
            self.desired
                .sources
                .extend(run.evaluated.reads.iter().filter(is_source).cloned());
        }
        let mut conclusion = run.conclusion;
        rule_match.cause = run.cause;
        since.note_waiting(rule_match, !conclusion.missing_sources.is_empty());
        for manifest in run.manifests {
            let variants = run.variants.remove(&manifest.id);
            let since = since.of(&manifest.id);
            let claim = self.add_object(rule, manifest, since, &conclusion.seed, variants);
            rule_match.claims.extend(claim);
        }

        let is_existing = matches!(evidence, Evidence::Existing);
        self.desired.has_lost_match |= conclusion.is_no_match() && !is_existing;
        // Only the newest match that applies is worth keeping without a claim.
        conclusion.applies = conclusion.applies && self.applying.insert(rule.name().clone());
        // The rule may have taken the name of a source from a Secret.
        let secrecy = Secrecy::of_outcomes(&run.evaluated.outcomes);
        let missing_sources = || conclusion.missing_sources.iter().map(|id| id.clone().masked(&secrecy));
        if conclusion.applies {
            self.desired.missing_sources.extend(missing_sources());
        }
        if matches!(evidence, Evidence::Admitted(..)) || (is_existing && conclusion.applies) {
            // A policy that passes has made do without what it did not find.
            if !run.evaluated.passed() {
                self.desired.newly_missing_sources.extend(missing_sources());
            }
            self.desired.first_evaluations.push((run.request, run.evaluated));
        }
        conclusion
    }

    /// Adds a wanted object and gives the claim on it, unless a newer match of the rule already wants it.
    fn add_object(
        &mut self,
        rule: &Rule,
        manifest: Manifest,
        since: ServerTime,
        seed: &Str,
        variants: Option<Variants>,
    ) -> Option<Claim> {
        let key = (rule.name().clone(), Arc::new(manifest.id.clone()));
        let earlier = self.earlier_claims.get(&key);
        let since = match earlier {
            Some(claim) if claim.since != ServerTime::default() => claim.since,
            _ => since,
        };
        let claim = Claim {
            object: Arc::clone(earlier.map_or(&key.1, |claim| &claim.object)),
            since: since.rounded_up(),
            source: manifest.origin.source.clone().map(Arc::new),
            definition: rule.definition.clone(),
            // Finding this out is costly, and a name that is known to be public stays so.
            has_secret_name: earlier.is_none_or(|claim| claim.has_secret_name) && manifest.has_secret_name(),
        };
        if !self.added.insert(key) {
            return None;
        }
        self.desired.objects.push(ClaimedObject {
            rule: rule.name().clone(),
            claim: claim.clone(),
            since,
            rule_state: RuleState::Synchronizing,
            trigger: TriggerState::Present,
            evaluation: Evaluation::Wanted,
            seed: seed.clone(),
            manifest: Some(manifest),
            variants,
        });
        Some(claim)
    }

    /// Adds the objects that the candidate had a claim on, and that no match of its rule wants now.
    fn add_unwanted(&mut self, candidate: &Candidate, mut rule_match: RuleMatch, conclusion: &Conclusion) {
        let policy = &self.inputs.policy;
        let record = policy.history.rules.get(&rule_match.rule);
        let is_recreated = rule_match.trigger_uid != candidate.rule_match.trigger_uid
            || rule_match.policy_uid != candidate.rule_match.policy_uid;
        for claim in &candidate.rule_match.claims {
            // Each object is decided once, even if two matches have a claim on it.
            if !self.added.insert((rule_match.rule.clone(), Arc::clone(&claim.object))) {
                continue;
            }
            let is_redefined = record.is_some_and(|record| record.definition != claim.definition);
            let lacks_source = claim
                .source
                .as_deref()
                .is_some_and(|it| conclusion.missing_sources.contains(it));
            let evaluation = if is_redefined && conclusion.is_complete {
                Evaluation::Redefined
            } else if lacks_source {
                Evaluation::SourceMissing
            } else if conclusion.is_complete {
                Evaluation::Unwanted
            } else {
                Evaluation::Undecided
            };
            self.desired.objects.push(ClaimedObject {
                rule: rule_match.rule.clone(),
                claim: claim.clone(),
                since: claim.since,
                rule_state: policy.rule_state(&rule_match.rule, claim.source.is_some()),
                trigger: conclusion.trigger,
                evaluation,
                seed: conclusion.seed.clone(),
                manifest: None,
                variants: None,
            });
            if !matches!(candidate.evidence, Evidence::Labels) || conclusion.applies {
                let mut claim = claim.clone();
                if is_recreated {
                    claim.since = ServerTime::default();
                }
                rule_match.claims.push(claim);
            }
        }
        let still_applies = conclusion.applies || policy.rule_state(&rule_match.rule, false) == RuleState::Broken;
        self.desired.rule_matches.push((rule_match, still_applies));
    }
}
