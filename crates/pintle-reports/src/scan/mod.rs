//! The leader's work: keeping reports true as objects, policies, exceptions and namespaces change.

mod kind;
mod ledger;
mod leftovers;
mod plan;
mod scanner;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kind::Kind;
use pintle_cluster::Packed;
use pintle_cluster::watch::{Event, watch};
use pintle_cluster::{Cluster, Query};
use pintle_policy::Reads;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use plan::Plan;
use scanner::Scanner;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, MissedTickBehavior, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Options;
use crate::report::{self, Subject};

/// Changes to policies are taken together until none has come for this long,
const QUIET: Duration = Duration::from_millis(300);
/// or until the first has waited for this long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// How often results whose rules are gone are looked for, besides after each change of policies.
const SWEEP_PERIOD: Duration = Duration::from_secs(30);

/// Scans until `term` is cancelled. `cluster` is the reports role's.
pub async fn run(cluster: Cluster, options: Options, term: CancellationToken) {
    let scanner = Scanner::new(cluster, options, term.clone());
    let (notices, inbox) = mpsc::channel(256);
    let replanned = Notify::new();
    let work = async {
        let ledgers = [true, false].map(|namespaced| keep_ledger(&scanner, namespaced, notices.clone()));
        tokio::join!(
            futures::future::join_all(ledgers),
            direct(&scanner, inbox, &replanned),
            sweep(&scanner, &replanned),
            leftovers::clear(scanner.cluster.client())
        )
    };
    term.run_until_cancelled(work).await;
}

enum Notice {
    /// The stored reports of one scope have been read.
    Listed {
        namespaced: bool,
    },
    ReportDeleted(Subject),
}

async fn keep_ledger(scanner: &Scanner, namespaced: bool, notices: mpsc::Sender<Notice>) {
    let api = scanner.options.format.api(namespaced);
    let mut events = watch(scanner.cluster.client(), &api, "", Query::labelled(report::OURS));
    let mut relisted = false;
    while let Some(event) = events.next().await {
        let mut gone = Vec::new();
        match event {
            Event::Applied(report) => scanner.ledger.lock().note_watched(&report),
            Event::Deleted(report) => gone.push(Str::from(report.name())),
            Event::Synced => {
                relisted = true;
                let _ = notices.send(Notice::Listed { namespaced }).await;
            }
            Event::Current(version) if std::mem::take(&mut relisted) => {
                gone = scanner.ledger.lock().never_watched(namespaced, version);
            }
            Event::Current(_) | Event::Lagging => {}
            Event::Failed(error) => tracing::warn!(%api, %error, "cannot watch reports; trying again"),
        }
        for uid in gone {
            let subject = scanner.ledger.lock().forget(&uid);
            if let Some(subject) = subject {
                let _ = notices.send(Notice::ReportDeleted(subject)).await;
            }
        }
    }
}

/// Starts and stops the scan of each type, and tells each what to look at again.
async fn direct(scanner: &Arc<Scanner>, mut inbox: mpsc::Receiver<Notice>, replanned: &Notify) {
    let mut listed = HashSet::new();
    while listed.len() < 2 {
        if let Some(Notice::Listed { namespaced }) = inbox.recv().await {
            listed.insert(namespaced);
        }
    }
    let cluster = &scanner.cluster;
    cluster.ready().await;
    let (mut policies, mut served) = (cluster.policies().subscribe(), cluster.discovery().subscribe());
    let (mut namespace_changes, mut config) = (cluster.namespaces().subscribe(), cluster.subscribe_config());
    let period = scanner.options.scan_interval.max(Duration::from_secs(1));
    let mut periodic = tokio::time::interval_at(Instant::now() + period, period);
    periodic.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut scans = Scans {
        scanner,
        replanned,
        kinds: BTreeMap::new(),
        namespaces: HashMap::new(),
    };
    scans.replan();
    loop {
        tokio::select! {
            Ok(()) = policies.changed() => {
                settle(&mut policies).await;
                scans.replan();
            }
            Ok(()) = served.changed() => {
                settle(&mut policies).await;
                scans.replan();
            }
            Ok(()) = namespace_changes.changed() => {
                settle(&mut namespace_changes).await;
                scans.follow_namespaces();
            }
            Ok(()) = config.changed(), if scanner.options.scan_filters => scans.rescan(),
            _ = periodic.tick() => scans.rescan(),
            Some(Notice::ReportDeleted(subject)) = inbox.recv() => scans.restore(&subject),
        }
    }
}

/// Waits for the end of a burst of changes.
async fn settle<T>(changes: &mut tokio::sync::watch::Receiver<T>) {
    let latest = Instant::now() + LONGEST_WAIT;
    while Instant::now() < latest && matches!(timeout_at(Instant::now() + QUIET, changes.changed()).await, Ok(Ok(()))) {
    }
}

async fn sweep(scanner: &Arc<Scanner>, replanned: &Notify) {
    // Before the first plan, every result would look stale.
    replanned.notified().await;
    loop {
        scanner.sweep().await;
        let _ = tokio::time::timeout(SWEEP_PERIOD, replanned.notified()).await;
    }
}

struct Scans<'a> {
    scanner: &'a Arc<Scanner>,
    replanned: &'a Notify,
    kinds: BTreeMap<ApiType, Kind>,
    /// Each namespace as last seen, kept only while some rule reads namespaces.
    namespaces: HashMap<Str, Packed>,
}

impl Scans<'_> {
    fn replan(&mut self) {
        let Scanner { cluster, options, .. } = &**self.scanner;
        let plan = Arc::new(Plan::new(
            &cluster.policies().current(),
            &cluster.discovery().served(),
            options,
        ));
        *self.scanner.plan.write() = Arc::clone(&plan);
        self.follow_namespaces();
        self.kinds.retain(|api, _| plan.types.contains_key(api));
        for (api, rules) in &plan.types {
            match self.kinds.get(api) {
                Some(kind) => kind.ask(|wanted| wanted.rules = Some(Arc::clone(rules))),
                None => drop(self.kinds.insert(api.clone(), Kind::start(self.scanner, api, rules))),
            }
        }
        self.replanned.notify_one();
    }

    fn follow_namespaces(&mut self) {
        let before = std::mem::take(&mut self.namespaces);
        if self
            .scanner
            .plan
            .read()
            .types
            .values()
            .flat_map(|rules| rules.iter())
            .any(|it| it.reads.contains(Reads::NAMESPACE))
        {
            self.namespaces.extend(self.scanner.cluster.namespaces().named());
        }
        let marks = |packed: &Packed| {
            let namespace = packed.unpack();
            [namespace.labels(), namespace.annotations()].map(Value::clone)
        };
        let changed = self.namespaces.iter().filter(|(name, now)| {
            before
                .get(*name)
                .is_some_and(|before| before != *now && marks(before) != marks(now))
        });
        for (name, _) in changed {
            self.kinds
                .values()
                .for_each(|kind| kind.ask(|wanted| wanted.namespaces.extend([name.clone()])));
        }
    }

    fn rescan(&self) {
        self.kinds
            .values()
            .for_each(|kind| kind.ask(|wanted| wanted.everything = true));
    }

    fn restore(&self, subject: &Subject) {
        for (_, kind) in self.kinds.iter().filter(|(api, _)| subject.is(api)) {
            kind.ask(|wanted| {
                wanted
                    .objects
                    .extend([(subject.namespace.clone(), subject.name.clone())])
            });
        }
    }
}
