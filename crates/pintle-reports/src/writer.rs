//! Writing results into the stored report.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_cluster::backoff::Backoff;
use pintle_cluster::client::Deletion;
use pintle_cluster::metrics::{Metric, Metrics};
use pintle_cluster::{Client, Error};
use pintle_value::Value;
use tokio::sync::Semaphore;

use crate::Format;
use crate::report::{self, Subject, Write};
use crate::result::Results;

/// Calls in flight at once.
const CONCURRENCY: usize = 16;
/// How long results are kept while their report cannot be written.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);
const RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(10));

static WRITES: Metric = Metric::counter("kyverno_report_writes_total", "Reports created, replaced or deleted.");
static DROPS: Metric = Metric::counter(
    "kyverno_report_results_dropped_total",
    "Results that did not reach a report.",
);

#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) client: Client,
    pub(crate) format: Format,
    metrics: Metrics,
    slots: Arc<Semaphore>,
}

impl Writer {
    pub(crate) fn new(client: &Client, format: Format, metrics: &Metrics) -> Self {
        Self {
            client: client.clone(),
            format,
            metrics: metrics.clone(),
            slots: Arc::new(Semaphore::new(CONCURRENCY)),
        }
    }

    /// Makes a call when its turn has come.
    pub(crate) async fn paced<T>(&self, call: impl Future<Output = T>) -> T {
        let _slot = self.slots.acquire().await;
        call.await
    }

    /// Tries until the results are in the report or are refused for good, and gives the report as it then is.
    /// `expect_none` saves a read when there is probably no report yet.
    pub(crate) async fn write(
        &self,
        subject: &Subject,
        results: &Results,
        mut expect_none: bool,
    ) -> Result<Option<Value>, Error> {
        let mut backoff = RETRY;
        loop {
            match self
                .paced(self.attempt(subject, results, std::mem::take(&mut expect_none)))
                .await
            {
                Err(error) if error.is_transient() || error.is_conflict() || error.is_already_exists() => {
                    tokio::time::sleep(backoff.delay_after(&error)).await;
                }
                // The namespace is going or gone, and its reports with it.
                Err(error) if error.is_not_found() || error.is_namespace_terminating() => {
                    return Err(error);
                }
                Err(error) => {
                    tracing::warn!(kind = %subject.kind, namespace = %subject.namespace, name = %subject.name, %error, "cannot write the report");
                    self.dropped("refused", results);
                    return Err(error);
                }
                written => return written,
            }
        }
    }

    pub(crate) fn dropped(&self, reason: &str, results: &Results) {
        self.metrics.add(&DROPS, &[("reason", reason)], weight(results) as u64);
    }

    async fn attempt(&self, subject: &Subject, results: &Results, expect_none: bool) -> Result<Option<Value>, Error> {
        let (api, namespace) = (self.format.api(!subject.namespace.is_empty()), &subject.namespace);
        let stored = if expect_none {
            None
        } else {
            self.client.get(&api, namespace, &subject.uid).await?
        };
        let (verb, written) = match report::revise(stored.as_ref(), subject, results, self.format, Timestamp::now()) {
            Write::Nothing => return Ok(stored),
            Write::Create(report) => ("create", Some(self.client.create(&api, &report).await?)),
            Write::Replace(report) => ("update", Some(self.client.replace(&api, &report).await?)),
            Write::Delete => {
                let resource_version = stored.map(|stored| stored.resource_version().into());
                self.client
                    .delete(
                        &api,
                        namespace,
                        &subject.uid,
                        &Deletion {
                            resource_version,
                            ..Deletion::default()
                        },
                    )
                    .await?;
                ("delete", None)
            }
        };
        self.metrics.add(&WRITES, &[("operation", verb)], 1);
        Ok(written)
    }
}

/// What results count for in a queue.
pub(crate) fn weight(results: &Results) -> usize {
    results.values().map(Vec::len).sum()
}
