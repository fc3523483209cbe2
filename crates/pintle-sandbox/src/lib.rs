//! A real local control plane with Pintle on it.
//!
//! Internal to Pintle: this crate is not a stable API.
