//! Runs one cleanup or deleting policy whenever it is due.

use std::pin::pin;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use pintle_engine::{Request, Status};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Action, Deletion, Phase};
use pintle_value::{Value, json};
use tokio::sync::watch;

use crate::api::Selection;
use crate::delete::{self, CurrentPolicy, Direct, Proof};
use crate::evaluate::{SeedAndClock, may_apply};
use crate::generated::labels;
use crate::history::Attribution;
use crate::id::{Id, creation_time};
use crate::policy_version::{PolicyVersion, Rule};
use crate::retry::{Retry, log, persist};
use crate::status::{Problem, State};
use crate::{Actor, Context, Error, Notice};

const CONCURRENT_DELETES: usize = 8;
/// How often a run is tried while the server fails, and an object while it keeps changing.
const ATTEMPTS: usize = 5;
/// The most failures of one run that are shown.
const MOST_PROBLEMS: usize = 10_000;

/// Runs the policy on its schedule. However many times were missed since the last run, one run makes up for them.
pub(super) async fn follow(cx: Context, policy_version: watch::Receiver<PolicyVersion>) {
    let id = policy_version.borrow().object();
    let rule = policy_version.borrow().rules.first().cloned();
    let Some(deletion) = rule.as_ref().and_then(deletion) else {
        return;
    };
    let actor = Actor::from(&policy_version.borrow().id);
    let key = Arc::new(id.clone());
    let tracker = cx.trackers.track(actor.clone());
    tracker.begin(policy_version.borrow().version().unwrap_or_default().1, || false);
    let live = persist(|| cx.api.get(&id), log).await.unwrap_or_default();
    let executed = live["status"]["lastExecutionTime"].text().parse().ok();
    let mut last = scheduled_since(&live)
        .unwrap_or_else(|| cx.api.now())
        .max(executed.unwrap_or_default());
    let next_after = |last| deletion.schedule.after(last).map(|due| format!("{due:.0}"));
    if live["status"]["nextExecutionTime"].as_str() != next_after(last).as_deref() {
        let _ = cx
            .api
            .patch_status(&id, json!({"nextExecutionTime": next_after(last)}))
            .await
            .inspect_err(log);
    }
    if let Some(summary) = last_failure(&live) {
        tracker.set(
            &key,
            Vec::new(),
            vec![Problem::new(Arc::clone(&key), State::Failing, &summary, "")],
        );
    }
    while let Some(due) = deletion.schedule.after(last) {
        cx.api.sleep_until(due).await;
        tracker.mark_pending(&key);
        let mut deleted = 0;
        let problems = loop {
            cx.pauses().resumed(&actor).await;
            last = cx.api.now();
            let outcome = run(&cx, &policy_version).await;
            deleted += outcome.deleted;
            if !outcome.was_paused {
                break outcome.problems;
            }
        };
        tracker.set(&key, Vec::new(), problems);
        let status = json!({
            "lastExecutionTime": format!("{last:.0}"), "nextExecutionTime": next_after(last), "lastDeleted": deleted,
        });
        let _ = cx.api.patch_status(&id, status).await.inspect_err(log);
    }
}

/// Why the last run failed, if another leader made it under this generation of the policy.
fn last_failure(policy: &Value) -> Option<String> {
    let summary = &policy["status"]["sync"];
    let is_current = summary["observedGeneration"].as_i64() == Some(policy.generation());
    let worst = &summary["causes"][0];
    (is_current && worst["state"] == "Failing").then(|| worst["cause"].text().into())
}

/// A time since when the policy has surely had its present schedule. No run is made up for from before that.
fn scheduled_since(policy: &Value) -> Option<Timestamp> {
    if policy.generation() == 1 {
        return creation_time(policy);
    }
    let managers = policy["metadata"]["managedFields"].items().iter();
    let setters = managers.filter(|manager| manager["fieldsV1"]["f:spec"].get("f:schedule").is_some());
    setters.filter_map(|manager| manager["time"].text().parse().ok()).max()
}

fn deletion(rule: &Rule) -> Option<&Deletion> {
    if let Action::Delete(deletion) = &rule.entry.rule.action {
        Some(deletion)
    } else {
        None
    }
}

#[derive(Default)]
pub(super) struct RunResult {
    deleted: usize,
    problems: Vec<Problem>,
    /// Whether a pause cut it short.
    was_paused: bool,
}

/// One run, whatever the schedule says.
pub(super) async fn run(cx: &Context, policy_version: &watch::Receiver<PolicyVersion>) -> RunResult {
    let mut retry = Retry::default();
    let run = CleanupRun {
        cx,
        policy_version,
        outcome: Mutex::default(),
    };
    for attempt in 1..=ATTEMPTS {
        run.outcome.lock().problems.clear();
        let Err(error) = run.all().await else { break };
        if run.outcome.lock().was_paused {
            break;
        }
        if attempt == ATTEMPTS || !error.is_transient() {
            cx.report(&policy_version.borrow(), Phase::Delete, None, &error);
            // A failure to list is shown on the policy itself.
            if run.outcome.lock().problems.is_empty() {
                run.note_failure(policy_version.borrow().object(), &error);
            }
            break;
        }
        tokio::time::sleep(retry.delay(&error)).await;
    }
    run.outcome.into_inner()
}

struct CleanupRun<'a> {
    cx: &'a Context,
    policy_version: &'a watch::Receiver<PolicyVersion>,
    outcome: Mutex<RunResult>,
}

impl CleanupRun<'_> {
    async fn all(&self) -> Result<(), Error> {
        let Some(rule) = self.rule() else { return Ok(()) };
        let (types, mut result) = self.cx.api.types_matched_by(&rule.entry).await;
        for api in &types {
            result = Error::worse(result, self.of_type(api).await);
        }
        result
    }

    fn note_failure(&self, object: Id, error: &Error) {
        let mut outcome = self.outcome.lock();
        outcome.was_paused |= *error == Error::Paused;
        if outcome.problems.len() < MOST_PROBLEMS {
            outcome.problems.push(Problem::of(Arc::new(object), error));
        }
    }

    /// The policy's one rule, with the exceptions as they are now.
    fn rule(&self) -> Option<Rule> {
        self.policy_version.borrow().rules.first().cloned()
    }

    async fn of_type(&self, api: &ApiType) -> Result<(), Error> {
        let policy_version = self.policy_version.borrow().clone();
        let mut pages =
            pin!(delete::read_pages(&self.cx.api, &Selection::new(api.gvk(), &policy_version.id.namespace)).await?);
        let mut result = Ok(());
        while let Some(page) = pages.try_next().await? {
            let policy = CurrentPolicy::read(&self.cx.api, &policy_version).await?;
            let deletions = stream::iter(page).map(|object| async {
                let id = Id::of(&object);
                self.delete_if_selected(&policy, api, object)
                    .await
                    .inspect_err(|error| self.note_failure(id, error))
            });
            let results: Vec<_> = deletions.buffer_unordered(CONCURRENT_DELETES).collect().await;
            result = results.into_iter().fold(result, Error::worse);
            if self.outcome.lock().was_paused {
                break;
            }
        }
        result
    }

    /// Deletes an object only in the very state that the policy selected.
    async fn delete_if_selected(
        &self,
        policy: &CurrentPolicy,
        api: &ApiType,
        mut object: Direct<Value>,
    ) -> Result<(), Error> {
        let cx = self.cx;
        let id = Id::of(&object);
        for _ in 0..ATTEMPTS {
            let is_spared = object.is_terminating()
                || (cx.options.spare_managed && labels::is_managed(&object))
                || cx.api.cluster.config().filters(api, &id.namespace, &id.name);
            if is_spared {
                break;
            }
            let Some(rule) = self.rule() else { break };
            let evaluated_rule = rule.clone();
            let served = api.clone();
            let now = cx.api.now();
            let seed_and_clock = SeedAndClock {
                seed: now.as_nanosecond().unsigned_abs(),
                clock: now,
            };
            let evaluation = policy.evaluate(&cx.api, Some(object.clone()), move |object, evaluator| {
                let request = Request::existing(served, object.unwrap_or_default());
                // Most objects are ruled out without a call.
                may_apply(&evaluated_rule.entry, &request, evaluator.world)
                    .then(|| evaluator.run(&evaluated_rule, &request, seed_and_clock))
            });
            let evaluation = evaluation.await?;
            let Some(evaluated) = &*evaluation else { break };
            let about = |cause: &dyn std::fmt::Display| format!("cannot evaluate {id}: {cause}");
            if let Some(failed_read) = &evaluated.failed_read {
                return Err(Error::Unavailable(about(failed_read)));
            }
            evaluated
                .error(&[Status::Error])
                .map_err(|error| Error::Invalid(about(&error)))?;
            if !evaluated.passed() {
                break;
            }
            let propagation = deletion(&rule).and_then(|deletion| deletion.propagation.as_deref());
            let attribution = Attribution {
                reason: "it was selected".into(),
                ..Attribution::new(&rule.entry.policy.id)
            };
            let proof = Proof::by_policy(&object, &evaluation, attribution);
            let deleted = delete::delete(cx, proof, propagation).await;
            if deleted.as_ref().is_err_and(Error::is_race) {
                let Some(changed) = delete::read_by_list(&cx.api, &Selection::of(&id)).await? else {
                    break;
                };
                object = changed;
                continue;
            }
            self.outcome.lock().deleted += usize::from(deleted == Ok(true));
            if !matches!(deleted, Ok(false) | Err(Error::Paused)) {
                let policy = Some(&*rule.entry.policy);
                cx.notify(Notice::Deleted {
                    policy,
                    object: &object,
                    propagation,
                    error: deleted.as_ref().err(),
                });
            }
            return deleted.map(drop);
        }
        Ok(())
    }
}
