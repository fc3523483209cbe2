//! A Kubernetes API server in memory, beneath an ordinary [`Client`](pintle_cluster::Client).
//!
//! A [`Server`] holds the objects. Its owner implements [`ControlPlane`], which decides on permissions, admission and
//! faults, and gives each user a [`Connection`].
//!
//! It guarantees, as the real server does:
//! - Every stored write has the next resourceVersion, and a write that changes nothing has none.
//! - A write is admitted before it is stored, and may still fail then. One without a precondition starts again from
//!   admission if its object changes meanwhile. It goes on when its caller has gone.
//! - The pages of a list show one moment, and a watch shows every change after its version, in order, or else fails.
//! - Objects with finalizers, and Namespaces, are only marked when they are deleted.
//!
//! It runs no controller, so nothing collects garbage or empties a Namespace. It does not convert between versions, and
//! of the built-in kinds' defaults and validation it knows only those of Secrets, ConfigMaps and Namespaces. A
//! server-side apply keeps track of one manager for each object.
//!
//! Internal to Pintle: this crate is not a stable API.

mod collection;
mod connection;
pub mod defaults;
mod filter;
pub mod merge;
mod plane;
mod request;
mod server;
pub mod status;
#[cfg(test)]
mod tests;
mod types;
pub mod write;

pub use connection::Connection;
pub use filter::{Filter, Scope};
pub use plane::{CallEffects, ControlPlane};
pub use request::Request;
pub use server::{Server, Setup, Source};
pub use write::{Write, scale};
