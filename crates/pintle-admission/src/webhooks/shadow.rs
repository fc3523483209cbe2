//! The webhook configurations of shadow mode, which are copies of Kyverno's that can refuse nothing.

use pintle_value::{Value, json};

use crate::callers::plain_path;
use crate::configurations::{MANAGED_BY, Owner, shadow_configuration};
use crate::route::WebhookType;

/// The longest that the API server waits for a shadow that is down or stuck.
const WEBHOOK_TIMEOUT_SECONDS: i64 = 1;

/// Our copy of one of Kyverno's resource configurations, which may be null. Its webhooks lead to `client(path)`.
pub(super) fn configuration(webhook_type: WebhookType, original: &Value, client: impl Fn(&str) -> Value) -> Value {
    let webhooks = original["webhooks"].items().iter().map(|original| {
        let mut webhook = original.clone();
        webhook.set(&["name"], format!("shadow.{}", original["name"].text()));
        webhook.set(&["clientConfig"], client(&plain_path(original)));
        webhook.set(&["failurePolicy"], "Ignore");
        webhook.set(&["timeoutSeconds"], WEBHOOK_TIMEOUT_SECONDS);
        if webhook_type == WebhookType::Mutate {
            webhook.set(&["reinvocationPolicy"], "Never");
        }
        webhook
    });
    let metadata = json!({"name": shadow_configuration(webhook_type)});
    let mut copy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": webhook_type.configuration_kind(), "metadata": metadata});
    copy.set(&["metadata", "labels", MANAGED_BY], Owner::Shadow.label());
    copy.set(&["webhooks"], Value::array(webhooks));
    copy
}
