//! The objects that a policy's rules have read and will read again: the sources of copies, and lists of targets.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::{Str, Value};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Api;
use crate::feed::{self, Consumer, Event};
use crate::id::{Id, slim};
use crate::store::Query;

/// The most lists of targets that one policy keeps, and the most objects in them when another is added.
const TARGET_LISTS: usize = 64;
const TARGETS: usize = 5_000;
/// How long a list of targets is kept after its last use.
const IDLE: Duration = Duration::from_secs(3600);
/// The most watches that one policy opens. Further sources are polled.
const WATCHES: usize = 128;
const POLL: Duration = Duration::from_secs(5);
const REMEMBERED_CHANGES: usize = 32;

/// What an evaluation asked for, and what it got.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub(crate) query: Query,
    pub(crate) objects: Vec<Value>,
    /// If it came from memory, the resource version up to which that was known to be current.
    pub(crate) cached: Option<u64>,
}

/// Called with the UID of each trigger whose source has changed.
pub(crate) type Wake = Box<dyn Fn(&Str) + Send + Sync>;

pub(crate) struct Follows {
    api: Api,
    wake: Wake,
    sets: Mutex<BTreeMap<Query, Set>>,
}

struct Set {
    /// Its key again, for the holds to share.
    query: Arc<Query>,
    objects: BTreeMap<Id, Value>,
    watching: bool,
    /// Every change up to this resource version is in `objects`.
    current: u64,
    /// The resource versions of the latest changes.
    changes: VecDeque<u64>,
    /// Whether a direct read has shown something else, so that `objects` may be behind.
    suspect: bool,
    /// The number of holds by each trigger.
    triggers: BTreeMap<Str, usize>,
    /// When it last gave targets.
    used: Option<Instant>,
    hurry: Arc<Notify>,
    _feed: AbortOnDropHandle<()>,
}

impl Follows {
    pub(crate) fn new(api: Api, wake: Wake) -> Arc<Self> {
        Arc::new(Self { api, wake, sets: Mutex::default() })
    }

    /// A source, as last seen. Whoever relies on it must [`hold`](Self::hold) it, to be woken if it was out of date.
    pub(crate) fn source(&self, query: &Query) -> Option<Read> {
        self.sets.lock().get(query).filter(|set| !set.suspect && !set.triggers.is_empty()).map(|set| set.read(query))
    }

    /// A list of targets, if it is being watched.
    pub(crate) fn targets(&self, query: &Query) -> Option<Read> {
        let mut sets = self.sets.lock();
        let set = sets.get_mut(query).filter(|set| set.watching && set.used.is_some())?;
        set.used = Some(Instant::now());
        Some(set.read(query))
    }

    /// Wakes the trigger whenever what it read changes, until the hold is dropped.
    pub(crate) fn hold(self: &Arc<Self>, read: &Read, trigger: &Str) -> Hold {
        let mut sets = self.sets.lock();
        let watched = sets.len() < WATCHES;
        let set = sets.entry(read.query.clone()).or_insert_with(|| self.follow(read, watched));
        let stale = !same(&set.objects, read.objects.iter());
        if read.cached.is_none() {
            set.suspect = stale;
        }
        if set.triggers.is_empty() && set.used.is_some() {
            set.hurry.notify_one();
        }
        let holds = set.triggers.entry(trigger.clone()).or_default();
        *holds += 1;
        if stale && *holds == 1 {
            (self.wake)(trigger);
        }
        Hold { follows: Arc::clone(self), query: Arc::clone(&set.query), trigger: trigger.clone() }
    }

    /// Keeps a list of targets for later triggers, if there is room.
    pub(crate) fn keep(self: &Arc<Self>, read: &Read) {
        let mut sets = self.sets.lock();
        let lists = sets.values().filter(|set| set.used.is_some());
        let (count, size) = lists.fold((0, 0), |(count, size), set| (count + 1, size + set.objects.len()));
        if count < TARGET_LISTS && size + read.objects.len() <= TARGETS {
            sets.entry(read.query.clone()).or_insert_with(|| self.follow(read, true)).used = Some(Instant::now());
        }
    }

    /// Shows a target that was just written to the evaluations that come before its watch event.
    pub(crate) fn wrote(&self, object: &Value) {
        let id = Id::of(object);
        for set in self.sets.lock().values_mut().filter(|set| set.triggers.is_empty()) {
            if let Some(known) = set.objects.get_mut(&id).filter(|known| known.revision() < object.revision()) {
                *known = slim(object.clone());
            }
        }
    }

    /// Whether a list that was current up to version `since` lacked a change made before version `before`. `None`
    /// while nothing later has been seen either.
    pub(crate) fn lacked(&self, query: &Query, since: u64, before: u64) -> Option<bool> {
        let sets = self.sets.lock();
        let Some(set) = sets.get(query).filter(|set| set.watching) else { return Some(true) };
        let forgotten = set.changes.len() == REMEMBERED_CHANGES && set.changes.front() > Some(&since);
        let lacked = forgotten || set.changes.iter().any(|change| since < *change && *change < before);
        (lacked || set.current >= before).then_some(lacked)
    }

    /// Polls sooner for an object that is about to change.
    pub(crate) fn expect(&self, id: &Id) {
        for (_, set) in
            self.sets.lock().iter().filter(|(query, set)| !set.watching && set.used.is_none() && query.covers(id))
        {
            set.hurry.notify_one();
        }
    }

    /// Stops keeping the lists of targets that are not in use.
    pub(crate) fn expire(&self) {
        self.sets.lock().retain(|_, set| {
            set.used = set.used.filter(|used| used.elapsed() < IDLE);
            set.used.is_some() || !set.triggers.is_empty()
        });
    }

    fn follow(self: &Arc<Self>, read: &Read, watched: bool) -> Set {
        let hurry = Arc::new(Notify::new());
        let updater =
            Updater { follows: Arc::downgrade(self), query: read.query.clone(), listed: BTreeMap::new(), watched };
        let (api, query, notified) = (self.api.clone(), read.query.clone(), Arc::clone(&hurry));
        let feed = tokio::spawn(async move { feed::run(&api, &query, &notified, updater).await });
        Set {
            query: Arc::new(read.query.clone()),
            objects: read.objects.iter().map(|object| (Id::of(object), slim(object.clone()))).collect(),
            watching: false,
            current: 0,
            changes: VecDeque::new(),
            suspect: false,
            triggers: BTreeMap::new(),
            used: None,
            hurry,
            _feed: AbortOnDropHandle::new(feed),
        }
    }
}

impl Set {
    fn read(&self, query: &Query) -> Read {
        Read { query: query.clone(), objects: self.objects.values().cloned().collect(), cached: Some(self.current) }
    }

    /// Takes in a watch event, and says whether it was news.
    fn apply(&mut self, object: Value, deleted: bool) -> bool {
        self.current = object.revision();
        let id = Id::of(&object);
        if self.objects.get(&id).is_some_and(|known| !deleted && known.revision() >= self.current && self.current > 0) {
            return false;
        }
        if self.changes.len() == REMEMBERED_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(self.current);
        if deleted {
            self.objects.remove(&id)
        } else {
            self.objects.insert(id, object)
        };
        true
    }
}

fn same<'a>(known: &BTreeMap<Id, Value>, mut others: impl ExactSizeIterator<Item = &'a Value>) -> bool {
    known.len() == others.len()
        && others.all(|other| known.get(&Id::of(other)).map(Value::resource_version) == Some(other.resource_version()))
}

/// A trigger's interest in a source.
pub(crate) struct Hold {
    follows: Arc<Follows>,
    query: Arc<Query>,
    trigger: Str,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut sets = self.follows.sets.lock();
        let Some(set) = sets.get_mut(&self.query) else { return };
        match set.triggers.get_mut(&self.trigger) {
            Some(holds) if *holds > 1 => *holds -= 1,
            _ => drop(set.triggers.remove(&self.trigger)),
        }
        if set.triggers.is_empty() && set.used.is_none() {
            sets.remove(&self.query);
        }
    }
}

struct Updater {
    follows: Weak<Follows>,
    query: Query,
    listed: BTreeMap<Id, Value>,
    watched: bool,
}

impl Consumer for Updater {
    fn take(&mut self, event: Event) {
        let Some(follows) = self.follows.upgrade() else { return };
        let mut sets = follows.sets.lock();
        let Some(set) = sets.get_mut(&self.query) else { return };
        let mut changed = false;
        match event {
            Event::Listing => self.listed.clear(),
            Event::Listed(object) => drop(self.listed.insert(Id::of(&object), object)),
            Event::Synced => {
                changed = set.suspect || !same(&set.objects, self.listed.values());
                set.objects = std::mem::take(&mut self.listed);
            }
            Event::Applied(object) => changed = set.apply(object, false),
            Event::Deleted(object) => changed = set.apply(object, true),
            Event::Failed(_) => {}
        }
        if changed {
            set.suspect = false;
            set.triggers.keys().for_each(&follows.wake);
        }
    }

    fn reach(&mut self, current: Option<u64>) {
        let Some(follows) = self.follows.upgrade() else { return };
        if let Some(set) = follows.sets.lock().get_mut(&self.query) {
            (set.watching, set.current) = (current.is_some(), current.unwrap_or(set.current));
        }
    }

    fn wants_watch(&self) -> bool {
        self.watched
    }

    /// One policy polls its sources at most ten times a second. Polled targets are of no use.
    fn interval(&self) -> Duration {
        let Some(follows) = self.follows.upgrade() else { return POLL };
        let sets = follows.sets.lock();
        let held = sets.get(&self.query).is_some_and(|set| !set.triggers.is_empty());
        if held { POLL.max(Duration::from_millis(100 * sets.len() as u64)) } else { IDLE }
    }
}
