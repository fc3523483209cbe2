//! Generate and sync, mutate-existing and cleanup.
//!
//! Internal to Pintle: this crate is not a stable API.
