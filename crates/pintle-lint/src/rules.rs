//! Puts each rule, as its author wrote it, through the checks that need only that rule.

use pintle_files::{Origin, Policies};
use pintle_offline::Types;
use pintle_policy::Entry;
use pintle_value::{Path, Value};
use rayon::prelude::*;

use crate::{Lint, background, images, matching, paths};

/// A rule as its author wrote it, and not one that autogen derived.
pub(crate) struct WrittenRule<'a> {
    pub(crate) entry: &'a Entry,
    /// The rule's path in its policy.
    pub(crate) at: Path,
    /// What is written at that path.
    pub(crate) source: &'a Value,
    pub(crate) origin: &'a Origin,
    pub(crate) types: &'a Types,
}

/// The rules of a CEL policy all have the same path, so a finding may come more than once.
pub(crate) fn check(policies: &Policies, types: &Types) -> Vec<Lint> {
    let entries = policies.set.entries().par_iter().filter(|entry| !entry.rule.derived);
    let lints = entries.filter_map(|entry| {
        let at = entry.policy.path_of(&entry.rule);
        let source = at.find(&entry.policy.source)?;
        let origin = policies.origin(&entry.policy)?;
        let written = WrittenRule {
            entry,
            at,
            source,
            origin,
            types,
        };
        Some([matching::check, paths::check, background::check, images::check].map(|check| check(&written)))
    });
    lints.flatten().flatten().collect()
}
