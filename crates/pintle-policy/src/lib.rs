//! Checks and compiles every policy kind.
//!
//! Two front ends, [`classic`] and [`cel`], turn documents into the same [`Policy`] and [`Exception`]. Only a rule's
//! [`Program`] is particular to its front end: what it matches and what kind of work it does are not.
//!
//! Internal to Pintle: this crate is not a stable API.

mod action;
mod addresses;
pub mod assert;
pub mod cel;
pub mod classic;
mod exception;
mod exceptions;
pub mod glob;
mod kind;
pub mod matcher;
pub mod permissions;
mod place;
pub mod pod_security;
mod policy;
mod projection;
mod schedule;
pub mod schema;
mod set;
pub mod signing;

pub use action::{Action, Actions, Deletion, Enforcement, Generation, Phase, Retrofit, Source};
pub use addresses::Address;
pub use classic::check_write;
pub use exception::{Exception, Exempted, Guard};
pub use exceptions::Exceptions;
pub use kind::{Family, Kind};
pub use place::{Detail, Place};
pub use policy::{FailurePolicy, Id, Policy, Program, Reads, Rule, Settings};
pub use projection::Projection;
pub use schedule::Schedule;
pub use set::{Entry, PolicySet};
