//! Paths that the kind's schema does not have, or that objects often lack. Each notation is followed as far as its text
//! alone tells.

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
use shape::{Absent, Shape};

use super::{Lint, Subject};

/// Absent fields, each with its bytes in the text that names it.
type InText = Vec<(Range<usize>, Absent)>;

#[derive(Default)]
struct Found {
    /// Each with the key that names it, or with a string and its bytes there.
    absent: Vec<(Path, Option<Range<usize>>, Absent)>,
    guards: Guards,
}

impl Found {
    fn add(&mut self, at: &Path, offset: usize, found: InText) {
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

pub(super) fn check(
    Subject {
        entry,
        at,
        source,
        origin,
        types,
    }: &Subject<'_>,
) -> Vec<Lint> {
    let Entry { policy, coverage, .. } = entry;
    let object = coverage
        .iter()
        .map(|coverage| Shape::of(&coverage.types, types))
        .collect();
    let mut found = Found::default();
    if policy.id.kind.is_classic() {
        classic::check(source, at, object, types, &mut found);
    } else {
        cel::check(source, at, &cel::with_targets(object, entry, types), &mut found);
    }
    let Found { absent, mut guards } = found;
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
fn select(shape: &Shape, field: &str, span: Range<usize>, found: &mut InText) -> Shape {
    shape
        .field(field)
        .map_err(|absent| found.push((span, absent)))
        .unwrap_or_default()
}
