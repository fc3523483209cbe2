//! JMESPath with Kyverno's functions.
//!
//! Internal to Pintle: this crate is not a stable API.
