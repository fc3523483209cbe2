//! Runs an object through every phase of the engine, as a cluster would, without writing anything.
//!
//! An [`OfflineCluster`] stands in for the cluster. It answers a policy's look-ups from the user's files first, and
//! then from a real cluster if one is connected. A look-up that neither can answer is an error, unless the user has
//! said that the files are the whole cluster. Every call blocks, so none may be made from async code.
//!
//! Internal to Pintle: this crate is not a stable API.

pub mod api;
mod evaluate;
pub mod global_context;
mod inputs;
mod network;
mod objects;
mod registries;
pub mod replay;
mod types;
mod variables;
mod world;

use std::time::Duration;

use anyhow::Context as _;
pub use evaluate::{ObjectResults, Response};
pub use global_context::project;
pub use inputs::Inputs;
pub use objects::Objects;
use pintle_api::cli::{Context, MockCall, UserInfo};
use pintle_cluster::{Client, Cluster};
use pintle_engine::trace::Trace;
use pintle_engine::world::Options;
use pintle_engine::{Request, World};
use pintle_files::{Diagnostics, Finder, Manifest};
use pintle_policy::matcher::{Operation, Payload};
use pintle_policy::{Kind, Phase, PolicySet};
use pintle_value::{Str, Value};
use tokio::runtime::Runtime;
pub use types::Types;
pub use variables::Variables;
use world::PolicyWorld;

/// Each call to the cluster has a timeout, so the run as a whole needs no deadline.
const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

/// What policies see in place of a cluster: variables, a user, types, stored objects and mocked calls.
#[derive(Default)]
pub struct OfflineCluster {
    pub variables: Variables,
    pub user: UserInfo,
    pub types: Types,
    /// Objects that are stored for policies to find: targets, parameters, and those of Context and ClusterResource.
    pub stored: Objects,
    /// Sources for clones. Each is visible only to the policy whose name it is paired with.
    pub clone_sources: Vec<(Str, Value)>,
    /// The objects under evaluation, which a ClusterPolicy can find too.
    pub inputs: Inputs,
    pub api: Api,
    /// Whether the user has given a Context file, which says that the cluster holds nothing else.
    pub has_context: bool,
    pub images: Vec<Value>,
    /// Whether policies may read what registries hold about images, and sign in to them as Docker would.
    pub registry: bool,
    pub calls: Vec<MockCall>,
    /// The data of each mocked GlobalContextEntry.
    pub global_context: Vec<(Str, Value)>,
    /// A real cluster, which answers the look-ups that the files do not.
    pub cluster: Option<Box<dyn World + Send + Sync>>,
    /// Whether a POST to the cluster is refused. Access and token reviews are still sent, since they store nothing.
    pub read_only: bool,
    pub options: Options,
    /// Records the steps of every rule, even of those for other kinds. While it is set, evaluate one object at a time.
    pub trace: Option<Trace>,
}

/// How far the files stand in for an API server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Api {
    /// There is none, so a context entry that would call it needs a value to stand in for it.
    #[default]
    Absent,
    /// The files hold part of a cluster. Asking for something that they lack is an error.
    Partial,
    /// The files are a whole cluster: what they lack does not exist.
    Complete,
}

impl OfflineCluster {
    /// Lets a cluster answer what the files do not, for as long as the runtime is kept.
    pub fn connect(
        &mut self,
        runtime: &Runtime,
        client: Client,
        options: pintle_cluster::Options,
    ) -> anyhow::Result<Cluster> {
        let cluster = runtime.block_on(async { Cluster::detached(client, options) });
        runtime
            .block_on(cluster.discovery().refresh())
            .context("cannot read the cluster's API types")?;
        self.cluster = Some(Box::new(cluster.world(NO_DEADLINE)));
        Ok(cluster)
    }

    /// The objects in the files that the arguments name, each in its namespace.
    pub fn read(&self, arguments: &[impl AsRef<str>], finder: &Finder, found: &mut Diagnostics) -> Vec<Value> {
        finder
            .objects(arguments, found)
            .into_iter()
            .map(|object| self.types.with_default_namespace(object.value))
            .collect()
    }

    /// The documents in the files that the arguments name, with each namespaced policy in its namespace.
    pub fn read_policies(&self, arguments: &[String], finder: &Finder, found: &mut Diagnostics) -> Vec<Manifest> {
        let mut documents = finder.objects(arguments, found);
        for document in &mut documents {
            if Kind::of(&document.value).is_some() {
                document.value = self.types.with_default_namespace(std::mem::take(&mut document.value));
            }
        }
        documents
    }

    /// Stores objects, and learns the types that any of them define.
    pub fn store(&mut self, objects: impl IntoIterator<Item = Value>) {
        let objects: Vec<_> = objects.into_iter().collect();
        self.types.define(&objects);
        self.stored.extend(
            objects
                .into_iter()
                .map(|object| self.types.with_default_namespace(object)),
        );
    }

    pub fn add_context(&mut self, context: Context) {
        self.has_context = true;
        self.store(context.spec.resources);
        self.images.extend(context.spec.images);
    }

    /// The world as no policy in particular sees it.
    pub fn world(&self) -> impl World + use<'_> {
        world::without_policy(self)
    }

    pub(crate) fn creation(&self, object: &Value) -> Request {
        let request = Request::new(Operation::Create, self.types.of(&object.gvk()), object.clone());
        if self.user.user_info.is_null() {
            request
        } else {
            request.with_user(self.user.user_info.clone())
        }
    }

    /// Evaluates a Kubernetes object that has been through [`crate::Types::with_default_namespace`]. Without an
    /// operation, the values' is used, or else `CREATE`.
    pub fn evaluate_object(&self, policies: &PolicySet, object: &Value, operation: Option<Operation>) -> ObjectResults {
        let mut object_results = evaluate::run(self, policies, self.creation(object), operation);
        let has_json_policy = policies
            .policies()
            .iter()
            .any(|policy| policy.settings.payload == Some(Payload::Json));
        if has_json_policy {
            let mut as_document = self
                .evaluate_payload(policies, Payload::Json, &object_results.object)
                .responses;
            // A DeletingPolicy applies to a Kubernetes object only if its `matchConstraints` name the resource.
            as_document.retain(|response| response.phase != Phase::Delete);
            object_results.responses.extend(as_document);
        }
        object_results
    }

    /// Evaluates a document that is not a Kubernetes object.
    pub fn evaluate_payload(&self, policies: &PolicySet, form: Payload, document: &Value) -> ObjectResults {
        evaluate::run(
            self,
            policies,
            Request::payload(form, document.clone()),
            Some(Operation::Create),
        )
    }

    /// Evaluates a request as it is given, such as one that was saved.
    pub fn evaluate_request(&self, policies: &PolicySet, request: Request) -> ObjectResults {
        let operation = request.operation();
        evaluate::run(self, policies, request, Some(operation))
    }
}
