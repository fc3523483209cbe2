//! Tests of the binary, as its users run it.

#![expect(clippy::unwrap_used, reason = "tests")]

mod admission;
mod background;
mod cli;
mod images;
mod install;
mod reports;
