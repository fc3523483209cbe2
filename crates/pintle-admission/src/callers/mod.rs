//! Telling the API server from other callers.
//!
//! Most clusters cannot give the API server a client certificate, so each webhook's path begins with a [`Token`] that
//! only those who may read webhook configurations learn.
//!
//! 1. The leader writes the token into the configurations, and replaces it now and then ([`Issuer`]). While a Pod that
//!    would not understand it is behind the Service, as during an upgrade or a rollback, it writes plain paths.
//! 2. Every replica answers exactly what the stored configurations tell the API server to call ([`Authenticator`]), whoever
//!    wrote them. So replicas and leaders of any version can overlap, and need not agree on anything else.
//!
//! This assumes that an API server follows a change to a configuration within [`authenticator::GRACE`].

mod authenticator;
mod client_config;
mod issuer;
mod outdated_pods;
mod token;

pub(crate) use authenticator::Authenticator;
pub(crate) use client_config::{path_to, plain_path, url};
pub(crate) use issuer::Issuer;
pub(crate) use outdated_pods::OutdatedPods;
pub(crate) use token::Token;
