//! What Kyverno's CEL kinds share: settings, matching, and variants for Pod controllers.

use std::sync::Arc;
use std::time::Duration;

use pintle_api::Problems;
use pintle_value::{Str, Value};
use serde::de::DeserializeOwned;

use super::autogen::{self, TemplateMetadata, Templates};
use super::compiler::Compiler;
use super::constraints::{self, MatchInput};
use super::{Program, WebhookConstraints, environment, spec_path, webhook};
use crate::matcher::{Matcher, Payload};
use crate::{Action, Detail, FailurePolicy, Family, Id, Policy, Reads, Rule, Settings};

/// The part of compiling that is particular to one kind.
pub(super) trait Spec: DeserializeOwned + Default {
    const MATCH_INPUT: MatchInput = MatchInput::Request;

    /// The action and the program of each rule. The actions must be right even if expressions have faults.
    fn compile(&self, source: &Value, compiler: &mut Compiler<'_>) -> Vec<(Action, Program)>;

    /// How the policy is extended to Pod controllers, if it can be.
    fn autogen(&self) -> Option<AutogenSettings> {
        None
    }
}

/// Which expressions of a spec autogen rewrites for a controller's Pod template.
pub(super) struct AutogenSettings {
    pub(super) template_metadata: TemplateMetadata,
    /// Paths from the spec to strings, through lists.
    pub(super) expressions: Vec<&'static [&'static str]>,
    pub(super) takes_custom_workloads: bool,
}

pub(super) fn compile<S: Spec>(policy: &mut Policy) {
    let source = policy.source["spec"].clone();
    policy.settings = settings(policy.id.kind.family, &source, &mut policy.problems);
    policy.settings.constraints = Some(WebhookConstraints::new(&source, &[]));
    let Some(spec) = pintle_api::parse::<S>(&source, &spec_path(), &mut policy.problems) else {
        let rules = rules(
            &policy.id,
            &S::default(),
            &source,
            None,
            policy.detail,
            &mut Problems::default(),
        );
        return finish(policy, rules);
    };
    let mut all = rules(&policy.id, &spec, &source, None, policy.detail, &mut policy.problems);
    let autogen_settings = spec.autogen();
    let variants = autogen_settings
        .as_ref()
        .map(|how| autogen::variants(&source, how, &mut policy.problems));
    for variant in variants.iter().flatten() {
        // A variant has the faults of its original, which have been reported.
        let mut repeated = Problems::default();
        let spec = pintle_api::parse::<S>(&variant.spec, &spec_path(), &mut repeated).unwrap_or_default();
        all.extend(rules(
            &policy.id,
            &spec,
            &variant.spec,
            Some(variant.templates),
            policy.detail,
            &mut repeated,
        ));
        if !policy.problems.has_errors() {
            policy
                .problems
                .extend(repeated.into_iter().filter(pintle_api::Problem::is_error));
        }
    }
    if matches!(
        policy.id.kind.family,
        Family::Validating | Family::Mutating | Family::ImageValidating
    ) {
        policy.autogen = autogen::status(variants.as_deref().unwrap_or_default());
    }
    let variants = variants.unwrap_or_default();
    policy.settings.webhook_conditions = webhook::conditions(&source, &variants);
    policy.settings.constraints = Some(WebhookConstraints::new(&source, &variants));
    finish(policy, all);
}

/// Gives a policy its rules. If it has errors, they keep what they match and give `error` for it.
pub(super) fn finish(policy: &mut Policy, rules: Vec<Rule>) {
    let cause = policy
        .problems
        .has_errors()
        .then(|| Str::from(policy.problems.summary()));
    let finished = rules.into_iter().map(|rule| match &cause {
        Some(cause) => Rule {
            program: crate::Program::Broken(cause.clone()),
            reads: Reads::empty(),
            ..rule
        },
        None => rule,
    });
    policy.rules = finished.map(Arc::new).collect();
}

fn rules<S: Spec>(
    id: &Id,
    spec: &S,
    source: &Value,
    templates: Option<Templates>,
    detail: Detail,
    problems: &mut Problems,
) -> Vec<Rule> {
    let payload = input(id.kind.family, source);
    let matcher = match payload {
        Some(form) => Matcher::Payload(form),
        None => constraints::required(source, S::MATCH_INPUT, detail, problems),
    };
    let mut compiler = Compiler::new(environment::kyverno(id.kind, payload), spec_path(), detail, problems);
    let work = spec.compile(source, &mut compiler);
    let name = if id.kind.family == Family::Generating {
        id.name.clone()
    } else {
        Str::default()
    };
    let rule = |(action, program): (Action, Program)| Rule {
        name: name.clone(),
        derived: templates.is_some(),
        reads: compiler.reads | program.body.reads(&matcher),
        matcher: matcher.clone(),
        action,
        program: crate::Program::Cel(Box::new(Program { templates, ..program })),
    };
    work.into_iter().map(rule).collect()
}

/// The form of the policy's input, unless that is Kubernetes objects.
pub(super) fn payload(spec: &Value) -> Option<Payload> {
    match spec["evaluation"]["mode"].text() {
        "JSON" => Some(Payload::Json),
        "HTTP" => Some(Payload::Http),
        "Envoy" => Some(Payload::Envoy),
        _ => None,
    }
}

/// A DeletingPolicy has no mode. One that names no resources is for JSON documents.
fn input(family: Family, spec: &Value) -> Option<Payload> {
    if family == Family::Deleting && spec["matchConstraints"].is_null() {
        Some(Payload::Json)
    } else {
        payload(spec)
    }
}

fn settings(family: Family, spec: &Value, problems: &mut Problems) -> Settings {
    let evaluation = &spec["evaluation"];
    let payload = input(family, spec);
    let in_cluster = payload.is_none();
    if in_cluster && !matches!(evaluation["mode"].text(), "" | "Kubernetes") {
        let message = format!("{} is not one of Kubernetes, JSON, HTTP, Envoy", evaluation["mode"]);
        problems.error(&spec_path().key("evaluation").key("mode"), message);
    }
    let seconds = spec["webhookConfiguration"]["timeoutSeconds"].as_i64();
    let timeout = seconds.filter(|seconds| (1..=30).contains(seconds));
    if timeout != seconds {
        let path = spec_path().key("webhookConfiguration").key("timeoutSeconds");
        problems.error(&path, "the timeout value must be between 1 and 30 seconds");
    }
    let enabled = |stage: &str| in_cluster && evaluation[stage]["enabled"].as_bool().unwrap_or(true);
    Settings {
        admission: enabled("admission"),
        background: enabled("background"),
        failure_policy: failure_policy(spec),
        timeout: timeout.map(|seconds| Duration::from_secs(seconds.unsigned_abs())),
        emit_audit_annotations: true,
        skip_background_requests: family == Family::Mutating
            && evaluation["skipBackgroundRequests"].as_bool().unwrap_or(true),
        decides_on_final_object: family == Family::ImageValidating,
        payload,
        ..Settings::default()
    }
}

pub(super) fn failure_policy(spec: &Value) -> FailurePolicy {
    if spec["failurePolicy"] == "Ignore" {
        FailurePolicy::Ignore
    } else {
        FailurePolicy::Fail
    }
}
