//! One turn of work on one trigger.

use std::collections::BTreeSet;
use std::time::Duration;

use pintle_engine::{Request, Verdict};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Phase, Reads};
use pintle_value::{Str, Value};
use tokio::time::Instant;

use super::mutate::Doubt;
use super::sync::{Binding, Prompt};
use super::{Next, Resync};
use crate::Notice;
use crate::evaluate::{Chance, Evaluated};
use crate::id::{Id, stub};
use crate::plan::{Plan, Rule};
use crate::record::is_withheld;
use crate::store::{Error, Reason};
use crate::worker::Context;

/// After this many repairs in quick succession, something else is writing the copy too, and the next are spaced out.
const QUICK_REPAIRS: u32 = 5;
const LONGEST_TRUCE: Duration = Duration::from_secs(60);

/// What is remembered about a trigger between its turns.
#[derive(Default)]
pub(crate) struct Trigger {
    pub(super) id: Option<Id>,
    /// The latest resource version that was evaluated.
    pub(super) version: u64,
    /// The synchronizing rules that it has set off.
    pub(super) bindings: Vec<Binding>,
    /// Whether it is known to have been deleted.
    pub(super) gone: bool,
    /// If the role may not read it, its latest recorded state, with the resource version that this replaced.
    pub(super) recorded: Option<(u64, Value)>,
    /// The last repair of a copy, and how many came in quick succession.
    repairs: Option<(Instant, u32)>,
}

impl Trigger {
    pub(crate) fn is_recorded(&self) -> bool {
        self.recorded.is_some()
    }

    pub(crate) fn is_enrolled(&self) -> bool {
        !self.bindings.is_empty()
    }
}

pub(super) struct Job<'a> {
    pub(super) cx: &'a Context,
    pub(super) plan: &'a Plan,
    pub(super) uid: &'a Str,
    pub(super) trigger: &'a mut Trigger,
    /// How many writes of ours led to this work.
    pub(super) depth: u8,
    /// The phase of the first rule that failed.
    pub(super) phase: Option<Phase>,
    /// The trigger as it was evaluated.
    seen: Value,
    pub(super) wrote: bool,
}

/// A state of the trigger.
pub(super) struct Sight {
    pub(super) api: ApiType,
    pub(super) object: Value,
    /// Whether the server has only just shown it.
    pub(super) fresh: bool,
}

impl Sight {
    /// As a rule sees a trigger that nobody has just written.
    pub(super) fn request(&self) -> Request {
        Request::existing(self.api.clone(), self.object.clone())
    }
}

/// How far the rules of a request or a visit have come, so that a retry repeats none of it.
#[derive(Default)]
pub(crate) struct Ran {
    pub(super) rules: BTreeSet<usize>,
    pub(super) targets: BTreeSet<(Str, Id)>,
    pub(super) doubts: Vec<Doubt>,
    edition: (Str, i64),
}

/// A request that sets rules off.
pub(super) struct Firing<'a> {
    pub(super) request: &'a Request,
    /// Tells this firing from others. Random values are the same whenever it is.
    pub(super) occasion: &'a str,
    /// A resource version from just before the request was stored.
    pub(super) version: u64,
    /// Whether only the metadata of targets may change.
    pub(super) gentle: bool,
}

impl Ran {
    /// Rules are counted by their place, which holds only within one version of the policy.
    pub(super) fn follow(&mut self, plan: &Plan) {
        let (uid, generation) = plan.edition().unwrap_or_default();
        if self.edition != (uid.into(), generation) {
            (self.rules, self.edition) = (BTreeSet::new(), (uid.into(), generation));
        }
    }
}

impl<'a> Job<'a> {
    pub(super) fn new(cx: &'a Context, plan: &'a Plan, uid: &'a Str, trigger: &'a mut Trigger) -> Self {
        trigger.bindings.retain(|binding| plan.synchronized().any(|rule| *rule.name() == binding.rule));
        Self { cx, plan, uid, trigger, depth: 0, phase: None, seen: Value::Null, wrote: false }
    }

    /// Runs a rule that does not keep its results in sync, and says whether it applied.
    pub(super) async fn fire(&mut self, rule: &Rule, firing: &Firing<'_>, ran: &mut Ran) -> Result<bool, Error> {
        self.note(firing.request.subject());
        let (subject, old) = (firing.request.subject(), firing.request.old_object());
        if is_withheld(subject) || (is_withheld(old) && rule.reads(Reads::OLD_OBJECT)) {
            let cause = "the trigger could not be recorded whole: it is too large, or its key has been lost";
            return Err(Error::new(Reason::Invalid, cause));
        }
        let fired = match rule.phase() {
            Phase::MutateExisting => self.mutate(rule, firing, ran).await,
            _ => self.generate(rule, firing).await,
        };
        fired.inspect_err(|_| self.phase = self.phase.or(Some(rule.phase())))
    }

    pub(super) async fn resync(&mut self, why: Resync) -> Result<Next, Error> {
        let known =
            || self.cx.copies.of(self.uid).into_iter().find_map(|(_, known)| Some(known.origin?.trigger.clone()));
        let Some(id) = self.trigger.id.clone().or_else(known) else { return Ok(Next::Done) };
        let (since, streak) = self.trigger.repairs.map_or((Duration::MAX, 0), |(at, streak)| (at.elapsed(), streak));
        let truce = streak.checked_sub(QUICK_REPAIRS).map(|excess| Duration::from_secs(1 << excess.min(6)));
        let truce = truce.unwrap_or_default().min(LONGEST_TRUCE);
        if why == Resync::Copy && since < truce {
            return Ok(Next::After(truce - since));
        }
        if why == Resync::Copy && !self.cx.copies.have_drifted(self.uid).await? {
            return Ok(Next::Done);
        }
        // Users turn sync off and delete the copy in one breath.
        if why == Resync::Copy && self.cx.copies.have_vanished(self.uid) {
            self.cx.ensure_current(self.plan).await?;
        }
        let usable =
            |cached: &Value| why != Resync::Trigger && self.is(cached) && cached.revision() >= self.trigger.version;
        let sight = match self.cx.api().cached(&id).filter(usable) {
            Some(object) => Some(Sight { api: self.cx.api().type_of(&id).await?, object, fresh: false }),
            None => self.look(&id).await?,
        };
        let tended = self.tend_all(sight.as_ref(), Prompt::default()).await;
        if why == Resync::Copy && self.wrote {
            let quick = since < truce + Duration::from_secs(1);
            self.trigger.repairs = Some((Instant::now(), if quick { streak + 1 } else { 0 }));
        }
        tended.map(|_| Next::Done)
    }

    /// The trigger as the server has it now; `None` if it has been deleted.
    pub(super) async fn look(&mut self, id: &Id) -> Result<Option<Sight>, Error> {
        self.trigger.id = Some(id.clone());
        let api = self.cx.api().type_of(id).await?;
        let live = self.cx.api().get(id).await?.filter(|live| self.is(live));
        Ok(live.map(|object| Sight { api, object, fresh: true }))
    }

    pub(super) fn is(&self, object: &Value) -> bool {
        object.uid() == self.uid && !object.is_terminating()
    }

    pub(super) fn note(&mut self, trigger: &Value) {
        self.seen = trigger.clone();
    }

    /// The trigger, for an event to point at.
    pub(super) fn subject(&self) -> Option<Value> {
        if self.seen.name().is_empty() { self.trigger.id.as_ref().map(Id::object) } else { Some(stub(&self.seen)) }
    }

    pub(super) fn chance(&self, rule: &Rule, occasion: &str) -> Chance {
        let seed = self.cx.keys.hash(&["random", &self.cx.policy.to_string(), rule.name(), self.uid, occasion]);
        Chance { seed, clock: None }
    }

    /// Passes a rule's outcomes on to reports and metrics, as an error if they could not be carried out.
    pub(super) fn tell(&self, request: &Request, evaluated: &Evaluated, result: &Result<(), Error>) {
        let mut outcomes = evaluated.outcomes.clone();
        if let Err(error) = result {
            outcomes.truncate(1);
            outcomes.iter_mut().for_each(|outcome| outcome.verdict = Verdict::error(error));
        }
        if !outcomes.is_empty() {
            self.cx.api().tell(Notice::Ran { request, outcomes: &outcomes, elapsed: evaluated.elapsed });
        }
    }
}
