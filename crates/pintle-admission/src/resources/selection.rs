//! The policies behind each webhook's path, worked out once for each snapshot and stored configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use pintle_cluster::{Client, Cluster, Error, Mirror, Query};
use pintle_engine::{Request, World};
use pintle_policy::{Detail, Phase, Policy, PolicySet, Reads};

use crate::configurations::{api, resource_configuration};
use crate::options::Options;
use crate::route::{PolicyRoute, WebhookType};
use crate::webhooks::{Displaced, StoredWebhooks};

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
    pub(super) displaced: Option<Displaced>,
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
            displaced: None,
        }
    }

    /// With the policies whose own webhooks are not yet called for this request; `None` if there are none.
    pub(super) fn with_displaced(&self, request: &Request, world: &dyn World) -> Option<Self> {
        let mut policies = self.displaced.as_ref()?.for_request(request, world);
        if policies.is_empty() {
            return None;
        }
        policies.extend_from_slice(self.policies.policies());
        Some(Self::new(
            self.webhook_type,
            self.label.clone(),
            &self.policies,
            policies,
        ))
    }
}

/// A selection, with the one namespace that it holds for if its policies are namespaced.
type ForNamespace = (Option<String>, Arc<Selection>);

#[derive(Default)]
struct Cache {
    snapshot: Arc<PolicySet>,
    selections: HashMap<String, Vec<ForNamespace>>,
    bytes: usize,
    stored: Arc<Stored>,
}

type Stored = BTreeMap<WebhookType, Arc<StoredWebhooks>>;

impl Cache {
    fn clear(&mut self) {
        self.selections.clear();
        self.bytes = 0;
    }
}

#[derive(Default)]
pub(super) struct Selections {
    cache: Arc<RwLock<Cache>>,
    /// The watches of the resource configurations, which put what they see in the cache.
    pub(super) watches: Vec<Mirror<()>>,
}

impl Selections {
    /// Selections that also follow the stored configurations, and so can find [`Displaced`] policies.
    pub(super) fn watching(client: &Client) -> Self {
        let cache = Arc::<RwLock<Cache>>::default();
        let watch = |webhook_type| {
            let cache = Arc::clone(&cache);
            let query = Query::named(&resource_configuration(webhook_type));
            Mirror::converting(client, &api(webhook_type), "", query, move |configuration, _| {
                let webhooks = Arc::new(StoredWebhooks::of(&configuration));
                let mut cache = cache.write();
                let mut stored = Stored::clone(&cache.stored);
                stored.insert(webhook_type, webhooks);
                cache.stored = Arc::new(stored);
                cache.clear();
            })
        };
        let watches = WebhookType::ALL.map(watch).into();
        Self { cache, watches }
    }

    pub(super) async fn get(
        &self,
        cluster: &Cluster,
        options: &Options,
        path: &str,
        namespace: &str,
    ) -> Result<Option<Arc<Selection>>, Error> {
        let snapshot = cluster.policies().current();
        if let Some(known) = self.cached(&snapshot, path, namespace) {
            return Ok(Some(known));
        }
        let Some((webhook_type, route)) = PolicyRoute::parse(path, namespace) else {
            return Ok(None);
        };
        let mut policies: Vec<_> = snapshot
            .policies()
            .iter()
            .filter(|it| route.includes(it, options))
            .cloned()
            .collect();
        let ids = route.ids();
        let mut is_from_snapshot_alone = true;
        // The leader may have registered a policy that this replica's watch has yet to bring.
        let known: HashSet<_> = snapshot.policies().iter().map(|policy| &policy.id).collect();
        for id in ids
            .iter()
            .filter(|id| id.kind.namespaced != id.namespace.is_empty() && !known.contains(id))
        {
            let found = cluster.policies().look_up(id).await?;
            policies.extend(
                found
                    .policies()
                    .iter()
                    .filter(|policy| route.includes(policy, options))
                    .cloned(),
            );
            is_from_snapshot_alone = false;
        }
        if options.decision_traces {
            policies = policies.into_iter().map(traced).collect();
        }
        let policies = policies.iter().map(|policy| route.prepare(policy)).collect();
        let label = ids
            .first()
            .and_then(|id| webhook_type.stem(id.kind))
            .map_or(path.into(), |stem| stem.path);
        let mut selection = Selection::new(webhook_type, label, &snapshot, policies);
        let stored = Arc::clone(&self.cache.read().stored);
        if let PolicyRoute::Shared(Some(own)) = route
            && let Some(webhooks) = stored.get(&webhook_type)
        {
            selection.displaced = Displaced::find(cluster, options, &snapshot, webhooks, webhook_type, own);
        }
        let selection = Arc::new(selection);
        if is_from_snapshot_alone {
            let namespace = ids.iter().any(|id| id.kind.namespaced).then(|| namespace.into());
            self.store(snapshot, &stored, path, namespace, selection.clone());
        }
        Ok(Some(selection))
    }

    fn cached(&self, snapshot: &Arc<PolicySet>, path: &str, namespace: &str) -> Option<Arc<Selection>> {
        let cache = self.cache.read();
        if !Arc::ptr_eq(&cache.snapshot, snapshot) {
            return None;
        }
        let known = cache.selections.get(path)?;
        known
            .iter()
            .find(|(only, _)| only.as_ref().is_none_or(|only| only == namespace))
            .map(|(_, it)| it.clone())
    }

    fn store(
        &self,
        snapshot: Arc<PolicySet>,
        stored: &Arc<Stored>,
        path: &str,
        namespace: Option<String>,
        selection: Arc<Selection>,
    ) {
        let mut cache = self.cache.write();
        if !Arc::ptr_eq(&cache.stored, stored) {
            return;
        }
        if !Arc::ptr_eq(&cache.snapshot, &snapshot) || cache.bytes > MAX_CACHE_BYTES {
            cache.snapshot = snapshot;
            cache.clear();
        }
        cache.bytes += path.len() + BYTES_FOR_EACH_PATH;
        cache
            .selections
            .entry(path.into())
            .or_default()
            .push((namespace, selection));
    }
}

/// The same policy, compiled so that it reports its steps.
fn traced(policy: Arc<Policy>) -> Arc<Policy> {
    Policy::compile_with(&policy.source, &[], Detail::Traced).map_or(policy, Arc::new)
}
