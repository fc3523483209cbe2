//! Runs an object through every phase of the engine, as a cluster would, without writing anything.
//!
//! Internal to Pintle: this crate is not a stable API.

pub mod api;
mod built_in;
pub mod global_context;
mod inputs;
mod network;
mod registries;
mod replay;
mod types;
mod variables;
mod world;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
pub use global_context::project;
pub use inputs::Inputs;
use pintle_api::cli::{Context, MockCall, UserInfo};
use pintle_cluster::{Client, Cluster};
use pintle_engine::trace::Trace;
use pintle_engine::world::Options;
use pintle_engine::{Effect, Outcome, Request, World, evaluate};
use pintle_files::{Diagnostics, Finder};
use pintle_policy::matcher::{Operation, Payload};
use pintle_policy::{Entry, Family, Phase, Policy, PolicySet};
use pintle_value::{Str, Value};
pub use replay::Replay;
use tokio::runtime::Runtime;
pub use types::Types;
pub use variables::Variables;
use world::View;

/// A run as a whole has no deadline. Each of its calls has.
const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);
const PHASES: [Phase; 6] =
    [Phase::Mutate, Phase::VerifyImages, Phase::Validate, Phase::MutateExisting, Phase::Generate, Phase::Delete];

/// All that the user has said about the world around the objects.
#[derive(Default)]
pub struct Scene {
    pub variables: Variables,
    pub user: UserInfo,
    pub types: Types,
    /// Objects that are stored for policies to find: targets, parameters, and those of Context and ClusterResource.
    pub stored: Vec<Value>,
    /// Objects that are stored for the policy of this name alone.
    pub clone_sources: Vec<(Str, Value)>,
    /// The objects under evaluation, which a ClusterPolicy can find too.
    pub inputs: Inputs,
    pub api: Api,
    pub images: Vec<Value>,
    /// Whether policies may read what registries hold about images, and sign in to them as Docker would.
    pub registry: bool,
    pub calls: Vec<MockCall>,
    /// The data of each mocked GlobalContextEntry.
    pub global_context: Vec<(Str, Value)>,
    /// Answers whatever the rest does not.
    pub cluster: Option<Box<dyn World + Send + Sync>>,
    /// Whether the cluster is sent no POST other than for a review, which it does not store.
    pub read_only: bool,
    pub options: Options,
    /// Records every rule, even those for other kinds. With it, judge one object at a time.
    pub trace: Option<Trace>,
}

/// How far the files stand in for an API server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Api {
    /// There is none, so context entries that would call it are passed over.
    #[default]
    Absent,
    /// It answers from the files, which may lack what a policy asks for.
    Partial,
    /// The files are a whole cluster: what they lack does not exist.
    Complete,
}

/// What one policy said of an object in one phase.
#[derive(Clone, Debug)]
pub struct Response {
    pub policy: Arc<Policy>,
    pub phase: Phase,
    /// Never empty.
    pub outcomes: Vec<Outcome>,
    /// With the mutations of this policy and of those before it.
    pub object: Value,
}

/// What all policies made of an object.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// After all mutations.
    pub object: Value,
    pub responses: Vec<Response>,
}

impl Judgement {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.responses.iter().flat_map(|response| &response.outcomes)
    }
}

impl Scene {
    /// Lets a cluster answer what the files do not, for as long as the runtime is kept.
    pub fn connect(
        &mut self,
        runtime: &Runtime,
        client: Client,
        options: pintle_cluster::Options,
    ) -> anyhow::Result<Cluster> {
        let cluster = runtime.block_on(async { Cluster::detached(client, options) });
        runtime.block_on(cluster.discovery().refresh()).context("cannot read the cluster's API types")?;
        self.cluster = Some(Box::new(cluster.world(NO_DEADLINE)));
        Ok(cluster)
    }

    /// The objects in the files that the arguments name, each in its namespace.
    pub fn read(&self, arguments: &[impl AsRef<str>], finder: &Finder, found: &mut Diagnostics) -> Vec<Value> {
        finder.objects(arguments, found).into_iter().map(|object| self.types.place(object.value)).collect()
    }

    /// Stores objects, and learns the types that any of them define.
    pub fn store(&mut self, objects: impl IntoIterator<Item = Value>) {
        let objects: Vec<_> = objects.into_iter().collect();
        self.types.define(&objects);
        self.stored.extend(objects.into_iter().map(|object| self.types.place(object)));
    }

    pub fn add_context(&mut self, context: Context) {
        self.store(context.spec.resources);
        self.images.extend(context.spec.images);
    }

    /// Evaluates a Kubernetes object that has been through [`Types::place`]. Without an operation, the values' is
    /// used, or else `CREATE`.
    pub fn judge(&self, policies: &PolicySet, object: &Value, operation: Option<Operation>) -> Judgement {
        let mut judgement = self.run(policies, self.creation(object), operation);
        if policies.policies().iter().any(|policy| policy.source["spec"]["evaluation"]["mode"] == "JSON") {
            judgement.responses.extend(self.judge_payload(policies, Payload::Json, &judgement.object).responses);
        }
        judgement
    }

    fn creation(&self, object: &Value) -> Request {
        let request = Request::new(Operation::Create, self.types.of(&object.gvk()), object.clone());
        if self.user.user_info.is_null() { request } else { request.with_user(self.user.user_info.clone()) }
    }

    /// Evaluates a document that is not a Kubernetes object.
    pub fn judge_payload(&self, policies: &PolicySet, form: Payload, document: &Value) -> Judgement {
        self.run(policies, Request::payload(form, document.clone()), Some(Operation::Create))
    }

    /// Evaluates a request as it is given, such as one that was saved.
    pub fn judge_request(&self, policies: &PolicySet, request: Request) -> Judgement {
        let operation = request.operation();
        self.run(policies, request, Some(operation))
    }

    /// Policies run one at a time, because each may have values of its own. `create` carries the object between them.
    fn run(&self, policies: &PolicySet, mut create: Request, operation: Option<Operation>) -> Judgement {
        let mut responses = Vec::new();
        for phase in PHASES {
            let entries: Vec<&Entry> = match self.trace {
                None => create.candidates(policies, phase).collect(),
                Some(_) => policies.entries().iter().filter(|entry| entry.rule.action.phase() == phase).collect(),
            };
            for rules in entries.chunk_by(|left, right| Arc::ptr_eq(&left.policy, &right.policy)) {
                let Some(Entry { policy, .. }) = rules.first() else { continue };
                let values = self.variables.for_object(policy, create.name());
                let request = variables::shape(&create, &values, operation.filter(|_| phase != Phase::Delete));
                let evaluation = evaluate(
                    rules.iter().copied(),
                    &request,
                    &View { scene: self, policies, policy: Some(policy), values: &values },
                );
                if evaluation.outcomes.is_empty() {
                    continue;
                }
                let mutated = |outcome: &Outcome| matches!(outcome.verdict.effect, Effect::Patched(_));
                if evaluation.outcomes.iter().any(mutated) {
                    create = create.with_object(evaluation.object);
                }
                let (policy, object) = (Arc::clone(policy), create.object().clone());
                responses.push(Response { policy, phase, outcomes: evaluation.outcomes, object });
            }
        }
        Judgement { object: create.object().clone(), responses }
    }
}

/// Whether a policy is of the kinds that have named rules and `{{ }}` variables.
pub fn is_classic(policy: &Policy) -> bool {
    matches!(policy.id.kind.family, Family::Classic | Family::Cleanup)
}

/// The objects that an outcome would create.
pub fn generated(outcome: &Outcome) -> impl Iterator<Item = &Value> {
    let all = if let Effect::Generated(all) = &outcome.verdict.effect { all.as_slice() } else { &[] };
    all.iter().map(|generated| &generated.object)
}
