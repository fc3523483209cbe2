//! What is done for a version of a policy as a whole: clearing up after the last one, and passes over all triggers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pintle_policy::Phase;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Context, Message, status};
use crate::api::{log, persist};
use crate::plan::{self, Plan, Rule};
use crate::store::{Error, Query, Reason};
use crate::work::{Purpose, Visit};
use crate::{Id, backoff::Backoff};

/// The most listed triggers that wait in memory.
const OUTSTANDING: usize = 250;
/// By then the API server calls the webhook for the policy's triggers.
const CATCH_UP_AFTER: Duration = Duration::from_secs(10);

pub(super) fn spawn(cx: &Arc<Context>) -> AbortOnDropHandle<()> {
    let (cx, plan) = (Arc::clone(cx), cx.plan());
    cx.copies.heed(&plan);
    AbortOnDropHandle::new(tokio::spawn(async move {
        let (cx, plan) = (&*cx, &*plan);
        let failed = |error: &Error| cx.report(Phase::Generate, None, error);
        drop(cx.jobs.write().await);
        let (taken_up, started) = (CancellationToken::new(), CancellationToken::new());
        let follow = async {
            persist(|| cx.copies.take_up(plan), failed).await;
            cx.copies.listed().await;
            cx.acquainted.store(true, Ordering::Release);
            taken_up.cancel();
            persist(|| cx.copies.sweep(plan, cx.ensure_current(plan)), failed).await;
        };
        let resync = async {
            futures::join!(taken_up.cancelled(), started.cancelled());
            resync(cx, plan).await;
        };
        futures::join!(
            follow,
            existing(cx, plan, started.clone()),
            resync,
            rerun(cx, plan),
            status::show_spread(cx, plan)
        );
    }))
}

/// Runs the rules that ask for it on the triggers that exist, once for each version of the policy. Cancels `started`
/// when each trigger has had a first turn.
async fn existing(cx: &Context, plan: &Plan, started: CancellationToken) {
    let (_started, began) = (started.clone().drop_guard(), Instant::now());
    let Some((uid, generation)) = plan.edition().filter(|_| plan.rules.iter().any(Rule::runs_on_existing)) else {
        return;
    };
    let id = plan::locate(&cx.policy);
    let live = persist(|| cx.api().get(&id), log).await.unwrap_or_default();
    let noted = &live["status"]["background"];
    if noted["policyUID"] == uid && noted["completedGeneration"].as_i64() == Some(generation) {
        return;
    }
    let mut pass = Pass::new(cx, plan, Purpose::Existing);
    let progress = pass.progress.clone();
    let status = |state: &str, completed: Option<i64>| {
        let Progress { done, failed, retrying, ref trouble, .. } = *progress.borrow();
        json!({"background": {
            "policyUID": uid, "generation": generation, "completedGeneration": completed, "state": state,
            "done": done, "failed": failed + retrying, "message": trouble,
        }})
    };
    let run = async {
        pass.list_all(|| started.cancel()).await;
        pass.until(|progress| progress.outstanding + progress.retrying == 0).await;
    };
    tokio::select! {
        biased;
        () = run => {}
        () = status::show(cx, Value::Null, || status("Running", None)) => {}
    }
    let failed = |error: &Error| cx.report(pass.phase(), None, error);
    persist(|| cx.api().patch_status(&id, status("Completed", Some(generation))), failed).await;
    sleep_until(began + CATCH_UP_AFTER).await;
    (pass.purpose, pass.listed) = (Purpose::CatchUp, BTreeSet::new());
    pass.list_all(|| ()).await;
    pass.until(|progress| progress.outstanding + progress.retrying == 0).await;
}

/// Repairs whatever was missed: at once, since anything may have changed, and then now and again.
async fn resync(cx: &Context, plan: &Plan) {
    let mut purpose = Purpose::Discover;
    loop {
        let mut pass = Pass::new(cx, plan, purpose);
        let mut backoff = Backoff::RETRY;
        let listed = loop {
            match pass.list().await {
                Ok(()) => break true,
                // Without the right to list them, triggers are still found through their copies.
                Err(error) if matches!(error.reason, Reason::Forbidden | Reason::UnknownType) => break false,
                Err(error) => sleep(error.patience(backoff.delay())).await,
            }
        };
        // A visit that is still to be tried again may yet claim a copy whose trigger has been replaced.
        let claims = purpose == Purpose::Discover;
        pass.until(|progress| progress.outstanding == 0 && !(claims && progress.retrying > 0)).await;
        cx.copies.listed().await;
        cx.send(Message::ResyncRest(std::mem::take(&mut pass.visited)));
        if plan.synchronized().next().is_none() {
            return;
        }
        sleep(cx.role.options.resync_period).await;
        if listed {
            purpose = Purpose::Resync;
        }
    }
}

async fn rerun(cx: &Context, plan: &Plan) {
    while plan.rules.iter().any(Rule::reruns) {
        sleep(cx.role.options.rerun_interval).await;
        let mut pass = Pass::new(cx, plan, Purpose::Rerun(cx.api().now().as_second()));
        if let Err(error) = pass.list().await {
            tracing::debug!(policy = %cx.policy, %error, "the periodic run leaves out some triggers");
        }
        pass.until(|progress| progress.outstanding + progress.retrying == 0).await;
    }
}

/// One walk over the triggers, which gives each of them one visit however often listing starts again.
struct Pass<'a> {
    cx: &'a Context,
    plan: &'a Plan,
    purpose: Purpose,
    listed: BTreeSet<ApiType>,
    visited: BTreeSet<Str>,
    progress: watch::Sender<Progress>,
    /// The only receiver: without it, the visits that still wait are dropped.
    watching: watch::Receiver<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    /// Visits that have had no turn yet.
    outstanding: usize,
    retrying: usize,
    done: usize,
    failed: usize,
    trouble: Option<String>,
}

impl<'a> Pass<'a> {
    fn new(cx: &'a Context, plan: &'a Plan, purpose: Purpose) -> Self {
        let (progress, watching) = watch::channel(Progress::default());
        Self { cx, plan, purpose, listed: BTreeSet::new(), visited: BTreeSet::new(), progress, watching }
    }

    fn rules(&self) -> impl Iterator<Item = &'a Rule> + use<'a> {
        let purpose = self.purpose;
        self.plan.rules.iter().filter(move |rule| purpose.lists(rule))
    }

    fn phase(&self) -> Phase {
        self.rules().next().map_or(Phase::Generate, Rule::phase)
    }

    async fn until(&mut self, reached: impl FnMut(&Progress) -> bool) {
        let _ = self.watching.wait_for(reached).await;
    }

    /// Lists until every kind has been read to its end. Calls `tried` after each attempt.
    async fn list_all(&mut self, tried: impl Fn()) {
        let mut backoff = Backoff::RETRY;
        loop {
            let listed = self.list().await;
            self.until(|progress| progress.outstanding == 0).await;
            tried();
            let Err(error) = listed else { return };
            if self.progress.borrow().trouble.as_ref() != Some(&error.message) {
                self.cx.report(self.phase(), None, &error);
            }
            self.progress.send_modify(|progress| progress.trouble = Some(error.message.clone()));
            sleep(error.patience(backoff.delay())).await;
        }
    }

    async fn list(&mut self) -> Result<(), Error> {
        let mut complete = Ok(());
        for rule in self.rules() {
            let (types, served) = self.cx.api().subjects(&rule.entry).await;
            complete = complete.and(served);
            for api in types {
                if !self.listed.contains(&api) {
                    complete = complete.and(self.list_type(api).await);
                }
            }
        }
        complete
    }

    async fn list_type(&mut self, api: ApiType) -> Result<(), Error> {
        let (cx, api) = (self.cx, Arc::new(api));
        let query = Query::new(api.gvk(), &cx.policy.namespace);
        // Every page shows the state at the time of the first.
        let (mut pages, listed) = (cx.api().pages(&query), Instant::now());
        while let Some(page) = pages.next().await? {
            for object in page {
                let uid = Str::new(object.uid());
                if self.visited.insert(uid.clone()) {
                    self.until(|progress| progress.outstanding < OUTSTANDING).await;
                    let (trigger, ticket) = (Id::of(&object), Ticket::new(&self.progress));
                    let (purpose, api, snapshot) = (self.purpose, Arc::clone(&api), Some(object));
                    let visit = Visit {
                        purpose,
                        api,
                        trigger,
                        snapshot,
                        listed,
                        requested: false,
                        ticket,
                        ran: <_>::default(),
                    };
                    cx.send(Message::Visit(uid, Box::new(visit)));
                }
            }
        }
        self.listed.insert(ApiType::clone(&api));
        Ok(())
    }
}

/// Counts a visit in its pass's progress, as done when it is dropped.
pub(crate) struct Ticket {
    progress: watch::Sender<Progress>,
    retrying: bool,
    given_up: bool,
}

impl Ticket {
    fn new(progress: &watch::Sender<Progress>) -> Self {
        progress.send_modify(|progress| progress.outstanding += 1);
        Self { progress: progress.clone(), retrying: false, given_up: false }
    }

    /// Whether the pass has ended without it, as when the policy changes.
    pub(crate) fn is_void(&self) -> bool {
        self.progress.is_closed()
    }

    pub(crate) fn failed(&mut self, error: &Error, for_good: bool) {
        let first = usize::from(!std::mem::replace(&mut self.retrying, true));
        self.given_up = for_good;
        self.progress.send_modify(|progress| {
            (progress.outstanding, progress.retrying) = (progress.outstanding - first, progress.retrying + first);
            progress.trouble = Some(error.message.clone());
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.progress.send_modify(|progress| {
            *if self.retrying { &mut progress.retrying } else { &mut progress.outstanding } -= 1;
            *if self.given_up { &mut progress.failed } else { &mut progress.done } += 1;
            if progress.retrying + progress.failed == 0 {
                progress.trouble = None;
            }
        });
    }
}
