//! Webhook configurations that cover what the policies match, written only when they differ.
//!
//! The [`planner`] turns policies into webhooks without any I/O: [`rules`], [`selectors`] and [`tenants`] say which
//! requests each is called for, and [`members`] which policies it runs. The [`reconciler`] stores them, and if the API
//! server refuses them, a [`dry_run`] finds the policies at fault. Every replica follows them through one [`mirror`].

mod checks;
mod conditions;
mod dry_run;
mod exclusions;
mod labels;
mod members;
mod mirror;
mod own_writes;
mod planner;
mod reconciler;
mod refusals;
mod rules;
mod selectors;
mod shadow;
mod store;
mod tenants;
#[cfg(test)]
pub(crate) mod tests;
mod webhook;

pub(crate) use conditions::Conditions;
pub(crate) use dry_run::rejection;
pub(crate) use members::{Members, annotated_route};
pub(crate) use mirror::Changes;
pub use mirror::WebhookMirror;
pub(crate) use planner::{has_webhook, served};
pub(crate) use reconciler::{Reconciler, Registered};
pub(crate) use rules::{resource_rules, usual_plural};
