//! Rules that compile but will not do what their author meant.

use std::collections::BTreeSet;

use pintle_policy::matcher::{TypeName, TypePattern};
use pintle_policy::{Action, Entry, Policy, Rule};
use pintle_value::{Path, Value};

use super::Lint;
use crate::dry_run::Types;
use crate::input::{Origin, Policies};

pub(super) fn check(policies: &Policies, types: &Types) -> Vec<Lint> {
    let mut lints = Vec::new();
    for entry in policies.set.entries().iter().filter(|entry| !entry.rule.derived) {
        let Some(origin) = policies.origin(&entry.policy) else { continue };
        let at = place(&entry.policy, &entry.rule);
        lints.extend(unknown_kinds(entry, &at, origin, types));
        lints.extend(unbounded_targets(&entry.policy, &at, origin));
        lints.extend(triggers_itself(entry, &at, origin));
    }
    // The rules of a CEL policy all have one place.
    lints.dedup_by(|(_, left), (_, right)| {
        (&left.file, left.position, &left.message) == (&right.file, right.position, &right.message)
    });
    lints
}

/// Where a rule is written: the whole `spec`, for the kinds that have no named rules.
pub(super) fn place(policy: &Policy, rule: &Rule) -> Path {
    let (spec, rules) = (Path::root().key("spec"), policy.source["spec"]["rules"].items());
    let index = rules.iter().position(|it| it["name"] == rule.written_name());
    index.map_or_else(|| spec.clone(), |index| spec.key("rules").index(index))
}

/// A name that is not known may well be a custom resource's, so only a slip of a known one is reported.
fn unknown_kinds(entry: &Entry, at: &Path, origin: &Origin, types: &Types) -> Vec<Lint> {
    let patterns = || entry.coverage.iter().map(|coverage| &coverage.types);
    let names: BTreeSet<_> = patterns().filter_map(|pattern| pattern.name.pattern().literal()).collect();
    let slips = names.into_iter().filter_map(|name| {
        let naming = patterns().filter(|pattern| pattern.name.pattern().literal() == Some(name));
        // Groups and resources are listed apart, so a name is right if it is right with any of its groups.
        let meant: Option<Vec<_>> = naming.map(|pattern| meant_by(pattern, name, types)).collect();
        let hint = meant?.pop()?;
        let path = at.find(&entry.policy.source).and_then(|rule| find(rule, at, name)).unwrap_or_else(|| at.clone());
        let warning = origin.error(&path, format!("{name} will never match")).into_warning();
        Some(("unknown-kind", warning.hint(Some(hint))))
    });
    slips.collect()
}

fn meant_by(pattern: &TypePattern, name: &str, types: &Types) -> Option<String> {
    let by_kind = matches!(pattern.name, TypeName::Kind(_));
    let in_group = || types.all().filter(|api| pattern.group.matches(&api.group));
    let spelling = |kind: &'_ str, plural: &'_ str| if by_kind { kind.to_owned() } else { plural.to_owned() };
    if in_group().next().is_none() || in_group().any(|api| spelling(&api.kind, &api.plural) == name) {
        return None;
    }
    let is_slip =
        |right: &str| right.eq_ignore_ascii_case(name) || (right.len() > 5 && strsim::osa_distance(right, name) == 1);
    if let Some(api) = in_group().find(|api| is_slip(&api.kind) || is_slip(&api.plural)) {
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
    in_items.or_else(|| value.entries().find_map(|(key, member)| find(member, &at.key(key.clone()), word)))
}

fn unbounded_targets(policy: &Policy, at: &Path, origin: &Origin) -> Vec<Lint> {
    let at = at.key("mutate").key("targets");
    let targets = at.find(&policy.source).map_or(&[][..], Value::items).iter().enumerate();
    let is_open = |field: &Value| field.is_null() || *field == "" || *field == "*";
    let open = targets
        .filter(|(_, it)| ["name", "namespace", "selector", "preconditions"].iter().all(|field| is_open(&it[*field])));
    let lints = open.map(|(index, target)| {
        let warning =
            origin.error(&at.index(index), format!("this targets every {} in the cluster", target["kind"].text()));
        (
            "unbounded-target",
            warning.into_warning().hint(Some("narrow it with a name, a namespace, a selector or preconditions")),
        )
    });
    if policy.id.namespace.is_empty() { lints.collect() } else { Vec::new() }
}

fn triggers_itself(entry: &Entry, at: &Path, origin: &Origin) -> Option<Lint> {
    let (skips_own, written) = match &entry.rule.action {
        Action::MutateExisting(retrofit) => (retrofit.skip_own_requests, &retrofit.targets),
        Action::Generate(generation) => (generation.skip_own_requests, &generation.targets),
        _ => return None,
    };
    let matched = |written: &&TypePattern| {
        entry.coverage.iter().any(|it| it.types.name.pattern().matches(written.name.pattern().as_str()))
    };
    let written = written.iter().find(matched).filter(|_| !skips_own)?;
    let message = format!("this rule can trigger itself: it matches and writes {}", written.name.pattern());
    let warning = origin.error_at_key(&at.key("skipBackgroundRequests"), message).into_warning();
    Some((
        "triggers-itself",
        warning.hint(Some("set skipBackgroundRequests to true, unless the rule excludes what it writes")),
    ))
}
