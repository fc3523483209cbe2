//! The webhook with which Kyverno 1.19.2 and later keep users from changing the labels of generated objects.
//!
//! Pintle does not register it, since it believes a signed origin and not labels, and a restore from a backup must be
//! able to write them. But the webhook fails closed, and stays in Kyverno's configuration until the leader rewrites
//! that, or for good under `--autoUpdateWebhooks=false`. So every replica admits whatever is sent to it.

use std::sync::{Arc, OnceLock};

use pintle_cluster::Client;
use pintle_engine::Request;

use crate::callers::{Token, path_to};
use crate::configurations;
use crate::options::Options;
use crate::route::WebhookType;

const WEBHOOK: &str = "protect-generation-labels.kyverno.svc";
const SELECTED_LABEL: &str = "generate.kyverno.io/policy-name";

/// Knows the webhook by its name in the stored configuration.
pub(super) struct LabelProtection {
    client: Client,
    options: Arc<Options>,
    services: Vec<String>,
    path: OnceLock<String>,
}

impl LabelProtection {
    /// Looks for the webhook at once, since calls can still arrive after it has been removed.
    pub(super) fn start(client: &Client, options: Arc<Options>, services: Vec<String>) -> Arc<Self> {
        let protection = Arc::new(Self {
            client: client.clone(),
            options,
            services,
            path: OnceLock::new(),
        });
        let finder = Arc::clone(&protection);
        tokio::spawn(async move { finder.find().await });
        protection
    }

    /// Whether a call to a path that is not one of ours is for this webhook.
    pub(super) async fn is_called(&self, path: &str, request: &Request) -> bool {
        let is_selected = [request.object(), request.old_object()]
            .iter()
            .any(|it| it.labels().get(SELECTED_LABEL).is_some());
        if is_selected && self.path.get().is_none() {
            self.find().await;
        }
        self.path.get().is_some_and(|known| known == path)
    }

    async fn find(&self) {
        let name = configurations::resource_configuration(WebhookType::Validate);
        let configuration = match self
            .client
            .get(&configurations::api(WebhookType::Validate), "", &name)
            .await
        {
            Ok(found) => found.unwrap_or_default(),
            Err(error) => return tracing::debug!(%error, "cannot look for the webhook {WEBHOOK}"),
        };
        let webhook = configuration["webhooks"]
            .items()
            .iter()
            .find(|webhook| webhook["name"] == WEBHOOK);
        if let Some(path) = webhook.and_then(|webhook| path_to(webhook, &self.options, &self.services)) {
            self.path.get_or_init(|| Token::split(path).1.to_owned());
        }
    }
}
