//! The background role: hands each policy's work to a worker of its own.

mod intake;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use intake::Intake;
use parking_lot::{Mutex, RwLock};
use pintle_policy::{Phase, PolicySet};
use pintle_value::Value;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Api, log, persist};
use crate::chain::Chains;
use crate::copies::Ledger;
use crate::keys::Keys;
use crate::plan::Plan;
use crate::record::Record;
use crate::work::{Admitted, Stored};
use crate::worker::{self, Inbox, Message};
use crate::{Id, Notice, Options, Store};

const TICK: Duration = Duration::from_secs(15);

/// What all workers share.
pub(crate) struct Role {
    pub(crate) api: Api,
    pub(crate) options: Options,
    pub(crate) keys: OnceCell<Arc<Keys>>,
    pub(crate) chains: Chains,
    /// One for each job that runs. Each policy waits for one at a time, so that policies take turns.
    pub(crate) permits: Arc<Semaphore>,
}

/// The workers end when it is dropped.
pub(crate) struct Leader {
    role: Arc<Role>,
    workers: Mutex<Workers>,
    intake: Intake,
}

#[derive(Default)]
struct Workers {
    plans: BTreeMap<pintle_policy::Id, Plan>,
    running: BTreeMap<pintle_policy::Id, (Inbox, AbortOnDropHandle<()>)>,
}

/// Lets a recorder pass work straight to the leader when both are in one process.
#[derive(Clone, Default)]
pub struct Handover(Arc<RwLock<Weak<Leader>>>);

impl Handover {
    pub(crate) fn stored(&self, document: &Value) {
        self.leader().inspect(|leader| leader.offer(document));
    }

    /// Passes on work that is not stored, and says whether there was a leader with room for it.
    pub(crate) fn hint(&self, record: &Record) -> bool {
        let leader = self.leader().filter(|leader| leader.has_room(&record.policy));
        leader.inspect(|leader| leader.submit(record.clone(), None)).is_some()
    }

    /// Tells of a write that is under way, in case the object is a source that cannot be watched.
    pub(crate) fn expect(&self, id: impl FnOnce() -> Id) {
        let Some(leader) = self.leader() else { return };
        let workers = leader.workers.lock();
        if !workers.running.is_empty() {
            let id = id();
            workers.running.values().for_each(|(inbox, _)| inbox.follows.expect(&id));
        }
    }

    fn leader(&self) -> Option<Arc<Leader>> {
        self.0.read().upgrade()
    }
}

/// Generates, synchronizes and mutates until it is dropped. `policies` must already hold every policy, and at most one
/// of these may run in a cluster.
pub async fn run_background(
    store: Arc<dyn Store>,
    mut policies: watch::Receiver<Arc<PolicySet>>,
    options: Options,
    handover: Handover,
) {
    let permits = Arc::new(Semaphore::new(2 * options.workers));
    let role = Arc::new(Role { api: Api(store), options, keys: OnceCell::new(), chains: Chains::default(), permits });
    let leader = Arc::new(Leader { role: Arc::clone(&role), workers: Mutex::default(), intake: Intake::default() });
    leader.replan(&policies.borrow_and_update());
    *handover.0.write() = Arc::downgrade(&leader);
    let (api, home) = (&role.api, &role.options.namespace);
    let replan = async {
        while policies.changed().await.is_ok() {
            leader.replan(&policies.borrow_and_update());
        }
    };
    let recall = async {
        for policy in persist(|| Ledger::policies(api, home), log).await {
            leader.worker(&mut leader.workers.lock(), &policy);
        }
    };
    let tick = async {
        loop {
            tokio::time::sleep(TICK).await;
            role.chains.expire();
            api.tell(Notice::Requests(leader.intake.tidy()));
        }
    };
    futures::join!(replan, recall, tick, leader.take_in());
}

impl Leader {
    fn replan(self: &Arc<Self>, set: &PolicySet) {
        let mut workers = self.workers.lock();
        workers.plans = Plan::all(set, &[Phase::MutateExisting, Phase::Generate]);
        for (policy, (inbox, _)) in &workers.running {
            inbox.send(Message::Plan(workers.plans.get(policy).cloned().unwrap_or_default()));
        }
        let busy = workers.plans.iter().filter(|(_, plan)| !plan.rules.is_empty());
        for policy in busy.map(|(policy, _)| policy.clone()).collect::<Vec<_>>() {
            self.worker(&mut workers, &policy);
        }
    }

    fn submit(self: &Arc<Self>, record: Record, stored: Option<Arc<Stored>>) {
        let mut workers = self.workers.lock();
        let inbox = self.worker(&mut workers, &record.policy);
        inbox.send(Message::Admitted(Box::new(Admitted::new(record, stored, inbox.place()))));
    }

    fn worker<'a>(self: &Arc<Self>, workers: &'a mut Workers, policy: &pintle_policy::Id) -> &'a Inbox {
        let start = || {
            let plan = workers.plans.get(policy).cloned().unwrap_or_default();
            worker::spawn(Arc::clone(&self.role), Arc::downgrade(self), policy.clone(), plan)
        };
        &workers.running.entry(policy.clone()).or_insert_with(start).0
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.intake.is_behind()
    }

    /// Ends a worker, unless `idle` finds that something was sent to it in the meantime.
    pub(crate) fn dismiss(&self, policy: &pintle_policy::Id, idle: impl FnOnce() -> bool) {
        let mut workers = self.workers.lock();
        if idle() {
            workers.running.remove(policy);
        }
    }
}
