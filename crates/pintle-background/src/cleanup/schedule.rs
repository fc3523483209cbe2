//! Runs one cleanup or deleting policy whenever it is due.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use pintle_engine::Request;
use pintle_policy::matcher::ApiType;
use pintle_policy::{Action, Deletion, Phase};
use pintle_value::{Value, json};
use tokio::sync::watch;

use crate::Notice;
use crate::api::{Api, log, persist};
use crate::backoff::Backoff;
use crate::copies::labels;
use crate::evaluate::{Chance, Reach, evaluate};
use crate::id::{Id, stub};
use crate::plan::{self, Plan, Rule};
use crate::store::{Error, Query, Reason};

const CONCURRENT_DELETES: usize = 8;
/// How often a run is tried while the server fails, and an object while it keeps changing.
const ATTEMPTS: usize = 5;

/// However many times were missed since the last run, one run makes up for them.
pub(super) async fn run(api: Api, plan: watch::Receiver<Plan>, spare_managed: bool) {
    let Some(entry) = plan.borrow().rules.first().map(|rule| rule.entry.clone()) else { return };
    let (Action::Delete(deletion), policy) = (&entry.rule.action, &entry.policy) else { return };
    let id = plan::locate(&policy.id);
    let live = persist(|| api.get(&id), log).await.unwrap_or_default();
    let times = [&live["status"]["lastExecutionTime"], &live["metadata"]["creationTimestamp"]];
    let mut last = times.iter().find_map(|time| time.text().parse::<Timestamp>().ok()).unwrap_or_else(|| api.now());
    while let Some(due) = deletion.schedule.after(last) {
        super::sleep_until(&api, due).await;
        last = api.now();
        let (run, mut backoff) = (Run { api: &api, plan: &plan, deletion, spare_managed }, Backoff::RETRY);
        for attempt in 1..=ATTEMPTS {
            let Err(error) = run.all().await else { break };
            if attempt == ATTEMPTS
                || !matches!(error.reason, Reason::Unavailable | Reason::Throttled(_) | Reason::Expired)
            {
                tracing::warn!(policy = %policy.id, %error, "cleanup is incomplete");
                api.tell(Notice::Failed { policy, phase: Phase::Delete, trigger: None, error: &error });
                break;
            }
            tokio::time::sleep(error.patience(backoff.delay())).await;
        }
        let status = json!({"lastExecutionTime": format!("{last:.0}")});
        let _ = api.patch_status(&id, status).await.inspect_err(log);
    }
}

/// One run, whatever the schedule says.
pub(crate) async fn run_now(api: &Api, plan: Plan, spare_managed: bool) {
    let Some(entry) = plan.rules.first().map(|rule| rule.entry.clone()) else { return };
    let Action::Delete(deletion) = &entry.rule.action else { return };
    if let Err(error) = (Run { api, plan: &watch::channel(plan).1, deletion, spare_managed }).all().await {
        api.tell(Notice::Failed { policy: &entry.policy, phase: Phase::Delete, trigger: None, error: &error });
    }
}

struct Run<'a> {
    api: &'a Api,
    plan: &'a watch::Receiver<Plan>,
    deletion: &'a Deletion,
    spare_managed: bool,
}

impl Run<'_> {
    async fn all(&self) -> Result<(), Error> {
        let Some(rule) = self.rule() else { return Ok(()) };
        let (types, mut result) = self.api.subjects(&rule.entry).await;
        for api in &types {
            result = Error::worse(result, self.of_type(api, &rule.entry.policy.id.namespace).await);
        }
        result
    }

    fn rule(&self) -> Option<Rule> {
        self.plan.borrow().rules.first().cloned()
    }

    async fn of_type(&self, api: &ApiType, namespace: &str) -> Result<(), Error> {
        let (query, mut result) = (Query::new(api.gvk(), namespace), Ok(()));
        let mut pages = self.api.pages(&query);
        while let Some(page) = pages.next().await? {
            let considered = stream::iter(page).map(|object| self.consider(api, object));
            let results: Vec<_> = considered.buffer_unordered(CONCURRENT_DELETES).collect().await;
            result = results.into_iter().fold(result, Error::worse);
        }
        result
    }

    /// Deletes an object only in the very state that the policy selected.
    async fn consider(&self, api: &ApiType, mut object: Value) -> Result<(), Error> {
        let (id, propagation) = (Id::of(&object), self.deletion.propagation.as_deref());
        for _ in 0..ATTEMPTS {
            let Some(Rule { entry, .. }) = self.rule() else { break };
            if object.is_terminating()
                || (self.spare_managed && labels::is_managed(&object))
                || self.api.is_filtered(api, &object)
            {
                break;
            }
            let (request, seed) = (Request::existing(api.clone(), object.clone()), self.api.now().as_nanosecond());
            let evaluated =
                evaluate(self.api, &entry, &request, Reach::Server, Chance { seed: seed.unsigned_abs(), clock: None })
                    .await?;
            let unsound = evaluated.trouble.as_ref().map(|trouble| Error::new(Reason::Unavailable, trouble));
            if let Some(error) = unsound.or_else(|| evaluated.error()) {
                return Err(error.about("judge", &id));
            }
            if !evaluated.passed() {
                break;
            }
            let deleted = self.api.delete(&stub(&object), propagation).await;
            if deleted.as_ref().is_err_and(|error| error.reason == Reason::Conflict) {
                // By list, which is the only right to read that cleanup asks for.
                let query = Query { name: id.name.clone(), ..Query::new(api.gvk(), &id.namespace) };
                let Some(changed) = self.api.pages(&query).next().await?.and_then(|mut page| page.pop()) else { break };
                object = changed;
                continue;
            }
            if deleted != Ok(false) {
                let (policy, error) = (Some(&*entry.policy), deleted.as_ref().err());
                self.api.tell(Notice::Deleted { policy, object: &object, propagation, error });
            }
            return deleted.map(drop).map_err(|error| error.about("delete", &id));
        }
        Ok(())
    }
}
