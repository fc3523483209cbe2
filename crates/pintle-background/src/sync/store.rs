//! When the reconciler's memory is written to its ledger.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::Gvk;

use super::rules::{Rules, Version};
use super::{Reconciler, ledger};
use crate::Error;
use crate::retry::{log, persist};

/// How long changes are gathered before they are written.
const WRITE_BEHIND: Duration = Duration::from_secs(2);

impl Reconciler {
    /// Never returns.
    pub(super) async fn write_behind(&self) {
        loop {
            self.ledger_changed.notified().await;
            tokio::time::sleep(WRITE_BEHIND).await;
            self.forget_removed_rules();
            persist(|| self.save(), log).await;
        }
    }

    fn edit_rules(&self, edit: impl FnOnce(&mut Rules)) {
        let mut version = self.version.lock();
        let mut rules = version.rules.clone();
        edit(&mut rules);
        *version = Arc::new(Version {
            plan: Arc::clone(&version.plan),
            rules,
        });
    }

    /// Makes sure that objects of this kind are watched, and are looked for after a restart.
    pub(super) async fn note_kind(self: &Arc<Self>, kind: Gvk) -> Result<(), Error> {
        if !self.version().rules.kinds.contains(&kind) {
            self.edit_rules(|rules| _ = rules.kinds.insert(kind.clone()));
        }
        self.watch(&kind);
        self.save_rules().await
    }

    /// A removed rule is remembered until its objects have been dealt with.
    fn forget_removed_rules(&self) {
        if self.version().rules.rules.values().any(|word| word.removed) {
            let barrier = &self.shared.barrier;
            let is_quiet = self.queue.is_empty() && barrier.has_passed(barrier.mark(), &self.policy);
            let inventory = self.inventory.lock();
            self.edit_rules(|rules| {
                rules
                    .rules
                    .retain(|name, word| !word.removed || !is_quiet || inventory.has_rule(name))
            });
            self.ledger_changed.notify_one();
        }
    }

    /// Brings the ledger up to date. Callers that overlap share their writes.
    pub(super) async fn save(&self) -> Result<(), Error> {
        self.save_rules().await?;
        let mut ledger = self.ledger.lock().await;
        let dirty = self.inventory.lock().dirty.clone();
        for page in dirty {
            let parts = {
                let mut inventory = self.inventory.lock();
                inventory.dirty.remove(&page);
                ledger::parts(&inventory, page)
            };
            ledger
                .store_page(page, parts)
                .await
                .inspect_err(|_| _ = self.inventory.lock().dirty.insert(page))?;
        }
        Ok(())
    }

    async fn save_rules(&self) -> Result<(), Error> {
        let mut ledger = self.ledger.lock().await;
        let rules = &self.version().rules;
        let has_generated = !rules.kinds.is_empty() || !self.inventory.lock().is_empty();
        let is_needed = has_generated && !rules.rules.is_empty();
        ledger.store_rules(is_needed.then_some(rules)).await
    }
}
