//! What each kind's results say. The words, and whether an error counts as a failure, are Kyverno's.

use std::fmt::Display;

use pintle_policy::Family;
use pintle_value::{Str, format_str};

use super::scope::Fault;
use crate::context::Context;
use crate::exemption::Exemption;
use crate::{Status, Verdict};

#[derive(Clone, Copy)]
pub(super) struct Wording<'a> {
    family: Family,
    rule: &'a str,
}

impl<'a> Wording<'a> {
    pub(super) fn of(cx: Context<'a>) -> Self {
        Self { family: cx.entry.policy.id.kind.family, rule: &cx.entry.rule.name }
    }

    /// Whether the kind is evaluated as the API server would.
    pub(super) fn is_kubernetes(self) -> bool {
        matches!(self.family, Family::Classic | Family::ValidatingAdmission | Family::MutatingAdmission)
    }

    /// Whether a condition's error counts as false under `failurePolicy: Ignore`.
    pub(super) fn skips_ignored_conditions(self) -> bool {
        !matches!(self.family, Family::Classic | Family::Mutating)
    }

    pub(super) fn passed(self) -> Verdict {
        Verdict::pass(match self.family {
            Family::Classic => format_str!("Validation rule '{}' passed.", self.rule),
            Family::ValidatingAdmission => Str::default(),
            Family::MutatingAdmission => Str::new_static("mutation is successfully applied"),
            Family::Generating => Str::new_static("policy evaluated successfully"),
            Family::Deleting => Str::new_static("resource matched"),
            _ => Str::new_static("success"),
        })
    }

    pub(super) fn unmet(self) -> Verdict {
        match self.family {
            Family::Classic => Verdict::skip(Str::new_static("cel preconditions not met")),
            Family::Deleting => Verdict::fail(Str::new_static("resource did not match")),
            _ if self.is_kubernetes() => Verdict::skip(Str::new_static("match conditions aren't met")),
            _ => Verdict::skip(Str::new_static("skip")),
        }
    }

    pub(super) fn exempted(self, exemption: &Exemption) -> Option<Verdict> {
        let verdict = exemption.verdict(|status, keys| {
            let how = if status == Status::Pass { "passed" } else { "skipped" };
            match self.family {
                Family::Generating => format!("policy is {how} due to policy exceptions: {keys}"),
                _ => format!("rule is {how} due to policy exception: {keys}"),
            }
        })?;
        Some(self.labelled("exception", verdict))
    }

    pub(super) fn condition_fault(self, fault: &Fault<'_>) -> Verdict {
        if self.is_kubernetes() { self.validation_fault(fault) } else { self.not_evaluated(&fault.error) }
    }

    pub(super) fn validation_fault(self, Fault { expression, error }: &Fault<'_>) -> Verdict {
        if !self.is_kubernetes() {
            return Verdict::error(format_args!("error: {error}"));
        }
        let status = if self.family == Family::Classic { Status::Fail } else { Status::Error };
        Verdict::new(status, format!("expression '{}' resulted in error: {}", expression.source(), error.composited()))
    }

    /// An error anywhere but in a validation.
    pub(super) fn not_evaluated(self, cause: impl Display) -> Verdict {
        let step = if self.family == Family::Validating { "load context" } else { "evaluate policy" };
        self.labelled("evaluation", Verdict::error(format_args!("failed to {step}: {cause}")))
    }

    fn labelled(self, label: &'static str, verdict: Verdict) -> Verdict {
        Verdict { label: self.rule.is_empty().then_some(label), ..verdict }
    }
}
