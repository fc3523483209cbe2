//! Staged rollouts: counts the restarts that are under way, and polls each workload until it is available.
//!
//! # Guarantees
//!
//! - A rollout is stored before its workload is written, so a new leader counts it too.
//! - A rollout that fails holds the rest of its groups until its workload is available or deleted, or the user resumes.
//!   That workload may be restarted again meanwhile, so a corrected source is tried on it first.
//!
//! # Assumptions
//!
//! A restart raises the workload's generation, and the workload's controller reports on that generation in its status.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use pintle_value::Value;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OnceCell};

use super::health::{Health, health};
use super::{Hold, Restart, later};
use crate::api::Selection;
use crate::retry::log;
use crate::table::Table;
use crate::{Actor, Context, Error, Id, Notice};

const POLL: Duration = Duration::from_secs(1);
const POLL_WHILE_HALTED: Duration = Duration::from_secs(5);
/// How long a workload must stay available. A container without a readiness probe is ready until it crashes.
const MIN_AVAILABLE: SignedDuration = SignedDuration::from_secs(10);
/// If the workload's generation has not changed after this long, the write is taken to have failed.
const WRITE_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

pub(super) struct Rollouts {
    cx: Context,
    /// It is loaded when the first restart with a limit is requested.
    table: OnceCell<Table<Rollout>>,
    /// Makes a read of the table and the change that follows from it atomic.
    updating: Mutex<()>,
    requested: Notify,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rollout {
    actor: Actor,
    /// The policies and sources whose limits it counts against.
    groups: Vec<Id>,
    /// The workload's generation before the restart.
    generation: i64,
    began: Timestamp,
    deadline: Timestamp,
    /// Whether its controller was replacing no Pods even before the restart, so that there is nothing to wait for.
    #[serde(rename = "isPaused")]
    was_paused: bool,
    has_failed: bool,
    /// The user's last `resume` before the failure. A later one ends the rollout.
    resumed: Option<Timestamp>,
}

/// What one poll finds.
enum Transition {
    None,
    Failed,
    Ended,
}

impl Rollouts {
    pub(super) fn new(cx: &Context) -> Self {
        Self {
            cx: cx.clone(),
            table: OnceCell::new(),
            updating: Mutex::new(()),
            requested: Notify::new(),
        }
    }

    /// Stores a rollout for the restart, or says why it has to wait.
    pub(super) async fn begin(&self, restart: &Restart<'_>) -> Result<Option<Hold>, Error> {
        if restart.pace.limits.is_empty() {
            return Ok(None);
        }
        let table = self.table.get_or_try_init(|| Table::load(&self.cx, "rollouts")).await?;
        self.requested.notify_one();
        let id = Id::of(restart.workload);
        {
            let _updating = self.updating.lock();
            if let Some(hold) = hold(&table.all(), &id, &restart.pace.limits) {
                return Ok(Some(hold));
            }
            // A Job waits like any workload. It never becomes available, so nothing waits for it.
            if !matches!(id.kind.as_str(), "Job" | "CronJob") {
                let rollout = Rollout::new(restart, table.get(&id), self.cx.api.now());
                table.set(&id, Some(rollout));
            }
        }
        table.save().await?;
        Ok(None)
    }

    /// Calls `on_transition` whenever a rollout has ended or failed. Never returns.
    pub(super) async fn run(&self, on_transition: impl Fn()) {
        let table = loop {
            self.requested.notified().await;
            if let Some(table) = self.table.get() {
                break table;
            }
        };
        futures::join!(table.write_behind(), self.poll(table, on_transition));
    }

    async fn poll(&self, table: &Table<Rollout>, on_transition: impl Fn()) {
        // Since when each workload has been available, by its id and the start of its rollout.
        let mut available = BTreeMap::new();
        loop {
            let rollouts = table.all();
            if rollouts.is_empty() {
                self.requested.notified().await;
            }
            let mut available_before = std::mem::take(&mut available);
            for (id, rollout) in &rollouts {
                let Ok(workload) = self.read(id).await.inspect_err(log) else {
                    continue;
                };
                let key = (id.clone(), rollout.began);
                let mut since = available_before.remove(&key);
                if self.advance(table, id, rollout, workload.as_ref(), &mut since) {
                    on_transition();
                }
                if let Some(since) = since {
                    available.insert(key, since);
                }
            }
            let is_halted = !rollouts.is_empty() && rollouts.iter().all(|(_, rollout)| rollout.has_failed);
            tokio::time::sleep(if is_halted { POLL_WHILE_HALTED } else { POLL }).await;
        }
    }

    /// Updates one rollout from its workload, and says whether it has ended or failed.
    fn advance(
        &self,
        table: &Table<Rollout>,
        id: &Id,
        rollout: &Rollout,
        workload: Option<&Value>,
        available_since: &mut Option<Timestamp>,
    ) -> bool {
        let _updating = self.updating.lock();
        if table.get(id).as_ref() != Some(rollout) {
            // The workload was restarted again while it was being read.
            return false;
        }
        let Some(workload) = workload else {
            table.set(id, None);
            return true;
        };
        let resumed = self.cx.pauses().resumed_at(&rollout.actor);
        match rollout.transition(workload, available_since, resumed, self.cx.api.now()) {
            Transition::None => return false,
            Transition::Ended => table.set(id, None),
            Transition::Failed => {
                tracing::warn!(actor = %rollout.actor, object = %id, "did not become available; holding the rest");
                self.cx.notify(Notice::Halted {
                    actor: &rollout.actor,
                    workload,
                });
                table.set(
                    id,
                    Some(Rollout {
                        has_failed: true,
                        resumed,
                        ..rollout.clone()
                    }),
                );
            }
        }
        true
    }

    /// Falls back on a list, because a rule that selects its targets needs no permission to get them.
    async fn read(&self, id: &Id) -> Result<Option<Value>, Error> {
        match self.cx.api.get(id).await {
            Err(error) if error.is_forbidden() => Ok(self.cx.api.list(&Selection::of(id)).await?.pop()),
            Err(Error::UnknownType(_)) => Ok(None),
            read => read,
        }
    }
}

/// What keeps a workload from beginning a rollout. A workload that is in a group already may always restart again.
fn hold(rollouts: &[(Id, Rollout)], workload: &Id, limits: &[(Id, usize)]) -> Option<Hold> {
    for (group, limit) in limits {
        let members: Vec<_> = rollouts
            .iter()
            .filter(|(_, rollout)| rollout.groups.contains(group))
            .collect();
        if members.iter().any(|(id, _)| id == workload) {
            continue;
        }
        if let Some((failed, _)) = members.iter().find(|(_, rollout)| rollout.has_failed) {
            return Some(Hold::Halted(failed.clone()));
        }
        if members.len() >= *limit {
            return Some(Hold::Staged(group.clone()));
        }
    }
    None
}

impl Rollout {
    /// `unfinished` is the workload's earlier rollout, which this one replaces.
    fn new(restart: &Restart<'_>, unfinished: Option<Self>, now: Timestamp) -> Self {
        let mut rollout = Self {
            actor: restart.actor.clone(),
            groups: restart.pace.limits.iter().map(|(group, _)| group.clone()).collect(),
            generation: restart.workload.generation(),
            began: now,
            deadline: later(later(now, restart.pause), restart.pace.timeout()),
            // Our own pause for a `pause-period` ends by itself.
            was_paused: health(restart.workload) == Health::Paused && restart.pause.is_zero(),
            has_failed: false,
            resumed: None,
        };
        // A paused workload does not try the new data, so it goes on holding whatever it held.
        if let Some(unfinished) = unfinished
            && rollout.was_paused
        {
            rollout.was_paused = unfinished.was_paused;
            rollout.has_failed = unfinished.has_failed;
            rollout.resumed = unfinished.resumed;
        }
        rollout
    }

    fn transition(
        &self,
        workload: &Value,
        available_since: &mut Option<Timestamp>,
        resumed: Option<Timestamp>,
        now: Timestamp,
    ) -> Transition {
        if workload.is_terminating() || (self.has_failed && resumed > self.resumed) {
            return Transition::Ended;
        }
        if workload.generation() == self.generation && now < later(self.began, WRITE_TIMEOUT) {
            return Transition::None;
        }
        let health = health(workload);
        if health == Health::Available {
            let since = *available_since.get_or_insert(now);
            let has_no_pods = workload["spec"]["replicas"].as_i64() == Some(0);
            return if has_no_pods || now >= later(since, MIN_AVAILABLE) {
                Transition::Ended
            } else {
                Transition::None
            };
        }
        *available_since = None;
        match health {
            _ if self.has_failed => Transition::None,
            // Users pause a rollout that is going wrong, so a later pause must not release the rest.
            Health::Paused if self.was_paused => Transition::Ended,
            Health::Failed => Transition::Failed,
            _ if now >= self.deadline => Transition::Failed,
            _ => Transition::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_rollout_keeps_its_stored_names() {
        let stored = json!({
            "actor": String::from(Actor::Controller(crate::Controller::Reload)), "groups": [], "generation": 1,
            "began": "2026-03-01T10:00:00Z", "deadline": "2026-03-01T10:10:00Z",
            "isPaused": true, "hasFailed": true, "resumed": "2026-03-01T09:00:00Z",
        });
        let rollout: Rollout = json::from_value(&stored).unwrap();
        assert_eq!(json::to_value(&rollout).unwrap(), stored);
    }
}
