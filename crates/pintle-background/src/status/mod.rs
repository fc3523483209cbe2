//! What is true now of each [`Actor`](crate::Actor)'s objects.
//!
//! 1. Each piece of work tells a [`Tracker`] which objects it wants, and what is wrong with any of them.
//! 2. The `reporter` sums the trackers up, at most once a second.
//! 3. A policy's [`Summary`] goes into its `status.sync`, with a few objects for each cause. The [`Details`], which name
//!    them all, go into one ConfigMap for each role.
//!
//! Nothing is written unless it has changed, and nothing that is written depends on the time. Nothing here is read back
//! to decide about an object.

mod details;
mod policy;
mod problem;
mod reporter;
mod summary;
mod tracker;

pub use details::{Details, PREFIX, Released};
pub use policy::CONDITION;
pub use problem::{Problem, State};
pub use summary::{Cause, Health, Objects, Summary};
pub(crate) use tracker::{Tracker, Trackers};
