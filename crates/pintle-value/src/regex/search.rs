//! Finding, capturing and replacing.

use std::borrow::Cow;

use regex_automata::util::captures::Captures;

use super::Regex;

/// A text that is ready to be searched.
pub struct Search<'r, 't> {
    pub(super) regex: &'r Regex,
    pub(super) text: &'t str,
    /// The text in the regex's own alphabet, with the same offsets.
    pub(super) spelt: Cow<'t, str>,
}

/// One match, with its groups.
pub struct Groups<'t> {
    text: &'t str,
    pub(super) captures: Captures,
}

impl<'t> Groups<'t> {
    /// The offsets of the whole match.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.captures.get_match().map(|found| found.range()).unwrap_or_default()
    }

    /// Group 0 is the whole match. `None` if the group took no part.
    pub fn get(&self, group: usize) -> Option<&'t str> {
        self.text.get(self.captures.get_group(group)?.range())
    }
}

impl<'t> Search<'_, 't> {
    pub fn matches(&self) -> impl Iterator<Item = &'t str> {
        self.regex
            .0
            .automaton
            .find_iter(&*self.spelt)
            .filter_map(|found| self.text.get(found.range()))
    }

    pub fn groups(&self) -> impl Iterator<Item = Groups<'t>> {
        self.regex
            .0
            .automaton
            .captures_iter(&*self.spelt)
            .map(|captures| Groups {
                text: self.text,
                captures,
            })
    }

    /// `matches` gives the offsets of each, and what `write` needs to replace it.
    pub(super) fn replace<T>(
        &self,
        matches: impl Iterator<Item = (std::ops::Range<usize>, T)>,
        write: impl Fn(T, &mut String),
    ) -> Cow<'t, str> {
        let mut matches = matches.peekable();
        if matches.peek().is_none() {
            return self.text.into();
        }
        let mut replaced = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (range, found) in matches {
            replaced.push_str(self.text.get(copied..range.start).unwrap_or_default());
            write(found, &mut replaced);
            copied = range.end;
        }
        replaced.push_str(self.text.get(copied..).unwrap_or_default());
        replaced.into()
    }
}
