//! Builds verdicts with the messages that Kyverno gives for each kind of policy.

use std::fmt::Display;

use pintle_policy::cel::Dialect;
use pintle_policy::{Phase, Rule};
use pintle_value::{Str, format_str};

use super::scope::ExpressionError;
use crate::context::Context;
use crate::exemption::Exemption;
use crate::{Reason, Status, Verdict};

#[derive(Clone, Copy)]
pub(super) struct Wording<'a> {
    pub(super) dialect: &'static Dialect,
    rule: &'a Rule,
}

impl<'a> Wording<'a> {
    pub(super) fn of(cx: Context<'a>) -> Self {
        Self {
            dialect: Dialect::of(cx.entry.policy.id.kind),
            rule: &cx.entry.rule,
        }
    }

    pub(super) fn passed(self) -> Verdict {
        if self.dialect.is_embedded {
            return Verdict::pass(format_str!("Validation rule '{}' passed.", self.rule.name));
        }
        Verdict::pass(Str::new_static(self.dialect.passed))
    }

    /// For a rule that deletes, the conditions are all that it checks.
    pub(super) fn unmet(self) -> Verdict {
        let message = Str::new_static(self.dialect.unmet);
        match self.rule.action.phase() {
            Phase::Delete => Verdict::fail(message),
            _ => Verdict::skip(Reason::ConditionsNotMet, message),
        }
    }

    pub(super) fn exempted(self, exemption: &Exemption) -> Option<Verdict> {
        let (subject, exception) = self.dialect.exempted;
        let verdict = exemption.verdict(|status, keys| {
            let how = if status == Status::Pass { "passed" } else { "skipped" };
            format!("{subject} is {how} due to policy {exception}: {keys}")
        })?;
        Some(self.labelled("exception", verdict))
    }

    pub(super) fn condition_error(self, failed: &ExpressionError<'_>) -> Verdict {
        if self.dialect.is_kubernetes {
            self.validation_error(failed)
        } else {
            self.not_evaluated(&failed.error)
        }
    }

    pub(super) fn validation_error(self, ExpressionError { expression, error }: &ExpressionError<'_>) -> Verdict {
        if !self.dialect.is_kubernetes {
            return Verdict::error(format_args!("error: {error}"));
        }
        let message = format!(
            "expression '{}' resulted in error: {}",
            expression.source(),
            error.composited()
        );
        if self.dialect.is_embedded {
            Verdict::fail(message)
        } else {
            Verdict::error(message)
        }
    }

    /// An error anywhere but in a validation.
    pub(super) fn not_evaluated(self, cause: impl Display) -> Verdict {
        self.labelled(
            "evaluation",
            Verdict::error(format_args!("failed to {}: {cause}", self.dialect.step)),
        )
    }

    fn labelled(self, label: &'static str, verdict: Verdict) -> Verdict {
        Verdict {
            label: self.rule.name.is_empty().then_some(label),
            ..verdict
        }
    }
}
