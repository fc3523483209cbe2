//! Groups the entries of a plan that differ only in their object.

use std::collections::BTreeMap;

use pintle_background::Id;
use pintle_rehearsal::Failure;

use super::admission::Violation;
use super::report::{Change, HeldRestart};

pub(super) trait Entry {
    fn object(&self) -> Option<&Id>;

    /// Equal for the entries of one group.
    fn group_key(&self) -> String;
}

/// The groups come in the order of their first entries.
pub(super) fn groups<'a, T: Entry>(entries: impl IntoIterator<Item = &'a T>) -> Vec<Vec<&'a T>> {
    let mut groups: BTreeMap<_, (usize, Vec<_>)> = BTreeMap::new();
    for (position, entry) in entries.into_iter().enumerate() {
        let key = (entry.object().map(|object| object.kind.clone()), entry.group_key());
        groups.entry(key).or_insert((position, Vec::new())).1.push(entry);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|(first, _)| *first);
    groups.into_iter().map(|(_, entries)| entries).collect()
}

/// The text with a placeholder for each word that is the object's namespace or name.
fn without_own_name(text: &str, object: Option<&Id>) -> String {
    let is_own = |word: &str| object.is_some_and(|object| object.namespace == word || object.name == word);
    let is_separator = |c: char| c.is_whitespace() || "/\"',:".contains(c);
    let pieces = text.split_inclusive(is_separator);
    let replace = |piece: &str| {
        let word = piece.trim_end_matches(is_separator);
        if !word.is_empty() && is_own(word) {
            piece.replacen(word, "\0", 1)
        } else {
            piece.to_owned()
        }
    };
    pieces.map(replace).collect()
}

impl Entry for Change {
    fn object(&self) -> Option<&Id> {
        Some(&self.object)
    }

    /// The lines around a change do not count.
    fn group_key(&self) -> String {
        let changed: String = self
            .diff
            .split_inclusive('\n')
            .filter(|line| line.starts_with(['+', '-']))
            .collect();
        format!(
            "{} {:?} {}",
            self.action,
            self.by,
            without_own_name(&changed, self.object())
        )
    }
}

impl Entry for Violation {
    fn object(&self) -> Option<&Id> {
        Some(&self.object)
    }

    fn group_key(&self) -> String {
        format!(
            "{} {:?} {}",
            self.operation,
            self.by,
            without_own_name(&self.message, self.object())
        )
    }
}

impl Entry for Failure {
    fn object(&self) -> Option<&Id> {
        self.trigger.as_ref()
    }

    fn group_key(&self) -> String {
        format!("{} {}", self.policy, without_own_name(&self.message, self.object()))
    }
}

impl Entry for HeldRestart {
    fn object(&self) -> Option<&Id> {
        Some(&self.object)
    }

    fn group_key(&self) -> String {
        self.reason.clone()
    }
}

impl Entry for Id {
    fn object(&self) -> Option<&Id> {
        Some(self)
    }

    fn group_key(&self) -> String {
        String::new()
    }
}
