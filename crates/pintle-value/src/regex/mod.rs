//! Regular expressions in Go's (RE2) syntax. Matching takes time linear in the text.

mod alphabet;
mod search;
mod translate;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use alphabet::Alphabet;
use regex_automata::meta;
use regex_syntax::hir::{Class, Hir, HirKind};
pub use search::{Groups, Search};

use crate::Str;

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 10 << 20;
/// Each can take milliseconds to compile.
const MAX_WIDE_FOLDS: usize = 32;
const WIDE_FOLD_WEIGHT: usize = 100_000;

/// A compiled expression. Compiling costs tens of microseconds or more, so keep it. While one is kept, all others with
/// its pattern share it.
#[derive(Clone, Debug)]
pub struct Regex(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: Str,
    automaton: meta::Regex,
    alphabet: Option<Alphabet>,
    weight: usize,
}

/// Every expression that is in use, by its pattern. Never drop a [`Regex`] while holding this lock.
fn in_use() -> MutexGuard<'static, BTreeMap<Str, Weak<Compiled>>> {
    static IN_USE: Mutex<BTreeMap<Str, Weak<Compiled>>> = Mutex::new(BTreeMap::new());
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Compiled {
    fn drop(&mut self) {
        let mut in_use = in_use();
        // Another thread may have compiled the pattern again.
        if in_use.get(&self.source).is_some_and(|entry| entry.strong_count() == 0) {
            in_use.remove(&self.source);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("error parsing regexp: {reason}: `{pattern}`")]
    Syntax { pattern: String, reason: String },
    #[error("error parsing regexp: expression too large (the limits are 64 KiB as text and 10 MiB compiled)")]
    TooLarge,
    #[error("error parsing regexp: more than {MAX_WIDE_FOLDS} Unicode or negated classes follow the flag (?i)")]
    TooManyFolds,
}

impl Error {
    /// What the attempt cost, as [`Regex::weight`] counts.
    pub fn weight(&self) -> usize {
        if *self == Self::TooLarge {
            MAX_COMPILED_BYTES / 32
        } else {
            0
        }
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
        Error::Syntax {
            pattern: pattern.into(),
            reason,
        }
    })
}

/// What ignoring case adds to the cost of reading `pattern`, as [`Regex::weight`] counts. Charge it beforehand.
pub fn folding_weight(pattern: &str) -> usize {
    translate::pattern(pattern).map_or(0, |translation| {
        translation.wide_folds.min(MAX_WIDE_FOLDS) * WIDE_FOLD_WEIGHT
    })
}

fn to_rust(pattern: &str) -> Result<String, Error> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::TooLarge);
    }
    let translation = translate::pattern(pattern).map_err(|reason| Error::Syntax {
        pattern: pattern.into(),
        reason: reason.into(),
    })?;
    if translation.wide_folds > MAX_WIDE_FOLDS {
        return Err(Error::TooManyFolds);
    }
    Ok(translation.pattern)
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
        let shared = in_use().get(pattern).and_then(Weak::upgrade);
        if let Some(shared) = shared {
            return Ok(Self(shared));
        }
        let mut tree = parse(pattern)?;
        let alphabet = Alphabet::of(&tree);
        if let Some(alphabet) = &alphabet {
            tree = alphabet.reduce(&tree);
        }
        let config = meta::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let automaton = meta::Builder::new()
            .configure(config)
            .build_from_hir(&tree)
            .map_err(|_| Error::TooLarge)?;
        let weight = if pattern.contains('{') {
            weigh(&tree).max(pattern.len())
        } else {
            pattern.len()
        };
        let compiled = Arc::new(Compiled {
            source: pattern.into(),
            automaton,
            alphabet,
            weight,
        });
        in_use().insert(compiled.source.clone(), Arc::downgrade(&compiled));
        Ok(Self(compiled))
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    /// About the number of its states. Compiling takes time in proportion to it, and so at worst does each byte of a
    /// search.
    pub fn weight(&self) -> usize {
        self.0.weight
    }

    /// How many groups it captures, apart from the whole match.
    pub fn group_count(&self) -> usize {
        self.0.automaton.captures_len().saturating_sub(1)
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_unicode_class_is_small_and_shared() {
        let pattern = r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]{0,256}$";
        let regex = Regex::new(pattern).unwrap();
        assert!(
            regex.0.automaton.memory_usage() < 256 << 10,
            "{}",
            regex.0.automaton.memory_usage()
        );
        assert!(regex.is_match(&"é東𝒜٣".repeat(64)) && !regex.is_match(&"é".repeat(257)) && !regex.is_match("é€"));
        assert!(Arc::ptr_eq(&regex.0, &Regex::new(pattern).unwrap().0));
        drop(regex);
        assert!(!in_use().contains_key(pattern));
    }

    #[test]
    fn a_smaller_alphabet_changes_no_match_and_no_group() {
        let characters: Vec<_> = "aK1 \néÉßſ\u{80}\u{7ff}\u{800}\u{212a}αΩ٣東€\u{d7ff}\u{e000}𝒜😀\u{10ffff}"
            .chars()
            .collect();
        let count = characters.len();
        let text: String = (0..count * count)
            .flat_map(|pair| [characters[pair / count], characters[pair % count]])
            .collect();
        for pattern in [
            r"(\pL+)(\pN*)",
            r"(\p{Lu})(.?)é|(東\PL)",
            r"(?i)(ß|k|[α-ω])+([^\pL\s]{1,2})",
            r"\b(\p{Greek}|\p{Han})*?\B",
            r"([\x{d7ff}-\x{e000}\pS])\x{10ffff}?|(\pL)??",
        ] {
            let reduced = Regex::new(pattern).unwrap();
            let plain = regex::Regex::new(&to_rust(pattern).unwrap()).unwrap();
            assert!(reduced.0.alphabet.is_some() && plain.is_match(&text), "{pattern}");
            assert_eq!(
                reduced.replace_all(&text, "<$0,$1,$2,$3>"),
                plain.replace_all(&text, "<$0,$1,$2,$3>"),
                "{pattern}"
            );
            assert!(
                reduced
                    .search(&text)
                    .matches()
                    .eq(plain.find_iter(&text).map(|found| found.as_str())),
                "{pattern}"
            );
        }
    }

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
        assert_eq!(
            message(r"(a)\1"),
            r"error parsing regexp: invalid escape sequence: `(a)\1`"
        );
        assert_eq!(
            message("a{1001}"),
            "error parsing regexp: invalid repeat count (the limit is 1000): `a{1001}`"
        );
        let too_large =
            "error parsing regexp: expression too large (the limits are 64 KiB as text and 10 MiB compiled)";
        assert_eq!(message("((a{1000}){1000}){1000}"), too_large);
        assert_eq!(message(&"a".repeat(MAX_PATTERN_BYTES + 1)), too_large);
    }

    #[test]
    fn ignoring_the_case_of_wide_classes_is_limited_and_charged() {
        for class in [r"[\W.]", r"\p{Any}", r"[\PL]", r"[[:^alpha:]]", r"[\x00-\x{10ffff}]"] {
            let many = class.repeat(MAX_WIDE_FOLDS + 1);
            assert_eq!(
                Regex::new(&format!("(?si:{many})")).unwrap_err(),
                Error::TooManyFolds,
                "{class}"
            );
            assert_eq!(folding_weight(&format!("(?i){class}")), WIDE_FOLD_WEIGHT, "{class}");
            assert_eq!(folding_weight(&format!("(?s-i)(?P<id>{many})")), 0, "{class}");
        }
        assert_eq!(folding_weight(r"(?i)\W[^a-z\d][α-ω]."), 0);
    }

    #[test]
    fn expands_templates_as_go_does() {
        let regex = Regex::new(r"(?P<first>\d)(\d)").unwrap();
        assert_eq!(
            regex.replace_all("a42", "${1}0 $2 $first $1x $$1 ${a-b} $"),
            "a40 2 4  $1 ${a-b} $"
        );
        assert_eq!(regex.replace_all_literal("a42", "$1"), "a$1");
    }
}
