//! Applies the webhooks' exclusions to triggers that did not come through a webhook.

use pintle_cluster::types;
use pintle_policy::matcher::{ApiType, Selector};
use pintle_value::Value;

use crate::api::Api;
use crate::{Error, Id};

/// Whether `resourceFilters` or the selectors in `webhooks` leave a trigger out. Without the `object`, only its name
/// and its namespace can.
pub(crate) async fn is_excluded(api: &Api, served: &ApiType, id: &Id, object: Option<&Value>) -> Result<bool, Error> {
    let config = api.cluster.config();
    let selector = |key: &str| Selector::parse(&config.webhook_selectors[key]).unwrap_or_default();
    let namespaces = selector("namespaceSelector");
    let objects = selector("objectSelector");
    if config.filters(served, &id.namespace, &id.name) || object.is_some_and(|it| !objects.matches(it.labels())) {
        return Ok(true);
    }
    let namespace = if served.is_namespace() {
        object.cloned()
    } else if id.namespace.is_empty() || namespaces.is_empty() {
        None
    } else if let Some(cached) = api.cluster.namespaces().get("", &id.namespace) {
        Some(cached.unpack())
    } else {
        api.get(&Id::new("v1", &types::namespaces().kind, "", &id.namespace))
            .await?
    };
    Ok(namespace.is_some_and(|namespace| !namespaces.matches(namespace.labels())))
}
