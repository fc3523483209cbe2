//! Keeps the objects that one policy generates in sync with their triggers and sources.
//!
//! A trigger is *enrolled* in a rule by a stored write, by `generateExisting`, or by having an object that is labelled
//! as generated for it. Each turn of a trigger does the same, whatever caused it:
//!
//! 1. `desired` evaluates its enrollments, and names each object that it wants or has a claim on.
//! 2. The claims go into the `inventory`, which the `ledger` stores.
//! 3. `decide` answers keep, write, release or delete for each object, and `step` carries that out.
//! 4. If anything is to be given up, steps 1 to 3 are done again on direct reads, and only then is it.

mod attribution;
mod barrier;
pub(crate) mod decide;
mod desired;
mod discover;
mod inventory;
mod ledger;
mod observe;
mod peers;
mod reconcile;
mod rules;
mod sources;
mod standing;
mod step;
mod store;
mod watch;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use barrier::Scope;
pub(crate) use barrier::{Barrier, Hold};
use desired::{Basis, Candidate};
use futures::FutureExt;
use inventory::{Enrollment, Inventory};
use jiff::Timestamp;
use ledger::Ledger;
pub(crate) use ledger::{PREFIX as LEDGER_PREFIX, Stored, load};
use parking_lot::Mutex;
pub(crate) use peers::Peers;
use pintle_engine::Request;
use pintle_value::{Str, Value};
use reconcile::Work;
use rules::Version;
use sources::Sources;
use tokio::sync::Notify;
use tokio::time::Instant;
use watch::Watches;

use crate::generated::Cause;
use crate::leader::Shared;
use crate::plan::{Plan, Rule};
use crate::progress::{Progress, Ticket};
use crate::queue::{Key, Priority, Queue};
use crate::status::Tracker;
use crate::{Error, Id};

/// How long a listed trigger may be used without being read again.
pub(crate) const SNAPSHOT_LIFE: Duration = Duration::from_secs(60);
/// Longer than a repair is ever put off.
const EDITOR_REMEMBERED: Duration = Duration::from_secs(120);

pub(crate) struct Reconciler {
    shared: Arc<Shared>,
    policy: pintle_policy::Id,
    version: Mutex<Arc<Version>>,
    inventory: Mutex<Inventory>,
    ledger: tokio::sync::Mutex<Ledger>,
    ledger_changed: Notify,
    pub(crate) queue: Queue,
    /// What the next turn of each trigger starts from, besides the inventory.
    work: Mutex<BTreeMap<Key, Box<Work>>>,
    /// When a trigger was last seen to change, for as long as a list may show an earlier state.
    changed: Mutex<BTreeMap<Key, Instant>>,
    sources: Arc<Sources>,
    watches: Watches,
    /// The triggers that have yet to take in a change of their source.
    pub(crate) source_change: Progress,
    pub(crate) tracker: Arc<Tracker>,
    /// Who has lately edited or deleted a copy, and when.
    editors: Mutex<BTreeMap<Id, (Str, Instant)>>,
}

/// A confirmed write of a trigger.
pub(crate) struct Admitted<'a> {
    /// `None` if it has been deleted, or was not read.
    pub(crate) live: Option<&'a Value>,
    /// The rules that it sets off, with the request.
    pub(crate) enrolls: Vec<(&'a Rule, &'a Request)>,
    pub(crate) time: Timestamp,
    pub(crate) user: &'a str,
    /// How many writes of ours led to it.
    pub(crate) depth: u8,
    pub(crate) hold: Option<Arc<Hold>>,
}

impl Reconciler {
    pub(crate) fn new(shared: &Arc<Shared>, plan: &Arc<Plan>, stored: Stored) -> Arc<Self> {
        let Stored {
            rules,
            inventory,
            config_maps,
        } = stored;
        let reconciler = Arc::new_cyclic(|this: &std::sync::Weak<Self>| {
            let this = this.clone();
            let source_changed = move |trigger: &Key| _ = this.upgrade().inspect(|this| this.source_changed(trigger));
            Self {
                shared: Arc::clone(shared),
                policy: plan.id.clone(),
                ledger: Ledger::new(&shared.cx, plan, &rules, config_maps).into(),
                version: Mutex::new(Arc::new(Version {
                    plan: Arc::clone(plan),
                    rules,
                })),
                inventory: inventory.into(),
                ledger_changed: Notify::new(),
                queue: Queue::default(),
                work: Mutex::default(),
                changed: Mutex::default(),
                sources: Sources::new(&shared.cx.api, source_changed),
                watches: Watches::default(),
                source_change: Progress::default(),
                tracker: shared.cx.track((&plan.id).into()),
                editors: Mutex::default(),
            }
        });
        shared.peers.add(&reconciler);
        reconciler
    }

    /// To be called with every version of the policy that is seen, the first included.
    pub(crate) fn set_plan(self: &Arc<Self>, plan: &Arc<Plan>) {
        let mut version = self.version.lock();
        let mut rules = version.rules.clone();
        // The policy that was there has been deleted, though another may have its name already.
        if !rules.policy_uid.is_empty() && plan.version().is_none_or(|(uid, _)| uid != rules.policy_uid) {
            let last = self.shared.cx.api.cluster.policies().deleted(&rules.policy_uid);
            let last = last.and_then(|set| Plan::all(&set, &[pintle_policy::Phase::Generate]).into_values().next());
            rules.observe_deletion(last.as_ref());
        }
        match plan.policy {
            Some(_) => rules.observe(plan),
            None => rules.observe_deletion(None),
        }
        let is_new_epoch = rules.rules.values().any(|word| !version.rules.has_epoch(&word.epoch));
        let kinds = rules.kinds.clone();
        *version = Arc::new(Version {
            plan: Arc::clone(plan),
            rules,
        });
        drop(version);
        if is_new_epoch {
            self.watches.clear();
        }
        kinds.iter().for_each(|kind| self.watch(kind));
        self.ledger_changed.notify_one();
    }

    /// Never returns.
    pub(crate) async fn run(self: &Arc<Self>) {
        let Shared { cx, sync_permits, .. } = &*self.shared;
        let turns = async {
            // The origins of the objects may hold enrollments that the ledger lost in a crash.
            self.watches.listed().await;
            self.queue
                .run(cx.options.workers, sync_permits, |trigger| self.turn(trigger).boxed())
                .await;
        };
        futures::join!(turns, self.write_behind());
    }

    /// Keeps objects from being deleted until the hold is dropped, or its trigger has been evaluated.
    pub(crate) fn hold(&self) -> Arc<Hold> {
        self.shared.barrier.hold(Scope::Policy(self.policy.clone()))
    }

    /// As [`Self::hold`], for the first run of a version. One that runs on existing triggers may be there to replace
    /// another policy, whose objects must last until it has claimed them.
    pub(crate) fn hold_for_first_run(&self, plan: &Plan) -> Arc<Hold> {
        if plan.synchronized().any(Rule::runs_on_existing) {
            self.shared
                .barrier
                .hold(Scope::Namespace(self.policy.namespace.clone()))
        } else {
            self.hold()
        }
    }

    /// Enrolls the trigger and gives it a turn. After a success, nothing of the write is lost in a crash.
    pub(crate) async fn admit(&self, trigger: &Key, admitted: Admitted<'_>) -> Result<(), Error> {
        let Admitted {
            live,
            enrolls,
            time,
            user,
            depth,
            hold,
        } = admitted;
        if !self.note_change(trigger) && enrolls.is_empty() {
            return Ok(());
        }
        let candidates = enrolls.into_iter().map(|(rule, request)| Candidate {
            enrollment: Enrollment {
                rule: rule.name().clone(),
                policy_uid: rule.entry.policy.source.uid().into(),
                trigger_uid: request.subject().uid().into(),
                cause: Cause::of(request, rule),
                rank: request.subject().revision(),
                ..Enrollment::default()
            },
            basis: Basis::Admitted(Box::new(request.clone()), time),
        });
        let progress = Progress::default();
        self.add(trigger, Priority::Urgent, |work| {
            work.admitted.splice(..0, candidates);
            work.snapshot = live.map(|live| (live.clone(), Instant::now()));
            work.needs_read = live.is_none();
            work.depth = depth;
            work.user = user.into();
            work.tickets.push(progress.ticket());
            work.holds.extend(hold);
        });
        progress.until(|counts| counts.waiting == 0).await;
        self.save().await?;
        progress.counts().error.map_or(Ok(()), Err)
    }

    /// Gives a turn to a trigger that may have changed.
    pub(crate) fn check(&self, trigger: &Key) {
        if self.note_change(trigger) {
            self.add(trigger, Priority::Urgent, |work| work.needs_read = true);
        }
    }

    /// Says whether the trigger is enrolled, or may be about to be.
    fn note_change(&self, trigger: &Key) -> bool {
        self.changed.lock().insert(Arc::clone(trigger), Instant::now());
        self.queue.contains(trigger) || !self.inventory.lock().enrollments(trigger).is_empty()
    }

    /// Gives a turn to a trigger that was `listed` at some time. With `discover`, objects that are labelled as its own
    /// enroll it.
    pub(crate) fn visit(&self, trigger: Value, listed: Instant, discover: bool, ticket: Ticket, hold: &Arc<Hold>) {
        let key = Arc::new(Id::of(&trigger));
        let is_overtaken = self.changed.lock().get(&key).is_some_and(|changed| *changed >= listed);
        self.add(&key, Priority::Bulk, |work| {
            if is_overtaken {
                work.needs_read = true;
            } else {
                work.snapshot.get_or_insert((trigger, listed));
            }
            work.discover |= discover;
            work.tickets.push(ticket);
            work.holds.push(Arc::clone(hold));
        });
    }

    /// Gives a turn to the enrolled triggers that `was_visited` does not name.
    pub(crate) fn visit_rest(&self, was_visited: impl Fn(&Id) -> bool) {
        let triggers = self.inventory.lock().triggers();
        for trigger in triggers.iter().filter(|trigger| !was_visited(trigger)) {
            self.add(trigger, Priority::Bulk, |work| work.needs_read = true);
        }
    }

    /// Tells of a write that is under way, in case the object is a source or is claimed, and cannot be watched.
    pub(crate) fn expect(&self, id: &Id) {
        self.sources.expect(id);
        if !self.is_watched(id) {
            self.look_again(id, Duration::from_secs(1));
        }
    }

    /// Tells who is changing a copy, for the record of its repair.
    pub(crate) fn note_editor(&self, copy: &Id, user: &str) {
        self.editors.lock().insert(copy.clone(), (user.into(), Instant::now()));
    }

    /// Forgets what is old. Says whether nothing is left to do or to remember.
    pub(crate) fn tidy(&self) -> bool {
        self.changed
            .lock()
            .retain(|_, changed| changed.elapsed() < SNAPSHOT_LIFE);
        self.editors
            .lock()
            .retain(|_, (_, edited)| edited.elapsed() < EDITOR_REMEMBERED);
        self.queue.is_empty()
            && self.version().rules.rules.is_empty()
            && self.inventory.lock().is_empty()
            && self.ledger.try_lock().is_ok_and(|ledger| ledger.is_empty())
    }

    fn version(&self) -> Arc<Version> {
        Arc::clone(&self.version.lock())
    }

    fn add(&self, trigger: &Key, priority: Priority, edit: impl FnOnce(&mut Work)) {
        edit(self.work.lock().entry(Arc::clone(trigger)).or_default());
        self.queue.add(trigger, priority);
    }

    fn source_changed(&self, trigger: &Key) {
        self.tracker.expect(trigger);
        self.add(trigger, Priority::Bulk, |work| {
            if !work.tickets.iter().any(|ticket| ticket.belongs_to(&self.source_change)) {
                self.source_change
                    .edit(|counts| counts.done *= usize::from(counts.remaining() > 0));
                work.tickets.push(self.source_change.ticket());
            }
        });
    }
}
