//! Admission of Pintle's own kinds: policies, exceptions and context entries, and of TTL labels.

mod author;
mod fields;
pub(crate) mod kinds;
mod triggers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pintle_api::Problems;
use pintle_cluster::global_context::Definition;
use pintle_cluster::metrics::names;
use pintle_cluster::{Cluster, Error};
use pintle_engine::Request;
use pintle_policy::permissions::{Permission, TTL_LABEL};
use pintle_policy::{Exception, Family, Policy};
use pintle_value::{Gvk, Path, json};

use crate::answer::{Answer, Denial};
use crate::rights::{self, Right};
use crate::route::{Check, Stage};
use crate::{Options, webhooks};

/// Milliseconds between further looks at a missing right: its role often comes just before the policy, in the same
/// file, and takes a moment to be aggregated.
const AGGREGATION_DELAYS: [u64; 3] = [100, 300, 600];

/// Says what is wrong with the value of a TTL label, if anything is.
pub type CheckTtl = fn(&str) -> Option<String>;

pub(crate) struct Checker<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) options: &'a Options,
    pub(crate) ttl: CheckTtl,
}

impl Checker<'_> {
    pub(crate) async fn answer(&self, check: Check, request: &Request) -> Result<Answer, Error> {
        let (document, old) = (request.object(), request.old_object());
        let mut problems = Problems::default();
        match check {
            Check::PolicyDefaults | Check::Monitor => {}
            Check::TtlLabel => {
                if !self.is_own(request)
                    && let Some(objection) =
                        author::ttl_objection(&self.cluster.client().unthrottled(), request).await?
                {
                    return Ok(Denial::new(objection).with_code(403).into());
                }
                let fault = document.labels()[TTL_LABEL].as_str().and_then(self.ttl);
                return Ok(Answer {
                    warnings: fault.into_iter().collect(),
                    ..Answer::default()
                });
            }
            // A stored document that would now be refused can still lose its finalizers, and so be deleted.
            _ if document["spec"] == old["spec"] && document.annotations() == old.annotations() => {}
            Check::Policy | Check::CleanupPolicy => problems = self.policy(request).await?,
            Check::Exception | Check::CelException => {
                if let Some(exception) = Exception::compile(document) {
                    problems = self.exception(&exception);
                    problems.extend(self.author(request, "", &exception.permissions).await?);
                }
            }
            Check::ContextEntry => _ = Definition::compile(document, &mut problems),
        }
        if check.stage() == Stage::Validate {
            self.count_deprecations(request, &problems);
        }
        // Kyverno repeats the errors of the CEL kinds as warnings.
        let repeats = check == Check::Policy && document.gvk().group == "policies.kyverno.io";
        let warnings = problems
            .iter()
            .filter(|it| repeats || !it.is_error())
            .map(ToString::to_string)
            .collect();
        let errors: Vec<_> = problems.errors().map(ToString::to_string).collect();
        let denial = match errors.as_slice() {
            [] => None,
            [only] => Some(Denial::new(only)),
            all => Some(Denial::new(format!("[{}]", all.join(", ")))),
        };
        Ok(Answer {
            denial,
            warnings,
            ..Answer::default()
        })
    }

    /// A deprecated version is counted without a field.
    fn count_deprecations(&self, request: &Request, problems: &Problems) {
        let kind: Gvk = json::from_value(&request.review()["requestKind"]).unwrap_or_default();
        let fields = problems
            .iter()
            .filter(|problem| problem.is_deprecation)
            .map(|problem| problem.path.to_string());
        for field in pintle_api::successor_version(&kind)
            .map(|_| String::new())
            .into_iter()
            .chain(fields)
        {
            let labels = [
                ("group", &*kind.group),
                ("version", &kind.version),
                ("kind", &kind.kind),
                ("field", &field),
            ];
            self.cluster.metrics().add(&names::DEPRECATED_REQUESTS, &labels, 1);
        }
    }

    /// What background work writes comes from a policy whose own author has been checked.
    fn is_own(&self, request: &Request) -> bool {
        self.options.accounts.background.as_deref() == Some(request.username())
    }

    async fn author(&self, request: &Request, namespace: &str, needed: &[Permission]) -> Result<Problems, Error> {
        if self.is_own(request) {
            return Ok(Problems::default());
        }
        let (client, served) = (self.cluster.client().unthrottled(), webhooks::served(self.cluster));
        author::examine(&client, request, namespace, needed, &served).await
    }

    async fn policy(&self, request: &Request) -> Result<Problems, Error> {
        let (document, old) = (request.object(), request.old_object());
        let Some(policy) = Policy::compile(document).map(Arc::new) else {
            return Ok(Problems::default());
        };
        let mut problems = policy.problems.clone();
        problems.extend(pintle_policy::check_write(old, document));
        let may_call = !policy.id.kind.namespaced || self.cluster.options().engine.http_in_namespaced_policies;
        if !may_call && pintle_policy::cel::calls_http(&policy) {
            let cause = "http.* is not allowed in namespaced policies; set --allowHTTPInNamespacedPolicies to enable";
            problems.error(&Path::root().key("spec"), format_args!("Forbidden: {cause}"));
        }
        if policy.id.kind.family == Family::Deleting && policy.settings.payload.is_some() {
            let message = "Required value: a matchConstraints with at least one resource rule is required";
            problems.error(&Path::root().key("spec").key("matchConstraints"), message);
        }
        if problems.has_errors() {
            return Ok(problems);
        }
        let mut findings = kinds::examine(&policy, &webhooks::served(self.cluster));
        if findings.unknown {
            self.cluster.discovery().refresh().await?;
            findings = kinds::examine(&policy, &webhooks::served(self.cluster));
        }
        problems.extend(findings.problems);
        if !problems.has_errors() {
            problems.extend(self.author(request, &policy.id.namespace, &policy.permissions).await?);
        }
        if !problems.has_errors() {
            self.rights(&policy, &findings.rights, &mut problems).await?;
            triggers::examine(&policy, self.cluster, self.options, &mut problems).await?;
            fields::examine(&policy, &webhooks::served(self.cluster), self.cluster, &mut problems).await;
        }
        if policy.id.kind.family == Family::Classic
            && !policy.settings.webhook_conditions.is_empty()
            && let Some(objection) = webhooks::objection(self.cluster, self.options, &policy).await?
        {
            problems.error(
                &Path::root()
                    .key("spec")
                    .key("webhookConfiguration")
                    .key("matchConditions"),
                objection,
            );
        }
        Ok(problems)
    }

    async fn rights(&self, policy: &Policy, needed: &[(Path, Right)], problems: &mut Problems) -> Result<(), Error> {
        let (role, user) = match policy.id.kind.family {
            Family::Cleanup => ("cleanup", &self.options.accounts.cleanup),
            _ => ("background", &self.options.accounts.background),
        };
        let Some(user) = user else { return Ok(()) };
        let distinct: BTreeSet<_> = needed.iter().map(|(_, right)| right.clone()).collect();
        let mut by_resource: BTreeMap<_, (&Path, BTreeSet<_>)> = BTreeMap::new();
        let client = self.cluster.client().unthrottled();
        let mut missing = rights::missing(&client, user, distinct.into_iter().collect()).await?;
        for delay in AGGREGATION_DELAYS.map(Duration::from_millis) {
            if !missing.is_empty() {
                tokio::time::sleep(delay).await;
                missing = rights::missing(&client, user, missing).await?;
            }
        }
        for (path, right) in needed.iter().filter(|(_, right)| missing.contains(right)) {
            let resource = (&right.group, right.qualified_resource());
            by_resource
                .entry(resource)
                .or_insert((path, BTreeSet::new()))
                .1
                .insert(right.verb);
        }
        for ((group, resource), (path, verbs)) in by_resource {
            let verbs = Vec::from_iter(verbs).join(", ");
            problems.error(path, format_args!("{user} requires permissions {verbs} for resource {resource}")).hint(format!(
                "add a ClusterRole with the label rbac.kyverno.io/aggregate-to-{role}-controller: \"true\" and the rule \
                 {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"
            ));
        }
        Ok(())
    }

    fn exception(&self, exception: &Exception) -> Problems {
        let mut problems = exception.problems.clone();
        let idle = match self.cluster.options().exceptions.as_deref() {
            None => "PolicyException resources would not be processed until it is enabled.",
            Some(namespace) if !namespace.is_empty() && namespace != exception.source.namespace() => {
                "PolicyException resource namespace must match the defined namespace."
            }
            Some(_) => return problems,
        };
        problems.warning(&Path::root(), idle);
        problems
    }
}
