//! Rules that compile, but will go wrong in scans and background work.

use pintle_policy::matcher::{Operation, TypePattern};
use pintle_policy::{Action, Phase, Reads};
use pintle_value::{Path, Value};

use crate::{Lint, WrittenRule};

pub(crate) fn check(written: &WrittenRule<'_>) -> Vec<Lint> {
    unbounded_targets(written)
        .into_iter()
        .chain(triggers_itself(written))
        .chain(needs_user(written))
        .collect()
}

/// Targets that select every object of their kind. A namespaced policy is not reported, since it stays in its namespace.
fn unbounded_targets(written: &WrittenRule<'_>) -> Vec<Lint> {
    let WrittenRule {
        entry,
        at,
        source,
        origin,
        ..
    } = written;
    if entry.rule.action.phase() != Phase::MutateExisting || !entry.policy.id.namespace.is_empty() {
        return Vec::new();
    }
    let is_open = |value: &Value, fields: &[&str]| {
        fields
            .iter()
            .map(|field| &value[*field])
            .all(|it| ["", "*"].contains(&it.text()) && it.items().len() + it.entries().len() == 0)
    };
    let (list, bounds, hint): (Path, &[&str], _) = if entry.policy.id.kind.lists_targets_in_rule() {
        (
            at.key("mutate").key("targets"),
            &["name", "namespace", "selector", "preconditions"],
            "narrow it with a name, a namespace, a selector or preconditions",
        )
    } else {
        let selectors = ["expression", "namespaceSelector", "objectSelector"];
        if !is_open(source, &["targetMatchConditions"]) || !is_open(&source["targetMatchConstraints"], &selectors) {
            return Vec::new();
        }
        (
            at.key("targetMatchConstraints").key("resourceRules"),
            &["resourceNames"],
            "narrow it with resourceNames, a selector or targetMatchConditions",
        )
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

fn triggers_itself(written: &WrittenRule<'_>) -> Option<Lint> {
    let WrittenRule {
        entry,
        at,
        origin,
        types,
        ..
    } = written;
    let (skips_own_requests, targets) = match &entry.rule.action {
        Action::MutateExisting(mutation) => (mutation.skip_own_requests, &mutation.targets),
        Action::Generate(generation) => (generation.skip_own_requests, &generation.targets),
        _ => return None,
    };
    if skips_own_requests {
        return None;
    }
    let is_matched = |target: &&TypePattern| {
        let target_types = types.matching(target, std::iter::empty());
        let mut coverage = entry.coverage.iter();
        coverage.any(|coverage| target_types.iter().any(|api| coverage.types.matches(api)))
    };
    let target = targets.iter().find(is_matched)?;
    let message = format!(
        "this rule can trigger itself: it matches and writes {}",
        target.name.pattern()
    );
    let holder = if entry.policy.id.kind.has_evaluation_settings() {
        at.key("evaluation")
    } else {
        at.clone()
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
fn needs_user(written: &WrittenRule<'_>) -> Option<Lint> {
    let WrittenRule { entry, at, origin, .. } = written;
    let policy = &entry.policy;
    let rule = &entry.rule;
    let sees_stored = entry.coverage.iter().any(|it| {
        it.types.subresource.matches("") && it.operations.is_none_or(|operations| operations.has(Operation::Create))
    });
    let is_scanned = policy.settings.background && rule.action.enforcement().is_some() && sees_stored;
    if !(policy.id.kind.has_evaluation_settings() && is_scanned && rule.reads.contains(Reads::USER)) {
        return None;
    }
    let message = "this policy reads who makes the request, which a background scan does not know";
    let hint = "set spec.evaluation.background.enabled to false";
    let warning = origin.error_at_key(&at.key("evaluation").key("background"), message);
    Some(("unknown-in-background", warning.into_warning().hint(Some(hint))))
}
