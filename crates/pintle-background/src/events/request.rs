//! One turn of a trigger's recorded writes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pintle_policy::matcher::Operation;
use pintle_policy::{Phase, Reads};
use tokio::time::Instant;

use super::confirm::{CONFIRM_WITHIN, Confirmation, Live, Others, confirm, confirm_by_history};
use super::pending::{Pending, State, sort};
use super::{Events, Trigger};
use crate::plan::Plan;
use crate::queue::Key;
use crate::record::{NOT_STORED, Occasion, Record};
use crate::{Error, Notice, Turn};

impl Events {
    pub(super) async fn run_requests(&self, key: &Key, trigger: &mut Trigger) {
        let plan = self.plan();
        sort(&mut trigger.requests);
        if trigger
            .requests
            .iter()
            .any(|it| it.is_due(State::Unconfirmed) || it.is_due(State::Confirmed))
        {
            match self.read_trigger(&plan, key, trigger).await {
                Ok(live) => {
                    self.confirm_all(&plan, trigger, &live).await;
                    self.run_all(&plan, trigger, &live).await;
                }
                Err(error) => {
                    for pending in trigger
                        .requests
                        .iter_mut()
                        .filter(|it| it.is_due(State::Unconfirmed) || it.is_due(State::Confirmed))
                    {
                        self.fail(&plan, pending, &error).await;
                    }
                }
            }
        }
        self.delete_finished(&mut trigger.requests).await;
    }

    async fn read_trigger(&self, plan: &Plan, key: &Key, trigger: &mut Trigger) -> Result<Live, Error> {
        // A policy without rules has nothing to confirm a write for.
        let read = if plan.rules.is_empty() {
            Ok(None)
        } else {
            self.shared.cx.api.get(key).await
        };
        let live = match read {
            Ok(object) => object.map_or(Live::Absent, Live::Present),
            Err(error) if error.is_forbidden() => {
                drop_overtaken(plan, &mut trigger.requests);
                // Nothing is generated on trust, unless no read could show it anyway.
                let needs_read = |it: &&mut Pending| it.state == State::Unconfirmed && !may_be_trusted(&it.record);
                for pending in trigger
                    .requests
                    .iter_mut()
                    .filter(needs_read)
                    .filter(|it| it.due <= Instant::now())
                {
                    self.fail(plan, pending, &error).await;
                }
                self.warn_of_trust(plan, trigger, &error);
                Live::Forbidden
            }
            Err(error) => return Err(error),
        };
        // If two users sent the same, it is the later one's that was stored. That request must be here to say so.
        let by_user = |it: &&Pending| it.state == State::Unconfirmed && reads_user(plan, &it.record);
        if let Some(pending) = trigger.requests.iter().find(by_user) {
            self.shared.intake.catch_up(&plan.id, pending.record.phase).await?;
            if self
                .triggers
                .lock()
                .get(key)
                .is_some_and(|arrived| !arrived.requests.is_empty())
            {
                return Err(Error::Stale(key.to_string()));
            }
        }
        Ok(live)
    }

    fn warn_of_trust(&self, plan: &Plan, trigger: &Trigger, error: &Error) {
        let trusted = trigger
            .requests
            .iter()
            .map(|it| &it.record)
            .find(|it| may_be_trusted(it) && it.subresource().is_empty());
        if let Some(record) = trusted.filter(|_| !self.has_warned.swap(true, Ordering::Relaxed)) {
            let warning = format!("a write that something other than Pintle refuses still sets the rule off: {error}");
            self.shared
                .cx
                .report(plan, record.phase, Some(&record.subject), &Error::Unavailable(warning));
        }
    }

    async fn confirm_all(&self, plan: &Plan, trigger: &mut Trigger, live: &Live) {
        for position in (0..trigger.requests.len()).rev() {
            let Some((earlier, [pending, later @ ..])) = trigger.requests.split_at_mut_checked(position) else {
                continue;
            };
            if pending.state != State::Unconfirmed
                || (matches!(live, Live::Forbidden) && !may_be_trusted(&pending.record))
            {
                continue;
            }
            let stored = earlier
                .iter()
                .chain(&*later)
                .filter(|it| it.state == State::Confirmed)
                .map(|it| &it.record);
            let of_phase = |it: &&Record| it.phase == pending.record.phase && it.occasion == Occasion::Trigger;
            let others = Others {
                waiting: stored.filter(of_phase).collect(),
                finished: trigger.finished.iter().filter(of_phase).collect(),
            };
            match self.confirm_one(plan, pending, live, &others).await {
                Ok(Confirmation::Stored) => (pending.state, pending.due) = (State::Confirmed, Instant::now()),
                Ok(Confirmation::NotYet) if pending.since.elapsed() < CONFIRM_WITHIN.unsigned_abs() => {
                    pending.due = Instant::now() + pending.pace.delay()
                }
                Ok(Confirmation::NotYet | Confirmation::Refused) => self.give_up(pending, NOT_STORED).await,
                Ok(Confirmation::Overwritten) => {
                    self.give_up(
                        pending,
                        "the write is not in the object, and its history cannot be read",
                    )
                    .await
                }
                Ok(Confirmation::Obsolete) => pending.finish(Duration::ZERO),
                Err(error) => self.fail(plan, pending, &error).await,
            }
            // Whatever became of this write, the trigger may have changed.
            if pending.state == State::Finished && pending.record.phase == Phase::Generate {
                self.sync.check(&Arc::new(pending.record.subject.clone()));
            }
            pending.unload();
        }
    }

    async fn confirm_one(
        &self,
        plan: &Plan,
        pending: &mut Pending,
        live: &Live,
        others: &Others<'_>,
    ) -> Result<Confirmation, Error> {
        if !self.has_rules_for(plan, &pending.record).await? {
            return Ok(Confirmation::Obsolete);
        }
        let Some(request) = self.load(pending).await? else {
            return Ok(Confirmation::Obsolete);
        };
        let record = &pending.record;
        let (api, by_user) = (&self.shared.cx.api, reads_user(plan, record));
        let confirmation = confirm(record, request.as_ref(), live, others, reads(plan, record));
        let Some(request) = request.filter(|request| request.operation() == Operation::Update) else {
            return Ok(confirmation);
        };
        // After so long, the same change may have been made by another user.
        let is_late = by_user && api.now().duration_since(record.time) > CONFIRM_WITHIN && live.of(record).is_some();
        match confirmation {
            Confirmation::Overwritten => {}
            Confirmation::Stored if is_late && record.occasion == Occasion::Trigger => {}
            _ => return Ok(confirmation),
        }
        Ok(confirm_by_history(api, record, &request).await?.unwrap_or(confirmation))
    }

    async fn run_all(&self, plan: &Plan, trigger: &mut Trigger, live: &Live) {
        for position in 0..trigger.requests.len() {
            let Some((earlier, [pending, ..])) = trigger.requests.split_at_mut_checked(position) else {
                continue;
            };
            if !pending.is_due(State::Confirmed) {
                continue;
            }
            let result = match self.load(pending).await {
                Ok(Some(request)) => self.run_request(plan, pending, request, live).await,
                loaded => loaded.map(drop),
            };
            let by_user = reads_user(plan, &pending.record);
            let is_alike = |Pending { record, .. }: &&mut Pending| {
                (!by_user || record.username() == pending.record.username())
                    && record.rules.iter().all(|rule| pending.record.rules.contains(rule))
            };
            for stuck in earlier
                .iter_mut()
                .filter(|it| it.state == State::Confirmed)
                .filter(is_alike)
            {
                if stuck.done.leave_to(&pending.done) {
                    stuck.finish(Duration::ZERO);
                }
            }
            if let Err(error) = result {
                self.fail(plan, pending, &error).await;
                pending.room = None;
                pending.unload();
                continue;
            }
            self.shared.cx.tell(Notice::Turn(Turn::Done));
            self.track_end(&Arc::new(pending.record.subject.clone()), &pending.done, None);
            pending.finish(Duration::ZERO);
            let record = &pending.record;
            if record.occasion == Occasion::Trigger {
                trigger.finished.retain(|it| {
                    (it.phase, &it.rules, it.operation()) != (record.phase, &record.rules, record.operation())
                });
                trigger.finished.push(record.clone());
            }
        }
    }
}

fn may_be_trusted(record: &Record) -> bool {
    match record.operation() {
        None => false,
        Some(Operation::Delete | Operation::Connect) => true,
        Some(_) => record.phase == Phase::MutateExisting || !record.subresource().is_empty(),
    }
}

fn reads_user(plan: &Plan, record: &Record) -> bool {
    reads(plan, record).contains(Reads::USER)
}

/// What the rules that a record may set off read.
fn reads(plan: &Plan, record: &Record) -> Reads {
    let rules = plan.rules.iter().filter(|rule| rule.phase() == record.phase);
    rules.fold(Reads::empty(), |reads, rule| reads | rule.all_reads())
}

/// Merges requests that cannot be confirmed. Two later writes that replaced different states show that the trigger has
/// moved on, and they do an earlier request's work.
fn drop_overtaken(plan: &Plan, requests: &mut [Pending]) {
    let mut later: Vec<Record> = Vec::new();
    for pending in requests.iter_mut().rev().filter(|it| it.state == State::Unconfirmed) {
        let record = &pending.record;
        let is_alike = |other: &&Record| {
            (&other.uid, other.phase, &other.rules) == (&record.uid, record.phase, &record.rules)
                && (other.username() == record.username() || !reads_user(plan, record))
        };
        let states: BTreeSet<_> = later.iter().filter(is_alike).map(Record::replaces).collect();
        if !may_be_trusted(record) && states.range(record.replaces() + 1..).count() >= 2 {
            pending.finish(Duration::ZERO);
        } else {
            later.push(record.clone());
        }
    }
}
