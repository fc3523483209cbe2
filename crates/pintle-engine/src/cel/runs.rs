//! Gives one verdict for a program that runs several times: for each parameter object, or for each Pod template.

use crate::context::Context;
use crate::{Status, Verdict};

/// The first failure or error decides, except that a failure outranks an error that would be ignored. Otherwise one run
/// that passed makes a pass, however many were skipped.
pub(super) struct Runs {
    ignores_errors: bool,
    verdict: Option<Verdict>,
}

impl Runs {
    pub(super) fn new(cx: Context<'_>) -> Self {
        Self {
            ignores_errors: cx.ignores_errors(),
            verdict: None,
        }
    }

    pub(super) fn add(&mut self, verdict: Verdict) {
        if self
            .verdict
            .as_ref()
            .is_none_or(|earlier| self.rank(&verdict) > self.rank(earlier))
        {
            self.verdict = Some(verdict);
        }
    }

    /// Whether no further run can change the verdict.
    pub(super) fn is_decided(&self) -> bool {
        self.verdict
            .as_ref()
            .is_some_and(|verdict| self.rank(verdict) == Rank::Refusal)
    }

    /// `None` if there was no run.
    pub(super) fn finish(self) -> Option<Verdict> {
        self.verdict
    }

    fn rank(&self, verdict: &Verdict) -> Rank {
        match verdict.status {
            Status::Skip => Rank::Skip,
            Status::Pass => Rank::Pass,
            Status::Error if self.ignores_errors => Rank::IgnoredError,
            Status::Error | Status::Fail | Status::Warn => Rank::Refusal,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Skip,
    Pass,
    IgnoredError,
    Refusal,
}
