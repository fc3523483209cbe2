//! Keys, certificates and timestamps, as both signature formats use them.

mod certificate;
mod key;
mod timestamp;

use std::fmt::Display;
use std::str::FromStr;

pub(crate) use certificate::Certificate;
pub(crate) use key::{Key, Scheme};
pub(crate) use timestamp::{VerifiedTimestamp, stamped_at};

use crate::{Error, Result};

/// The content of each PEM block. Lines may be indented, as they often are when a key has been through YAML.
pub(crate) fn blocks(text: &[u8], what: &'static str) -> Result<Vec<Vec<u8>>> {
    Ok(pem::parse_many(text)
        .map_err(Error::invalid(what))?
        .into_iter()
        .map(pem::Pem::into_contents)
        .collect())
}

pub(crate) fn first_block(text: &[u8], what: &'static str) -> Result<Vec<u8>> {
    blocks(text, what)?
        .into_iter()
        .next()
        .ok_or_else(|| Error::invalid(what)("it is not in PEM"))
}

/// Sigstore's crates have another version of `jiff` than ours, and so another type for times.
pub(crate) fn convert<T: FromStr<Err: Display>>(time: impl Display) -> Result<T> {
    time.to_string().parse().map_err(Error::invalid("time"))
}
