//! The scheduler that every restart passes, whether a mutate-existing rule or an annotation asks for it.
//!
//! It holds no work. A caller asks just before it writes, and if the answer is [`Error::Held`] it keeps its own stored
//! work and asks again later. A restart may go when:
//!
//! 1. its settling period, which begins with the first change, is over;
//! 2. all its windows are open;
//! 3. in each of its `stages`, no rollout has failed and fewer than the limit are under way.
//!
//! A restart without annotations costs no call.

mod health;
pub(crate) mod pace;
mod stages;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use futures::future::OptionFuture;
use jiff::{SignedDuration, Timestamp};
use pace::Pace;
use parking_lot::Mutex;
use pintle_value::Value;
use stages::Stages;
use tokio::sync::watch;

use crate::{Actor, Context, Error, Id, Notice};

pub(crate) struct Scheduler {
    cx: Context,
    /// For each workload, the latest settling period.
    settling: Mutex<BTreeMap<Id, Period>>,
    stages: Stages,
    /// The times that somebody waits for.
    alarms: watch::Sender<BTreeSet<Timestamp>>,
}

#[derive(Clone, Copy)]
struct Period {
    end: Timestamp,
    /// By then, a change that joined the period has had a whole period of its own.
    forgotten: Timestamp,
}

pub(crate) struct Restart<'a> {
    pub(crate) actor: &'a Actor,
    /// As it is before the write.
    pub(crate) workload: &'a Value,
    pub(crate) pace: Pace,
    /// When the change was made that calls for it. Without one, nothing has to settle.
    pub(crate) changed: Option<Timestamp>,
    /// How long the caller will keep the workload paused.
    pub(crate) pause: SignedDuration,
}

/// Why a restart waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    Settling(Timestamp),
    Window(Timestamp),
    /// As many restarts for this policy or source as may be are under way.
    Staged(Id),
    /// This workload was restarted, and has not become available.
    Halted(Id),
    /// A Job of a CronJob that forbids two at once is running.
    Running,
}

impl Hold {
    pub fn until(&self) -> Option<Timestamp> {
        if let Self::Settling(time) | Self::Window(time) = self {
            Some(*time)
        } else {
            None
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
            stages: Stages::new(cx),
            alarms: watch::Sender::default(),
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        futures::join!(self.stages.run(), self.ring());
    }

    async fn ring(&self) {
        let mut alarms = self.alarms.subscribe();
        loop {
            let first = alarms.borrow_and_update().first().copied();
            tokio::select! {
                biased;
                _ = alarms.changed() => {}
                Some(()) = OptionFuture::from(first.map(|time| self.cx.api.sleep_until(time))) => {
                    self.alarms.send_modify(|alarms| alarms.retain(|time| Some(*time) > first));
                    self.stages.moved.send_replace(());
                }
            }
        }
    }

    /// Calls `wake` whenever a time that was waited for has come, or a rollout has ended or failed. Never returns.
    pub(crate) async fn on_release(&self, wake: impl Fn()) {
        let mut moved = self.stages.moved.subscribe();
        while moved.changed().await.is_ok() {
            wake();
        }
    }

    /// With `Ok`, the caller is to write at once.
    pub(crate) async fn admit(&self, restart: &Restart<'_>) -> Result<(), Error> {
        self.cx.check_pause(restart.actor)?;
        let admitted = match self.wait(restart)? {
            Some(hold) => {
                self.alarms
                    .send_if_modified(|alarms| hold.until().is_some_and(|time| alarms.insert(time)));
                Err(hold.into())
            }
            None => self.stages.enter(restart).await,
        };
        let hold = if let Err(Error::Held(hold)) = &admitted {
            Some(&**hold)
        } else {
            None
        };
        self.cx.tell(Notice::Scheduled {
            workload: restart.workload,
            hold,
        });
        admitted
    }

    fn wait(&self, restart: &Restart<'_>) -> Result<Option<Hold>, Error> {
        let now = self.cx.api.now();
        let settled = self.settled(restart, now).max(now);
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

    /// When the period ends that the change began or joined.
    fn settled(&self, restart: &Restart<'_>, now: Timestamp) -> Timestamp {
        let settle = restart.pace.settle;
        let Some(changed) = restart.changed else { return now };
        if settle.is_zero() {
            return now;
        }
        let end = later(changed, settle);
        let begun = Period {
            end,
            forgotten: later(end, settle),
        };
        let mut settling = self.settling.lock();
        settling.retain(|_, period| period.forgotten > now);
        let period = settling.entry(Id::of(restart.workload)).or_insert(begun);
        if changed > period.end {
            *period = begun;
        }
        period.end.min(end)
    }
}

pub(crate) fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
