//! What the webhooks would answer, for a caller that has neither an API server nor a request from one.

use pintle_api::Problems;
use pintle_cluster::Config;
use pintle_engine::{Outcome, Request, Rules, Secrecy, Stage, World, admit, world};
use pintle_policy::matcher::{ApiType, Selector};
use pintle_policy::{Policy, PolicySet, check_kinds};
use pintle_value::Value;

use crate::options::Options;
pub use crate::permissions::{ResourceAttributes, missing};
use crate::resources::is_excluded;

/// What the mutating and the validating webhooks together make of a request.
pub struct Decision {
    /// With its object as mutated.
    pub request: Request,
    /// The outcomes for which it is refused.
    pub refusals: Vec<Outcome>,
    pub other_outcomes: Vec<Outcome>,
    /// Whether it is refused, with no outcome, because only Pintle may change the object.
    pub is_protected: bool,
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
    request.secrecy = Secrecy::of_unseen_mutations(policies, &request, world);
    let admission_options = options.admission_options(Rules::Admission);
    let mut other_outcomes = Vec::new();
    // Mutating webhooks are registered for writes alone, unless a policy asks for more.
    let stages = if request.object().is_null() {
        &[Stage::Validating][..]
    } else {
        &[Stage::Mutating, Stage::Validating]
    };
    for stage in stages {
        request.stage = *stage;
        let decision = admit(policies, &request, &admission_options, world);
        other_outcomes.extend(decision.others().cloned());
        if !decision.is_allowed() {
            let refusals = decision.refusals().cloned().collect();
            let is_protected = decision.is_protected;
            return Ok(Some(Decision {
                request,
                refusals,
                other_outcomes,
                is_protected,
            }));
        }
        request = request.mutated(decision.object, &decision.outcomes);
    }
    Ok(Some(Decision {
        request,
        refusals: Vec::new(),
        other_outcomes,
        is_protected: false,
    }))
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
    Ok(in_reach
        && objects
            .into_iter()
            .any(|object| !object.is_null() && selects("objectSelector", object)))
}

/// What the webhook for policies would object to in one that compiles, and the permissions without which it refuses it.
/// `old` is null for a new policy.
pub fn examine(policy: &Policy, old: &Value, served: &[ApiType]) -> (Problems, Vec<ResourceAttributes>) {
    // The engine refuses a namespaced policy's HTTP calls too, unless they are allowed.
    let mut problems = policy.write_problems(old, true);
    let findings = check_kinds(policy, served);
    problems.extend(findings.problems);
    (problems, findings.calls.iter().map(ResourceAttributes::from).collect())
}
