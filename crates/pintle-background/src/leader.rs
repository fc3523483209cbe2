//! The background role: hands each policy's work to a worker of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use pintle_policy::{Phase, PolicySet};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::delete::CurrentPolicy;
use crate::events::{Chains, RequestWatch, StoredRequest};
use crate::policy_version::PolicyVersion;
use crate::record::Record;
use crate::restart::Scheduler;
use crate::retry::{log, persist};
use crate::status::run_reporter;
use crate::sync::{self, AllClaims, DeletionBarrier, LoadedLedger};
use crate::worker::Worker;
use crate::{Context, Error, Id, Notice, annotated};

const TICK: Duration = Duration::from_secs(5);
const PHASES: [Phase; 2] = [Phase::MutateExisting, Phase::Generate];

/// What all workers share.
pub(crate) struct Shared {
    pub(crate) cx: Context,
    pub(crate) chains: Chains,
    pub(crate) request_watch: RequestWatch,
    pub(crate) claims: AllClaims,
    pub(crate) barrier: DeletionBarrier,
    pub(crate) scheduler: Scheduler,
    /// Each trigger that is being processed takes one. Events wait for sync, so the two cannot share theirs.
    pub(crate) event_permits: Semaphore,
    pub(crate) sync_permits: Semaphore,
}

/// The workers end when it is dropped.
struct Leader {
    shared: Arc<Shared>,
    state: Mutex<LeaderState>,
}

struct LeaderState {
    policy_versions: BTreeMap<pintle_policy::Id, PolicyVersion>,
    workers: BTreeMap<pintle_policy::Id, Worker>,
}

/// Lets a recorder tell the leader of what need not be stored, when both are in one process.
#[derive(Clone, Default)]
pub struct Handover(Arc<RwLock<Weak<Leader>>>);

impl Handover {
    /// Hands a record to the leader. Says whether there is one in this process.
    pub(crate) fn hint(&self, record: &Record) -> bool {
        let Some(leader) = self.0.read().upgrade() else {
            return false;
        };
        leader.submit(record.clone(), None);
        true
    }

    /// Tells of a write that is under way, in case the object is one that cannot be watched.
    pub(crate) fn expect_write(&self, id: impl FnOnce() -> Id) {
        let Some(leader) = self.0.read().upgrade() else { return };
        let state = leader.state.lock();
        if !state.workers.is_empty() {
            let id = id();
            for worker in state.workers.values() {
                worker.sync.expect_write(&id);
            }
        }
    }
}

/// Generates, synchronizes and mutates until it is dropped. The cluster must be ready, and at most one of these may run
/// in it.
pub async fn run_background(cx: Context, handover: Handover) {
    let mut policies = cx.api.cluster.policies().subscribe();
    let ledgers = persist(|| sync::load(&cx), log).await;
    let policy_versions = persist(|| current_policy_versions(&cx, ledgers.keys()), log).await;
    let permits = || Semaphore::new(2 * cx.options.workers);
    let shared = Arc::new(Shared {
        cx: cx.clone(),
        chains: Chains::default(),
        request_watch: RequestWatch::new(&cx),
        claims: AllClaims::default(),
        barrier: DeletionBarrier::default(),
        scheduler: Scheduler::new(&cx),
        event_permits: permits(),
        sync_permits: permits(),
    });
    let policy_version = |id: &pintle_policy::Id| {
        policy_versions
            .get(id)
            .cloned()
            .unwrap_or_else(|| PolicyVersion::deleted(id))
    };
    // Every ledger's claims are known before any worker starts.
    let workers: Vec<_> = ledgers
        .into_iter()
        .map(|(id, stored)| (Worker::new(&shared, policy_version(&id), stored), id))
        .collect();
    let workers = workers.into_iter().map(|(worker, id)| (id, worker.start())).collect();
    let leader = Arc::new(Leader {
        shared: Arc::clone(&shared),
        state: Mutex::new(LeaderState {
            policy_versions,
            workers,
        }),
    });
    leader.update_workers(&policies.borrow_and_update());
    *handover.0.write() = Arc::downgrade(&leader);
    let update_workers = async {
        while policies.changed().await.is_ok() {
            leader.update_workers(&policies.borrow_and_update());
        }
    };
    let tick = async {
        loop {
            tokio::time::sleep(TICK).await;
            shared.chains.expire();
            leader.state.lock().workers.retain(|_, worker| !worker.prune());
            cx.notify(Notice::Requests(shared.request_watch.len()));
        }
    };
    let request_watch = shared
        .request_watch
        .run(|record, stored| leader.submit(record, Some(stored)));
    let _annotated = AbortOnDropHandle::new(tokio::spawn(annotated::run(Arc::clone(&shared))));
    futures::join!(
        update_workers,
        tick,
        request_watch,
        shared.scheduler.run(),
        run_reporter(&cx),
        cx.history_writer().run()
    );
}

/// Fails while our watch is behind for a policy that has a ledger, since the last leader may have recorded a later
/// version.
async fn current_policy_versions(
    cx: &Context,
    with_ledgers: impl Iterator<Item = &pintle_policy::Id>,
) -> Result<BTreeMap<pintle_policy::Id, PolicyVersion>, Error> {
    let policy_versions = PolicyVersion::all(&cx.api.cluster.policies().current(), &PHASES);
    for id in with_ledgers {
        match CurrentPolicy::read(&cx.api, policy_versions.get(id).unwrap_or(&PolicyVersion::deleted(id))).await {
            Err(error) if error.is_transient() => return Err(error),
            _ => {}
        }
    }
    Ok(policy_versions)
}

impl Leader {
    fn update_workers(&self, set: &PolicySet) {
        let LeaderState {
            policy_versions,
            workers,
        } = &mut *self.state.lock();
        *policy_versions = PolicyVersion::all(set, &PHASES);
        // Policies that are there come first, so that their holds are in place when the deleted ones start to delete.
        for (id, policy_version) in policy_versions.iter() {
            if let Some(worker) = workers.get(id) {
                worker.set_policy_version(policy_version.clone());
            } else if !policy_version.rules.is_empty() {
                workers.insert(
                    id.clone(),
                    Worker::new(&self.shared, policy_version.clone(), LoadedLedger::default()).start(),
                );
            }
        }
        for (id, worker) in workers.iter().filter(|(id, _)| !policy_versions.contains_key(id)) {
            worker.set_policy_version(PolicyVersion::deleted(id));
        }
    }

    fn submit(&self, record: Record, stored: Option<Arc<StoredRequest>>) {
        let LeaderState {
            policy_versions,
            workers,
        } = &mut *self.state.lock();
        let policy = &record.policy;
        let worker = workers.entry(policy.clone()).or_insert_with(|| {
            let policy_version = policy_versions
                .get(policy)
                .cloned()
                .unwrap_or_else(|| PolicyVersion::deleted(policy));
            Worker::new(&self.shared, policy_version, LoadedLedger::default()).start()
        });
        worker.events.add_request(record, stored);
    }
}
