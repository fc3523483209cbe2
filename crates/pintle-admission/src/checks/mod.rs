//! Admission of Pintle's own kinds: policies, exceptions and context entries, and of TTL labels.

mod author;
mod controllers;
mod fields;

use std::sync::Arc;

use pintle_api::Problems;
use pintle_cluster::global_context::Definition;
use pintle_cluster::metrics::names;
use pintle_cluster::{Cluster, Error};
use pintle_engine::Request;
use pintle_policy::permissions::{Permission, TTL_LABEL};
use pintle_policy::{Exception, Policy, check_kinds};
use pintle_value::{Gvk, Path, json};

use crate::answer::{Answer, Denial};
use crate::options::Options;
use crate::route::{Check, WebhookType};
use crate::webhooks;

/// Says what is wrong with the value of a TTL label, if anything is.
pub type CheckTtl = fn(&str) -> Option<String>;

pub(crate) struct Checker<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) options: &'a Options,
    pub(crate) ttl: CheckTtl,
}

impl Checker<'_> {
    pub(crate) async fn answer(&self, check: Check, request: &Request) -> Result<Answer, Error> {
        let document = request.object();
        let old = request.old_object();
        let mut problems = Problems::default();
        match check {
            Check::PolicyDefaults | Check::Monitor => {}
            Check::TtlLabel => return self.ttl_label(request).await,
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
        if check.webhook_type() == WebhookType::Validate {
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

    async fn ttl_label(&self, request: &Request) -> Result<Answer, Error> {
        if !self.is_own(request)
            && let Some(rejection) = author::ttl_rejection(&self.cluster.client().unthrottled(), request).await?
        {
            return Ok(Denial::new(rejection).with_code(403).into());
        }
        let warning = request.object().labels()[TTL_LABEL].as_str().and_then(self.ttl);
        Ok(Answer {
            warnings: warning.into_iter().collect(),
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
        let version = pintle_api::successor_version(&kind).map(|_| String::new());
        for field in version.into_iter().chain(fields) {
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
        self.options.is_background_user(request.username())
    }

    async fn author(&self, request: &Request, namespace: &str, needed: &[Permission]) -> Result<Problems, Error> {
        if self.is_own(request) {
            return Ok(Problems::default());
        }
        let client = self.cluster.client().unthrottled();
        let served = webhooks::served(self.cluster);
        author::examine(&client, request, namespace, needed, &served).await
    }

    async fn policy(&self, request: &Request) -> Result<Problems, Error> {
        let document = request.object();
        let old = request.old_object();
        let Some(policy) = Policy::compile(document).map(Arc::new) else {
            return Ok(Problems::default());
        };
        let mut problems = policy.problems.clone();
        problems.extend(policy.write_problems(old, self.cluster.options().engine.http_in_namespaced_policies));
        if problems.has_errors() {
            return Ok(problems);
        }
        let mut served = webhooks::served(self.cluster);
        let mut findings = check_kinds(&policy, &served);
        if findings.has_unknown_kind {
            self.cluster.discovery().refresh().await?;
            served = webhooks::served(self.cluster);
            findings = check_kinds(&policy, &served);
        }
        problems.extend(findings.problems);
        if !problems.has_errors() {
            problems.extend(self.author(request, &policy.id.namespace, &policy.permissions).await?);
        }
        if !problems.has_errors() {
            problems.extend(controllers::check_calls(&policy, &findings.calls, self.cluster, self.options).await?);
            problems.extend(controllers::check_triggers(&policy, self.cluster, self.options).await?);
            fields::examine(&policy, &served, self.cluster, &mut problems).await;
        }
        // Conditions that only the API server evaluates are also compiled only there.
        if !policy.id.kind.evaluates_webhook_conditions()
            && !policy.settings.webhook_conditions.is_empty()
            && let Some(rejection) = webhooks::rejection(self.cluster, self.options, &policy).await?
        {
            let path = Path::root()
                .key("spec")
                .key("webhookConfiguration")
                .key("matchConditions");
            problems.error(&path, rejection);
        }
        Ok(problems)
    }

    fn exception(&self, exception: &Exception) -> Problems {
        let mut problems = exception.problems.clone();
        let warning = match self.cluster.options().exceptions.as_deref() {
            None => "PolicyException resources would not be processed until it is enabled.",
            Some(namespace) if !namespace.is_empty() && namespace != exception.source.namespace() => {
                "PolicyException resource namespace must match the defined namespace."
            }
            Some(_) => return problems,
        };
        problems.warning(&Path::root(), warning);
        problems
    }
}
