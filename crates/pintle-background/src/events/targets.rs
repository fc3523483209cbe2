//! The lists of targets that a policy's rules have read, kept for the next trigger.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pintle_cluster::budget::Reservation;
use pintle_cluster::watch::Polling;
use pintle_value::Value;
use tokio::time::Instant;

use super::mutate::target;
use crate::api::{Api, Selection};
use crate::cache::Cache;
use crate::evaluate::{Evaluated, Reach};

/// The most lists that one policy keeps.
const LISTS: usize = 64;
/// How long a list is kept after its last use. One that cannot be watched is of no use, and is not polled meanwhile.
const IDLE: Duration = Duration::from_secs(3600);

pub(super) struct Targets {
    api: Api,
    lists: Mutex<BTreeMap<Selection, List>>,
}

struct List {
    cache: Cache,
    used: Instant,
    memory: Reservation,
}

impl Targets {
    pub(super) fn new(api: &Api) -> Self {
        Self {
            api: api.clone(),
            lists: Mutex::default(),
        }
    }

    /// Reads from memory the lists that hold every change up to this resourceVersion.
    pub(super) fn reach(self: &Arc<Self>, revision: u64) -> Reach {
        let this = Arc::clone(self);
        let cache = move |selection: &Selection| {
            let mut lists = this.lists.lock();
            let list = lists
                .get_mut(selection)
                .filter(|list| list.cache.has_reached(revision))?;
            list.used = Instant::now();
            list.cache.objects()
        };
        Reach::Cache {
            cache: Arc::new(cache),
            namespaces: false,
        }
    }

    /// Starts to watch the lists that gave targets, if there is room.
    pub(super) fn keep(&self, evaluated: &Evaluated) {
        let mut lists = self.lists.lock();
        for read in evaluated
            .reads
            .iter()
            .filter(|read| read.selection.name.is_empty() && !read.is_cached)
        {
            let gave_targets = evaluated
                .outcomes
                .iter()
                .filter_map(target)
                .any(|it| it.api.gvk() == read.selection.kind);
            if !gave_targets || lists.len() >= LISTS || lists.contains_key(&read.selection) {
                continue;
            }
            let bytes = read.objects.iter().map(Value::footprint).sum();
            if let Some(memory) = self.api.cluster.options().budget.caches.reserve(bytes) {
                let polling = Polling {
                    interval: IDLE,
                    hurry: Arc::default(),
                };
                let cache = Cache::watch(&self.api, &read.selection, polling, || ());
                lists.insert(
                    read.selection.clone(),
                    List {
                        cache,
                        used: Instant::now(),
                        memory,
                    },
                );
            }
        }
    }

    /// Drops the lists that are no longer used, or have outgrown the memory for caches.
    pub(super) fn expire(&self) {
        self.lists.lock().retain(|_, List { cache, used, memory }| {
            used.elapsed() < IDLE && memory.resize(cache.bytes().max(memory.bytes()))
        });
    }
}
