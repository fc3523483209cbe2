//! The value type, JSON and YAML, patches, and Kubernetes' scalar formats.
//!
//! Internal to Pintle: this crate is not a stable API.
