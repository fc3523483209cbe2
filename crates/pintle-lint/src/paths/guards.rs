//! Reads of what objects often lack, which end in an error unless something guards them.
//!
//! A read counts as guarded if the rule tests for that name anywhere, in any order. So this misses some, and seldom
//! reports one that cannot fail.

use std::collections::BTreeSet;
use std::ops::Range;

use pintle_files::Origin;
use pintle_value::{Path, Str, Value};

use crate::Lint;

pub(super) const CEL_HINT: &str = "test for it with `has()` or `in`, or read it with `?` and `orValue()`";
pub(super) const JMESPATH_HINT: &str = "give it a default, as in `|| ''`";

#[derive(Default)]
pub(super) struct Guards {
    pub(super) reads: Vec<Read>,
    pub(super) tested: BTreeSet<Str>,
}

pub(super) struct Read {
    pub(super) at: Path,
    pub(super) span: Range<usize>,
    pub(super) name: Str,
    pub(super) hint: &'static str,
}

impl Guards {
    /// A rule that selects by a label or an annotation sees only objects that have it.
    pub(super) fn add_selectors(&mut self, matching: &Value) {
        matching.items().iter().for_each(|item| self.add_selectors(item));
        for (key, member) in matching.entries() {
            let (map, names): (_, Vec<Str>) = match key.as_str() {
                "annotations" => ("annotations", member.entries().map(|(name, _)| name.clone()).collect()),
                "matchLabels" => ("labels", member.entries().map(|(name, _)| name.clone()).collect()),
                "matchExpressions" => (
                    "labels",
                    member.items().iter().map(|it| it["key"].text().into()).collect(),
                ),
                "namespaceSelector" => continue,
                _ => {
                    self.add_selectors(member);
                    continue;
                }
            };
            self.tested.extend(names.into_iter().chain([map.into()]));
        }
    }

    /// Gives one finding for each unguarded name. Of `labels.team`, only `team` is reported.
    pub(super) fn lints(mut self, origin: &Origin) -> Vec<Lint> {
        self.reads.retain(|read| !self.tested.contains(&read.name));
        let mut lints = Vec::new();
        let mut reads = self.reads.iter().peekable();
        while let Some(Read { at, span, name, hint }) = reads.next() {
            let continues = |next: &&Read| next.at == *at && (span.end..=span.end + 1).contains(&next.span.start);
            if !reads.peek().is_some_and(continues) && self.tested.insert(name.clone()) {
                let message = format!("an object without {:?} gives an error here", name.as_str());
                let warning = origin.error_within(at, span.clone(), message).into_warning();
                lints.push(("unguarded-read", warning.hint(Some(*hint))));
            }
        }
        lints
    }
}
