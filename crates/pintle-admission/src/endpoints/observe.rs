//! Metrics, logs and traces of one review.

use http::request::Parts;
use pintle_cluster::Metrics;
use pintle_cluster::metrics::names;
use pintle_cluster::otlp::Span;
use pintle_engine::{Outcome, Request, Secrecy};
use pintle_policy::matcher::Operation;
use pintle_value::{Value, json};
use tokio::time::Instant;

use crate::answer::Answer;
use crate::callers::Token;
use crate::options::Options;
use crate::route::WebhookType;

pub(super) struct AnsweredCall<'a> {
    pub(super) head: &'a Parts,
    /// The path, less any names of policies.
    pub(super) label: &'a str,
    pub(super) webhook_type: WebhookType,
    pub(super) request: &'a Request,
    pub(super) answer: &'a Answer,
    pub(super) outcomes: &'a [Outcome],
    /// Masks what mutations or background work may have copied into the request from a Secret.
    pub(super) secrecy: &'a Secrecy,
}

impl AnsweredCall<'_> {
    fn kind(&self) -> &str {
        self.request.review()["kind"]["kind"].text()
    }

    fn allowed(&self) -> &'static str {
        if self.answer.denial.is_none() { "true" } else { "false" }
    }

    /// The call `arrived`, and its review was `started` once it had been read.
    pub(super) fn count(&self, metrics: &Metrics, arrived: Instant, started: Instant) {
        let operation = match self.request.operation() {
            Operation::Create => "create",
            Operation::Update => "update",
            Operation::Delete => "delete",
            Operation::Connect => "connect",
        };
        let review = [
            ("request_allowed", self.allowed()),
            ("request_webhook", self.webhook_type.configuration_kind()),
            ("resource_kind", self.kind()),
            ("resource_namespace", self.request.namespace()),
            ("resource_request_operation", operation),
        ];
        // The query is kept, as in Kyverno, unless the path holds the names of policies.
        let url = match self.head.uri.path_and_query() {
            Some(url) if Token::split(url.path()).1 == self.label => Token::split(url.as_str()).1,
            _ => self.label,
        };
        let call = [("http_method", "POST"), ("http_url", url)];
        let now = Instant::now();
        metrics.add(&names::ADMISSION_REQUESTS, &review, 1);
        metrics.observe(&names::ADMISSION_DURATION, &review, now - started);
        metrics.add(&names::HTTP_REQUESTS, &call, 1);
        metrics.observe(&names::HTTP_DURATION, &call, now - arrived);
    }

    pub(super) fn log(&self, options: &Options) {
        let request = self.request;
        macro_rules! log {
            ($level:ident, $($rest:tt)*) => {
                tracing::$level!(
                    webhook = self.label, operation = %request.operation(), kind = self.kind(),
                    namespace = &*self.secrecy.mask(request.namespace()), name = &*self.secrecy.mask(request.name()),
                    user = request.username(), $($rest)*
                )
            };
        }
        if self.answer.denial.is_some() {
            log!(info, rules = self.answer.refused_by.join(" "), "denied");
        } else {
            log!(debug, "admitted");
        }
        if options.dump_payload {
            let review = Secrecy::of_object(request.review()).mask_value(request.review());
            log!(info, request = %self.mask_dump(&review, options), allowed = self.allowed(), "review");
        }
        if options.dump_patches && !self.answer.patch.is_empty() && self.kind() != "Secret" {
            let patch = json::to_value(&self.answer.patch).unwrap_or_default();
            let mut patch = Secrecy::of_outcomes(self.outcomes).mask_value(&patch);
            if options.is_background_user(request.username()) {
                patch = self.mask_dump(&patch, options);
            }
            log!(info, patch = %patch, "patch");
        }
    }

    /// The values in background work's writes are never shown, since the policy behind one may be gone by now.
    fn mask_dump(&self, dump: &Value, options: &Options) -> Value {
        if options.is_background_user(self.request.username()) {
            Secrecy::of_background_write(self.request, Vec::new()).mask_value(dump)
        } else {
            self.secrecy.mask_value(dump)
        }
    }

    pub(super) fn span(&self, arrived: Instant) -> Span {
        let request = self.request;
        let namespace = self.secrecy.mask(request.namespace());
        let name = self.secrecy.mask(request.name());
        let attributes = [
            ("admission.request.uid", request.uid()),
            ("admission.request.operation", request.operation().as_str()),
            ("admission.request.kind.kind", self.kind()),
            ("admission.request.namespace", &namespace),
            ("admission.request.name", &name),
            ("admission.request.user.name", request.username()),
            ("admission.response.allowed", self.allowed()),
        ];
        let parent = self
            .head
            .headers
            .get("traceparent")
            .and_then(|value| value.to_str().ok());
        let mut span = Span::new(format!("POST {}", self.label), arrived.elapsed(), parent, &attributes);
        for outcome in self.outcomes {
            let policy = outcome.policy.id.key();
            let rule = outcome.rule_name();
            span.event(
                outcome.status().as_str(),
                &[("kyverno.policy.name", &policy), ("kyverno.rule.name", rule)],
            );
        }
        span
    }
}
