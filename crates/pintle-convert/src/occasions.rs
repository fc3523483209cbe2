//! What can set a rule off: a request with some operation, or an object that already exists.

use pintle_policy::matcher::{Operation, Operations};
use pintle_value::Value;

use crate::cel::Expr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Occasion {
    Request(Operation),
    /// Background work on a stored trigger, which a CEL policy sees as a `CREATE` by nobody.
    Existing,
}

impl Occasion {
    pub(crate) fn operation(self) -> Operation {
        match self {
            Self::Request(operation) => operation,
            Self::Existing => Operation::Create,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Occasions {
    pub(crate) requests: Operations,
    pub(crate) existing: bool,
}

impl FromIterator<Occasion> for Occasions {
    fn from_iter<I: IntoIterator<Item = Occasion>>(occasions: I) -> Self {
        let mut all = Self {
            requests: Operations::empty(),
            existing: false,
        };
        for occasion in occasions {
            match occasion {
                Occasion::Request(operation) => all.requests |= operation.into(),
                Occasion::Existing => all.existing = true,
            }
        }
        all
    }
}

impl Occasions {
    pub(crate) fn iter(self) -> impl Iterator<Item = Occasion> {
        self.requests
            .members()
            .map(Occasion::Request)
            .chain(self.existing.then_some(Occasion::Existing))
    }

    /// The operations that a CEL policy sees.
    pub(crate) fn operations(self) -> Operations {
        self.iter()
            .map(|occasion| Operations::from(occasion.operation()))
            .collect()
    }

    /// An expression that is true on the wanted occasions, and false on the others of these.
    pub(crate) fn test(self, is_wanted: impl Fn(Occasion) -> bool) -> Expr {
        let wanted: Self = self.iter().filter(|occasion| is_wanted(*occasion)).collect();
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
