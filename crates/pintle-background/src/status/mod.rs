//! The status of each [`Actor`](crate::Actor): how many of its objects are in sync, and why the others are not.
//!
//! # Flow
//!
//! 1. Each piece of work tells a [`Tracker`] which objects it wants, and what is wrong with any of them.
//! 2. The `reporter` sums the trackers up, at most once a second.
//! 3. A policy's [`Summary`] goes into its `status.sync`, with a few objects for each cause. The [`Details`], which name
//!    them all, go into one ConfigMap for each role.
//!
//! # Guarantees
//!
//! - Nothing is written unless it has changed, and no age is stored, so an idle cluster causes no writes.
//! - The status is never read to decide about an object, so a status that is late or lost does no harm.

mod details;
mod policy;
mod problem;
mod reporter;
mod summary;
mod tracker;

pub use details::{Details, PREFIX, Released};
pub use policy::CONDITION;
pub use problem::{Problem, State};
pub(crate) use reporter::run_reporter;
pub use summary::{Cause, Health, Objects, Summary};
pub(crate) use tracker::{Tracker, Trackers};
