//! The ways in which a rule is invoked: by a request with some operation, or for an object that already exists.

use pintle_policy::matcher::{Operation, Operations};
use pintle_value::{Str, Value};

use crate::cel::Expr;

/// The name of the match condition that tells requests from existing objects, by whether there is a user.
pub const WHEN_TO_RUN: &str = "when-to-run";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Invocation {
    Request(Operation),
    /// Background work on a stored trigger, which a CEL policy sees as a `CREATE` by nobody.
    Existing,
}

impl Invocation {
    pub(crate) fn operation(self) -> Operation {
        match self {
            Self::Request(operation) => operation,
            Self::Existing => Operation::Create,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Invocations {
    pub(crate) requests: Operations,
    pub(crate) existing: bool,
}

impl FromIterator<Invocation> for Invocations {
    fn from_iter<I: IntoIterator<Item = Invocation>>(invocations: I) -> Self {
        let mut all = Self {
            requests: Operations::empty(),
            existing: false,
        };
        for invocation in invocations {
            match invocation {
                Invocation::Request(operation) => all.requests |= operation.into(),
                Invocation::Existing => all.existing = true,
            }
        }
        all
    }
}

impl Invocations {
    pub(crate) fn iter(self) -> impl Iterator<Item = Invocation> {
        let existing = if self.existing {
            Some(Invocation::Existing)
        } else {
            None
        };
        self.requests.members().map(Invocation::Request).chain(existing)
    }

    /// The operations that a CEL policy sees.
    pub(crate) fn operations(self) -> Operations {
        self.iter()
            .map(|invocation| Operations::from(invocation.operation()))
            .collect()
    }

    /// The match condition for a policy that is invoked in all the ways of `reached`, and must act only on these.
    pub(crate) fn match_condition(self, reached: Self) -> (Str, Expr) {
        let is_wanted = |invocation| self.iter().any(|own| own == invocation);
        (WHEN_TO_RUN.into(), reached.test(is_wanted))
    }

    /// An expression that is true for the wanted ones among these, and false for the others.
    pub(crate) fn test(self, is_wanted: impl Fn(Invocation) -> bool) -> Expr {
        let wanted: Self = self.iter().filter(|invocation| is_wanted(*invocation)).collect();
        let request = Expr::ident("request");
        let is_in = |operations: Operations| {
            let names = Value::array(operations.members().map(Operation::as_str));
            request.get("operation").is_in(&Expr::literal(names))
        };
        let among = |chosen: Operations, all: Operations| match all - chosen {
            others if others.is_empty() => Expr::literal(true),
            others if others.iter().count() < chosen.iter().count() => is_in(others).not(),
            _ => is_in(chosen),
        };
        let has_user = request.get("userInfo").has(Expr::literal("username"));
        let on_request = among(wanted.requests, self.requests);
        if !self.existing {
            return on_request;
        }
        if !self.requests.has(Operation::Create) || wanted.existing == wanted.requests.has(Operation::Create) {
            return among(wanted.operations(), self.operations());
        }
        has_user.choose(&on_request, &Expr::literal(wanted.existing))
    }
}
