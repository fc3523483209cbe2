//! Which types the cluster serves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Gvk, Str, Value};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::watch::Event;
use crate::{Client, Error, Query, WorldFactory, types};

/// Aggregated APIs come and go without a CRD changing.
const REFRESH_PERIOD: Duration = Duration::from_secs(30);
/// Discovery lags a CRD by a moment, so a change is followed by a second refresh.
const SECOND_REFRESH_DELAY: Duration = Duration::from_secs(1);
/// Spaces refreshes out when many CRDs change, or many look-ups miss.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// One resource or subresource, in one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiResource {
    pub api: ApiType,
    /// The kind of what is sent and received, such as `Scale` for `deployments/scale`.
    pub body: Gvk,
    verbs: Arc<[Str]>,
}

impl ApiResource {
    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|supported| supported == verb)
    }
}

/// The served types as last seen: the core group first, and each group's versions in order of preference.
#[derive(Clone)]
pub struct Discovery {
    client: Client,
    served: watch::Sender<Arc<[ApiResource]>>,
    /// When the last refresh began. Held during one.
    refreshed: Arc<Mutex<Option<Instant>>>,
    /// The schemas that have been asked for since a CRD last changed.
    schemas: Arc<parking_lot::Mutex<HashMap<ApiType, Option<Value>>>>,
    /// In a rehearsal, these are asked about an unknown type in place of the server.
    pub(crate) world_factory: Option<Arc<dyn WorldFactory>>,
}

impl Discovery {
    /// Knows nothing until it is refreshed.
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.unthrottled(),
            served: watch::Sender::default(),
            refreshed: Arc::default(),
            schemas: Arc::default(),
            world_factory: None,
        }
    }

    pub(crate) fn with_world_factory(&self, world_factory: Arc<dyn WorldFactory>) -> Self {
        Self {
            world_factory: Some(world_factory),
            ..self.clone()
        }
    }

    pub fn served(&self) -> Arc<[ApiResource]> {
        Arc::clone(&self.served.borrow())
    }

    /// Tells when the served types have changed.
    pub fn subscribe(&self) -> watch::Receiver<Arc<[ApiResource]>> {
        self.served.subscribe()
    }

    /// The types that match, each in the most preferred version that does.
    pub fn matching(&self, pattern: &TypePattern) -> Vec<ApiResource> {
        let served = self.served();
        let mut seen = HashSet::new();
        let matching = served.iter().filter(|served| pattern.matches(&served.api));
        matching
            .filter(|ApiResource { api, .. }| seen.insert((&api.group, &api.plural, &api.subresource)))
            .cloned()
            .collect()
    }

    /// As [`Discovery::matching`], without the details.
    pub fn types(&self, pattern: &TypePattern) -> Vec<ApiType> {
        self.matching(pattern).into_iter().map(|served| served.api).collect()
    }

    /// As [`Discovery::types`], but asks the server before it answers that there are none.
    pub async fn resolve(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        let known = self.types(pattern);
        if !known.is_empty() {
            return Ok(known);
        }
        if let Some(world_factory) = &self.world_factory {
            return Ok(world_factory.world().types(pattern)?);
        }
        self.refresh().await?;
        Ok(self.types(pattern))
    }

    /// The `openAPIV3Schema` of a custom resource; `None` for any other type.
    pub async fn schema(&self, api: &ApiType) -> Result<Option<Value>, Error> {
        if let Some(known) = self.schemas.lock().get(api) {
            return Ok(known.clone());
        }
        let name = format!("{}.{}", api.plural, api.group);
        let definition = self
            .client
            .get(&types::definitions(), "", &name)
            .await?
            .unwrap_or_default();
        let version = definition["spec"]["versions"]
            .items()
            .iter()
            .find(|version| version["name"] == api.version.as_str());
        let schema = version
            .and_then(|version| version.at(&["schema", "openAPIV3Schema"]))
            .cloned();
        self.schemas.lock().insert(api.clone(), schema.clone());
        Ok(schema)
    }

    /// Returns once the types have been read since the call began. Callers that overlap share one reading.
    pub async fn refresh(&self) -> Result<(), Error> {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.lock().await;
        match *refreshed {
            Some(began) if began > asked => return Ok(()),
            Some(began) => tokio::time::sleep_until(began + MIN_INTERVAL).await,
            None => {}
        }
        let began = Instant::now();
        let before = self.served();
        let mut served = Vec::new();
        for root in ["/api", "/apis"] {
            read(&self.client.discover(root).await?, &before, &mut served)?;
        }
        if *before != *served {
            self.served.send_replace(served.into());
        }
        *refreshed = Some(began);
        Ok(())
    }

    /// Refreshes whenever a CRD changes, and now and then. Never returns.
    pub(crate) async fn follow(self) {
        let definitions = crate::watch::watch(&self.client, &types::definitions(), "", Query::default().metadata());
        let is_change = |event: &Event| !matches!(event, Event::Current(_) | Event::Lagging);
        let mut changes = definitions
            .filter(|event| std::future::ready(is_change(event)))
            .ready_chunks(1024);
        let mut wait = Duration::ZERO;
        loop {
            let changed = tokio::time::timeout(wait, changes.next()).await.is_ok();
            if changed {
                self.schemas.lock().clear();
            }
            let refreshed = self
                .refresh()
                .await
                .inspect_err(|error| tracing::warn!(%error, "cannot discover the API"));
            wait = if changed || refreshed.is_err() {
                SECOND_REFRESH_DELAY
            } else {
                REFRESH_PERIOD
            };
        }
    }
}

/// A version whose server is down keeps the types that it had, so that the webhooks for them stay.
fn read(document: &Value, before: &[ApiResource], served: &mut Vec<ApiResource>) -> Result<(), Error> {
    if document.kind() != "APIGroupDiscoveryList" {
        return Err(Error::Decode(
            "it has no aggregated discovery, which Kubernetes has had since 1.27".into(),
        ));
    }
    let mut verb_lists: HashSet<Arc<[Str]>> = HashSet::new();
    for group in document["items"].items() {
        for version in group["versions"].items() {
            let group = Str::from(group.name());
            let name = Str::from(version["version"].text());
            if version["freshness"] == "Stale" {
                served.extend(
                    before
                        .iter()
                        .filter(|old| old.api.group == group && old.api.version == name)
                        .cloned(),
                );
                continue;
            }
            for resource in version["resources"].items() {
                let api = ApiType {
                    group: group.clone(),
                    version: name.clone(),
                    kind: resource["responseKind"]["kind"].text().into(),
                    plural: resource["resource"].text().into(),
                    subresource: Str::default(),
                    namespaced: resource["scope"] == "Namespaced",
                };
                for entry in std::iter::once(resource).chain(resource["subresources"].items()) {
                    let verbs: Arc<[Str]> = entry["verbs"].items().iter().map(|verb| verb.text().into()).collect();
                    let verbs = verb_lists.take(&verbs).unwrap_or(verbs);
                    verb_lists.insert(Arc::clone(&verbs));
                    let body = body(&entry["responseKind"], &api);
                    served.push(ApiResource {
                        api: api.with_subresource(entry["subresource"].text()),
                        body,
                        verbs,
                    });
                }
            }
        }
    }
    Ok(())
}

/// The group and version are left out when they are the resource's own.
fn body(kind: &Value, api: &ApiType) -> Gvk {
    let [group, version, kind] = ["group", "version", "kind"].map(|key| Str::from(kind[key].text()));
    if version.is_empty() {
        Gvk { kind, ..api.gvk() }
    } else {
        Gvk { group, version, kind }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    fn document(version: &Value) -> Value {
        json!({"kind": "APIGroupDiscoveryList", "items": [{"metadata": {"name": "shop.example"}, "versions": [version]}]})
    }

    #[test]
    fn an_api_that_is_down_keeps_its_types() {
        let scale =
            json!({"subresource": "scale", "responseKind": {"group": "autoscaling", "version": "v1", "kind": "Scale"}});
        let up = json!({"version": "v2", "resources": [
            {"resource": "carts", "responseKind": {"kind": "Cart"}, "verbs": ["list"], "subresources": [scale]},
        ]});
        let mut before = Vec::new();
        let mut after = Vec::new();
        read(&document(&up), &[], &mut before).unwrap();
        read(
            &document(&json!({"version": "v2", "freshness": "Stale"})),
            &before,
            &mut after,
        )
        .unwrap();
        let types: Vec<_> = after
            .iter()
            .map(|it| format!("{} {} {}", it.api, it.body, it.supports("list")))
            .collect();
        assert_eq!(
            types,
            [
                "shop.example/v2/Cart shop.example/v2/Cart true",
                "shop.example/v2/Cart/scale autoscaling/v1/Scale false"
            ]
        );
    }
}
