#![expect(clippy::unwrap_used, reason = "tests")]

mod admit;
mod cel;
mod classic;
mod secrecy;
mod story;
mod tenants;
