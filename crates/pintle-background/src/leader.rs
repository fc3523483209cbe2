//! The background role: hands each policy's work to a worker of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use pintle_policy::{Phase, PolicySet};
use pintle_value::{Str, Value};
use tokio::sync::{Notify, OnceCell, Semaphore, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::api::{Api, log, persist};
use crate::chain::Chains;
use crate::copies::Ledger;
use crate::feed::{self, Consumer, Event};
use crate::keys::Keys;
use crate::plan::Plan;
use crate::record::{self, Record};
use crate::store::{Error, Query};
use crate::work::{Admitted, Stored};
use crate::worker::{self, Inbox, Message};
use crate::{Id, Notice, Options, Store};

/// How long a deleted request is remembered, so that late news of it does not start it again.
const REMEMBERED: Duration = Duration::from_secs(60);
/// The most requests that are taken from a list at once. The rest of a backlog is read as these are finished.
const BACKLOG: usize = 2_000;
/// How long the next page of a backlog waits for requests that may all be stuck.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(30);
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
    requests: Mutex<BTreeMap<Str, Sighting>>,
}

#[derive(Default)]
struct Workers {
    plans: BTreeMap<pintle_policy::Id, Plan>,
    running: BTreeMap<pintle_policy::Id, (Inbox, AbortOnDropHandle<()>)>,
}

/// When a stored request was last known to exist, or to be gone.
struct Sighting {
    at: Instant,
    present: bool,
}

/// Lets a recorder pass work straight to the leader when both are in one process.
#[derive(Clone, Default)]
pub struct Handover(Arc<RwLock<Weak<Leader>>>);

impl Handover {
    pub(crate) fn stored(&self, document: &Value) {
        self.leader().inspect(|leader| leader.found(document));
    }

    /// Passes on work that is not stored, and says whether there was a leader to take it.
    pub(crate) fn hint(&self, record: &Record) -> bool {
        self.leader().inspect(|leader| leader.submit(Admitted::new(record.clone(), None))).is_some()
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
    let leader = Arc::new(Leader { role: Arc::clone(&role), workers: Mutex::default(), requests: Mutex::default() });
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
            leader.requests.lock().retain(|_, sighting| sighting.present || sighting.at.elapsed() < REMEMBERED);
            api.tell(Notice::Requests(leader.pending()));
        }
    };
    let (query, hurry, overflow) = (record::query(home), Notify::new(), Notify::new());
    let backlog = async {
        loop {
            overflow.notified().await;
            persist(|| leader.work_off(&query), log).await;
        }
    };
    let requests = feed::run(
        api,
        &query,
        &hurry,
        Requests { leader: &leader, overflow: &overflow, listing: Instant::now(), listed: Vec::new() },
    );
    futures::join!(replan, recall, tick, requests, backlog);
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

    fn pending(&self) -> usize {
        self.requests.lock().values().filter(|sighting| sighting.present).count()
    }

    /// Takes in all stored requests, at the pace at which they are finished.
    async fn work_off(self: &Arc<Self>, query: &Query) -> Result<(), Error> {
        let mut pages = self.role.api.pages(query);
        while let Some(page) = pages.next().await? {
            let asked = Instant::now();
            while self.pending() > BACKLOG && asked.elapsed() < BACKLOG_PATIENCE {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            page.iter().for_each(|document| self.found(document));
        }
        Ok(())
    }

    fn found(self: &Arc<Self>, document: &Value) {
        let sighting = Sighting { at: Instant::now(), present: true };
        {
            let mut requests = self.requests.lock();
            if let Some(known) = requests.get_mut(document.uid()) {
                known.at = sighting.at;
                return;
            }
            requests.insert(document.uid().into(), sighting);
        }
        let records = Record::read(document);
        let stored = Stored::new(document, records.len());
        if records.is_empty() {
            let (api, stored) = (self.role.api.clone(), Arc::clone(&stored));
            tokio::spawn(async move { stored.delete(&api).await.inspect_err(log) });
        }
        for record in records {
            self.submit(Admitted::new(record, Some(Arc::clone(&stored))));
        }
    }

    fn submit(self: &Arc<Self>, admitted: Admitted) {
        let policy = admitted.record.policy.clone();
        self.worker(&mut self.workers.lock(), &policy).send(Message::Admitted(Box::new(admitted)));
    }

    fn worker<'a>(self: &Arc<Self>, workers: &'a mut Workers, policy: &pintle_policy::Id) -> &'a Inbox {
        let start = || {
            let plan = workers.plans.get(policy).cloned().unwrap_or_default();
            worker::spawn(Arc::clone(&self.role), Arc::downgrade(self), policy.clone(), plan)
        };
        &workers.running.entry(policy.clone()).or_insert_with(start).0
    }

    /// Ends a worker, unless `idle` finds that something was sent to it in the meantime.
    pub(crate) fn dismiss(&self, policy: &pintle_policy::Id, idle: impl FnOnce() -> bool) {
        let mut workers = self.workers.lock();
        if idle() {
            workers.running.remove(policy);
        }
    }
}

struct Requests<'a> {
    leader: &'a Arc<Leader>,
    /// Notified when a list has more than is taken from it.
    overflow: &'a Notify,
    listing: Instant,
    listed: Vec<Value>,
}

impl Consumer for Requests<'_> {
    fn take(&mut self, event: Event) {
        let gone = Sighting { at: Instant::now(), present: false };
        match event {
            Event::Listing => (self.listing, self.listed) = (Instant::now(), Vec::new()),
            Event::Listed(document) if self.listed.len() < BACKLOG => self.listed.push(document),
            Event::Listed(document) => {
                self.leader.requests.lock().entry(document.uid().into()).and_modify(|known| known.at = Instant::now());
                self.overflow.notify_one();
            }
            Event::Applied(document) => self.leader.found(&document),
            Event::Deleted(document) => drop(self.leader.requests.lock().insert(document.uid().into(), gone)),
            Event::Synced => {
                self.listed.sort_by_cached_key(record::sequence);
                std::mem::take(&mut self.listed).iter().for_each(|document| self.leader.found(document));
                let mut requests = self.leader.requests.lock();
                let unlisted = requests.values_mut().filter(|sighting| sighting.present && sighting.at < self.listing);
                unlisted.for_each(|sighting| *sighting = Sighting { ..gone });
            }
            Event::Failed(_) => {}
        }
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}
