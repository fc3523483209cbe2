//! Shadow mode: Pintle admits everything, and afterwards compares its verdict on each review with Kyverno's.
//!
//! Our webhooks are copies of Kyverno's, so both see the same requests under the same paths. Each review is then marked
//! as a dry run, which has no side effects in either engine, evaluated here, and sent to Kyverno's own webhook.

mod peer;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use peer::Peer;
use pintle_cluster::Cluster;
use pintle_cluster::metrics::names;
use pintle_engine::{Request, ReviewError, Secrecy, world};
use pintle_value::{Value, json};
use tokio::sync::Semaphore;
use verdict::Verdict;

use crate::resources::Resources;
use crate::route::Stage;
use crate::webhooks::{MANAGED_BY, Owner};

/// Reviews that arrive while this many are being compared are counted as skipped.
const MAX_COMPARING: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that the API server waits for a shadow that is down or stuck.
const WEBHOOK_TIMEOUT_SECONDS: i64 = 1;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("Kyverno has no webhook with this path")]
    Path,
    #[error("cannot ask Kyverno: {0}")]
    Call(#[from] reqwest::Error),
    #[error("cannot read an answer: {0}")]
    Answer(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Review(#[from] ReviewError),
    #[error(transparent)]
    Cluster(#[from] world::Error),
}

/// Mutating configurations run in the order of their names, and ours must see an object before Kyverno changes it.
pub(crate) fn configuration_name(stage: Stage) -> String {
    format!("a-pintle-shadow-{}", stage.verb())
}

/// Our copy of one of Kyverno's resource configurations, which may be null. Its webhooks lead to `client(path)`.
pub(crate) fn configuration(stage: Stage, original: &Value, client: impl Fn(&str) -> Value) -> Value {
    let webhooks = original["webhooks"].items().iter().map(|original| {
        let mut webhook = original.clone();
        webhook.set(&["name"], format!("shadow.{}", original["name"].text()));
        webhook.set(&["clientConfig"], client(&peer::path(original)));
        webhook.set(&["failurePolicy"], "Ignore");
        webhook.set(&["timeoutSeconds"], WEBHOOK_TIMEOUT_SECONDS);
        if stage == Stage::Mutate {
            webhook.set(&["reinvocationPolicy"], "Never");
        }
        webhook
    });
    let metadata = json!({"name": configuration_name(stage)});
    let mut copy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": stage.configuration_kind(), "metadata": metadata});
    copy.set(&["metadata", "labels", MANAGED_BY], Owner::Shadow.label());
    copy.set(&["webhooks"], Value::array(webhooks));
    copy
}

pub(crate) struct Shadow {
    cluster: Cluster,
    resources: Arc<Resources>,
    peer: Peer,
    comparing: Arc<Semaphore>,
}

impl Shadow {
    pub(crate) fn start(cluster: Cluster, resources: Arc<Resources>) -> Arc<Self> {
        let (peer, comparing) = (Peer::start(cluster.client()), Semaphore::new(MAX_COMPARING).into());
        Arc::new(Self {
            cluster,
            resources,
            peer,
            comparing,
        })
    }

    /// Returns at once.
    pub(crate) fn observe(self: &Arc<Self>, path: &str, request: &Request) {
        let Ok(place) = self.comparing.clone().try_acquire_owned() else {
            return self.count("skipped");
        };
        let (this, path, request) = (Arc::clone(self), path.to_owned(), request.clone());
        tokio::spawn(async move {
            let _place = place;
            let (kind, namespace, name) = (&request.api().kind, request.namespace(), request.name());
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

    /// Ours and Kyverno's, whose rules have read what ours have.
    async fn verdicts(&self, path: &str, request: &Request) -> Result<([Verdict; 2], Secrecy), Error> {
        let mut review = request.review().clone();
        review.set(&["dryRun"], true);
        let rehearsal = Request::from_review(review.clone())?;
        let selection = self.resources.select(path, &rehearsal).await?.ok_or(Error::Path)?;
        let (ours, outcomes) = self.resources.answer(&selection, rehearsal, TIMEOUT).await?;
        let ours = ours
            .encode(request.uid())
            .map_err(|error| Error::Answer(error.into()))?;
        let theirs = self.peer.ask(selection.stage, path, review).await?;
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
