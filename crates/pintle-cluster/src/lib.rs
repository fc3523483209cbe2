//! Every call to Kubernetes.
//!
//! Internal to Pintle: this crate is not a stable API.
