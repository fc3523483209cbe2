//! Answering reviews of users' resources.
//!
//! Rules run on the connection's own task. One that has to wait for the network moves the thread's other tasks away
//! first, so a request that reads only memory never changes threads.

mod selection;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pintle_cluster::events::Source;
use pintle_cluster::metrics::{Cause, names};
use pintle_cluster::{Cluster, Config, Live};
use pintle_engine::world::{self, Roles};
use pintle_engine::{Decision, Outcome, Request, Rules, Secrecy, Stage, World, admit, evaluate};
use pintle_policy::matcher::TypePattern;
use pintle_policy::{Entry, Phase, PolicySet};
use pintle_value::Value;
pub(crate) use selection::Selection;
use selection::Selections;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::answer::Answer;
use crate::options::Options;
use crate::webhooks::WebhookMirror;

/// Requests whose audit rules are waiting or running after the answer, and how many of them run at once.
const MAX_QUEUED_AUDITS: usize = 256;
const AUDITS_AT_ONCE: usize = 8;
const AUDIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Records the background work that an admitted request triggers under these policies, and may give a warning.
pub type Record = Box<dyn for<'a> Fn(&'a PolicySet, &'a Request) -> BoxFuture<'a, Option<String>> + Send + Sync>;

/// Takes the rules that were tried on a request that was admitted and is not a dry run, and their results. It must not
/// block.
pub type Report = Box<dyn Fn(&Request, &[&Entry], &[Outcome]) + Send + Sync>;

/// An answer, with what is needed to log it.
#[derive(Default)]
pub(crate) struct Reviewed {
    pub(crate) answer: Answer,
    pub(crate) outcomes: Vec<Outcome>,
    /// Masks what mutations or background work may have copied into the request from a Secret.
    pub(crate) secrecy: Secrecy,
}

pub(crate) struct Resources {
    cluster: Cluster,
    options: Arc<Options>,
    selections: Selections,
    record: Option<Record>,
    report: Option<Report>,
    queued_audits: Arc<Semaphore>,
    running_audits: Semaphore,
}

impl Resources {
    pub(crate) fn new(
        cluster: Cluster,
        options: Arc<Options>,
        mirror: WebhookMirror,
        record: Option<Record>,
        report: Option<Report>,
    ) -> Self {
        Self {
            cluster,
            options,
            selections: Selections::new(mirror),
            record,
            report,
            queued_audits: Semaphore::new(MAX_QUEUED_AUDITS).into(),
            running_audits: Semaphore::new(AUDITS_AT_ONCE),
        }
    }

    /// The policies that a path stands for; `None` if it is no webhook's.
    pub(crate) async fn select(&self, path: &str, request: &Request) -> Result<Option<Arc<Selection>>, world::Error> {
        Ok(self
            .selections
            .get(&self.cluster, &self.options, path, request.review()["namespace"].text())
            .await?)
    }

    /// Rules that have not finished within `timeout` give `error`.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        selection: &Selection,
        request: Request,
        timeout: Duration,
    ) -> Result<Reviewed, world::Error> {
        let mut world = self.cluster.world(timeout);
        let mut request = with_parent_kind(request, &world)?;
        request.stage = selection.webhook_type.into();
        if is_excluded(&request, world.config(), &world)? {
            return Ok(self.without_rules(Answer::default(), &request));
        }
        let under_conditions = selection.under_conditions(&request, &world);
        let selection = under_conditions.as_ref().unwrap_or(selection);
        request.secrecy = self.secrecy(&request, &world);
        let secrecy = request.secrecy.clone();
        if self.options.decision_traces {
            world.start_trace();
        }
        let started = Instant::now();
        let mut decision = admit(
            &selection.policies,
            &request,
            &self.options.admission_options(Rules::Urgent),
            &world,
        );
        self.cluster
            .metrics()
            .outcomes(Cause::AdmissionRequest, &request, &decision.outcomes, started.elapsed());
        log_trace(&world, &request);
        let mut answer = Answer::of(&decision, &request);
        self.publish(&request, &mut decision);
        if decision.is_allowed() {
            if selection.has_background_rules
                && let Some(record) = &self.record
            {
                answer.warnings.extend(record(&selection.policies, &request).await);
            }
            if !decision.deferred.is_empty() && !request.is_dry_run() {
                self.audit(decision.deferred.into_iter().cloned().collect(), request);
            }
        }
        Ok(Reviewed {
            answer,
            outcomes: decision.outcomes,
            secrecy,
        })
    }

    /// For an answer that no policy's rules had a part in.
    pub(crate) fn without_rules(&self, answer: Answer, request: &Request) -> Reviewed {
        let mut reviewed = Reviewed {
            answer,
            ..Reviewed::default()
        };
        // Otherwise only the name is logged, which is public.
        if self.options.dump_payload || self.options.is_background_user(request.username()) {
            reviewed.secrecy = self.secrecy(request, &self.cluster.world(self.options.timeout));
        }
        reviewed
    }

    fn secrecy(&self, request: &Request, world: &dyn World) -> Secrecy {
        let policies = self.cluster.policies().current();
        if self.options.is_background_user(request.username()) {
            let secrecy = Secrecy::of_unseen_background_work(&policies, request);
            if secrecy.is_active() {
                return secrecy;
            }
        }
        Secrecy::of_unseen_mutations(&policies, request, world)
    }

    /// Hands results on to events and reports. Of a refused request, only the reasons for that are published.
    fn publish(&self, request: &Request, decision: &mut Decision<'_>) {
        if request.is_dry_run() {
            return;
        }
        if !decision.is_allowed() {
            let refusals: Vec<_> = decision.refusals().cloned().collect();
            let resource = with_masked_name(request).unwrap_or_else(|| request.subject().clone());
            self.cluster
                .events()
                .outcomes(Source::Admission, &resource, &refusals, true);
        } else if request.stage == Stage::Mutating {
            // Images are verified in both stages, and published in the last.
            let mutations = decision
                .outcomes
                .partition_point(|it| it.rule.action.phase() == Phase::Mutate);
            decision
                .rules
                .retain(|entry| entry.rule.action.phase() == Phase::Mutate);
            let (outcomes, _) = decision.outcomes.split_at(mutations);
            self.publish_admitted(request, &decision.rules, outcomes);
        } else {
            self.publish_admitted(request, &decision.rules, &decision.outcomes);
        }
    }

    fn publish_admitted(&self, request: &Request, rules: &[&Entry], outcomes: &[Outcome]) {
        if with_masked_name(request).is_none() {
            self.cluster
                .events()
                .outcomes(Source::Admission, request.subject(), outcomes, false);
        }
        if let Some(report) = &self.report {
            report(request, rules, outcomes);
        }
    }

    /// Runs audit rules that make calls after the answer has been sent. They are dropped and counted under overload.
    fn audit(self: &Arc<Self>, rules: Vec<Entry>, request: Request) {
        let this = Arc::clone(self);
        let circuit = [("circuit_name", "admission audits")];
        self.cluster.metrics().add(&names::BREAKER_TOTAL, &circuit, 1);
        let memory = self
            .cluster
            .options()
            .budget
            .queues
            .reserve(request.review().footprint());
        let (Ok(queued), Some(memory)) = (self.queued_audits.clone().try_acquire_owned(), memory) else {
            return self.cluster.metrics().add(&names::BREAKER_DROPS, &circuit, 1);
        };
        tokio::spawn(async move {
            let _permits = (queued, memory, this.running_audits.acquire().await);
            let started = Instant::now();
            let outcomes = evaluate(&rules, &request, &this.cluster.world(AUDIT_TIMEOUT)).outcomes;
            this.cluster
                .metrics()
                .outcomes(Cause::AdmissionRequest, &request, &outcomes, started.elapsed());
            this.publish_admitted(&request, &Vec::from_iter(&rules), &outcomes);
        });
    }
}

/// The object with its name masked, if background work may have made that from a Secret. The name becomes public only
/// if the object is stored, which a later step of admission can still prevent.
fn with_masked_name(request: &Request) -> Option<Value> {
    if !request.secrecy.is_active() {
        return None;
    }
    let mut masked = None;
    for field in ["name", "generateName"] {
        let name = request.subject()["metadata"][field].text();
        let shown = request.secrecy.mask(name);
        if shown != name {
            let object = masked.get_or_insert_with(|| request.subject().clone());
            object.set(&["metadata", field], &*shown);
        }
    }
    masked
}

/// Logs one line for each rule that matched, if the evaluation was traced.
fn log_trace(world: &Live, request: &Request) {
    let Some(trace) = world.trace() else { return };
    for rule_trace in trace.take().iter().filter(|rule_trace| rule_trace.matched) {
        tracing::info!(
                    uid = request.uid(),
                    kind = %request.api().kind,
                    namespace = &*request.secrecy.mask(request.namespace()),
                    name = &*request.secrecy.mask(request.name()),
                    policy = %rule_trace.entry.policy.id.key(),
                    rule = %rule_trace.entry.rule.name,
                    trace = %rule_trace.log_entry(),
                    "decision trace"
        );
    }
}

fn with_parent_kind(request: Request, world: &Live) -> Result<Request, world::Error> {
    let api = request.api();
    if api.subresource.is_empty() {
        return Ok(request);
    }
    let parent = TypePattern::plural(&api.api_version(), &api.plural);
    let parent = world
        .types(&parent)?
        .pop()
        .ok_or_else(|| world::Error::UnknownType(parent.to_string()))?;
    Ok(request.with_parent_kind(parent.kind))
}

/// Whether the ConfigMap puts the object or the user out of every policy's reach.
pub(crate) fn is_excluded(request: &Request, config: &Config, world: &dyn World) -> Result<bool, world::Error> {
    if config.filters(request.api(), request.namespace(), request.name()) {
        return Ok(true);
    }
    let roles = if config.reads_roles() {
        world.roles(request.user())?
    } else {
        Roles::default()
    };
    Ok(config.excludes(request.user(), &roles))
}
