//! Short hashes for stored names and receipts. They must stay the same from one release to the next.

use aws_lc_rs::digest::{SHA256, digest};
use pintle_value::Str;

/// The first `BYTES` of a SHA-256, in hexadecimal.
pub(crate) fn short_hash<const BYTES: usize>(text: &str) -> Str {
    digest(&SHA256, text.as_bytes())
        .as_ref()
        .first_chunk::<BYTES>()
        .map(hex::encode)
        .unwrap_or_default()
        .into()
}
