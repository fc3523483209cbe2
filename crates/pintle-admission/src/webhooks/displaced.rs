//! Keeps a classic policy in force while the stored webhooks lag behind an edit of it.
//!
//! A policy's failure policy and webhook conditions decide its path, and the API server calls the old path until a
//! leader has rewritten the configuration. Meanwhile the policy is *displaced*. For a request that its own webhook is
//! not called for, exactly one shared webhook runs it, `/fail` before `/ignore`.
//!
//! Nothing is displaced while the stored webhooks are up to date, so ordinary reviews do not get here. This assumes that
//! the replica and the API server see the same configuration. For a moment after a write, they may not.

use std::collections::BTreeSet;
use std::sync::Arc;

use pintle_cluster::Cluster;
use pintle_engine::{Request, Status, World, evaluate};
use pintle_policy::{FailurePolicy, Id, Policy, PolicySet};
use pintle_value::{Value, json};

use super::exclusions::Exclusions;
use super::planner::{NAMESPACE_NAME, Planner, has_webhook, served};
use super::refusals::Refusals;
use super::webhook::Webhook;
use crate::callers::plain_path;
use crate::options::Options;
use crate::route::{PolicyRoute, WebhookType};

/// What a stored resource configuration has the API server call.
#[derive(Default)]
pub(crate) struct StoredWebhooks {
    shared: Vec<(FailurePolicy, Value)>,
    /// The policies that a path names.
    named: BTreeSet<Id>,
}

impl StoredWebhooks {
    pub(crate) fn of(configuration: &Value) -> Self {
        let mut stored = Self::default();
        for webhook in configuration["webhooks"].items() {
            let namespace = webhook["namespaceSelector"]["matchLabels"][NAMESPACE_NAME].text();
            match PolicyRoute::parse(&plain_path(webhook), namespace) {
                Some((_, PolicyRoute::Shared(Some(failure_policy)))) => {
                    stored.shared.push((failure_policy, webhook.clone()));
                }
                Some((_, route)) => stored.named.extend(route.ids().iter().cloned()),
                None => {}
            }
        }
        stored
    }
}

/// The policies that one shared webhook may have to run besides its own.
pub(crate) struct Displaced {
    /// Whether this is `/fail`, which comes first for a policy that belongs to neither shared webhook.
    is_first: bool,
    /// When the other shared webhook is called, if it is stored.
    other: Option<Filter>,
    /// The other webhook's policies, if it has not been written for all of them.
    of_other: Vec<Arc<Policy>>,
    /// The policies with conditions whose webhooks are not stored.
    conditional: Vec<(Arc<Policy>, Filter)>,
}

impl Displaced {
    /// For the shared webhook with the failure policy `own`. `None` if the stored webhooks are up to date.
    pub(crate) fn find(
        cluster: &Cluster,
        options: &Options,
        snapshot: &PolicySet,
        stored: &StoredWebhooks,
        webhook_type: WebhookType,
        own: FailurePolicy,
    ) -> Option<Self> {
        let is_delegated =
            |id: &Id| cluster.policies().status(id)["validatingadmissionpolicy"]["generated"].as_bool() == Some(true);
        let (mut of_other, mut conditional): (Vec<_>, Vec<_>) = snapshot
            .policies()
            .iter()
            .filter(|it| it.id.kind.shares_webhook_path() && has_webhook(it, webhook_type))
            .filter(|it| options.failure_policy(it) != own || !it.settings.webhook_conditions.is_empty())
            .filter(|it| !stored.named.contains(&it.id) && !is_delegated(&it.id))
            .cloned()
            .partition(|it| it.settings.webhook_conditions.is_empty());
        if of_other.is_empty() && conditional.is_empty() {
            return None;
        }
        let planner = Planner {
            options,
            exclusions: &Exclusions::of(&cluster.config()),
            served: &served(cluster),
        };
        let plan = |policies: &[Arc<Policy>]| planner.hooks(policies, &Refusals::default(), webhook_type);
        let other = stored.shared.iter().find(|(it, _)| *it != own).map(|(_, it)| it);
        let is_stored = |desired: &Webhook| other.is_some_and(|other| covers(other, desired));
        if plan(&of_other).iter().all(is_stored) {
            of_other.clear();
        }
        conditional.retain(|policy| !plan(std::slice::from_ref(policy)).is_empty());
        if of_other.is_empty() && conditional.is_empty() {
            return None;
        }
        let everything = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}]);
        let with_filter = |policy: Arc<Policy>| {
            let filter = Filter::new(&everything, &policy.settings.webhook_conditions);
            (policy, filter)
        };
        Some(Self {
            is_first: own == FailurePolicy::Fail,
            other: other.map(|other| Filter::new(&other["rules"], other["matchConditions"].items())),
            of_other,
            conditional: conditional.into_iter().map(with_filter).collect(),
        })
    }

    /// The policies that this webhook runs for a request.
    pub(crate) fn for_request(&self, request: &Request, world: &dyn World) -> Vec<Arc<Policy>> {
        let is_in_reach = |policy: &Policy| !policy.id.kind.namespaced || policy.id.namespace == request.namespace();
        let is_other_called = self.other.as_ref().and_then(|it| it.accepts(request, world)) == Some(true);
        let mut policies = Vec::new();
        if !is_other_called {
            policies.extend(self.of_other.iter().filter(|it| is_in_reach(it)).cloned());
        }
        if self.is_first || !is_other_called {
            for (policy, conditions) in self.conditional.iter().filter(|(it, _)| is_in_reach(it)) {
                let fails_closed = policy.settings.failure_policy == FailurePolicy::Fail;
                if conditions.accepts(request, world).unwrap_or(fails_closed) {
                    policies.push(Arc::clone(policy));
                }
            }
        }
        policies
    }
}

/// Whether a stored webhook is called for all that the desired one would be.
fn covers(stored: &Value, desired: &Webhook) -> bool {
    let has_rule = |rule| stored["rules"].items().contains(&json!(rule));
    stored["matchConditions"].items() == desired.settings.conditions.as_slice() && desired.rules.iter().all(has_rule)
}

/// A webhook's rules and conditions, as a ValidatingAdmissionPolicy that passes whatever they select.
struct Filter(PolicySet);

impl Filter {
    fn new(rules: &Value, conditions: &[Value]) -> Self {
        let document = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": "webhook"},
            "spec": {
                "matchConstraints": {"matchPolicy": "Exact", "resourceRules": rules},
                "matchConditions": conditions,
                "validations": [{"expression": "true"}],
            },
        });
        let policies = Vec::from_iter(Policy::compile(&document).map(Arc::new));
        Self(PolicySet::new(policies, Vec::new()))
    }

    /// `None` if a condition cannot be evaluated.
    fn accepts(&self, request: &Request, world: &dyn World) -> Option<bool> {
        let outcomes = evaluate(self.0.entries(), request, world).outcomes;
        match outcomes.first().map_or(Status::Skip, pintle_engine::Outcome::status) {
            Status::Pass => Some(true),
            Status::Skip => Some(false),
            Status::Fail | Status::Warn | Status::Error => None,
        }
    }
}
