//! Paths that the kind's schema does not have, or that objects often lack. Expressions are followed as far as is
//! possible without evaluating them.

mod cel;
mod classic;
mod guards;
mod jmespath;
mod patch;
mod shape;

use std::ops::Range;

use guards::{Guards, Read};
use pintle_policy::Entry;
use pintle_value::{Path, Str};
use shape::{Shape, UnknownField};

use super::{Lint, WrittenRule};

/// Fields that the schema lacks, each with its bytes in the text that names it.
type UnknownFields = Vec<(Range<usize>, UnknownField)>;

#[derive(Default)]
struct Findings {
    /// Each unknown field has the path of the key that names it, or the path of a string and its bytes in that string.
    absent: Vec<(Path, Option<Range<usize>>, UnknownField)>,
    guards: Guards,
}

impl Findings {
    fn add(&mut self, at: &Path, offset: usize, found: UnknownFields) {
        let placed =
            |(span, absent): (Range<usize>, _)| (at.clone(), Some(offset + span.start..offset + span.end), absent);
        self.absent.extend(found.into_iter().map(placed));
    }

    /// Notes reads of names that may be missing, each with its bytes in the string at `at`, counted from `offset`.
    fn add_reads(&mut self, at: &Path, offset: usize, reads: Vec<(Range<usize>, Str)>, hint: &'static str) {
        for (span, name) in reads {
            self.guards.reads.push(Read {
                at: at.clone(),
                span: offset + span.start..offset + span.end,
                name,
                hint,
            });
        }
    }
}

pub(super) fn check(written: &WrittenRule<'_>) -> Vec<Lint> {
    let WrittenRule {
        entry,
        at,
        source,
        origin,
        types,
    } = written;
    let Entry { policy, coverage, .. } = entry;
    let object = coverage
        .iter()
        .map(|coverage| Shape::of(&coverage.types, types))
        .collect();
    let mut found = Findings::default();
    if policy.id.kind.is_classic() {
        classic::check(source, at, object, types, &mut found);
    } else {
        cel::check(source, at, &cel::with_targets(object, entry, types), &mut found);
    }
    let Findings { absent, mut guards } = found;
    guards.add_selectors(&source["match"]);
    guards.add_selectors(&source["matchConstraints"]);
    let lints = absent.into_iter().map(|(at, span, absent)| {
        let error = match span {
            Some(span) => origin.error_within(&at, span, &absent),
            None => origin.error_at_key(&at, &absent),
        };
        ("unknown-field", error.into_warning().hint(absent.hint))
    });
    lints.chain(guards.lints(origin)).collect()
}

/// The shape of a field that is named at these bytes, which are noted if it is absent.
fn select(shape: &Shape, field: &str, span: Range<usize>, found: &mut UnknownFields) -> Shape {
    shape
        .field(field)
        .map_err(|absent| found.push((span, absent)))
        .unwrap_or_default()
}
