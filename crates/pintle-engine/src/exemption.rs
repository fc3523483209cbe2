//! Finds the PolicyExceptions that apply to a rule and a request. Both front ends go through here.

use std::sync::Arc;

use pintle_policy::{Address, Exception, Guard};

use crate::context::Context;
use crate::{Origin, Reason, Status, Verdict, matching, world};

/// Why it is not known whether an exception holds.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ExceptionError {
    /// Its `match` needs something that could not be read.
    #[error(transparent)]
    Match(#[from] world::Error),
    #[error(transparent)]
    Condition(#[from] pintle_cel::Error),
}

/// The exceptions that hold for a rule and a request, highest priority first.
#[derive(Default)]
pub(crate) struct Exemption(pub(crate) Vec<Arc<Exception>>);

impl Exemption {
    /// `holds` evaluates an exception's conditions with the rule's own variables. With an `address`, exceptions for
    /// other names and namespaces are not tried. An exception that cannot be evaluated exempts nothing, and its error
    /// is returned unless another exception exempts the request in full.
    pub(crate) fn find<'a>(
        cx: Context<'a>,
        address: impl FnOnce() -> Option<Address<'a>>,
        mut holds: impl FnMut(&'a Arc<Exception>, &'a Guard) -> Result<bool, ExceptionError>,
    ) -> Result<Self, ExceptionError> {
        if cx.entry.exceptions.is_empty() {
            return Ok(Self::default());
        }
        let mut found = Vec::new();
        let mut fault = None;
        for exception in cx.entry.exceptions.candidates(address()) {
            let in_force = (exception.background || cx.request.origin != Origin::Existing)
                && exception
                    .expires
                    .is_none_or(|expiry| cx.policy_access.world().now() < expiry);
            let Some(guard) = &exception.guard else { continue };
            let matches = || matching::matches(&exception.matcher, cx.request, cx.policy_access.world());
            let applies = || Ok(in_force && matches()? && holds(exception, guard)?);
            match cx.trace.exception((cx, exception), in_force, applies) {
                Ok(true) => found.push(Arc::clone(exception)),
                Ok(false) => {}
                Err(cause) => fault = fault.or(Some(cause)),
            }
        }
        if let Some(cause) = fault
            && found.iter().all(|exception| exception.partial)
        {
            return Err(cause);
        }
        found.sort_by_key(|exception| std::cmp::Reverse(exception.priority));
        Ok(Self(found))
    }

    /// The verdict, if the rule is not to run at all. `word` is given its status and the exceptions' keys.
    pub(crate) fn verdict(&self, word: impl FnOnce(Status, &str) -> String) -> Option<Verdict> {
        let decisive = self.0.iter().find(|exception| !exception.partial)?;
        let status = if decisive.reports_pass {
            Status::Pass
        } else {
            Status::Skip
        };
        let keys = self
            .0
            .iter()
            .map(|exception| exception.key())
            .collect::<Vec<_>>()
            .join(", ");
        let reason = (status == Status::Skip).then_some(Reason::Exempted);
        Some(Verdict {
            exceptions: self.0.clone(),
            reason,
            ..Verdict::new(status, word(status, &keys))
        })
    }

    /// What the exceptions relax, for a rule that still runs.
    pub(crate) fn guards(&self) -> impl Iterator<Item = &Guard> {
        self.0.iter().filter_map(|exception| exception.guard.as_ref())
    }
}
