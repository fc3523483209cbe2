//! The part that speaks to image registries, which is handed in so that this crate need not hold their cryptography.

use futures::future::BoxFuture;
use pintle_engine::world::{Error, Finding, Verification};
use pintle_policy::signing::Access;
use pintle_value::Value;
use pintle_value::image::Reference;

use crate::Client;

pub type Answer<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Answers the methods of [`World`](pintle_engine::World) that have the same names. Secrets are read with `client`,
/// and so with the permissions of the role that asks.
pub trait Registries: Send + Sync + std::fmt::Debug {
    fn image<'a>(&'a self, reference: &'a str, access: &'a Access, client: &'a Client) -> Answer<'a, Value>;

    fn digest<'a>(&'a self, image: &'a Reference, access: &'a Access, client: &'a Client) -> Answer<'a, String>;

    /// An answer from memory should be ready when it is first polled.
    fn verify<'a>(&'a self, verification: &'a Verification, client: &'a Client) -> Answer<'a, Finding>;
}
