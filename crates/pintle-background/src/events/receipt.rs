//! The annotation by which a target shows what it has been written for, so that repeated work has no second effect.
//!
//! It is written together with the change itself, so no crash can come between the two. It holds the latest receipts,
//! each as `TRIGGER.EVENT.VERSION`: hashes of the rule with its trigger and of the event, and the resourceVersion of
//! the trigger on which the rule ran. A later event that this version already includes is not run again.

use pintle_policy::Reads;
use pintle_policy::matcher::Operation;
use pintle_value::{Str, Value};

use super::run::Event;
use crate::plan::{Rule, short_hash};

pub(crate) const RECEIPTS: &str = "mutate.kyverno.io/receipts";
/// Only unfinished events need theirs, and a target seldom has more than a few triggers.
const MOST_RECEIPTS: usize = 16;

#[derive(Clone)]
pub(super) struct Receipt {
    trigger: Str,
    event: Str,
    /// The resourceVersion of the trigger that the event's write replaced. Work on any later state includes this event.
    replaces: u64,
    /// The resourceVersion of the trigger on which the work is done.
    covers: u64,
}

impl Receipt {
    pub(super) fn new(rule: &Rule, event: &Event<'_>) -> Self {
        let request = event.request;
        let is_write = request.origin == pintle_engine::Origin::Admission && request.api().subresource.is_empty();
        let replaces = match request.operation() {
            Operation::Create | Operation::Update if is_write => request.old_object().revision(),
            _ => u64::MAX,
        };
        // What a rule does for one user is not done for the next.
        let covers = if rule.reads(Reads::USER) {
            request.old_object().revision()
        } else {
            request.object().revision()
        };
        let trigger = format!("{} {} {}", rule.entry.policy.id, rule.name(), request.subject().uid());
        Self {
            event: short_hash::<6>(&format!("{trigger} {}", event.name)),
            trigger: short_hash::<6>(&trigger),
            replaces,
            covers,
        }
    }

    /// A receipt that keeps only this event from being repeated, and lets later ones run.
    pub(super) fn for_this_event_only(&self) -> Self {
        Self {
            covers: 0,
            ..self.clone()
        }
    }

    pub(super) fn is_on(&self, target: &Value) -> bool {
        receipts(target).any(|receipt| {
            let mut parts = receipt.split('.');
            let is_same_trigger = parts.next() == Some(&self.trigger);
            let is_same_event = parts.next() == Some(&self.event);
            let covers = parts.next().and_then(|it| it.parse::<u64>().ok());
            is_same_trigger && (is_same_event || covers > Some(self.replaces))
        })
    }

    pub(super) fn put_on(&self, target: &mut Value) {
        let own = format!("{}.{}.{}", self.trigger, self.event, self.covers);
        let all: Vec<_> = std::iter::once(own.as_str())
            .chain(receipts(target))
            .take(MOST_RECEIPTS)
            .collect();
        let text = all.join(",");
        target.set(&["metadata", "annotations", RECEIPTS], text);
    }
}

fn receipts(target: &Value) -> impl Iterator<Item = &str> {
    target.annotations()[RECEIPTS].text().split_terminator(',')
}
