//! Regular expressions in Go's (RE2) syntax. Matching takes time linear in the text.

mod translate;

use std::borrow::Cow;

use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 10 << 20;

/// A compiled expression. Compiling costs tens of microseconds or more, so keep it.
#[derive(Clone, Debug)]
pub struct Regex {
    source: crate::Str,
    compiled: regex::Regex,
    weight: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("error parsing regexp: {reason}: `{pattern}`")]
    Syntax { pattern: String, reason: String },
    #[error("error parsing regexp: expression too large (the limits are 64 KiB as text and 10 MiB compiled)")]
    TooLarge,
}

impl Error {
    /// What the attempt cost, as [`Regex::weight`] counts.
    pub fn weight(&self) -> usize {
        if *self == Self::TooLarge { MAX_COMPILED_BYTES / 32 } else { 0 }
    }
}

/// The syntax tree of `pattern`, for uses other than matching.
pub fn parse(pattern: &str) -> Result<Hir, Error> {
    regex_syntax::parse(&to_rust(pattern)?).map_err(|error| {
        let reason = match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        };
        Error::Syntax { pattern: pattern.into(), reason }
    })
}

fn to_rust(pattern: &str) -> Result<String, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::TooLarge);
    }
    translate::pattern(pattern).map_err(|reason| Error::Syntax { pattern: pattern.into(), reason: reason.into() })
}

/// The size of an expression with its counted repeats written out.
fn weigh(hir: &Hir) -> usize {
    let inner = hir.kind().subs().iter().map(weigh).fold(0, usize::saturating_add);
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => 1 + class.ranges().len() / 16,
        HirKind::Repetition(repeat) => inner.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize),
        _ => inner.max(1),
    }
}

impl Regex {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        match regex::RegexBuilder::new(&to_rust(pattern)?).size_limit(MAX_COMPILED_BYTES).build() {
            Ok(compiled) => {
                let weight = if pattern.contains('{') { weigh(&parse(pattern)?) } else { pattern.len() };
                Ok(Self { source: pattern.into(), compiled, weight })
            }
            // The builder's message quotes the translated pattern, which the user never wrote.
            Err(_) => Err(parse(pattern).err().unwrap_or(Error::TooLarge)),
        }
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// About the number of its states. Compiling takes time in proportion to it, and so at worst does each byte of a
    /// search.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Whether the expression matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.compiled.is_match(text)
    }

    /// Replaces every match by `template`, in which `$1`, `${1}` and `${name}` stand for groups and `$$` for `$`.
    ///
    /// The result can be as long as the text times the template: see [`Self::replacement_bound`].
    pub fn replace_all<'t>(&self, text: &'t str, template: &str) -> Cow<'t, str> {
        self.compiled.replace_all(text, translate::template(template))
    }

    pub fn replace_all_literal<'t>(&self, text: &'t str, replacement: &str) -> Cow<'t, str> {
        self.compiled.replace_all(text, regex::NoExpand(replacement))
    }

    /// A length in bytes that neither kind of replacement exceeds. Costs one search of `text`.
    pub fn replacement_bound(&self, text: &str, template: &str) -> usize {
        let literal = self.compiled.find_iter(text).count().saturating_mul(template.len());
        literal.saturating_add(text.len().saturating_mul(1 + template.matches('$').count()))
    }

    /// The compiled form, for finding, capturing and splitting.
    pub fn inner(&self) -> &regex::Regex {
        &self.compiled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_go_does() {
        for (pattern, hit, miss) in [
            (r"^\d\w\s$", "1a ", "١é "),
            (r"^\D\W\S$", "١é\u{b}", "1a "),
            (r"\bx", "éx", "ax"),
            (r"^[\w-.]+$", "a-.", "a/"),
            (r"^[^\d\s]$", "١", "1"),
            (r"^[[a]+$", "[a", "b"),
            (r"^[]a&&b~~-]+$", "]&~-", "c"),
            (r"^[+--]$", ",", "."),
            (r"^[[:alpha:]_]+$", "a_", "1"),
            (r"^{{ a{,2} }}$", "{{ a{,2} }}", "{{ aa }}"),
            (r"^a{2,3}$", "aaa", "a"),
            (r"^\Q.*\E+$", ".**", "ab"),
            (r"^\<\/\101\x42\x{43}\>$", "</ABC>", "/ABC"),
            (r"^\pL\p{^Greek}$", "αa", "αα"),
            (r"(?i)^(?P<n>a)\z", "A", "A\n"),
        ] {
            let regex = Regex::new(pattern).unwrap();
            assert!(regex.is_match(hit) && !regex.is_match(miss), "{pattern}");
        }
    }

    #[test]
    fn errors_quote_the_pattern_as_written() {
        let message = |pattern| Regex::new(pattern).unwrap_err().to_string();
        assert_eq!(message(r"(\d"), r"error parsing regexp: unclosed group: `(\d`");
        assert_eq!(message(r"(a)\1"), r"error parsing regexp: invalid escape sequence: `(a)\1`");
        assert_eq!(message("a{1001}"), "error parsing regexp: invalid repeat count (the limit is 1000): `a{1001}`");
        let too_large =
            "error parsing regexp: expression too large (the limits are 64 KiB as text and 10 MiB compiled)";
        assert_eq!(message("((a{1000}){1000}){1000}"), too_large);
        assert_eq!(message(&"a".repeat(MAX_PATTERN_BYTES + 1)), too_large);
    }

    #[test]
    fn expands_templates_as_go_does() {
        let regex = Regex::new(r"(?P<first>\d)(\d)").unwrap();
        assert_eq!(regex.replace_all("a42", "${1}0 $2 $first $1x $$1 ${a-b} $"), "a40 2 4  $1 ${a-b} $");
        assert_eq!(regex.replace_all_literal("a42", "$1"), "a$1");
    }
}
