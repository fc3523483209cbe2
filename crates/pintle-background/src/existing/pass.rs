//! Lists a policy's existing triggers, and queues each of them once however often listing has to start again.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use pintle_policy::Phase;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;
use tokio::time::{Instant, sleep};

use super::{ExistingTriggers, is_excluded};
use crate::api::Selection;
use crate::events::{ListedTrigger, RunReason};
use crate::policy_version::Rule;
use crate::progress::Progress;
use crate::retry::Retry;
use crate::status::Problem;
use crate::sync::DeletionHold;
use crate::{Error, Id};

/// The most listed triggers that wait in memory, and their most bytes.
const WAITING: usize = 250;
const WAITING_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Purpose {
    /// Whether the triggers are reconciled.
    pub(super) syncs: bool,
    /// Whether objects that are labelled as generated are looked for, to be adopted.
    pub(super) discovers: bool,
    /// Why rules without sync are run, if they are.
    pub(super) events: Option<RunReason>,
}

impl Purpose {
    fn is_for_sync(self, rule: &Rule) -> bool {
        self.syncs && rule.is_synchronized() && (self.discovers || rule.runs_on_existing())
    }

    fn is_for_events(self, rule: &Rule) -> bool {
        self.events.is_some_and(|reason| reason.runs(rule))
    }
}

pub(super) struct Pass<'a> {
    runs: &'a ExistingTriggers,
    purpose: Purpose,
    pub(super) progress: Progress,
    listed: BTreeSet<ApiType>,
    queued: BTreeSet<Id>,
    is_catching_up: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(runs: &'a ExistingTriggers, purpose: Purpose) -> Self {
        Self {
            runs,
            purpose,
            progress: Progress::default(),
            listed: BTreeSet::new(),
            queued: BTreeSet::new(),
            is_catching_up: false,
        }
    }

    /// Returns when every kind has been listed and every trigger is done or has failed for good.
    pub(super) async fn run(&mut self, hold: Arc<DeletionHold>) {
        let mut listed = self.list(&hold).await;
        self.enqueue_unlisted();
        let mut hold = Some(hold);
        let mut retry = Retry::default();
        // A failure to list is shown on the policy itself.
        let policy = Arc::new(self.runs.policy_version.object());
        let tracker = self
            .runs
            .shared
            .cx
            .trackers
            .track((&self.runs.policy_version.id).into());
        while let Err(error) = listed {
            tracker.set(&policy, Vec::new(), vec![Problem::of(Arc::clone(&policy), &error)]);
            if !error.is_transient() {
                hold = None;
            }
            if retry.is_new(&error) {
                self.report(&error);
            }
            self.progress.edit(|counts| counts.error = Some(error.clone()));
            sleep(retry.delay(&error)).await;
            listed = self.list(&hold.clone().unwrap_or_else(|| self.runs.sync.hold())).await;
        }
        drop((hold, tracker));
        self.progress.until(|counts| counts.remaining() == 0).await;
    }

    /// What cannot be listed is left for the next time.
    pub(super) async fn run_once(&mut self, hold: Arc<DeletionHold>) {
        if let Err(error) = self.list(&hold).await {
            tracing::debug!(policy = %self.runs.policy_version.id, %error, "a periodic run leaves out some triggers");
        }
        self.enqueue_unlisted();
    }

    /// Lists again, for the triggers that were neither in the first list nor seen by the webhook.
    pub(super) async fn catch_up(&mut self, hold: Arc<DeletionHold>) {
        self.listed.clear();
        self.purpose.discovers = false;
        self.is_catching_up = true;
        self.run(hold).await;
    }

    pub(super) fn report(&self, error: &Error) {
        let policy_version = &self.runs.policy_version;
        let phase = policy_version
            .rules
            .iter()
            .find(|rule| rule.runs_on_existing())
            .map_or(Phase::Generate, Rule::phase);
        self.runs.shared.cx.report(policy_version, phase, None, error);
    }

    /// A trigger that has gone, or that the role may not list, is still known from the ledger.
    fn enqueue_unlisted(&self) {
        if self.purpose.syncs && !self.is_catching_up {
            self.runs.sync.enqueue_unlisted(|trigger| self.queued.contains(trigger));
        }
    }

    async fn list(&mut self, hold: &Arc<DeletionHold>) -> Result<(), Error> {
        let ExistingTriggers {
            shared, policy_version, ..
        } = self.runs;
        let mut complete = Ok(());
        for rule in policy_version.rules.iter() {
            if !self.purpose.is_for_sync(rule) && !self.purpose.is_for_events(rule) {
                continue;
            }
            let (types, mut listed) = shared.cx.api.types_matched_by(&rule.entry).await;
            for api in types {
                if !self.listed.contains(&api) {
                    listed = listed.and(self.list_type(Arc::new(api), hold).await);
                }
            }
            // A rule that lists only to adopt does without the permission.
            let is_optional = |error: &Error| !rule.runs_on_existing() && (error.is_forbidden() || error.is_unserved());
            if !listed.as_ref().is_err_and(is_optional) {
                complete = complete.and(listed);
            }
        }
        complete
    }

    async fn list_type(&mut self, api: Arc<ApiType>, hold: &Arc<DeletionHold>) -> Result<(), Error> {
        let ExistingTriggers {
            shared,
            policy_version,
            sync,
            events,
        } = self.runs;
        let rules = || {
            policy_version
                .rules
                .iter()
                .filter(|rule| rule.entry.coverage.iter().any(|it| it.types.matches(&api)))
        };
        let syncs = self.purpose.syncs && rules().any(Rule::is_synchronized);
        let has_events = rules().any(|rule| self.purpose.is_for_events(rule));
        // Every page shows the state at the time of the first.
        let listed = Instant::now();
        let mut pages = shared
            .cx
            .api
            .pages(&Selection::new(api.gvk(), &policy_version.id.namespace))
            .await?;
        while let Some(page) = pages.try_next().await? {
            for object in page {
                let id = Id::of(&object);
                if self.queued.contains(&id) || (self.is_catching_up && events.was_requested(&id)) {
                    continue;
                }
                self.progress
                    .until(|counts| counts.waiting < WAITING && counts.waiting_bytes < WAITING_BYTES)
                    .await;
                let bytes = object.footprint();
                let ticket = || self.progress.ticket_holding(bytes);
                if has_events
                    && let Some(reason) = self.purpose.events
                    && self.is_trigger(&api, &id, &object).await?
                {
                    events.add_listed(ListedTrigger::new(
                        policy_version,
                        reason,
                        &api,
                        object.clone(),
                        listed,
                        ticket(),
                    ));
                }
                if syncs {
                    sync.enqueue_listed(object, listed, self.purpose.discovers, ticket(), hold);
                } else if self.purpose.syncs {
                    // A rule that no longer synchronizes may have left claims.
                    sync.recheck_trigger(&Arc::new(id.clone()));
                }
                self.queued.insert(id);
            }
        }
        self.listed.insert(ApiType::clone(&api));
        Ok(())
    }

    async fn is_trigger(&self, api: &ApiType, id: &Id, object: &Value) -> Result<bool, Error> {
        Ok(!object.is_terminating() && !is_excluded(&self.runs.shared.cx.api, api, id, Some(object)).await?)
    }
}
