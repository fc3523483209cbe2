//! The annotation by which a target shows what it has been written for, so that repeated work has no second effect.
//!
//! It is written together with the change itself, so no crash can come between the two. It holds the latest receipts,
//! each as `TRIGGER.EVENT.VERSION`: hashes of the rule with its trigger and of the event, and the resourceVersion of
//! the trigger on which the rule ran. A later event that this version already includes is not run again.
//!
//! A new leader begins an unfinished run for a policy change anew, so the receipts of that run must all be kept. They
//! end in `.POLICY`, a hash of the policy. The first receipt that the policy writes after the run lets them go.

use pintle_policy::Reads;
use pintle_policy::matcher::Operation;
use pintle_value::{Str, Value};

use super::run::Event;
use crate::hash::short_hash;
use crate::policy_version::Rule;

pub(crate) const RECEIPTS: &str = "mutate.kyverno.io/receipts";
/// Only unfinished events need theirs, and a target seldom has more than a few triggers.
const MOST_RECEIPTS: usize = 16;
/// The bound on the annotation while it holds the receipts of a run. An object may have 256 KiB of annotations.
const MOST_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(super) struct Receipt {
    trigger: Str,
    event: Str,
    /// The resourceVersion of the trigger that the event's write replaced. Work on any later state includes this event.
    replaces: u64,
    /// The resourceVersion of the trigger on which the work is done.
    covers: u64,
    policy: Str,
    is_for_policy_change: bool,
    /// Whether the run for the policy's last change is stored as finished.
    has_finished_run: bool,
}

impl Receipt {
    pub(super) fn new(rule: &Rule, event: &Event<'_>, has_finished_run: bool) -> Self {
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
            policy: short_hash::<3>(&rule.entry.policy.id.to_string()),
            is_for_policy_change: event.is_for_policy_change,
            has_finished_run,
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
        let mut text = format!("{}.{}.{}", self.trigger, self.event, self.covers);
        if self.is_for_policy_change {
            text = format!("{text}.{}", self.policy);
        }
        let mut counted = 1;
        for receipt in receipts(target) {
            if !self.may_be_of_unfinished_run(receipt) {
                counted += 1;
                if counted > MOST_RECEIPTS {
                    continue;
                }
            }
            if text.len() + receipt.len() >= MOST_BYTES {
                break;
            }
            text.extend([",", receipt]);
        }
        target.set(&["metadata", "annotations", RECEIPTS], text);
    }

    /// Only the policy that wrote a receipt knows whether its run has finished.
    fn may_be_of_unfinished_run(&self, receipt: &str) -> bool {
        let policy = receipt.split('.').nth(3);
        policy.is_some_and(|policy| policy != self.policy.as_str() || !self.has_finished_run)
    }
}

pub(super) fn carry_over(from: &Value, to: &mut Value) {
    if let Some(receipts) = from.annotations().get(RECEIPTS) {
        to.set(&["metadata", "annotations", RECEIPTS], receipts);
    }
}

fn receipts(target: &Value) -> impl Iterator<Item = &str> {
    target.annotations()[RECEIPTS].text().split_terminator(',')
}
