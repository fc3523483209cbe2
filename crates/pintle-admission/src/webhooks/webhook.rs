//! Webhook configurations, and their form on the API server.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use pintle_api::meta::{LabelSelector, StrMap};
use pintle_policy::{FailurePolicy, Policy};
use pintle_value::{Str, Value, json};
use serde::Serialize;

use super::members::{Members, PATHS_ANNOTATION};
use crate::callers::{Token, path_to};
use crate::configurations::{MANAGED_BY, Owner, resource_configuration};
use crate::options::Options;
use crate::route::{WebhookType, without_members};

/// Kubernetes' `RuleWithOperations`, with every list sorted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rule {
    pub(super) api_groups: Vec<Str>,
    api_versions: Vec<Str>,
    pub(super) resources: Vec<Str>,
    pub(super) operations: Vec<Str>,
    scope: Str,
}

impl Rule {
    pub(super) fn new(
        groups: &[&str],
        versions: &[&str],
        resources: &[&str],
        operations: &[&str],
        scope: &str,
    ) -> Self {
        let [api_groups, api_versions, resources, operations] = [groups, versions, resources, operations].map(|list| {
            let mut list: Vec<Str> = list.iter().map(Str::new).collect();
            list.sort();
            list.dedup();
            list
        });
        Self {
            api_groups,
            api_versions,
            resources,
            operations,
            scope: scope.into(),
        }
    }

    /// One rule for each resource.
    pub(super) fn split(&self) -> Vec<Self> {
        self.resources
            .iter()
            .map(|resource| Self {
                resources: vec![resource.clone()],
                ..self.clone()
            })
            .collect()
    }

    /// Kyverno's order, in which a shorter list comes first.
    fn order(&self) -> impl Ord {
        let lists = [&self.api_groups, &self.api_versions, &self.resources, &self.operations];
        (lists.map(|list| (list.len(), list)), &self.scope)
    }
}

/// All that a webhook says besides its name, its path and its rules. Policies can share one if they agree on this.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WebhookSettings {
    pub(super) failure_policy: FailurePolicy,
    pub(super) timeout: Duration,
    pub(super) namespace_selector: LabelSelector,
    pub(super) object_selector: LabelSelector,
    /// Each a `{name, expression}`.
    pub(super) conditions: Vec<Value>,
    pub(super) exact: bool,
    pub(super) reinvoke: bool,
    pub(super) side_effects: bool,
}

impl WebhookSettings {
    pub(super) fn new(failure_policy: FailurePolicy, timeout: Duration) -> Self {
        Self {
            failure_policy,
            timeout,
            namespace_selector: LabelSelector::default(),
            object_selector: LabelSelector::default(),
            conditions: Vec::new(),
            exact: false,
            reinvoke: true,
            side_effects: true,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Webhook {
    pub(super) name: String,
    pub(super) path: String,
    pub(super) rules: Vec<Rule>,
    pub(super) settings: WebhookSettings,
}

impl Webhook {
    /// Whether policies can join it without making the configuration much larger.
    pub(super) fn is_shared(&self) -> bool {
        !self.name.contains("-finegrained-")
    }
}

/// How the API server reaches a Service's webhooks, and how their configurations are marked.
pub(super) struct Endpoint<'a> {
    pub(super) options: &'a Options,
    pub(super) service: &'a str,
    /// The certificates to trust, in PEM.
    pub(super) authority: &'a [u8],
    pub(super) token: Option<&'a Token>,
    pub(super) labels: &'a StrMap,
    pub(super) annotations: &'a StrMap,
}

impl<'a> Endpoint<'a> {
    /// Without certificates, token, labels or annotations.
    pub(super) fn new(options: &'a Options, service: &'a str) -> Self {
        static NONE: StrMap = StrMap::new();
        Self {
            options,
            service,
            authority: &[],
            token: None,
            labels: &NONE,
            annotations: &NONE,
        }
    }

    /// The configuration for users' resources, in which each shared webhook says which of `policies` it runs.
    pub(super) fn resource_configuration(
        &self,
        webhook_type: WebhookType,
        mut hooks: Vec<Webhook>,
        policies: &[Arc<Policy>],
    ) -> Value {
        let mut shared_paths = Vec::new();
        for hook in &mut hooks {
            if let Some(members) = Members::of(&hook.path, policies, self.options) {
                let path = format!("{}{members}", hook.path);
                // Without a token, the call may reach a Pod that knows only Kyverno's paths.
                if self.token.is_some() {
                    hook.path.clone_from(&path);
                }
                shared_paths.push(path);
            }
        }
        let mut configuration = self.configuration(&resource_configuration(webhook_type), webhook_type, &hooks);
        configuration.set(&["metadata", "annotations", PATHS_ANNOTATION], shared_paths.join(" "));
        configuration
    }

    /// A configuration with every default filled in, so that it equals the stored one if nothing differs.
    pub(super) fn configuration(&self, name: &str, webhook_type: WebhookType, hooks: &[Webhook]) -> Value {
        let mut configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": webhook_type.configuration_kind(),
            "metadata": { "name": name, "labels": self.labels, "annotations": self.annotations },
        });
        configuration.set(&["metadata", "labels", MANAGED_BY], Owner::Engine.label());
        configuration.set(
            &["webhooks"],
            Value::array(hooks.iter().map(|hook| self.webhook(webhook_type, hook))),
        );
        configuration
    }

    /// A stored configuration with our certificates and token. Its paths lose their lists of members where an older Pod
    /// may be called, or where the user keeps the webhooks. The rest stays as it is.
    pub(super) fn with_credentials(&self, stored: &Value) -> Value {
        let services = [self.service.to_owned()];
        let webhooks = stored["webhooks"].items().iter().map(|stored| {
            let mut webhook = stored.clone();
            webhook.set(&["clientConfig", "caBundle"], self.bundle());
            if let Some(path) = path_to(stored, self.options, &services) {
                let mut route = Token::put(None, path);
                if self.token.is_none() || !self.options.auto_update_webhooks {
                    route = without_members(&route);
                }
                let renewed = Token::put(self.token, &route);
                match stored["clientConfig"]["url"]
                    .as_str()
                    .and_then(|url| url.strip_suffix(path))
                {
                    Some(origin) => webhook.set(&["clientConfig", "url"], format!("{origin}{renewed}")),
                    None => webhook.set(&["clientConfig", "service", "path"], renewed),
                }
            }
            webhook
        });
        let mut renewed = stored.clone();
        if !stored["webhooks"].is_null() {
            renewed.set(&["webhooks"], Value::array(webhooks));
        }
        renewed
    }

    fn bundle(&self) -> Value {
        base64::prelude::BASE64_STANDARD.encode(self.authority).into()
    }

    /// The `clientConfig` of the webhook at a path.
    pub(super) fn client(&self, path: &str) -> Value {
        let Options {
            namespace,
            service_port,
            address,
            ..
        } = self.options;
        let path = Token::put(self.token, path);
        let mut client = match address {
            Some(address) => json!({ "url": format!("https://{address}{path}") }),
            None => json!({
                "service": { "namespace": namespace, "name": self.service, "path": path, "port": service_port },
            }),
        };
        client.set(&["caBundle"], self.bundle());
        client
    }

    fn webhook(&self, webhook_type: WebhookType, hook: &Webhook) -> Value {
        let Webhook {
            name,
            path,
            rules,
            settings,
        } = hook;
        let mut rules: Vec<_> = rules.iter().collect();
        rules.sort_by(|left, right| left.order().cmp(&right.order()));
        rules.dedup();
        let mut webhook = json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": self.client(path),
            "rules": rules,
            "failurePolicy": if settings.failure_policy == FailurePolicy::Fail { "Fail" } else { "Ignore" },
            "matchPolicy": if settings.exact { "Exact" } else { "Equivalent" },
            "namespaceSelector": settings.namespace_selector,
            "objectSelector": settings.object_selector,
            "sideEffects": if settings.side_effects { "NoneOnDryRun" } else { "None" },
            "timeoutSeconds": settings.timeout.as_secs().clamp(1, 30),
        });
        if !settings.conditions.is_empty() {
            webhook.set(&["matchConditions"], settings.conditions.clone());
        }
        if webhook_type == WebhookType::Mutate {
            webhook.set(
                &["reinvocationPolicy"],
                if settings.reinvoke { "IfNeeded" } else { "Never" },
            );
        }
        webhook
    }
}
