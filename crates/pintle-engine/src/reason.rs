//! The typed reasons for `skip` and `error`.

use crate::world;

/// Why a rule neither passed nor failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A skip: the rule's preconditions or match conditions do not hold.
    ConditionsNotMet,
    /// A skip: an exception applies.
    Exempted,
    /// A skip: the update has only violations that the old object had.
    ExistingViolation,
    /// A skip: an anchor, or the policy's own list of images, leaves the object out.
    NotApplicable,
    /// A skip: the mutation changes nothing, or the update keeps the image.
    Unchanged,
    /// A skip: the mutation was taken back, since a later rule of its policy gave an error that is ignored.
    Undone,
    /// An error: the rule does not compile.
    InvalidPolicy,
    /// An error: an expression, a patch or a limit failed on this object.
    Evaluation,
    /// An error: something beyond the request could not be read.
    LookUp(Box<world::Error>),
    /// An error: an object that is to be cloned does not exist.
    SourceMissing,
    /// An error: a signature could be neither verified nor refused.
    Verification,
}

impl Reason {
    /// The name in machine-readable output.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::ConditionsNotMet => "conditionsNotMet",
            Self::Exempted => "exempted",
            Self::ExistingViolation => "existingViolation",
            Self::NotApplicable => "notApplicable",
            Self::Unchanged => "unchanged",
            Self::Undone => "undone",
            Self::InvalidPolicy => "invalidPolicy",
            Self::Evaluation => "evaluation",
            Self::LookUp(_) => "lookUp",
            Self::SourceMissing => "sourceMissing",
            Self::Verification => "verification",
        }
    }
}

impl From<&world::Error> for Reason {
    fn from(error: &world::Error) -> Self {
        Self::LookUp(Box::new(error.clone()))
    }
}
