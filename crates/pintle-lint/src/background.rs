//! Rules that compile, but will go wrong in scans and background work.

use pintle_policy::matcher::{Operation, TypePattern};
use pintle_policy::{Action, Phase, Reads};
use pintle_value::{Path, Value};

use crate::{Lint, Subject};

pub(crate) fn check(subject: &Subject<'_>) -> Vec<Lint> {
    unbounded_targets(subject)
        .into_iter()
        .chain(triggers_itself(subject))
        .chain(needs_user(subject))
        .collect()
}

/// A namespaced policy reaches no further than its namespace.
fn unbounded_targets(
    Subject {
        entry,
        at,
        source,
        origin,
        ..
    }: &Subject<'_>,
) -> Vec<Lint> {
    if entry.rule.action.phase() != Phase::MutateExisting || !entry.policy.id.namespace.is_empty() {
        return Vec::new();
    }
    let is_open = |value: &Value, fields: &[&str]| {
        fields
            .iter()
            .map(|field| &value[*field])
            .all(|it| ["", "*"].contains(&it.text()) && it.items().len() + it.entries().len() == 0)
    };
    let (list, bounds, hint): (Path, &[&str], _) = match entry.policy.id.kind.is_classic() {
        true => (
            at.key("mutate").key("targets"),
            &["name", "namespace", "selector", "preconditions"],
            "narrow it with a name, a namespace, a selector or preconditions",
        ),
        false
            if is_open(source, &["targetMatchConditions"])
                && is_open(
                    &source["targetMatchConstraints"],
                    &["expression", "namespaceSelector", "objectSelector"],
                ) =>
        {
            (
                at.key("targetMatchConstraints").key("resourceRules"),
                &["resourceNames"],
                "narrow it with resourceNames, a selector or targetMatchConditions",
            )
        }
        false => return Vec::new(),
    };
    let targets = list
        .find(&entry.policy.source)
        .map_or(&[][..], Value::items)
        .iter()
        .enumerate();
    let lints = targets
        .filter(|(_, target)| is_open(target, bounds))
        .map(|(index, target)| {
            let resources: Vec<_> = target["resources"].items().iter().map(Value::text).collect();
            let what = match target["kind"].as_str() {
                Some(kind) => format!("every {kind}"),
                None => format!("all {}", resources.join(" and ")),
            };
            let warning = origin.error(&list.index(index), format!("this targets {what} in the cluster"));
            ("unbounded-target", warning.into_warning().hint(Some(hint)))
        });
    lints.collect()
}

fn triggers_itself(
    Subject {
        entry,
        at,
        origin,
        types,
        ..
    }: &Subject<'_>,
) -> Option<Lint> {
    let (skips_own, written) = match &entry.rule.action {
        Action::MutateExisting(retrofit) => (retrofit.skip_own_requests, &retrofit.targets),
        Action::Generate(generation) => (generation.skip_own_requests, &generation.targets),
        _ => return None,
    };
    let is_matched = |written: &&TypePattern| {
        let written = types.matching(written, std::iter::empty());
        entry
            .coverage
            .iter()
            .any(|coverage| written.iter().any(|api| coverage.types.matches(api)))
    };
    let written = written.iter().filter(|_| !skips_own).find(is_matched)?;
    let message = format!(
        "this rule can trigger itself: it matches and writes {}",
        written.name.pattern()
    );
    let holder = if entry.policy.id.kind.is_classic() {
        at.clone()
    } else {
        at.key("evaluation")
    };
    let warning = origin
        .error_at_key(&holder.key("skipBackgroundRequests"), message)
        .into_warning();
    Some((
        "triggers-itself",
        warning.hint(Some(
            "set skipBackgroundRequests to true, unless the rule excludes what it writes",
        )),
    ))
}

/// In a ClusterPolicy this is an error, which the compiler reports.
fn needs_user(Subject { entry, at, origin, .. }: &Subject<'_>) -> Option<Lint> {
    let (policy, rule) = (&entry.policy, &entry.rule);
    let sees_stored = entry.coverage.iter().any(|it| {
        it.types.subresource.matches("") && it.operations.is_none_or(|operations| operations.has(Operation::Create))
    });
    let is_scanned = policy.settings.background && rule.action.enforcement().is_some() && sees_stored;
    (is_scanned && rule.reads.contains(Reads::USER) && !policy.id.kind.is_classic() && !policy.id.kind.is_native())
        .then(|| {
            let message = "this policy reads who makes the request, which a background scan does not know";
            let warning = origin
                .error_at_key(&at.key("evaluation").key("background"), message)
                .into_warning();
            (
                "unknown-in-background",
                warning.hint(Some("set spec.evaluation.background.enabled to false")),
            )
        })
}
