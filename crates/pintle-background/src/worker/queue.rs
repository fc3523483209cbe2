//! A queue that merges work by trigger, and never runs one trigger twice at once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use pintle_value::Str;
use tokio::time::Instant;

use crate::work::{Batch, Item, Resync, Trigger, Work};

/// How long a listed trigger may be used without being read again.
const SNAPSHOT_LIFE: Duration = Duration::from_secs(60);
/// The most triggers whose last recorded state is kept after their work is done.
const MAX_RECORDED: usize = 5_000;

#[derive(Default)]
pub(super) struct Queue {
    slots: BTreeMap<Str, Slot>,
    /// Triggers with work that a person may be waiting for, and then the rest. A trigger may be named too often.
    urgent: VecDeque<Str>,
    bulk: VecDeque<Str>,
    alarms: BTreeSet<(Instant, Str)>,
    /// When a request was last handled, for the triggers where that was recently.
    requested: BTreeMap<Str, Instant>,
    /// The triggers that are known only from records. Their slots outlast their work, so that an earlier request that
    /// was left on the server cannot undo a later one.
    recorded: BTreeSet<Str>,
    /// The number of slots that have work or are running.
    busy: usize,
    pub(super) spread: Spread,
}

/// How far changes of sources have come, in triggers, since the last time that none was left.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spread {
    pub(super) done: usize,
    pub(super) remaining: usize,
}

struct Slot {
    /// `None` while a job has it.
    trigger: Option<Box<Trigger>>,
    items: Vec<Item>,
    /// When the oldest work of the running job began to wait.
    running_since: Option<Instant>,
    /// Whether a source has changed, and the resync for that has not ended.
    behind: bool,
}

impl Slot {
    fn is_busy(&self) -> bool {
        self.trigger.is_none() || !self.items.is_empty()
    }

    fn is_ready(&self) -> bool {
        self.trigger.is_some() && self.items.iter().any(Item::is_due)
    }

    /// A resync that is already waiting takes in a second one, and keeps its backoff only for a changed copy.
    fn add(&mut self, item: Item) {
        let waiting = self.items.iter_mut().find(|waiting| matches!(waiting.work, Work::Resync(_)));
        match (waiting, &item.work) {
            (Some(Item { work: Work::Resync(waiting), due, .. }), Work::Resync(resync)) => {
                *waiting = (*waiting).max(*resync);
                if *resync != Resync::Copy {
                    *due = item.due;
                }
            }
            _ => {
                // A changed source gives each of thousands of slots one item.
                self.items.reserve_exact(usize::from(self.items.is_empty()));
                self.items.push(item);
            }
        }
    }
}

impl Queue {
    pub(super) fn push(&mut self, uid: Str, work: Work) {
        let new = || Slot { trigger: Some(Box::default()), items: Vec::new(), running_since: None, behind: false };
        let slot = self.slots.entry(uid.clone()).or_insert_with(new);
        let queued = slot.is_ready() && !work.is_urgent();
        self.busy += usize::from(!slot.is_busy());
        if matches!(work, Work::Resync(Resync::Source)) && !std::mem::replace(&mut slot.behind, true) {
            self.spread.remaining += 1;
        }
        slot.add(Item::new(work));
        if !queued {
            self.schedule(uid);
        }
    }

    /// Whether a job can start. Without `room`, only urgent work does.
    pub(super) fn has_ready(&mut self, room: bool) -> bool {
        for lane in [&mut self.urgent, &mut self.bulk] {
            while lane.front().is_some_and(|uid| !self.slots.get(uid).is_some_and(Slot::is_ready)) {
                lane.pop_front();
            }
        }
        !self.urgent.is_empty() || (room && !self.bulk.is_empty())
    }

    pub(super) fn next(&mut self) -> Option<Batch> {
        let uid = self.urgent.pop_front().or_else(|| self.bulk.pop_front())?;
        let slot = self.slots.get_mut(&uid)?;
        let (trigger, mut items) = (slot.trigger.take()?, std::mem::take(&mut slot.items));
        slot.running_since = items.iter().map(|item| item.since).min();
        let requested = self.requested.get(&uid).copied();
        let pending = items.iter().any(|item| matches!(item.work, Work::Admitted(_)));
        for item in &mut items {
            if let Work::Visit(visit) = &mut item.work {
                visit.requested = pending || requested.is_some();
                if pending || requested >= Some(visit.listed) || visit.listed.elapsed() > SNAPSHOT_LIFE {
                    visit.snapshot = None;
                }
            }
        }
        Some(Batch { uid, trigger, items, requested: pending })
    }

    pub(super) fn finish(&mut self, Batch { uid, trigger, items, requested }: Batch) {
        if requested {
            self.requested.insert(uid.clone(), Instant::now());
        }
        let Some(slot) = self.slots.get_mut(&uid) else { return };
        let enrolled = trigger.is_enrolled();
        if trigger.is_recorded() && self.recorded.len() < MAX_RECORDED {
            self.recorded.insert(uid.clone());
        }
        (slot.trigger, slot.running_since) = (Some(trigger), None);
        std::mem::replace(&mut slot.items, items).into_iter().for_each(|arrived| slot.add(arrived));
        slot.items.shrink_to_fit();
        self.busy -= usize::from(!slot.is_busy());
        if slot.behind && !slot.items.iter().any(|item| matches!(item.work, Work::Resync(why) if why >= Resync::Source))
        {
            slot.behind = false;
            self.spread = match self.spread {
                Spread { remaining: 0 | 1, .. } => Spread::default(),
                Spread { done, remaining } => Spread { done: done + 1, remaining: remaining - 1 },
            };
        }
        if slot.is_busy() {
            self.schedule(uid);
        } else if !enrolled && !self.recorded.contains(&uid) {
            self.slots.remove(&uid);
        }
    }

    /// Call it when no request can arrive that is older than one that is finished.
    pub(super) fn forget_recorded(&mut self) {
        for uid in std::mem::take(&mut self.recorded) {
            let is_spent = |slot: &Slot| !slot.is_busy() && !slot.trigger.as_ref().is_some_and(|it| it.is_enrolled());
            if self.slots.get(&uid).is_some_and(is_spent) {
                self.slots.remove(&uid);
            }
        }
    }

    fn schedule(&mut self, uid: Str) {
        let Some(slot) = self.slots.get(&uid).filter(|slot| slot.trigger.is_some()) else { return };
        if slot.items.iter().any(|item| item.is_due() && item.work.is_urgent()) {
            self.urgent.push_back(uid);
        } else if slot.is_ready() {
            self.bulk.push_back(uid);
        } else if let Some(due) = slot.items.iter().filter_map(|item| item.due).min() {
            self.alarms.insert((due, uid));
        }
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|(due, _)| *due)
    }

    pub(super) fn wake(&mut self) {
        while self.alarm().is_some_and(|due| due <= Instant::now()) {
            self.alarms.pop_first().into_iter().for_each(|(_, uid)| self.schedule(uid));
        }
    }

    /// Gives all waiting work a turn now, since the policy has changed.
    pub(super) fn hasten(&mut self) {
        let waiting = self.slots.iter_mut().filter(|(_, slot)| !slot.items.is_empty());
        for (uid, slot) in waiting {
            slot.items.iter_mut().for_each(|item| item.due = Some(Instant::now()));
            self.bulk.push_back(uid.clone());
        }
    }

    pub(super) fn enrolled(&self) -> impl Iterator<Item = Str> {
        let enrolled = |slot: &Slot| slot.trigger.as_ref().is_none_or(|trigger| trigger.is_enrolled());
        self.slots.iter().filter(move |(_, slot)| enrolled(slot)).map(|(uid, _)| uid.clone())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.busy == 0
    }

    /// Forgets what is old, and gives the number of triggers with work and how long the oldest work has waited.
    pub(super) fn tidy(&mut self) -> (usize, Duration) {
        self.requested.retain(|_, handled| handled.elapsed() < SNAPSHOT_LIFE);
        if self.is_idle() {
            return (0, Duration::ZERO);
        }
        let waits =
            self.slots.values().flat_map(|slot| slot.items.iter().map(|item| item.since).chain(slot.running_since));
        (self.busy, waits.min().map(|since| since.elapsed()).unwrap_or_default())
    }
}
