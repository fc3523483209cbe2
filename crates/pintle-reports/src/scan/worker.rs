//! The scan of one type: a watch, and further passes over its objects when rules or namespaces change.
//!
//! One task does both, so the results for an object are recorded in order. Watch events wait during a pass and are
//! handled after it, so the last result for an object is that of its newest version.
//!
//! A pass always runs to its end, however often rules change. If they change meanwhile, its remaining pages are
//! evaluated with the new rules too, so the pass that follows finds those reports up to date and does not write them.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use pintle_cluster::backoff::Backoff;
use pintle_cluster::events::{Action, Event, Reason, Reference, Source};
use pintle_cluster::{Error, Query, watch};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Entry, Reads};
use pintle_value::{Str, Value};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::plan::{updated, whole_policies};
use super::scanner::Scanner;
use crate::options::PERMISSION_HINT;

/// For a pass that failed, which is costly to repeat.
const RETRY: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(60));
/// Past this many single objects or namespaces, one pass over everything is cheaper.
const MAX_PENDING: usize = 1000;

/// The scan of a type, which stops when this is dropped. Requests that come while it is busy are merged.
pub(super) struct Worker {
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Inbox {
    pending: Mutex<Pending>,
    changed: Notify,
}

impl Inbox {
    fn request_full_pass(&self) {
        self.pending.lock().full_pass = true;
        self.changed.notify_one();
    }
}

#[derive(Default)]
pub(super) struct Pending {
    pub(super) rules: Option<Arc<[Entry]>>,
    pub(super) full_pass: bool,
    /// Namespaces whose labels or annotations have changed.
    pub(super) namespaces: BTreeSet<Str>,
    /// By namespace and name.
    pub(super) objects: BTreeSet<(Str, Str)>,
}

impl Worker {
    pub(super) fn start(scanner: &Arc<Scanner>, api: &ApiType, rules: &Arc<[Entry]>) -> Self {
        let inbox = Arc::<Inbox>::default();
        let scanner = Arc::clone(scanner);
        let api = api.clone();
        let rules = Arc::clone(rules);
        let scan = Scan {
            scanner,
            api,
            local: local(&rules),
            rules,
            unscanned: Vec::new(),
            contents: HashMap::new(),
            is_listed: false,
            is_failing: false,
            missed_pass: false,
            backoff: RETRY,
        };
        Self {
            _task: AbortOnDropHandle::new(tokio::spawn(scan.run(Arc::clone(&inbox)))),
            inbox,
        }
    }

    pub(super) fn request(&self, add: impl FnOnce(&mut Pending)) {
        let mut pending = self.inbox.pending.lock();
        add(&mut pending);
        if pending.full_pass || pending.namespaces.len() + pending.objects.len() > MAX_PENDING {
            *pending = Pending {
                rules: pending.rules.take(),
                full_pass: true,
                ..Pending::default()
            };
        }
        self.inbox.changed.notify_one();
    }
}

struct Scan {
    scanner: Arc<Scanner>,
    api: ApiType,
    rules: Arc<[Entry]>,
    /// The rules that make no calls. Only these run when nothing but an object's status has changed.
    local: Arc<[Entry]>,
    /// The rules that have changed since the last pass began, and so need another.
    unscanned: Vec<Entry>,
    /// The digest of each object's content by the digest of its UID, kept only if some rules make calls.
    contents: HashMap<u64, u64>,
    /// Whether the watch's first list has ended.
    is_listed: bool,
    /// Whether the present failure has been reported.
    is_failing: bool,
    /// Whether a pass failed since the type could not be listed. The watch's next list shows only what changed.
    missed_pass: bool,
    backoff: Backoff,
}

impl Scan {
    async fn run(mut self, inbox: Arc<Inbox>) {
        let mut events = watch::watch(self.scanner.cluster.client(), &self.api, "", Query::default()).ready_chunks(64);
        loop {
            tokio::select! {
                biased;
                () = inbox.changed.notified() => {
                    let pending = std::mem::take(&mut *inbox.pending.lock());
                    self.handle_pending(pending, &inbox).await;
                }
                Some(events) = events.next() => self.handle_events(events, &inbox).await,
            }
        }
    }

    async fn handle_events(&mut self, events: Vec<watch::Event>, inbox: &Inbox) {
        let mut work = Vec::new();
        for event in events {
            match event {
                watch::Event::Applied(object) => work.push((self.rules_for(&object), object)),
                watch::Event::Deleted(object) => self.handle_deletion(object.uid()),
                watch::Event::Synced => {
                    self.is_listed = true;
                    self.is_failing = false;
                    if std::mem::take(&mut self.missed_pass) {
                        inbox.request_full_pass();
                    }
                }
                watch::Event::Current(_) | watch::Event::Lagging => {}
                watch::Event::Failed(error) => self.report_failure(&error),
            }
        }
        self.scan(work).await;
    }

    fn handle_deletion(&mut self, uid: &str) {
        self.contents.remove(&digest(uid));
        self.scanner.index.lock().mark_object_deleted(uid);
    }

    fn rules_for(&mut self, object: &Value) -> Arc<[Entry]> {
        let makes_calls = self.local.len() < self.rules.len();
        if makes_calls {
            let content = content(object);
            if self.contents.insert(digest(object.uid()), content) == Some(content) {
                return Arc::clone(&self.local);
            }
        }
        Arc::clone(&self.rules)
    }

    fn set_rules(&mut self, rules: Arc<[Entry]>) {
        self.unscanned = updated(&self.unscanned, &self.rules, &rules);
        self.local = local(&rules);
        self.rules = rules;
    }

    async fn handle_pending(&mut self, pending: Pending, inbox: &Inbox) {
        if let Some(rules) = pending.rules {
            self.set_rules(rules);
        }
        let unscanned = std::mem::take(&mut self.unscanned);
        // Before the first list has ended, some objects have no results at all. Evaluating only the changed rules would
        // write their reports twice.
        let fresh = if pending.full_pass || (!self.is_listed && !unscanned.is_empty()) {
            Arc::clone(&self.rules)
        } else {
            unscanned.into()
        };
        if let Err(error) = self.rescan(fresh, pending.namespaces, pending.objects, inbox).await {
            self.report_failure(&error);
            if error.is_forbidden() || error.is_not_found() {
                self.missed_pass = true;
            } else {
                tokio::time::sleep(self.backoff.delay_after(&error)).await;
                inbox.request_full_pass();
            }
        } else {
            self.backoff = RETRY;
        }
    }

    async fn rescan(
        &mut self,
        fresh: Arc<[Entry]>,
        namespaces: BTreeSet<Str>,
        objects: BTreeSet<(Str, Str)>,
        inbox: &Inbox,
    ) -> Result<(), Error> {
        self.pass(fresh, "", inbox).await?;
        if self.api.namespaced {
            for namespace in namespaces {
                let affected = whole_policies(&self.rules, |entry| entry.reads.contains(Reads::NAMESPACE));
                self.pass(affected.into(), &namespace, inbox).await?;
            }
        }
        for (namespace, name) in objects {
            if let Some(object) = self.scanner.cluster.client().get(&self.api, &namespace, &name).await? {
                self.scan(vec![(Arc::clone(&self.rules), object)]).await;
            }
        }
        Ok(())
    }

    async fn pass(&mut self, mut rules: Arc<[Entry]>, namespace: &str, inbox: &Inbox) -> Result<(), Error> {
        if rules.is_empty() {
            return Ok(());
        }
        let mut pages = self
            .scanner
            .cluster
            .client()
            .pages(&self.api, namespace, &Query::default());
        while let Some(page) = pages.next().await {
            // The notification for these rules stays, and starts the pass that they need.
            let newer = inbox.pending.lock().rules.take();
            if let Some(newer) = newer {
                rules = updated(&rules, &self.rules, &newer).into();
                self.set_rules(newer);
            }
            let work = page?.items.into_iter().map(|object| (Arc::clone(&rules), object));
            self.scan(work.collect()).await;
        }
        Ok(())
    }

    /// Skips an object that is being deleted, since the garbage collector deletes its report too.
    async fn scan(&self, mut work: Vec<(Arc<[Entry]>, Value)>) {
        work.retain(|(rules, object)| !rules.is_empty() && !object.is_terminating() && !object.uid().is_empty());
        let evaluations: Vec<_> = work
            .into_iter()
            .map(|(rules, object)| Arc::clone(&self.scanner).evaluate(self.api.clone(), rules, object))
            .collect();
        let mut scanned = stream::iter(evaluations).buffered(self.scanner.options.scan_workers.max(1));
        while let Some(scanned) = scanned.next().await {
            if let Some(scanned) = scanned {
                self.scanner.record(scanned).await;
            }
        }
    }

    fn report_failure(&mut self, error: &Error) {
        // A type that is not found has just lost its CRD, and is about to leave the plan.
        if error.is_not_found() || std::mem::replace(&mut self.is_failing, true) {
            return;
        }
        let hint = if error.is_forbidden() { PERMISSION_HINT } else { "" };
        let message = format!("cannot scan {}: {error}{hint}", self.api);
        tracing::warn!("{message}");
        for rules in self
            .rules
            .chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy))
        {
            let Some(first) = rules.first() else { continue };
            self.scanner.cluster.events().emit(Event {
                source: Source::Scan,
                reason: Reason::PolicyError,
                action: Action::None,
                regarding: Reference::of(&first.policy.source),
                related: None,
                message: message.clone(),
            });
        }
    }
}

/// The rules of the policies that make no calls.
fn local(rules: &[Entry]) -> Arc<[Entry]> {
    let policies = rules.chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy));
    policies
        .filter(|rules| rules.iter().all(|entry| !entry.reads.contains(Reads::OUTSIDE)))
        .flatten()
        .cloned()
        .collect()
}

/// A digest of what an object's author has written.
fn content(object: &Value) -> u64 {
    let written = object
        .entries()
        .filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"))
        .map(|(_, value)| value);
    digest(&Value::array(written.chain([object.labels(), object.annotations()])).to_string())
}

fn digest(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}
