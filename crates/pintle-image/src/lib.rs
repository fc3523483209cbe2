//! Registries and signatures.
//!
//! [`Images`] answers the engine's questions about images. It finds signatures and decides what they prove; all
//! cryptography is that of other crates.
//!
//! It guarantees that content fetched by digest matches that digest, that only successes are cached, and that a server
//! which could not answer gives [`Error::Outage`], which is neither a pass nor a failure of the rule. It trusts no
//! registry. It assumes that the keys and roots in a policy, and the process's environment, are right.
//!
//! Internal to Pintle: this crate is not a stable API.

mod cloud;
mod cosign;
mod data;
mod error;
mod http;
mod images;
mod keys;
mod notary;
mod pki;
mod registry;
mod signed_yaml;
mod verify;

pub use error::Error;
pub use http::Blocklist;
pub use images::{Environment, Images, NoSecrets, Options, Secrets, Session};
pub use registry::{Layer, Manifest};
pub use url::Url;

type Result<T, E = Error> = std::result::Result<T, E>;

// The benchmark shares the tests' helpers, which therefore name this crate as it does.
#[cfg(test)]
extern crate self as pintle_image;
#[cfg(test)]
mod tests;
