//! Processes the recorded writes of one trigger: reads the trigger, confirms the writes, and runs those that were
//! stored.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pintle_policy::matcher::Operation;
use pintle_policy::{Phase, Reads};
use tokio::time::Instant;

use super::confirm::{CONFIRM_WITHIN, Confirmation, LiveTrigger, StoredWrites, confirm, confirm_by_history};
use super::pending::{PendingRequest, RequestState, delete_finished, sort};
use super::run::run_request;
use super::{EventRunner, TriggerEvents};
use crate::delete::CurrentPolicy;
use crate::policy_version::PolicyVersion;
use crate::queue::Key;
use crate::record::{NOT_STORED, Record, RequestKind, selection_for};
use crate::{Attempt, Context, Error, Notice};

const NO_HISTORY: &str = "the write is not in the object, and its history cannot be read";
/// See [`PendingRequest::poll_again`].
const READS_WITHOUT_DELAY: usize = 2;

/// One pass over a trigger's requests, under one version of the policy.
struct RequestPass<'a> {
    runner: &'a EventRunner,
    cx: &'a Context,
    policy_version: Arc<PolicyVersion>,
    trigger: &'a Key,
}

pub(super) async fn process(runner: &EventRunner, trigger: &Key, events: &mut TriggerEvents) {
    let pass = RequestPass {
        runner,
        cx: &runner.shared.cx,
        policy_version: runner.policy_version(),
        trigger,
    };
    sort(&mut events.requests);
    for _ in 0..READS_WITHOUT_DELAY {
        if !events.requests.iter().any(PendingRequest::has_work_due) {
            break;
        }
        match pass.read_trigger(&mut events.requests).await {
            Ok(live) => {
                pass.confirm_all(events, &live).await;
                pass.run_all(events, &live).await;
            }
            Err(error) => {
                for pending in &mut events.requests {
                    if pending.has_work_due() {
                        pending.fail(runner, &pass.policy_version, &error).await;
                    }
                }
            }
        }
    }
    delete_finished(pass.cx, &mut events.requests).await;
}

impl RequestPass<'_> {
    async fn read_trigger(&self, requests: &mut [PendingRequest]) -> Result<LiveTrigger, Error> {
        // A policy without rules has nothing to confirm a write for.
        if self.policy_version.rules.is_empty() {
            return Ok(LiveTrigger::Absent);
        }
        let live = match self.cx.api.get(self.trigger).await {
            Ok(object) => object.map_or(LiveTrigger::Absent, LiveTrigger::Present),
            Err(error) if error.is_forbidden() => {
                self.handle_forbidden(requests, &error).await;
                LiveTrigger::Forbidden
            }
            Err(error) => return Err(error),
        };
        // If two users sent the same change, it is the later one's that was stored. That request must be here to say
        // so.
        let is_by_user = |it: &&PendingRequest| it.state == RequestState::Unconfirmed && self.reads_user(&it.record);
        if let Some(pending) = requests.iter().find(is_by_user) {
            let of_policy = selection_for(
                &self.cx.options.namespace,
                &self.policy_version.id,
                pending.record.phase,
            );
            self.runner.shared.request_watch.catch_up(&of_policy).await?;
            let triggers = self.runner.triggers.lock();
            if triggers
                .get(self.trigger)
                .is_some_and(|arrived| !arrived.requests.is_empty())
            {
                return Err(Error::Stale(self.trigger.to_string()));
            }
        }
        Ok(live)
    }

    /// The role may not read the trigger. Requests that need the read fail, and the others are taken on trust.
    async fn handle_forbidden(&self, requests: &mut [PendingRequest], error: &Error) {
        self.merge_unconfirmable(requests);
        for pending in requests.iter_mut() {
            if pending.is_due(RequestState::Unconfirmed) && !may_be_trusted(&pending.record) {
                pending.fail(self.runner, &self.policy_version, error).await;
            }
        }
        let mut records = requests.iter().map(|pending| &pending.record);
        if let Some(record) = records.find(|it| may_be_trusted(it) && it.subresource().is_empty())
            && !self.runner.has_warned.swap(true, Ordering::Relaxed)
        {
            let warning = format!("a write that something other than Pintle refuses still triggers the rule: {error}");
            self.cx.report(
                &self.policy_version,
                record.phase,
                Some(&record.subject),
                &Error::Unavailable(warning),
            );
        }
    }

    /// Keeps requests that cannot be confirmed from piling up. Two later writes that replaced different states show
    /// that the trigger has moved on, and they do an earlier request's work.
    fn merge_unconfirmable(&self, requests: &mut [PendingRequest]) {
        let mut later: Vec<Record> = Vec::new();
        for pending in requests
            .iter_mut()
            .rev()
            .filter(|it| it.state == RequestState::Unconfirmed)
        {
            let record = &pending.record;
            let does_same_work = |other: &&Record| {
                other.uid == record.uid
                    && other.phase == record.phase
                    && other.rules == record.rules
                    && (other.username() == record.username() || !self.reads_user(record))
            };
            let replaced: BTreeSet<_> = later.iter().filter(does_same_work).map(Record::replaces).collect();
            if !may_be_trusted(record) && replaced.range(record.replaces() + 1..).count() >= 2 {
                pending.finish();
            } else {
                later.push(record.clone());
            }
        }
    }

    /// Goes from the newest to the oldest, since a confirmed write may show that an earlier one was refused.
    async fn confirm_all(&self, events: &mut TriggerEvents, live: &LiveTrigger) {
        for position in (0..events.requests.len()).rev() {
            let Some((earlier, [pending, later @ ..])) = events.requests.split_at_mut_checked(position) else {
                continue;
            };
            let is_unconfirmable = matches!(live, LiveTrigger::Forbidden) && !may_be_trusted(&pending.record);
            if pending.state != RequestState::Unconfirmed || is_unconfirmable {
                continue;
            }
            let confirmed = earlier
                .iter()
                .chain(&*later)
                .filter(|it| it.state == RequestState::Confirmed);
            let is_comparable =
                |it: &&Record| it.phase == pending.record.phase && it.request_kind == RequestKind::Trigger;
            let others = StoredWrites {
                waiting: confirmed.map(|it| &it.record).filter(is_comparable).collect(),
                finished: events.finished.iter().filter(is_comparable).collect(),
            };
            match self.confirm_one(pending, live, &others).await {
                Ok(Confirmation::Stored) => {
                    pending.state = RequestState::Confirmed;
                    pending.due = Instant::now();
                }
                Ok(Confirmation::NotYet) if pending.received.elapsed() < CONFIRM_WITHIN.unsigned_abs() => {
                    pending.poll_again();
                }
                Ok(Confirmation::NotYet | Confirmation::Refused) => pending.give_up(self.cx, NOT_STORED).await,
                Ok(Confirmation::Overwritten) => pending.give_up(self.cx, NO_HISTORY).await,
                Ok(Confirmation::Obsolete) => pending.finish(),
                Err(error) => pending.fail(self.runner, &self.policy_version, &error).await,
            }
            // Whatever became of this write, the trigger may have changed.
            if pending.state == RequestState::Finished && pending.record.phase == Phase::Generate {
                self.runner
                    .sync
                    .recheck_trigger(&Arc::new(pending.record.subject.clone()));
            }
            pending.unload();
        }
    }

    async fn confirm_one(
        &self,
        pending: &mut PendingRequest,
        live: &LiveTrigger,
        others: &StoredWrites<'_>,
    ) -> Result<Confirmation, Error> {
        if !self.has_rules_for(&pending.record).await? || !pending.load(&self.runner.shared).await? {
            return Ok(Confirmation::Obsolete);
        }
        let request = pending.request(self.cx).await?;
        let record = &pending.record;
        let confirmation = confirm(record, request.as_ref(), live, others, self.reads(record));
        let Some(request) = request.filter(|request| request.operation() == Operation::Update) else {
            return Ok(confirmation);
        };
        // After so long, the same change may have been made by another user.
        let may_be_anothers = self.reads_user(record)
            && record.request_kind == RequestKind::Trigger
            && self.cx.api.now().duration_since(record.time) > CONFIRM_WITHIN
            && live.of(record).is_some();
        if confirmation == Confirmation::Overwritten || (confirmation == Confirmation::Stored && may_be_anothers) {
            return Ok(confirm_by_history(&self.cx.api, record, &request)
                .await?
                .unwrap_or(confirmation));
        }
        Ok(confirmation)
    }

    /// Fails if the record names a rule that we lack, and the replica that recorded it knew a later version of the
    /// policy.
    async fn has_rules_for(&self, record: &Record) -> Result<bool, Error> {
        let rules = || {
            self.policy_version
                .rules
                .iter()
                .filter(|rule| rule.phase() == record.phase)
        };
        let has_any = rules().next().is_some();
        let has_all = record.rules.iter().all(|name| rules().any(|rule| rule.is_named(name)));
        if !has_any || !has_all {
            CurrentPolicy::read(&self.cx.api, &self.policy_version).await?;
        }
        Ok(has_any)
    }

    async fn run_all(&self, events: &mut TriggerEvents, live: &LiveTrigger) {
        for position in 0..events.requests.len() {
            let Some((earlier, [pending, later @ ..])) = events.requests.split_at_mut_checked(position) else {
                continue;
            };
            if !pending.is_due(RequestState::Confirmed) {
                continue;
            }
            // One write has a request for each phase.
            let mut later_of_phase = later.iter().filter(|it| it.record.phase == pending.record.phase);
            let is_latest = later_of_phase.all(|it| it.record.request_kind != RequestKind::Trigger);
            let result = run_request(self.runner, &self.policy_version, pending, live, is_latest).await;
            self.merge_into(pending, earlier);
            if let Err(error) = result {
                pending.fail(self.runner, &self.policy_version, &error).await;
                pending.memory_permit = None;
                pending.unload();
                continue;
            }
            self.cx.notify(Notice::Processed(Attempt::Done));
            self.runner.status.show_success(self.trigger, &pending.progress);
            pending.finish();
            let record = &pending.record;
            if record.request_kind == RequestKind::Trigger {
                let is_alike = |it: &Record| {
                    it.phase == record.phase && it.rules == record.rules && it.operation() == record.operation()
                };
                events.finished.retain(|it| !is_alike(it));
                events.finished.push(record.clone());
            }
        }
    }

    /// Takes from the `earlier` requests, which have failed, the work that `later` has just done or tried.
    fn merge_into(&self, later: &PendingRequest, earlier: &mut [PendingRequest]) {
        let reads = self.reads(&later.record);
        for failed in earlier.iter_mut().filter(|it| it.state == RequestState::Confirmed) {
            let (ours, theirs) = (&failed.record, &later.record);
            // An update that changes nothing restarts nothing, so it cannot stand in for one that does.
            let may_write_as_much =
                theirs.request_kind == RequestKind::Trigger || theirs.request_kind == ours.request_kind;
            let does_same_work = may_write_as_much
                && (!reads.contains(Reads::USER) || ours.username() == theirs.username())
                && ours.rules.iter().all(|rule| theirs.rules.contains(rule));
            let meets_same_conditions = (!reads.contains(Reads::OPERATION) || ours.operation() == theirs.operation())
                && (!reads.contains(Reads::OLD_OBJECT) || theirs.changes.overwrite(&ours.changes));
            if does_same_work && failed.progress.leave_to(&later.progress, meets_same_conditions) {
                failed.finish();
            }
        }
    }

    /// What the rules that a record may set off read.
    fn reads(&self, record: &Record) -> Reads {
        let rules = self
            .policy_version
            .rules
            .iter()
            .filter(|rule| rule.phase() == record.phase);
        rules.fold(Reads::empty(), |reads, rule| reads | rule.all_reads())
    }

    fn reads_user(&self, record: &Record) -> bool {
        self.reads(record).contains(Reads::USER)
    }
}

/// Whether a write is acted on though its trigger cannot be read. Nothing is generated that way for a creation or an
/// update, which a read could confirm.
fn may_be_trusted(record: &Record) -> bool {
    match record.operation() {
        None => false,
        Some(Operation::Delete | Operation::Connect) => true,
        Some(_) => record.phase == Phase::MutateExisting || !record.subresource().is_empty(),
    }
}
