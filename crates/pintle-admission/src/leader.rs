//! The leader's work: certificates, webhook configurations and status.
//!
//! Each pass compares the stored configurations with the desired ones, and writes those that differ. A new certificate
//! authority is published before anything is signed with it, and a webhook that cannot be written does not hold up a
//! renewal. This assumes that the caller holds the role's Lease.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use pintle_cluster::Cluster;
use pintle_cluster::backoff::Backoff;
use pintle_policy::Id;
use tokio::sync::watch;
use tokio::time::{Instant, interval, sleep};

use crate::callers::{Issuer, OutdatedPods};
use crate::certificates::{self, Certificates, RENEWAL_CHECK_PERIOD, Trust};
use crate::configurations::WebhookRole;
use crate::options::Options;
use crate::webhooks::{Reconciler, Registered, WebhookMirror};
use crate::{delegation, leftovers, status};

/// Short, since no policy takes effect until its webhook is registered.
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Certificates(#[from] certificates::Error),
    #[error("cannot register the webhooks: {0}")]
    Webhooks(#[from] pintle_cluster::Error),
}

/// Registers the webhooks of one role.
#[derive(Clone)]
pub struct Registrar {
    cluster: Cluster,
    options: Arc<Options>,
    role: WebhookRole,
    mirror: WebhookMirror,
    certificates: Arc<Certificates>,
    renews: bool,
    /// `None` if paths have no token.
    outdated_pods: Option<Arc<OutdatedPods>>,
}

impl Registrar {
    /// `cluster` has the role's own client. `renews` is false if the certificates are another role's.
    pub fn new(
        cluster: Cluster,
        options: Arc<Options>,
        role: WebhookRole,
        mirror: WebhookMirror,
        certificates: Arc<Certificates>,
        renews: bool,
    ) -> Self {
        let mut outdated_pods = None;
        if options.token_lifetime.is_some() {
            let client = cluster.client().unthrottled();
            outdated_pods = Some(Arc::new(OutdatedPods::watch(
                &client,
                &options.namespace,
                &certificates.service.name,
            )));
        }
        Self {
            cluster,
            options,
            role,
            mirror,
            certificates,
            renews,
            outdated_pods,
        }
    }

    /// Runs until it is dropped. Hold the role's Lease meanwhile.
    pub async fn lead(&self) {
        self.cluster.ready().await;
        let (sender, registered) = watch::channel(Registered::default());
        let (delegate, delegated) = watch::channel(BTreeSet::new());
        let admission = async {
            if self.role == WebhookRole::Admission && !self.options.shadow {
                tokio::join!(
                    status::reconcile_policies(&self.cluster, &self.options, registered),
                    status::reconcile_context_entries(&self.cluster),
                    delegation::run(&self.cluster, &self.options, delegate),
                    leftovers::clear(self.cluster.client()),
                );
            }
        };
        tokio::join!(self.register(sender, delegated), admission);
    }

    async fn register(&self, registered: watch::Sender<Registered>, mut delegated: watch::Receiver<BTreeSet<Id>>) {
        let issuer = match (&self.outdated_pods, self.options.token_lifetime) {
            (Some(pods), Some(lifetime)) => Some(Issuer::new(pods, lifetime)),
            _ => None,
        };
        let mut reconciler = Reconciler::start(
            &self.cluster,
            &self.options,
            &self.certificates.service,
            self.role,
            self.mirror.clone(),
            issuer,
        )
        .await;
        let mut policies = self.cluster.policies().subscribe();
        let mut config = self.cluster.subscribe_config();
        let mut discovery = self.cluster.discovery().subscribe();
        let mut secrets = self.certificates.subscribe();
        let mut trust = Trust::new(reconciler.published(), Instant::now());
        let mut resync = interval(RENEWAL_CHECK_PERIOD);
        let mut renew = true;
        let mut backoff = RETRY;
        loop {
            let reconciled = Arc::clone(&policies.borrow_and_update());
            reconciler.delegated.clone_from(&delegated.borrow_and_update());
            let result = self
                .reconcile(&mut reconciler, &mut trust, renew && self.renews, &registered)
                .await;
            self.cluster.metrics().reconciled("webhook-controller", result.is_ok());
            let failed = result
                .inspect_err(|error| tracing::warn!("{error}; trying again"))
                .is_err();
            renew &= failed;
            if !failed {
                backoff = RETRY;
            }
            // Exceptions do not bear on webhooks, and policies do not bear on the cleanup role's.
            let policies_changed =
                policies.wait_for(|set| self.role == WebhookRole::Admission && !set.shares_policies_with(&reconciled));
            tokio::select! {
                () = policies_changed.map(drop) => {}
                Ok(()) = delegated.changed() => {}
                _ = config.changed() => {}
                _ = discovery.changed() => {}
                _ = select_all(secrets.iter_mut().map(|secret| secret.changed().boxed())) => renew = true,
                () = reconciler.changed() => {}
                () = sleep(backoff.delay()), if failed => {}
                _ = resync.tick() => renew = true,
            }
        }
    }

    /// With `renew` it also looks at the certificates. A new authority is published before anything is signed with it.
    async fn reconcile(
        &self,
        reconciler: &mut Reconciler<'_>,
        trust: &mut Trust,
        renew: bool,
        registered: &watch::Sender<Registered>,
    ) -> Result<(), Error> {
        let renewal = if renew {
            self.certificates.renew_authority().await
        } else {
            Ok(())
        };
        let authority = self.certificates.authority().await;
        let serving = self.certificates.is_loaded();
        if renew && !serving {
            // Nothing is being served yet, and a webhook without a certificate would only refuse requests.
            self.certificates.renew_serving(&authority).await?;
        }
        let bundle = trust.bundle(&authority, &self.certificates.chain(), Instant::now());
        let written = if bundle.is_empty() {
            Ok(())
        } else {
            reconciler.reconcile(&bundle, renew, registered).await
        };
        if let Err(error) = &written {
            // Whatever is wrong with the webhooks, their certificates must not run out.
            reconciler.publish(&bundle).await.map_err(|_| error.clone())?;
        }
        if renew && serving {
            self.certificates.renew_serving(&authority).await?;
        }
        written?;
        Ok(renewal?)
    }
}
