//! What a reconciler must remember across restarts, and when that is written to its ledger.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use pintle_policy::Phase;
use pintle_value::Gvk;
use tokio::sync::Notify;

use super::inventory::{Inventory, Ownership};
use super::ledger::{self, Ledger, LoadedLedger};
use super::rule_history::{ObservedPolicy, RuleHistory};
use crate::policy_version::PolicyVersion;
use crate::retry::{log, persist};
use crate::{Context, Error, Id};

/// How long changes are gathered before they are written.
const WRITE_BEHIND: Duration = Duration::from_secs(2);

pub(super) struct Store {
    cx: Context,
    policy: Mutex<Arc<ObservedPolicy>>,
    inventory: Mutex<Inventory>,
    ledger: tokio::sync::Mutex<Ledger>,
    changed: Notify,
}

impl Store {
    pub(super) fn new(cx: &Context, policy_version: &Arc<PolicyVersion>, loaded: LoadedLedger) -> Self {
        Self {
            cx: cx.clone(),
            ledger: Ledger::new(cx, policy_version, &loaded.history, loaded.config_maps).into(),
            policy: ObservedPolicy::new(policy_version, loaded.history).into(),
            inventory: loaded.inventory.into(),
            changed: Notify::new(),
        }
    }

    /// The latest version of the policy that has been observed.
    pub(super) fn policy(&self) -> Arc<ObservedPolicy> {
        Arc::clone(&self.policy.lock())
    }

    pub(super) fn inventory(&self) -> MutexGuard<'_, Inventory> {
        self.inventory.lock()
    }

    /// What the inventory says about an object, if that still proves ownership.
    pub(super) fn ownership(&self, object: &Id) -> Option<Ownership> {
        let ownership = self.inventory().ownership(object).cloned();
        ownership.filter(|ownership| self.policy().history.has_epoch(&ownership.epoch))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.policy().history.rules.is_empty()
            && self.inventory().is_empty()
            && self.ledger.try_lock().is_ok_and(|ledger| ledger.is_empty())
    }

    /// Records a version of the policy, or its deletion. Says whether a rule has begun a new epoch.
    pub(super) fn observe_policy(&self, policy_version: &Arc<PolicyVersion>) -> bool {
        let mut policy = self.policy.lock();
        let mut history = policy.history.clone();
        // The policy that was there has been deleted, though another may have its name already.
        if !history.policy_uid.is_empty()
            && policy_version
                .version()
                .is_none_or(|(uid, _)| uid != history.policy_uid)
        {
            let deleted = self.cx.api.cluster.policies().deleted(&history.policy_uid);
            let last_version =
                deleted.and_then(|set| PolicyVersion::all(&set, &[Phase::Generate]).into_values().next());
            history.observe_deletion(last_version.as_ref());
        }
        match policy_version.policy {
            Some(_) => history.observe(policy_version),
            None => history.observe_deletion(None),
        }
        let has_new_epoch = history
            .rules
            .values()
            .any(|rule| !policy.history.has_epoch(&rule.epoch));
        *policy = ObservedPolicy::new(policy_version, history);
        self.save_soon();
        has_new_epoch
    }

    /// Notes that the policy generates objects of this kind, so that they are looked for after a restart.
    pub(super) fn add_kind(&self, kind: &Gvk) {
        if !self.policy().history.kinds.contains(kind) {
            self.edit_history(|history| _ = history.kinds.insert(kind.clone()));
        }
    }

    pub(super) fn save_soon(&self) {
        self.changed.notify_one();
    }

    /// Saves a moment after each change. Never returns. `is_idle` says that no trigger is waiting to be reconciled.
    pub(super) async fn write_behind(&self, is_idle: impl Fn() -> bool) {
        loop {
            self.changed.notified().await;
            tokio::time::sleep(WRITE_BEHIND).await;
            if self.policy().history.rules.values().any(|rule| rule.removed) {
                if is_idle() {
                    self.forget_removed_rules();
                }
                self.save_soon();
            }
            persist(|| self.save(), log).await;
        }
    }

    /// Brings the ledger up to date. Callers that overlap share their writes.
    pub(super) async fn save(&self) -> Result<(), Error> {
        let mut ledger = self.ledger.lock().await;
        self.write_history(&mut ledger).await?;
        let dirty = self.inventory().dirty.clone();
        for page in dirty {
            self.inventory().dirty.remove(&page);
            let rows = ledger::rows(&self.inventory(), page);
            if let Err(error) = ledger.store_page(page, rows).await {
                self.inventory().dirty.insert(page);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Saves the rule history alone. If that is saved already, this does not wait for a page that is being written.
    pub(super) async fn save_history(&self) -> Result<(), Error> {
        if self.policy().is_saved.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.write_history(&mut *self.ledger.lock().await).await
    }

    async fn write_history(&self, ledger: &mut Ledger) -> Result<(), Error> {
        let policy = self.policy();
        let has_generated = !policy.history.kinds.is_empty() || !self.inventory().is_empty();
        if has_generated && !policy.history.rules.is_empty() {
            ledger.store_history(&policy.history).await?;
        } else {
            ledger.remove_history().await?;
        }
        policy.is_saved.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// A removed rule is remembered until all its objects have been deleted or released.
    fn forget_removed_rules(&self) {
        let inventory = self.inventory();
        self.edit_history(|history| {
            history
                .rules
                .retain(|name, rule| !rule.removed || inventory.has_rule(name))
        });
    }

    fn edit_history(&self, edit: impl FnOnce(&mut RuleHistory)) {
        let mut policy = self.policy.lock();
        let mut history = policy.history.clone();
        edit(&mut history);
        *policy = ObservedPolicy::new(&policy.policy_version, history);
    }
}
