//! Checks and compiles every policy kind.
//!
//! Internal to Pintle: this crate is not a stable API.
