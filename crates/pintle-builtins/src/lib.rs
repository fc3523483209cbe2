//! Functions that policies call, apart from the expression language that they call them in.
//!
//! JMESPath and CEL both use them, so that the two agree. They do no I/O and read no clock: a random seed comes from the
//! caller, who also charges their cost to the policy's budget.
//!
//! Internal to Pintle: this crate is not a stable API.

pub mod hash;
pub mod math;
pub mod random;
pub mod semver;
pub mod time;
pub mod x509;
