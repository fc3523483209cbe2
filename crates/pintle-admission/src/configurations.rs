//! The names, labels and API types of the webhook configurations, which are Kyverno's, and the role that writes each.

use pintle_cluster::Query;
use pintle_policy::matcher::ApiType;

use crate::route::{Check, WebhookType};

pub(crate) const MANAGED_BY: &str = "webhook.kyverno.io/managed-by";

/// Whose webhook configurations they are.
#[derive(Clone, Copy, Debug)]
pub enum Owner {
    /// Pintle, or the Kyverno that it replaces.
    Engine,
    Shadow,
}

impl Owner {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Engine => "kyverno",
            Self::Shadow => "pintle-shadow",
        }
    }

    pub(crate) fn query(self) -> Query {
        Query::labelled(format!("{MANAGED_BY}={}", self.label()))
    }
}

/// The two roles that have webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookRole {
    Admission,
    Cleanup,
}

impl WebhookRole {
    pub(crate) fn webhook_types(self) -> &'static [WebhookType] {
        if self == Self::Admission {
            &WebhookType::ALL
        } else {
            &[WebhookType::Validate]
        }
    }

    /// In the order in which their configurations are written.
    pub(crate) fn checks(self) -> impl Iterator<Item = Check> {
        let is_cleanup = |check: &Check| matches!(check, Check::CleanupPolicy | Check::TtlLabel);
        Check::ALL
            .into_iter()
            .filter(move |check| is_cleanup(check) == (self == Self::Cleanup))
    }
}

pub(crate) fn api(webhook_type: WebhookType) -> ApiType {
    let kind = webhook_type.configuration_kind();
    ApiType::new(
        "admissionregistration.k8s.io/v1",
        kind,
        &format!("{}s", kind.to_lowercase()),
        false,
    )
}

fn name(purpose: &str, webhook_type: WebhookType) -> String {
    let adjective = if webhook_type == WebhookType::Mutate {
        "mutating"
    } else {
        "validating"
    };
    format!("kyverno-{purpose}-{adjective}-webhook-cfg")
}

/// The name of the configuration for users' resources.
pub(crate) fn resource_configuration(webhook_type: WebhookType) -> String {
    name("resource", webhook_type)
}

pub(crate) fn check_configuration(check: Check) -> String {
    let purpose = match check {
        Check::Policy | Check::PolicyDefaults => "policy",
        Check::CleanupPolicy => "cleanup",
        Check::Exception => "exception",
        Check::CelException => "cel-exception",
        Check::ContextEntry => "global-context",
        Check::TtlLabel => "ttl",
        Check::Monitor => "verify",
    };
    name(purpose, check.webhook_type())
}

/// Mutating configurations run in the order of their names, and ours must see an object before Kyverno changes it.
pub(crate) fn shadow_configuration(webhook_type: WebhookType) -> String {
    format!("a-pintle-shadow-{}", webhook_type.verb())
}

/// Whether either role writes a configuration of this name.
pub(crate) fn is_ours(name: &str, webhook_type: WebhookType) -> bool {
    let is_named = |check: Check| check.webhook_type() == webhook_type && check_configuration(check) == name;
    resource_configuration(webhook_type) == name || Check::ALL.into_iter().any(is_named)
}
