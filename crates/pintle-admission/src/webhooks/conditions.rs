//! Evaluates a classic policy's webhook conditions in place of the API server.
//!
//! A policy that has just been created or given conditions arrives on a shared webhook until the leader has stored its
//! own. It must not apply to the requests that its conditions leave out.

use std::sync::Arc;

use pintle_engine::{Outcome, Request, Status, World, evaluate};
use pintle_policy::{FailurePolicy, Policy, PolicySet};
use pintle_value::json;

pub(crate) struct Conditions {
    pub(crate) policy: Arc<Policy>,
    /// Kubernetes gives a webhook's conditions the same variables and functions as a ValidatingAdmissionPolicy's. So
    /// they are compiled as one, which passes whatever they select.
    compiled: PolicySet,
}

impl Conditions {
    /// `None` if the policy has no conditions that only the API server would evaluate.
    pub(crate) fn of(policy: &Arc<Policy>) -> Option<Self> {
        let conditions = &policy.settings.webhook_conditions;
        if conditions.is_empty() || policy.id.kind.evaluates_webhook_conditions() {
            return None;
        }
        let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
        let compiled = Policy::compile(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": "webhook"},
            "spec": {
                "matchConstraints": {"resourceRules": [everything]},
                "matchConditions": conditions,
                "validations": [{"expression": "true"}],
            },
        }))?;
        Some(Self {
            policy: Arc::clone(policy),
            compiled: PolicySet::new(vec![Arc::new(compiled)], Vec::new()),
        })
    }

    /// Whether the policy is to run. If a condition cannot be evaluated, it runs unless its errors are ignored.
    pub(crate) fn hold(&self, request: &Request, world: &dyn World) -> bool {
        let id = &self.policy.id;
        if id.kind.namespaced && id.namespace != request.namespace() {
            return false;
        }
        let outcomes = evaluate(self.compiled.entries(), request, world).outcomes;
        match outcomes.first().map_or(Status::Skip, Outcome::status) {
            Status::Pass => true,
            Status::Skip => false,
            Status::Fail | Status::Warn | Status::Error => self.policy.settings.failure_policy == FailurePolicy::Fail,
        }
    }
}
