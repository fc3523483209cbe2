//! The Common Expression Language with Kubernetes' and Kyverno's libraries.
//!
//! Internal to Pintle: this crate is not a stable API.
