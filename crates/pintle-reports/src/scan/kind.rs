//! The scan of one type: a watch, and further passes over its objects when rules or namespaces change.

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

use super::plan::{changed, whole_policies};
use super::scanner::Scanner;
use crate::options::REMEDY;

/// For a pass that failed, which is costly to repeat.
const RETRY: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(60));
/// Past this many single objects or namespaces, one pass over everything is cheaper.
const MAX_WANTED: usize = 1000;

/// The scan of a type, which stops when this is dropped. What is asked of it while it is busy is merged.
pub(super) struct Kind {
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Inbox {
    wanted: Mutex<Wanted>,
    bell: Notify,
}

impl Inbox {
    fn ask_for_everything(&self) {
        self.wanted.lock().everything = true;
        self.bell.notify_one();
    }
}

#[derive(Default)]
pub(super) struct Wanted {
    pub(super) rules: Option<Arc<[Entry]>>,
    pub(super) everything: bool,
    /// Namespaces whose labels or annotations have changed.
    pub(super) namespaces: BTreeSet<Str>,
    /// By namespace and name.
    pub(super) objects: BTreeSet<(Str, Str)>,
}

impl Kind {
    pub(super) fn start(scanner: &Arc<Scanner>, api: &ApiType, rules: &Arc<[Entry]>) -> Self {
        let inbox = Arc::<Inbox>::default();
        let (scanner, api, rules) = (Arc::clone(scanner), api.clone(), Arc::clone(rules));
        let scan = Scan {
            scanner,
            api,
            local: local(&rules),
            rules,
            contents: HashMap::new(),
            failing: false,
            missed_pass: false,
            backoff: RETRY,
        };
        Self {
            _task: AbortOnDropHandle::new(tokio::spawn(scan.run(Arc::clone(&inbox)))),
            inbox,
        }
    }

    pub(super) fn ask(&self, add: impl FnOnce(&mut Wanted)) {
        let mut wanted = self.inbox.wanted.lock();
        add(&mut wanted);
        if wanted.everything || wanted.namespaces.len() + wanted.objects.len() > MAX_WANTED {
            *wanted = Wanted {
                rules: wanted.rules.take(),
                everything: true,
                ..Wanted::default()
            };
        }
        self.inbox.bell.notify_one();
    }
}

struct Scan {
    scanner: Arc<Scanner>,
    api: ApiType,
    rules: Arc<[Entry]>,
    /// The rules that make no calls. Only these run when nothing but an object's status has changed.
    local: Arc<[Entry]>,
    /// A digest of each object by its UID's, kept only if some rules make calls.
    contents: HashMap<u64, u64>,
    /// Whether the present failure has been told.
    failing: bool,
    /// Whether a pass failed since the type could not be listed. The watch's next list shows only what changed.
    missed_pass: bool,
    backoff: Backoff,
}

impl Scan {
    /// Watch events wait during a pass and are handled after it, so the last word on an object is the newest.
    async fn run(mut self, inbox: Arc<Inbox>) {
        let mut events = watch::watch(self.scanner.cluster.client(), &self.api, "", Query::default()).ready_chunks(64);
        loop {
            tokio::select! {
                biased;
                () = inbox.bell.notified() => {
                    let wanted = std::mem::take(&mut *inbox.wanted.lock());
                    self.serve(wanted, &inbox).await;
                }
                Some(events) = events.next() => self.follow(events, &inbox).await,
            }
        }
    }

    async fn follow(&mut self, events: Vec<watch::Event>, inbox: &Inbox) {
        let mut work = Vec::new();
        for event in events {
            match event {
                watch::Event::Applied(object) => work.push((self.rules_for(&object), object)),
                watch::Event::Deleted(object) => drop(self.contents.remove(&digest(object.uid()))),
                watch::Event::Synced => {
                    self.failing = false;
                    if std::mem::take(&mut self.missed_pass) {
                        inbox.ask_for_everything();
                    }
                }
                watch::Event::Current(_) | watch::Event::Lagging => {}
                watch::Event::Failed(error) => self.tell(&error),
            }
        }
        self.scan(work).await;
    }

    fn rules_for(&mut self, object: &Value) -> Arc<[Entry]> {
        let makes_calls = self.local.len() < self.rules.len();
        let is_known = makes_calls && {
            let content = content(object);
            self.contents.insert(digest(object.uid()), content) == Some(content)
        };
        Arc::clone(if is_known { &self.local } else { &self.rules })
    }

    async fn serve(&mut self, wanted: Wanted, inbox: &Inbox) {
        let mut fresh = Vec::new();
        if let Some(rules) = wanted.rules {
            fresh = changed(&self.rules, &rules);
            (self.local, self.rules) = (local(&rules), rules);
        }
        let fresh = if wanted.everything {
            Arc::clone(&self.rules)
        } else {
            fresh.into()
        };
        if let Err(error) = self.revisit(&fresh, wanted.namespaces, wanted.objects).await {
            self.tell(&error);
            if error.is_forbidden() || error.is_not_found() {
                self.missed_pass = true;
            } else {
                tokio::time::sleep(self.backoff.delay_after(&error)).await;
                inbox.ask_for_everything();
            }
        } else {
            self.backoff = RETRY;
        }
    }

    async fn revisit(
        &self,
        fresh: &Arc<[Entry]>,
        namespaces: BTreeSet<Str>,
        objects: BTreeSet<(Str, Str)>,
    ) -> Result<(), Error> {
        self.pass(fresh, "").await?;
        if self.api.namespaced {
            let affected = whole_policies(&self.rules, |entry| entry.reads.contains(Reads::NAMESPACE)).into();
            for namespace in namespaces {
                self.pass(&affected, &namespace).await?;
            }
        }
        for (namespace, name) in objects {
            let object = self.scanner.cluster.client().get(&self.api, &namespace, &name).await?;
            self.scan(
                object
                    .into_iter()
                    .map(|object| (Arc::clone(&self.rules), object))
                    .collect(),
            )
            .await;
        }
        Ok(())
    }

    async fn pass(&self, rules: &Arc<[Entry]>, namespace: &str) -> Result<(), Error> {
        let mut pages = self
            .scanner
            .cluster
            .client()
            .pages(&self.api, namespace, &Query::default());
        while !rules.is_empty()
            && let Some(page) = pages.next().await
        {
            self.scan(
                page?
                    .items
                    .into_iter()
                    .map(|object| (Arc::clone(rules), object))
                    .collect(),
            )
            .await;
        }
        Ok(())
    }

    /// An object on its way out is left alone: its report is being collected with it.
    async fn scan(&self, mut work: Vec<(Arc<[Entry]>, Value)>) {
        work.retain(|(rules, object)| !rules.is_empty() && !object.is_terminating() && !object.uid().is_empty());
        let evaluations: Vec<_> = work
            .into_iter()
            .map(|(rules, object)| Arc::clone(&self.scanner).evaluate(self.api.clone(), rules, object))
            .collect();
        let mut scanned = stream::iter(evaluations).buffered(self.scanner.options.scan_workers.max(1));
        while let Some(Some(scanned)) = scanned.next().await {
            self.scanner.record(scanned).await;
        }
    }

    fn tell(&mut self, error: &Error) {
        // A type that is not found has just lost its CRD, and is about to leave the plan.
        if error.is_not_found() || std::mem::replace(&mut self.failing, true) {
            return;
        }
        let remedy = if error.is_forbidden() { REMEDY } else { "" };
        let message = format!("cannot scan {}: {error}{remedy}", self.api);
        tracing::warn!("{message}");
        for rules in self
            .rules
            .chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy))
        {
            let Some(regarding) = rules.first().map(|entry| Reference::of(&entry.policy.source)) else {
                continue;
            };
            let (source, reason, action, message) = (Source::Scan, Reason::PolicyError, Action::None, message.clone());
            self.scanner.cluster.events().emit(Event {
                source,
                reason,
                action,
                regarding,
                related: None,
                message,
            });
        }
    }
}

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
