//! Turns Kubernetes' `MatchResources` into the shared [`Matcher`].

use pintle_api::Problems;
use pintle_value::{Path, Str, Value, Wildcard};

use crate::Detail;
use crate::matcher::{Matcher, Operations, Scope, Selector, TypeName, TypePattern};

/// How many combinations of group, version and resource a list of rules may name. Each one is kept and indexed.
const MAX_TYPES: usize = 10_000;

/// What is being matched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MatchInput {
    Request,
    /// A stored object, to which `operations` and subresources mean nothing.
    Stored,
}

/// Constraints without `resourceRules` match every type.
pub(super) fn compile(
    constraints: &Value,
    input: MatchInput,
    at: &Path,
    detail: Detail,
    problems: &mut Problems,
) -> Matcher {
    let mut clauses = Vec::new();
    for (field, excluded) in [("resourceRules", false), ("excludeResourceRules", true)] {
        let Some(rules) = rules(constraints, field) else {
            let message = format!("more than the limit of {MAX_TYPES} combinations of group, version and resource");
            problems.error(&at.key(field), message);
            return Matcher::NOTHING;
        };
        let rules = rules.iter().enumerate().map(|(index, entry)| {
            let at = at.key(field).index(index);
            detail.with_source_path(rule(entry, input, &at, problems), &at)
        });
        match (rules.collect::<Vec<_>>(), excluded) {
            (rules, _) if rules.is_empty() => {}
            (rules, false) => clauses.push(joined(rules, Matcher::Any)),
            (rules, true) => clauses.push(Matcher::Not(Box::new(Matcher::Any(rules)))),
        }
    }
    let mut selector = |field: &str| {
        let parsed = Selector::parse(&constraints[field]).map_err(|error| problems.error(&at.key(field), error));
        parsed.ok().filter(|selector| !selector.is_empty())
    };
    clauses.extend(selector("objectSelector").map(Matcher::EitherLabels));
    let namespaces = selector("namespaceSelector");
    clauses.extend(namespaces.map(|selector| Matcher::NamespaceLabels {
        selector,
        cluster_scoped: true,
        namespace_itself: true,
    }));
    detail.with_source_path(joined(clauses, Matcher::All), at)
}

/// Like [`compile`], for a policy's own `matchConstraints`, which must name what they match.
pub(super) fn required(spec: &Value, input: MatchInput, detail: Detail, problems: &mut Problems) -> Matcher {
    let constraints = &spec["matchConstraints"];
    let at = super::spec_path().key("matchConstraints");
    if constraints["resourceRules"].items().is_empty() {
        problems.error(
            &at,
            "Required value: a matchConstraints with at least one resource rule is required",
        );
        return Matcher::NOTHING;
    }
    compile(constraints, input, &at, detail, problems)
}

/// A list of rules, unless they name too many types.
pub(super) fn rules<'a>(constraints: &'a Value, field: &str) -> Option<&'a [Value]> {
    let combinations = |rule: &Value| {
        let lengths = ["apiGroups", "apiVersions", "resources"].map(|field| rule[field].items().len());
        lengths.into_iter().fold(1, usize::saturating_mul)
    };
    let rules = constraints[field].items();
    (rules.iter().map(combinations).fold(0, usize::saturating_add) <= MAX_TYPES).then_some(rules)
}

fn joined(clauses: Vec<Matcher>, join: fn(Vec<Matcher>) -> Matcher) -> Matcher {
    <[Matcher; 1]>::try_from(clauses).map_or_else(join, |[only]| only)
}

fn rule(rule: &Value, input: MatchInput, at: &Path, problems: &mut Problems) -> Matcher {
    if !matches!(rule["scope"].text(), "" | "*" | "Cluster" | "Namespaced") {
        problems.error(
            &at.key("scope"),
            format!("{} is not one of Cluster, Namespaced, *", rule["scope"]),
        );
    }
    let mut types = types(rule);
    let mut operations = Operations::empty();
    for (index, name) in rule["operations"].items().iter().enumerate() {
        operations |= Operations::named(name.text()).unwrap_or_else(|| {
            let message = format!("{name} is not one of CREATE, UPDATE, DELETE, CONNECT, *");
            problems.error(&at.key("operations").index(index), message);
            Operations::all()
        });
    }
    if input == MatchInput::Stored {
        operations = Operations::empty();
        types.iter_mut().for_each(|types| types.subresource = Wildcard::new(""));
    }
    let names: Vec<_> = names(rule).into_iter().map(Wildcard::new).collect();
    let mut clauses = vec![Matcher::Types(types)];
    if !operations.is_empty() {
        clauses.push(Matcher::Operations(operations));
    }
    if !names.is_empty() {
        clauses.push(Matcher::Names(names));
    }
    joined(clauses, Matcher::All)
}

/// Every combination of a rule's groups, versions and resources.
pub(super) fn types(rule: &Value) -> Vec<TypePattern> {
    let scope = match rule["scope"].text() {
        "Cluster" => Scope::Cluster,
        "Namespaced" => Scope::Namespaced,
        _ => Scope::Any,
    };
    let texts = |field: &str| rule[field].items().iter().map(Value::text);
    let mut types = Vec::new();
    for (group, version) in texts("apiGroups").flat_map(|group| texts("apiVersions").map(move |it| (group, it))) {
        types.extend(texts("resources").map(|resource| {
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let name = TypeName::Plural(Wildcard::new(plural));
            TypePattern {
                scope,
                ..TypePattern::new(group, version, name, subresource)
            }
        }));
    }
    types
}

pub(super) fn names(rule: &Value) -> Vec<Str> {
    rule["resourceNames"]
        .items()
        .iter()
        .map(|name| name.text().into())
        .collect()
}
