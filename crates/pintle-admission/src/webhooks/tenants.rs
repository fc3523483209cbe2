//! Keeps each namespaced policy's part of a shared webhook to its namespace.
//!
//! `Policy` shares its webhook with `ClusterPolicy`, as tools that know Kyverno expect, and a selector would hold for
//! all of the webhook's rules. So match conditions say which namespaces need which rules. The API server evaluates
//! them itself, and other namespaces are not held up when no replica runs.

use std::collections::BTreeMap;

use pintle_policy::Policy;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};

use super::rules::NeededOperations;
use super::webhook::Rule;
use crate::route::WebhookType;

/// An expression may have 100,000 characters, so the namespaces are shared out among several.
const MAX_CONDITION_BYTES: usize = 40_000;
const SUBRESOURCE: &str = "(has(request.subResource) ? request.subResource : '')";

/// The match conditions. There are none if the cluster-wide policies already cover all that the namespaced ones match.
pub(super) fn conditions(policies: &[&Policy], webhook_type: WebhookType, served: &[ApiType]) -> Vec<Value> {
    let mut by_namespace: BTreeMap<&Str, Vec<&Policy>> = BTreeMap::new();
    for policy in policies {
        by_namespace.entry(&policy.id.namespace).or_default().push(policy);
    }
    let cluster_wide = by_namespace.remove(&Str::default()).unwrap_or_default();
    let everywhere = NeededOperations::of(&cluster_wide, webhook_type).rules(served);
    if by_namespace.is_empty() || everywhere == NeededOperations::of(policies, webhook_type).rules(served) {
        return Vec::new();
    }
    let mut expressions = BTreeMap::new();
    let mut ranges = vec![Range::default()];
    for (namespace, policies) in by_namespace {
        let expression: &Str = expressions
            .entry(NeededOperations::of(&policies, webhook_type))
            .or_insert_with_key(|needed| matches_any(&needed.rules(served)).into());
        if ranges.last().is_some_and(|range| range.bytes > MAX_CONDITION_BYTES) {
            ranges.push(Range {
                first: namespace,
                ..Range::default()
            });
        }
        if let Some(range) = ranges.last_mut() {
            range.add(namespace, expression);
        }
    }
    let everywhere = matches_any(&everywhere);
    let condition = |(index, range): (usize, &Range)| {
        let expression = range.expression(ranges.get(index + 1).map(|next| next.first), &everywhere);
        json!({ "name": format!("namespaced-policies-{index}"), "expression": expression })
    };
    ranges.iter().enumerate().map(condition).collect()
}

/// The namespaces from `first` up to the next range's first, by the expression for the rules that they need.
#[derive(Default)]
struct Range<'a> {
    first: &'a str,
    namespaces: BTreeMap<Str, Vec<&'a str>>,
    bytes: usize,
}

impl<'a> Range<'a> {
    fn add(&mut self, namespace: &'a str, expression: &Str) {
        let namespaces = self.namespaces.entry(expression.clone()).or_default();
        if namespaces.is_empty() {
            self.bytes += expression.len() + " || request.namespace in [] && ()".len();
        }
        self.bytes += namespace.len() + "\"\",".len();
        namespaces.push(namespace);
    }

    /// Holds for a request outside the range, since a webhook is called only if all of its conditions hold.
    fn expression(&self, end: Option<&str>, everywhere: &str) -> String {
        let mut alternatives = vec!["!has(request.namespace)".to_owned()];
        if !self.first.is_empty() {
            alternatives.push(format!("request.namespace < {}", json!(self.first)));
        }
        alternatives.extend(end.map(|end| format!("request.namespace >= {}", json!(end))));
        alternatives.push(everywhere.to_owned());
        for (expression, namespaces) in &self.namespaces {
            alternatives.push(format!("request.namespace in {} && ({expression})", json!(namespaces)));
        }
        alternatives.join(" || ")
    }
}

fn matches_any(rules: &[Rule]) -> String {
    if rules.is_empty() {
        "false".into()
    } else {
        rules.iter().map(matches).collect::<Vec<_>>().join(" || ")
    }
}

/// Leaves out versions, since the condition sees the version that was asked for and the rule any equivalent one.
/// Names are written as JSON, which CEL reads as the same strings.
fn matches(rule: &Rule) -> String {
    let mut parts = vec![format!("request.operation in {}", json!(rule.operations))];
    // Two groups serve the same Events.
    if !rule.api_groups.contains(&"*".into()) && !rule.resources.contains(&"events".into()) {
        parts.push(format!("request.resource.group in {}", json!(rule.api_groups)));
    }
    let mut exact = Vec::new();
    let mut patterns = Vec::new();
    for resource in &rule.resources {
        match resource.split_once('/').unwrap_or((resource, "")) {
            ("*", "*") => patterns.push("true".to_owned()),
            ("*", subresource) => patterns.push(format!("{SUBRESOURCE} == {}", json!(subresource))),
            (resource, "*") => patterns.push(format!("request.resource.resource == {}", json!(resource))),
            (resource, subresource) => exact.push(format!("{resource}/{subresource}")),
        }
    }
    if !exact.is_empty() {
        patterns.push(format!(
            "request.resource.resource + '/' + {SUBRESOURCE} in {}",
            json!(exact)
        ));
    }
    parts.push(format!("({})", patterns.join(" || ")));
    parts.join(" && ")
}
