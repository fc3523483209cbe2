//! The scheduler that every restart passes, whether a mutate-existing rule or an annotation asks for it.
//!
//! # Guarantees
//!
//! A restart is admitted only when:
//!
//! 1. its settling period, which begins with the first change, is over;
//! 2. all its windows are open;
//! 3. in each group that limits it, no [rollout](rollouts) has failed and fewer than the limit are under way.
//!
//! A restart without pacing annotations is admitted at once, and costs no call.
//!
//! # Assumptions
//!
//! The scheduler stores no pending restarts. A caller asks just before it writes. If the answer is [`Error::Held`], the
//! caller keeps its own stored work, and asks again when [`Scheduler::on_release`] wakes it.

mod health;
pub(crate) mod pace;
mod rollouts;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use futures::future::OptionFuture;
use jiff::{SignedDuration, Timestamp};
use pace::Pace;
use parking_lot::Mutex;
use pintle_value::Value;
use rollouts::Rollouts;
use tokio::sync::watch;

use crate::{Actor, Context, Error, Id, Notice};

pub(crate) struct Scheduler {
    cx: Context,
    /// The latest settling period of each workload.
    settling: Mutex<BTreeMap<Id, SettlingPeriod>>,
    rollouts: Rollouts,
    /// The times that held restarts wait for.
    timers: watch::Sender<BTreeSet<Timestamp>>,
    /// Signals that a held restart may now get another answer.
    released: watch::Sender<()>,
}

#[derive(Clone, Copy)]
struct SettlingPeriod {
    end: Timestamp,
    /// When the entry can be dropped. By then, even the last change in the period has waited for a whole period.
    expires: Timestamp,
}

/// A request to restart one workload.
pub(crate) struct Restart<'a> {
    pub(crate) actor: &'a Actor,
    /// The workload before the write.
    pub(crate) workload: &'a Value,
    pub(crate) pace: Pace,
    /// The time of the change that calls for the restart. If there is none, there is no settling period.
    pub(crate) changed: Option<Timestamp>,
    /// How long the caller will keep the workload paused.
    pub(crate) pause: SignedDuration,
}

/// Why a restart waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    Settling(Timestamp),
    Window(Timestamp),
    /// The restarts for this policy or source have reached their limit.
    Staged(Id),
    /// This workload was restarted, and has not become available.
    Halted(Id),
    /// The CronJob forbids concurrent Jobs, and one is running.
    Running,
}

impl Hold {
    /// When the hold ends, if that depends only on the clock.
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Settling(time) | Self::Window(time) => Some(*time),
            Self::Staged(_) | Self::Halted(_) | Self::Running => None,
        }
    }
}

impl From<Hold> for Error {
    fn from(hold: Hold) -> Self {
        Self::Held(Box::new(hold))
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settling(time) => write!(f, "the restart waits for further changes until {time:.0}"),
            Self::Window(time) => write!(f, "the restart waits for its window, which opens at {time:.0}"),
            Self::Staged(group) => write!(f, "the restart waits for its turn in the staged rollout of {group}"),
            Self::Halted(workload) => write!(f, "the restart is held, since {workload} did not become available"),
            Self::Running => f.write_str("the restart waits for the running Job, since concurrencyPolicy is Forbid"),
        }
    }
}

impl Scheduler {
    pub(crate) fn new(cx: &Context) -> Self {
        Self {
            cx: cx.clone(),
            settling: Mutex::default(),
            rollouts: Rollouts::new(cx),
            timers: watch::Sender::default(),
            released: watch::Sender::default(),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        futures::join!(self.rollouts.run(|| self.released.send_replace(())), self.run_timers());
    }

    /// Calls `wake` whenever a time that was waited for has come, or a rollout has ended or failed. Never returns.
    pub(crate) async fn on_release(&self, wake: impl Fn()) {
        let mut released = self.released.subscribe();
        while released.changed().await.is_ok() {
            wake();
        }
    }

    /// After `Ok`, the caller must write at once.
    pub(crate) async fn admit(&self, restart: &Restart<'_>) -> Result<(), Error> {
        self.cx.pauses().check(restart.actor)?;
        let hold = match self.hold_by_clock(restart)? {
            Some(hold) => Some(hold),
            None => self.rollouts.begin(restart).await?,
        };
        self.cx.notify(Notice::Scheduled {
            workload: restart.workload,
            hold: hold.as_ref(),
        });
        let Some(hold) = hold else { return Ok(()) };
        if let Some(time) = hold.until() {
            self.timers.send_if_modified(|timers| timers.insert(time));
        }
        Err(hold.into())
    }

    async fn run_timers(&self) {
        let mut timers = self.timers.subscribe();
        loop {
            let first = timers.borrow_and_update().first().copied();
            tokio::select! {
                biased;
                _ = timers.changed() => {}
                Some(()) = OptionFuture::from(first.map(|time| self.cx.api.sleep_until(time))) => {
                    self.timers.send_modify(|timers| timers.retain(|time| Some(*time) > first));
                    self.released.send_replace(());
                }
            }
        }
    }

    /// The settling period or the window that the restart has to wait for, if any.
    fn hold_by_clock(&self, restart: &Restart<'_>) -> Result<Option<Hold>, Error> {
        let now = self.cx.api.now();
        let settled = self.end_of_settling(restart, now).max(now);
        let Some(open) = window::next_open(&restart.pace.windows, settled) else {
            return Err(Error::Annotation(
                "there is no time at which all windows of the restart are open".into(),
            ));
        };
        if open > settled {
            return Ok(Some(Hold::Window(open)));
        }
        Ok((settled > now).then_some(Hold::Settling(settled)))
    }

    /// The end of the period that the change began or joined.
    fn end_of_settling(&self, restart: &Restart<'_>, now: Timestamp) -> Timestamp {
        let settle = restart.pace.settle;
        let Some(changed) = restart.changed else { return now };
        if settle.is_zero() {
            return now;
        }
        let end = later(changed, settle);
        let new = SettlingPeriod {
            end,
            expires: later(end, settle),
        };
        let mut settling = self.settling.lock();
        settling.retain(|_, period| period.expires > now);
        let period = settling.entry(Id::of(restart.workload)).or_insert(new);
        if changed > period.end {
            *period = new;
        }
        period.end.min(end)
    }
}

/// Adds without overflow, since the duration may come from a user's annotation.
pub(crate) fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
