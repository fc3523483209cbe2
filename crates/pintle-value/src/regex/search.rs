//! Finding, capturing and replacing.

use std::borrow::Cow;

use regex_automata::util::captures::Captures;

use super::{Regex, translate};

/// A text that is ready to be searched.
pub struct Search<'r, 't> {
    regex: &'r Regex,
    text: &'t str,
    /// The text in the regex's own alphabet, with the same offsets.
    spelt: Cow<'t, str>,
}

/// One match, with its groups.
pub struct Groups<'t> {
    text: &'t str,
    captures: Captures,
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
    fn replace<T>(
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

impl Regex {
    pub fn search<'t>(&self, text: &'t str) -> Search<'_, 't> {
        let spelt = self
            .0
            .alphabet
            .as_ref()
            .map_or(text.into(), |alphabet| alphabet.spell(text));
        Search {
            regex: self,
            text,
            spelt,
        }
    }

    /// Whether the expression matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.0.automaton.is_match(&*self.search(text).spelt)
    }

    /// Replaces every match by `template`, in which `$1`, `${1}` and `${name}` stand for groups and `$$` for `$`.
    ///
    /// The result can be as long as the text times the template: see [`Self::replacement_bound`].
    pub fn replace_all<'t>(&self, text: &'t str, template: &str) -> Cow<'t, str> {
        if !template.contains('$') {
            return self.replace_all_literal(text, template);
        }
        let search = self.search(text);
        let template = translate::template(template);
        let matches = search.groups().map(|groups| (groups.range(), groups.captures));
        search.replace(matches, |captures, out| {
            captures.interpolate_string_into(text, &template, out)
        })
    }

    pub fn replace_all_literal<'t>(&self, text: &'t str, replacement: &str) -> Cow<'t, str> {
        let search = self.search(text);
        let matches = self
            .0
            .automaton
            .find_iter(&*search.spelt)
            .map(|found| (found.range(), replacement));
        search.replace(matches, |replacement, out| out.push_str(replacement))
    }

    /// A length in bytes that neither kind of replacement exceeds. Costs one search of `text`.
    pub fn replacement_bound(&self, text: &str, template: &str) -> usize {
        let literal = self.search(text).matches().count().saturating_mul(template.len());
        literal.saturating_add(text.len().saturating_mul(1 + template.matches('$').count()))
    }
}
