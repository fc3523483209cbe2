//! Copies Secrets and ConfigMaps between namespaces, by Reflector's annotations.
//!
//! # Guarantees
//!
//! - Data leaves only a namespace that the operator has named, and only for where its source allows.
//! - An object that does not name a source is never written or deleted.
//! - A *direct* copy, which a user made, is never deleted. An *automatic* one is deleted only if this very object is on
//!   record as having been wanted, and direct reads of its source and its namespace show that it no longer is.
//!
//! # Flow
//!
//! 1. A change of a source, a copy or a namespace queues the copies that it may concern, whether or not they exist.
//! 2. `reconcile` puts the facts about one copy to sync's decision function, first as the watches have shown them.
//! 3. If that calls for a write, `write` reads what it needs and has it decided again.

mod copy;
mod offer;
mod reconcile;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use offer::{Answer, Offer};
use parking_lot::Mutex;
use pintle_cluster::Packed;
use pintle_value::{Str, Value, Wildcard};
use write::{Reads, Settled};

use crate::annotated::{Sources, Summary, Work};
use crate::queue::{Key, Priority};
use crate::retry::{log, persist};
use crate::table::Table;
use crate::{Context, Controller, Id};

const PREFIX: &str = "reflector.v1.k8s.emberstack.com/";

#[derive(Clone, Debug, Default)]
pub struct ReflectOptions {
    /// The only namespaces whose objects may be copied.
    pub source_namespaces: Vec<Wildcard>,
    /// Namespaces in which nothing is a source or a copy.
    pub excluded_namespaces: Vec<Wildcard>,
}

impl ReflectOptions {
    fn excludes(&self, namespace: &str) -> bool {
        self.excluded_namespaces
            .iter()
            .any(|pattern| pattern.matches(namespace))
    }

    fn takes_from(&self, namespace: &str) -> bool {
        self.source_namespaces.iter().any(|pattern| pattern.matches(namespace)) && !self.excludes(namespace)
    }
}

pub(crate) struct Reflector<'a> {
    cx: &'a Context,
    options: &'a ReflectOptions,
    sources: &'a Sources,
    pub(crate) work: Work,
    /// The sources that ask for automatic copies, in namespaces that may.
    pushing: Mutex<BTreeMap<Key, Arc<Offer>>>,
    /// The UID of each automatic copy that has been wanted.
    owned: Table<Str>,
    settled: Mutex<BTreeMap<Key, Settled>>,
    reads: Reads,
}

impl<'a> Reflector<'a> {
    pub(crate) async fn load(cx: &'a Context, options: &'a ReflectOptions, sources: &'a Sources) -> Self {
        Self {
            cx,
            options,
            sources,
            work: Work::new(cx, Controller::Reflect, sources.watches.is_listing()),
            pushing: Mutex::default(),
            owned: persist(|| Table::load(cx, "reflect"), log).await,
            settled: Mutex::default(),
            reads: Reads::default(),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        let turns = self.work.run(|key| self.reconcile(key).boxed());
        futures::join!(turns, self.owned.write_behind(), self.follow_namespaces());
    }

    /// A Secret or a ConfigMap has changed or gone.
    pub(crate) fn object_changed(&self, id: &Key, before: Option<&Summary>) {
        let after = self.sources.get(id);
        let offer = after.as_ref().and_then(|after| Offer::read(&after.annotations));
        let is_source = offer.is_some() || before.is_some_and(|before| Offer::read(&before.annotations).is_some());
        let pushed = match offer.filter(|offer| offer.is_automatic() && self.options.takes_from(&id.namespace)) {
            Some(offer) => self.pushing.lock().insert(Arc::clone(id), Arc::new(offer)),
            None => self.pushing.lock().remove(id),
        };
        if !self.sources.watches.has_listed(id) {
            return;
        }
        let is_namesake = || self.pushing.lock().keys().any(|source| source.name == id.name);
        if before.is_some_and(is_annotated) || after.as_deref().is_some_and(is_annotated) || is_namesake() {
            self.work.add(id, Priority::Urgent);
        }
        if is_source {
            let names_it = |copy: &Id, it: &Summary| copy::source_of(copy, &it.annotations) == Ok(Some(Id::clone(id)));
            let offers = pushed
                .into_iter()
                .chain(self.pushing.lock().get(id).cloned())
                .collect::<Vec<_>>();
            let automatic = offers.iter().flat_map(|offer| self.copies_of(id, offer));
            for copy in self.sources.find(None, names_it).into_iter().chain(automatic) {
                self.work.expect(&copy, Priority::Bulk);
            }
        }
    }

    pub(crate) fn check_all(&self) {
        let pushing = self.pushing.lock().clone();
        let automatic = pushing.iter().flat_map(|(source, offer)| self.copies_of(source, offer));
        let annotated = self.sources.find(None, |_, summary| is_annotated(summary));
        for key in annotated
            .into_iter()
            .chain(automatic)
            .chain(self.owned.ids().into_iter().map(Arc::new))
        {
            self.work.expect(&key, Priority::Bulk);
        }
    }

    fn copies_of(&self, source: &Id, offer: &Offer) -> Vec<Key> {
        let all = self.cx.api.cluster.namespaces().named().into_iter();
        let wanted = all.filter(|(name, namespace)| offer.pushes_to(name, namespace.unpack().labels()) == Answer::Yes);
        wanted
            .map(|(namespace, _)| {
                Arc::new(Id {
                    namespace,
                    ..source.clone()
                })
            })
            .collect()
    }

    /// Never returns.
    async fn follow_namespaces(&self) {
        let mirror = self.cx.api.cluster.namespaces();
        let mut changes = mirror.subscribe();
        let mut known: BTreeMap<Str, Packed> = mirror.named().into_iter().collect();
        while changes.changed().await.is_ok() {
            let before = std::mem::replace(&mut known, mirror.named().into_iter().collect());
            let changed = known
                .iter()
                .filter(|(name, namespace)| before.get(*name) != Some(namespace));
            for name in changed
                .map(|(name, _)| name)
                .chain(before.keys().filter(|name| !known.contains_key(*name)))
            {
                let mut copies = self.sources.find(Some(name), |_, summary| is_annotated(summary));
                let copy = |source: &Key| {
                    Arc::new(Id {
                        namespace: name.clone(),
                        ..Id::clone(source)
                    })
                };
                copies.extend(self.pushing.lock().keys().map(copy));
                copies.iter().for_each(|copy| self.work.add(copy, Priority::Urgent));
            }
        }
    }
}

/// The source of a copy, if the copy is allowed.
pub(crate) fn origin(cx: &Context, sources: &Sources, copy: &Id, summary: &Summary) -> Option<(Id, Arc<Summary>)> {
    let id = copy::source_of(copy, &summary.annotations).ok()??;
    let source = sources.get(&id)?;
    let answer = Offer::read(&source.annotations)?.allows(&copy.namespace, namespace(cx, &copy.namespace).labels());
    (answer == Answer::Yes && cx.options.reflect.as_ref()?.takes_from(&id.namespace)).then_some((id, source))
}

/// Null if the watch has not shown it.
fn namespace(cx: &Context, name: &str) -> Value {
    cx.api
        .cluster
        .namespaces()
        .get("", name)
        .map(|namespace| namespace.unpack())
        .unwrap_or_default()
}

fn is_annotated(summary: &Summary) -> bool {
    summary.annotations.entries().any(|(key, _)| key.starts_with(PREFIX))
}
