//! Gives a webhook of classic policies the selectors that all of its rules imply.
//!
//! It guarantees that a request which any rule matches, or gives `error` for, still passes the selectors. It adds no
//! webhook and no match condition, so no request costs more than it would without.

use pintle_api::meta::LabelSelector;
use pintle_policy::matcher::{ApiType, Matcher, Selector, TypePattern};
use pintle_policy::{Action, Policy, Rule};
use pintle_value::{Str, Wildcard, json};

use super::exclusions::Exclusions;
use super::labels::{Allowed, Bounds, Labelled};
use super::planner::NAMESPACE_NAME;
use super::webhook::WebhookSettings;
use crate::route::WebhookType;

pub(super) fn narrow(
    settings: &mut WebhookSettings,
    policies: &[&Policy],
    webhook_type: WebhookType,
    served: &[ApiType],
    exclusions: &Exclusions,
) {
    // The API server tries a `namespaceSelector` on the object itself if its resource has this name, in whatever group.
    let namespaces: Vec<_> = served.iter().filter(|api| api.plural == "namespaces").collect();
    let of_policy = |policy: &&Policy| {
        let rules = policy
            .rules
            .iter()
            .filter(|rule| webhook_type.runs(rule.action.phase()));
        Bounds::any(rules.map(|rule| of_rule(policy, rule, &namespaces)))
    };
    let bounds = Bounds::any(policies.iter().map(of_policy));
    let add_bounds = |selector: &mut LabelSelector, labelled| {
        let mut requirements = bounds.requirements(labelled);
        requirements.retain(|requirement| !selector.match_labels.contains_key(&requirement.key));
        selector.match_expressions.extend(requirements);
    };
    add_bounds(&mut settings.namespace_selector, Labelled::Namespace);
    // A later webhook may add the label, and the API server does not reinvoke a webhook that it has skipped.
    let may_gain_labels = webhook_type == WebhookType::Mutate;
    // An update is sent if one of its objects passes the whole selector. The old one may pass only the ConfigMap's part,
    // and the new one only ours.
    let is_shared_with_config_map = exclusions.object_selector != LabelSelector::default();
    if !may_gain_labels && !is_shared_with_config_map {
        add_bounds(&mut settings.object_selector, Labelled::Object);
    }
}

fn of_rule(policy: &Policy, rule: &Rule, namespaces: &[&ApiType]) -> Bounds {
    // Sync must also see its sources and copies, and the triggers that have ceased to match.
    if matches!(&rule.action, Action::Generate(generation) if generation.synchronize) {
        return Bounds::NONE;
    }
    let coverage = rule.matcher.coverage();
    Bounds::any(coverage.iter().map(|coverage| {
        let name = coverage.types.name.pattern();
        let requests = Requests {
            types: &coverage.types,
            may_be_namespaces: name.matches("Namespace") || namespaces.iter().any(|api| name.matches(&api.kind)),
        };
        let mut bounds = vec![requests.bounds(&rule.matcher, true)];
        if policy.id.kind.namespaced {
            let home = Matcher::Namespaces(vec![Wildcard::new(policy.id.namespace.clone())]);
            bounds.push(requests.bounds(&home, true));
        }
        Bounds::all(bounds)
    }))
}

/// The requests for one of the kinds that a rule names.
///
/// Bounds on the Namespace need to hold only for namespaced objects, since the API server sends cluster-scoped ones
/// whatever the `namespaceSelector`. A Namespace itself is the exception, and rules judge it differently.
struct Requests<'a> {
    types: &'a TypePattern,
    may_be_namespaces: bool,
}

impl Requests<'_> {
    /// What holds for those that a matcher gives `answer` or an error for.
    fn bounds(&self, matcher: &Matcher, answer: bool) -> Bounds {
        match matcher {
            Matcher::All(clauses) => joined(clauses.iter().map(|it| self.bounds(it, answer)), answer),
            Matcher::Any(clauses) => joined(clauses.iter().map(|it| self.bounds(it, answer)), !answer),
            Matcher::Not(clause) => self.bounds(clause, !answer),
            Matcher::Types(types) if !answer && types.contains(self.types) => Bounds::Impossible,
            Matcher::Labels(selector) => of_selector(selector, Labelled::Object, answer),
            Matcher::Namespaces(_) | Matcher::NamespaceLabels { .. } if self.may_be_namespaces => Bounds::NONE,
            Matcher::NamespaceLabels { selector, .. } => of_selector(selector, Labelled::Namespace, answer),
            Matcher::Namespaces(names) => {
                let literals: Vec<_> = names.iter().filter_map(Wildcard::literal).collect();
                if answer && literals.len() < names.len() {
                    return Bounds::NONE;
                }
                of_label(Labelled::Namespace, NAMESPACE_NAME, Allowed::one_of(literals), answer)
            }
            _ => Bounds::NONE,
        }
    }
}

/// If `is_each`, the bounds of every part hold. Otherwise those of at least one do.
fn joined(parts: impl Iterator<Item = Bounds>, is_each: bool) -> Bounds {
    if is_each {
        Bounds::all(parts)
    } else {
        Bounds::any(parts)
    }
}

fn of_selector(selector: &Selector, labelled: Labelled, answer: bool) -> Bounds {
    let Ok(selector) = json::from_value::<LabelSelector>(&selector.to_value()) else {
        return Bounds::NONE;
    };
    let is_literal = |text: &Str| Wildcard::new(text.clone()).literal().is_some();
    let labels = selector
        .match_labels
        .iter()
        .map(|(key, value)| match (is_literal(key), is_literal(value)) {
            (true, true) => of_label(labelled, key, Allowed::one_of([value]), answer),
            (true, false) if answer => Bounds::label(labelled, key, Allowed::present()),
            _ => Bounds::NONE,
        });
    let expressions = selector.match_expressions.iter().map(|expression| {
        let allowed = if expression.values.is_empty() {
            Allowed::present()
        } else {
            Allowed::one_of(&expression.values)
        };
        let is_negated = matches!(expression.operator.as_str(), "NotIn" | "DoesNotExist");
        of_label(labelled, &expression.key, allowed, answer != is_negated)
    });
    joined(labels.chain(expressions), answer)
}

fn of_label(labelled: Labelled, key: &str, values: Allowed, is_among: bool) -> Bounds {
    Bounds::label(labelled, key, if is_among { values } else { values.complement() })
}
