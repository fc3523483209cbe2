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
use crate::evaluate::{Chance, may_apply};
use crate::generated::labels;
use crate::history::Attribution;
use crate::id::{Id, creation_time};
use crate::plan::{Plan, Rule};
use crate::retry::{Retry, log, persist};
use crate::status::{Problem, State};
use crate::{Actor, Context, Error, Notice};

const CONCURRENT_DELETES: usize = 8;
/// How often a run is tried while the server fails, and an object while it keeps changing.
const ATTEMPTS: usize = 5;
/// The most failures of one run that are shown.
const MOST_PROBLEMS: usize = 10_000;

/// However many times were missed since the last run, one run makes up for them.
pub(super) async fn follow(cx: Context, plan: watch::Receiver<Plan>) {
    let (id, rule) = (plan.borrow().object(), plan.borrow().rules.first().cloned());
    let Some(deletion) = rule.as_ref().and_then(deletion) else {
        return;
    };
    let (actor, key) = (Actor::from(&plan.borrow().id), Arc::new(id.clone()));
    let tracker = cx.track(actor.clone());
    tracker.begin(plan.borrow().version().unwrap_or_default().1, || false);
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
    if let Some(summary) = left_failing(&live) {
        tracker.set(
            &key,
            Vec::new(),
            vec![Problem::new(Arc::clone(&key), State::Failing, &summary, "")],
        );
    }
    while let Some(due) = deletion.schedule.after(last) {
        cx.api.sleep_until(due).await;
        tracker.expect(&key);
        let mut deleted = 0;
        let problems = loop {
            cx.resumed(&actor).await;
            last = cx.api.now();
            let tally = run(&cx, &plan).await;
            deleted += tally.deleted;
            if !tally.was_paused {
                break tally.problems;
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
fn left_failing(policy: &Value) -> Option<String> {
    let summary = &policy["status"]["sync"];
    let (is_current, worst) = (
        summary["observedGeneration"].as_i64() == Some(policy.generation()),
        &summary["causes"][0],
    );
    (is_current && worst["state"] == "Failing").then(|| worst["cause"].text().into())
}

/// A time since when the policy has surely had its present schedule, under which no earlier run was ever due.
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

/// What came of a run.
#[derive(Default)]
pub(super) struct Tally {
    deleted: usize,
    problems: Vec<Problem>,
    /// Whether a pause cut it short.
    was_paused: bool,
}

/// One run, whatever the schedule says.
pub(super) async fn run(cx: &Context, plan: &watch::Receiver<Plan>) -> Tally {
    let (mut retry, run) = (
        Retry::default(),
        Run {
            cx,
            plan,
            tally: Mutex::default(),
        },
    );
    for attempt in 1..=ATTEMPTS {
        run.tally.lock().problems.clear();
        let Err(error) = run.all().await else { break };
        if run.tally.lock().was_paused {
            break;
        }
        if attempt == ATTEMPTS || !error.is_transient() {
            cx.report(&plan.borrow(), Phase::Delete, None, &error);
            // The policy stands for the objects that could not be listed.
            if run.tally.lock().problems.is_empty() {
                run.note_failure(plan.borrow().object(), &error);
            }
            break;
        }
        tokio::time::sleep(retry.delay(&error)).await;
    }
    run.tally.into_inner()
}

struct Run<'a> {
    cx: &'a Context,
    plan: &'a watch::Receiver<Plan>,
    tally: Mutex<Tally>,
}

impl Run<'_> {
    async fn all(&self) -> Result<(), Error> {
        let Some(rule) = self.rule() else { return Ok(()) };
        let (types, mut result) = self.cx.api.types_matched_by(&rule.entry).await;
        for api in &types {
            result = Error::worse(result, self.of_type(api).await);
        }
        result
    }

    fn note_failure(&self, object: Id, error: &Error) {
        let mut tally = self.tally.lock();
        tally.was_paused |= *error == Error::Paused;
        if tally.problems.len() < MOST_PROBLEMS {
            tally.problems.push(Problem::of(Arc::new(object), error));
        }
    }

    /// With the exceptions as they are now.
    fn rule(&self) -> Option<Rule> {
        self.plan.borrow().rules.first().cloned()
    }

    async fn of_type(&self, api: &ApiType) -> Result<(), Error> {
        let plan = self.plan.borrow().clone();
        let mut pages = pin!(delete::read_pages(&self.cx.api, &Selection::new(api.gvk(), &plan.id.namespace)).await?);
        let mut result = Ok(());
        while let Some(page) = pages.try_next().await? {
            let policy = CurrentPolicy::read(&self.cx.api, &plan).await?;
            let considered = stream::iter(page).map(|object| async {
                let id = Id::of(&object);
                self.consider(&policy, api, object)
                    .await
                    .inspect_err(|error| self.note_failure(id, error))
            });
            let results: Vec<_> = considered.buffer_unordered(CONCURRENT_DELETES).collect().await;
            result = results.into_iter().fold(result, Error::worse);
            if self.tally.lock().was_paused {
                break;
            }
        }
        result
    }

    /// Deletes an object only in the very state that the policy selected.
    async fn consider(&self, policy: &CurrentPolicy, api: &ApiType, mut object: Direct<Value>) -> Result<(), Error> {
        let (cx, id) = (self.cx, Id::of(&object));
        for _ in 0..ATTEMPTS {
            let is_spared = object.is_terminating()
                || (cx.options.spare_managed && labels::is_managed(&object))
                || cx.api.cluster.config().filters(api, &id.namespace, &id.name);
            let Some(rule) = self.rule().filter(|_| !is_spared) else {
                break;
            };
            let (evaluated, served, now) = (rule.clone(), api.clone(), cx.api.now());
            let chance = Chance {
                seed: now.as_nanosecond().unsigned_abs(),
                clock: now,
            };
            let evaluation = policy.evaluate(&cx.api, Some(object.clone()), move |object, evaluator| {
                let request = Request::existing(served, object.unwrap_or_default());
                // Most objects are ruled out without a call.
                may_apply(&evaluated.entry, &request, evaluator.world)
                    .then(|| evaluator.run(&evaluated, &request, chance))
            });
            let evaluation = evaluation.await?;
            let Some(evaluated) = &*evaluation else { break };
            let about = |cause: &dyn std::fmt::Display| format!("cannot judge {id}: {cause}");
            if let Some(trouble) = &evaluated.trouble {
                return Err(Error::Unavailable(about(trouble)));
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
            self.tally.lock().deleted += usize::from(deleted == Ok(true));
            if !matches!(deleted, Ok(false) | Err(Error::Paused)) {
                let policy = Some(&*rule.entry.policy);
                cx.tell(Notice::Deleted {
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
