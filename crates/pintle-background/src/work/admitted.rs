//! Takes an admitted request from its record to its end: confirms the write, runs the rules, deletes the record.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pintle_engine::Request;
use pintle_policy::matcher::Operation;
use pintle_policy::{Phase, Reads};
use pintle_value::{Value, json};
use tokio::time::Instant;

use super::job::{Firing, Job, Ran, Sight};
use super::sync::Prompt;
use super::{Next, Resync};
use crate::api::{Api, log};
use crate::backoff::Backoff;
use crate::id::{Id, stub};
use crate::plan::Rule;
use crate::record::{Occasion, Record};
use crate::store::{Error, Reason};
use crate::worker::Place;
use crate::{chain, copies::Cause};

/// The API server gives up on a write after 34 s.
const CONFIRM_WITHIN: Duration = Duration::from_secs(35);
/// How long a failed request stays to be seen.
const LINGER: Duration = Duration::from_secs(60);
/// How long a watch is given to show that a list of targets was behind.
const WATCH_LAG: Duration = Duration::from_secs(1);

/// A stored UpdateRequest, which Kyverno may have filled with many triggers.
pub(crate) struct Stored {
    /// Its name and UID.
    object: Value,
    version: u64,
    unfinished: AtomicUsize,
}

impl Stored {
    pub(crate) fn new(document: &Value, triggers: usize) -> Arc<Self> {
        let mut object = stub(document);
        object.unset(&["metadata", "resourceVersion"]);
        Arc::new(Self { object, version: document.revision(), unfinished: AtomicUsize::new(triggers) })
    }

    pub(crate) async fn delete(&self, api: &Api) -> Result<(), Error> {
        match api.delete(&self.object, None).await {
            Err(error) if error.reason != Reason::Conflict => Err(error),
            _ => Ok(()),
        }
    }
}

pub(crate) struct Admitted {
    pub(crate) record: Record,
    stored: Option<Arc<Stored>>,
    stage: Stage,
    /// When the stage began, and how often to look again within it.
    since: Instant,
    pace: Backoff,
    confirmed: bool,
    /// Whether a rule reads the old object, in which one update differs from the next.
    compares: bool,
    ran: Ran,
    _place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// `cached` is whether lists of targets may come from memory.
    Run {
        cached: bool,
    },
    /// The rules have run, on lists of targets that may prove to have been behind.
    Verify,
    Finished,
}

/// What the server shows of the write.
enum Confirmation {
    NotYet,
    Stored(Sight),
    Gone,
    /// It cannot be checked, or need not be.
    Trusted,
}

impl Admitted {
    pub(crate) fn new(record: Record, stored: Option<Arc<Stored>>, place: Place) -> Self {
        let (stage, pace) =
            (Stage::Run { cached: true }, Backoff::new(Duration::from_millis(1), Duration::from_secs(2)));
        Self {
            record,
            stored,
            stage,
            since: Instant::now(),
            pace,
            confirmed: false,
            compares: false,
            ran: Ran::default(),
            _place: place,
        }
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    pub(super) async fn advance(&mut self, job: &mut Job<'_>) -> Result<Next, Error> {
        loop {
            match self.stage {
                Stage::Run { cached } => match self.run(job, cached).await? {
                    Next::Done => {
                        (self.stage, self.since) = (Stage::Verify, Instant::now());
                        self.pace = Backoff::new(Duration::from_millis(20), WATCH_LAG);
                    }
                    next => return Ok(next),
                },
                Stage::Verify => {
                    let lacked = |it: &super::mutate::Doubt| job.cx.follows.lacked(&it.query, it.current, it.needed);
                    let answers: Vec<_> = self.ran.doubts.iter().map(lacked).collect();
                    if answers.contains(&Some(true)) {
                        self.stage = Stage::Run { cached: false };
                        (self.ran.rules, self.ran.doubts) = Default::default();
                    } else if answers.contains(&None) && self.since.elapsed() < WATCH_LAG {
                        return Ok(Next::After(self.pace.delay()));
                    } else {
                        self.finish();
                    }
                }
                Stage::Finished => {
                    if let Some(stored) = &self.stored {
                        stored.delete(job.cx.api()).await?;
                    }
                    return Ok(Next::Done);
                }
            }
        }
    }

    fn finish(&mut self) {
        if std::mem::replace(&mut self.stage, Stage::Finished) != Stage::Finished {
            self.stored.take_if(|stored| stored.unfinished.fetch_sub(1, Ordering::AcqRel) > 1);
        }
    }

    /// Takes over a later update that sets off the same rules. Both would evaluate the same live object.
    pub(super) fn absorb(&mut self, later: &mut Self) -> bool {
        let (ours, theirs) = (&self.record, &later.record);
        let same =
            [&*self, later].iter().all(|it| it.confirmed && !it.compares && matches!(it.stage, Stage::Run { .. }))
                && (ours.is_update() && theirs.is_update() && self.is_stored())
                && (ours.phase, ours.occasion, &ours.rules) == (theirs.phase, theirs.occasion, &theirs.rules)
                && ours.review["userInfo"] == theirs.review["userInfo"];
        if same {
            self.ran = std::mem::take(&mut later.ran);
            later.finish();
        }
        same
    }

    pub(super) async fn give_up(&mut self, api: &Api, message: &str) -> Next {
        if self.stage == Stage::Finished || !self.is_stored() {
            return Next::Done;
        }
        self.show(api, "Failed", message).await;
        self.finish();
        Next::After(LINGER)
    }

    pub(super) async fn show(&self, api: &Api, state: &str, message: &str) {
        if let Some(stored) = self.stored.as_ref().filter(|_| self.stage != Stage::Finished) {
            let status = json!({"state": state, "message": message});
            let _ = api.patch_status(&Id::of(&stored.object), status).await.inspect_err(log);
        }
    }

    async fn run(&mut self, job: &mut Job<'_>, cached: bool) -> Result<Next, Error> {
        let Record { phase, rules, occasion, subject, .. } = &self.record;
        job.phase = Some(*phase);
        let ours = job.plan.rules.iter().filter(|rule| rule.phase() == *phase);
        self.compares = ours.clone().any(|rule| rule.reads(Reads::OLD_OBJECT));
        // The replica that recorded it may know a later version of the policy.
        if ours.clone().next().is_none() || !rules.iter().all(|name| ours.clone().any(|rule| is_named(rule, name))) {
            job.cx.ensure_current(job.plan).await?;
        }
        if ours.clone().next().is_none() {
            return Ok(Next::Done);
        }
        if *phase == Phase::Generate
            && job.plan.synchronized().next().is_some()
            && !job.cx.acquainted.load(Ordering::Acquire)
        {
            return Ok(Next::After(self.pace.delay()));
        }
        let request = self.record.request(&job.cx.keys);
        if *occasion != Occasion::Copy {
            job.trigger.id = Some(subject.clone());
        }
        if request.as_ref().is_some_and(|request| request.username() == job.cx.role.options.username) {
            job.depth = job.cx.role.chains.after(subject);
        }
        if job.depth > chain::LONGEST {
            let message = format!("stopped at {subject} after {} writes that each triggered the next", chain::LONGEST);
            let error = Error::new(
                Reason::Invalid,
                format!("{message}; make the rule converge, or set skipBackgroundRequests"),
            );
            job.cx.report(*phase, job.subject().as_ref(), &error);
            return Ok(Next::Done);
        }
        let confirmation = self.confirm(job, request.as_ref()).await?;
        self.confirmed = !matches!(confirmation, Confirmation::NotYet);
        match (confirmation, request) {
            (Confirmation::NotYet, _) if self.since.elapsed() < CONFIRM_WITHIN => Ok(Next::After(self.pace.delay())),
            (Confirmation::NotYet, _) => Ok(self.give_up(job.cx.api(), "the API server did not store the write").await),
            (_, Some(request)) if self.record.occasion == Occasion::Copy => restore(job, &request).await,
            (confirmation, request) => self.fire(job, confirmation, request, cached).await,
        }
    }

    async fn confirm(&self, job: &Job<'_>, request: Option<&Request>) -> Result<Confirmation, Error> {
        let Record { subject, uid, phase, occasion, .. } = &self.record;
        let operation = request.map(Request::operation);
        if request.is_some_and(|it| !it.api().subresource.is_empty()) || operation == Some(Operation::Connect) {
            return Ok(Confirmation::Trusted);
        }
        let keeps_copies = || job.plan.synchronized().any(|rule| job.is_enrolled(rule));
        let trusting = *phase == Phase::MutateExisting || (operation == Some(Operation::Delete) && !keeps_copies());
        let live = match job.cx.api().get(subject).await {
            Err(error) if error.reason == Reason::Forbidden && trusting && request.is_some() => {
                return Ok(Confirmation::Trusted);
            }
            live => live?.filter(|live| uid.is_empty() || live.uid() == uid),
        };
        let unwritten =
            |live: &Value| request.is_some_and(|it| it.old_object().resource_version() == live.resource_version());
        Ok(match (operation, live) {
            (_, Some(live)) if live.is_terminating() => Confirmation::Gone,
            (Some(Operation::Create), None) if !self.confirmed && !job.trigger.gone => Confirmation::NotYet,
            (_, None) => Confirmation::Gone,
            (Some(Operation::Delete), Some(_)) => Confirmation::NotYet,
            (_, Some(live)) if *occasion != Occasion::Unchanged && unwritten(&live) => Confirmation::NotYet,
            (_, Some(object)) => {
                Confirmation::Stored(Sight { api: job.cx.api().type_of(subject).await?, object, fresh: true })
            }
        })
    }

    async fn fire(
        &mut self,
        job: &mut Job<'_>,
        confirmation: Confirmation,
        request: Option<Request>,
        cached: bool,
    ) -> Result<Next, Error> {
        let (plan, record) = (job.plan, &self.record);
        let deleted = request.as_ref().is_some_and(|request| request.operation() == Operation::Delete);
        let (sight, request, tends) = match confirmation {
            Confirmation::Stored(sight) => {
                let request = request.map(|request| request.with_object(sight.object.clone()));
                (Some(sight), request, true)
            }
            Confirmation::Gone => (None, request.filter(|_| deleted), true),
            Confirmation::Trusted | Confirmation::NotYet => (None, request.map(|it| latest(job, it)), false),
        };
        job.trigger.gone |= tends && sight.is_none();
        let live = sight.as_ref().map(|sight| &sight.object);
        let mutating = live.filter(|_| record.phase == Phase::MutateExisting);
        if let Some(live) = mutating {
            job.cx.namesakes.note(live);
        }
        // Two updates that are evaluated on the same state of the trigger then restart a workload once.
        let by_state = mutating.map(Value::resource_version);
        let needed =
            live.map(Value::revision).max(self.stored.as_ref().map(|stored| stored.version)).unwrap_or_default();
        let first_only = plan.policy.as_ref().is_some_and(|policy| policy.settings.first_rule_only);
        let (mut result, mut next, mut answered) = (Ok(()), Next::Done, false);
        self.ran.follow(plan);
        for (place, rule) in plan.rules.iter().enumerate().filter(|(_, rule)| rule.phase() == record.phase) {
            let existing = || sight.as_ref().map(Sight::request);
            let named = !answered && record.rules.iter().any(|name| is_named(rule, name));
            let fired = request.clone().or_else(existing).filter(|_| named);
            let once = fired.as_ref().filter(|it| !rule.is_synchronized() || Cause::of(it, rule).is_event());
            let mut applied = Ok(false);
            if rule.is_synchronized() && tends {
                let first = !self.ran.rules.contains(&place);
                let prompt = Prompt { fired: fired.as_ref().filter(|_| once.is_none()), new: first, changed: first };
                let tended = job.tend(rule, sight.as_ref(), prompt).await;
                // Only a request that sets the rule off can stand in for the copy after a restart.
                if fired.is_some() && tended.as_ref().is_ok_and(|tended| tended.awaits_source) {
                    next = Next::AwaitSource;
                }
                applied = tended.map(|tended| tended.applies);
            }
            if let Some(request) = once.filter(|_| applied.is_ok() && !self.ran.rules.contains(&place)) {
                let (occasion, gentle) = (by_state.unwrap_or(&record.name), record.occasion == Occasion::Unchanged);
                let firing = Firing { request, occasion, version: if cached { needed } else { u64::MAX }, gentle };
                applied = job.fire(rule, &firing, &mut self.ran).await;
            }
            self.ran.rules.extend(applied.is_ok().then_some(place));
            answered |= first_only && applied != Ok(false);
            result = Error::worse(result, applied.map(drop));
        }
        result.map(|()| next)
    }
}

/// Keeps a request that is tried again from undoing a later one, when the trigger itself cannot be read.
fn latest(job: &mut Job<'_>, request: Request) -> Request {
    let replaces = request.old_object().revision();
    match &job.trigger.recorded {
        _ if request.object().is_null() || !request.api().subresource.is_empty() => request,
        Some((later, object)) if *later > replaces => request.with_object(object.clone()),
        _ => {
            job.trigger.recorded = Some((replaces, request.object().clone()));
            request
        }
    }
}

/// The kinds without named rules have one rule, whatever a request calls it.
fn is_named(rule: &Rule, name: &str) -> bool {
    !rule.is_classic() || rule.name() == name
}

async fn restore(job: &mut Job<'_>, request: &Request) -> Result<Next, Error> {
    job.cx.copies.learn(request.old_object());
    job.cx.copies.doubt(&Id::of(request.old_object()));
    job.resync(Resync::Copy).await
}
