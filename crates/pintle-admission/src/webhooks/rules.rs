//! The rules that bring a webhook the requests that its policies match.

use std::collections::BTreeMap;

use pintle_policy::matcher::{ApiType, Matcher, Operation, Operations, TypeName, TypePattern};
use pintle_policy::{Action, Policy};
use pintle_value::{Str, Value, Wildcard, format_str};

use super::webhook::Rule;
use crate::route::WebhookType;

const WRITES: Operations = Operations::CREATE.union(Operations::UPDATE);
const CHANGES: Operations = Operations::UPDATE.union(Operations::DELETE);

/// The rules for the policies of one webhook. `served` is every type of the cluster, subresources included.
pub(super) fn covering(policies: &[&Policy], webhook_type: WebhookType, served: &[ApiType]) -> Vec<Rule> {
    let (written, named): (Vec<_>, Vec<_>) = policies
        .iter()
        .partition(|policy| policy.settings.constraints.is_some());
    written
        .into_iter()
        .flat_map(as_written)
        .chain(NeededOperations::of(&named, webhook_type).rules(served))
        .collect()
}

/// The operations that policies must see, by type and by whether the policy is namespaced.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NeededOperations(BTreeMap<(TypePattern, bool), Operations>);

impl NeededOperations {
    pub(super) fn of(policies: &[&Policy], webhook_type: WebhookType) -> Self {
        let mut needed = Self::default();
        for policy in policies {
            for rule in policy
                .rules
                .iter()
                .filter(|rule| webhook_type.runs(rule.action.phase()))
            {
                for (types, operations) in needs(rule) {
                    *needed.0.entry((types, policy.id.kind.namespaced)).or_default() |= operations;
                }
            }
        }
        needed
    }

    /// With each pattern replaced by the served types that it matches, so that no text of a policy's is left.
    pub(super) fn resolved(&self, served: &[ApiType]) -> Self {
        let mut resolved = Self::default();
        for ((types, namespaced), operations) in &self.0 {
            for api in served.iter().filter(|api| types.matches(api)) {
                let plural = TypeName::Plural(Wildcard::new(api.plural.clone()));
                let exact = TypePattern::new(&api.group, &api.version, plural, &api.subresource);
                *resolved.0.entry((exact, *namespaced)).or_default() |= *operations;
            }
        }
        resolved
    }

    pub(super) fn rules(&self, served: &[ApiType]) -> Vec<Rule> {
        let mut by_kind = ByKind::default();
        for ((types, namespaced), operations) in &self.0 {
            by_kind.add(types, *operations, *namespaced, served);
        }
        by_kind.rules()
    }
}

/// The `resourceRules` of a CEL policy and of what autogen derived from it.
pub(crate) fn resource_rules(policy: &Policy) -> impl Iterator<Item = &Value> {
    policy
        .settings
        .constraints
        .iter()
        .flat_map(|constraints| &constraints.resource_rules)
}

fn as_written(policy: &Policy) -> impl Iterator<Item = Rule> {
    resource_rules(policy).map(|rule| {
        let [groups, versions, resources, mut operations] = ["apiGroups", "apiVersions", "resources", "operations"]
            .map(|key| rule[key].items().iter().map(Value::text).collect::<Vec<_>>());
        if policy.id.kind.observes_all_operations() {
            operations = Operation::ALL.map(Operation::as_str).into();
        }
        // A namespace selector does not keep cluster-scoped objects from a webhook.
        let scope = if policy.id.kind.namespaced {
            "Namespaced"
        } else {
            rule["scope"].as_str().unwrap_or("*")
        };
        Rule::new(&groups, &versions, &resources, &operations, scope)
    })
}

/// What a rule must see: its triggers, and to keep copies in sync, changes to the kinds that it makes.
fn needs(rule: &pintle_policy::Rule) -> Vec<(TypePattern, Operations)> {
    let mut by_default = Operations::all();
    let mut always = Operations::empty();
    let mut needs = Vec::new();
    match &rule.action {
        Action::Mutate { .. } | Action::VerifyImages(_) => by_default = WRITES,
        Action::Generate(generation) if generation.synchronize => {
            always = WRITES | CHANGES;
            let sources = generation.sources.iter().map(|source| &source.types);
            let named = generation
                .targets
                .iter()
                .chain(sources)
                .filter(|types| types.name.pattern().literal().is_some());
            needs.extend(named.map(|types| (types.clone(), CHANGES)));
        }
        _ => {}
    }
    let possible = accepted(&rule.matcher, true);
    let triggers = rule.matcher.coverage().into_iter();
    needs.extend(triggers.map(|it| (it.types, it.operations.unwrap_or(by_default) & possible | always)));
    needs
}

/// The operations that a matcher accepts if every clause about something else gives `otherwise`.
fn accepted(matcher: &Matcher, otherwise: bool) -> Operations {
    match matcher {
        Matcher::Operations(operations) => *operations,
        Matcher::Not(clause) => !accepted(clause, !otherwise),
        Matcher::Any(clauses) => clauses.iter().map(|clause| accepted(clause, otherwise)).collect(),
        Matcher::All(clauses) => clauses
            .iter()
            .fold(Operations::all(), |all, clause| all & accepted(clause, otherwise)),
        _ if otherwise => Operations::all(),
        _ => Operations::empty(),
    }
}

/// Operations by group, version, resource and scope.
#[derive(Default)]
struct ByKind(BTreeMap<(Str, Str, Str, &'static str), Operations>);

impl ByKind {
    fn add(&mut self, types: &TypePattern, operations: Operations, namespaced: bool, served: &[ApiType]) {
        let mut note = |group: &str, version: &str, plural: &str, subresource: &str, only_namespaced: bool| {
            let scope = if only_namespaced { "Namespaced" } else { "*" };
            let own = if subresource.is_empty() {
                plural.into()
            } else {
                format_str!("{plural}/{subresource}")
            };
            // An ephemeral container is added to a Pod through a subresource alone.
            let holds_pods = matches!((group, own.as_str()), ("", "pods") | ("*", "*"));
            let mut resources = vec![own];
            if holds_pods {
                resources.push("pods/ephemeralcontainers".into());
            }
            for resource in resources {
                *self
                    .0
                    .entry((group.into(), version.into(), resource, scope))
                    .or_default() |= operations;
            }
        };
        let [group, version, subresource] = [&types.group, &types.version, &types.subresource].map(or_any);
        if [&types.group, &types.version, types.name.pattern()]
            .iter()
            .all(|part| part.as_str() == "*")
        {
            return note(group, version, "*", subresource, namespaced);
        }
        let mut known = false;
        for api in served.iter().filter(|api| types.matches(api)) {
            known = true;
            if api.namespaced || !namespaced {
                note(&api.group, &api.version, &api.plural, &api.subresource, api.namespaced);
            }
        }
        if !known && let Some(kind) = types.name.pattern().literal() {
            note(group, version, &usual_plural(kind), subresource, namespaced);
        }
    }

    fn rules(&self) -> Vec<Rule> {
        let mut resources: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for ((group, version, resource, scope), operations) in &self.0 {
            let in_any_scope = self.0.get(&(group.clone(), version.clone(), resource.clone(), "*"));
            let is_covered = operations.is_empty()
                || (*scope != "*" && in_any_scope.is_some_and(|wider| wider.contains(*operations)));
            if !is_covered {
                // The API server refuses a list in which one entry takes in another, so a wildcard shares a rule only
                // with those of its own shape.
                let shape = (resource.starts_with("*/") || resource.ends_with("/*")).then_some(resource.as_str());
                let guessed = group == "*" && !matches!(resource.as_str(), "*" | "pods/ephemeralcontainers");
                resources
                    .entry((group, version, *scope, *operations, shape, guessed))
                    .or_default()
                    .push(resource);
            }
        }
        let rule =
            |((group, version, scope, operations, ..), resources): ((&Str, &Str, _, Operations, _, _), Vec<_>)| {
                let operations: Vec<_> = operations.members().map(Operation::as_str).collect();
                Rule::new(&[group], &[version], &resources, &operations, scope)
            };
        resources.into_iter().map(rule).collect()
    }
}

/// A webhook's rule has no pattern but `*`.
fn or_any(part: &Wildcard) -> &str {
    part.literal().map_or("*", Str::as_str)
}

/// The name that a kind will most likely be served under, so that it is covered from the moment its CRD arrives.
pub(crate) fn usual_plural(kind: &str) -> String {
    let singular = kind.to_ascii_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if singular.ends_with(['s', 'x']) || singular.ends_with("ch") || singular.ends_with("sh") => singular + "es",
        _ => singular + "s",
    }
}
