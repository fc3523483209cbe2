//! The differences that `docs/compatibility.md` lists and that the generator can run into.

use super::batch::Difference;

/// The reason for a difference, if it is a documented one.
pub(super) fn explain(_difference: &Difference) -> Option<&'static str> {
    None
}
