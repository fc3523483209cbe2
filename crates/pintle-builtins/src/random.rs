//! Random text that matches a regular expression.

use pintle_value::regex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

/// How many times `*` and `+` repeat at most, beyond their minimum.
const OPEN_REPEATS: u32 = 32;
/// Bounds the bytes written and the pattern nodes visited, together.
const MAX_STEPS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no pattern provided")]
    Empty,
    #[error(transparent)]
    Pattern(#[from] regex::Error),
    #[error("the pattern matches nothing")]
    Unsatisfiable,
    #[error("the pattern asks for too long a text (the limit is {MAX_STEPS} bytes and pattern nodes)")]
    TooLong,
}

/// A text that matches `pattern`, decided by `seed`. Anchors are ignored, and a class that has printable ASCII
/// members, such as `.`, gives one of those.
pub fn matching(pattern: &str, seed: u64) -> Result<String, Error> {
    if pattern.is_empty() {
        return Err(Error::Empty);
    }
    let mut writer = Writer {
        rng: StdRng::seed_from_u64(seed),
        text: String::new(),
        visits: 0,
    };
    writer.write(&regex::parse(pattern)?)?;
    Ok(writer.text)
}

struct Writer {
    rng: StdRng,
    text: String,
    visits: usize,
}

impl Writer {
    /// Recurses no deeper than the regex parser's nesting limit.
    fn write(&mut self, pattern: &Hir) -> Result<(), Error> {
        self.visits += 1;
        if self.visits + self.text.len() > MAX_STEPS {
            return Err(Error::TooLong);
        }
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(class) => {
                let member = self.member(class).ok_or(Error::Unsatisfiable)?;
                self.text.push(member);
            }
            HirKind::Repetition(repeat) => {
                for _ in 0..self
                    .rng
                    .random_range(repeat.min..=repeat.max.unwrap_or(repeat.min + OPEN_REPEATS))
                {
                    self.write(&repeat.sub)?;
                }
            }
            HirKind::Capture(group) => self.write(&group.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(choices) => {
                let choice = choices.choose(&mut self.rng).ok_or(Error::Unsatisfiable)?;
                self.write(choice)?;
            }
        }
        Ok(())
    }

    fn member(&mut self, class: &Class) -> Option<char> {
        let all = match class {
            Class::Unicode(class) => class,
            Class::Bytes(class) => &class.to_unicode_class()?,
        };
        let mut printable = ClassUnicode::new([ClassUnicodeRange::new(' ', '~')]);
        printable.intersect(all);
        let ranges = if printable.ranges().is_empty() {
            all.ranges()
        } else {
            printable.ranges()
        };
        let range = ranges.choose_weighted(&mut self.rng, ClassUnicodeRange::len).ok()?;
        Some(self.rng.random_range(range.start()..=range.end()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_matches_the_pattern_and_varies_with_the_seed() {
        for pattern in [r"^[0-9a-z]{8}$", r"^(ab|cd)+-\d{2,4}\.[^a]?.*$", r"^\p{Greek}{6}$"] {
            let regex = regex::Regex::new(pattern).unwrap();
            assert!(
                (0..50).all(|seed| regex.is_match(&matching(pattern, seed).unwrap())),
                "{pattern}"
            );
            assert_ne!(matching(pattern, 1), matching(pattern, 2));
        }
    }

    #[test]
    fn refuses_what_it_cannot_write() {
        assert_eq!(matching("", 0), Err(Error::Empty));
        assert_eq!(matching(r"[^\d\D]", 0), Err(Error::Unsatisfiable));
        assert_eq!(matching("((a{1000}){1000}){1000}", 0), Err(Error::TooLong));
    }
}
