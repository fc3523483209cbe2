//! Runs the rules that one event sets off.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use pintle_engine::{Origin, Request};
use pintle_policy::matcher::Operation;
use pintle_policy::{Phase, Reads};
use pintle_value::{Str, Value, format_str};

use super::confirm::{Confirmation, Live, shown};
use super::pending::Pending;
use super::{Events, chain};
use crate::delete::CurrentPolicy;
use crate::generated::Cause;
use crate::history::Attribution;
use crate::plan::{Plan, Rule};
use crate::record::{Occasion, Record, is_withheld};
use crate::sync::Admitted;
use crate::{Error, Id};

/// What a rule is run for.
pub(super) struct Event<'a> {
    /// With the trigger as it is now, if that still shows the write.
    pub(super) request: &'a Request,
    /// Tells this event from all others.
    pub(super) name: &'a str,
    /// The fields of the trigger that the write changed.
    pub(super) keys: Vec<Str>,
    /// See [`Record::lacks_receipts`].
    pub(super) lacks_receipts: bool,
    pub(super) time: Timestamp,
    /// A resourceVersion up to which every change of a target must be known.
    pub(super) revision: u64,
    pub(super) limit: Limit,
    /// How many writes of ours led to it.
    pub(super) depth: u8,
}

impl Event<'_> {
    pub(super) fn attribution(&self, rule: &Rule) -> Attribution {
        let is_visit = self.request.origin == Origin::Existing;
        Attribution {
            rule: rule.name().clone(),
            trigger: Some(Id::subject(self.request)),
            keys: self.keys.clone(),
            user: if is_visit { "" } else { self.request.username() }.into(),
            reason: match self.request.operation() {
                _ if is_visit => "the rule was run on existing triggers".into(),
                operation => format_str!("{operation} of its trigger"),
            },
            ..Attribution::new(&rule.entry.policy.id)
        }
    }
}

/// What an event may change in a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    None,
    NoRestart,
    MetadataOnly,
}

/// How far an event has come, so that a retry repeats none of it.
#[derive(Default)]
pub(super) struct Done {
    /// By rule. Sync as a whole has the name of no rule.
    rules: BTreeMap<Option<Str>, RuleProgress>,
    /// The failure of sync, which reports its own.
    sync_error: Option<Error>,
}

#[derive(Default)]
pub(super) struct RuleProgress {
    is_finished: bool,
    /// Whether the last attempt failed other than for one target.
    pub(super) has_failed_whole: bool,
    /// The targets that need no further write.
    pub(super) written: BTreeSet<Id>,
    pub(super) failed: BTreeSet<Id>,
}

impl Done {
    pub(super) fn failed(&self) -> impl Iterator<Item = &Id> {
        self.rules.values().flat_map(|rule| &rule.failed)
    }

    pub(super) fn has_written(&self) -> bool {
        self.rules.values().any(|rule| !rule.written.is_empty())
    }

    pub(super) fn is_reported(&self, error: &Error) -> bool {
        self.sync_error.as_ref() == Some(error)
    }

    /// Gives up what a `later` event has done or is itself stuck on. Says whether nothing is left.
    pub(super) fn leave_to(&mut self, later: &Self) -> bool {
        for (name, ours) in &mut self.rules {
            let Some(theirs) = later.rules.get(name) else { continue };
            ours.written
                .extend(theirs.written.iter().chain(&theirs.failed).cloned());
            ours.failed.retain(|target| !ours.written.contains(target));
            ours.has_failed_whole &= !theirs.has_failed_whole;
            ours.is_finished |= ours.failed.is_empty() && !ours.has_failed_whole;
        }
        !self.rules.is_empty() && self.rules.values().all(|rule| rule.is_finished)
    }
}

impl Events {
    /// The replica that recorded the request may know a later version of the policy.
    pub(super) async fn has_rules_for(&self, plan: &Plan, record: &Record) -> Result<bool, Error> {
        let rules = || plan.rules.iter().filter(|rule| rule.phase() == record.phase);
        let has_any = rules().next().is_some();
        if !has_any || !record.rules.iter().all(|name| rules().any(|rule| rule.is_named(name))) {
            CurrentPolicy::read(&self.shared.cx.api, plan).await?;
        }
        Ok(has_any)
    }

    pub(super) async fn run_request(
        &self,
        plan: &Plan,
        pending: &mut Pending,
        request: Option<Request>,
        live: &Live,
    ) -> Result<(), Error> {
        let revision = pending.revision();
        let Pending { record, done, hold, .. } = pending;
        if record.occasion == Occasion::Copy {
            self.sync.look_again(&record.subject, std::time::Duration::ZERO);
            return Ok(());
        }
        let Some(request) = self.as_of_now(record, request, live).await? else {
            return Ok(());
        };
        let is_own = request.username() == self.shared.cx.options.username;
        let depth = if is_own {
            self.shared.chains.after(&record.subject)
        } else {
            0
        };
        if depth > chain::LONGEST {
            let message = format!(
                "stopped at {} after {} writes that each triggered the next; make the rule converge, or set \
                 skipBackgroundRequests",
                record.subject,
                chain::LONGEST
            );
            self.shared
                .cx
                .report(plan, record.phase, Some(&record.subject), &Error::Invalid(message));
            return Ok(());
        }
        let is_named =
            |rule: &&Rule| rule.phase() == record.phase && record.rules.iter().any(|name| rule.is_named(name));
        let follows_trigger = |rule: &&Rule| rule.is_synchronized() && !Cause::of(&request, rule).is_event();
        let (enrolls, once): (Vec<_>, Vec<_>) = plan.rules.iter().filter(is_named).partition(follows_trigger);
        let mut result = Ok(());
        let concerns_sync = record.phase == Phase::Generate && record.subresource().is_empty();
        if concerns_sync && !done.rules.entry(None).or_default().is_finished {
            let admitted = Admitted {
                live: if let Live::Present(object) = live {
                    Some(object)
                } else {
                    None
                },
                enrolls: enrolls.into_iter().map(|rule| (rule, &request)).collect(),
                time: record.time,
                depth,
                user: record.username(),
                hold: hold.take(),
            };
            result = self
                .sync
                .admit(&std::sync::Arc::new(record.subject.clone()), admitted)
                .await;
            done.sync_error = result.clone().err();
            let progress = RuleProgress {
                is_finished: result.is_ok(),
                has_failed_whole: result.is_err(),
                ..<_>::default()
            };
            done.rules.insert(None, progress);
        }
        let limit = if record.occasion == Occasion::Unchanged {
            Limit::MetadataOnly
        } else {
            Limit::None
        };
        let event = Event {
            request: &request,
            name: &record.name,
            keys: record.changes.keys(),
            lacks_receipts: record.lacks_receipts,
            time: record.time,
            revision,
            limit,
            depth,
        };
        Error::worse(result, self.run_rules(once, &event, done).await)
    }

    /// The request with the trigger as it is now, unless a later write has undone this one. `None` if it is gone.
    async fn as_of_now(
        &self,
        record: &Record,
        request: Option<Request>,
        live: &Live,
    ) -> Result<Option<Request>, Error> {
        let Some(request) = request else {
            let api = self.shared.cx.api.type_of(&record.subject).await?;
            return Ok(live.of(record).map(|object| Request::existing(api, object.clone())));
        };
        let is_about_state =
            record.subresource().is_empty() && matches!(request.operation(), Operation::Create | Operation::Update);
        if !is_about_state || matches!(live, Live::Forbidden) {
            return Ok(Some(request));
        }
        Ok(match (shown(record, &request, live.of(record)), live.of(record)) {
            (Confirmation::Stored, Some(object)) => Some(request.with_object(crate::id::slim(object.clone()))),
            (Confirmation::Stored | Confirmation::Overwritten, _) => Some(request),
            _ => None,
        })
    }

    pub(super) async fn run_rules(&self, rules: Vec<&Rule>, event: &Event<'_>, done: &mut Done) -> Result<(), Error> {
        let mut result = Ok(());
        for rule in rules {
            let progress = done.rules.entry(Some(rule.name().clone())).or_default();
            if !progress.is_finished {
                progress.has_failed_whole = true;
                let ran = match (lacks_content(rule, event.request), rule.phase()) {
                    (true, _) => Err(Error::Invalid(WITHHELD.into())),
                    (false, Phase::MutateExisting) => self.mutate(rule, event, progress).await,
                    (false, _) => self.generate(rule, event, progress).await,
                };
                progress.is_finished = ran.is_ok();
                result = Error::worse(result, ran);
            }
        }
        result
    }
}

const WITHHELD: &str = "the trigger could not be recorded whole: it is too large, or its key has been lost";

fn lacks_content(rule: &Rule, request: &Request) -> bool {
    let objects: [&Value; 2] = [
        request.subject(),
        if rule.reads(Reads::OLD_OBJECT) {
            request.old_object()
        } else {
            Value::NULL
        },
    ];
    objects.into_iter().any(is_withheld)
}
