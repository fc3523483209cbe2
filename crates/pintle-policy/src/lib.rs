//! Checks and compiles every policy kind.
//!
//! Two front ends, [`classic`] and [`cel`], turn documents into the same [`Policy`] and [`Exception`]. Only a rule's
//! [`Program`] is particular to its front end: what it matches and what kind of work it does are not.
//!
//! Compiling does no I/O and never fails: a rule with an error still matches what it can, and gives `error` for that.
//! It assumes nothing of a document, which may have been stored without any check. How kinds differ is a property of
//! [`Kind`] or of [`Settings`], so that other crates need not know the families.
//!
//! Internal to Pintle: this crate is not a stable API.

mod action;
mod addresses;
pub mod assert;
pub mod cel;
pub mod classic;
mod document;
mod exception;
mod exceptions;
pub mod glob;
mod kind;
pub mod matcher;
pub mod permissions;
pub mod pod_security;
mod policy;
mod projection;
mod rule_index;
mod schedule;
pub mod schema;
mod set;
pub mod signing;
mod source_path;

pub use action::{Action, Actions, Deletion, Enforcement, ExistingMutation, ExistingRuns, Generation, Phase, Source};
pub use addresses::Address;
pub use classic::{ControllerCall, KindFindings, check_kinds, check_write};
pub use exception::{Exception, Exempted, Guard};
pub use exceptions::Exceptions;
pub use kind::{ExceptionFormat, Family, Kind, StatusLayout, WebhookStem};
pub use policy::{FailurePolicy, Id, Policy, Program, Reads, Rule, Settings};
pub use projection::Projection;
pub use schedule::Schedule;
pub use set::{Entry, PolicySet};
pub use source_path::{Detail, SourcePath};
