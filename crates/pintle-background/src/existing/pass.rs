//! One walk over a policy's existing triggers, which gives each of them one turn however often listing starts again.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use pintle_policy::Phase;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;
use tokio::time::{Instant, sleep};

use super::{Runs, is_excluded};
use crate::api::Selection;
use crate::events::{Occasion, Visit};
use crate::plan::Rule;
use crate::progress::Progress;
use crate::retry::Retry;
use crate::status::Problem;
use crate::sync::Hold;
use crate::{Error, Id};

/// The most listed triggers that wait in memory, and their most bytes.
const WAITING: usize = 250;
const WAITING_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(super) struct Purpose {
    /// Whether the triggers are reconciled.
    pub(super) syncs: bool,
    /// Whether objects that are labelled as generated are looked for, to be adopted.
    pub(super) discovers: bool,
    pub(super) events: Option<Occasion>,
}

impl Purpose {
    fn is_for_sync(self, rule: &Rule) -> bool {
        self.syncs && rule.is_synchronized() && (self.discovers || rule.runs_on_existing())
    }

    fn is_for_events(self, rule: &Rule) -> bool {
        self.events.is_some_and(|occasion| occasion.runs(rule))
    }
}

pub(super) struct Pass<'a> {
    runs: &'a Runs,
    purpose: Purpose,
    pub(super) progress: Progress,
    listed: BTreeSet<ApiType>,
    visited: BTreeSet<Id>,
    is_catching_up: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(runs: &'a Runs, purpose: Purpose) -> Self {
        let (listed, visited) = Default::default();
        Self {
            runs,
            purpose,
            progress: Progress::default(),
            listed,
            visited,
            is_catching_up: false,
        }
    }

    /// Returns when every kind has been listed and every trigger is done or has failed for good.
    pub(super) async fn run(&mut self, hold: Arc<Hold>) {
        let mut listed = self.list(&hold).await;
        self.visit_rest();
        let mut hold = Some(hold);
        let mut retry = Retry::default();
        // The policy stands for the triggers that cannot be listed.
        let policy = Arc::new(self.runs.plan.object());
        let tracker = self.runs.shared.cx.track((&self.runs.plan.id).into());
        while let Err(error) = listed {
            tracker.set(&policy, Vec::new(), vec![Problem::of(Arc::clone(&policy), &error)]);
            hold.take_if(|_| !error.is_transient());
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
    pub(super) async fn run_once(&mut self, hold: Arc<Hold>) {
        if let Err(error) = self.list(&hold).await {
            tracing::debug!(policy = %self.runs.plan.id, %error, "a periodic run leaves out some triggers");
        }
        self.visit_rest();
    }

    /// Lists again, for the triggers that have had neither a turn nor a request.
    pub(super) async fn catch_up(&mut self, hold: Arc<Hold>) {
        (self.listed, self.purpose.discovers, self.is_catching_up) = (BTreeSet::new(), false, true);
        self.run(hold).await;
    }

    pub(super) fn report(&self, error: &Error) {
        let plan = &self.runs.plan;
        let phase = plan
            .rules
            .iter()
            .find(|rule| rule.runs_on_existing())
            .map_or(Phase::Generate, Rule::phase);
        self.runs.shared.cx.report(plan, phase, None, error);
    }

    /// A trigger that has gone, or that the role may not list, is still known from the ledger.
    fn visit_rest(&self) {
        if self.purpose.syncs && !self.is_catching_up {
            self.runs.sync.visit_rest(|trigger| self.visited.contains(trigger));
        }
    }

    async fn list(&mut self, hold: &Arc<Hold>) -> Result<(), Error> {
        let Runs { shared, plan, .. } = self.runs;
        let mut complete = Ok(());
        for rule in plan.rules.iter() {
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

    async fn list_type(&mut self, api: Arc<ApiType>, hold: &Arc<Hold>) -> Result<(), Error> {
        let Runs {
            shared,
            plan,
            sync,
            events,
        } = self.runs;
        let rules = || {
            plan.rules
                .iter()
                .filter(|rule| rule.entry.coverage.iter().any(|it| it.types.matches(&api)))
        };
        let syncs =
            rules().any(|rule| self.purpose.is_for_sync(rule) || (self.purpose.syncs && rule.is_synchronized()));
        let occasion = self
            .purpose
            .events
            .filter(|_| rules().any(|rule| self.purpose.is_for_events(rule)));
        // Every page shows the state at the time of the first.
        let listed = Instant::now();
        let mut pages = shared
            .cx
            .api
            .pages(&Selection::new(api.gvk(), &plan.id.namespace))
            .await?;
        while let Some(page) = pages.try_next().await? {
            for object in page {
                let id = Id::of(&object);
                if self.visited.contains(&id) || (self.is_catching_up && events.was_requested(&id)) {
                    continue;
                }
                self.progress
                    .until(|counts| counts.waiting < WAITING && counts.waiting_bytes < WAITING_BYTES)
                    .await;
                let bytes = object.footprint();
                let ticket = || self.progress.ticket_holding(bytes);
                if let Some(occasion) = occasion
                    && self.is_event(&api, &id, &object).await?
                {
                    events.add_visit(Visit::new(plan, occasion, &api, object.clone(), listed, ticket()));
                }
                if syncs {
                    sync.visit(object, listed, self.purpose.discovers, ticket(), hold);
                } else if self.purpose.syncs {
                    // A rule that no longer synchronizes may have left claims.
                    sync.check(&Arc::new(id.clone()));
                }
                self.visited.insert(id);
            }
        }
        self.listed.insert(ApiType::clone(&api));
        Ok(())
    }

    async fn is_event(&self, api: &ApiType, id: &Id, object: &Value) -> Result<bool, Error> {
        Ok(!object.is_terminating() && !is_excluded(&self.runs.shared.cx.api, api, id, Some(object)).await?)
    }
}
