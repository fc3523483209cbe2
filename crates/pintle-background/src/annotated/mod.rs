//! What the two controllers that act on annotations, `reload` and `reflect`, have in common.
//!
//! Both are level-triggered and use no webhook. One watch of Secrets and ConfigMaps serves both. Its cache holds a
//! [`HashedObject`] for each, and never the data.

mod cache;
mod hashed;
mod queue;
mod watches;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use cache::SourceCache;
use futures::future::OptionFuture;
pub(crate) use hashed::{Change, HashedObject, sha1};
use pintle_value::Gvk;
pub(crate) use queue::{ControllerQueue, Reconciled};
pub(crate) use watches::{WatchEvent, Watches};

use crate::Id;
use crate::api::Selection;
use crate::leader::Shared;
use crate::queue::Key;
use crate::reflect::Reflector;
use crate::reload::Reloader;

/// Runs the controllers that are enabled, until it is dropped.
pub(crate) async fn run(shared: Arc<Shared>) {
    let cx = &shared.cx;
    let everywhere = |kind| Selection::new(Gvk::new("v1", kind), "");
    let selections = match (&cx.options.reflect, &cx.options.reload) {
        (Some(_), _) => vec![everywhere("Secret"), everywhere("ConfigMap")],
        (None, Some(reload)) => reload.source_selections(),
        (None, None) => return,
    };
    let sources = SourceCache::new(selections);

    let reload = cx.options.reload.as_ref();
    let reflect = cx.options.reflect.as_ref();
    let (reloader, reflector) = futures::join!(
        OptionFuture::from(reload.map(|options| Reloader::load(&shared, options, &sources))),
        OptionFuture::from(reflect.map(|options| Reflector::load(cx, options, &sources))),
    );
    let mut queues = Vec::new();
    queues.extend(reloader.as_ref().map(|reloader| &reloader.queue));
    queues.extend(reflector.as_ref().map(|reflector| &reflector.queue));

    let on_change = |id: &Key, before: Option<&HashedObject>| {
        if let Some(reloader) = &reloader {
            reloader.source_changed(id);
        }
        if let Some(reflector) = &reflector {
            reflector.object_changed(id, before);
        }
    };
    let on_listed = || {
        reloader.iter().for_each(Reloader::enqueue_all);
        reflector.iter().for_each(Reflector::enqueue_all);
    };
    futures::join!(
        sources.run(cx, &queues, on_change, on_listed),
        OptionFuture::from(reloader.as_ref().map(Reloader::run)),
        OptionFuture::from(reflector.as_ref().map(Reflector::run)),
    );
}

/// The entries of one namespace. They are adjacent, because ids are ordered by namespace first.
pub(crate) fn in_namespace<'a, T>(
    map: &'a BTreeMap<Key, T>,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range::<Id, _>(Id::new("", "", namespace, "")..)
        .take_while(move |(id, _)| id.namespace == namespace)
}

/// The entries of a comma-separated list, trimmed, without the empty ones.
pub(crate) fn split_commas(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}
