//! Runs the engine for background work, and records what each evaluation read.

mod world;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_engine::{Outcome, Request, Secrecy, Status, Verdict, World};
use pintle_policy::Entry;
use pintle_value::Value;
use tokio::time::Instant;
use world::RecordingWorld;

use crate::api::{Api, Selection};
use crate::policy_version::Rule;
use crate::{Context, Error, Notice};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Where objects are read from.
#[derive(Clone)]
pub(crate) enum ReadFrom {
    /// Nowhere: only what the process holds in memory anyway can be read.
    Memory,
    /// The server, even for Namespaces and cached ConfigMaps.
    Server,
    /// This cache, and the server for what it lacks. With `namespaces`, those come from the process's own cache.
    Cache { cache: Arc<Lookup>, namespaces: bool },
    /// What an earlier evaluation read. Any other read or call fails without being sent.
    Replay(Arc<Lookup>),
}

/// Gives a set of objects from memory, if it can.
pub(crate) type Lookup = dyn Fn(&Selection) -> Option<Vec<Value>> + Send + Sync;

/// What `random()` and the time functions see. With the same values, work that is done twice writes nothing new.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SeedAndClock {
    pub(crate) seed: u128,
    pub(crate) clock: Timestamp,
}

/// What an evaluation asked for, and what it got.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub(crate) selection: Selection,
    pub(crate) objects: Vec<Value>,
    pub(crate) is_cached: bool,
}

/// A rule's outcomes, and what they depend on.
#[derive(Debug, Default)]
pub(crate) struct Evaluated {
    /// Empty if the rule does not match.
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) reads: Vec<Read>,
    /// Whether it depended on anything but the request and the trigger's Namespace.
    pub(crate) read_outside: bool,
    /// Whether it made a look-up that `reads` does not list, such as an API call.
    pub(crate) has_other_look_ups: bool,
    /// A read that failed and may yet succeed. The rule may have carried on with a default. The text is masked.
    pub(crate) failed_read: Option<String>,
    pub(crate) read_clock: bool,
    /// How many random values it drew.
    pub(crate) draws: u64,
    /// Whether it did not run because an earlier rule applies.
    pub(crate) is_preempted: bool,
    elapsed: Duration,
}

impl Evaluated {
    pub(crate) fn passed(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.status() == Status::Pass)
    }

    /// The first outcome of one of these statuses, as an error that is worth retrying only if a read failed.
    pub(crate) fn error(&self, statuses: &[Status]) -> Result<(), Error> {
        let Some(outcome) = self.outcomes.iter().find(|it| statuses.contains(&it.status())) else {
            return Ok(());
        };
        let message = outcome.verdict.message.to_string();
        Err(if self.failed_read.is_some() {
            Error::Unavailable(message)
        } else {
            Error::Invalid(message)
        })
    }

    /// For a rule that generates or mutates, both `error` and `fail` mean that it could not do its work.
    pub(crate) fn failure(&self) -> Result<(), Error> {
        self.error(&[Status::Error, Status::Fail])
    }

    /// Passes the outcomes on to reports and metrics, as an error if they could not be carried out.
    pub(crate) fn publish(&self, cx: &Context, request: &Request, result: &Result<(), Error>) {
        if result.as_ref().is_err_and(Error::is_waiting) {
            return;
        }
        let mut outcomes = self.outcomes.clone();
        if let Err(error) = result {
            outcomes.truncate(1);
            if let Some(outcome) = outcomes.first_mut() {
                outcome.verdict = Verdict::error(error);
            }
        }
        if !outcomes.is_empty() {
            cx.notify(Notice::Ran {
                request,
                outcomes: &outcomes,
                elapsed: self.elapsed,
            });
        }
    }
}

/// Evaluates rules on the thread that it was made for.
pub(crate) struct Evaluator<'a> {
    pub(crate) world: &'a dyn World,
    read_from: ReadFrom,
    role: &'static str,
}

pub(crate) async fn with_evaluator<T: Send + 'static>(
    api: &Api,
    read_from: ReadFrom,
    evaluation: impl FnOnce(&Evaluator<'_>) -> T + Send + 'static,
) -> Result<T, Error> {
    let role = api.role;
    let evaluated = api
        .cluster
        .evaluate(TIMEOUT, move |world| evaluation(&Evaluator { world, read_from, role }));
    evaluated.await.map_err(|error| Error::Unavailable(error.to_string()))
}

pub(crate) async fn run(
    api: &Api,
    read_from: ReadFrom,
    rule: &Rule,
    request: &Request,
    seed_and_clock: SeedAndClock,
) -> Result<Evaluated, Error> {
    let rule = rule.clone();
    let request = request.clone();
    with_evaluator(api, read_from, move |evaluator| {
        evaluator.run(&rule, &request, seed_and_clock)
    })
    .await
}

impl Evaluator<'_> {
    pub(crate) fn run(&self, rule: &Rule, request: &Request, seed_and_clock: SeedAndClock) -> Evaluated {
        let started = Instant::now();
        let world = RecordingWorld::new(self, seed_and_clock);
        let earlier = pintle_engine::probe(rule.preceded_by.iter().map(Arc::as_ref), request, &world);
        let is_preempted = earlier.iter().any(|outcome| outcome.status() != Status::Skip);
        let outcomes = if is_preempted {
            Vec::new()
        } else {
            pintle_engine::evaluate([&*rule.entry], request, &world).outcomes
        };
        let mut recorded = world.recorded.into_inner();
        // The failure may quote a path or a name that the rule built from a Secret's data.
        if let Some(failed_read) = &mut recorded.failed_read {
            let secrecy = if outcomes.is_empty() && recorded.read_outside {
                // No outcome says whether a Secret was read, so it is taken that one was.
                Secrecy::of_outline(request, vec![rule.entry.policy.source.clone()])
            } else {
                Secrecy::of_outcomes(earlier.iter().chain(&outcomes))
            };
            *failed_read = secrecy.mask(failed_read).into_owned();
        }
        Evaluated {
            outcomes,
            is_preempted,
            elapsed: started.elapsed(),
            ..recorded
        }
    }
}

/// Whether a rule may have work to do for a request, as far as can be told without waiting for anything.
pub(crate) fn may_apply(entry: &Entry, request: &Request, world: &dyn World) -> bool {
    let (outcomes, read_outside) = probe_in_memory(entry, request, world);
    let is_reported = |outcome: &Outcome| outcome.status() != Status::Skip || !outcome.verdict.exceptions.is_empty();
    outcomes.iter().any(is_reported) || read_outside
}

/// Whether an exception may keep a rule from a request, as far as can be told without waiting for anything.
pub(crate) fn may_be_exempted(entry: &Entry, request: &Request, world: &dyn World) -> bool {
    if entry.exceptions.is_empty() {
        return false;
    }
    let (outcomes, read_outside) = probe_in_memory(entry, request, world);
    let is_in_doubt = |outcome: &Outcome| outcome.status() != Status::Pass || !outcome.verdict.exceptions.is_empty();
    outcomes.iter().any(is_in_doubt) || read_outside
}

/// Gives the outcomes of a probe, and whether they depend on a look-up.
fn probe_in_memory(entry: &Entry, request: &Request, world: &dyn World) -> (Vec<Outcome>, bool) {
    let evaluator = Evaluator {
        world,
        read_from: ReadFrom::Memory,
        role: "",
    };
    let seed_and_clock = SeedAndClock {
        seed: 0,
        clock: world.now(),
    };
    let world = RecordingWorld::new(&evaluator, seed_and_clock);
    let outcomes = pintle_engine::probe([entry], request, &world);
    let read_outside = world.recorded.borrow().read_outside;
    (outcomes, read_outside)
}
