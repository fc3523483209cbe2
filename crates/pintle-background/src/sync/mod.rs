//! Keeps the objects that one policy generates in sync with their triggers and sources.
//!
//! The reconciler is keyed by trigger name, and does the same whatever woke it:
//!
//! 1. `reconcile` reads the trigger, from a cache if it can.
//! 2. `desired` evaluates the rules that match the trigger. It names each object that they want, or wanted before.
//! 3. The claims on those objects go into the `inventory`, which the `ledger` keeps across restarts.
//! 4. `decide` answers keep, write, release or delete for each object, and `apply` carries that out.
//! 5. If an object is to be deleted or released, steps 1 to 4 are repeated on direct reads, and only then is it.
//!
//! A rule comes to match a trigger through a stored write of the trigger, through `generateExisting`, or because
//! `discover` finds an object that is labelled as generated for it.
//!
//! It guarantees that one trigger is never reconciled twice at once, that only the strongest claim on an object writes
//! it, and that an object is deleted only if the policy owns it and nothing claims it. It assumes that the reconcilers
//! of all policies run in one process, since they compare their claims in memory.

mod apply;
mod barrier;
mod claims;
pub(crate) mod decide;
mod desired;
mod discover;
mod inventory;
mod ledger;
mod object_states;
mod observe;
mod reconcile;
mod rule_history;
mod sources;
mod store;
mod watch;
mod write;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use barrier::Scope;
pub(crate) use barrier::{DeletionBarrier, DeletionHold};
pub(crate) use claims::AllClaims;
use desired::{AdmittedWrite, Candidate, Evidence};
use futures::FutureExt;
use inventory::RuleMatch;
use jiff::Timestamp;
pub(crate) use ledger::{LoadedLedger, PREFIX as LEDGER_PREFIX, load};
use object_states::ObjectStates;
use parking_lot::Mutex;
use pintle_engine::Request;
use pintle_value::{Gvk, Str, Value};
use reconcile::PendingWork;
use sources::Sources;
use store::Store;
use tokio::time::Instant;
use watch::Watches;

use crate::evaluate::ReadFrom;
use crate::generated::Cause;
use crate::leader::Shared;
use crate::policy_version::{PolicyVersion, Rule};
use crate::progress::{Progress, Ticket};
use crate::queue::{Key, Priority, Queue};
use crate::status::Tracker;
use crate::{Error, Id};

/// How long a listed trigger may be used without being read again.
pub(crate) const SNAPSHOT_LIFE: Duration = Duration::from_secs(60);
/// How long the user who edited a copy is remembered. This is longer than a repair is ever put off.
const EDITOR_REMEMBERED: Duration = Duration::from_secs(120);

pub(crate) struct Reconciler {
    shared: Arc<Shared>,
    policy: pintle_policy::Id,
    store: Store,
    pub(crate) queue: Queue,
    /// What the next reconciliation of each trigger starts from, besides the inventory.
    work: Mutex<BTreeMap<Key, Box<PendingWork>>>,
    /// When a trigger was last seen to change. It is kept for as long as a list may show an earlier state.
    changed: Mutex<BTreeMap<Key, Instant>>,
    sources: Arc<Sources>,
    watches: Watches,
    objects: ObjectStates,
    /// Counts the triggers that have not been reconciled since their source changed.
    pub(crate) source_change: Progress,
    pub(crate) tracker: Arc<Tracker>,
    /// Who has lately edited or deleted a copy, and when.
    editors: Mutex<BTreeMap<Id, (Str, Instant)>>,
}

/// A write of a trigger that the API server is known to have stored.
pub(crate) struct TriggerWrite<'a> {
    /// The trigger as it is now. `None` if it has been deleted, or was not read.
    pub(crate) live: Option<&'a Value>,
    pub(crate) request: &'a Request,
    /// The trigger as this write left it. The request may hold a later state.
    pub(crate) sent: &'a Value,
    /// The rules with sync that the request matches.
    pub(crate) rules: Vec<&'a Rule>,
    pub(crate) time: Timestamp,
    /// The version of the policy whose rules applied at that time. Empty if that is not known.
    pub(crate) admitted_under: &'a Str,
    /// Whether no later write of the trigger has been recorded.
    pub(crate) is_latest: bool,
    pub(crate) user: &'a str,
    /// How many writes of ours led to it.
    pub(crate) depth: u8,
    pub(crate) hold: Option<Arc<DeletionHold>>,
}

impl Reconciler {
    pub(crate) fn new(shared: &Arc<Shared>, policy_version: &Arc<PolicyVersion>, ledger: LoadedLedger) -> Arc<Self> {
        let reconciler = Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let source_changed = move |trigger: &Key| {
                if let Some(this) = this.upgrade() {
                    this.source_changed(trigger);
                }
            };
            Self {
                shared: Arc::clone(shared),
                policy: policy_version.id.clone(),
                store: Store::new(&shared.cx, policy_version, ledger),
                queue: Queue::default(),
                work: Mutex::default(),
                changed: Mutex::default(),
                sources: Sources::new(&shared.cx.api, source_changed),
                watches: Watches::default(),
                objects: ObjectStates::default(),
                source_change: Progress::default(),
                tracker: shared.cx.trackers.track((&policy_version.id).into()),
                editors: Mutex::default(),
            }
        });
        shared.claims.register(&reconciler);
        reconciler
    }

    /// Must be called with every version of the policy that is seen, the first included.
    pub(crate) fn set_policy_version(self: &Arc<Self>, policy_version: &Arc<PolicyVersion>) {
        let has_new_epoch = self.store.observe_policy(policy_version);
        if has_new_epoch {
            // Listing again finds the objects that the rule may now adopt.
            self.stop_watching();
        }
        for kind in &self.store.policy().history.kinds {
            self.watch(kind);
        }
    }

    /// Never returns.
    pub(crate) async fn run(self: &Arc<Self>) {
        let shared = &self.shared;
        let reconcile_all = async {
            // The origins of the objects may hold claims that the ledger lost in a crash.
            self.watches.listed().await;
            let process = |trigger| reconcile::process(self, trigger).boxed();
            self.queue
                .run(shared.cx.options.workers, &shared.sync_permits, process)
                .await;
        };
        let is_idle = || self.queue.is_empty() && shared.barrier.has_passed(shared.barrier.mark(), &self.policy, &[]);
        futures::join!(reconcile_all, self.store.write_behind(is_idle));
    }

    /// Keeps this policy from deleting until the hold is dropped, or its trigger has been evaluated.
    pub(crate) fn hold(&self) -> Arc<DeletionHold> {
        self.shared.barrier.hold(Scope::Policy(self.policy.clone()))
    }

    /// As [`Self::hold`], for the first run of a version. A policy that runs on existing triggers may be there to
    /// replace another, whose objects must last until it has claimed them. So it keeps other policies from deleting
    /// too.
    pub(crate) fn hold_for_first_run(&self, policy_version: &PolicyVersion) -> Arc<DeletionHold> {
        if policy_version.synchronized().any(Rule::runs_on_existing) {
            self.shared
                .barrier
                .hold(Scope::Namespace(self.policy.namespace.clone()))
        } else {
            self.hold()
        }
    }

    /// Reconciles a trigger that was written. After a success, nothing about the write is lost in a crash.
    pub(crate) async fn handle_write(&self, trigger: &Key, write: TriggerWrite<'_>) -> Result<(), Error> {
        let is_known = self.note_change(trigger);
        if !is_known && write.rules.is_empty() {
            return Ok(());
        }
        let request = write.request;
        let candidates = write.rules.iter().map(|rule| Candidate {
            rule_match: RuleMatch {
                rule: rule.name().clone(),
                policy_uid: rule.entry.policy.source.uid().into(),
                trigger_uid: request.subject().uid().into(),
                cause: Cause::of(request, rule),
                rank: request.subject().revision(),
                ..RuleMatch::default()
            },
            evidence: Evidence::Admitted(Box::new(AdmittedWrite {
                request: request.clone(),
                sent: write.sent.clone(),
                time: write.time,
                admitted_under: write.admitted_under.clone(),
                is_latest: write.is_latest,
            })),
        });
        let progress = Progress::default();
        self.enqueue(trigger, Priority::Urgent, |work| {
            work.admitted.splice(..0, candidates);
            work.snapshot = write.live.map(|live| (live.clone(), Instant::now()));
            work.needs_read = write.live.is_none();
            work.depth = write.depth;
            work.user = write.user.into();
            work.tickets.push(progress.ticket());
            work.holds.extend(write.hold);
        });
        progress.until(|counts| counts.waiting == 0).await;
        self.store.save().await?;
        progress.counts().error.map_or(Ok(()), Err)
    }

    /// Has a trigger read again and reconciled, if any rule matches it.
    pub(crate) fn recheck_trigger(&self, trigger: &Key) {
        if self.note_change(trigger) {
            self.enqueue(trigger, Priority::Urgent, |work| work.needs_read = true);
        }
    }

    /// Queues a trigger that was `listed` at some time. With `discover`, objects that are labelled as generated for it
    /// are looked for.
    pub(crate) fn enqueue_listed(
        &self,
        trigger: Value,
        listed: Instant,
        discover: bool,
        ticket: Ticket,
        hold: &Arc<DeletionHold>,
    ) {
        let key = Arc::new(Id::of(&trigger));
        let has_changed_since = self.changed.lock().get(&key).is_some_and(|changed| *changed >= listed);
        self.enqueue(&key, Priority::Bulk, |work| {
            if has_changed_since {
                work.needs_read = true;
            } else {
                work.snapshot.get_or_insert((trigger, listed));
            }
            work.discover |= discover;
            work.tickets.push(ticket);
            work.holds.push(Arc::clone(hold));
        });
    }

    /// Queues the triggers in the inventory that a list did not show.
    pub(crate) fn enqueue_unlisted(&self, was_listed: impl Fn(&Id) -> bool) {
        let triggers = self.store.inventory().triggers();
        for trigger in triggers.iter().filter(|trigger| !was_listed(trigger)) {
            self.enqueue(trigger, Priority::Bulk, |work| work.needs_read = true);
        }
    }

    /// Tells of a write that is under way, in case the object is a source or a copy that cannot be watched.
    pub(crate) fn expect_write(&self, id: &Id) {
        self.sources.expect_write(id);
        if !self.is_watched(id) {
            self.recheck_object(id, Duration::from_secs(1));
        }
    }

    /// Whether a change to this generated object will be noticed at once.
    pub(crate) fn is_watched(&self, id: &Id) -> bool {
        self.watches.is_current(&id.gvk()) && self.objects.is_listed(id)
    }

    /// Has a generated object read again, no sooner than `delay`.
    pub(crate) fn recheck_object(&self, id: &Id, delay: Duration) {
        self.objects.invalidate(id);
        self.wake_claimant(id, delay);
    }

    /// Tells who is changing a copy, for the history entry of its repair.
    pub(crate) fn note_editor(&self, copy: &Id, user: &str) {
        self.editors.lock().insert(copy.clone(), (user.into(), Instant::now()));
    }

    /// Shows every object as pending in the status, until its trigger has been reconciled.
    pub(crate) fn mark_all_pending(&self) {
        let triggers = self.store.inventory().triggers();
        for trigger in &triggers {
            let objects = self.store.inventory().reported_objects(trigger);
            self.tracker.set(trigger, objects, Vec::new());
            self.tracker.mark_pending(trigger);
        }
    }

    /// Forgets what is old. Says whether nothing is left to do or to remember.
    pub(crate) fn prune(&self) -> bool {
        self.changed
            .lock()
            .retain(|_, changed| changed.elapsed() < SNAPSHOT_LIFE);
        self.editors
            .lock()
            .retain(|_, (_, edited)| edited.elapsed() < EDITOR_REMEMBERED);
        self.queue.is_empty() && self.store.is_empty()
    }

    /// Notes that a trigger has changed. Says whether it is in the inventory, or may be about to be.
    fn note_change(&self, trigger: &Key) -> bool {
        self.changed.lock().insert(Arc::clone(trigger), Instant::now());
        self.queue.contains(trigger) || !self.store.inventory().rule_matches(trigger).is_empty()
    }

    fn enqueue(&self, trigger: &Key, priority: Priority, edit: impl FnOnce(&mut PendingWork)) {
        edit(self.work.lock().entry(Arc::clone(trigger)).or_default());
        self.queue.add(trigger, priority);
    }

    fn source_changed(&self, trigger: &Key) {
        self.tracker.mark_pending(trigger);
        self.enqueue(trigger, Priority::Bulk, |work| {
            if work.tickets.iter().any(|ticket| ticket.belongs_to(&self.source_change)) {
                return;
            }
            self.source_change.edit(|counts| {
                // The last change has been copied everywhere, so the count begins again.
                if counts.remaining() == 0 {
                    counts.done = 0;
                }
            });
            work.tickets.push(self.source_change.ticket());
        });
    }

    /// Queues the trigger that has the strongest claim on an object.
    fn wake_claimant(&self, id: &Id, delay: Duration) {
        let Some(trigger) = self.store.inventory().strongest_trigger(id) else {
            return;
        };
        let repair_delay = self.objects.repair_delay(id);
        if !repair_delay.is_zero() {
            self.tracker.mark_pending(&trigger);
        }
        self.queue.add_after(&trigger, delay.max(repair_delay));
    }

    fn watch(self: &Arc<Self>, kind: &Gvk) {
        if self.store.policy().history.rules.is_empty() {
            self.stop_watching();
        } else {
            self.watches.start(self, kind);
        }
    }

    fn stop_watching(&self) {
        self.watches.clear();
        self.objects.clear();
    }

    /// Lets an evaluation read sources and Namespaces from memory.
    fn caches(&self) -> ReadFrom {
        let sources = Arc::clone(&self.sources);
        ReadFrom::Cache {
            cache: Arc::new(move |selection| sources.get(selection)),
            namespaces: true,
        }
    }
}
