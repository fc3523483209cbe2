//! ClusterPolicy and Policy: what holds for all their rules.

use std::sync::Arc;
use std::time::Duration;

use pintle_api::classic::{ApplyRules, FailureAction, Spec};
use pintle_api::{Problems, meta, parse};
use pintle_value::{Path, Value, json};

use super::compiler::Compiler;
use super::rule::{self, PolicySettings};
use super::{autogen, reference, validate};
use crate::matcher::Matcher;
use crate::{Action, FailurePolicy, Policy, Rule, Settings};

/// Names end up in labels.
const MAX_NAME: usize = 63;

pub(super) fn compile(policy: &mut Policy) {
    let Policy {
        id,
        source,
        problems,
        detail,
        ..
    } = policy;
    let path = Path::root().key("spec");
    check_name(&id.name, &Path::root().key("metadata").key("name"), problems);
    // Each rule is read by itself, so that a fault in one does not hide those of the others.
    let mut written = source["spec"].clone();
    let rules = written.unset(&["rules"]).unwrap_or_default();
    let spec: Spec = parse(&written, &path, problems).unwrap_or_default();
    if !rules.is_null() && rules.as_array().is_none() {
        problems.error(
            &path.key("rules"),
            format_args!("expected a list, found a {}", rules.type_name()),
        );
    }
    policy.settings = settings(&spec, &path, problems);
    check_deprecated(&spec, &written, &path, problems);
    let overrides = path.key("validationFailureActionOverrides");
    validate::compile_overrides(
        &mut Compiler::new(problems, &id.namespace, false),
        &spec.validation_failure_action_overrides,
        &overrides,
    );

    // Kyverno lets a policy that mutates stored objects read the user even in background mode.
    let has_targets = rules
        .items()
        .iter()
        .any(|rule| !rule["mutate"]["targets"].items().is_empty());
    let runs_in_background = spec.background() && !has_targets;
    let policy_settings = PolicySettings {
        spec: &spec,
        policy_namespace: &id.namespace,
        runs_in_background,
        detail: *detail,
    };
    let mut resolved = Vec::new();
    for (index, written) in rules.items().iter().enumerate() {
        let path = path.key("rules").index(index);
        let mut own = Problems::default();
        let written = resolved.push_mut(reference::resolve(written, &path, &mut own));
        let rule = rule::compile(written, &path, &policy_settings, &mut own);
        check_rule(&rule, &policy.rules, &spec, &path, &mut own);
        problems.extend(own);
        policy.rules.push(Arc::new(rule));
    }

    let derived = autogen::derive(source, &resolved);
    if !derived.is_empty() {
        // Kyverno once stored the rules that it derived among the author's.
        policy.rules.retain(|rule| !rule.name.starts_with(autogen::PREFIX));
    }
    for derived in &derived {
        let path = path.key("rules").index(derived.index);
        // Its faults are those of the rule that it comes from, and have been reported.
        let mut rule = rule::compile(&derived.written, &path, &policy_settings, &mut Problems::default());
        if let Some(controllers) = &derived.only_for {
            rule.matcher = Matcher::All(vec![rule.matcher, controllers.clone()]);
        }
        policy.rules.push(Arc::new(Rule { derived: true, ..rule }));
    }
    let shown = (!derived.is_empty()).then(|| ("rules", Value::array(derived.into_iter().map(|it| it.written))));
    policy.autogen = Value::object(shown);
}

pub(super) fn check_name(name: &str, path: &Path, problems: &mut Problems) {
    if name.len() > MAX_NAME {
        problems.error(path, format_args!("must be no more than {MAX_NAME} characters"));
    }
}

fn check_rule(rule: &Rule, earlier: &[Arc<Rule>], spec: &Spec, path: &Path, problems: &mut Problems) {
    check_name(&rule.name, &path.key("name"), problems);
    if !rule.name.is_empty() && earlier.iter().any(|other| other.name == rule.name) {
        problems.error(&path.key("name"), format_args!("duplicate rule name {:?}", rule.name));
    }
    if !spec.admission() && !matches!(rule.action, Action::Validate(_)) {
        problems.error(
            path,
            "disabling admission processing is only allowed with validation policies",
        );
    }
}

fn settings(spec: &Spec, path: &Path, problems: &mut Problems) -> Settings {
    if !spec.admission() && !spec.background() {
        problems.error(
            &path.key("admission"),
            "disabling both admission and background processing is not allowed",
        );
    }
    let webhook = &spec.webhook_configuration;
    let own = path.key("webhookConfiguration");
    let timeouts = [
        (webhook.timeout_seconds, own.key("timeoutSeconds")),
        (spec.webhook_timeout_seconds, path.key("webhookTimeoutSeconds")),
    ];
    for (_, path) in timeouts
        .iter()
        .filter(|(seconds, _)| seconds.is_some_and(|seconds| !(1..=30).contains(&seconds)))
    {
        problems.error(path, "the timeout value must be between 1 and 30 seconds");
    }
    let timeout = webhook
        .timeout_seconds
        .or(spec.webhook_timeout_seconds)
        .map(|seconds| seconds.clamp(1, 30));
    Settings {
        admission: spec.admission(),
        background: spec.background(),
        failure_policy: match webhook.failure_policy.or(spec.failure_policy) {
            Some(meta::FailurePolicy::Ignore) => FailurePolicy::Ignore,
            Some(meta::FailurePolicy::Fail) | None => FailurePolicy::Fail,
        },
        timeout: timeout.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())),
        webhook_conditions: webhook
            .match_conditions
            .iter()
            .filter_map(|condition| json::to_value(condition).ok())
            .collect(),
        first_rule_only: spec.apply_rules == Some(ApplyRules::One),
        emit_warning: spec.emit_warning(),
        ..Settings::default()
    }
}

fn check_deprecated(spec: &Spec, written: &Value, path: &Path, problems: &mut Problems) {
    let webhook = &spec.webhook_configuration;
    // The API server fills in `Audit`, so that value says nothing of what the author wrote.
    let has_action = spec.validation_failure_action() == FailureAction::Enforce;
    let overrides = written["validationFailureActionOverrides"]
        .items()
        .iter()
        .map(|entry| &entry["action"]);
    if overrides
        .chain([&written["validationFailureAction"]])
        .any(|it| *it == "audit" || *it == "enforce")
    {
        problems.deprecation(
            path,
            "Validation failure actions enforce/audit are deprecated, use Enforce/Audit instead.",
        );
    }
    // Each older field, whether it is set, its successor, and whether that is set in conflict with it.
    let fields = [
        (
            "validationFailureAction",
            has_action,
            "`validate.failureAction` in each rule, with Audit or Enforce",
            false,
        ),
        (
            "validationFailureActionOverrides",
            !spec.validation_failure_action_overrides.is_empty(),
            "`validate.failureActionOverrides` in each rule",
            false,
        ),
        (
            "failurePolicy",
            spec.failure_policy.is_some(),
            "`webhookConfiguration.failurePolicy`",
            webhook.failure_policy.is_some(),
        ),
        (
            "webhookTimeoutSeconds",
            spec.webhook_timeout_seconds.is_some(),
            "`webhookConfiguration.timeoutSeconds`",
            webhook.timeout_seconds.is_some(),
        ),
        (
            "generateExisting",
            spec.generate_existing,
            "`generate.generateExisting` in each rule",
            false,
        ),
        (
            "generateExistingOnPolicyUpdate",
            spec.generate_existing_on_policy_update.is_some(),
            "`generate.generateExisting` in each rule",
            spec.generate_existing,
        ),
        (
            "mutateExistingOnPolicyUpdate",
            spec.mutate_existing_on_policy_update,
            "`mutate.mutateExistingOnPolicyUpdate` in each rule",
            false,
        ),
    ];
    for (key, _, successor, conflicts) in fields.into_iter().filter(|(_, is_set, ..)| *is_set) {
        if conflicts {
            problems
                .error(&path.key(key), "this field is deprecated, and its successor is set too")
                .hint(format!("keep only {successor}"));
        } else {
            problems
                .deprecation(&path.key(key), "this field is deprecated")
                .hint(format!("use {successor}"));
        }
    }
}
