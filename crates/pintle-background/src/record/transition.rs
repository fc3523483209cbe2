//! Hashes of an object before and after an update. They show that an update was stored even when a later one has
//! overwritten all of its changes, since the later one began from its result.

use std::fmt;

use pintle_engine::Request;
use pintle_value::{Str, Value};

use super::changes::SERVER_FIELDS;
use crate::keys::Keys;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transition {
    from: Str,
    to: Str,
}

impl Transition {
    /// `None` if the update changes nothing that is hashed.
    pub(super) fn of(update: &Request, keys: &Keys) -> Option<Self> {
        let from = hash(update.old_object(), keys);
        let to = hash(update.object(), keys);
        (from != to).then_some(Self { from, to })
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (from, to) = text.split_once(' ')?;
        Some(Self {
            from: from.into(),
            to: to.into(),
        })
    }

    pub(super) fn leads_to(&self, next: &Self) -> bool {
        self.to == next.from
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.from, self.to)
    }
}

/// The hash is keyed, because the object may be a Secret. It leaves out the status, which controllers write between two
/// updates without our seeing it.
fn hash(object: &Value, keys: &Keys) -> Str {
    let mut content = object.clone();
    content.unset(&["status"]);
    for field in SERVER_FIELDS {
        content.unset(&["metadata", field]);
    }
    keys.sign(&["state", &content.to_string()]).into()
}
