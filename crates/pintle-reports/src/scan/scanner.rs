//! Evaluating one object, and bringing its report into line.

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

use super::ledger::Ledger;
use super::plan::Plan;
use crate::Options;
use crate::queue::Queue;
use crate::report::Subject;
use crate::result::{self, Key, Results};
use crate::writer::{PATIENCE, Writer, weight};

/// The longest that one object's evaluation may take.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The most results that wait to be written; the scan pauses while they do.
const BACKLOG: usize = 2000;

/// What the tasks of one term as leader share.
pub(super) struct Scanner {
    pub(super) cluster: Cluster,
    pub(super) options: Options,
    pub(super) plan: RwLock<Arc<Plan>>,
    pub(super) ledger: Mutex<Ledger>,
    writer: Writer,
    /// By the subject's UID.
    queue: Arc<Queue<Str>>,
    term: CancellationToken,
}

/// What some rules said of an object.
pub(super) struct Scanned {
    subject: Subject,
    object: Value,
    outcomes: Vec<Outcome>,
    results: Results,
}

impl Scanner {
    pub(super) fn new(cluster: Cluster, options: Options, term: CancellationToken) -> Arc<Self> {
        let writer = Writer::new(cluster.client(), options.format, cluster.metrics());
        let (plan, ledger) = Default::default();
        Arc::new(Self {
            cluster,
            options,
            plan,
            ledger,
            writer,
            queue: Queue::new(BACKLOG),
            term,
        })
    }

    /// `None` if the evaluation was cut short by the end of the process.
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
        let (subject, world, began) = (Subject::of(&api, &object), self.cluster.world(TIMEOUT), Instant::now());
        let mut results: Results = rules
            .iter()
            .map(|entry| (Key::of(&entry.policy, &entry.rule), Vec::new()))
            .collect();
        let mut outcomes = Vec::new();
        if !(self.options.scan_filters && world.config().filters(&api, &subject.namespace, &subject.name)) {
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
            subject,
            object,
            outcomes,
            results,
        }
    }

    /// Queues a write if the report says something else, and tells of what is new. Waits while the backlog is full.
    pub(super) async fn record(
        self: &Arc<Self>,
        Scanned {
            subject,
            object,
            mut outcomes,
            results,
        }: Scanned,
    ) {
        // While a write is under way, the ledger is not the last word.
        let is_busy = self.queue.is_busy(&subject.uid);
        let differing = self.ledger.lock().differing(&subject.uid, &results);
        outcomes.retain(|outcome| !is_busy && differing.contains(&Key::of(&outcome.policy, &outcome.rule)));
        self.cluster.events().outcomes(Source::Scan, &object, &outcomes, false);
        if is_busy || !differing.is_empty() {
            self.write(subject, results).await;
        }
    }

    /// Removes the results of rules that are gone from every report.
    pub(super) async fn sweep(self: &Arc<Self>) {
        let plan = Arc::clone(&self.plan.read());
        let stale = self.ledger.lock().stale(|key, subject| plan.is_stale(key, subject));
        for subject in stale {
            self.write(subject, Results::new()).await;
        }
    }

    async fn write(self: &Arc<Self>, subject: Subject, fresh: Results) {
        let (scanner, uid, weight) = (Arc::clone(self), subject.uid.clone(), weight(&fresh));
        let job = self
            .term
            .clone()
            .run_until_cancelled_owned(async move { scanner.write_now(subject, fresh).await });
        self.queue.push(uid, weight, job.map(drop).boxed()).await;
    }

    /// Stale results go in the same write, as judged when it is made.
    async fn write_now(&self, subject: Subject, mut results: Results) {
        let plan = Arc::clone(&self.plan.read());
        let expect_none = {
            let ledger = self.ledger.lock();
            results.retain(|key, _| !plan.is_stale(key, &subject));
            results.extend(ledger.removals(&subject.uid, |key, subject| plan.is_stale(key, subject)));
            if ledger.differing(&subject.uid, &results).is_empty() {
                return;
            }
            !ledger.has(&subject.uid)
        };
        match tokio::time::timeout(PATIENCE, self.writer.write(&subject, &results, expect_none)).await {
            Ok(Ok(Some(report))) => self.ledger.lock().note(&report),
            Ok(Ok(None)) => drop(self.ledger.lock().forget(&subject.uid)),
            Ok(Err(_)) => {}
            Err(_) => self.writer.dropped("timeout", &results),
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
