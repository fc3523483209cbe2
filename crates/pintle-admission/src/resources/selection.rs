//! The policies behind each webhook's path, worked out once and cached until a policy or a configuration changes.
//!
//! A path that is cached costs a request one shared lock and one or two hash look-ups, and no allocation.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use pintle_cluster::{Cluster, Error};
use pintle_engine::{Request, World};
use pintle_policy::{Detail, Phase, Policy, PolicySet, Reads};
use tokio::sync::watch;

use crate::configurations::resource_configuration;
use crate::options::Options;
use crate::route::{PolicyRoute, WebhookType, without_members};
use crate::webhooks::{Changes, Conditions, WebhookMirror, annotated_route, has_webhook};

/// Callers choose the paths, so there is a bound on those that are cached.
const MAX_CACHE_BYTES: usize = 1 << 20;
const BYTES_FOR_EACH_PATH: usize = 256;

pub(crate) struct Selection {
    pub(crate) webhook_type: WebhookType,
    /// The path as metrics name it: without the names of policies, which come and go.
    pub(crate) label: String,
    /// Indexed by themselves, so that other webhooks' policies cost a request nothing.
    pub(super) policies: PolicySet,
    pub(super) has_background_rules: bool,
    /// The conditions that the API server has not evaluated. There are none while the stored webhooks are up to date.
    conditions: Vec<Conditions>,
}

impl Selection {
    /// With the exceptions of `snapshot`.
    fn new(webhook_type: WebhookType, label: String, snapshot: &PolicySet, mut policies: Vec<Arc<Policy>>) -> Self {
        policies.sort_by(|left, right| left.id.cmp(&right.id));
        if webhook_type == WebhookType::Validate {
            // A look-up that uses up the request's time must not keep the policies that need none from their verdict.
            policies.sort_by_key(|policy| policy.rules.iter().any(|rule| rule.reads.contains(Reads::OUTSIDE)));
        }
        let policies = snapshot.with_policies(policies);
        let has = |phase| webhook_type.runs(phase) && policies.has_rules_in(phase);
        let has_background_rules = has(Phase::MutateExisting) || has(Phase::Generate);
        Self {
            webhook_type,
            label,
            policies,
            has_background_rules,
            conditions: Vec::new(),
        }
    }

    /// Without the policies whose webhook conditions leave this request out; `None` if there are none.
    pub(super) fn under_conditions(&self, request: &Request, world: &dyn World) -> Option<Self> {
        let unmet = self.conditions.iter().filter(|it| !it.hold(request, world));
        let left_out: Vec<_> = unmet.map(|it| &it.policy.id).collect();
        if left_out.is_empty() {
            return None;
        }
        let mut policies = self.policies.policies().to_vec();
        policies.retain(|policy| !left_out.contains(&&policy.id));
        Some(Self::new(
            self.webhook_type,
            self.label.clone(),
            &self.policies,
            policies,
        ))
    }
}

pub(super) struct Selections {
    mirror: WebhookMirror,
    cache: RwLock<Option<Cache>>,
}

impl Selections {
    pub(super) fn new(mirror: WebhookMirror) -> Self {
        Self {
            mirror,
            cache: RwLock::default(),
        }
    }

    /// `None` if the path is no resource webhook's.
    pub(super) async fn get(
        &self,
        cluster: &Cluster,
        options: &Options,
        path: &str,
        namespace: &str,
    ) -> Result<Option<Arc<Selection>>, Error> {
        let cached = self.cache.read().as_ref().and_then(|cache| cache.get(path, namespace));
        if cached.is_some() {
            return Ok(cached);
        }
        Box::pin(self.select(cluster, options, path, namespace)).await
    }

    async fn select(
        &self,
        cluster: &Cluster,
        options: &Options,
        path: &str,
        namespace: &str,
    ) -> Result<Option<Arc<Selection>>, Error> {
        let Some((webhook_type, route)) = PolicyRoute::parse(path, namespace) else {
            return Ok(None);
        };
        // These come before any read, so that no change goes unnoticed.
        let inputs = Inputs {
            policies: cluster.policies().subscribe(),
            configurations: self.mirror.subscribe(),
        };
        let snapshot = cluster.policies().current();
        let annotated = self.annotated_route(options, webhook_type, path);
        let is_included = |policy: &&Arc<Policy>| {
            let mut routes = annotated.iter().chain([&route]);
            routes.any(|route| route.includes(policy, options))
        };
        let mut policies: Vec<_> = snapshot.policies().iter().filter(is_included).cloned().collect();

        // The leader may have registered a policy that this replica's watch has yet to bring.
        let ids = route.ids();
        let mut missing: BTreeSet<_> = ids.iter().collect();
        for policy in &policies {
            missing.remove(&policy.id);
        }
        missing.retain(|id| id.kind.namespaced != id.namespace.is_empty() && snapshot.policy(id).is_none());
        for id in &missing {
            let found = cluster.policies().look_up(id).await?;
            policies.extend(found.policies().iter().filter(is_included).cloned());
        }

        policies.retain(|policy| has_webhook(policy, webhook_type));
        if options.decision_traces {
            policies = policies.into_iter().map(traced).collect();
        }
        let policies = policies.iter().map(|policy| route.prepare(policy)).collect();
        let stem = ids.first().and_then(|id| webhook_type.stem(id.kind));
        let label = stem.map_or_else(|| without_members(path), |stem| stem.path);
        let mut selection = Selection::new(webhook_type, label, &snapshot, policies);
        if ids.is_empty() && options.auto_update_webhooks {
            selection.conditions = selection
                .policies
                .policies()
                .iter()
                .filter_map(Conditions::of)
                .collect();
        }
        let selection = Arc::new(selection);
        if missing.is_empty() {
            let is_namespaced = ids.iter().any(|id| id.kind.namespaced);
            self.store(inputs, path, is_namespaced.then_some(namespace), Arc::clone(&selection));
        }
        Ok(Some(selection))
    }

    /// What our leader wrote a plain shared path for, if it is the one that writes the resource webhooks.
    fn annotated_route(&self, options: &Options, webhook_type: WebhookType, path: &str) -> Option<PolicyRoute> {
        if options.shadow || !options.auto_update_webhooks {
            return None;
        }
        let configuration = self.mirror.get(webhook_type, &resource_configuration(webhook_type))?;
        annotated_route(&configuration, path)
    }

    fn store(&self, inputs: Inputs, path: &str, namespace: Option<&str>, selection: Arc<Selection>) {
        let mut cache = self.cache.write();
        if inputs.have_changed() {
            return;
        }
        let outdated = cache.take_if(|cache| cache.inputs.have_changed() || cache.bytes > MAX_CACHE_BYTES);
        cache
            .get_or_insert_with(|| Cache::new(inputs))
            .insert(path, namespace, selection);
        // Requests must not wait while the old selections are freed.
        drop(cache);
        drop(outdated);
    }
}

/// Tells whether what a selection was worked out from is still current, without taking a lock.
struct Inputs {
    policies: watch::Receiver<Arc<PolicySet>>,
    configurations: Changes,
}

impl Inputs {
    fn have_changed(&self) -> bool {
        self.policies.has_changed().unwrap_or(true) || self.configurations.has_changed()
    }
}

struct Cache {
    inputs: Inputs,
    by_path: HashMap<String, Arc<Selection>>,
    /// A path that names namespaced policies stands for other ones in each namespace.
    by_path_and_namespace: HashMap<String, HashMap<String, Arc<Selection>>>,
    bytes: usize,
}

impl Cache {
    fn new(inputs: Inputs) -> Self {
        Self {
            inputs,
            by_path: HashMap::default(),
            by_path_and_namespace: HashMap::default(),
            bytes: 0,
        }
    }

    fn get(&self, path: &str, namespace: &str) -> Option<Arc<Selection>> {
        if self.inputs.have_changed() {
            return None;
        }
        let in_namespace = || self.by_path_and_namespace.get(path)?.get(namespace);
        self.by_path.get(path).or_else(in_namespace).cloned()
    }

    fn insert(&mut self, path: &str, namespace: Option<&str>, selection: Arc<Selection>) {
        self.bytes += path.len() + namespace.map_or(0, str::len) + BYTES_FOR_EACH_PATH;
        if let Some(namespace) = namespace {
            let by_namespace = self.by_path_and_namespace.entry(path.into()).or_default();
            by_namespace.insert(namespace.into(), selection);
        } else {
            self.by_path.insert(path.into(), selection);
        }
    }
}

/// The same policy, compiled so that it reports its steps.
fn traced(policy: Arc<Policy>) -> Arc<Policy> {
    Policy::compile_with(&policy.source, &[], Detail::Traced).map_or(policy, Arc::new)
}
