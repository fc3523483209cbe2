//! Answering reviews of users' resources.
//!
//! Rules run on the connection's own task. One that has to wait for the network moves the thread's other tasks away
//! first, so a request that reads only memory never changes threads.

mod selection;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pintle_cluster::events::Source;
use pintle_cluster::metrics::{Cause, names};
use pintle_cluster::{Cluster, Config, Live};
use pintle_engine::world::{self, Roles};
use pintle_engine::{Outcome, Request, World, evaluate};
use pintle_policy::matcher::{Operation, TypePattern};
use pintle_policy::{Actions, Entry, Family, Phase, PolicySet, Reads};
use pintle_value::patch;
pub(crate) use selection::Selection;
use selection::Selections;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::Options;
use crate::answer::{Answer, Denial};
use crate::route::Stage;

/// Requests whose audit rules are waiting or running after the answer, and how many of them run at once.
const MAX_QUEUED_AUDITS: usize = 256;
const AUDITS_AT_ONCE: usize = 8;
const AUDIT_TIMEOUT: Duration = Duration::from_secs(30);
/// Kubernetes' own controllers, which must be able to delete what Pintle made.
const COLLECTORS: [&str; 2] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
];

/// Records the background work that an admitted request triggers under these policies, and may give a warning.
pub type Record = Box<dyn for<'a> Fn(&'a PolicySet, &'a Request) -> BoxFuture<'a, Option<String>> + Send + Sync>;

/// Takes the rules that were tried on a request that was admitted and is not a dry run, and their results. It must not
/// block.
pub type Report = Box<dyn Fn(&Request, &[&Entry], &[Outcome]) + Send + Sync>;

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
    pub(crate) fn new(cluster: Cluster, options: Arc<Options>, record: Option<Record>, report: Option<Report>) -> Self {
        let (queued_audits, running_audits) =
            (Semaphore::new(MAX_QUEUED_AUDITS).into(), Semaphore::new(AUDITS_AT_ONCE));
        Self { cluster, options, selections: Selections::default(), record, report, queued_audits, running_audits }
    }

    /// The policies that a path stands for; `None` if it is no webhook's.
    pub(crate) async fn select(&self, path: &str, request: &Request) -> Result<Option<Arc<Selection>>, world::Error> {
        Ok(self.selections.get(&self.cluster, &self.options, path, request.review()["namespace"].text()).await?)
    }

    /// Rules that have not finished within `timeout` give `error`.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        selection: &Selection,
        request: Request,
        timeout: Duration,
    ) -> Result<(Answer, Vec<Outcome>), world::Error> {
        let world = self.cluster.world(timeout);
        let mut request = with_parent_kind(request, &world)?;
        request.stage = match selection.stage {
            Stage::Mutate => pintle_engine::Stage::Mutating,
            Stage::Validate => pintle_engine::Stage::Validating,
        };
        if is_excluded(&request, world.config(), &world)? {
            return Ok(Default::default());
        }
        if self.options.protect_managed_resources && self.is_protected(&request) {
            return Ok((Denial::new("A kyverno managed resource can only be modified by kyverno").into(), Vec::new()));
        }
        let (stage, started) = (selection.stage, Instant::now());
        let candidates = selection.phases.iter().flat_map(|phase| request.candidates(&selection.policies, *phase));
        let candidates = candidates.filter(|entry| !passes_over(entry, &request, &self.options));
        let (afterwards, deciding): (Vec<_>, Vec<_>) =
            candidates.partition(|entry| stage == Stage::Validate && only_audits(entry));
        let evaluation = evaluate(deciding.iter().copied(), &request, &world);
        self.cluster.metrics().outcomes(Cause::AdmissionRequest, &request, &evaluation.outcomes, started.elapsed());
        let mut answer = Answer::of(&evaluation.outcomes, &request, stage, &self.options);
        self.tell(&request, deciding, &evaluation.outcomes, stage, answer.denial.is_some());
        if answer.denial.is_none() {
            if stage == Stage::Mutate && !request.object().is_null() {
                answer.patch = patch::diff(request.object(), &evaluation.object);
            }
            if let Some(record) = self.record.as_ref().filter(|_| selection.records) {
                answer.warnings.extend(record(&selection.policies, &request).await);
            }
            if !afterwards.is_empty() && !request.is_dry_run() {
                self.audit(afterwards.into_iter().cloned().collect(), request);
            }
        }
        Ok((answer, evaluation.outcomes))
    }

    /// Hands results on to events and reports. Of a refused request, only the reasons for that are told.
    fn tell(&self, request: &Request, mut rules: Vec<&Entry>, outcomes: &[Outcome], stage: Stage, blocked: bool) {
        if request.is_dry_run() {
            return;
        }
        // Images are verified in both stages, and told of in the last.
        let told = |outcome: &&Outcome| match blocked {
            true => crate::answer::blocks(outcome, stage, &self.options),
            false => outcome.rule.action.phase() == Phase::Mutate,
        };
        let chosen: Vec<_>;
        let outcomes = if blocked || stage == Stage::Mutate {
            chosen = outcomes.iter().filter(told).cloned().collect();
            &chosen
        } else {
            outcomes
        };
        self.cluster.events().outcomes(Source::Admission, request.subject(), outcomes, blocked);
        if let Some(report) = self.report.as_ref().filter(|_| !blocked) {
            rules.retain(|entry| stage == Stage::Validate || entry.rule.action.phase() == Phase::Mutate);
            report(request, &rules, outcomes);
        }
    }

    fn audit(self: &Arc<Self>, rules: Vec<Entry>, request: Request) {
        let (this, circuit) = (Arc::clone(self), [("circuit_name", "admission audits")]);
        self.cluster.metrics().add(&names::BREAKER_TOTAL, &circuit, 1);
        let Ok(queued) = self.queued_audits.clone().try_acquire_owned() else {
            return self.cluster.metrics().add(&names::BREAKER_DROPS, &circuit, 1);
        };
        tokio::spawn(async move {
            let _places = (queued, this.running_audits.acquire().await);
            let started = Instant::now();
            let outcomes = evaluate(&rules, &request, &this.cluster.world(AUDIT_TIMEOUT)).outcomes;
            this.cluster.metrics().outcomes(Cause::AdmissionRequest, &request, &outcomes, started.elapsed());
            this.tell(&request, rules.iter().collect(), &outcomes, Stage::Validate, false);
        });
    }

    fn is_protected(&self, request: &Request) -> bool {
        let objects = [request.object(), request.old_object()];
        let account = request.username().strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        objects.iter().any(|object| object.labels()["app.kubernetes.io/managed-by"] == "kyverno")
            && account.is_none_or(|(namespace, _)| namespace != self.options.namespace)
            && !(request.operation() == Operation::Delete && COLLECTORS.contains(&request.username()))
    }
}

/// Whether the rule is a MutatingPolicy's that leaves the background role's writes alone, and this is one of those.
pub(crate) fn passes_over(entry: &Entry, request: &Request, options: &Options) -> bool {
    entry.policy.id.kind.family == Family::Mutating
        && options.accounts.background.as_deref() == Some(request.username())
        && entry.policy.source["spec"]["evaluation"]["skipBackgroundRequests"].as_bool() != Some(false)
}

/// Whether a rule may wait for the network and yet has no bearing on the answer, which therefore need not wait for it.
fn only_audits(entry: &Entry) -> bool {
    let (settings, quiet) =
        (&entry.policy.settings, |actions: Actions| !actions.intersects(Actions::DENY | Actions::WARN));
    entry.reads.contains(Reads::OUTSIDE)
        && !(settings.emit_warning || settings.first_rule_only)
        && entry
            .rule
            .action
            .enforcement()
            .is_some_and(|it| quiet(it.actions) && it.overrides.iter().all(|it| quiet(it.1)))
}

fn with_parent_kind(request: Request, world: &Live) -> Result<Request, world::Error> {
    let api = request.api();
    if api.subresource.is_empty() {
        return Ok(request);
    }
    let parent = TypePattern::plural(&api.api_version(), &api.plural);
    let parent = world.types(&parent)?.pop().ok_or_else(|| world::Error::UnknownType(parent.to_string()))?;
    Ok(request.with_parent_kind(parent.kind))
}

/// Whether the ConfigMap puts the object or the user out of every policy's reach.
pub(crate) fn is_excluded(request: &Request, config: &Config, world: &dyn World) -> Result<bool, world::Error> {
    if config.filters(request.api(), request.namespace(), request.name()) {
        return Ok(true);
    }
    let roles = if config.reads_roles() { world.roles(request.user())? } else { Roles::default() };
    Ok(config.excludes(request.user(), &roles))
}
