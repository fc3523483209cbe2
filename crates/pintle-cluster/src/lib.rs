//! Every call to Kubernetes.
//!
//! Objects are [`Value`](pintle_value::Value)s from the moment that they are read, and types are
//! [`ApiType`](pintle_policy::matcher::ApiType)s; `kube` supplies only the authenticated connection. Beneath the
//! [`Client`] is a [`Transport`](client::Transport), so all of this crate also runs on an API server in memory.
//!
//! It guarantees that:
//!
//! - what it reads and holds is charged to one [`Budget`], in bytes;
//! - a failed or refused call is an error, and never an empty answer;
//! - a watch skips no change, and a connection that goes silent is replaced.
//!
//! It assumes an API server with aggregated discovery, whose lists honour `limit`.
//!
//! Internal to Pintle: this crate is not a stable API.

pub mod backoff;
mod bindings;
pub mod budget;
pub mod client;
mod cluster;
pub mod config;
pub mod discovery;
pub mod events;
pub mod global_context;
pub mod lease;
mod live;
mod look_ups;
pub mod metrics;
mod mirror;
pub mod otlp;
pub mod outbound;
mod policies;
pub mod registries;
mod staleness;
mod throttle;
pub mod types;
pub mod watch;

pub use budget::Budget;
pub use client::{Client, Error, Query};
pub use cluster::{Cluster, Options, WorldFactory};
pub use config::Config;
pub use discovery::Discovery;
pub use events::Events;
pub use live::Live;
pub use metrics::Metrics;
pub use mirror::{Mirror, SerializedObject};
pub use policies::Policies;
