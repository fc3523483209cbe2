//! What one replica does for all: certificates, webhook configurations and status.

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

use crate::certificates::Trust;
use crate::route::Stage;
use crate::webhooks::{Keeper, Registered};
use crate::{Certificates, Options, certificates, delegation, leftovers, status};

/// Nothing is left to chance for longer than this, such as a certificate growing old.
pub(crate) const RESYNC_PERIOD: Duration = Duration::from_secs(60);
/// Short, since no policy takes effect until its webhook is registered.
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));

/// The two roles that have webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    Admission,
    Cleanup,
}

impl Duty {
    pub(crate) fn stages(self) -> &'static [Stage] {
        if self == Self::Admission {
            &Stage::ALL
        } else {
            &[Stage::Validate]
        }
    }
}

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
    /// With the role's own client.
    pub cluster: Cluster,
    pub options: Arc<Options>,
    pub duty: Duty,
    pub certificates: Arc<Certificates>,
    /// False if the certificates are another role's.
    pub renews: bool,
}

impl Registrar {
    /// Runs until it is dropped. Hold the role's Lease meanwhile.
    pub async fn lead(&self) {
        self.cluster.ready().await;
        let (sender, registered) = watch::channel(Registered::default());
        let (delegate, delegated) = watch::channel(BTreeSet::new());
        let admission = async {
            if self.duty == Duty::Admission && !self.options.shadow {
                tokio::join!(
                    status::keep_policies(&self.cluster, &self.options, registered),
                    status::keep_context_entries(&self.cluster),
                    delegation::keep(&self.cluster, &self.options, delegate),
                    leftovers::clear(self.cluster.client()),
                );
            }
        };
        tokio::join!(self.register(sender, delegated), admission);
    }

    async fn register(&self, registered: watch::Sender<Registered>, mut delegated: watch::Receiver<BTreeSet<Id>>) {
        let mut keeper = Keeper::start(&self.cluster, &self.options, &self.certificates.service, self.duty).await;
        let (mut policies, mut config) = (self.cluster.policies().subscribe(), self.cluster.subscribe_config());
        let (mut discovery, mut secrets) = (self.cluster.discovery().subscribe(), self.certificates.subscribe());
        let mut trust = Trust::new(keeper.published(), Instant::now());
        let (mut resync, mut renew) = (interval(RESYNC_PERIOD), true);
        let mut backoff = RETRY;
        loop {
            keeper.delegated.clone_from(&delegated.borrow_and_update());
            let result = self
                .reconcile(&mut keeper, &mut trust, renew && self.renews, &registered)
                .await;
            self.cluster.metrics().reconciled("webhook-controller", result.is_ok());
            let failed = result
                .inspect_err(|error| tracing::warn!("{error}; trying again"))
                .is_err();
            renew &= failed;
            if !failed {
                backoff = RETRY;
            }
            tokio::select! {
                _ = policies.changed() => {}
                Ok(()) = delegated.changed() => {}
                _ = config.changed() => {}
                _ = discovery.changed() => {}
                _ = select_all(secrets.iter_mut().map(|secret| secret.changed().boxed())) => renew = true,
                () = keeper.changed() => {}
                () = sleep(backoff.delay()), if failed => {}
                _ = resync.tick() => renew = true,
            }
        }
    }

    /// With `renew` it also looks at the certificates. A new authority is published before anything is signed with it.
    async fn reconcile(
        &self,
        keeper: &mut Keeper<'_>,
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
            keeper.reconcile(&bundle, renew, registered).await
        };
        if let Err(error) = &written {
            // Whatever is wrong with the webhooks, their certificates must not run out.
            keeper.publish(&bundle).await.map_err(|_| error.clone())?;
        }
        if renew && serving {
            self.certificates.renew_serving(&authority).await?;
        }
        written?;
        Ok(renewal?)
    }
}
