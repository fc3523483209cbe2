//! Evaluating one object, and updating its report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::{Mutex, RwLock};
use pintle_cluster::Cluster;
use pintle_cluster::events::Source;
use pintle_cluster::metrics::Cause;
use pintle_engine::{Effect, Outcome, Request, Status, evaluate};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Entry, Phase, Reads};
use pintle_value::{Str, Value};
use tokio_util::sync::CancellationToken;

use super::index::ReportIndex;
use super::plan::ScanPlan;
use crate::Options;
use crate::queue::Queue;
use crate::report::Scope;
use crate::result::{self, Key, Results};
use crate::writer::{WRITE_TIMEOUT, Writer, count, queued_bytes};

/// The longest that one object's evaluation may take.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes of results that wait to be written; the scan pauses while they do.
const BACKLOG_BYTES: usize = 4 << 20;

/// What the tasks of one term as leader share.
pub(super) struct Scanner {
    pub(super) cluster: Cluster,
    pub(super) options: Options,
    pub(super) plan: RwLock<Arc<ScanPlan>>,
    pub(super) index: Mutex<ReportIndex>,
    writer: Writer,
    /// By the object's UID.
    queue: Arc<Queue<Str>>,
    term: CancellationToken,
}

/// What some rules said of an object.
pub(super) struct Scanned {
    scope: Scope,
    object: Value,
    outcomes: Vec<Outcome>,
    results: Results,
}

impl Scanner {
    pub(super) fn new(cluster: Cluster, options: Options, term: CancellationToken) -> Arc<Self> {
        let writer = Writer::new(cluster.client(), options.format, cluster.metrics());
        let index = Mutex::new(ReportIndex::new(&cluster.options().budget.required));
        Arc::new(Self {
            cluster,
            options,
            plan: RwLock::default(),
            index,
            writer,
            queue: Queue::new(BACKLOG_BYTES),
            term,
        })
    }

    /// `None` if the evaluation panicked, or the process is ending.
    pub(super) async fn evaluate(self: Arc<Self>, api: ApiType, rules: Arc<[Entry]>, object: Value) -> Option<Scanned> {
        let blocks = rules.iter().any(|entry| entry.reads.contains(Reads::OUTSIDE));
        let evaluate = move || self.evaluate_here(api, &rules, object);
        if blocks {
            return tokio::task::spawn_blocking(evaluate).await.ok();
        }
        // A page of objects is ready at once, and admission shares these threads.
        tokio::task::yield_now().await;
        Some(evaluate())
    }

    fn evaluate_here(&self, api: ApiType, rules: &[Entry], object: Value) -> Scanned {
        let scope = Scope::of(&api, &object);
        let world = self.cluster.world(TIMEOUT);
        let began = Instant::now();
        let mut results: Results = rules
            .iter()
            .map(|entry| (Key::of(&entry.policy, &entry.rule), Vec::new()))
            .collect();
        let mut outcomes = Vec::new();
        if !(self.options.scan_filters && world.config().filters(&api, &scope.namespace, &scope.name)) {
            let request = Request::existing(api, object.clone());
            // Each policy that may change the object sees it as it is stored, and not as another would have it.
            let together =
                |left: &Entry, right: &Entry| [left, right].iter().all(|it| it.rule.action.phase() == Phase::Validate);
            for rules in rules.chunk_by(|left, right| together(left, right) || Arc::ptr_eq(&left.policy, &right.policy))
            {
                outcomes.extend(
                    evaluate(rules, &request, &world)
                        .outcomes
                        .into_iter()
                        .map(|it| as_check(it, &object)),
                );
            }
            self.cluster
                .metrics()
                .outcomes(Cause::BackgroundScan, &request, &outcomes, began.elapsed());
        }
        for outcome in outcomes
            .iter()
            .filter(|outcome| self.options.statuses.contains(&outcome.reported()))
        {
            results
                .entry(Key::of(&outcome.policy, &outcome.rule))
                .or_default()
                .push(result::render(outcome));
        }
        Scanned {
            scope,
            object,
            outcomes,
            results,
        }
    }

    /// Queues a write if the report says something else, and emits events for what is new.
    /// Waits while the backlog is full.
    pub(super) async fn record(self: &Arc<Self>, scanned: Scanned) {
        let Scanned {
            scope,
            object,
            mut outcomes,
            results,
        } = scanned;
        // While a write is under way, the index may be out of date.
        let is_busy = self.queue.is_busy(&scope.uid);
        let differing = self.index.lock().differing(&scope.uid, &results);
        outcomes.retain(|outcome| !is_busy && differing.contains(&Key::of(&outcome.policy, &outcome.rule)));
        self.cluster.events().outcomes(Source::Scan, &object, &outcomes, false);
        if is_busy || !differing.is_empty() {
            self.write(scope, results).await;
        }
    }

    /// Removes the results of rules that are gone from every report.
    pub(super) async fn remove_stale_results(self: &Arc<Self>) {
        let plan = Arc::clone(&self.plan.read());
        self.index.lock().free_unused_keys();
        let stale = self.index.lock().stale(|key, scope| plan.is_stale(key, scope));
        for scope in stale {
            self.write(scope, Results::new()).await;
        }
    }

    async fn write(self: &Arc<Self>, scope: Scope, fresh: Results) {
        let scanner = Arc::clone(self);
        let uid = scope.uid.clone();
        let bytes = queued_bytes(&fresh);
        let job = self
            .term
            .clone()
            .run_until_cancelled_owned(async move { scanner.write_now(scope, fresh).await });
        self.queue.push(uid, bytes, job.map(drop).boxed()).await;
    }

    /// The same write removes the results of rules that are gone by the time that it is made.
    async fn write_now(&self, scope: Scope, mut results: Results) {
        let plan = Arc::clone(&self.plan.read());
        let expect_none = {
            let index = self.index.lock();
            results.retain(|key, _| !plan.is_stale(key, &scope));
            results.extend(index.removals(&scope.uid, |key, scope| plan.is_stale(key, scope)));
            if index.differing(&scope.uid, &results).is_empty() {
                return;
            }
            !index.has(&scope.uid)
        };
        match tokio::time::timeout(WRITE_TIMEOUT, self.writer.write(&scope, &results, expect_none)).await {
            Ok(Ok(Some(report))) => self.index.lock().insert(&report),
            Ok(Ok(None)) => drop(self.index.lock().remove(&scope.uid)),
            Ok(Err(_)) => {}
            Err(_) => self.writer.dropped("timeout", count(&results)),
        }
    }
}

/// In a scan, a mutation that would change the object is a failure.
fn as_check(mut outcome: Outcome, object: &Value) -> Outcome {
    let changes = matches!(&outcome.verdict.effect, Effect::Patched(patched) if patched != object);
    if changes && outcome.rule.action.phase() == Phase::Mutate {
        (outcome.verdict.status, outcome.verdict.message) = (Status::Fail, "mutation is not applied".into());
    }
    outcome
}
