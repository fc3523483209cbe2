//! What the two controllers share that act on annotations and not on policies: `reload` and `reflect`.
//!
//! Both are level-triggered, and use no webhook. One watch of Secrets and ConfigMaps serves both, and keeps a
//! [`Summary`] of each in place of its data.

mod sources;
mod summary;
mod watches;
mod work;

use std::sync::Arc;

use futures::future::OptionFuture;
use pintle_value::Gvk;
pub(crate) use sources::Sources;
pub(crate) use summary::{Change, Summary, sha1};
pub(crate) use watches::{Seen, Watches};
pub(crate) use work::{Outcome, Work};

use crate::Id;
use crate::api::Selection;
use crate::leader::Shared;
use crate::queue::Key;
use crate::reflect::Reflector;
use crate::reload::Reloader;

/// Runs the controllers that are enabled, until it is dropped.
pub(crate) async fn run(shared: Arc<Shared>) {
    let options = &shared.cx.options;
    let selections = match (&options.reflect, &options.reload) {
        (Some(_), _) => ["Secret", "ConfigMap"]
            .map(|kind| Selection::new(Gvk::new("v1", kind), ""))
            .into(),
        (None, Some(reload)) => reload.source_selections(),
        (None, None) => return,
    };
    let sources = Sources::new(selections);
    let reloader = options
        .reload
        .as_ref()
        .map(|options| Reloader::load(&shared, options, &sources));
    let reflector = options
        .reflect
        .as_ref()
        .map(|options| Reflector::load(&shared.cx, options, &sources));
    let (reloader, reflector) = futures::join!(OptionFuture::from(reloader), OptionFuture::from(reflector));
    let works: Vec<_> = reloader
        .iter()
        .map(|it| &it.work)
        .chain(reflector.iter().map(|it| &it.work))
        .collect();
    let changed = |id: &Key, before: Option<&Summary>| {
        reloader.iter().for_each(|reloader| reloader.source_changed(id));
        reflector
            .iter()
            .for_each(|reflector| reflector.object_changed(id, before));
    };
    let listed = || {
        reloader.iter().for_each(Reloader::check_all);
        reflector.iter().for_each(Reflector::check_all);
    };
    futures::join!(
        sources.run(&shared.cx, &works, changed, listed),
        OptionFuture::from(reloader.as_ref().map(Reloader::run)),
        OptionFuture::from(reflector.as_ref().map(Reflector::run)),
    );
}

/// The entries of one namespace, which lie together since names are ordered by it.
pub(crate) fn in_namespace<'a, T>(
    map: &'a std::collections::BTreeMap<Key, T>,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a Key, &'a T)> {
    map.range::<Id, _>(Id::new("", "", namespace, "")..)
        .take_while(move |(id, _)| id.namespace == namespace)
}

/// The entries of a list with commas.
pub(crate) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}
