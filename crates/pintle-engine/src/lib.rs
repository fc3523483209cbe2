//! Evaluates compiled policies against a request.
//!
//! Internal to Pintle: this crate is not a stable API.
