//! Finds the rules about which a comparison has shown too little.
//!
//! Two sets agree on any request that neither of them acts on. So a rule counts as checked only if it has decided some
//! request: it was the only rule of its set to fail, or it changed, generated or deleted an object. An old rule that
//! checks objects must also have let one pass, or a new rule that refuses everything would seem equal to it.

use std::collections::HashSet;

use pintle_engine::trace::RuleTrace;
use pintle_engine::{Effect, Reason, Status};
use pintle_policy::{Id, Phase, Policy, Rule};
use pintle_value::{Str, Value};

use crate::Side;

pub struct UncheckedRule {
    pub policy: Id,
    /// Empty for the kinds that have no named rules.
    pub rule: Str,
    pub gap: Gap,
}

/// What no request has made a rule do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    NeverFailed,
    /// It failed only together with another rule, whose failure would hide the loss of its own.
    NeverFailedAlone,
    NeverPassed,
    /// It never changed, generated or deleted an object.
    NeverActed,
}

/// A policy and one of its rules. A rule that autogen derives counts for the one that it is derived from.
type RuleKey = (Id, Str);

fn key(policy: &Policy, rule: &Rule) -> RuleKey {
    (policy.id.clone(), rule.written_name().into())
}

/// What the rules of one side have done so far.
#[derive(Default)]
pub(crate) struct Activity {
    failed: HashSet<RuleKey>,
    failed_alone: HashSet<RuleKey>,
    passed: HashSet<RuleKey>,
    acted: HashSet<RuleKey>,
}

impl Activity {
    /// Records what the rules did with one request.
    pub(crate) fn record(&mut self, rule_traces: &[RuleTrace]) {
        let has = |rule_trace: &RuleTrace, status| rule_trace.verdicts.iter().any(|verdict| verdict.status == status);
        let objects = |rule_trace: &RuleTrace| has(rule_trace, Status::Fail) || has(rule_trace, Status::Error);
        let key_of = |rule_trace: &RuleTrace| key(&rule_trace.entry.policy, &rule_trace.entry.rule);
        let failing: HashSet<_> = rule_traces
            .iter()
            .filter(|rule_trace| objects(rule_trace))
            .map(key_of)
            .collect();
        for rule_trace in rule_traces.iter().filter(|rule_trace| rule_trace.matched) {
            let is_excused = rule_trace
                .verdicts
                .iter()
                .any(|it| it.reason == Some(Reason::ExistingViolation));
            if has(rule_trace, Status::Fail) {
                self.failed.insert(key_of(rule_trace));
                if failing.len() == 1 {
                    self.failed_alone.insert(key_of(rule_trace));
                }
            } else if !objects(rule_trace) && !is_excused {
                self.passed.insert(key_of(rule_trace));
            }
            if has_effect(rule_trace) {
                self.acted.insert(key_of(rule_trace));
            }
        }
    }

    fn gap(&self, policy: &Policy, rule: &Rule) -> Option<Gap> {
        let key = key(policy, rule);
        if !matches!(rule.action.phase(), Phase::Validate | Phase::VerifyImages) {
            return if self.acted.contains(&key) {
                None
            } else {
                Some(Gap::NeverActed)
            };
        }
        if !self.failed.contains(&key) {
            Some(Gap::NeverFailed)
        } else if !self.failed_alone.contains(&key) {
            Some(Gap::NeverFailedAlone)
        } else if !self.passed.contains(&key) && !refuses_all(policy.path_of(rule).find(&policy.source)?) {
            Some(Gap::NeverPassed)
        } else {
            None
        }
    }

    /// The unchecked rules of a side. A policy that the other side has too, word for word, needs no check.
    pub(crate) fn unchecked(&self, side: &Side, other: &Side) -> Vec<UncheckedRule> {
        let mut unchecked = Vec::new();
        for policy in side.set.policies() {
            let is_same = |it: &Policy| it.id == policy.id && it.has_same_spec(policy);
            if other.set.policies().iter().any(|it| is_same(it)) {
                continue;
            }
            for rule in policy.rules.iter().filter(|rule| !rule.derived) {
                if let Some(gap) = self.gap(policy, rule) {
                    unchecked.push(UncheckedRule {
                        policy: policy.id.clone(),
                        rule: rule.name.clone(),
                        gap,
                    });
                }
            }
        }
        unchecked
    }
}

fn has_effect(rule_trace: &RuleTrace) -> bool {
    rule_trace.verdicts.iter().any(|verdict| match &verdict.effect {
        Effect::Patched(after) => after != rule_trace.request.object(),
        Effect::Target(target) => target.after != target.before,
        Effect::None => rule_trace.entry.rule.action.phase() == Phase::Delete && verdict.status == Status::Pass,
        effect => !effect.generated().is_empty(),
    })
}

/// Whether a rule is written to refuse all that it matches: a `deny` without conditions, or the expression `false`.
fn refuses_all(source: &Value) -> bool {
    let validate = &source["validate"];
    let conditions = &validate["deny"]["conditions"];
    let has_conditions = [conditions, &conditions["any"], &conditions["all"]]
        .iter()
        .any(|list| !list.items().is_empty());
    let mut expressions = source["validations"]
        .items()
        .iter()
        .chain(validate["cel"]["expressions"].items());
    (validate.get("deny").is_some() && !has_conditions)
        || expressions.any(|it| it["expression"].text().trim() == "false")
}
