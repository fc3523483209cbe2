//! Takes stored requests into memory, once each, and no faster than they are finished.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::{Str, Value};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Leader;
use crate::api::{log, persist};
use crate::feed::{self, Consumer, Event};
use crate::record::{self, Record};
use crate::store::{Error, Query};
use crate::work::Stored;

/// How long a deleted request is remembered, so that late news of it does not start it again.
const REMEMBERED: Duration = Duration::from_secs(60);
/// With this many requests in memory, further ones stay on the server and are listed as these are finished,
const BACKLOG: usize = 2_000;
/// unless their own policy has fewer than this.
const SHARE: usize = 100;
/// How long the next page of a backlog waits for requests that may all be stuck.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Intake {
    /// By UID.
    sightings: Mutex<BTreeMap<Str, Sighting>>,
    /// Notified when a request is left on the server.
    overflow: Notify,
    backlog: Mutex<Backlog>,
}

/// The requests that were left on the server.
#[derive(Default)]
enum Backlog {
    #[default]
    None,
    Open,
    TakenIn(Instant),
}

/// When a stored request was last known to exist, or to be gone.
#[derive(Clone, Copy)]
struct Sighting {
    at: Instant,
    present: bool,
}

impl Intake {
    /// Forgets what is old, and gives the number of requests that were taken in and are still stored.
    pub(super) fn tidy(&self) -> usize {
        let mut sightings = self.sightings.lock();
        sightings.retain(|_, sighting| sighting.present || sighting.at.elapsed() < REMEMBERED);
        sightings.values().filter(|sighting| sighting.present).count()
    }

    /// Whether requests may yet be taken in that are older than some that are finished.
    pub(super) fn is_behind(&self) -> bool {
        match *self.backlog.lock() {
            Backlog::None => false,
            Backlog::Open => true,
            Backlog::TakenIn(at) => at.elapsed() < REMEMBERED,
        }
    }

    fn leave(&self) {
        *self.backlog.lock() = Backlog::Open;
        self.overflow.notify_one();
    }

    /// Whether the request has been taken in before.
    fn recognize(&self, document: &Value) -> bool {
        self.sightings.lock().get_mut(document.uid()).map(|known| known.at = Instant::now()).is_some()
    }
}

impl Leader {
    /// Runs until it is dropped.
    pub(super) async fn take_in(self: &Arc<Self>) {
        let (query, hurry) = (record::query(&self.role.options.namespace), Notify::new());
        let backlog = async {
            loop {
                self.intake.overflow.notified().await;
                *self.intake.backlog.lock() = Backlog::Open;
                persist(|| self.work_off(&query), log).await;
                *self.intake.backlog.lock() = Backlog::TakenIn(Instant::now());
                sleep(PAUSE).await;
            }
        };
        let requests = Requests { leader: self, listing: Instant::now(), listed: Vec::new() };
        futures::join!(feed::run(&self.role.api, &query, &hurry, requests), backlog);
    }

    pub(super) fn has_room(&self, policy: &pintle_policy::Id) -> bool {
        let own = self.workers.lock().running.get(policy).map(|(inbox, _)| inbox.held());
        own.unwrap_or_default() < SHARE || self.held() < BACKLOG
    }

    fn held(&self) -> usize {
        self.workers.lock().running.values().map(|(inbox, _)| inbox.held()).sum()
    }

    /// Takes in a request now if there is room, and otherwise later.
    pub(super) fn offer(self: &Arc<Self>, document: &Value) {
        if self.intake.recognize(document) {
            return;
        }
        let records = Record::read(document);
        if records.iter().all(|record| self.has_room(&record.policy)) {
            self.take(document, records);
        } else {
            self.intake.leave();
        }
    }

    /// Takes in the requests that were left on the server, at the pace at which others are finished.
    async fn work_off(self: &Arc<Self>, query: &Query) -> Result<(), Error> {
        let (mut pages, began) = (self.role.api.pages(query), Instant::now());
        while let Some(mut page) = pages.next().await? {
            page.retain(|document| !self.intake.recognize(document));
            if page.is_empty() {
                continue;
            }
            let asked = Instant::now();
            while self.held() >= BACKLOG && asked.elapsed() < BACKLOG_PATIENCE {
                sleep(PAUSE).await;
            }
            page.sort_by_cached_key(record::sequence);
            page.iter().for_each(|document| self.take(document, Record::read(document)));
            // An older list could show requests that have since been finished and forgotten.
            if began.elapsed() + BACKLOG_PATIENCE >= REMEMBERED {
                self.intake.leave();
                break;
            }
        }
        Ok(())
    }

    fn take(self: &Arc<Self>, document: &Value, records: Vec<Record>) {
        match self.intake.sightings.lock().entry(document.uid().into()) {
            Entry::Occupied(_) => return,
            Entry::Vacant(unseen) => unseen.insert(Sighting { at: Instant::now(), present: true }),
        };
        let stored = Stored::new(document, records.len());
        if records.is_empty() {
            let (api, stored) = (self.role.api.clone(), Arc::clone(&stored));
            tokio::spawn(async move { stored.delete(&api).await.inspect_err(log) });
        }
        for record in records {
            self.submit(record, Some(Arc::clone(&stored)));
        }
    }
}

struct Requests<'a> {
    leader: &'a Arc<Leader>,
    /// No later than the call for the current or the next list.
    listing: Instant,
    /// The start of a list, which is taken in in the order of the writes.
    listed: Vec<Value>,
}

impl Consumer for Requests<'_> {
    fn take(&mut self, event: Event) {
        let (intake, gone) = (&self.leader.intake, Sighting { at: Instant::now(), present: false });
        match event {
            Event::Listing => self.listed = Vec::new(),
            Event::Listed(document) if intake.recognize(&document) => {}
            Event::Listed(document) if self.listed.len() < BACKLOG => self.listed.push(document),
            Event::Listed(_) => intake.leave(),
            Event::Applied(document) => self.leader.offer(&document),
            Event::Deleted(document) => drop(intake.sightings.lock().insert(document.uid().into(), gone)),
            Event::Synced => {
                self.listed.sort_by_cached_key(record::sequence);
                std::mem::take(&mut self.listed).iter().for_each(|document| self.leader.offer(document));
                let mut sightings = intake.sightings.lock();
                let unlisted = sightings.values_mut().filter(|sighting| sighting.present && sighting.at < self.listing);
                unlisted.for_each(|sighting| *sighting = gone);
                self.listing = Instant::now();
            }
            Event::Failed(_) => {}
        }
    }

    fn reach(&mut self, _current: Option<u64>) {
        self.listing = Instant::now();
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}
