//! Functions that policies call, apart from the expression language that they call them in.
//!
//! Internal to Pintle: this crate is not a stable API.

pub mod hash;
pub mod math;
pub mod random;
pub mod semver;
pub mod time;
pub mod x509;
