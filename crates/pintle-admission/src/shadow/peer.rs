//! Calls Kyverno's webhooks as the API server does.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use pintle_value::{Str, Value, json};
use reqwest::Certificate;

use crate::callers::{plain_path, url};
use crate::configurations::resource_configuration;
use crate::route::WebhookType;
use crate::webhooks::WebhookMirror;

/// How long each engine has for its verdict.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("Kyverno has no webhook with this path")]
    Path,
    #[error("cannot ask Kyverno: {0}")]
    Call(#[from] reqwest::Error),
}

pub(super) struct Peer {
    mirror: WebhookMirror,
    /// With the bundle of certificates that it trusts.
    client: Mutex<Option<(Str, reqwest::Client)>>,
}

impl Peer {
    pub(super) fn new(mirror: WebhookMirror) -> Self {
        Self {
            mirror,
            client: Mutex::default(),
        }
    }

    /// The AdmissionReview with which the webhook at `wanted` answers.
    pub(super) async fn ask(&self, webhook_type: WebhookType, wanted: &str, request: Value) -> Result<Bytes, Error> {
        let stored = self.mirror.get(webhook_type, &resource_configuration(webhook_type));
        let configuration = stored.unwrap_or_default();
        let webhook = configuration["webhooks"]
            .items()
            .iter()
            .find(|it| plain_path(it) == wanted)
            .ok_or(Error::Path)?;
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let call = self
            .client(webhook["clientConfig"]["caBundle"].text())?
            .post(url(webhook));
        let call = call.header("content-type", "application/json").body(review.to_string());
        let answer = async { call.send().await?.error_for_status()?.bytes().await };
        // Beside another Pintle, the URL has a token.
        Ok(answer.await.map_err(reqwest::Error::without_url)?)
    }

    fn client(&self, bundle: &str) -> Result<reqwest::Client, Error> {
        let mut cached = self.client.lock();
        if let Some((_, client)) = cached.as_ref().filter(|(trusted, _)| trusted == bundle) {
            return Ok(client.clone());
        }
        let roots = Certificate::from_pem_bundle(&BASE64_STANDARD.decode(bundle).unwrap_or_default())?;
        let builder = reqwest::Client::builder()
            .tls_certs_only(roots)
            .redirect(reqwest::redirect::Policy::none());
        let client = builder.no_proxy().timeout(TIMEOUT).build()?;
        Ok(cached.insert((bundle.into(), client)).1.clone())
    }
}
