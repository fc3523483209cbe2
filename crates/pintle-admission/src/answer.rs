//! The response of an AdmissionReview, and how outcomes read in it.

use std::collections::BTreeMap;

use base64::Engine;
use pintle_engine::{Decision, Outcome, Request, Stage, Status};
use pintle_policy::Phase;
use pintle_value::patch::{self, Operation};
use pintle_value::{Str, Value, yaml};
use serde::Serialize;

#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) denial: Option<Denial>,
    /// The rules behind a denial, for the log.
    pub(crate) refused_by: Vec<String>,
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
        Self {
            status: "Failure",
            message: message.into(),
            reason: None,
            code: None,
        }
    }

    pub(crate) fn with_code(self, code: u16) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }
}

impl From<Denial> for Answer {
    fn from(denial: Denial) -> Self {
        Self {
            denial: Some(denial),
            ..Self::default()
        }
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
        let mut patch = None;
        if self.denial.is_none() && !self.patch.is_empty() {
            patch = Some(serde_json::to_vec(&self.patch)?);
        }
        let response = Response {
            uid,
            allowed: self.denial.is_none(),
            status: self.denial.as_ref(),
            // The API server drops a warning that holds a control character.
            warnings: self
                .warnings
                .iter()
                .map(|warning| warning.trim().replace(char::is_control, " "))
                .collect(),
            audit_annotations: &self.audit_annotations,
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|patch| base64::prelude::BASE64_STANDARD.encode(patch)),
        };
        serde_json::to_vec(&Review {
            api_version: "admission.k8s.io/v1",
            kind: "AdmissionReview",
            response,
        })
    }

    /// A decision in Kyverno's wording.
    pub(crate) fn of(decision: &Decision<'_>, request: &Request) -> Self {
        let mut answer = Self {
            warnings: decision.warnings().map(warning).collect(),
            ..Self::default()
        };
        if request.stage == Stage::Validating {
            for outcome in decision
                .outcomes
                .iter()
                .filter(|it| it.policy.settings.emit_audit_annotations)
            {
                answer
                    .audit_annotations
                    .extend(outcome.verdict.properties.iter().cloned());
            }
        }
        if decision.is_protected {
            answer.denial = Some(Denial::new(Decision::PROTECTED));
        } else if !decision.is_allowed() {
            answer.denial = Some(Denial::new(denial(decision, request)));
            answer.refused_by = decision
                .refusals()
                .map(|it| format!("{}/{}", it.policy.id.key(), it.rule_name()))
                .collect();
        } else if request.stage == Stage::Mutating && !request.object().is_null() {
            answer.patch = patch::diff(request.object(), &decision.object);
        }
        answer
    }
}

fn warning(outcome: &Outcome) -> String {
    if outcome.policy.id.kind.has_named_rules() {
        format!(
            "policy {}.{}: {}",
            outcome.policy.id.name,
            outcome.rule_name(),
            outcome.verdict.message
        )
    } else {
        sentence(outcome)
    }
}

fn sentence(outcome: &Outcome) -> String {
    let verb = if outcome.status() == Status::Error {
        "error"
    } else {
        "failed"
    };
    format!("Policy {} {verb}: {}", outcome.policy.id.name, outcome.verdict.message)
}

fn denial(decision: &Decision<'_>, request: &Request) -> String {
    let mut sentences = Vec::new();
    let mut checks = BTreeMap::<_, BTreeMap<_, _>>::new();
    for outcome in decision.refusals() {
        let policy = &outcome.policy.id.name;
        let rule = outcome.rule_name();
        let cause = &outcome.verdict.message;
        match (outcome.policy.id.kind.has_named_rules(), outcome.rule.action.phase()) {
            (true, Phase::Mutate) => sentences.push(format!(
                "mutation policy {policy} error: failed to apply policy {policy} rules [{rule}: {cause}]"
            )),
            (true, _) => _ = checks.entry(policy.as_str()).or_default().insert(rule, cause),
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
