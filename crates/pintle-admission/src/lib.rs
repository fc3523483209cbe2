//! The HTTPS server, its certificates and webhook registration.
//!
//! Every replica runs [`Webhooks`], which answers reviews from the policies in memory. The replica that holds the
//! Lease also runs [`Registrar::lead`], which issues certificates, registers the webhooks and writes status.
//!
//! A review goes from the socket in `server` to `endpoints`, which authenticates and parses it. From there `checks`
//! answers for Pintle's own kinds and labels, and `resources` for all else, by calling [`pintle_engine::admit`].
//! `answer` encodes the response. [`Webhooks`] is in `endpoints`; the module `webhooks` does registration.
//!
//! It guarantees that a call is authenticated before it is read, that a request which could not be checked is never
//! answered as allowed, and that a policy is Ready only once its webhook is stored. It assumes that whoever may read
//! webhook configurations may call the webhooks, and that whoever may write them is an administrator.
//!
//! Internal to Pintle: this crate is not a stable API.

mod answer;
mod callers;
mod certificates;
mod checks;
mod configurations;
mod delegation;
mod endpoints;
mod leader;
mod leftovers;
mod options;
mod permissions;
pub mod preview;
mod resources;
mod route;
mod server;
mod shadow;
mod status;
mod webhooks;

pub use certificates::Certificates;
pub use checks::CheckTtl;
pub use configurations::{Owner, WebhookRole};
pub use endpoints::{Webhooks, serve_metrics};
pub use leader::Registrar;
pub use leftovers::{remove_webhooks, stored_webhooks};
pub use options::{Accounts, Issuing, KeyAlgorithm, Options, Service};
pub use resources::{Record, Report};
pub use server::{ClientAuthorities, Shutdown};
pub use webhooks::WebhookMirror;
