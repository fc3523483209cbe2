//! Registries and signatures.
//!
//! Internal to Pintle: this crate is not a stable API.
