//! Asking whether another role, or a policy's author, may do what the policy calls for.

use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use pintle_cluster::{Client, Error, types};
use pintle_policy::ControllerCall;
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};
use serde::Serialize;

const REVIEWS_AT_ONCE: usize = 8;

/// One permission, as a SubjectAccessReview asks for it. An empty namespace or name stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ResourceAttributes {
    pub group: Str,
    pub version: Str,
    pub resource: Str,
    subresource: Str,
    pub namespace: Str,
    pub name: Str,
    pub verb: &'static str,
}

impl ResourceAttributes {
    pub fn new(verb: &'static str, api: &ApiType, namespace: &str, name: &str) -> Self {
        let ApiType {
            group,
            version,
            plural: resource,
            subresource,
            ..
        } = api.clone();
        Self {
            group,
            version,
            resource,
            subresource,
            namespace: namespace.into(),
            name: name.into(),
            verb,
        }
    }

    /// The resource as a role's rule names it.
    pub fn qualified_resource(&self) -> String {
        let separator = if self.subresource.is_empty() { "" } else { "/" };
        format!("{}{separator}{}", self.resource, self.subresource)
    }
}

impl From<&ControllerCall> for ResourceAttributes {
    fn from(call: &ControllerCall) -> Self {
        Self::new(call.verb, &call.api, &call.namespace, &call.name)
    }
}

/// In Kyverno's wording, which ends with the authorizer's reason: RBAC gives none.
impl fmt::Display for ResourceAttributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}/{}, Resource={}: ",
            self.verb, self.group, self.version, self.resource
        )
    }
}

/// Those of the permissions that `user` does not have, in order.
pub async fn missing(
    client: &Client,
    user: &str,
    required: Vec<ResourceAttributes>,
) -> Result<Vec<ResourceAttributes>, Error> {
    let mut groups = vec!["system:authenticated".to_owned()];
    if let Some((namespace, _)) = user
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'))
    {
        groups.extend([
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ]);
    }
    missing_for(client, &json!({ "username": user, "groups": groups }), required).await
}

/// The same for Kubernetes' `UserInfo`.
pub(crate) async fn missing_for(
    client: &Client,
    user: &Value,
    required: Vec<ResourceAttributes>,
) -> Result<Vec<ResourceAttributes>, Error> {
    let api = &types::access_reviews();
    let reviews = stream::iter(required).map(|attributes| async move {
        let review = json!({ "spec": {
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "resourceAttributes": attributes,
        } });
        let is_allowed = client.create(api, &review).await?["status"]["allowed"] == Value::Bool(true);
        Ok(if is_allowed { None } else { Some(attributes) })
    });
    reviews
        .buffered(REVIEWS_AT_ONCE)
        .try_filter_map(|attributes| std::future::ready(Ok(attributes)))
        .try_collect()
        .await
}
