//! Scans and policy reports.
//!
//! Internal to Pintle: this crate is not a stable API.
