//! Runs one cleanup or deleting policy whenever it is due.

use std::pin::pin;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use pintle_engine::{Request, Status};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Action, Deletion, Phase};
use pintle_value::{Value, json};
use tokio::sync::watch;

use crate::api::Selection;
use crate::delete::{self, CurrentPolicy, Direct, Proof};
use crate::evaluate::{Chance, may_apply};
use crate::generated::labels;
use crate::id::{Id, creation_time};
use crate::plan::{Plan, Rule};
use crate::retry::{Retry, log, persist};
use crate::{Context, Error, Notice};

const CONCURRENT_DELETES: usize = 8;
/// How often a run is tried while the server fails, and an object while it keeps changing.
const ATTEMPTS: usize = 5;

/// However many times were missed since the last run, one run makes up for them.
pub(super) async fn follow(cx: Context, plan: watch::Receiver<Plan>) {
    let (id, rule) = (plan.borrow().object(), plan.borrow().rules.first().cloned());
    let Some(deletion) = rule.as_ref().and_then(deletion) else { return };
    let live = persist(|| cx.api.get(&id), log).await.unwrap_or_default();
    let executed = live["status"]["lastExecutionTime"].text().parse().ok();
    let mut last = scheduled_since(&live).unwrap_or_else(|| cx.api.now()).max(executed.unwrap_or_default());
    while let Some(due) = deletion.schedule.after(last) {
        super::sleep_until(&cx.api, due).await;
        last = cx.api.now();
        run(&cx, &plan).await;
        let status = json!({"lastExecutionTime": format!("{last:.0}")});
        let _ = cx.api.patch_status(&id, status).await.inspect_err(log);
    }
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
    if let Action::Delete(deletion) = &rule.entry.rule.action { Some(deletion) } else { None }
}

/// One run, whatever the schedule says.
pub(super) async fn run(cx: &Context, plan: &watch::Receiver<Plan>) {
    let mut retry = Retry::default();
    for attempt in 1..=ATTEMPTS {
        let Err(error) = (Run { cx, plan }).all().await else { return };
        if attempt == ATTEMPTS || !error.is_transient() {
            return cx.report(&plan.borrow(), Phase::Delete, None, &error);
        }
        tokio::time::sleep(retry.delay(&error)).await;
    }
}

struct Run<'a> {
    cx: &'a Context,
    plan: &'a watch::Receiver<Plan>,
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
            let considered = stream::iter(page).map(|object| self.consider(&policy, api, object));
            let results: Vec<_> = considered.buffer_unordered(CONCURRENT_DELETES).collect().await;
            result = results.into_iter().fold(result, Error::worse);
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
            let Some(rule) = self.rule().filter(|_| !is_spared) else { break };
            let (evaluated, served, now) = (rule.clone(), api.clone(), cx.api.now());
            let chance = Chance { seed: now.as_nanosecond().unsigned_abs(), clock: now };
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
            evaluated.error(&[Status::Error]).map_err(|error| Error::Invalid(about(&error)))?;
            if !evaluated.passed() {
                break;
            }
            let propagation = deletion(&rule).and_then(|deletion| deletion.propagation.as_deref());
            let proof = Proof::by_policy(&object, &evaluation, format!("{} selects it", rule.entry.policy.id));
            let deleted = delete::delete(&cx.api, proof, propagation).await;
            if deleted.as_ref().is_err_and(Error::is_race) {
                let Some(changed) = delete::read_by_list(&cx.api, &Selection::of(&id)).await? else { break };
                object = changed;
                continue;
            }
            if deleted != Ok(false) {
                let policy = Some(&*rule.entry.policy);
                cx.tell(Notice::Deleted { policy, object: &object, propagation, error: deleted.as_ref().err() });
            }
            return deleted.map(drop);
        }
        Ok(())
    }
}
