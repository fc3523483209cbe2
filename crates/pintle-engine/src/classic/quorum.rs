//! Counts the attestors that have signed.

use std::sync::Arc;

use pintle_policy::classic::attestors::{Member, Quorum};
use pintle_policy::signing::Signer;

use super::error::Error;
use crate::world::{self, Finding};
use crate::{Reason, Verdict};

/// Why something does not count as signed.
pub(super) enum Objection {
    Refused(String),
    /// It could not be found out.
    Undecided(String),
}

impl Objection {
    pub(super) fn worded(self, word: impl FnOnce(String) -> String) -> Self {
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

impl From<world::Error> for Objection {
    /// A registry that says no has answered.
    fn from(error: world::Error) -> Self {
        match error {
            world::Error::NotFound(cause) => Self::Refused(cause),
            other => Self::Undecided(other.to_string()),
        }
    }
}

impl From<Error> for Objection {
    fn from(error: Error) -> Self {
        if error.is_outage() {
            Self::Undecided(error.to_string())
        } else {
            Self::Refused(error.to_string())
        }
    }
}

/// The documents that were signed.
pub(super) fn signed(finding: Result<Finding, world::Error>) -> Result<pintle_value::Value, Objection> {
    match finding? {
        Finding::Verified(documents) => Ok(documents),
        Finding::Refused(cause) => Err(Objection::Refused(cause.into())),
    }
}

/// A quorum that was not reached. The objection names each member by its path.
pub(super) struct Shortfall {
    pub(super) verified: usize,
    pub(super) needed: usize,
    pub(super) objection: Objection,
}

pub(super) type Ask<'a> = dyn FnMut(&Arc<Signer>) -> Result<(), Objection> + 'a;

/// Every quorum must be reached. `path` leads to the field that holds `attestors`.
pub(super) fn all(quorums: &[Quorum], path: &dyn Fn() -> String, ask: &mut Ask<'_>) -> Result<(), Shortfall> {
    let mut numbered = quorums.iter().enumerate();
    numbered.try_for_each(|(index, quorum)| poll(quorum, &|| format!("{}.attestors[{index}]", path()), ask))
}

/// Asks no more members than it must. The result is undecided only if those who could not be asked might have settled it.
fn poll(quorum: &Quorum, path: &dyn Fn() -> String, ask: &mut Ask<'_>) -> Result<(), Shortfall> {
    let (mut verified, mut undecided, mut causes) = (0, 0, Vec::new());
    for (index, member) in quorum.members.iter().enumerate() {
        let place = |field: &str| format!("{}.entries[{index}]{field}", path());
        let answer = match member {
            Member::Signer(field, signer) => {
                ask(signer).map_err(|objection| objection.worded(|cause| format!("{}: {cause}", place(field))))
            }
            Member::Nested(inner) => poll(inner, &|| place(".attestor"), ask).map_err(|short| short.objection),
        };
        match answer {
            Ok(()) if verified + 1 >= quorum.needed => return Ok(()),
            Ok(()) => verified += 1,
            Err(Objection::Refused(cause)) => causes.push(cause),
            Err(Objection::Undecided(cause)) => {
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
        Objection::Undecided
    } else {
        Objection::Refused
    };
    Err(Shortfall {
        verified,
        needed: quorum.needed,
        objection: kind(causes.join("; ")),
    })
}
