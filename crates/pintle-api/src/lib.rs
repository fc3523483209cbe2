//! The custom resources as users write them, and their schemas.
//!
//! Internal to Pintle: this crate is not a stable API.

mod problem;

pub use problem::{Problem, Problems, Severity};
