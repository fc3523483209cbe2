//! A set of watches with one handler. Each watch may fail or lag without holding up the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use parking_lot::Mutex;
use pintle_cluster::Query;
use pintle_cluster::watch::{Event, watch};
use pintle_value::Value;

use super::ControllerQueue;
use crate::api::Selection;
use crate::queue::Key;
use crate::retry::persist;
use crate::{Context, Error, Id};

/// Helm keeps every revision of every release in a large Secret, which nobody mounts or copies.
const NOT_HELM: &str = "type!=helm.sh/release.v1";
/// Only hashes are cached, so the size of one page of Secrets decides the peak of memory.
const SOURCE_PAGE_SIZE: u32 = 25;

pub(crate) struct Watches {
    selections: Vec<Selection>,
    /// The selections whose initial list has not ended.
    unlisted: Arc<Mutex<BTreeSet<Selection>>>,
}

pub(crate) enum WatchEvent {
    /// `is_initial` is true for the objects of the initial list.
    Applied {
        id: Key,
        object: Value,
        is_initial: bool,
    },
    Deleted(Key),
    /// The initial list of one selection has ended.
    Listed,
}

impl Watches {
    pub(crate) fn new(selections: Vec<Selection>) -> Self {
        Self {
            unlisted: Arc::new(Mutex::new(selections.iter().cloned().collect())),
            selections,
        }
    }

    /// Whether the initial list that covers an object has ended. Until then, absence from the cache means nothing.
    pub(crate) fn has_listed(&self, id: &Id) -> bool {
        !self.unlisted.lock().iter().any(|selection| selection.covers(id))
    }

    /// A function that says whether any initial list is still running.
    pub(crate) fn is_listing(&self) -> impl Fn() -> bool + Send + Sync + 'static + use<> {
        let unlisted = Arc::clone(&self.unlisted);
        move || !unlisted.lock().is_empty()
    }

    /// A watch that fails shows in the status of `queues` until it runs again. Never returns.
    pub(crate) async fn run(&self, cx: &Context, queues: &[&ControllerQueue], handle: impl Fn(WatchEvent)) {
        join_all(
            self.selections
                .iter()
                .map(|selection| self.watch(cx, queues, selection, &handle)),
        )
        .await;
    }

    async fn watch(
        &self,
        cx: &Context,
        queues: &[&ControllerQueue],
        selection: &Selection,
        handle: &impl Fn(WatchEvent),
    ) {
        let collection = selection.id();
        let report = |error: Option<&Error>| queues.iter().for_each(|queue| queue.report_watch(&collection, error));
        let api = persist(|| cx.api.type_of(&collection), |error| report(Some(error))).await;
        let mut query = Query::default();
        if api.kind == "Secret" {
            query.fields = NOT_HELM.into();
        }
        if api.group.is_empty() {
            query.page_size = Some(SOURCE_PAGE_SIZE);
        }

        let mut events = watch(cx.api.cluster.client(), &api, &collection.namespace, query);
        let mut is_initial = true;
        let mut last_failure = None;
        while let Some(event) = events.next().await {
            match event {
                Event::Applied(object) => {
                    handle(WatchEvent::Applied {
                        id: Arc::new(Id::of(&object)),
                        object,
                        is_initial,
                    });
                }
                Event::Deleted(object) => handle(WatchEvent::Deleted(Arc::new(Id::of(&object)))),
                Event::Synced | Event::Current(_) => {
                    if last_failure.take().is_some() || is_initial {
                        report(None);
                    }
                    if is_initial {
                        is_initial = false;
                        self.unlisted.lock().remove(selection);
                        handle(WatchEvent::Listed);
                    }
                }
                Event::Failed(error) if last_failure.as_ref() != Some(&error) => {
                    last_failure = Some(error.clone());
                    let verb = if is_initial { "list" } else { "watch" };
                    let explained = cx.api.explain::<()>(verb, &api, &collection, Err(error)).await;
                    report(explained.err().as_ref());
                }
                Event::Failed(_) | Event::Lagging => {}
            }
        }
    }
}
