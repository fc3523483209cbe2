//! Results that no scan can reproduce, written by the replica that produced them.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use pintle_cluster::Cluster;
use pintle_cluster::budget::Pool;
use pintle_engine::{Effect, Outcome, Request, Status};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Entry, Phase};
use pintle_value::Str;
use tokio::time::Instant;

use crate::Options;
use crate::confirmation::Expected;
use crate::options::{covers, is_reportable};
use crate::queue::Queue;
use crate::report::Scope;
use crate::result::{self, Key, Results};
use crate::writer::{WRITE_TIMEOUT, Writer, count, queued_bytes};

const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Takes results without ever waiting. Those that find its queue or its memory full are counted and lost.
#[derive(Clone)]
pub struct Reporter {
    options: Arc<Options>,
    writer: Writer,
    /// By kind, namespace and name.
    queue: Arc<Queue<[Str; 3]>>,
    memory: Pool,
}

impl Reporter {
    /// `cluster` is the reports role's.
    pub fn new(cluster: &Cluster, options: Options) -> Self {
        Self {
            writer: Writer::new(cluster.client(), options.format, cluster.metrics()),
            queue: Queue::new(options.capacity),
            memory: cluster.options().budget.reports.clone(),
            options: Arc::new(options),
        }
    }

    /// Reports on a request that was allowed, once it is seen to have been stored. `evaluated` are the rules that were
    /// tried: one that no longer matches loses its earlier result.
    pub fn admitted(&self, request: &Request, evaluated: &[&Entry], outcomes: &[Outcome]) {
        if !self.options.admission || !has_report(request) {
            return;
        }
        let api = request.api();
        let operation = request.operation();
        let mut results = Results::new();
        for entry in evaluated {
            let Entry { policy, rule, .. } = entry;
            let is_scanned = self.options.scans(policy, rule) && covers(entry, api, Operation::Create);
            if is_scanned || !self.options.reports(policy, rule) {
                continue;
            }
            if operation == Operation::Update && rule.action.enforcement().is_some() && covers(entry, api, operation) {
                results.entry(Key::of(policy, rule)).or_default();
            }
            self.collect(
                outcomes.iter().filter(|outcome| Arc::ptr_eq(&outcome.rule, rule)),
                &mut results,
            );
        }
        self.submit(request, results, Expected::of(request, self.writer.client.now()));
    }

    /// Reports background work under its trigger, and a MutatingPolicy's also under each target.
    pub fn processed(&self, request: &Request, outcomes: &[Outcome]) {
        // A policy without named rules has one result for an object. If a scan writes that result, we must not.
        let is_scanned = |Outcome { policy, .. }: &Outcome| {
            !policy.id.kind.has_named_rules() && policy.rules.iter().any(|rule| self.options.scans(policy, rule))
        };
        let reported = outcomes
            .iter()
            .filter(|it| self.options.reports(&it.policy, &it.rule) && !is_scanned(it));
        for outcome in reported
            .clone()
            .filter(|outcome| !outcome.policy.id.kind.has_named_rules())
        {
            if let Effect::Target(target) = &outcome.verdict.effect
                && target.before.uid() != request.object().uid()
            {
                let stored = Request::existing(target.api.with_subresource(""), target.before.clone());
                self.report_stored(&stored, [outcome].into_iter());
            }
        }
        self.report_stored(request, reported);
    }

    fn report_stored<'a>(&self, request: &Request, outcomes: impl Iterator<Item = &'a Outcome>) {
        if has_report(request) {
            let mut results = Results::new();
            self.collect(outcomes, &mut results);
            self.submit(request, results, Expected::AlreadyStored);
        }
    }

    /// Waits until what is queued has been written, but only briefly: some of it is about writes that were never stored.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(FLUSH_TIME, self.queue.drained()).await;
    }

    fn collect<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome>, results: &mut Results) {
        for outcome in outcomes {
            // A mutation or generation that has nothing left to change must not erase its earlier `pass`.
            let changed_nothing = outcome.status() == Status::Skip
                && outcome.verdict.exceptions.is_empty()
                && !matches!(outcome.rule.action.phase(), Phase::Validate | Phase::VerifyImages);
            if changed_nothing {
                continue;
            }
            let of_rule = results.entry(Key::of(&outcome.policy, &outcome.rule)).or_default();
            if self.options.statuses.contains(&outcome.reported()) {
                of_rule.push(result::render(outcome));
            }
        }
    }

    fn submit(&self, request: &Request, results: Results, expected: Expected) {
        if !results.is_empty() {
            let scope = Scope {
                namespace: request.namespace().into(),
                ..Scope::of(request.api(), request.object())
            };
            self.enqueue(request.api().clone(), scope, results, expected);
        }
    }

    fn enqueue(&self, api: ApiType, scope: Scope, results: Results, expected: Expected) {
        let count = count(&results);
        let Some(memory) = self.memory.reserve(queued_bytes(&results)) else {
            return self.writer.dropped("queue_full", count);
        };
        let key = [&scope.kind, &scope.namespace, &scope.name].map(Str::clone);
        let writer = self.writer.clone();
        let submitted = Instant::now();
        let job = async move {
            let write = async {
                let scope = expected.confirm(&writer, &api, scope, submitted).await?;
                writer.write(&scope, &results, false).await.ok()
            };
            if tokio::time::timeout_at(submitted + WRITE_TIMEOUT, write).await.is_err() {
                writer.dropped("timeout", count);
            }
            drop(memory);
        };
        if !self.queue.offer(key, count, job.boxed()) {
            self.writer.dropped("queue_full", count);
        }
    }
}

/// An object that is created with `generateName` has no name during mutation. Nothing in that request tells it apart
/// from the other objects of its template, so the request is not reported.
fn has_report(request: &Request) -> bool {
    matches!(request.operation(), Operation::Create | Operation::Update)
        && !request.is_dry_run()
        && is_reportable(request.api())
        && !request.object().name().is_empty()
}

#[cfg(test)]
mod tests {
    use futures::future::BoxFuture;
    use jiff::Timestamp;
    use pintle_cluster::client::{Call, Changes, Transport};
    use pintle_cluster::{Client, Error, Metrics, types};
    use pintle_value::{Value, json};

    use super::*;

    struct Unresponsive;

    impl Transport for Unresponsive {
        fn send<'a>(&'a self, _: &'a Call) -> BoxFuture<'a, Result<Value, Error>> {
            std::future::pending().boxed()
        }

        fn watch<'a>(&'a self, _: &'a Call) -> BoxFuture<'a, Result<Changes, Error>> {
            std::future::pending().boxed()
        }

        fn now(&self) -> Timestamp {
            Timestamp::UNIX_EPOCH
        }
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_results_are_bounded_in_bytes() {
        let metrics = Metrics::default();
        let mut options = pintle_cluster::Options {
            metrics: metrics.clone(),
            ..Default::default()
        };
        let memory = Pool::new(350_000);
        options.budget.reports = memory.clone();
        let cluster = Cluster::detached(Client::over(Arc::new(Unresponsive)), options);
        let reporter = Reporter::new(&cluster, Options::default());
        for number in 0..10 {
            let pod = json!({"metadata": {"namespace": "shop", "name": number.to_string(), "uid": "1"}});
            let results = result::stored(&json!({"results": [{"message": "x".repeat(100_000)}]}));
            reporter.enqueue(
                types::pods(),
                Scope::of(&types::pods(), &pod),
                results,
                Expected::AlreadyStored,
            );
        }
        assert!(metrics.render().contains("reason=\"queue_full\"} 7\n"));
        reporter.queue.drained().await;
        assert!(metrics.render().contains("reason=\"timeout\"} 3\n"));
        assert!(memory.reserve(350_000).is_some());
    }
}
