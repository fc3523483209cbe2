//! Kyverno's wildcard patterns.

use std::fmt;

use crate::Str;

/// In a longer run between two stars, `?` stands for itself. The search for such a run takes its length times the
/// text's, and a condition may take both from a resource.
const MAX_SEARCHED_BYTES: usize = 256;

/// A pattern in which `*` stands for any run of characters and `?` for exactly one. There is no escape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wildcard {
    pattern: Str,
    shape: Shape,
}

/// The common patterns, which need no search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Shape {
    /// `*`.
    Any,
    /// `?*`.
    NotEmpty,
    /// `text*`.
    Prefix,
    /// `*text`.
    Suffix,
    Other,
    Literal,
}

impl Shape {
    fn of(pattern: &str) -> Self {
        match pattern {
            "*" => Self::Any,
            "?*" => Self::NotEmpty,
            _ if is_literal(pattern) => Self::Literal,
            _ if pattern.strip_suffix('*').is_some_and(is_literal) => Self::Prefix,
            _ if pattern.strip_prefix('*').is_some_and(is_literal) => Self::Suffix,
            _ => Self::Other,
        }
    }
}

fn is_literal(pattern: &str) -> bool {
    !pattern.bytes().any(|byte| byte == b'*' || byte == b'?')
}

impl Wildcard {
    pub fn new(pattern: impl Into<Str>) -> Self {
        let pattern = pattern.into();
        Self {
            shape: Shape::of(&pattern),
            pattern,
        }
    }

    /// The pattern that matches everything.
    pub const fn any() -> Self {
        Self {
            pattern: Str::new_inline("*"),
            shape: Shape::Any,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    /// The only text that matches, if the pattern has no wildcard.
    pub fn literal(&self) -> Option<&Str> {
        (self.shape == Shape::Literal).then_some(&self.pattern)
    }

    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        match self.shape {
            Shape::Literal => self.pattern == text,
            Shape::Any => true,
            Shape::NotEmpty => !text.is_empty(),
            Shape::Prefix => text.starts_with(self.pattern.trim_end_matches('*')),
            Shape::Suffix => text.ends_with(self.pattern.trim_start_matches('*')),
            Shape::Other => Self::test(&self.pattern, text),
        }
    }

    /// Matches against a pattern that is used only once. Takes time linear in the text, whatever the pattern.
    pub fn test(pattern: &str, text: &str) -> bool {
        if is_literal(pattern) {
            return pattern == text;
        }
        let Some((first, rest)) = pattern.split_once('*') else {
            return after_start(pattern, text) == Some("");
        };
        let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inner = after_start(first, text).and_then(|text| before_end(last, text));
        let mut runs = middle.split('*').filter(|run| !run.is_empty());
        inner
            .and_then(|inner| runs.try_fold(inner, |text, run| after_first(run, text)))
            .is_some()
    }
}

fn fits(wanted: char, found: Option<char>) -> bool {
    found.is_some_and(|found| wanted == '?' || wanted == found)
}

/// What is left of the text, if it starts with this run of a pattern between stars.
fn after_start<'t>(run: &str, text: &'t str) -> Option<&'t str> {
    let mut text = text.chars();
    run.chars()
        .all(|wanted| fits(wanted, text.next()))
        .then_some(text.as_str())
}

fn before_end<'t>(run: &str, text: &'t str) -> Option<&'t str> {
    let mut text = text.chars();
    run.chars()
        .rev()
        .all(|wanted| fits(wanted, text.next_back()))
        .then_some(text.as_str())
}

fn after_first<'t>(run: &str, text: &'t str) -> Option<&'t str> {
    if run.len() > MAX_SEARCHED_BYTES || !run.contains('?') {
        return text.split_once(run).map(|(_, rest)| rest);
    }
    text.char_indices()
        .find_map(|(start, _)| after_start(run, text.get(start..)?))
}

impl fmt::Display for Wildcard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pattern)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn long_runs_are_found_in_long_texts() {
        let run = "a".repeat(200_000);
        let text = "a".repeat(1_000_000);
        assert!(!Wildcard::test(&format!("*{run}b*"), &text));
        assert!(Wildcard::test(&format!("?{run}*{run}*?"), &text));
        let marks = |count| format!("*{}*", "?".repeat(count));
        assert!(Wildcard::test(&marks(MAX_SEARCHED_BYTES), &text));
        assert!(!Wildcard::test(&marks(MAX_SEARCHED_BYTES + 1), &text));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_a_regex(pattern in "[aé*?]{0,6}", text in "[aé*]{0,8}") {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('?', ".").replace('*', ".*"))).unwrap();
            prop_assert_eq!(Wildcard::test(&pattern, &text), regex.is_match(&text));
            prop_assert_eq!(Wildcard::new(pattern).matches(&text), regex.is_match(&text));
        }
    }
}
