//! Runs a conversion beside its original.

use pintle_diff::{Options, Report, Side, compare};
use pintle_policy::{Phase, Policy, Rule};
use pintle_value::Value;

use crate::{Conversion, names_policy, to_yaml};

/// The original's converted rules, with its exceptions, and what they became.
fn documents(policy: &Value, exceptions: &[Value], conversions: &[&Conversion]) -> [Vec<Value>; 2] {
    let own = exceptions.iter().filter(|exception| names_policy(exception, policy));
    let converted: Vec<_> = conversions
        .iter()
        .flat_map(|it| &it.result)
        .flat_map(|it| it.documents.clone())
        .collect();
    // The text is checked, since that is what the user gets. If it does not parse, no new rule runs and the check
    // fails.
    let reread = pintle_value::yaml::parse_all(&to_yaml(&converted)).unwrap_or_default();
    [[policy].into_iter().chain(own).cloned().collect(), reread]
}

fn is_among(conversions: &[&Conversion], policy: &Policy, rule: &Rule) -> bool {
    !policy.id.kind.is_classic()
        || conversions
            .iter()
            .any(|it| it.result.is_ok() && it.path == policy.path_of(rule))
}

/// Compares some rules of a policy with their conversions. Give one rule at a time, since the failure of one can hide
/// that of another. Then give all mutations together, since each sees the changes of those before it.
pub fn check(policy: &Value, exceptions: &[Value], conversions: &[&Conversion], options: Options<'_>) -> Report {
    let [old, new] = documents(policy, exceptions, conversions);
    compare(
        &Side::with_rules(&old, |policy, rule| is_among(conversions, policy, rule)),
        &Side::new(&new),
        options,
    )
}

/// Whether no request was found that is mutated differently while both the rules and their conversions are installed.
pub fn overlaps_safely(
    policy: &Value,
    exceptions: &[Value],
    conversions: &[&Conversion],
    options: Options<'_>,
) -> bool {
    let [old, new] = documents(policy, exceptions, conversions);
    let is_kept =
        |policy: &Policy, rule: &Rule| rule.action.phase() == Phase::Mutate && is_among(conversions, policy, rule);
    let both = Side::with_rules(&[old.clone(), new].concat(), is_kept);
    compare(&Side::with_rules(&old, is_kept), &both, options)
        .differences
        .is_empty()
}
