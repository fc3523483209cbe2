//! The events that an evaluation gives.

use std::sync::Arc;

use pintle_engine::{Outcome, Status};
use pintle_policy::Phase;
use pintle_value::Value;

use super::{Action, Event, Events, Reason, Reference, Source};

/// See [`Events::outcomes`].
pub(super) fn emit(events: &Events, source: Source, resource: &Value, outcomes: &[Outcome], blocked: bool) {
    let filter = events.filter.load();
    let builder = ResourceEvents {
        events,
        source,
        resource,
    };
    for outcomes in outcomes.chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy)) {
        let mut failed = false;
        for outcome in outcomes {
            match outcome.status() {
                Status::Fail | Status::Warn | Status::Error => {
                    failed = true;
                    builder.failure(outcome, blocked);
                }
                Status::Skip if !blocked && filter.wants(Reason::PolicySkipped, Action::Passed) => {
                    builder.exemption(outcome);
                }
                Status::Skip | Status::Pass => {}
            }
        }
        if filter.successes
            && !(failed || blocked)
            && let Some(passed) = outcomes.iter().find(|outcome| outcome.status() == Status::Pass)
        {
            builder.success(passed);
        }
    }
}

/// Builds the events about one resource.
struct ResourceEvents<'a> {
    events: &'a Events,
    source: Source,
    resource: &'a Value,
}

impl ResourceEvents<'_> {
    fn emit(&self, regarding: &Value, reason: Reason, action: Action, message: String) {
        let regarding = Reference::of(regarding);
        let resource = Reference::of(self.resource);
        let related = (regarding != resource).then_some(resource);
        self.events.emit(Event {
            source: self.source,
            reason,
            action,
            regarding,
            related,
            message,
        });
    }

    /// The resource's kind, the separator, and `namespace/name`.
    fn resource(&self, separator: char) -> String {
        let name = Some(self.resource.name()).filter(|name| !name.is_empty());
        let name = name.unwrap_or(self.resource["metadata"]["generateName"].text());
        match self.resource.namespace() {
            "" => format!("{}{separator}{name}", self.resource.kind()),
            namespace => format!("{}{separator}{namespace}/{name}", self.resource.kind()),
        }
    }

    fn failure(&self, outcome: &Outcome, blocked: bool) {
        let rule = outcome.rule_name();
        let status = outcome.status();
        let cause = &outcome.verdict.message;
        let label = if rule.is_empty() {
            String::new()
        } else {
            format!("[{rule}] ")
        };
        let (action, suffix) = if blocked {
            (Action::Blocked, " (blocked)")
        } else {
            (Action::Passed, "")
        };
        let separator = if cause.is_empty() { "" } else { "; " };
        let message = format!("{}: {label}{status}{suffix}{separator}{cause}", self.resource(' '));
        self.emit(&outcome.policy.source, Reason::PolicyViolation, action, message);
        if !blocked {
            let message = format!("policy {}/{rule} {status}: {cause}", outcome.policy.id.name);
            self.emit(self.resource, Reason::PolicyViolation, action, message);
        }
    }

    fn exemption(&self, outcome: &Outcome) {
        let exceptions = &outcome.verdict.exceptions;
        let rule = outcome.rule_name();
        if exceptions.is_empty() {
            return;
        }
        let skipped = format!("resource {} was skipped from", self.resource('/'));
        for exception in exceptions {
            let message = format!("{skipped} policy rule {}/{rule}", outcome.policy.id.key());
            self.emit(&exception.source, Reason::PolicySkipped, Action::Passed, message);
        }
        let names: Vec<_> = exceptions.iter().map(|exception| exception.key()).collect();
        let message = format!("{skipped} rule {rule} due to policy exceptions {}", names.join(", "));
        self.emit(&outcome.policy.source, Reason::PolicySkipped, Action::Passed, message);
    }

    fn success(&self, outcome: &Outcome) {
        let (action, verdict) = match outcome.rule.action.phase() {
            Phase::Mutate => (Action::Mutated, " is successfully mutated"),
            _ => (Action::Passed, ": pass"),
        };
        self.emit(
            &outcome.policy.source,
            Reason::PolicyApplied,
            action,
            self.resource(' ') + verdict,
        );
    }
}
