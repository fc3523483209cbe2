//! The HTTPS server, its certificates and webhook registration.
//!
//! Internal to Pintle: this crate is not a stable API.
