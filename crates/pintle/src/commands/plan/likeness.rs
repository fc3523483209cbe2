//! Which entries of a plan say the same about different objects.

use std::collections::BTreeMap;

use pintle_background::Id;
use pintle_rehearsal::Failure;

use super::forecast::{Change, Held};
use super::survey::Objection;

pub(super) trait Entry {
    fn object(&self) -> Option<&Id>;

    /// Equal for the entries of one group.
    fn likeness(&self) -> String;
}

/// In the order of their first entries.
pub(super) fn groups<'a, T: Entry>(entries: impl IntoIterator<Item = &'a T>) -> Vec<Vec<&'a T>> {
    let mut groups: BTreeMap<_, (usize, Vec<_>)> = BTreeMap::new();
    for (position, entry) in entries.into_iter().enumerate() {
        let key = (entry.object().map(|object| object.kind.clone()), entry.likeness());
        groups.entry(key).or_insert((position, Vec::new())).1.push(entry);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|(first, _)| *first);
    groups.into_iter().map(|(_, entries)| entries).collect()
}

/// The words of a text, with one and the same for the object's own namespace and for its name.
fn anonymous(text: &str, object: Option<&Id>) -> String {
    let is_own = |word: &str| object.is_some_and(|object| object.namespace == word || object.name == word);
    let pieces = text.split_inclusive(|c: char| c.is_whitespace() || "/\"',:".contains(c));
    let anonymous = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| c.is_whitespace() || "/\"',:".contains(c));
        if !word.is_empty() && is_own(word) {
            piece.replacen(word, "\0", 1)
        } else {
            piece.to_owned()
        }
    };
    pieces.map(anonymous).collect()
}

impl Entry for Change {
    fn object(&self) -> Option<&Id> {
        Some(&self.object)
    }

    /// The lines around a change do not count.
    fn likeness(&self) -> String {
        let changed: String = self
            .diff
            .split_inclusive('\n')
            .filter(|line| line.starts_with(['+', '-']))
            .collect();
        format!("{} {:?} {}", self.action, self.by, anonymous(&changed, self.object()))
    }
}

impl Entry for Objection {
    fn object(&self) -> Option<&Id> {
        Some(&self.object)
    }

    fn likeness(&self) -> String {
        format!(
            "{} {:?} {}",
            self.operation,
            self.by,
            anonymous(&self.message, self.object())
        )
    }
}

impl Entry for Failure {
    fn object(&self) -> Option<&Id> {
        self.trigger.as_ref()
    }

    fn likeness(&self) -> String {
        format!("{} {}", self.policy, anonymous(&self.message, self.object()))
    }
}

impl Entry for Held {
    fn object(&self) -> Option<&Id> {
        Some(&self.object)
    }

    fn likeness(&self) -> String {
        self.reason.clone()
    }
}

impl Entry for Id {
    fn object(&self) -> Option<&Id> {
        Some(self)
    }

    fn likeness(&self) -> String {
        String::new()
    }
}
