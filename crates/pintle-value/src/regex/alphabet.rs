//! Makes large classes of characters small.
//!
//! An automaton for `\p{L}` over UTF-8 takes some 50 KB, and `\p{L}{0,256}` holds 256 of them. But a pattern can tell
//! only a few groups of characters apart. So one character stands for each group, in the pattern and in the text.
//! It is as long in UTF-8 as those that it stands for, so a match is at the same offsets in the text as it was given.
//! ASCII stands for itself.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use regex_syntax::hir::{Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

/// With no more ranges than this in any class, a pattern is compiled as it is.
const SMALL_CLASS: usize = 16;
/// The first characters of two, three and four bytes.
const LENGTH_STARTS: [char; 3] = ['\u{80}', '\u{800}', '\u{10000}'];

#[derive(Debug)]
pub(super) struct Alphabet {
    /// The first character of each run beyond ASCII, in order, with the character that stands for the run.
    runs: Vec<(char, char)>,
}

/// What a pattern can tell apart beyond ASCII.
#[derive(Default)]
struct Distinctions<'a> {
    classes: BTreeSet<&'a [ClassUnicodeRange]>,
    literals: BTreeSet<char>,
}

impl<'a> Distinctions<'a> {
    /// Recurses no deeper than the regex parser's nesting limit.
    fn gather(&mut self, pattern: &'a Hir) {
        match pattern.kind() {
            HirKind::Class(Class::Unicode(class)) if !class.is_ascii() => _ = self.classes.insert(class.ranges()),
            HirKind::Literal(literal) => {
                self.literals
                    .extend(String::from_utf8_lossy(&literal.0).chars().filter(|c| !c.is_ascii()));
            }
            other => other.subs().iter().for_each(|part| self.gather(part)),
        }
    }

    /// Each character that the pattern may treat otherwise than the one before it.
    fn boundaries(&self) -> BTreeSet<char> {
        let ranges = self
            .classes
            .iter()
            .copied()
            .flatten()
            .map(|range| (range.start(), range.end()));
        let ranges = ranges.chain(self.literals.iter().map(|literal| (*literal, *literal)));
        let edges = ranges
            .flat_map(|(first, last)| [Some(first), (last..=char::MAX).nth(1)])
            .flatten();
        edges.chain(LENGTH_STARTS).filter(|edge| !edge.is_ascii()).collect()
    }

    /// One bit for each class.
    fn memberships(&self, character: char) -> u128 {
        self.classes
            .iter()
            .fold(0, |bits, class| bits << 1 | u128::from(contains(class, character)))
    }
}

fn contains(class: &[ClassUnicodeRange], character: char) -> bool {
    class
        .get(class.partition_point(|range| range.end() < character))
        .is_some_and(|range| range.start() <= character)
}

impl Alphabet {
    /// `None` if the pattern has no large class, or more than 128 classes beyond ASCII.
    pub(super) fn of(pattern: &Hir) -> Option<Self> {
        let mut distinctions = Distinctions::default();
        distinctions.gather(pattern);
        let Distinctions { classes, literals } = &distinctions;
        if classes.iter().all(|class| class.len() <= SMALL_CLASS) || classes.len() > u128::BITS as usize {
            return None;
        }
        let mut stand_ins = BTreeMap::new();
        let mut runs: Vec<_> = (distinctions.boundaries().into_iter())
            .map(|first| {
                let group = (distinctions.memberships(first), first.len_utf8(), literals.get(&first));
                (first, *stand_ins.entry(group).or_insert(first))
            })
            .collect();
        runs.dedup_by_key(|(_, stand_in)| *stand_in);
        runs.shrink_to_fit();
        Some(Self { runs })
    }

    /// The pattern for texts that have been through [`Self::spell`].
    pub(super) fn reduce(&self, pattern: &Hir) -> Hir {
        let stand_ins = self
            .runs
            .iter()
            .map(|(_, stand_in)| ClassUnicodeRange::new(*stand_in, *stand_in));
        restrict(
            pattern,
            &ClassUnicode::new(stand_ins.chain([ClassUnicodeRange::new('\0', '\x7f')])),
        )
    }

    pub(super) fn spell<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if text.is_ascii() {
            return text.into();
        }
        let stand_in = |character: char| {
            let run = self
                .runs
                .partition_point(|(first, _)| *first <= character)
                .checked_sub(1);
            run.and_then(|run| self.runs.get(run))
                .map_or(character, |(_, stand_in)| *stand_in)
        };
        text.chars().map(stand_in).collect()
    }
}

fn restrict(pattern: &Hir, allowed: &ClassUnicode) -> Hir {
    let all = |parts: &[Hir]| parts.iter().map(|part| restrict(part, allowed)).collect();
    match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut class = class.clone();
            class.intersect(allowed);
            Hir::class(Class::Unicode(class))
        }
        HirKind::Repetition(Repetition { min, max, greedy, sub }) => Hir::repetition(Repetition {
            min: *min,
            max: *max,
            greedy: *greedy,
            sub: restrict(sub, allowed).into(),
        }),
        HirKind::Capture(Capture { index, name, sub }) => Hir::capture(Capture {
            index: *index,
            name: name.clone(),
            sub: restrict(sub, allowed).into(),
        }),
        HirKind::Concat(parts) => Hir::concat(all(parts)),
        HirKind::Alternation(parts) => Hir::alternation(all(parts)),
        HirKind::Class(Class::Bytes(_)) | HirKind::Literal(_) | HirKind::Look(_) | HirKind::Empty => pattern.clone(),
    }
}
