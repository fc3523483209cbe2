//! Generate and sync, mutate-existing and cleanup.
//!
//! The webhook's [`Recorder`] stores each trigger as an UpdateRequest. [`run_background`] gives every policy a worker,
//! which queues requests, visits to existing triggers and resyncs by trigger, and has the engine evaluate each.
//! [`run_cleanup`] deletes on schedule. All of them reach the cluster only through a [`Store`], which is a [`Live`]
//! one in the server and a simulated one in the tests.
//!
//! Internal to Pintle: this crate is not a stable API.

mod api;
mod backoff;
mod chain;
mod cleanup;
mod copies;
mod drain;
mod evaluate;
mod feed;
mod follow;
mod id;
mod keys;
mod leader;
mod live;
mod notice;
mod plan;
mod publish;
mod record;
pub mod rehearsal;
pub mod store;
mod work;
mod worker;

use std::time::Duration;

pub use cleanup::{run_cleanup, ttl};
pub use drain::drained;
pub use id::Id;
pub use leader::{Handover, run_background};
pub use live::{Live, Report};
pub use notice::{Notice, Turn};
use pintle_value::Str;
pub use record::{Recorder, Work};
pub use store::Store;

#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace that Pintle is installed in.
    pub namespace: Str,
    /// The user as whom the background role writes.
    pub username: Str,
    /// How many existing triggers one policy works on at once. All work together gets twice as many.
    pub workers: usize,
    /// The time between two checks of all synchronized copies.
    pub resync_period: Duration,
    /// The time between two runs of mutate-existing rules on all their triggers.
    pub rerun_interval: Duration,
    /// The time between two checks of which resources may be deleted by their TTL label.
    pub ttl_interval: Duration,
    /// Whether cleanup leaves alone the objects that are labelled as managed by us.
    pub spare_managed: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: "kyverno".into(),
            username: "system:serviceaccount:kyverno:kyverno-background-controller".into(),
            workers: 10,
            resync_period: Duration::from_secs(15 * 60),
            rerun_interval: Duration::from_secs(3600),
            ttl_interval: Duration::from_secs(60),
            spare_managed: false,
        }
    }
}
