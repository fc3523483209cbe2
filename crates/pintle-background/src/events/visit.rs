//! The event of a run on existing triggers, for one trigger.

use std::sync::Arc;

use pintle_engine::Request;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;
use tokio::time::Instant;

use super::pending::PERSEVERANCE;
use super::run::{Done, Event, Limit};
use super::{Events, Trigger};
use crate::plan::{Plan, Rule};
use crate::progress::Ticket;
use crate::queue::Key;
use crate::retry::Retry;
use crate::sync::SNAPSHOT_LIFE;
use crate::{Error, Notice, Turn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// `generateExisting` and `mutateExistingOnPolicyUpdate`.
    PolicyChange,
    /// The periodic run of mutate-existing rules, with the second at which it began.
    Period(i64),
}

impl Occasion {
    pub(crate) fn runs(self, rule: &Rule) -> bool {
        match self {
            Self::PolicyChange => rule.runs_on_existing() && !rule.is_synchronized(),
            Self::Period(_) => rule.runs_periodically(),
        }
    }
}

pub(crate) struct Visit {
    /// The version of the policy that asked for it.
    plan: Arc<Plan>,
    pub(super) occasion: Occasion,
    api: Arc<ApiType>,
    pub(super) object: Value,
    listed: Instant,
    ticket: Ticket,
    pub(super) due: Instant,
    /// Since when it has been tried, leaving out pauses.
    since: Instant,
    pub(super) retry: Retry,
    pub(super) done: Done,
}

impl Visit {
    pub(crate) fn new(
        plan: &Arc<Plan>,
        occasion: Occasion,
        api: &Arc<ApiType>,
        object: Value,
        listed: Instant,
        ticket: Ticket,
    ) -> Self {
        let (plan, api) = (Arc::clone(plan), Arc::clone(api));
        Self {
            plan,
            occasion,
            api,
            object,
            listed,
            ticket,
            due: Instant::now(),
            since: listed,
            retry: Retry::default(),
            done: Done::default(),
        }
    }
}

impl Events {
    pub(super) async fn run_visits(&self, key: &Key, trigger: &mut Trigger) {
        let (cx, plan) = (&self.shared.cx, self.plan());
        for mut visit in std::mem::take(&mut trigger.visits) {
            if visit.plan.version() != plan.version() {
                continue;
            }
            if visit.due <= Instant::now() {
                let Err(error) = self
                    .run_visit(&plan, key, &mut visit, trigger.requested.is_some())
                    .await
                else {
                    cx.tell(Notice::Turn(Turn::Done));
                    self.track_end(key, &visit.done, None);
                    continue;
                };
                if let Some(rule) = plan
                    .rules
                    .iter()
                    .find(|rule| visit.occasion.runs(rule) && visit.retry.is_new(&error))
                {
                    cx.report(&plan, rule.phase(), Some(key), &error);
                }
                if error.is_waiting() || visit.retry.is_waiting() {
                    visit.since = Instant::now();
                }
                let again = visit
                    .retry
                    .after(&error)
                    .filter(|_| visit.since.elapsed() < PERSEVERANCE);
                cx.tell(Notice::Turn(if again.is_some() {
                    Turn::Requeued
                } else {
                    Turn::Dropped
                }));
                visit.ticket.fail(&error, again.is_none());
                let Some(delay) = again else {
                    self.track_end(key, &visit.done, Some(&error));
                    continue;
                };
                visit.due = Instant::now() + delay;
            }
            trigger.visits.push(visit);
        }
    }

    async fn run_visit(&self, plan: &Plan, key: &Key, visit: &mut Visit, was_written: bool) -> Result<(), Error> {
        let api = &self.shared.cx.api;
        if was_written || visit.listed.elapsed() > SNAPSHOT_LIFE {
            match api.get(key).await {
                Ok(Some(live)) if live.uid() == visit.object.uid() && !live.is_terminating() => visit.object = live,
                Ok(_) => return Ok(()),
                // A role that may only list goes by what it listed.
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        let request = &Request::existing(ApiType::clone(&visit.api), visit.object.clone());
        let round = if let Occasion::Period(began) = visit.occasion {
            began
        } else {
            0
        };
        let name = &format!("{:?} {round}", plan.version());
        let mut result = Ok(());
        for rule in plan
            .rules
            .iter()
            .filter(|rule| visit.occasion.runs(rule) && !rule.skips(request.object()))
        {
            let limit = if rule.runs_on_existing() {
                Limit::None
            } else {
                Limit::NoRestart
            };
            let event = Event {
                request,
                name,
                keys: Vec::new(),
                lacks_receipts: false,
                time: api.now(),
                revision: 0,
                limit,
                depth: 0,
            };
            result = Error::worse(result, self.run_rules(vec![rule], &event, &mut visit.done).await);
        }
        result
    }
}
