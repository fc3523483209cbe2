use std::fmt;

use crate::Str;

/// A pattern in which `*` stands for any run of characters and `?` for exactly one. There is no escape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wildcard {
    pattern: Str,
    literal: bool,
}

impl Wildcard {
    pub fn new(pattern: impl Into<Str>) -> Self {
        let pattern = pattern.into();
        Self { literal: !pattern.contains(['*', '?']), pattern }
    }

    /// The pattern that matches everything.
    pub const fn any() -> Self {
        Self { pattern: Str::new_inline("*"), literal: false }
    }

    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    /// The only text that matches, if the pattern has no wildcard.
    pub fn literal(&self) -> Option<&Str> {
        self.literal.then_some(&self.pattern)
    }

    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        if self.literal { self.pattern == text } else { Self::test(&self.pattern, text) }
    }

    /// Matches against a pattern that is used only once. Takes at worst the product of the two lengths.
    pub fn test(pattern: &str, text: &str) -> bool {
        let (mut pattern, mut text) = (pattern.chars(), text.chars());
        // Where to try again after a mismatch: just past the last star, with that star taking one more character.
        let mut retry = None;
        loop {
            match pattern.next() {
                Some('*') if pattern.as_str().is_empty() => return true,
                Some('*') => retry = Some((pattern.clone(), text.clone())),
                wanted => match (wanted, text.next()) {
                    (None, None) => return true,
                    (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
                    _ => {
                        let Some((after_star, rest)) = &mut retry else { return false };
                        if rest.next().is_none() {
                            return false;
                        }
                        (pattern, text) = (after_star.clone(), rest.clone());
                    }
                },
            }
        }
    }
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_a_regex(pattern in "[aé*?]{0,6}", text in "[aé*]{0,8}") {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('?', ".").replace('*', ".*"))).unwrap();
            prop_assert_eq!(Wildcard::new(pattern).matches(&text), regex.is_match(&text));
        }
    }
}
