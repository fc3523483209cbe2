//! How the kinds that are written in CEL differ in their results. The words are Kyverno's, which tools match on.

use crate::{Family, Kind};

/// What one kind's results say, and which status its errors have.
#[derive(Debug)]
pub struct Dialect {
    /// Whether messages are worked out as the API server does for its own policies.
    pub is_kubernetes: bool,
    /// Whether the program is part of a named rule, which has looked at exceptions already, names itself in a pass,
    /// and fails if an expression gives an error.
    pub is_embedded: bool,
    /// Whether a condition's error counts as false under `failurePolicy: Ignore`.
    pub skips_ignored_conditions: bool,
    pub passed: &'static str,
    /// What is said when the conditions do not hold.
    pub unmet: &'static str,
    /// What an exception is said to exempt from, and what it is called.
    pub exempted: (&'static str, &'static str),
    /// What is said to have failed after an error anywhere but in a validation.
    pub step: &'static str,
}

const KYVERNO: Dialect = Dialect {
    is_kubernetes: false,
    is_embedded: false,
    skips_ignored_conditions: true,
    passed: "success",
    unmet: "skip",
    exempted: ("rule", "exception"),
    step: "evaluate policy",
};
const KUBERNETES: Dialect = Dialect {
    is_kubernetes: true,
    passed: "",
    unmet: "match conditions aren't met",
    ..KYVERNO
};

impl Dialect {
    pub fn of(kind: Kind) -> &'static Self {
        match kind.family {
            Family::Classic | Family::Cleanup => &Self {
                is_embedded: true,
                skips_ignored_conditions: false,
                unmet: "cel preconditions not met",
                ..KUBERNETES
            },
            Family::Validating => &Self {
                step: "load context",
                ..KYVERNO
            },
            Family::Mutating => &Self {
                skips_ignored_conditions: false,
                ..KYVERNO
            },
            Family::ImageValidating => &KYVERNO,
            Family::Generating => &Self {
                passed: "policy evaluated successfully",
                exempted: ("policy", "exceptions"),
                ..KYVERNO
            },
            Family::Deleting => &Self {
                passed: "resource matched",
                unmet: "resource did not match",
                ..KYVERNO
            },
            Family::ValidatingAdmission => &KUBERNETES,
            Family::MutatingAdmission => &Self {
                passed: "mutation is successfully applied",
                ..KUBERNETES
            },
        }
    }
}
