//! The policies behind each webhook's path, worked out once for each snapshot.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use pintle_cluster::{Cluster, Error};
use pintle_policy::{Phase, PolicySet, Reads};

use crate::Options;
use crate::route::{Stage, Wanted};

/// Callers choose the paths, so there is a bound on those that are remembered.
const MAX_REMEMBERED_BYTES: usize = 1 << 20;
const BYTES_FOR_EACH_PATH: usize = 256;

pub(crate) struct Selection {
    pub(crate) stage: Stage,
    /// The path as metrics name it: without the names of policies, which come and go.
    pub(crate) label: String,
    /// Indexed by themselves, so that other webhooks' policies cost a request nothing.
    pub(super) policies: PolicySet,
    /// Whether there are rules for background work.
    pub(super) records: bool,
}

/// A selection, with the one namespace that it holds for if its policies are namespaced.
type ForNamespace = (Option<String>, Arc<Selection>);

#[derive(Default)]
struct Remembered {
    snapshot: Arc<PolicySet>,
    selections: HashMap<String, Vec<ForNamespace>>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Selections(RwLock<Remembered>);

impl Selections {
    pub(super) async fn get(
        &self,
        cluster: &Cluster,
        options: &Options,
        path: &str,
        namespace: &str,
    ) -> Result<Option<Arc<Selection>>, Error> {
        let snapshot = cluster.policies().current();
        if let Some(known) = self.recall(&snapshot, path, namespace) {
            return Ok(Some(known));
        }
        let Some((stage, wanted)) = Wanted::parse(path, namespace) else {
            return Ok(None);
        };
        let mut policies: Vec<_> = snapshot
            .policies()
            .iter()
            .filter(|it| wanted.includes(it, options))
            .cloned()
            .collect();
        let (ids, mut complete) = (wanted.ids(), true);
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
                    .filter(|policy| wanted.includes(policy, options))
                    .cloned(),
            );
            complete = false;
        }
        let mut policies: Vec<_> = policies.iter().map(|policy| wanted.prepare(policy)).collect();
        policies.sort_by(|left, right| left.id.cmp(&right.id));
        if stage == Stage::Validate {
            // A look-up that uses up the request's time must not keep the policies that need none from their verdict.
            policies.sort_by_key(|policy| policy.rules.iter().any(|rule| rule.reads.contains(Reads::OUTSIDE)));
        }
        let policies = PolicySet::new(policies, snapshot.exceptions().to_vec());
        let has = |phase| stage.runs(phase) && policies.has_rules_in(phase);
        let records = has(Phase::MutateExisting) || has(Phase::Generate);
        let label = ids
            .first()
            .and_then(|id| crate::route::stem(id.kind, stage))
            .map_or(path.into(), |(stem, _)| stem);
        let selection = Arc::new(Selection {
            stage,
            label,
            policies,
            records,
        });
        if complete {
            let namespace = ids.iter().any(|id| id.kind.namespaced).then(|| namespace.into());
            self.remember(snapshot, path, namespace, selection.clone());
        }
        Ok(Some(selection))
    }

    fn recall(&self, snapshot: &Arc<PolicySet>, path: &str, namespace: &str) -> Option<Arc<Selection>> {
        let remembered = self.0.read();
        let known = remembered
            .selections
            .get(path)
            .filter(|_| Arc::ptr_eq(&remembered.snapshot, snapshot))?;
        known
            .iter()
            .find(|(only, _)| only.as_ref().is_none_or(|only| only == namespace))
            .map(|(_, it)| it.clone())
    }

    fn remember(&self, snapshot: Arc<PolicySet>, path: &str, namespace: Option<String>, selection: Arc<Selection>) {
        let mut remembered = self.0.write();
        if !Arc::ptr_eq(&remembered.snapshot, &snapshot) || remembered.bytes > MAX_REMEMBERED_BYTES {
            *remembered = Remembered {
                snapshot,
                ..Remembered::default()
            };
        }
        remembered.bytes += path.len() + BYTES_FOR_EACH_PATH;
        remembered
            .selections
            .entry(path.into())
            .or_default()
            .push((namespace, selection));
    }
}
