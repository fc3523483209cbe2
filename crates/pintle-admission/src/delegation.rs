//! Generates ValidatingAdmissionPolicies and MutatingAdmissionPolicies for the policies that ask for one.
//!
//! A policy is enforced throughout. Its webhook is removed only after the generated policy has been stored for
//! [`HANDOVER`], and a generated policy is deleted only that long after the webhook was asked for again. This assumes that
//! the API server loads both within that time. An object that Pintle did not generate is never changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{pending, select_all};
use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Cluster, Mirror, Query};
use pintle_policy::cel::native::{self, TranslationError};
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_policy::{Entry, Id, Kind, Policy};
use pintle_value::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::options::Options;
use crate::status;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// How long both sides enforce a policy that moves between them. The API server loads its policies once a second.
const HANDOVER: Duration = Duration::from_secs(2);
/// Spaces out the repairs, should another controller insist on its own change.
const REPAIR_DELAY: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Untranslatable(#[from] TranslationError),
    #[error("the cluster does not serve it, or generation is switched off.")]
    Unavailable,
    #[error("{0} exists and belongs to someone else.")]
    Taken(String),
    #[error(transparent)]
    Write(#[from] pintle_cluster::Error),
}

/// An object's kind and name.
type KindAndName = (String, String);

struct Delegator<'a> {
    cluster: &'a Cluster,
    client: Client,
    /// The kinds that may be written, each with our objects of it.
    stored: Vec<(ApiType, Mirror)>,
    /// What was last written, and what the server made of it.
    written: HashMap<KindAndName, (Value, Value)>,
    /// When each policy that has a translation first had one.
    since: BTreeMap<Id, Instant>,
}

/// Reconciles the translations, and tells through `delegated` which policies need no webhook. Never returns.
pub(crate) async fn run(cluster: &Cluster, options: &Options, delegated: watch::Sender<BTreeSet<Id>>) {
    let mut delegator = Delegator::new(cluster, options);
    let mut policies = cluster.policies().subscribe();
    let mut discovery = cluster.discovery().subscribe();
    let mut stored: Vec<_> = delegator.stored.iter().map(|(_, mirror)| mirror.subscribe()).collect();
    loop {
        let is_done = delegator.reconcile(&delegated).await;
        let stored_changed = select_all(
            stored
                .iter_mut()
                .map(|it| it.changed().map(drop).boxed())
                .chain([pending().boxed()]),
        );
        tokio::select! {
            _ = policies.changed() => {}
            _ = discovery.changed() => {}
            () = stored_changed.then(|_| sleep(REPAIR_DELAY)) => {}
            () = sleep(HANDOVER), if !is_done => {}
        }
    }
}

impl<'a> Delegator<'a> {
    fn new(cluster: &'a Cluster, options: &Options) -> Self {
        let client = cluster.client().unthrottled();
        let kinds = [
            (
                options.generate_validating_admission_policy,
                "ValidatingAdmissionPolicy",
            ),
            (options.generate_mutating_admission_policy, "MutatingAdmissionPolicy"),
        ];
        let stored = (kinds.into_iter().filter(|(enabled, _)| *enabled))
            .flat_map(|(_, kind)| [kind.to_owned(), format!("{kind}Binding")])
            .flat_map(|kind| {
                cluster
                    .discovery()
                    .types(&TypePattern::kind("admissionregistration.k8s.io/*", &kind))
            })
            .map(|api| {
                (
                    api.clone(),
                    Mirror::start(&client, &api, "", Query::labelled(format!("{MANAGED_BY}=kyverno"))),
                )
            })
            .collect();
        Self {
            cluster,
            client,
            stored,
            written: HashMap::new(),
            since: BTreeMap::new(),
        }
    }

    /// Gives whether nothing is left to do.
    async fn reconcile(&mut self, delegated: &watch::Sender<BTreeSet<Id>>) -> bool {
        let set = self.cluster.policies().current();
        let before = std::mem::take(&mut self.since);
        let mut wanted = BTreeSet::new();
        let mut in_force = BTreeSet::new();
        let mut is_done = true;
        for rules in set.entries().chunk_by(|left, right| left.policy.id == right.policy.id) {
            let Some(entry @ Entry { policy, .. }) = rules.first() else {
                continue;
            };
            let Some((kind, name)) = native::identity(&policy.id) else {
                continue;
            };
            let result = self.delegate(entry).await;
            // An earlier translation is better than none while a write is being retried.
            if matches!(result, Ok(()) | Err(Error::Write(_))) {
                wanted.extend([
                    (format!("{kind}Binding"), format!("{name}-binding")),
                    (kind.to_owned(), name),
                ]);
            }
            if result.is_ok() {
                let since = before.get(&policy.id).copied().unwrap_or_else(Instant::now);
                self.since.insert(policy.id.clone(), since);
                let loaded = since.elapsed() >= HANDOVER;
                // A classic policy's rules for Pod controllers are not translated, and still need the webhook.
                if loaded && rules.len() == 1 {
                    in_force.insert(policy.id.clone());
                }
                is_done &= loaded;
            }
            is_done &= !matches!(&result, Err(Error::Write(error)) if error.code() != Some(422));
            is_done &= succeeded(self.report(policy, kind, &result).await);
        }
        let previous = delegated.borrow().clone();
        let needs_webhook_again = previous.difference(&in_force).any(|id| set.policy(id).is_some());
        if previous != in_force {
            delegated.send_replace(in_force);
        }
        if needs_webhook_again {
            sleep(HANDOVER).await;
        }
        self.written.retain(|key, _| wanted.contains(key));
        succeeded(self.delete_unwanted(&wanted).await) && is_done
    }

    async fn delegate(&mut self, entry: &Entry) -> Result<(), Error> {
        let discovery = self.cluster.discovery();
        let translation = native::translate(&entry.policy, &entry.exceptions, &|pattern| discovery.types(pattern))?;
        self.write(translation.policy).await?;
        self.write(translation.binding).await
    }

    async fn write(&mut self, mut wanted: Value) -> Result<(), Error> {
        let key = (wanted.kind().to_owned(), wanted.name().to_owned());
        let (api, mirror) = self
            .stored
            .iter()
            .find(|(api, _)| api.kind == key.0)
            .ok_or(Error::Unavailable)?;
        wanted.set(&["apiVersion"], api.api_version());
        let cached = mirror.get("", &key.1).unwrap_or_default();
        if self
            .written
            .get(&key)
            .is_some_and(|(sent, stored)| *sent == wanted && stored["spec"] == cached["spec"])
        {
            return Ok(());
        }
        let stored = match self.client.get(api, "", &key.1).await? {
            None => self.client.create(api, &wanted).await?,
            Some(found) if !is_translation(&found) => return Err(Error::Taken(key.1)),
            Some(mut found) => {
                found.set(&["spec"], &wanted["spec"]);
                found.set(&["metadata", "ownerReferences"], &wanted["metadata"]["ownerReferences"]);
                self.client.replace(api, &found).await?
            }
        };
        self.written.insert(key, (wanted, stored));
        Ok(())
    }

    /// Deletes the translations that are no longer wanted.
    async fn delete_unwanted(&self, wanted: &BTreeSet<KindAndName>) -> Result<(), pintle_cluster::Error> {
        for (api, mirror) in &self.stored {
            for object in mirror.all().iter().filter(|object| is_translation(object)) {
                if !wanted.contains(&(api.kind.to_string(), object.name().to_owned())) {
                    self.client
                        .delete(api, "", object.name(), &Deletion::of(object))
                        .await?;
                }
            }
        }
        Ok(())
    }

    async fn report(
        &self,
        policy: &Policy,
        kind: &str,
        result: &Result<(), Error>,
    ) -> Result<(), pintle_cluster::Error> {
        let message = match result {
            Ok(()) | Err(Error::Untranslatable(TranslationError::NotEnabled)) => String::new(),
            Err(error) => format!("skip generating {kind}: {error}"),
        };
        let Some([generated_at, message_at]) = policy.id.kind.status_layout().admission_policy else {
            return Ok(());
        };
        let cached = self.cluster.policies().status(&policy.id);
        let generated = cached.at(generated_at).and_then(Value::as_bool).unwrap_or_default();
        if generated == result.is_ok() && cached.at(message_at).map_or("", Value::text) == message {
            return Ok(());
        }
        let update = |stored: &Value| {
            let mut status = stored.clone();
            status.set(generated_at, result.is_ok());
            status.set(message_at, message.as_str());
            status
        };
        status::write(&self.client, &policy.id.kind.into(), &policy.source, update).await
    }
}

fn is_translation(object: &Value) -> bool {
    let owners = object["metadata"]["ownerReferences"].items();
    object.labels()[MANAGED_BY] == "kyverno" && owners.iter().any(|owner| Kind::of(owner).is_some())
}

fn succeeded(result: Result<(), pintle_cluster::Error>) -> bool {
    result
        .inspect_err(|error| tracing::warn!(%error, "cannot keep a generated admission policy; trying again"))
        .is_ok()
}
