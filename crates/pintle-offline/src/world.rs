//! The world as one policy sees it: the user's files first, then the cluster if there is one.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use pintle_cluster::types;
use pintle_engine::trace::Trace;
use pintle_engine::world::{
    ApiPath, Error, Finding, HttpAnswer, HttpCall, Names, Options, Roles, Verification, verifiers_in,
};
use pintle_engine::{Request, World};
use pintle_policy::matcher::{ApiType, Matcher, Selector, TypePattern};
use pintle_policy::signing::Access;
use pintle_policy::{Entry, Kind, Phase, Policy, PolicySet, Reads};
use pintle_value::image::Reference;
use pintle_value::{Gvk, Value, json};

use crate::{Api, Objects, OfflineCluster, api, global_context, network, registries};

/// The API server gives every Namespace this label, and selectors rely on it to choose namespaces by name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy)]
pub(crate) struct PolicyWorld<'a> {
    pub(crate) offline: &'a OfflineCluster,
    pub(crate) policies: &'a PolicySet,
    /// `None` for what belongs to no policy in particular.
    pub(crate) policy: Option<&'a Policy>,
    /// The policy's variables for the object under evaluation.
    pub(crate) values: &'a Value,
    /// Whether the rules mutate targets.
    has_targets: bool,
    /// Whether a namespace that no file describes has [`NAME_LABEL`].
    labels_any_namespace: bool,
}

/// The world as no policy in particular sees it.
pub(crate) fn without_policy(offline: &OfflineCluster) -> PolicyWorld<'_> {
    static NO_POLICIES: LazyLock<PolicySet> = LazyLock::new(PolicySet::default);
    PolicyWorld {
        offline,
        policies: &NO_POLICIES,
        policy: None,
        values: Value::NULL,
        has_targets: false,
        labels_any_namespace: true,
    }
}

impl<'a> PolicyWorld<'a> {
    /// The world in which these rules, all of one policy and one phase, evaluate a request.
    ///
    /// In Kyverno's CLI, the classic kinds find no label on a namespace that no file describes. Users' tests rely on
    /// that: a rule that leaves out `default` by its label still checks a resource that names no namespace. So those
    /// kinds get [`NAME_LABEL`] only where a rule would otherwise miss a resource that it checks in a cluster.
    pub(crate) fn new(
        offline: &'a OfflineCluster,
        policies: &'a PolicySet,
        rules: &[&'a Entry],
        values: &'a Value,
        request: &Request,
    ) -> Self {
        let first = rules.first();
        let policy = first.map(|entry| &*entry.policy);
        let is_tested_without_labels = policy.is_some_and(|policy| policy.id.kind.is_tested_without_namespace_labels());
        Self {
            offline,
            policies,
            policy,
            values,
            has_targets: first.is_some_and(|entry| entry.rule.action.phase() == Phase::MutateExisting),
            labels_any_namespace: !is_tested_without_labels
                || rules.iter().any(|entry| needs_name_label(entry, request.namespace())),
        }
    }

    fn cluster(&self) -> Option<&(dyn World + Send + Sync)> {
        self.offline.cluster.as_deref()
    }

    fn policy_kind(&self) -> Option<Kind> {
        self.policy.map(|policy| policy.id.kind)
    }

    /// Whether an object that the files lack may exist all the same, with nothing to ask.
    fn is_partial(&self) -> bool {
        self.offline.api == Api::Partial && self.cluster().is_none() && !self.offline.has_context
    }

    /// Whether the files can answer a list of this kind, which takes at least one object of it. For a list of targets,
    /// the resources under evaluation count too.
    fn files_cover(&self, api: &ApiType) -> bool {
        let OfflineCluster { inputs, types, .. } = self.offline;
        self.matching(self.inputs(api).as_deref(), api, "", "").next().is_some()
            || (self.has_targets && inputs.of_kind(&api.kind, types).iter().next().is_some())
    }

    /// An object from the files or the cluster. Unlike `get`, this gives `None` even if the files may be incomplete.
    pub(crate) fn find(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let found = self
            .local(api, namespace, name)
            .into_iter()
            .find(|object| object.name() == name);
        match (found, self.cluster()) {
            (None, Some(cluster)) => cluster.get(api, namespace, name),
            (found, _) => Ok(found),
        }
    }

    fn clone_sources(&self) -> impl Iterator<Item = &Value> {
        let sources = self
            .offline
            .clone_sources
            .iter()
            .filter(|(policy, _)| self.policy.is_some_and(|it| *policy == it.id.name));
        sources.map(|(_, source)| source)
    }

    /// The objects of a kind that are under evaluation, if this policy can find them.
    fn inputs(&self, api: &ApiType) -> Option<Arc<Objects>> {
        let sees_inputs =
            self.policy_kind().is_some_and(Kind::looks_up_input_resources) || self.offline.api == Api::Complete;
        (sees_inputs && !api.kind.is_empty()).then(|| self.offline.inputs.of_kind(&api.kind, &self.offline.types))
    }

    /// The objects of a type in the user's files. An empty namespace or name stands for any.
    fn matching<'v>(
        &'v self,
        inputs: Option<&'v Objects>,
        api: &'v ApiType,
        namespace: &'v str,
        name: &'v str,
    ) -> impl Iterator<Item = &'v Value> {
        let sources = self.clone_sources().filter(move |it| {
            it.kind() == api.kind && ["", it.namespace()].contains(&namespace) && ["", it.name()].contains(&name)
        });
        let indexed = [&self.offline.stored]
            .into_iter()
            .chain(inputs)
            .flat_map(|it| it.select(&api.kind, namespace, name));
        sources.chain(indexed).filter(|object| object.gvk().group == api.group)
    }

    /// As [`PolicyWorld::matching`], with each object once.
    fn local(&self, api: &ApiType, namespace: &str, name: &str) -> Vec<Value> {
        let inputs = self.inputs(api);
        let mut seen = HashSet::new();
        let objects = self.matching(inputs.as_deref(), api, namespace, name);
        objects
            .filter(|object| seen.insert((object.namespace(), object.name())))
            .cloned()
            .collect()
    }

    fn mocked(&self, url: &str, body: Option<&Value>) -> Option<HttpAnswer> {
        let method = if body.is_some() { "POST" } else { "GET" };
        let for_url = || {
            self.offline
                .calls
                .iter()
                .filter(|call| call.url == url || call.url_path == url)
        };
        let call = for_url().find(|call| call.method.eq_ignore_ascii_case(method));
        let response = &call.or_else(|| for_url().find(|call| call.method.is_empty()))?.response;
        Some(HttpAnswer {
            status: response.status_code.unwrap_or(200),
            body: response.body.clone(),
        })
    }
}

/// Whether a rule, or one of its overrides, has a selector that takes in this namespace only by its [`NAME_LABEL`].
fn needs_name_label(entry: &Entry, namespace: &str) -> bool {
    if !entry.reads.contains(Reads::NAMESPACE) {
        return false;
    }
    let labels = Value::object([(NAME_LABEL, namespace)]);
    let overrides = entry.rule.action.enforcement().into_iter().flat_map(|it| &it.overrides);
    let mut matchers = overrides.map(|(matcher, _)| matcher).chain([&entry.rule.matcher]);
    matchers.any(|matcher| changes_to(true, matcher, &labels))
}

/// Whether these labels of a namespace can change a matcher's answer to `answer`.
fn changes_to(answer: bool, matcher: &Matcher, labels: &Value) -> bool {
    match matcher {
        Matcher::All(clauses) | Matcher::Any(clauses) => clauses.iter().any(|it| changes_to(answer, it, labels)),
        Matcher::Not(clause) => changes_to(!answer, clause, labels),
        Matcher::At(placed) => changes_to(answer, &placed.1, labels),
        Matcher::NamespaceLabels { selector, .. } => {
            selector.matches(labels) == answer && selector.matches(Value::NULL) != answer
        }
        _ => false,
    }
}

impl World for PolicyWorld<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random_seed(&self) -> u64 {
        fastrand::u64(..)
    }

    fn options(&self) -> &Options {
        &self.offline.options
    }

    fn trace(&self) -> Option<&Trace> {
        self.offline.trace.as_ref()
    }

    fn preset(&self, entry: &Entry) -> Option<Value> {
        self.offline.variables.for_rule(entry, self.values)
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        match self.cluster() {
            Some(cluster) => cluster.types(pattern),
            None => Ok(self.offline.types.matching(
                pattern,
                self.clone_sources().chain(self.offline.stored.one_of_each_type()),
            )),
        }
    }

    fn schema(&self, kind: &Gvk) -> Result<Option<Value>, Error> {
        match (self.offline.types.schema(kind), self.cluster()) {
            (None, Some(cluster)) => cluster.schema(kind),
            (schema, _) => Ok(schema),
        }
    }

    fn namespace(&self, name: &str) -> Result<Value, Error> {
        let sources = self.clone_sources().filter(|object| object.kind() == "Namespace");
        let stored = sources.chain(self.offline.stored.select("Namespace", "", name));
        let from_values = self.offline.variables.namespaces.get(name);
        let from_files = from_values.into_iter().chain(stored).find(|it| it.name() == name);
        let mut namespace = match (from_files, self.cluster()) {
            (Some(namespace), _) => namespace.clone(),
            (None, Some(cluster)) => return cluster.namespace(name),
            (None, None) => json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } }),
        };
        if from_files.is_some() || self.labels_any_namespace {
            namespace.set(&["metadata", "labels", NAME_LABEL], name);
        }
        Ok(namespace)
    }

    fn roles(&self, _user: &Value) -> Result<Roles, Error> {
        Ok(Roles {
            roles: self.offline.user.roles.clone(),
            cluster_roles: self.offline.user.cluster_roles.clone(),
        })
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        match self.find(api, namespace, name)? {
            None if self.is_partial() => Err(Error::Unavailable("the object")),
            found => Ok(found),
        }
    }

    fn config_map(&self, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        match self.find(&types::config_maps(), namespace, name)? {
            None if self.cluster().is_none() && self.offline.api != Api::Complete => {
                Err(Error::Unavailable("the ConfigMap"))
            }
            found => Ok(found),
        }
    }

    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Vec<Value>, Error> {
        let only_name = if let [name] = names.any_of.as_slice() {
            name.literal()
        } else {
            None
        };
        let mut objects = self.local(api, namespace, only_name.map_or("", |name| name));
        if objects.is_empty() && self.is_partial() && !self.files_cover(api) {
            return Err(Error::Unavailable("the list of objects"));
        }
        objects.retain(|object| names.matches(object) && selector.matches(object.labels()));
        if let Some(cluster) = self.cluster() {
            let local: HashSet<_> = objects
                .iter()
                .map(|object| (object.namespace(), object.name()))
                .collect();
            let mut live = cluster.list_named(api, namespace, selector, names)?;
            live.retain(|live| !local.contains(&(live.namespace(), live.name())));
            objects.extend(live);
        }
        Ok(objects)
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        let is_review = |(group, ..): (&str, _, _)| matches!(group, "authorization.k8s.io" | "authentication.k8s.io");
        match (self.mocked(&path.to_string(), body), self.cluster()) {
            (Some(HttpAnswer { status: 200..300, body }), _) => Ok(body),
            (Some(HttpAnswer { status, body }), _) => Err(Error::Failed(format!("HTTP {status}: {body}"))),
            (None, Some(_)) if self.offline.read_only && body.is_some() && !path.split().is_some_and(is_review) => Err(
                Error::Failed(format!("this command changes nothing, and sends no POST to {path}")),
            ),
            (None, Some(cluster)) => cluster.call(path, body),
            (None, None) if self.offline.api == Api::Absent || body.is_some() => {
                Err(Error::Unavailable("the Kubernetes API"))
            }
            (None, None) => api::get(self, path),
        }
    }

    fn authorize(&self, spec: &Value) -> Result<Value, Error> {
        self.cluster()
            .ok_or(Error::Unavailable("authorization"))?
            .authorize(spec)
    }

    fn http(&self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        let is_api_call = self.policy_kind().is_some_and(Kind::treats_http_as_api_call);
        match self.mocked(&call.url, call.body.as_ref()) {
            Some(answer) => Ok(answer),
            None if self.offline.api == Api::Absent && is_api_call => Err(Error::Unavailable("HTTP")),
            None => network::http(call),
        }
    }

    fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, Error> {
        network::addresses(host)
    }

    fn global_context(&self, name: &str, projection: &str) -> Result<Value, Error> {
        global_context::read(self, name, projection)
    }

    fn image(&self, reference: &str, access: &Access) -> Result<Value, Error> {
        match self.offline.images.iter().find(|image| image["image"] == reference) {
            Some(image) => Ok(image.clone()),
            None if self.offline.registry || self.cluster().is_some() => registries::image(self, reference, access),
            None => Err(Error::Unavailable("without --registry, image data")),
        }
    }

    fn digest(&self, image: &Reference, access: &Access) -> Result<String, Error> {
        registries::digest(self, image, access)
    }

    fn verify(&self, verification: &Verification) -> Result<Finding, Error> {
        registries::verify(self, verification)
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        verifiers_in(self.policies, request)
    }
}
