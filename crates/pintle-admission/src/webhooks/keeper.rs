//! Keeps the webhook configurations of one role.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use futures::future::{OptionFuture, select_all};
use pintle_api::meta::StrMap;
use pintle_cluster::{Cluster, Config, Error};
use pintle_policy::{Id, Policy, PolicySet};
use pintle_value::json;
use tokio::sync::watch;
use tokio::time::{Duration, sleep};

use super::hook::Endpoint;
use super::refusals::{Refusals, Trial};
use super::resources::{Exclusions, Planner};
use super::store::Store;
use super::{Registered, checks, configuration_name, resource_configuration, served};
use crate::callers::{Issuer, Token, path_to};
use crate::route::{Check, Stage};
use crate::{Duty, Options, Service, shadow};

/// Spaces out the repairs, should another controller insist on its own change.
const REPAIR_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Keeper<'a> {
    cluster: &'a Cluster,
    options: &'a Options,
    service: &'a Service,
    duty: Duty,
    store: Store,
    stored_changes: Vec<watch::Receiver<bool>>,
    issuer: Option<Issuer>,
    refusals: Refusals,
    /// The settings under which those policies were refused.
    config: Arc<Config>,
    /// The policies that the API server enforces by itself.
    pub(crate) delegated: BTreeSet<Id>,
}

impl<'a> Keeper<'a> {
    pub(crate) async fn start(cluster: &'a Cluster, options: &'a Options, service: &'a Service, duty: Duty) -> Self {
        let client = cluster.client().unthrottled();
        let issuer = options
            .token_lifetime
            .map(|lifetime| Issuer::start(&client, options, &service.name, lifetime));
        let store = Store::open(client, duty.stages()).await;
        Self {
            cluster,
            options,
            service,
            duty,
            stored_changes: store.subscribe(),
            store,
            issuer,
            refusals: Refusals::default(),
            config: cluster.config(),
            delegated: BTreeSet::new(),
        }
    }

    /// Waits until a stored configuration has changed, or the token has.
    pub(crate) async fn changed(&mut self) {
        let stored = select_all(self.stored_changes.iter_mut().map(|stored| stored.changed().boxed()));
        tokio::select! {
            () = stored.then(|_| sleep(REPAIR_DELAY)) => {}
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
        let last = if self.duty == Duty::Admission {
            Check::Policy
        } else {
            Check::TtlLabel
        };
        let stored = self.store.get(
            Stage::Validate,
            &configuration_name(checks::subject(last), Stage::Validate),
        );
        stored.unwrap_or_default()["webhooks"][0].clone()
    }

    fn token(&mut self) -> Option<Token> {
        let (webhook, services) = (self.last_written(), std::slice::from_ref(&self.service.name));
        let is_plain = path_to(&webhook, self.options, services).is_some_and(|path| Token::split(path).0.is_none());
        self.issuer.as_mut()?.current(is_plain)
    }

    fn checks(&self) -> impl Iterator<Item = Check> + use<> {
        let is_cleanup = self.duty == Duty::Cleanup;
        Check::ALL
            .into_iter()
            .filter(move |check| matches!(check, Check::CleanupPolicy | Check::TtlLabel) == is_cleanup)
    }

    /// Brings every configuration in line with the policies, the ConfigMap and the certificates in `authority`. One
    /// that cannot be written holds up no other. With `review`, refused policies are tried again.
    pub(crate) async fn reconcile(
        &mut self,
        authority: &[u8],
        review: bool,
        registered: &watch::Sender<Registered>,
    ) -> Result<(), Error> {
        let (config, set, token) = (self.cluster.config(), self.cluster.policies().current(), self.token());
        let [labels, annotations] =
            [&config.webhook_labels, &config.webhook_annotations].map(|map| json::from_value(map).unwrap_or_default());
        let (options, service, token) = (self.options, self.service, token.as_ref());
        let endpoint = Endpoint {
            options,
            service: &service.name,
            authority,
            token,
            labels: &labels,
            annotations: &annotations,
        };
        if options.shadow {
            return self.shadow(&endpoint).await;
        }
        if !Arc::ptr_eq(&self.config, &config) {
            (self.config, self.refusals) = (config, Refusals::default());
        }
        let covered = if self.duty == Duty::Admission {
            self.cover(&set, &endpoint, review).await
        } else {
            Ok(())
        };
        let mut checked = Ok(());
        for check in self.checks() {
            let name = configuration_name(checks::subject(check), check.stage());
            let wanted = endpoint.configuration(&name, check.stage(), &checks::hooks(check, options, service));
            checked = checked.and(self.store.apply(check.stage(), wanted).await);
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
        let (token, none) = (self.token(), StrMap::new());
        let (options, service, token) = (self.options, &self.service.name, token.as_ref());
        let endpoint = Endpoint {
            options,
            service,
            authority,
            token,
            labels: &none,
            annotations: &none,
        };
        let mut names = Vec::new();
        if options.shadow {
            names.extend(Stage::ALL.map(|stage| (stage, shadow::configuration_name(stage))));
        } else {
            if self.duty == Duty::Admission {
                names.extend(Stage::ALL.map(|stage| (stage, resource_configuration(stage))));
            }
            names.extend(
                self.checks()
                    .map(|it| (it.stage(), configuration_name(checks::subject(it), it.stage()))),
            );
        }
        for (stage, name) in names {
            self.store.renew(stage, &name, &endpoint).await?;
        }
        Ok(())
    }

    /// The stored configurations are Kyverno's then, and ours are copies.
    async fn shadow(&mut self, endpoint: &Endpoint<'_>) -> Result<(), Error> {
        for stage in Stage::ALL {
            let original = self
                .store
                .get(stage, &resource_configuration(stage))
                .unwrap_or_default();
            let mut copy = shadow::configuration(stage, &original, |path| endpoint.client(path));
            // One of them keeps AKS from rewriting the webhooks' selectors.
            for (key, value) in endpoint.annotations {
                copy.set(&["metadata", "annotations", key], value);
            }
            self.store.apply(stage, copy).await?;
        }
        Ok(())
    }

    /// Writes the resource webhooks. If the API server refuses them, it finds the policies at fault and tries again.
    async fn cover(&mut self, set: &PolicySet, endpoint: &Endpoint<'_>, review: bool) -> Result<(), Error> {
        let (exclusions, served) = (Exclusions::of(&self.config), served(self.cluster));
        let planner = Planner {
            options: self.options,
            exclusions: &exclusions,
            served: &served,
        };
        if !self.options.auto_update_webhooks {
            for stage in Stage::ALL {
                let wanted = endpoint.configuration(&resource_configuration(stage), stage, &planner.catch_all(stage));
                self.store.offer(stage, wanted, endpoint).await?;
            }
            return Ok(());
        }
        let policies: Vec<_> = set
            .policies()
            .iter()
            .filter(|it| !self.delegated.contains(&it.id))
            .cloned()
            .collect();
        let trial = Trial {
            client: self.cluster.client().unthrottled(),
            planner: &planner,
            endpoint,
        };
        self.refusals.retain(&policies);
        if review {
            self.refusals.review(&trial).await;
        }
        match self.write_resources(&policies, &planner, endpoint).await {
            Err(error) if !error.is_conflict() && self.refusals.search(&policies, &trial).await? => {
                self.write_resources(&policies, &planner, endpoint).await
            }
            written => written,
        }
    }

    async fn write_resources(
        &mut self,
        policies: &[Arc<Policy>],
        planner: &Planner<'_>,
        endpoint: &Endpoint<'_>,
    ) -> Result<(), Error> {
        let mut written = Ok(());
        for stage in Stage::ALL {
            let hooks = planner.hooks(policies, &self.refusals, stage);
            let wanted = endpoint.configuration(&resource_configuration(stage), stage, &hooks);
            written = written.and(self.store.apply(stage, wanted).await);
        }
        written
    }
}
