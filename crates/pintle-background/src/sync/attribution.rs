//! What the history says about the writes of sync.

use pintle_value::{Str, Value};

use super::decide::{RuleState, Write};
use super::desired::Item;
use super::observe::Wanted;
use super::step::Step;
use crate::history::{Attribution, Verb, changed_keys};

impl Step<'_> {
    pub(super) fn attribution(&self, item: &Item, reason: &str) -> Attribution {
        Attribution {
            rule: item.rule.clone(),
            trigger: Some((**self.trigger).clone()),
            source: item.claim.source.as_deref().cloned(),
            user: if item.rule_state == RuleState::Synchronizing {
                self.user.clone()
            } else {
                Str::default()
            },
            reason: reason.into(),
            ..Attribution::new(&self.reconciler.policy)
        }
    }
}

impl Wanted<'_> {
    /// `live` is null for a creation, and only a stub unless it `was_read`.
    pub(super) fn record(&self, write: Write, live: &Value, was_read: bool, stored: &Value) {
        let reconciler = self.step.reconciler;
        let (verb, reason) = match write {
            Write::Add => (Verb::Mutated, ""),
            Write::Create if self.was_in_sync => (Verb::Repaired, "it had been deleted"),
            Write::Create => (Verb::Created, ""),
            _ if self.was_in_sync => (Verb::Repaired, "it had been edited"),
            _ if self.step.owns(live) => (Verb::Updated, ""),
            _ => (Verb::TookOver, "it differed from what the rule asks for"),
        };
        let mut attribution = self.step.attribution(self.item, reason);
        attribution.keys = match &attribution.source {
            Some(_) if was_read => changed_keys(live, stored),
            Some(source) if write != Write::Create => reconciler.sources.changed_keys(source),
            // A rule may take the name of a key from a Secret's data.
            None if was_read => changed_keys(live, stored)
                .iter()
                .map(|key| self.manifest.secrecy.mask(key).as_ref().into())
                .collect(),
            _ => Vec::new(),
        };
        if verb == Verb::Repaired {
            let editor = reconciler.editors.lock().remove(&self.manifest.id);
            attribution.user = editor.map(|(user, _)| user).unwrap_or_default();
        }
        reconciler.shared.cx.record(verb, stored, attribution);
    }
}
