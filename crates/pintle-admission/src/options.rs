//! The settings of the webhooks, as the flags give them.

use std::time::Duration;

use pintle_engine::{AdmissionOptions, Rules};
use pintle_policy::{FailurePolicy, Policy};

/// The settings that are fixed while the process runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace that Pintle runs in.
    pub namespace: String,
    pub service_port: u16,
    /// `HOST:PORT` at which the API server reaches this process, in place of any Service.
    pub address: Option<String>,
    /// How long the API server waits for a webhook, unless a policy asks for another time.
    pub timeout: Duration,
    /// How long the token in the webhooks' paths is used for; `None` if there is to be none, and anyone is answered.
    pub token_lifetime: Option<Duration>,
    /// If not, the resource webhooks are created to match everything, and then left to the user.
    pub auto_update_webhooks: bool,
    pub force_failure_policy_ignore: bool,
    pub exclude_bootstrap_resources: bool,
    pub protect_managed_resources: bool,
    pub generate_validating_admission_policy: bool,
    pub generate_mutating_admission_policy: bool,
    /// Whether to admit everything, and compare verdicts with those of a Kyverno that runs beside us.
    pub shadow: bool,
    pub dump_payload: bool,
    pub dump_patches: bool,
    /// Whether to log the steps of each rule that matches a request.
    pub decision_traces: bool,
    /// How to issue certificates; `None` if they are always supplied.
    pub issuing: Option<Issuing>,
    pub accounts: Accounts,
}

#[derive(Clone, Copy, Debug)]
pub struct Issuing {
    pub algorithm: KeyAlgorithm,
    pub renew_before: Duration,
}

/// The kind of key in the certificates that we issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyAlgorithm {
    Rsa,
    Ecdsa,
    Ed25519,
}

/// The user names of the other roles, whose permissions policies are checked against. `None` for a role that is not run.
#[derive(Clone, Debug, Default)]
pub struct Accounts {
    pub background: Option<String>,
    pub reports: Option<String>,
    pub cleanup: Option<String>,
}

/// A Service through which the API server calls webhooks, and the Secrets of its certificates.
#[derive(Clone, Debug)]
pub struct Service {
    pub name: String,
    pub authority_secret: String,
    pub serving_secret: String,
}

impl Options {
    pub(crate) fn failure_policy(&self, policy: &Policy) -> FailurePolicy {
        if self.force_failure_policy_ignore {
            FailurePolicy::Ignore
        } else {
            policy.settings.failure_policy
        }
    }

    pub(crate) fn admission_options(&self, rules: Rules) -> AdmissionOptions<'_> {
        AdmissionOptions {
            rules,
            background_user: self.accounts.background.as_deref(),
            ignore_errors: self.force_failure_policy_ignore,
            manager_namespace: self.protect_managed_resources.then_some(&self.namespace),
        }
    }

    pub(crate) fn is_background_user(&self, username: &str) -> bool {
        self.accounts.background.as_deref() == Some(username)
    }

    /// The name by which the API server knows a Service.
    pub(crate) fn host(&self, service: &Service) -> String {
        format!("{}.{}.svc", service.name, self.namespace)
    }

    #[cfg(test)]
    pub(crate) fn example() -> Self {
        Self {
            namespace: "kyverno".into(),
            service_port: 443,
            address: None,
            timeout: Duration::from_secs(10),
            token_lifetime: None,
            auto_update_webhooks: true,
            force_failure_policy_ignore: false,
            exclude_bootstrap_resources: false,
            protect_managed_resources: false,
            generate_validating_admission_policy: false,
            generate_mutating_admission_policy: false,
            shadow: false,
            dump_payload: false,
            dump_patches: false,
            decision_traces: false,
            issuing: None,
            accounts: Accounts::default(),
        }
    }
}
