//! The names of the new policies and exceptions.

use pintle_policy::{Phase, Policy, Rule};

/// A policy's name is written into labels, whose values are at most so long.
const MAX_NAME: usize = 63;

/// A policy with one rule keeps its name. Otherwise the name is `POLICY-RULE`, with a number between where one is
/// needed.
pub(crate) fn policy_name(rule: &Rule, written: &[&Rule], policy: &Policy) -> String {
    let name = &policy.id.name;
    if written.len() == 1 {
        return name.to_string();
    }
    // Mutating policies run in the order of their names.
    let mutations: Vec<_> = written
        .iter()
        .filter(|it| it.action.phase() == Phase::Mutate)
        .map(|it| slug(&it.name))
        .collect();
    let own = slug(&rule.name);
    let is_ambiguous = written.iter().filter(|other| slug(&other.name) == own).count() > 1;
    let is_out_of_order =
        rule.action.phase() == Phase::Mutate && (!mutations.is_sorted() || name.len() + own.len() >= MAX_NAME);
    let needs_number = is_ambiguous || (is_out_of_order && mutations.len() > 1);
    if !needs_number {
        return format!("{name}-{own}");
    }
    let position = written
        .iter()
        .position(|other| other.name == rule.name)
        .unwrap_or_default()
        + 1;
    let width = written.len().to_string().len();
    format!("{}-{position:0width$}-{own}", start_of(name, MAX_NAME - 16))
}

fn slug(name: &str) -> String {
    let words = name
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

fn start_of(name: &str, length: usize) -> &str {
    name.get(..length).unwrap_or(name).trim_end_matches(['-', '.'])
}

/// Joins the parts of a name. One that is too long ends in a hash of the whole.
pub(crate) fn join(stem: &str, suffix: &str) -> String {
    let name = if suffix.is_empty() {
        stem.to_owned()
    } else {
        format!("{stem}-{suffix}")
    };
    if name.len() <= MAX_NAME {
        return name;
    }
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    format!("{}-{hash:08x}", start_of(&name, MAX_NAME - 9))
}
