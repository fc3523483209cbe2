//! An outcome as an entry of a report.

use std::collections::BTreeMap;

use pintle_engine::{Effect, Outcome, Status};
use pintle_policy::{Phase, Policy, Rule};
use pintle_value::{Object, Str, Value, format_str};

/// The most bytes of a message or a property that a report keeps.
const MAX_TEXT: usize = 8 << 10;
const CLASSIC_SOURCE: &str = "kyverno";
const SEVERITIES: [&str; 5] = ["critical", "high", "medium", "low", "info"];

/// What a result is about. A writer replaces all results of a key at once. Keys sort as a report's results do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    policy: Str,
    /// Empty for the kinds that have no named rules, whatever their results show.
    rule: Str,
    source: Str,
}

/// Results by key. A key without results stands for a rule that was evaluated and had nothing to say.
pub(crate) type Results = BTreeMap<Key, Vec<Value>>;

impl Key {
    pub(crate) fn of(policy: &Policy, rule: &Rule) -> Self {
        Self::new(policy.id.kind.report_source(), policy.id.key(), &rule.name)
    }

    fn new(source: &str, policy: Str, rule: &str) -> Self {
        Self {
            policy,
            rule: if source == CLASSIC_SOURCE { rule } else { "" }.into(),
            source: source.into(),
        }
    }
}

/// The results of a stored report.
pub(crate) fn stored(report: &Value) -> Results {
    let mut results = Results::new();
    for result in report["results"].items() {
        let key = Key::new(
            result["source"].text(),
            result["policy"].text().into(),
            result["rule"].text(),
        );
        results.entry(key).or_default().push(result.clone());
    }
    results
}

/// What a result says, apart from its timestamp and the order of its fields.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Content<'a> {
    fields: [&'a str; 5],
    is_scored: bool,
    properties: BTreeMap<&'a str, &'a str>,
}

impl<'a> Content<'a> {
    pub(crate) fn of(result: &'a Value) -> Self {
        let properties = result["properties"].entries();
        Self {
            fields: ["rule", "result", "message", "category", "severity"].map(|field| result[field].text()),
            is_scored: result["scored"] == Value::Bool(true),
            properties: properties.map(|(key, value)| (key.as_str(), value.text())).collect(),
        }
    }
}

/// One entry of a report's `results`, without its timestamp.
pub fn render(outcome: &Outcome) -> Value {
    let policy = &outcome.policy;
    let annotation = |name: &str| policy.source.annotations()[name].text();
    let severity = Some(annotation("policies.kyverno.io/severity")).filter(|severity| SEVERITIES.contains(severity));
    let rule = match outcome.rule_name() {
        "" if policy.id.kind.names_result_after_policy() => &policy.id.name,
        name => name,
    };
    let texts = [
        ("source", policy.id.kind.report_source().into()),
        ("policy", policy.id.key()),
        ("rule", rule.into()),
        ("result", outcome.reported().as_str().into()),
        ("message", truncated(message(outcome))),
        ("category", annotation("policies.kyverno.io/category").into()),
        ("severity", severity.unwrap_or_default().into()),
    ];
    let texts = texts
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(field, text)| (field, Value::from(text)));
    let scored = outcome.is_scored().then_some(("scored", Value::Bool(true)));
    Value::object(texts.chain(scored).chain([("properties", properties(outcome).into())]))
}

/// The property `message`, or else one such as `failMessage`, replaces the rule's own message.
fn message(outcome: &Outcome) -> &Str {
    let property = |name: &str| {
        outcome
            .verdict
            .properties
            .iter()
            .find(|(key, text)| key == name && !text.is_empty())
    };
    let replacement = property("message").or_else(|| property(&format_str!("{}Message", outcome.status())));
    replacement.map_or(&outcome.verdict.message, |(_, text)| text)
}

fn properties(outcome: &Outcome) -> Object {
    let Outcome { policy, verdict, .. } = outcome;
    let in_scans = policy.settings.background
        && (policy.id.kind.has_named_rules() || outcome.rule.action.phase() != Phase::Generate);
    let mut properties: Object = verdict
        .properties
        .iter()
        .map(|(key, text)| (key.clone(), truncated(text).into()))
        .collect();
    let mut list = |key: &str, separator: &str, items: Vec<Str>| {
        if !items.is_empty() {
            properties.insert(key, truncated(&items.join(separator).into()));
        }
    };
    let exceptions = verdict
        .exceptions
        .iter()
        .map(|exception| exception.source.name().into());
    list("exceptions", ",", exceptions.collect());
    // A name may be computed from a Secret, and is listed even if the object is refused.
    let masked = |object: &Value| {
        let mut named = object.clone();
        for key in ["namespace", "name"] {
            named.set(
                &["metadata", key],
                &*outcome.secrecy.mask(object["metadata"][key].text()),
            );
        }
        named
    };
    let generated = outcome.generated().iter().map(|it| describe(&masked(&it.object)));
    list("generated-resources", "; ", generated.collect());
    if let Effect::Target(target) = &verdict.effect {
        list("patched-target", "", vec![describe(&target.before)]);
    }
    if let Some(index) = verdict.validation_index
        && policy.id.kind.reports_validation_index()
    {
        properties.insert("cel.validationIndex", index.to_string());
    }
    let process = if in_scans {
        "background scan"
    } else {
        "admission review"
    };
    properties.insert("process", process);
    properties
}

fn describe(object: &Value) -> Str {
    let gvk = object.gvk();
    let name = object.name();
    let named = format_str!("{}/{}, Kind={} Name={name}", gvk.group, gvk.version, gvk.kind);
    if object.namespace().is_empty() {
        named
    } else {
        format_str!("{named} Namespace={}", object.namespace())
    }
}

fn truncated(text: &Str) -> Str {
    match text.split_at_checked(text.floor_char_boundary(MAX_TEXT)) {
        Some((kept, rest)) if !rest.is_empty() => format_str!("{kept}... ({} more bytes)", rest.len()),
        _ => text.clone(),
    }
}

/// A report's `summary` of these results.
pub fn summary(results: &[Value]) -> Value {
    let count = |status: &str| results.iter().filter(|result| result["result"] == status).count();
    Value::object(Status::ALL.map(|status| (status.as_str(), count(status.as_str()))))
}
