//! Tests of the binary, as its users run it.

#![expect(clippy::unwrap_used, reason = "tests")]

mod admission;
mod background;
mod cli;
mod images;
mod install;
mod marker;
mod recipes;
mod reports;
mod tutorial;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/pintle");
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
const PINTLE: &str = env!("CARGO_BIN_EXE_pintle");
