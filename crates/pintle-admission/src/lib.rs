//! The HTTPS server, its certificates and webhook registration.
//!
//! Every replica runs [`Webhooks`], which answers reviews from the policies in memory. The replica that holds a role's
//! Lease also runs [`Registrar::lead`], which issues certificates, registers the webhooks and writes status.
//!
//! Internal to Pintle: this crate is not a stable API.

mod answer;
mod callers;
mod certificates;
mod checks;
mod delegation;
mod endpoints;
mod leader;
mod leftovers;
mod options;
pub mod preview;
mod resources;
mod rights;
mod route;
mod server;
mod shadow;
mod status;
mod webhooks;

pub use certificates::{Certificates, KeyAlgorithm};
pub use checks::CheckTtl;
pub use endpoints::{Webhooks, serve_metrics};
pub use leader::{Duty, Registrar};
pub use leftovers::{remove_webhooks, stored_webhooks};
pub use options::{Accounts, Issuing, Options, Service};
pub use resources::{Record, Report};
pub use server::{ClientAuthorities, Shutdown};
pub use webhooks::Owner;
