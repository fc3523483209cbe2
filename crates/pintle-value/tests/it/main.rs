#![expect(clippy::unwrap_used, reason = "tests")]

mod arbitrary;
mod json;
mod patch;
