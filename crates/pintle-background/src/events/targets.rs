//! The lists of targets that a policy's rules have read, kept for the next trigger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_cluster::budget::Reservation;
use pintle_value::Value;
use tokio::time::Instant;

use super::mutate::target;
use crate::api::{Api, Selection, polling_every};
use crate::cache::{Cache, Refresh};
use crate::evaluate::{Evaluated, ReadFrom};

/// The most lists that one policy keeps.
const LISTS: usize = 64;
/// How long a list is kept after its last use. One that cannot be watched is of no use, and is not polled meanwhile.
const IDLE: Duration = Duration::from_secs(3600);

pub(super) struct TargetCaches {
    api: Api,
    lists: Mutex<BTreeMap<Selection, TargetList>>,
}

struct TargetList {
    cache: Cache,
    used: Instant,
    memory: Reservation,
}

impl TargetCaches {
    pub(super) fn new(api: &Api) -> Self {
        Self {
            api: api.clone(),
            lists: Mutex::default(),
        }
    }

    /// Reads from memory the lists that hold every change up to this resourceVersion.
    pub(super) fn up_to(self: &Arc<Self>, revision: u64) -> ReadFrom {
        let this = Arc::clone(self);
        let cache = move |selection: &Selection| {
            let mut lists = this.lists.lock();
            let list = lists
                .get_mut(selection)
                .filter(|list| list.cache.has_reached(revision))?;
            list.used = Instant::now();
            list.cache.objects()
        };
        ReadFrom::Cache {
            cache: Arc::new(cache),
            namespaces: false,
        }
    }

    /// Starts to watch the lists that gave targets, if there is room.
    pub(super) fn keep(&self, evaluated: &Evaluated) {
        let mut lists = self.lists.lock();
        for read in &evaluated.reads {
            let is_new_list = read.selection.name.is_empty() && !read.is_cached && !lists.contains_key(&read.selection);
            let mut targets = evaluated.outcomes.iter().filter_map(target);
            if !is_new_list || lists.len() >= LISTS || !targets.any(|it| it.api.gvk() == read.selection.kind) {
                continue;
            }
            let bytes = read.objects.iter().map(Value::footprint).sum();
            let Some(memory) = self.api.cluster.options().budget.caches.reserve(bytes) else {
                continue;
            };
            let list = TargetList {
                cache: Cache::start(&self.api, &read.selection, Refresh::Watch, polling_every(IDLE), || ()),
                used: Instant::now(),
                memory,
            };
            lists.insert(read.selection.clone(), list);
        }
    }

    /// Drops the lists that are no longer used, or have outgrown the memory for caches.
    pub(super) fn expire(&self) {
        self.lists.lock().retain(|_, TargetList { cache, used, memory }| {
            used.elapsed() < IDLE && memory.resize(cache.bytes().max(memory.bytes()))
        });
    }
}
