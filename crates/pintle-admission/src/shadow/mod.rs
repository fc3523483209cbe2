//! Shadow mode: Pintle admits everything, and afterwards compares its verdict on each review with Kyverno's.
//!
//! Our webhooks are copies of Kyverno's, so both see the same requests under the same paths. Each review is then marked
//! as a dry run, which has no side effects in either engine, evaluated here, and sent to Kyverno's own webhook.

mod peer;
mod verdict;

use std::sync::Arc;

use peer::{Peer, TIMEOUT};
use pintle_cluster::Cluster;
use pintle_cluster::metrics::names;
use pintle_engine::{Request, ReviewError, Secrecy, world};
use tokio::sync::Semaphore;
use verdict::Verdict;

use crate::resources::{Resources, Reviewed};
use crate::webhooks::WebhookMirror;

/// Reviews that arrive while this many are being compared are counted as skipped.
const MAX_COMPARING: usize = 64;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("Pintle has no webhook with this path")]
    Path,
    #[error(transparent)]
    Peer(#[from] peer::Error),
    #[error("cannot read an answer: {0}")]
    Answer(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Review(#[from] ReviewError),
    #[error(transparent)]
    Cluster(#[from] world::Error),
}

pub(crate) struct Shadow {
    cluster: Cluster,
    resources: Arc<Resources>,
    peer: Peer,
    comparing: Arc<Semaphore>,
}

impl Shadow {
    pub(crate) fn start(cluster: Cluster, resources: Arc<Resources>, mirror: WebhookMirror) -> Arc<Self> {
        let peer = Peer::new(mirror);
        let comparing = Semaphore::new(MAX_COMPARING).into();
        Arc::new(Self {
            cluster,
            resources,
            peer,
            comparing,
        })
    }

    /// Returns at once.
    pub(crate) fn observe(self: &Arc<Self>, path: &str, request: &Request) {
        let Ok(permit) = self.comparing.clone().try_acquire_owned() else {
            return self.count("skipped");
        };
        let this = Arc::clone(self);
        let path = path.to_owned();
        let request = request.clone();
        tokio::spawn(async move {
            let _permit = permit;
            let kind = &request.api().kind;
            let namespace = request.namespace();
            let name = request.name();
            let object = format!("{kind}/{namespace}/{name}");
            match this.verdicts(&path, &request).await {
                Ok(([ours, theirs], _)) if ours.agrees_with(&theirs) => this.count("same"),
                Ok(([ours, theirs], secrecy)) => {
                    let [pintle, kyverno] =
                        [(&ours, &theirs), (&theirs, &ours)].map(|(it, other)| it.describe(other, &secrecy));
                    tracing::warn!(
                        object,
                        path,
                        user = request.username(),
                        pintle,
                        kyverno,
                        "the verdicts differ"
                    );
                    this.count("different");
                }
                Err(error) => {
                    tracing::warn!(object, path, "cannot compare the verdicts: {error}");
                    this.count("error");
                }
            }
        });
    }

    /// Our verdict and Kyverno's, and how to mask both: Kyverno's rules have read the same Secrets as ours.
    async fn verdicts(&self, path: &str, request: &Request) -> Result<([Verdict; 2], Secrecy), Error> {
        let mut review = request.review().clone();
        review.set(&["dryRun"], true);
        let dry_run = Request::from_review(review.clone())?;
        let selection = self.resources.select(path, &dry_run).await?.ok_or(Error::Path)?;
        let Reviewed {
            answer: ours, outcomes, ..
        } = self.resources.answer(&selection, dry_run, TIMEOUT).await?;
        let ours = ours
            .encode(request.uid())
            .map_err(|error| Error::Answer(error.into()))?;
        let theirs = self.peer.ask(selection.webhook_type, path, review).await?;
        let read = |answer: &[u8]| Verdict::read(answer, request.object()).map_err(Error::Answer);
        let secrecy = Secrecy::of_outcomes(&outcomes).union(&Secrecy::of_object(request.review()));
        Ok(([read(&ours)?, read(&theirs)?], secrecy))
    }

    fn count(&self, result: &'static str) {
        self.cluster
            .metrics()
            .add(&names::SHADOW_COMPARISONS, &[("result", result)], 1);
    }
}
