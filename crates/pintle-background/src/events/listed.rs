//! The event for one trigger that a run on existing triggers has listed.

use std::sync::Arc;

use pintle_engine::Request;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;
use tokio::time::Instant;

use super::run::{Event, EventProgress, WriteLimit, run_rule};
use super::{EventRunner, TriggerEvents};
use crate::policy_version::{PolicyVersion, Rule};
use crate::progress::Ticket;
use crate::queue::Key;
use crate::retry::Retry;
use crate::sync::SNAPSHOT_LIFE;
use crate::{Attempt, Error, Notice};

/// Why rules are run on existing triggers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunReason {
    /// `generateExisting` and `mutateExistingOnPolicyUpdate`.
    PolicyChange,
    /// The periodic run of mutate-existing rules, with the second at which it began.
    Periodic(i64),
}

impl RunReason {
    pub(crate) fn runs(self, rule: &Rule) -> bool {
        match self {
            Self::PolicyChange => rule.runs_on_existing() && !rule.is_synchronized(),
            Self::Periodic(_) => rule.runs_periodically(),
        }
    }
}

pub(crate) struct ListedTrigger {
    /// The version of the policy that listed it.
    policy_version: Arc<PolicyVersion>,
    pub(super) reason: RunReason,
    api: Arc<ApiType>,
    pub(super) object: Value,
    listed: Instant,
    ticket: Ticket,
    pub(super) due: Instant,
    pub(super) retry: Retry,
    pub(super) progress: EventProgress,
}

/// Runs those of a trigger's listings that are due, and keeps those that are to be tried again.
pub(super) async fn process(runner: &EventRunner, key: &Key, events: &mut TriggerEvents) {
    let policy_version = runner.policy_version();
    for mut listed in std::mem::take(&mut events.listed) {
        // The new version of the policy has a run of its own.
        if listed.policy_version.version() != policy_version.version() {
            continue;
        }
        if listed.due > Instant::now() {
            events.listed.push(listed);
            continue;
        }
        match listed.run(runner, key, events.last_request.is_some()).await {
            Ok(()) => {
                runner.shared.cx.notify(Notice::Processed(Attempt::Done));
                runner.status.show_success(key, &listed.progress);
            }
            Err(error) => events.listed.extend(listed.fail(runner, key, &error)),
        }
    }
}

impl ListedTrigger {
    pub(crate) fn new(
        policy_version: &Arc<PolicyVersion>,
        reason: RunReason,
        api: &Arc<ApiType>,
        object: Value,
        listed: Instant,
        ticket: Ticket,
    ) -> Self {
        Self {
            policy_version: Arc::clone(policy_version),
            reason,
            api: Arc::clone(api),
            object,
            listed,
            ticket,
            due: Instant::now(),
            retry: Retry::for_event(),
            progress: EventProgress::default(),
        }
    }

    async fn run(&mut self, runner: &EventRunner, key: &Key, was_written: bool) -> Result<(), Error> {
        let api = &runner.shared.cx.api;
        if was_written || self.listed.elapsed() > SNAPSHOT_LIFE {
            match api.get(key).await {
                Ok(Some(live)) if live.uid() == self.object.uid() && !live.is_terminating() => self.object = live,
                Ok(_) => return Ok(()),
                // A role that may only list goes by what it listed.
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        let request = &Request::existing(ApiType::clone(&self.api), self.object.clone());
        let began = match self.reason {
            RunReason::PolicyChange => 0,
            RunReason::Periodic(began) => began,
        };
        let name = &format!("{:?} {began}", self.policy_version.version());
        let mut result = Ok(());
        for rule in &self.policy_version.rules {
            if !self.reason.runs(rule) || rule.skips(request.object()) {
                continue;
            }
            let event = Event {
                request,
                name,
                keys: Vec::new(),
                lacks_receipts: false,
                is_for_policy_change: self.reason == RunReason::PolicyChange,
                time: api.now(),
                revision: 0,
                limit: if matches!(self.reason, RunReason::PolicyChange) || rule.restarts_periodically() {
                    WriteLimit::None
                } else {
                    WriteLimit::NoRestart
                },
                depth: 0,
            };
            result = Error::worse(result, run_rule(runner, rule, &event, &mut self.progress).await);
        }
        result
    }

    /// Gives itself back if it is to be tried again.
    fn fail(mut self, runner: &EventRunner, key: &Key, error: &Error) -> Option<Self> {
        let cx = &runner.shared.cx;
        let report = || {
            if let Some(rule) = self.policy_version.rules.iter().find(|rule| self.reason.runs(rule)) {
                cx.report(&self.policy_version, rule.phase(), Some(key), error);
            }
        };
        let retry_after = self.retry.fail(cx, error, report);
        self.ticket.fail(error, retry_after.is_none());
        let Some(delay) = retry_after else {
            runner.status.show_given_up(key, &self.progress, error);
            return None;
        };
        self.due = Instant::now() + delay;
        Some(self)
    }
}
