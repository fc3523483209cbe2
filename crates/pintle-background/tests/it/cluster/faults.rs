//! What goes wrong between Pintle and the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use pintle_cluster::Error;
use pintle_memory_server::{CallEffects, Request, status};
use pintle_value::{Str, Value};
use tokio::time::Instant;

use super::{BACKGROUND, CACHES, KEY};

const STALL: Duration = Duration::from_secs(6);

pub(crate) struct Faults {
    rng: fastrand::Rng,
    /// The chance, in percent, that a call fails, that its answer is lost, and that a watch breaks.
    pub(crate) chance: u8,
    pub(crate) longest_latency_ms: u64,
    /// How late the watches of each kind are.
    pub(crate) watch_lag: BTreeMap<&'static str, Duration>,
    /// The verbs and kinds that the controllers have no permission for. The Secret of the key counts as the kind `Key`.
    pub(crate) denied: Vec<(&'static str, &'static str)>,
    /// Failures for the next calls with these verbs and kinds.
    pub(crate) scripted: Vec<(&'static str, &'static str, Error)>,
    /// Whether a later webhook refuses users' writes.
    pub(crate) refusing: bool,
    pub(crate) crash: Option<Crash>,
    /// After how many more of the leader's calls one is held up on its way.
    pub(crate) stall: Option<usize>,
    /// The leader's next call with this verb and kind is held up on its way.
    pub(crate) stalled_call: Option<(&'static str, &'static str)>,
    /// When a call of the leader was held up or told to wait, and for how long.
    pub(crate) holdups: Vec<(Instant, Duration)>,
    pub(super) calls: BTreeMap<(&'static str, Str), usize>,
}

/// Kills the leader as it sends a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crash {
    /// How many more calls it makes before that one.
    pub(crate) after_calls: usize,
    /// Whether only writes are counted.
    pub(crate) of_writes: bool,
    /// How long that call takes to reach the server.
    pub(crate) lands_after: Duration,
    /// Whether the webhook dies with it.
    pub(crate) with_webhook: bool,
}

pub(crate) fn unavailable() -> Error {
    status::plain(500, "etcd is unavailable")
}

pub(crate) fn throttled(seconds: u64) -> Error {
    Error::from_status(429, Value::NULL, Some(Duration::from_secs(seconds)))
}

impl Faults {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            chance: 0,
            longest_latency_ms: 2,
            watch_lag: BTreeMap::new(),
            denied: Vec::new(),
            scripted: Vec::new(),
            refusing: false,
            crash: None,
            stall: None,
            stalled_call: None,
            holdups: Vec::new(),
            calls: BTreeMap::new(),
        }
    }

    pub(super) fn allows(&self, request: &Request) -> bool {
        request.user == CACHES || !self.denied.contains(&(request.permission(), kind(request)))
    }

    pub(super) fn call_effects(&mut self, request: &Request) -> CallEffects {
        let asked = (request.permission(), kind(request));
        let mut failure = None;
        if request.user != CACHES {
            *self.calls.entry((asked.0, asked.1.into())).or_default() += 1;
            let scripted = self.scripted.iter().position(|(verb, kind, _)| (*verb, *kind) == asked);
            failure = scripted.map(|position| self.scripted.remove(position).2);
        }
        if failure.is_none() && self.strikes() {
            failure = Some(if self.rng.u8(..4) == 0 {
                throttled(1)
            } else {
                unavailable()
            });
        }
        let mut request_delay = self.latency();
        if request.user == BACKGROUND {
            let is_named = self
                .stalled_call
                .take_if(|(verb, kind)| (*verb, *kind) == asked)
                .is_some();
            if is_named || self.stall == Some(0) {
                request_delay = STALL;
                self.holdups.push((Instant::now(), STALL));
            }
            self.stall = self.stall.and_then(|calls| calls.checked_sub(1));
            self.holdups.extend(
                failure
                    .as_ref()
                    .and_then(Error::retry_after)
                    .map(|pause| (Instant::now(), pause)),
            );
        }
        CallEffects {
            request_delay,
            failure,
            response_delay: self.latency(),
            loses_answer: self.strikes(),
        }
    }

    /// The crash that this call sets off, if any.
    pub(super) fn crash_at(&mut self, request: &Request) -> Option<Crash> {
        let crash = self.crash.as_mut()?;
        if request.user != BACKGROUND || crash.of_writes && !request.is_write() {
            return None;
        }
        if crash.after_calls == 0 {
            return self.crash.take();
        }
        crash.after_calls -= 1;
        None
    }

    pub(super) fn lag(&mut self, request: &Request) -> Option<Duration> {
        let lag = self
            .watch_lag
            .get(request.api.kind.as_str())
            .copied()
            .unwrap_or_default();
        (!self.strikes()).then(|| lag + self.latency())
    }

    pub(super) fn latency(&mut self) -> Duration {
        Duration::from_millis(self.rng.u64(..=self.longest_latency_ms))
    }

    fn strikes(&mut self) -> bool {
        self.chance > 0 && self.rng.u8(..100) < self.chance
    }
}

fn kind(request: &Request) -> &str {
    if request.name == KEY { "Key" } else { &request.api.kind }
}
