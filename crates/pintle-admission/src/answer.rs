//! The response of an AdmissionReview, and how outcomes read in it.

use std::collections::BTreeMap;

use base64::Engine;
use pintle_engine::{Outcome, Request, Status};
use pintle_policy::{Actions, FailurePolicy, Family, Phase};
use pintle_value::patch::Operation;
use pintle_value::{Str, Value, yaml};
use serde::Serialize;

use crate::Options;
use crate::route::Stage;

#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) denial: Option<Denial>,
    pub(crate) warnings: Vec<String>,
    pub(crate) audit_annotations: BTreeMap<Str, Str>,
    pub(crate) patch: Vec<Operation>,
}

/// Kubernetes' `Status`.
#[derive(Debug, Serialize)]
pub(crate) struct Denial {
    status: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<u16>,
}

impl Denial {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { status: "Failure", message: message.into(), reason: None, code: None }
    }

    pub(crate) fn with_code(self, code: u16) -> Self {
        Self { code: Some(code), ..self }
    }
}

impl From<Denial> for Answer {
    fn from(denial: Denial) -> Self {
        Self { denial: Some(denial), ..Self::default() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'a str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a Denial>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: &'a BTreeMap<Str, Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
}

impl Answer {
    /// The AdmissionReview that answers the request `uid`.
    pub(crate) fn encode(&self, uid: &str) -> Result<Vec<u8>, serde_json::Error> {
        let patch =
            (self.denial.is_none() && !self.patch.is_empty()).then(|| serde_json::to_vec(&self.patch)).transpose()?;
        let response = Response {
            uid,
            allowed: self.denial.is_none(),
            status: self.denial.as_ref(),
            // The API server drops a warning that holds a control character.
            warnings: self.warnings.iter().map(|warning| warning.trim().replace(char::is_control, " ")).collect(),
            audit_annotations: &self.audit_annotations,
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|patch| base64::prelude::BASE64_STANDARD.encode(patch)),
        };
        serde_json::to_vec(&Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
    }

    /// The denial, warnings and audit annotations that outcomes call for, in Kyverno's wording.
    pub(crate) fn of(outcomes: &[Outcome], request: &Request, stage: Stage, options: &Options) -> Self {
        let mut answer = Self::default();
        let mut blocking = Vec::new();
        for outcome in outcomes {
            if blocks(outcome, stage, options) {
                blocking.push(outcome);
            } else {
                answer.warnings.extend(warning(outcome, stage));
            }
            if outcome.policy.id.kind.family != Family::Classic && stage == Stage::Validate {
                answer.audit_annotations.extend(outcome.verdict.properties.iter().cloned());
            }
        }
        answer.denial = (!blocking.is_empty()).then(|| Denial::new(denial(&blocking, request)));
        answer
    }
}

/// Whether an outcome refuses the request.
pub(crate) fn blocks(outcome: &Outcome, stage: Stage, options: &Options) -> bool {
    let enforced = outcome.actions.contains(Actions::DENY) && decides(outcome, stage);
    match outcome.status() {
        Status::Fail => enforced,
        Status::Error => {
            (enforced || outcome.rule.action.phase() == Phase::Mutate)
                && options.failure_policy(&outcome.policy) == FailurePolicy::Fail
        }
        Status::Pass | Status::Warn | Status::Skip => false,
    }
}

/// An ImageValidatingPolicy pins digests in the mutating stage, and gives its verdict in the validating one.
fn decides(outcome: &Outcome, stage: Stage) -> bool {
    stage == Stage::Validate || outcome.policy.id.kind.family != Family::ImageValidating
}

fn warning(outcome: &Outcome, stage: Stage) -> Option<String> {
    let (policy, failed) = (&outcome.policy, matches!(outcome.status(), Status::Fail | Status::Error));
    let mutated = outcome.status() == Status::Pass && outcome.rule.action.phase() == Phase::Mutate;
    let asked = outcome.actions.contains(Actions::WARN) && failed && decides(outcome, stage);
    match policy.id.kind.family {
        Family::Classic if asked || policy.settings.emit_warning && (failed || mutated) => {
            Some(format!("policy {}.{}: {}", policy.id.name, outcome.rule_name(), outcome.verdict.message))
        }
        _ => asked.then(|| sentence(outcome)),
    }
}

fn sentence(outcome: &Outcome) -> String {
    let verb = if outcome.status() == Status::Error { "error" } else { "failed" };
    format!("Policy {} {verb}: {}", outcome.policy.id.name, outcome.verdict.message)
}

fn denial(blocking: &[&Outcome], request: &Request) -> String {
    let (mut sentences, mut checks) = (Vec::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for outcome in blocking {
        let (policy, rule, cause) = (&outcome.policy.id.name, outcome.rule_name(), &outcome.verdict.message);
        match (outcome.policy.id.kind.family, outcome.rule.action.phase()) {
            (Family::Classic, Phase::Mutate) => sentences.push(format!(
                "mutation policy {policy} error: failed to apply policy {policy} rules [{rule}: {cause}]"
            )),
            (Family::Classic, _) => _ = checks.entry(policy.as_str()).or_default().insert(rule, cause),
            _ => sentences.push(sentence(outcome)),
        }
    }
    let mut message = sentences.join("; ");
    if !checks.is_empty() {
        let kind = request.review()["kind"]["kind"].text();
        let listing = Value::object(checks.into_iter().map(|(policy, rules)| (policy, Value::object(rules))));
        message += &format!(
            "\n\nresource {kind}/{}/{} was blocked due to the following policies \n\n{}",
            request.namespace(),
            request.name(),
            yaml::to_string(&listing)
        );
    }
    message
}
