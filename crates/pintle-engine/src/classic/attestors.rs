//! Counts the attestors that have signed.

use std::sync::Arc;

use pintle_policy::classic::attestors::{Member, Quorum};
use pintle_policy::signing::Signer;

use super::error::Error;
use crate::world::{self, Finding};
use crate::{Reason, Verdict};

/// Why something does not count as signed.
pub(super) enum Unverified {
    Refused(String),
    /// An outage kept it from being verified.
    Undecided(String),
}

impl Unverified {
    pub(super) fn map_message(self, word: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Refused(cause) => Self::Refused(word(cause)),
            Self::Undecided(cause) => Self::Undecided(word(cause)),
        }
    }

    pub(super) fn verdict(self) -> Verdict {
        match self {
            Self::Refused(cause) => Verdict::fail(cause),
            Self::Undecided(cause) => Verdict::error(cause).because(Reason::Verification),
        }
    }
}

impl From<world::Error> for Unverified {
    /// An image or a signature that the registry does not have is a definite answer, and not an outage.
    fn from(error: world::Error) -> Self {
        match error {
            world::Error::NotFound(cause) => Self::Refused(cause),
            other => Self::Undecided(other.to_string()),
        }
    }
}

impl From<Error> for Unverified {
    fn from(error: Error) -> Self {
        if error.is_outage() {
            Self::Undecided(error.to_string())
        } else {
            Self::Refused(error.to_string())
        }
    }
}

/// The documents that were signed.
pub(super) fn signed(finding: Result<Finding, world::Error>) -> Result<pintle_value::Value, Unverified> {
    match finding? {
        Finding::Verified(documents) => Ok(documents),
        Finding::Refused(cause) => Err(Unverified::Refused(cause.into())),
    }
}

/// A quorum that was not reached. Its message names each member by its path.
pub(super) struct TooFewSignatures {
    pub(super) verified: usize,
    pub(super) needed: usize,
    pub(super) unverified: Unverified,
}

pub(super) type Verify<'a> = dyn FnMut(&Arc<Signer>) -> Result<(), Unverified> + 'a;

/// Every quorum must be reached. `path` leads to the field that holds `attestors`.
pub(super) fn all(
    quorums: &[Quorum],
    path: &dyn Fn() -> String,
    verify: &mut Verify<'_>,
) -> Result<(), TooFewSignatures> {
    let mut numbered = quorums.iter().enumerate();
    numbered.try_for_each(|(index, quorum)| check_quorum(quorum, &|| format!("{}.attestors[{index}]", path()), verify))
}

/// Stops once enough attestors have signed. It is undecided only if those that could not be checked might have sufficed.
fn check_quorum(quorum: &Quorum, path: &dyn Fn() -> String, verify: &mut Verify<'_>) -> Result<(), TooFewSignatures> {
    let mut verified = 0;
    let mut undecided = 0;
    let mut causes = Vec::new();
    for (index, member) in quorum.members.iter().enumerate() {
        let place = |field: &str| format!("{}.entries[{index}]{field}", path());
        let answer = match member {
            Member::Signer(field, signer) => verify(signer)
                .map_err(|unverified| unverified.map_message(|cause| format!("{}: {cause}", place(field)))),
            Member::Nested(inner) => {
                check_quorum(inner, &|| place(".attestor"), verify).map_err(|shortfall| shortfall.unverified)
            }
        };
        match answer {
            Ok(()) if verified + 1 >= quorum.needed => return Ok(()),
            Ok(()) => verified += 1,
            Err(Unverified::Refused(cause)) => causes.push(cause),
            Err(Unverified::Undecided(cause)) => {
                undecided += 1;
                causes.push(cause);
            }
        }
    }
    if causes.is_empty() {
        causes.push(format!(
            "{}: the count of {} is more than the number of attestors",
            path(),
            quorum.needed
        ));
    }
    let kind = if verified + undecided >= quorum.needed {
        Unverified::Undecided
    } else {
        Unverified::Refused
    };
    Err(TooFewSignatures {
        verified,
        needed: quorum.needed,
        unverified: kind(causes.join("; ")),
    })
}
