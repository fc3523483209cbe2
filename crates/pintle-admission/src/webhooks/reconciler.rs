//! Reconciles the webhook configurations of one role.
//!
//! A policy counts as [`Registered`] only once both resource configurations are stored. A configuration that cannot be
//! written holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use futures::future::OptionFuture;
use pintle_cluster::{Cluster, Config, Error};
use pintle_policy::{Id, Policy, PolicySet};
use pintle_value::json;
use tokio::sync::watch;
use tokio::time::{Duration, sleep};

use super::dry_run::DryRun;
use super::exclusions::Exclusions;
use super::mirror::WebhookMirror;
use super::planner::{Planner, served};
use super::refusals::Refusals;
use super::store::Store;
use super::webhook::Endpoint;
use super::{checks, shadow};
use crate::callers::{Issuer, Token, path_to};
use crate::configurations::{WebhookRole, check_configuration, resource_configuration, shadow_configuration};
use crate::options::{Options, Service};
use crate::route::WebhookType;

/// Spaces out the repairs, should another controller insist on its own change.
const REPAIR_DELAY: Duration = Duration::from_millis(500);

/// The policies that the API server now sends us requests for.
#[derive(Clone, Default)]
pub(crate) struct Registered {
    pub(crate) set: Arc<PolicySet>,
    /// Those among them whose own webhooks it refuses, with the message for their status.
    pub(crate) refused: BTreeMap<Id, String>,
}

pub(crate) struct Reconciler<'a> {
    cluster: &'a Cluster,
    options: &'a Options,
    service: &'a Service,
    role: WebhookRole,
    store: Store,
    issuer: Option<Issuer>,
    refusals: Refusals,
    /// The settings under which those policies were refused.
    config: Arc<Config>,
    /// The policies that the API server enforces by itself.
    pub(crate) delegated: BTreeSet<Id>,
}

impl<'a> Reconciler<'a> {
    pub(crate) async fn start(
        cluster: &'a Cluster,
        options: &'a Options,
        service: &'a Service,
        role: WebhookRole,
        mirror: WebhookMirror,
        issuer: Option<Issuer>,
    ) -> Self {
        let store = Store::open(cluster.client().unthrottled(), mirror).await;
        Self {
            cluster,
            options,
            service,
            role,
            store,
            issuer,
            refusals: Refusals::default(),
            config: cluster.config(),
            delegated: BTreeSet::new(),
        }
    }

    /// Waits until a stored configuration has changed, or the token has.
    pub(crate) async fn changed(&mut self) {
        tokio::select! {
            () = self.store.changed().then(|()| sleep(REPAIR_DELAY)) => {}
            Some(()) = OptionFuture::from(self.issuer.as_mut().map(Issuer::changed)) => {}
        }
    }

    /// The PEM certificates that the API server trusts for this role now.
    pub(crate) fn published(&self) -> Vec<u8> {
        BASE64_STANDARD
            .decode(self.last_written()["clientConfig"]["caBundle"].text())
            .unwrap_or_default()
    }

    /// A webhook of the configuration that is written last.
    fn last_written(&self) -> pintle_value::Value {
        let last = self.role.checks().last();
        let stored = last.and_then(|check| self.store.get(check.webhook_type(), &check_configuration(check)));
        stored.unwrap_or_default()["webhooks"][0].clone()
    }

    fn token(&mut self) -> Option<Token> {
        let webhook = self.last_written();
        let path = path_to(&webhook, self.options, std::slice::from_ref(&self.service.name));
        let is_plain = path.is_some_and(|path| Token::split(path).0.is_none());
        self.issuer.as_mut()?.current(is_plain)
    }

    /// Brings every configuration in line with the policies, the ConfigMap and the certificates in `authority`. One
    /// that cannot be written holds up no other. With `retry_refused`, refused policies are tried again.
    pub(crate) async fn reconcile(
        &mut self,
        authority: &[u8],
        retry_refused: bool,
        registered: &watch::Sender<Registered>,
    ) -> Result<(), Error> {
        let config = self.cluster.config();
        let set = self.cluster.policies().current();
        let token = self.token();
        let [labels, annotations] =
            [&config.webhook_labels, &config.webhook_annotations].map(|map| json::from_value(map).unwrap_or_default());
        let Self { options, service, .. } = *self;
        let endpoint = Endpoint {
            options,
            service: &service.name,
            authority,
            token: token.as_ref(),
            labels: &labels,
            annotations: &annotations,
        };
        if options.shadow {
            return self.reconcile_shadow(&endpoint).await;
        }
        if !Arc::ptr_eq(&self.config, &config) {
            self.config = config;
            self.refusals = Refusals::default();
        }
        let covered = if self.role == WebhookRole::Admission {
            self.reconcile_resources(&set, &endpoint, retry_refused).await
        } else {
            Ok(())
        };
        let mut checked = Ok(());
        for check in self.role.checks() {
            let name = check_configuration(check);
            let desired = endpoint.configuration(&name, check.webhook_type(), &checks::hooks(check, options, service));
            checked = checked.and(self.store.apply(check.webhook_type(), desired).await);
        }
        covered?;
        registered.send_replace(Registered {
            set,
            refused: self.refusals.faults(),
        });
        checked
    }

    /// Gives the configurations the certificates and the token alone, for when the rest cannot be written.
    pub(crate) async fn publish(&mut self, authority: &[u8]) -> Result<(), Error> {
        let token = self.token();
        let options = self.options;
        let endpoint = Endpoint {
            authority,
            token: token.as_ref(),
            ..Endpoint::new(options, &self.service.name)
        };
        let mut names = Vec::new();
        if options.shadow {
            names.extend(WebhookType::ALL.map(|webhook_type| (webhook_type, shadow_configuration(webhook_type))));
        } else {
            if self.role == WebhookRole::Admission {
                names.extend(WebhookType::ALL.map(|webhook_type| (webhook_type, resource_configuration(webhook_type))));
            }
            names.extend(
                self.role
                    .checks()
                    .map(|check| (check.webhook_type(), check_configuration(check))),
            );
        }
        for (webhook_type, name) in names {
            self.store.renew(webhook_type, &name, &endpoint).await?;
        }
        Ok(())
    }

    /// In shadow mode the resource configurations are Kyverno's, and this writes copies of them.
    async fn reconcile_shadow(&mut self, endpoint: &Endpoint<'_>) -> Result<(), Error> {
        for webhook_type in WebhookType::ALL {
            let original = self
                .store
                .get(webhook_type, &resource_configuration(webhook_type))
                .unwrap_or_default();
            let mut copy = shadow::configuration(webhook_type, &original, |path| endpoint.client(path));
            // One of these annotations keeps AKS from rewriting the webhooks' selectors.
            for (key, value) in endpoint.annotations {
                copy.set(&["metadata", "annotations", key], value);
            }
            self.store.apply(webhook_type, copy).await?;
        }
        Ok(())
    }

    /// Writes the resource webhooks. If the API server refuses them, it finds the policies at fault and tries again.
    async fn reconcile_resources(
        &mut self,
        set: &PolicySet,
        endpoint: &Endpoint<'_>,
        retry_refused: bool,
    ) -> Result<(), Error> {
        let exclusions = Exclusions::of(&self.config);
        let served = served(self.cluster);
        let planner = Planner {
            options: self.options,
            exclusions: &exclusions,
            served: &served,
        };
        if !self.options.auto_update_webhooks {
            for webhook_type in WebhookType::ALL {
                let desired = endpoint.configuration(
                    &resource_configuration(webhook_type),
                    webhook_type,
                    &planner.catch_all(webhook_type),
                );
                self.store.create_or_renew(webhook_type, desired, endpoint).await?;
            }
            return Ok(());
        }
        let policies: Vec<_> = set
            .policies()
            .iter()
            .filter(|it| !self.delegated.contains(&it.id))
            .cloned()
            .collect();
        let dry_run = DryRun {
            client: self.cluster.client().unthrottled(),
            planner: &planner,
            endpoint,
        };
        self.refusals.retain(&policies);
        if retry_refused {
            dry_run.retry(&mut self.refusals).await;
        }
        match self.write_resources(set, &policies, &planner, endpoint).await {
            Err(error) if !error.is_conflict() && dry_run.find_refused(&policies, &mut self.refusals).await? => {
                self.write_resources(set, &policies, &planner, endpoint).await
            }
            written => written,
        }
    }

    /// Gives webhooks to `policies`, which are those of `set` that the API server does not enforce by itself.
    async fn write_resources(
        &mut self,
        set: &PolicySet,
        policies: &[Arc<Policy>],
        planner: &Planner<'_>,
        endpoint: &Endpoint<'_>,
    ) -> Result<(), Error> {
        let mut written = Ok(());
        for webhook_type in WebhookType::ALL {
            let hooks = planner.hooks(policies, &self.refusals, webhook_type);
            let desired = endpoint.resource_configuration(webhook_type, hooks, set.policies());
            written = written.and(self.store.apply(webhook_type, desired).await);
        }
        written
    }
}
