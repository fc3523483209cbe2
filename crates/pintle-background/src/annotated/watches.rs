//! Several watches as one, each of which may fail or be late alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use parking_lot::Mutex;
use pintle_cluster::Query;
use pintle_cluster::watch::{Event, watch};
use pintle_value::Value;

use super::Work;
use crate::api::Selection;
use crate::queue::Key;
use crate::retry::persist;
use crate::{Context, Error, Id};

/// Helm keeps every revision of every release in a large Secret, which nobody mounts or copies.
const NOT_HELM: &str = "type!=helm.sh/release.v1";
/// Only hashes are kept, so it is one page of Secrets that sets the peak of memory.
const SOURCES_A_PAGE: u32 = 25;

pub(crate) struct Watches {
    selections: Vec<Selection>,
    unlisted: Arc<Mutex<BTreeSet<Selection>>>,
}

pub(crate) enum Seen {
    /// `is_news` is false for what the first list holds.
    Applied {
        id: Key,
        object: Value,
        is_news: bool,
    },
    Deleted(Key),
    /// A first list has ended.
    Listed,
}

impl Watches {
    pub(crate) fn new(selections: Vec<Selection>) -> Self {
        Self {
            unlisted: Arc::new(Mutex::new(selections.iter().cloned().collect())),
            selections,
        }
    }

    /// Whether an object that has not been shown can be taken not to exist, or not to be watched.
    pub(crate) fn has_listed(&self, id: &Id) -> bool {
        !self.unlisted.lock().iter().any(|selection| selection.covers(id))
    }

    /// Says, whenever it is called, whether a first list is still to end.
    pub(crate) fn is_listing(&self) -> impl Fn() -> bool + Send + Sync + 'static + use<> {
        let unlisted = Arc::clone(&self.unlisted);
        move || !unlisted.lock().is_empty()
    }

    /// A watch that fails shows in the status of `works` until it runs again. Never returns.
    pub(crate) async fn run(&self, cx: &Context, works: &[&Work], apply: impl Fn(Seen)) {
        join_all(
            self.selections
                .iter()
                .map(|selection| self.follow(cx, works, selection, &apply)),
        )
        .await;
    }

    async fn follow(&self, cx: &Context, works: &[&Work], selection: &Selection, apply: &impl Fn(Seen)) {
        let all = selection.id();
        let show = |error: Option<&Error>| works.iter().for_each(|work| work.show_watch(&all, error));
        let api = persist(|| cx.api.type_of(&all), |error| show(Some(error))).await;
        let fields = if api.kind == "Secret" {
            NOT_HELM.into()
        } else {
            String::new()
        };
        let page_size = api.group.is_empty().then_some(SOURCES_A_PAGE);
        let query = Query {
            fields,
            page_size,
            ..Query::default()
        };
        let mut events = watch(cx.api.cluster.client(), &api, &all.namespace, query);
        let (mut is_news, mut failure) = (false, None);
        while let Some(event) = events.next().await {
            match event {
                Event::Applied(object) => apply(Seen::Applied {
                    id: Arc::new(Id::of(&object)),
                    object,
                    is_news,
                }),
                Event::Deleted(object) => apply(Seen::Deleted(Arc::new(Id::of(&object)))),
                Event::Synced | Event::Current(_) => {
                    if failure.take().is_some() || !is_news {
                        show(None);
                    }
                    if !std::mem::replace(&mut is_news, true) {
                        self.unlisted.lock().remove(selection);
                        apply(Seen::Listed);
                    }
                }
                Event::Failed(error) if failure.as_ref() != Some(&error) => {
                    failure = Some(error.clone());
                    let verb = if is_news { "watch" } else { "list" };
                    show(cx.api.explain::<()>(verb, &api, &all, Err(error)).await.err().as_ref());
                }
                Event::Failed(_) | Event::Lagging => {}
            }
        }
    }
}
