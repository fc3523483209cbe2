//! Puts each rule, as its author wrote it, through the checks that need only that rule.

use pintle_files::{Origin, Policies};
use pintle_offline::Types;
use pintle_policy::Entry;
use pintle_value::{Path, Value};
use rayon::prelude::*;

use crate::{Lint, background, images, matching, paths};

/// A rule to check.
pub(crate) struct Subject<'a> {
    pub(crate) entry: &'a Entry,
    /// The rule's [`place`], and what is written there.
    pub(crate) at: Path,
    pub(crate) source: &'a Value,
    pub(crate) origin: &'a Origin,
    pub(crate) types: &'a Types,
}

/// The rules of a CEL policy all have one place, so a finding may come more than once.
pub(crate) fn check(policies: &Policies, types: &Types) -> Vec<Lint> {
    let written = policies.set.entries().par_iter().filter(|entry| !entry.rule.derived);
    let lints = written.filter_map(|entry| {
        let at = entry.policy.path_of(&entry.rule);
        let (source, origin) = (at.find(&entry.policy.source)?, policies.origin(&entry.policy)?);
        let subject = Subject {
            entry,
            at,
            source,
            origin,
            types,
        };
        Some([matching::check, paths::check, background::check, images::check].map(|check| check(&subject)))
    });
    lints.flatten().flatten().collect()
}
