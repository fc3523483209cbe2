//! Runs the rules that one event sets off, and remembers how far they have come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pintle_engine::{Origin, Request};
use pintle_policy::matcher::Operation;
use pintle_policy::{Phase, Reads};
use pintle_value::{Str, format_str};

use super::confirm::{Confirmation, LiveTrigger, confirm_by_object};
use super::pending::PendingRequest;
use super::{EventRunner, chain, generate, mutate};
use crate::api::Api;
use crate::generated::Cause;
use crate::history::Attribution;
use crate::id::slim;
use crate::policy_version::{PolicyVersion, Rule};
use crate::record::{Record, RequestKind, is_withheld};
use crate::sync::TriggerWrite;
use crate::{Error, Id};

const WITHHELD: &str = "the trigger could not be recorded whole: it is too large, or its key has been lost";

/// What a rule is run for.
pub(super) struct Event<'a> {
    /// It has the trigger as it is now, if that still shows the write.
    pub(super) request: &'a Request,
    /// Tells this event from all others.
    pub(super) name: &'a str,
    /// The fields of the trigger that the write changed.
    pub(super) keys: Vec<Str>,
    /// See [`Record::lacks_receipts`].
    pub(super) lacks_receipts: bool,
    /// Whether it is part of the run on existing triggers that follows a change of the policy.
    pub(super) is_for_policy_change: bool,
    pub(super) time: Timestamp,
    /// A resourceVersion up to which every change of a target must be known.
    pub(super) revision: u64,
    pub(super) limit: WriteLimit,
    /// How many writes of ours led to it.
    pub(super) depth: u8,
}

impl Event<'_> {
    /// What the history says about a write for this event.
    pub(super) fn attribution(&self, rule: &Rule) -> Attribution {
        let mut attribution = Attribution {
            rule: rule.name().clone(),
            trigger: Some(Id::of_request(self.request)),
            keys: self.keys.clone(),
            ..Attribution::new(&rule.entry.policy.id)
        };
        if self.request.origin == Origin::Existing {
            attribution.reason = "the rule was run on existing triggers".into();
        } else {
            attribution.user = self.request.username().into();
            attribution.reason = format_str!("{} of its trigger", self.request.operation());
        }
        attribution
    }
}

/// What an event may change in a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WriteLimit {
    None,
    NoRestart,
    MetadataOnly,
}

/// How far an event has come, so that a retry repeats none of it.
#[derive(Default)]
pub(super) struct EventProgress {
    /// By the name of the rule. `None` is for all rules with sync together.
    rules: BTreeMap<Option<Str>, RuleProgress>,
    sync_error: Option<Error>,
}

#[derive(Default)]
pub(super) struct RuleProgress {
    is_finished: bool,
    /// Whether the last attempt failed as a whole, and not only for some objects.
    pub(super) has_failed_whole: bool,
    /// The objects that need no further write.
    pub(super) written: BTreeSet<Id>,
    pub(super) failed: BTreeSet<Id>,
    /// The failed objects whose names may be derived from a Secret's data.
    pub(super) secret_names: BTreeSet<Id>,
}

impl EventProgress {
    /// The failed objects that the status may name.
    pub(super) fn reportable_failures(&self) -> impl Iterator<Item = &Id> {
        self.rules
            .values()
            .flat_map(|rule| rule.failed.difference(&rule.secret_names))
    }

    pub(super) fn has_written(&self) -> bool {
        self.rules.values().any(|rule| !rule.written.is_empty())
    }

    pub(super) fn is_reported_by_sync(&self, error: &Error) -> bool {
        self.sync_error.as_ref() == Some(error)
    }

    /// Gives up what a `later` event has done or has itself failed at. Says whether nothing is left.
    ///
    /// Where both failed before they came to any object, the later one may yet turn out to have no work. So that counts
    /// only if it `meets_same_conditions` as this one.
    pub(super) fn leave_to(&mut self, later: &Self, meets_same_conditions: bool) -> bool {
        for (name, ours) in &mut self.rules {
            let Some(theirs) = later.rules.get(name) else { continue };
            ours.written
                .extend(theirs.written.iter().chain(&theirs.failed).cloned());
            ours.failed.retain(|target| !ours.written.contains(target));
            if theirs.has_failed_whole && meets_same_conditions {
                ours.has_failed_whole = false;
            }
            ours.is_finished |= ours.failed.is_empty() && !ours.has_failed_whole;
        }
        !self.rules.is_empty() && self.rules.values().all(|rule| rule.is_finished)
    }
}

/// Tells sync of a confirmed write, and runs the other rules that it matched. `is_latest` says that no later
/// write of the trigger has been recorded.
pub(super) async fn run_request(
    runner: &EventRunner,
    policy_version: &PolicyVersion,
    pending: &mut PendingRequest,
    live: &LiveTrigger,
    is_latest: bool,
) -> Result<(), Error> {
    let cx = &runner.shared.cx;
    if !pending.load(&runner.shared).await? {
        return Ok(());
    }
    if pending.record.request_kind == RequestKind::Copy {
        runner.sync.recheck_object(&pending.record.subject, Duration::ZERO);
        return Ok(());
    }
    let recorded = pending.request(cx).await?;
    let revision = pending.revision();
    let PendingRequest {
        record, progress, hold, ..
    } = pending;
    let sent = recorded.as_ref().map(|request| request.object().clone());
    let Some(request) = with_current_trigger(&cx.api, record, recorded, live).await? else {
        return Ok(());
    };
    let is_own_write = request.username() == cx.options.username;
    let depth = if is_own_write {
        runner.shared.chains.after(&record.subject)
    } else {
        0
    };
    if depth > chain::LONGEST {
        cx.report(
            policy_version,
            record.phase,
            Some(&record.subject),
            &chain::too_long(&record.subject),
        );
        return Ok(());
    }
    let is_matched = |rule: &&Rule| rule.phase() == record.phase && record.rules.iter().any(|name| rule.is_named(name));
    let is_for_sync = |rule: &&Rule| rule.is_synchronized() && !Cause::of(&request, rule).is_event();
    let (synchronized, others): (Vec<_>, Vec<_>) =
        policy_version.rules.iter().filter(is_matched).partition(is_for_sync);

    let mut result = Ok(());
    if record.phase == Phase::Generate && record.subresource().is_empty() {
        let of_sync = progress.rules.entry(None).or_default();
        if !of_sync.is_finished {
            let write = TriggerWrite {
                live: live.object(),
                request: &request,
                sent: sent.as_ref().unwrap_or(request.object()),
                rules: synchronized,
                time: record.time,
                admitted_under: &record.admitted_under,
                is_latest,
                user: record.username(),
                depth,
                hold: hold.take(),
            };
            result = runner.sync.handle_write(&Arc::new(record.subject.clone()), write).await;
            of_sync.is_finished = result.is_ok();
            of_sync.has_failed_whole = result.is_err();
            progress.sync_error = result.clone().err();
        }
    }
    let event = Event {
        request: &request,
        name: &record.name,
        keys: record.changes.keys(),
        lacks_receipts: record.lacks_receipts,
        is_for_policy_change: false,
        time: record.time,
        revision,
        limit: if record.request_kind == RequestKind::Unchanged {
            WriteLimit::MetadataOnly
        } else {
            WriteLimit::None
        },
        depth,
    };
    for rule in others {
        result = Error::worse(result, run_rule(runner, rule, &event, progress).await);
    }
    result
}

/// The request with the trigger as it is now, unless a later write has undone this one. `None` if the trigger is gone.
async fn with_current_trigger(
    api: &Api,
    record: &Record,
    request: Option<Request>,
    live: &LiveTrigger,
) -> Result<Option<Request>, Error> {
    let object = live.of(record);
    let Some(request) = request else {
        let served = api.type_of(&record.subject).await?;
        return Ok(object.map(|object| Request::existing(served, object.clone())));
    };
    let writes_trigger =
        record.subresource().is_empty() && matches!(request.operation(), Operation::Create | Operation::Update);
    if !writes_trigger || matches!(live, LiveTrigger::Forbidden) {
        return Ok(Some(request));
    }
    Ok(match (confirm_by_object(record, &request, object), object) {
        (Confirmation::Stored, Some(object)) => Some(request.with_object(slim(object.clone()))),
        (Confirmation::Stored | Confirmation::Overwritten, _) => Some(request),
        _ => None,
    })
}

/// Runs a mutate-existing rule or a generate rule once, unless an earlier attempt has finished it.
pub(super) async fn run_rule(
    runner: &EventRunner,
    rule: &Rule,
    event: &Event<'_>,
    progress: &mut EventProgress,
) -> Result<(), Error> {
    let progress = progress.rules.entry(Some(rule.name().clone())).or_default();
    if progress.is_finished {
        return Ok(());
    }
    progress.has_failed_whole = true;
    let request = event.request;
    if is_withheld(request.subject()) || (rule.reads(Reads::OLD_OBJECT) && is_withheld(request.old_object())) {
        return Err(Error::Invalid(WITHHELD.into()));
    }
    match rule.phase() {
        Phase::MutateExisting => mutate::run(runner, rule, event, progress).await?,
        _ => generate::run(&runner.shared, rule, event, progress).await?,
    }
    progress.is_finished = true;
    Ok(())
}
