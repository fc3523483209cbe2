//! Takes an object through admission, and then through the rules that would do background work for it.

use std::borrow::Cow;
use std::sync::Arc;

use pintle_engine::{AdmissionOptions, Effect, Evaluation, Evaluator, Outcome, Request, Rules, admit, evaluate};
use pintle_policy::matcher::Operation;
use pintle_policy::{Entry, Phase, Policy, PolicySet};
use pintle_value::Value;

use crate::{OfflineCluster, PolicyWorld, variables};

const AFTER_ADMISSION: [Phase; 3] = [Phase::MutateExisting, Phase::Generate, Phase::Delete];

/// One policy's outcomes for an object in one phase.
#[derive(Clone, Debug)]
pub struct Response {
    pub policy: Arc<Policy>,
    pub phase: Phase,
    /// Never empty.
    pub outcomes: Vec<Outcome>,
    /// The object with the mutations of this policy and of those before it.
    pub object: Value,
}

/// The results of all policies for one object.
#[derive(Clone, Debug)]
pub struct ObjectResults {
    /// The object after all mutations.
    pub object: Value,
    pub responses: Vec<Response>,
    /// The outcomes for which admission would refuse it.
    pub refusals: Vec<Outcome>,
}

impl ObjectResults {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.responses.iter().flat_map(|response| &response.outcomes)
    }
}

pub(crate) fn run(
    offline: &OfflineCluster,
    policies: &PolicySet,
    request: Request,
    operation: Option<Operation>,
) -> ObjectResults {
    let rules = if offline.trace.is_some() {
        Rules::Unfiltered
    } else {
        Rules::All
    };
    let admission_options = AdmissionOptions {
        rules,
        ..AdmissionOptions::default()
    };
    let evaluator = ByPolicy {
        offline,
        policies,
        operation,
    };
    let decision = admit(policies, &request, &admission_options, &evaluator);
    let refusals = decision.refusals().cloned().collect();
    let given = request.object().clone();
    let mut outcomes = decision.outcomes;
    let admitted = request.mutated(decision.object, &outcomes);
    let (background, _) = admission_options.select(policies, &admitted, &AFTER_ADMISSION);
    outcomes.extend(evaluator.evaluate(&background, &admitted).outcomes);
    let object = admitted.object().clone();
    ObjectResults {
        responses: responses(outcomes, given, &object),
        object,
        refusals,
    }
}

/// Runs policies one at a time, because each may have values and objects of its own.
#[derive(Clone, Copy)]
struct ByPolicy<'a> {
    offline: &'a OfflineCluster,
    policies: &'a PolicySet,
    operation: Option<Operation>,
}

impl Evaluator for ByPolicy<'_> {
    fn evaluate(&self, rules: &[&Entry], request: &Request) -> Evaluation {
        let Self { offline, policies, .. } = *self;
        let phase = |entry: &Entry| entry.rule.action.phase();
        let run_together =
            |left: &&Entry, right: &&Entry| Arc::ptr_eq(&left.policy, &right.policy) && phase(left) == phase(right);
        let mut request = Cow::Borrowed(request);
        let mut outcomes = Vec::new();
        for rules in rules.chunk_by(run_together) {
            let Some(first @ Entry { policy, .. }) = rules.first() else {
                continue;
            };
            let values = &offline.variables.for_object(policy, request.name());
            // Cleanup sees stored objects, whatever request the user describes.
            let operation = if phase(first) == Phase::Delete {
                None
            } else {
                self.operation
            };
            let described = variables::apply_to_request(&request, values, operation);
            let world = PolicyWorld::new(offline, policies, rules, values, &described);
            let evaluation = evaluate(rules.iter().copied(), &described, &world);
            let is_patch = |outcome: &Outcome| matches!(outcome.verdict.effect, Effect::Patched(_));
            if evaluation.outcomes.iter().any(is_patch) {
                request = Cow::Owned(request.into_owned().mutated(evaluation.object, &evaluation.outcomes));
            }
            outcomes.extend(evaluation.outcomes);
        }
        Evaluation {
            object: request.object().clone(),
            outcomes,
        }
    }
}

/// Groups outcomes by policy and phase, following the object from how it was given to how it was admitted.
fn responses(outcomes: Vec<Outcome>, mut object: Value, admitted: &Value) -> Vec<Response> {
    let mut responses: Vec<Response> = Vec::new();
    for outcome in outcomes {
        let policy = Arc::clone(&outcome.policy);
        let phase = outcome.rule.action.phase();
        match &outcome.verdict.effect {
            _ if phase != Phase::Mutate => object = admitted.clone(),
            Effect::Patched(patched) => object = patched.clone(),
            _ => {}
        }
        match responses.last_mut() {
            Some(last) if Arc::ptr_eq(&last.policy, &policy) && last.phase == phase => {
                last.outcomes.push(outcome);
                last.object = object.clone();
            }
            _ => responses.push(Response {
                policy,
                phase,
                outcomes: vec![outcome],
                object: object.clone(),
            }),
        }
    }
    responses
}
