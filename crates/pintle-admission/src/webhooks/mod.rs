//! Webhook configurations that cover what the policies match, written only when they differ.
//!
//! The [`planner`] turns policies into webhooks without any I/O. The [`reconciler`] stores them, and if the API server
//! refuses them, a [`dry_run`] finds the policies at fault.

mod checks;
mod displaced;
mod dry_run;
mod exclusions;
mod planner;
mod reconciler;
mod refusals;
mod rules;
mod shadow;
mod store;
mod tenants;
#[cfg(test)]
mod tests;
mod webhook;

pub(crate) use displaced::{Displaced, StoredWebhooks};
pub(crate) use dry_run::rejection;
pub(crate) use planner::served;
pub(crate) use reconciler::{Reconciler, Registered};
pub(crate) use rules::{resource_rules, usual_plural};
