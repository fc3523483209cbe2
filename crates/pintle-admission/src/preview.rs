//! What the webhooks would answer, for a caller that has neither an API server nor a request from one.

use pintle_api::Problems;
use pintle_cluster::Config;
use pintle_engine::{Outcome, Request, World, evaluate, world};
use pintle_policy::matcher::{ApiType, Selector};
use pintle_policy::{Phase, Policy, PolicySet};
use pintle_value::Value;

use crate::Options;
use crate::answer::blocks;
use crate::checks::kinds;
use crate::resources::{is_excluded, passes_over};
pub use crate::rights::{Right, missing};
use crate::route::Stage;

/// What both rounds of webhooks make of a request.
pub struct Decision {
    /// With its object as mutated.
    pub request: Request,
    /// The outcomes for which it is refused.
    pub refusals: Vec<Outcome>,
    pub other_outcomes: Vec<Outcome>,
}

/// `None` if the configuration puts the request out of every policy's reach. The conditions that the API server
/// evaluates for a webhook are taken to hold.
pub fn decide(
    policies: &PolicySet,
    mut request: Request,
    world: &dyn World,
    config: &Config,
    options: &Options,
) -> Result<Option<Decision>, world::Error> {
    if is_excluded(&request, config, world)? || !is_sent(&request, config, world)? {
        return Ok(None);
    }
    let (mut refusals, mut other_outcomes) = (Vec::new(), Vec::new());
    for stage in Stage::ALL {
        request.stage = match stage {
            Stage::Mutate if request.object().is_null() => continue,
            Stage::Mutate => pintle_engine::Stage::Mutating,
            Stage::Validate => pintle_engine::Stage::Validating,
        };
        let phases = [Phase::Mutate, Phase::VerifyImages, Phase::Validate].into_iter().filter(|it| stage.runs(*it));
        let rules = phases.flat_map(|phase| request.candidates(policies, phase));
        let rules = rules.filter(|entry| entry.policy.settings.admission && !passes_over(entry, &request, options));
        let evaluation = evaluate(rules, &request, world);
        for outcome in evaluation.outcomes {
            if blocks(&outcome, stage, options) { &mut refusals } else { &mut other_outcomes }.push(outcome);
        }
        if !refusals.is_empty() {
            break;
        }
        if stage == Stage::Mutate {
            request = request.with_object(evaluation.object);
        }
    }
    Ok(Some(Decision { request, refusals, other_outcomes }))
}

/// Whether the selectors that the configuration gives every webhook take in the request.
fn is_sent(request: &Request, config: &Config, world: &dyn World) -> Result<bool, world::Error> {
    let selects = |key: &str, object: &Value| match config.webhook_selectors.get(key) {
        Some(selector) => Selector::parse(selector).is_ok_and(|selector| selector.matches(object.labels())),
        None => true,
    };
    let in_reach = match request.namespace() {
        _ if config.webhook_selectors.is_null() => return Ok(true),
        _ if request.api().is_namespace() => selects("namespaceSelector", request.subject()),
        "" => true,
        name => selects("namespaceSelector", &world.namespace(name)?),
    };
    let objects = [request.object(), request.old_object()];
    Ok(in_reach && objects.into_iter().any(|object| !object.is_null() && selects("objectSelector", object)))
}

/// What the webhook for policies would object to in one that compiles, and the rights without which it refuses it.
/// `old` is null for a new policy.
pub fn examine(policy: &Policy, old: &Value, served: &[ApiType]) -> (Problems, Vec<Right>) {
    let (mut problems, findings) = (pintle_policy::check_write(old, &policy.source), kinds::examine(policy, served));
    problems.extend(findings.problems);
    (problems, findings.rights.into_iter().map(|(_, right)| right).collect())
}
