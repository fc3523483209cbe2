//! Staged rollouts: counts the restarts that are under way, and follows each until its workload is available.
//!
//! A rollout is stored before its workload is written, so a new leader counts it too. One that fails holds the rest of
//! its groups until the workload is available or deleted, or the user resumes. The workload keeps its place meanwhile
//! and may be restarted again, so a mended source is tried on it first.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use pintle_value::Value;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OnceCell, watch};

use super::health::{Health, health};
use super::{Hold, Restart, later};
use crate::api::Selection;
use crate::retry::log;
use crate::table::Table;
use crate::{Actor, Context, Error, Id, Notice};

const POLL: Duration = Duration::from_secs(1);
const POLL_WHILE_HALTED: Duration = Duration::from_secs(5);
/// How long a workload must stay available. A container without a readiness probe is ready until it crashes.
const STEADY: SignedDuration = SignedDuration::from_secs(10);
/// After this, a write that has not shown is taken to have failed.
const WRITE_TIME: SignedDuration = SignedDuration::from_secs(30);

pub(super) struct Stages {
    cx: Context,
    /// Read when it is first needed.
    rollouts: OnceCell<Table<Rollout>>,
    /// Held while a row is read and then changed.
    turn: Mutex<()>,
    entered: Notify,
    pub(super) moved: watch::Sender<()>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rollout {
    actor: Actor,
    groups: Vec<Id>,
    /// The workload's generation before the restart.
    generation: i64,
    began: Timestamp,
    deadline: Timestamp,
    /// Whether it was Pintle that paused the workload, for a while.
    is_paused: bool,
    has_failed: bool,
    /// The user's last `resume` before the failure. Any other one releases the hold.
    resumed: Option<Timestamp>,
}

impl Stages {
    pub(super) fn new(cx: &Context) -> Self {
        let moved = watch::Sender::new(());
        Self {
            cx: cx.clone(),
            rollouts: OnceCell::new(),
            turn: Mutex::new(()),
            entered: Notify::new(),
            moved,
        }
    }

    pub(super) async fn enter(&self, restart: &Restart<'_>) -> Result<(), Error> {
        if restart.pace.limits.is_empty() {
            return Ok(());
        }
        let rollouts = self
            .rollouts
            .get_or_try_init(|| Table::load(&self.cx, "rollouts"))
            .await?;
        self.entered.notify_one();
        let (id, now) = (Id::of(restart.workload), self.cx.api.now());
        {
            let _turn = self.turn.lock();
            if let Some(hold) = hold(&rollouts.all(), &id, &restart.pace.limits) {
                return Err(hold.into());
            }
            // A Job waits for its turn, but never becomes available, so nothing waits for it.
            if !matches!(id.kind.as_str(), "Job" | "CronJob") {
                rollouts.set(&id, Some(Rollout::begin(restart, now)));
            }
        }
        rollouts.save().await
    }

    /// Never returns.
    pub(super) async fn run(&self) {
        let rollouts = loop {
            self.entered.notified().await;
            if let Some(rollouts) = self.rollouts.get() {
                break rollouts;
            }
        };
        futures::join!(rollouts.write_behind(), self.follow(rollouts));
    }

    async fn follow(&self, rollouts: &Table<Rollout>) {
        let mut available_since = BTreeMap::new();
        loop {
            let all = rollouts.all();
            if all.is_empty() {
                self.entered.notified().await;
            }
            let mut before = std::mem::take(&mut available_since);
            for (id, rollout) in &all {
                let Ok(workload) = self.read(id).await.inspect_err(log) else {
                    continue;
                };
                let mut since = before.remove(&(id.clone(), rollout.began));
                let resumed = self.cx.resumed_at(&rollout.actor);
                let next = rollout.advance(workload.as_ref(), &mut since, resumed, self.cx.api.now());
                available_since.extend(since.map(|since| ((id.clone(), rollout.began), since)));
                let _turn = self.turn.lock();
                if next.as_ref() != Some(rollout) && rollouts.get(id).as_ref() == Some(rollout) {
                    if let (Some(_), Some(workload)) = (&next, &workload) {
                        tracing::warn!(actor = %rollout.actor, object = %id, "did not become available; holding the rest");
                        self.cx.tell(Notice::Halted {
                            actor: &rollout.actor,
                            workload,
                        });
                    }
                    rollouts.set(id, next);
                    self.moved.send_replace(());
                }
            }
            let is_halted = !all.is_empty() && all.iter().all(|(_, rollout)| rollout.has_failed);
            tokio::time::sleep(if is_halted { POLL_WHILE_HALTED } else { POLL }).await;
        }
    }

    /// A rule that selects its targets needs only the right to list them.
    async fn read(&self, id: &Id) -> Result<Option<Value>, Error> {
        match self.cx.api.get(id).await {
            Err(error) if error.is_forbidden() => Ok(self.cx.api.list(&Selection::of(id)).await?.pop()),
            Err(Error::UnknownType(_)) => Ok(None),
            read => read,
        }
    }
}

/// What keeps a workload from beginning a rollout.
fn hold(rollouts: &[(Id, Rollout)], workload: &Id, limits: &[(Id, usize)]) -> Option<Hold> {
    limits.iter().find_map(|(group, limit)| {
        let members: Vec<_> = rollouts
            .iter()
            .filter(|(_, rollout)| rollout.groups.contains(group))
            .collect();
        if members.iter().any(|(id, _)| id == workload) {
            return None;
        }
        match members.iter().find(|(_, rollout)| rollout.has_failed) {
            Some((failed, _)) => Some(Hold::Halted(failed.clone())),
            None => (members.len() >= *limit).then(|| Hold::Staged(group.clone())),
        }
    })
}

impl Rollout {
    fn begin(restart: &Restart<'_>, now: Timestamp) -> Self {
        Self {
            actor: restart.actor.clone(),
            groups: restart.pace.limits.iter().map(|(group, _)| group.clone()).collect(),
            generation: restart.workload.generation(),
            began: now,
            deadline: later(later(now, restart.pause), restart.pace.timeout()),
            is_paused: !restart.pause.is_zero(),
            has_failed: false,
            resumed: None,
        }
    }

    /// The rollout as it stands now, or `None` if it is over. It only ever changes by failing.
    fn advance(
        &self,
        workload: Option<&Value>,
        available_since: &mut Option<Timestamp>,
        resumed: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<Self> {
        let workload = workload?;
        if workload.is_terminating() || self.has_failed && resumed.is_some() && resumed != self.resumed {
            return None;
        }
        if workload.generation() == self.generation && now < later(self.began, WRITE_TIME) {
            return Some(self.clone());
        }
        let health = health(workload);
        if health == Health::Available {
            let is_steady = now >= later(*available_since.get_or_insert(now), STEADY);
            let has_pods = workload["spec"]["replicas"].as_i64() != Some(0);
            return (has_pods && !is_steady).then(|| self.clone());
        }
        *available_since = None;
        // Users pause a rollout that has gone wrong, so that must not release the rest.
        if health == Health::Paused && !self.is_paused && !self.has_failed {
            return None;
        }
        let fails = !self.has_failed && (health == Health::Failed || now >= self.deadline);
        Some(if fails {
            Self {
                has_failed: true,
                resumed,
                ..self.clone()
            }
        } else {
            self.clone()
        })
    }
}
