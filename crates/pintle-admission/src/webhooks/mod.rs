//! Webhook configurations that cover what the policies match, written only when they differ.

mod checks;
mod hook;
mod resources;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub(crate) use hook::MANAGED_BY;
pub use hook::Owner;
use hook::{Endpoint, Hook};
use pintle_api::meta::StrMap;
use pintle_cluster::{Client, Cluster, Config, Error, Mirror};
use pintle_engine::world::ApiPath;
use pintle_policy::matcher::ApiType;
use pintle_policy::{Family, Id, Policy, PolicySet};
use pintle_value::{Value, json};
use resources::{Exclusions, Planner};
pub(crate) use rules::resource_rules;
use tokio::sync::watch;

use crate::route::{Check, Stage};
use crate::{Duty, Options, Service, shadow};

pub(crate) fn api(stage: Stage) -> ApiType {
    let kind = stage.configuration_kind();
    ApiType::new("admissionregistration.k8s.io/v1", kind, &format!("{}s", kind.to_lowercase()), false)
}

fn configuration_name(subject: &str, stage: Stage) -> String {
    format!("kyverno-{subject}-{}-webhook-cfg", if stage == Stage::Mutate { "mutating" } else { "validating" })
}

pub(crate) fn resource_configuration(stage: Stage) -> String {
    configuration_name("resource", stage)
}

/// Whether either role keeps a configuration of this name.
pub(crate) fn is_ours(name: &str, stage: Stage) -> bool {
    let checks = Check::ALL.into_iter().filter(|check| check.stage() == stage).map(checks::subject);
    checks.chain(["resource"]).any(|subject| configuration_name(subject, stage) == name)
}

pub(crate) fn served(cluster: &Cluster) -> Vec<ApiType> {
    cluster.discovery().served().iter().map(|served| served.api.clone()).collect()
}

/// Why the API server would refuse the webhooks of a policy, with or without its conditions. Writes nothing.
pub(crate) async fn objection(
    cluster: &Cluster,
    options: &Options,
    policy: &Policy,
    conditions: bool,
) -> Result<Option<String>, Error> {
    let unconditional = (!conditions).then(|| policy.id.clone()).into_iter().collect();
    let (exclusions, served, none) = (Exclusions::of(&cluster.config()), served(cluster), Exclusions::default());
    let mut planner = Planner { options, exclusions: &exclusions, served: &served, unconditional: &unconditional };
    // A ConfigMap that the API server refuses by itself is no policy's fault.
    if trial(cluster, options, Stage::Validate, planner.catch_all(Stage::Validate)).await?.is_some() {
        planner.exclusions = &none;
    }
    for stage in Stage::ALL {
        if let Some(objection) = trial(cluster, options, stage, planner.hooks(&[policy], stage)).await? {
            return Ok(Some(objection));
        }
    }
    Ok(None)
}

/// What the API server finds wrong with webhooks, in a dry run.
async fn trial(cluster: &Cluster, options: &Options, stage: Stage, hooks: Vec<Hook>) -> Result<Option<String>, Error> {
    if hooks.is_empty() {
        return Ok(None);
    }
    let none = StrMap::new();
    let endpoint = Endpoint { options, service: "trial", authority: &[], labels: &none, annotations: &none };
    let configuration = endpoint.configuration("pintle-trial", stage, &hooks);
    let path = ApiPath::of(&api(stage), "", "")?.with("dryRun", "All");
    match cluster.client().unthrottled().call(&path, Some(&configuration), usize::MAX).await {
        Err(error) if error.code() == Some(422) => {
            let message = error.to_string();
            Ok(Some(message.split_once(" is invalid: ").map_or(&*message, |(_, cause)| cause).into()))
        }
        other => other.map(|_| None),
    }
}

/// The policies that the API server now sends us requests for.
#[derive(Clone, Default)]
pub(crate) struct Registered {
    pub(crate) set: Arc<PolicySet>,
    /// Those among them that it does not, and why.
    pub(crate) refused: BTreeMap<Id, String>,
}

/// Keeps the configurations of one role.
pub(crate) struct Keeper<'a> {
    cluster: &'a Cluster,
    client: Client,
    options: &'a Options,
    service: &'a Service,
    duty: Duty,
    stored: BTreeMap<Stage, Mirror>,
    /// What was last wanted under each name, which tells our labels and annotations from others'.
    wanted: BTreeMap<String, Value>,
    /// The policies that spoil a configuration: those that are in it without their conditions have no message.
    spoilers: Vec<(Arc<Policy>, Option<String>)>,
    /// The snapshot that was last searched for them. If none was to blame, it is the ConfigMap.
    searched: Arc<PolicySet>,
    /// The settings under which they spoil it.
    config: Arc<Config>,
    /// The policies that the API server enforces by itself.
    pub(crate) delegated: BTreeSet<Id>,
}

impl<'a> Keeper<'a> {
    pub(crate) fn new(cluster: &'a Cluster, options: &'a Options, service: &'a Service, duty: Duty) -> Self {
        let client = cluster.client().unthrottled();
        let stages = Stage::ALL.into_iter().filter(|stage| duty == Duty::Admission || *stage == Stage::Validate);
        let stored =
            stages.map(|stage| (stage, Mirror::start(&client, &api(stage), "", Owner::Engine.query()))).collect();
        Self {
            cluster,
            client,
            options,
            service,
            duty,
            stored,
            wanted: BTreeMap::new(),
            spoilers: Vec::new(),
            searched: Arc::default(),
            config: cluster.config(),
            delegated: BTreeSet::new(),
        }
    }

    pub(crate) fn subscribe(&self) -> impl Iterator<Item = watch::Receiver<bool>> + use<> {
        self.stored.values().map(Mirror::subscribe).collect::<Vec<_>>().into_iter()
    }

    /// The PEM certificates that the API server trusts for this role now, by the configuration that is written last.
    pub(crate) async fn published(&self) -> Vec<u8> {
        let Some(stored) = self.stored.get(&Stage::Validate) else { return Vec::new() };
        stored.synced().await;
        let last = if self.duty == Duty::Admission { Check::Policy } else { Check::TtlLabel };
        let last = stored.get("", &configuration_name(checks::subject(last), Stage::Validate)).unwrap_or_default();
        BASE64_STANDARD.decode(last["webhooks"][0]["clientConfig"]["caBundle"].text()).unwrap_or_default()
    }

    /// Brings every configuration in line with the policies, the ConfigMap and the certificates in `authority`.
    pub(crate) async fn reconcile(&mut self, authority: &[u8]) -> Result<Registered, Error> {
        let (config, set) = (self.cluster.config(), self.cluster.policies().current());
        let [labels, annotations] =
            [&config.webhook_labels, &config.webhook_annotations].map(|map| json::from_value(map).unwrap_or_default());
        let (options, service) = (self.options, self.service);
        let endpoint =
            Endpoint { options, service: &service.name, authority, labels: &labels, annotations: &annotations };
        if options.shadow {
            return self.shadow(&endpoint).await.map(|()| Registered::default());
        }
        if !Arc::ptr_eq(&self.config, &config) {
            (self.config, self.searched, self.spoilers) = (config.clone(), Arc::default(), Vec::new());
        }
        self.spoilers.retain(|(spoiler, _)| set.policies().iter().any(|policy| Arc::ptr_eq(policy, spoiler)));
        let mut covered = Ok(());
        if self.duty == Duty::Admission {
            covered = self.cover(&set, &config, &endpoint).await;
            if covered.as_ref().is_err_and(|error| error.code() == Some(422)) && !Arc::ptr_eq(&self.searched, &set) {
                self.find_spoilers(&set).await?;
                self.searched = set.clone();
                covered = self.cover(&set, &config, &endpoint).await;
            }
        }
        for check in Check::ALL {
            if matches!(check, Check::CleanupPolicy | Check::TtlLabel) == (self.duty == Duty::Cleanup) {
                let name = configuration_name(checks::subject(check), check.stage());
                let wanted = endpoint.configuration(&name, check.stage(), &[checks::hook(check, options, service)]);
                self.apply(check.stage(), wanted, None).await?;
            }
        }
        let refused =
            self.spoilers.iter().filter_map(|(policy, why)| Some((policy.id.clone(), why.clone()?))).collect();
        covered.map(|()| Registered { set, refused })
    }

    /// The stored configurations are Kyverno's then, and ours are copies.
    async fn shadow(&mut self, endpoint: &Endpoint<'_>) -> Result<(), Error> {
        for stage in Stage::ALL {
            let original = self.stored.get(&stage).and_then(|stored| stored.get("", &resource_configuration(stage)));
            let copy = shadow::configuration(stage, &original.unwrap_or_default(), |path| endpoint.client(path));
            self.apply(stage, copy, None).await?;
        }
        Ok(())
    }

    async fn cover(&mut self, set: &PolicySet, config: &Config, endpoint: &Endpoint<'_>) -> Result<(), Error> {
        let exclusions = Exclusions::of(config);
        let unconditional: BTreeSet<_> = self.spoilers.iter().map(|(policy, _)| policy.id.clone()).collect();
        let left_out = |policy: &Policy| {
            self.delegated.contains(&policy.id)
                || self.spoilers.iter().any(|(it, why)| it.id == policy.id && why.is_some())
        };
        let policies: Vec<&Policy> =
            set.policies().iter().map(Arc::as_ref).filter(|policy| !left_out(policy)).collect();
        let (options, served) = (self.options, served(self.cluster));
        let planner = Planner { options, exclusions: &exclusions, served: &served, unconditional: &unconditional };
        for stage in Stage::ALL {
            let hooks =
                if options.auto_update_webhooks { planner.hooks(&policies, stage) } else { planner.catch_all(stage) };
            let wanted = endpoint.configuration(&resource_configuration(stage), stage, &hooks);
            self.apply(stage, wanted, (!options.auto_update_webhooks).then(|| endpoint.bundle())).await?;
        }
        Ok(())
    }

    /// One policy's webhook that the API server refuses must not hold up all the others.
    async fn find_spoilers(&mut self, set: &PolicySet) -> Result<(), Error> {
        self.spoilers.clear();
        for policy in set.policies() {
            let Some(objection) = objection(self.cluster, self.options, policy, true).await? else { continue };
            tracing::warn!(policy = %policy.id, objection, "the API server refuses a policy's webhook");
            let evaluates_conditions = policy.id.kind.family != Family::Classic;
            let mended =
                evaluates_conditions && self::objection(self.cluster, self.options, policy, false).await?.is_none();
            let why = (!mended).then(|| format!("the API server refuses the policy's webhook: {objection}"));
            self.spoilers.push((policy.clone(), why));
        }
        Ok(())
    }

    /// With `only_bundle`, a configuration that exists is the user's, and gets nothing but those certificates.
    async fn apply(&mut self, stage: Stage, wanted: Value, only_bundle: Option<Value>) -> Result<(), Error> {
        let (api, name) = (api(stage), wanted.name());
        let earlier = self.wanted.get(name).unwrap_or(Value::NULL);
        let update = |stored: &Value| {
            let updated =
                only_bundle.as_ref().map_or_else(|| updated(stored, &wanted, earlier), |it| trusting(stored, it));
            (updated != *stored).then_some(updated)
        };
        // The copy in memory saves a call, but it may not show our own last write yet.
        let settled = match self.stored.get(&stage).and_then(|stored| stored.get("", name)).as_ref().map(update) {
            Some(Some(updated)) => match self.write(&api, &updated).await {
                Err(error) if error.is_conflict() || error.is_not_found() => false,
                written => written.map(|()| true)?,
            },
            Some(None) => *earlier == wanted,
            None => false,
        };
        if !settled
            && let Some(due) = self.client.get(&api, "", name).await?.as_ref().map_or(Some(wanted.clone()), update)
        {
            self.write(&api, &due).await?;
        }
        self.wanted.insert(name.into(), wanted.clone());
        Ok(())
    }

    async fn write(&self, api: &ApiType, configuration: &Value) -> Result<(), Error> {
        match configuration.resource_version() {
            "" => self.client.create(api, configuration).await?,
            _ => self.client.replace(api, configuration).await?,
        };
        tracing::info!(name = configuration.name(), "wrote a webhook configuration");
        Ok(())
    }
}

/// `stored` with the webhooks that are wanted. Labels and annotations that were never ours stay.
fn updated(stored: &Value, wanted: &Value, earlier: &Value) -> Value {
    let mut updated = stored.clone();
    if stored["webhooks"].items() != wanted["webhooks"].items() {
        updated.set(&["webhooks"], &wanted["webhooks"]);
    }
    for map in ["labels", "annotations"] {
        for (key, _) in earlier["metadata"][map].entries() {
            updated.unset(&["metadata", map, key]);
        }
        for (key, value) in wanted["metadata"][map].entries() {
            updated.set(&["metadata", map, key], value);
        }
    }
    updated
}

fn trusting(stored: &Value, bundle: &Value) -> Value {
    let mut updated = stored.clone();
    if let Some(Value::Array(webhooks)) = updated.get_mut("webhooks") {
        webhooks.make_mut().iter_mut().for_each(|webhook| webhook.set(&["clientConfig", "caBundle"], bundle));
    }
    updated
}
