//! Rules that will never match what they name.

use std::collections::BTreeSet;

use pintle_offline::Types;
use pintle_policy::matcher::{ApiType, Matcher, Operation, TypeName, TypePattern};
use pintle_value::{Path, Value, Wildcard};

use crate::{Lint, WrittenRule};

pub(crate) fn check(written: &WrittenRule<'_>) -> Vec<Lint> {
    unknown_kinds(written)
        .into_iter()
        .chain(contradiction(written))
        .collect()
}

/// A name that is not known may well be a custom resource's, so only a typo for a known one is reported.
fn unknown_kinds(written: &WrittenRule<'_>) -> Vec<Lint> {
    let WrittenRule {
        entry,
        at,
        source,
        origin,
        types,
    } = written;
    let patterns = || entry.coverage.iter().map(|coverage| &coverage.types);
    let names: BTreeSet<_> = patterns()
        .filter_map(|pattern| pattern.name.pattern().literal())
        .collect();
    let typos = names.into_iter().filter_map(|name| {
        let naming = patterns().filter(|pattern| pattern.name.pattern().literal() == Some(name));
        // Groups and resources are listed apart, so a name is right if it is right with any of its groups.
        let meant: Option<Vec<_>> = naming.map(|pattern| suggestion(pattern, name, types)).collect();
        let hint = meant?.pop()?;
        let path = find(source, at, name).unwrap_or_else(|| at.clone());
        let warning = origin.error(&path, format!("{name} will never match")).into_warning();
        Some(("unknown-kind", warning.hint(Some(hint))))
    });
    typos.collect()
}

fn suggestion(pattern: &TypePattern, name: &str, types: &Types) -> Option<String> {
    let by_kind = matches!(pattern.name, TypeName::Kind(_));
    let in_group = || types.all().filter(|api| pattern.group.matches(&api.group));
    let spelling = |kind: &'_ str, plural: &'_ str| if by_kind { kind.to_owned() } else { plural.to_owned() };
    if in_group().next().is_none() || in_group().any(|api| spelling(&api.kind, &api.plural) == name) {
        return None;
    }
    let is_typo =
        |right: &str| right.eq_ignore_ascii_case(name) || (right.len() > 5 && strsim::osa_distance(right, name) == 1);
    if let Some(api) = in_group().find(|api| is_typo(&api.kind) || is_typo(&api.plural)) {
        return Some(format!("did you mean {:?}?", spelling(&api.kind, &api.plural)));
    }
    let elsewhere = types.all().find(|api| spelling(&api.kind, &api.plural) == name)?;
    Some(format!("it is in the API group {:?}", elsewhere.group.as_str()))
}

/// The first item of a list beneath `value` that has this word between its slashes.
fn find(value: &Value, at: &Path, word: &str) -> Option<Path> {
    let in_items = value.items().iter().enumerate().find_map(|(index, item)| match item {
        Value::String(text) => text.split('/').any(|part| part == word).then(|| at.index(index)),
        _ => find(item, &at.index(index), word),
    });
    in_items.or_else(|| {
        value
            .entries()
            .find_map(|(key, member)| find(member, &at.key(key.clone()), word))
    })
}

/// Tries each operation on each type that the rule names. If any of the types is unknown, nothing is reported.
fn contradiction(written: &WrittenRule<'_>) -> Option<Lint> {
    let WrittenRule {
        entry,
        at,
        source,
        origin,
        types,
    } = written;
    let known = entry.coverage.iter().map(|coverage| known_type(&coverage.types, types));
    let known: Vec<_> = known.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    let may_match = |api: &&ApiType| {
        Operation::ALL
            .into_iter()
            .any(|operation| decide(&entry.rule.matcher, api, operation) != Some(false))
    };
    let hint = match known.iter().filter(may_match).collect::<Vec<_>>().as_slice() {
        [] if known.iter().any(|api| !api.namespaced) => {
            "its conditions contradict each other, or the scope of its kinds"
        }
        [] => "its conditions contradict each other",
        matched
            if !entry.policy.id.namespace.is_empty()
                && matched.iter().all(|api| !api.namespaced && !api.is_namespace()) =>
        {
            "a namespaced policy does not see cluster-scoped kinds"
        }
        _ => return None,
    };
    let field = if source.get("match").is_some() {
        "match"
    } else {
        "matchConstraints"
    };
    let warning = origin
        .error_at_key(&at.key(field), "this can never match")
        .into_warning();
    Some(("never-matches", warning.hint(Some(hint))))
}

/// The known types of a pattern's group and name, in the version and with the subresource that it asks for.
fn known_type(pattern: &TypePattern, types: &Types) -> Option<Vec<ApiType>> {
    let name = pattern.name.pattern().literal()?;
    let subresource = pattern.subresource.literal()?;
    let named = types
        .all()
        .filter(|api| (api.kind == *name || api.plural == *name) && pattern.group.matches(&api.group));
    let as_asked = named.map(|api| ApiType {
        version: pattern.version.literal().unwrap_or(&api.version).clone(),
        ..api.with_subresource(subresource)
    });
    let as_asked: Vec<_> = as_asked.collect();
    let is_spelled = |api: &ApiType| {
        TypePattern {
            scope: Default::default(),
            ..pattern.clone()
        }
        .matches(api)
    };
    as_asked.iter().any(is_spelled).then_some(as_asked)
}

/// Whether a request matches, or `None` if that depends on more than its type and its operation.
fn decide(matcher: &Matcher, api: &ApiType, operation: Operation) -> Option<bool> {
    let join = |clauses: &[Matcher], decisive: bool| {
        let answers: Vec<_> = clauses.iter().map(|clause| decide(clause, api, operation)).collect();
        if answers.contains(&Some(decisive)) {
            Some(decisive)
        } else {
            (!answers.contains(&None)).then_some(!decisive)
        }
    };
    match matcher {
        Matcher::All(clauses) => join(clauses, false),
        Matcher::Any(clauses) => join(clauses, true),
        Matcher::Not(clause) => decide(clause, api, operation).map(|matches| !matches),
        // Another version of the type may be the one that is requested.
        Matcher::Types(patterns) => {
            let in_some_version = |it: &TypePattern| {
                TypePattern {
                    version: Wildcard::any(),
                    ..it.clone()
                }
                .matches(api)
            };
            let in_all_versions = |it: &TypePattern| it.version.as_str() == "*" && it.matches(api);
            if patterns.iter().any(in_all_versions) {
                Some(true)
            } else {
                (!patterns.iter().any(in_some_version)).then_some(false)
            }
        }
        Matcher::Operations(operations) => Some(operations.has(operation)),
        Matcher::Namespaces(names) if !api.namespaced && !api.is_namespace() => {
            Some(names.iter().any(|name| name.matches("")))
        }
        _ => None,
    }
}
