//! The leader's work: keeping reports up to date as objects, policies, exceptions and namespaces change.
//!
//! 1. The stored reports are listed and watched, into an [index](index::ReportIndex). Nothing is scanned before that
//!    list has ended, so an unchanged report is never written again.
//! 2. The policies give a [`ScanPlan`]: which rules run on which types. Each type has a [`Worker`].
//! 3. A worker evaluates objects, and the [`Scanner`] queues a write for each report that says something else.
//! 4. After each new plan, and periodically, the results of rules that are gone are removed.

mod index;
mod leftovers;
mod plan;
mod scanner;
mod worker;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use pintle_cluster::SerializedObject;
use pintle_cluster::watch::{Event, watch};
use pintle_cluster::{Cluster, Query};
use pintle_policy::Reads;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use plan::ScanPlan;
use scanner::Scanner;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, MissedTickBehavior, timeout};
use tokio_util::sync::CancellationToken;
use worker::Worker;

use crate::Options;
use crate::report::{self, Scope};

/// Changes are handled together, once none has come for this long.
const QUIET_PERIOD: Duration = Duration::from_millis(300);
/// The longest that a change waits for the changes that follow it.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How often results whose rules are gone are looked for, besides after each change of policies.
const STALE_CHECK_PERIOD: Duration = Duration::from_secs(30);

/// Scans until `term` is cancelled. `cluster` is the reports role's.
pub async fn run(cluster: Cluster, options: Options, term: CancellationToken) {
    let scanner = Scanner::new(cluster, options, term.clone());
    let (scan_events, inbox) = mpsc::channel(256);
    let replanned = Notify::new();
    let work = async {
        let report_watches = [true, false].map(|namespaced| watch_reports(&scanner, namespaced, scan_events.clone()));
        tokio::join!(
            futures::future::join_all(report_watches),
            coordinate(&scanner, inbox, &replanned),
            remove_stale_results(&scanner, &replanned),
            leftovers::clear(scanner.cluster.client())
        )
    };
    term.run_until_cancelled(work).await;
}

enum ScanEvent {
    /// The stored namespaced reports, or the cluster-scoped ones, have been listed.
    Listed {
        namespaced: bool,
    },
    ReportDeleted(Scope),
}

async fn watch_reports(scanner: &Scanner, namespaced: bool, scan_events: mpsc::Sender<ScanEvent>) {
    let api = scanner.options.format.api(namespaced);
    let mut events = watch(
        scanner.cluster.client(),
        &api,
        "",
        Query::labelled(report::MANAGED_BY_SELECTOR),
    );
    let mut relisted = false;
    while let Some(event) = events.next().await {
        let mut gone = Vec::new();
        match event {
            Event::Applied(report) => scanner.index.lock().insert_watched(&report),
            Event::Deleted(report) => gone.push(Str::from(report.name())),
            Event::Synced => {
                relisted = true;
                let _ = scan_events.send(ScanEvent::Listed { namespaced }).await;
            }
            Event::Current(version) if std::mem::take(&mut relisted) => {
                gone = scanner.index.lock().never_watched(namespaced, version);
            }
            Event::Current(_) | Event::Lagging => {}
            Event::Failed(error) => tracing::warn!(%api, %error, "cannot watch reports; trying again"),
        }
        for uid in gone {
            let scope = scanner.index.lock().remove(&uid);
            if let Some(scope) = scope {
                let _ = scan_events.send(ScanEvent::ReportDeleted(scope)).await;
            }
        }
    }
}

/// Starts and stops the scan of each type, and tells each what to look at again.
async fn coordinate(scanner: &Arc<Scanner>, mut inbox: mpsc::Receiver<ScanEvent>, replanned: &Notify) {
    let mut listed = HashSet::new();
    while listed.len() < 2 {
        if let Some(ScanEvent::Listed { namespaced }) = inbox.recv().await {
            listed.insert(namespaced);
        }
    }
    let cluster = &scanner.cluster;
    cluster.ready().await;
    let mut policies = cluster.policies().subscribe();
    let mut served = cluster.discovery().subscribe();
    let mut namespace_changes = cluster.namespaces().subscribe();
    let mut config = cluster.subscribe_config();
    let period = scanner.options.scan_interval.max(Duration::from_secs(1));
    let mut periodic = tokio::time::interval_at(Instant::now() + period, period);
    periodic.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut coordinator = Coordinator {
        scanner,
        replanned,
        workers: BTreeMap::new(),
        namespaces: HashMap::new(),
    };
    coordinator.replan();
    loop {
        tokio::select! {
            Ok(()) = policies.changed() => {
                debounce(&mut policies).await;
                coordinator.replan();
            }
            Ok(()) = served.changed() => {
                debounce(&mut policies).await;
                coordinator.replan();
            }
            Ok(()) = namespace_changes.changed() => {
                debounce(&mut namespace_changes).await;
                coordinator.rescan_changed_namespaces();
            }
            Ok(()) = config.changed(), if scanner.options.scan_filters => coordinator.rescan(),
            _ = periodic.tick() => coordinator.rescan(),
            Some(ScanEvent::ReportDeleted(scope)) = inbox.recv() => coordinator.restore_report(&scope),
        }
    }
}

/// Waits for the end of a burst of changes.
async fn debounce<T>(changes: &mut tokio::sync::watch::Receiver<T>) {
    let latest = Instant::now() + LONGEST_WAIT;
    while Instant::now() < latest {
        let Ok(Ok(())) = timeout(QUIET_PERIOD, changes.changed()).await else {
            return;
        };
    }
}

async fn remove_stale_results(scanner: &Arc<Scanner>, replanned: &Notify) {
    // Before the first plan, every result would look stale.
    replanned.notified().await;
    loop {
        scanner.remove_stale_results().await;
        let _ = timeout(STALE_CHECK_PERIOD, replanned.notified()).await;
    }
}

/// Turns changes into requests to the workers.
struct Coordinator<'a> {
    scanner: &'a Arc<Scanner>,
    replanned: &'a Notify,
    workers: BTreeMap<ApiType, Worker>,
    /// Each namespace as last seen, kept only while some rule reads namespaces.
    namespaces: HashMap<Str, SerializedObject>,
}

impl Coordinator<'_> {
    fn replan(&mut self) {
        let Scanner { cluster, options, .. } = &**self.scanner;
        let plan = Arc::new(ScanPlan::new(
            &cluster.policies().current(),
            &cluster.discovery().served(),
            options,
        ));
        *self.scanner.plan.write() = Arc::clone(&plan);
        self.rescan_changed_namespaces();
        self.workers.retain(|api, _| plan.types.contains_key(api));
        for (api, rules) in &plan.types {
            if let Some(worker) = self.workers.get(api) {
                worker.request(|pending| pending.rules = Some(Arc::clone(rules)));
            } else {
                let worker = Worker::start(self.scanner, api, rules);
                self.workers.insert(api.clone(), worker);
            }
        }
        self.replanned.notify_one();
    }

    fn rescan_changed_namespaces(&mut self) {
        let before = std::mem::take(&mut self.namespaces);
        let plan = Arc::clone(&self.scanner.plan.read());
        let mut rules = plan.types.values().flat_map(|rules| rules.iter());
        if rules.any(|entry| entry.reads.contains(Reads::NAMESPACE)) {
            self.namespaces.extend(self.scanner.cluster.namespaces().named());
        }
        let labels_and_annotations = |serialized: &SerializedObject| {
            let namespace = serialized.unpack();
            [namespace.labels(), namespace.annotations()].map(Value::clone)
        };
        let changed = self.namespaces.iter().filter(|(name, now)| {
            before
                .get(*name)
                .is_some_and(|before| before != *now && labels_and_annotations(before) != labels_and_annotations(now))
        });
        for (name, _) in changed {
            for worker in self.workers.values() {
                worker.request(|pending| pending.namespaces.extend([name.clone()]));
            }
        }
    }

    fn rescan(&self) {
        for worker in self.workers.values() {
            worker.request(|pending| pending.full_pass = true);
        }
    }

    fn restore_report(&self, scope: &Scope) {
        for (_, worker) in self.workers.iter().filter(|(api, _)| scope.is(api)) {
            worker.request(|pending| pending.objects.extend([(scope.namespace.clone(), scope.name.clone())]));
        }
    }
}
