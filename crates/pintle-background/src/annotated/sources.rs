//! The summaries of all Secrets and ConfigMaps.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pintle_value::Value;

use super::{Change, Seen, Summary, Watches, Work, in_namespace};
use crate::api::Selection;
use crate::queue::Key;
use crate::rehearsal::is_bookkeeping;
use crate::{Context, Id};

pub(crate) struct Sources {
    pub(crate) watches: Watches,
    summaries: Mutex<BTreeMap<Key, Arc<Summary>>>,
}

impl Sources {
    pub(super) fn new(selections: Vec<Selection>) -> Self {
        Self {
            watches: Watches::new(selections),
            summaries: Mutex::default(),
        }
    }

    pub(crate) fn get(&self, id: &Id) -> Option<Arc<Summary>> {
        self.summaries.lock().get(id).cloned()
    }

    /// The names of those that pass `test`, in one namespace or in all.
    pub(crate) fn find(&self, namespace: Option<&str>, test: impl Fn(&Id, &Summary) -> bool) -> Vec<Key> {
        let summaries = self.summaries.lock();
        let found = |(id, summary): (&Key, &Arc<Summary>)| test(id, summary).then(|| Arc::clone(id));
        match namespace {
            Some(namespace) => in_namespace(&summaries, namespace).filter_map(found).collect(),
            None => summaries.iter().filter_map(found).collect(),
        }
    }

    /// `changed` is also given what was known before. Never returns.
    pub(super) async fn run(
        &self,
        cx: &Context,
        works: &[&Work],
        changed: impl Fn(&Key, Option<&Summary>),
        listed: impl Fn(),
    ) {
        let apply = |seen: Seen| match seen {
            Seen::Applied { id, .. } | Seen::Deleted(id) if is_bookkeeping(&id, &cx.options.namespace) => {}
            Seen::Applied { id, object, is_news } => {
                let before = self.get(&id);
                let summary = summarize(cx, &object, before.as_deref(), is_news);
                self.summaries.lock().insert(Arc::clone(&id), Arc::new(summary));
                changed(&id, before.as_deref());
            }
            Seen::Deleted(id) => {
                let before = self.summaries.lock().remove(&id);
                changed(&id, before.as_deref());
            }
            Seen::Listed => listed(),
        };
        self.watches.run(cx, works, apply).await;
    }
}

fn summarize(cx: &Context, object: &Value, before: Option<&Summary>, is_news: bool) -> Summary {
    let summary = Summary::of(object);
    let change = match before {
        Some(before) if before.keys == summary.keys => before.change.clone(),
        Some(before) => Some(Change::new(object, summary.changed_keys(before), cx.api.now())),
        None if is_news => Some(Change {
            is_creation: true,
            ..Change::new(object, Vec::new(), cx.api.now())
        }),
        None => None,
    };
    Summary { change, ..summary }
}
