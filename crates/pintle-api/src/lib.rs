//! The custom resources as users write them, and their schemas.
//!
//! One type serves every version of a kind. An empty string, list or map stands for an absent field.
//!
//! Internal to Pintle: this crate is not a stable API.

#[macro_use]
mod declare;

pub mod admission_policy;
pub mod cel;
pub mod classic;
pub mod cli;
pub mod global_context;
pub mod meta;
mod parse;
mod problem;
pub mod report;
pub mod update_request;

pub use parse::{near_miss, parse, parse_strict};
pub use problem::{Problem, Problems, Severity};
