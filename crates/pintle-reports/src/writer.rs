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
use crate::report::{self, Scope, Write};
use crate::result::{Key, Results};

/// Calls in flight at once.
const CONCURRENCY: usize = 16;
/// How long results are kept while their report cannot be written.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_secs(300);
const RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(10));
/// About the size of the task that writes one report.
const JOB_BYTES: usize = 4 << 10;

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
            client: client.with_metadata_answers(),
            format,
            metrics: metrics.clone(),
            slots: Arc::new(Semaphore::new(CONCURRENCY)),
        }
    }

    /// Makes a call as soon as few enough others are in flight.
    pub(crate) async fn paced<T>(&self, call: impl Future<Output = T>) -> T {
        let _slot = self.slots.acquire().await;
        call.await
    }

    /// Tries until the results are in the report or are refused for good, and gives the report as it then is.
    /// `expect_none` saves a read when there is probably no report yet.
    pub(crate) async fn write(
        &self,
        scope: &Scope,
        results: &Results,
        mut expect_none: bool,
    ) -> Result<Option<Value>, Error> {
        let mut backoff = RETRY;
        loop {
            let attempt = self.attempt(scope, results, expect_none);
            expect_none = false;
            match self.paced(attempt).await {
                Err(error) if error.is_transient() || error.is_conflict() || error.is_already_exists() => {
                    tokio::time::sleep(backoff.delay_after(&error)).await;
                }
                // The namespace is going or gone, and its reports with it.
                Err(error) if error.is_not_found() || error.is_namespace_terminating() => {
                    return Err(error);
                }
                Err(error) => {
                    tracing::warn!(kind = %scope.kind, namespace = %scope.namespace, name = %scope.name, %error, "cannot write the report");
                    self.dropped("refused", count(results));
                    return Err(error);
                }
                written => return written,
            }
        }
    }

    pub(crate) fn dropped(&self, reason: &str, count: usize) {
        self.metrics.add(&DROPS, &[("reason", reason)], count as u64);
    }

    async fn attempt(&self, scope: &Scope, results: &Results, expect_none: bool) -> Result<Option<Value>, Error> {
        let api = self.format.api(!scope.namespace.is_empty());
        let namespace = &scope.namespace;
        let stored = if expect_none {
            None
        } else {
            self.client.get(&api, namespace, &scope.uid).await?
        };
        let (verb, written) = match report::revise(stored.as_ref(), scope, results, self.format, Timestamp::now()) {
            Write::Nothing => return Ok(stored),
            Write::Create(report) => {
                let answer = self.client.create(&api, &report).await?;
                ("create", Some(as_stored(report, &answer)))
            }
            Write::Replace(report) => {
                let answer = self.client.replace(&api, &report).await?;
                ("update", Some(as_stored(report, &answer)))
            }
            Write::Delete => {
                let deletion = Deletion {
                    resource_version: stored.map(|stored| stored.resource_version().into()),
                    ..Deletion::default()
                };
                self.client.delete(&api, namespace, &scope.uid, &deletion).await?;
                ("delete", None)
            }
        };
        self.metrics.add(&WRITES, &[("operation", verb)], 1);
        Ok(written)
    }
}

/// The report that was sent, with the metadata that the API server gave it. The answer holds nothing else.
fn as_stored(mut sent: Value, answer: &Value) -> Value {
    sent.set(&["metadata"], &answer["metadata"]);
    sent
}

pub(crate) fn count(results: &Results) -> usize {
    results.values().map(Vec::len).sum()
}

/// The memory that results take while they wait to be written.
pub(crate) fn queued_bytes(results: &Results) -> usize {
    let keys = results.len() * size_of::<(Key, Vec<Value>)>();
    let values: usize = results.values().flatten().map(Value::footprint).sum();
    JOB_BYTES + keys + values
}
