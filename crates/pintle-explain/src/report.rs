//! An explanation as data, which is what `--output json` prints. Everything in it is masked.

use std::sync::Arc;

use pintle_engine::{Effect, Origin, Reason, Secrecy, Status, Verdict};
use pintle_files::diff;
use pintle_policy::{Actions, Entry};
use pintle_value::{Path, Str, Value, patch, yaml};
use serde::Serialize;

use crate::input::{self, Input, Run};
use crate::lines::{Line, LineBuilder, Violation};
use crate::locations::{Document, Documents, Location};

#[derive(Serialize)]
pub struct Explanation {
    pub request: String,
    pub resource: Location,
    pub rules: Vec<Rule>,
    /// `None` for a payload, which does not pass through admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
}

/// What admission would answer, under all the policies and not only those that are shown.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub allowed: bool,
    /// Each as `policy/rule`, or `policy` for the kinds that have no named rules.
    pub refused_by: Vec<String>,
}

impl Decision {
    fn new(refusals: &[pintle_engine::Outcome]) -> Self {
        let name = |pintle_engine::Outcome { policy, rule, .. }: &pintle_engine::Outcome| {
            let key = policy.id.key();
            if policy.id.kind.has_named_rules() {
                format!("{key}/{}", rule.name)
            } else {
                key.into()
            }
        };
        Self {
            allowed: refusals.is_empty(),
            refused_by: refusals.iter().map(name).collect(),
        }
    }
}

#[derive(Default, Serialize)]
pub struct Rule {
    pub kind: &'static str,
    pub policy: Str,
    /// Empty in the kinds that have no named rules.
    pub rule: Str,
    pub autogen: bool,
    pub place: Location,
    /// The most severe status of `outcomes`, or why there is none.
    pub result: &'static str,
    /// What a failure leads to.
    pub actions: Vec<&'static str>,
    pub steps: Vec<Line>,
    /// Whether steps past the limit were left out.
    pub truncated: bool,
    pub violations: Vec<Violation>,
    pub outcomes: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    exceptions: Vec<Str>,
    pub changes: Vec<Change>,
}

/// An object that the rule changes or makes.
#[derive(Serialize)]
pub struct Change {
    pub action: &'static str,
    pub object: String,
    patch: Vec<patch::Operation>,
    /// A unified diff of its YAML.
    pub diff: String,
}

impl Explanation {
    pub fn new(input: &Input, run: &Run, shown: &[&Entry], documents: &Documents<'_>) -> Self {
        let Run { rule_traces, refusals } = run;
        let resource = Document::of(input);
        let request = rule_traces.first().map(|rule_trace| &rule_trace.request);
        let covers = |entry: &Entry| request.is_some_and(|it| entry.coverage.iter().any(|c| c.types.matches(it.api())));
        // Of a rule and those that autogen derived from it, only the one for this kind is shown.
        let is_relevant = |entry: &Entry| {
            let is_variant = |other: &&&Entry| {
                Arc::ptr_eq(&other.policy, &entry.policy) && other.rule.written_name() == entry.rule.written_name()
            };
            let applies_instead = |other: &&Entry| other.rule.derived && covers(other);
            covers(entry) || !(entry.rule.derived || shown.iter().filter(is_variant).any(applies_instead))
        };
        let rules = shown.iter().filter(|entry| is_relevant(entry)).filter_map(|entry| {
            let policy = documents.policy(entry)?;
            let mut rule = Rule::not_run(entry, policy);
            // An object is also tried as a payload if some policy takes those.
            let runs = || {
                rule_traces
                    .iter()
                    .filter(|rule_trace| Arc::ptr_eq(&rule_trace.entry.rule, &entry.rule))
            };
            if let Some(rule_trace) = runs().find(|rule_trace| rule_trace.matched).or_else(|| runs().next()) {
                rule.fill(LineBuilder {
                    rule_trace,
                    documents,
                    policy,
                    resource: &resource,
                    violations: None,
                });
            }
            Some(rule)
        });
        let rules = rules.collect();
        let is_write = request.is_some_and(|request| request.origin == Origin::Admission);
        Self {
            request: request.map(input::title).unwrap_or_default(),
            resource: resource.locate(&Path::root(), None),
            rules,
            decision: is_write.then(|| Decision::new(refusals)),
        }
    }
}

impl Rule {
    fn not_run(entry: &Entry, policy: &Document<'_>) -> Self {
        let Entry {
            policy: compiled, rule, ..
        } = entry;
        Self {
            kind: compiled.id.kind.name,
            policy: compiled.id.key(),
            rule: if compiled.id.kind.has_named_rules() {
                rule.name.clone()
            } else {
                Str::default()
            },
            autogen: rule.derived,
            place: policy.locate(&entry.policy.path_of(&entry.rule), None),
            result: "not run",
            ..Self::default()
        }
    }

    fn fill(&mut self, mut builder: LineBuilder<'_>) {
        let rule_trace = builder.rule_trace;
        let has = |status: &Status| rule_trace.verdicts.iter().any(|verdict| verdict.status == *status);
        let status = [Status::Fail, Status::Error, Status::Pass, Status::Skip]
            .into_iter()
            .find(has);
        self.result = status.map_or(
            if rule_trace.matched {
                "nothing to do"
            } else {
                "no match"
            },
            Status::as_str,
        );
        let actions = [
            (Actions::DENY, "deny"),
            (Actions::AUDIT, "audit"),
            (Actions::WARN, "warn"),
        ]
        .into_iter();
        self.actions = actions
            .filter(|(action, _)| rule_trace.actions.contains(*action))
            .map(|(_, name)| name)
            .collect();
        builder.violations = matches!(status, Some(Status::Fail | Status::Error)).then(Vec::new);
        self.steps = builder.lines();
        self.truncated = rule_trace.is_cut;
        self.violations = builder.violations.unwrap_or_default();
        let outcome = |verdict| Outcome::new(verdict, rule_trace.request.object(), &rule_trace.secrecy);
        self.outcomes = rule_trace.verdicts.iter().map(outcome).collect();
        // Some checks, such as that of a manifest's signature, are about the object as a whole.
        let is_check = rule_trace.entry.rule.action.enforcement().is_some();
        if status == Some(Status::Fail) && is_check && self.violations.is_empty() {
            self.violations.extend(self.outcomes.iter().map(|outcome| Violation {
                description: outcome.message.clone(),
                message: None,
                policy: self.place.clone(),
                resource: builder.resource.locate(&Path::root(), None),
            }));
        }
    }
}

impl Outcome {
    fn new(verdict: &Verdict, object: &Value, secrecy: &Secrecy) -> Self {
        let name = |object: &Value| {
            let name = format!("{}/{}", object.namespace(), object.name());
            secrecy
                .mask(&format!("{} {}", object.kind(), name.trim_matches('/')))
                .into_owned()
        };
        let change = |action, before: &Value, after: &Value| {
            let old = secrecy.mask_value(before);
            let new = secrecy.mask_beside(after, before, "changed");
            let text = |value: &Value| {
                if value.is_null() {
                    String::new()
                } else {
                    yaml::to_string(value)
                }
            };
            let diff = diff::unified(("before", &text(&old)), ("after", &text(&new)));
            Change {
                action,
                object: name(after),
                patch: patch::diff(&old, &new),
                diff,
            }
        };
        let changes = match &verdict.effect {
            Effect::Patched(after) => vec![change("changes", object, after)],
            Effect::Target(it) if it.before != it.after => vec![change("changes", &it.before, &it.after)],
            effect @ (Effect::Generated(_) | Effect::PartlyGenerated(_)) => effect
                .generated()
                .iter()
                .map(|it| change("generates", Value::NULL, &it.object))
                .collect(),
            Effect::None | Effect::Target(_) => Vec::new(),
        };
        Self {
            status: verdict.status.as_str(),
            reason: verdict.reason.as_ref().map(Reason::as_str),
            message: secrecy.mask(&verdict.message).into_owned(),
            target: if let Effect::Target(target) = &verdict.effect {
                Some(name(&target.before))
            } else {
                None
            },
            exceptions: verdict.exceptions.iter().map(|exception| exception.key()).collect(),
            changes,
        }
    }
}
