//! Calls Kyverno's webhooks as the API server does.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use pintle_cluster::{Client, Mirror, Query};
use pintle_value::{Str, Value, json};
use reqwest::{Certificate, Url};

use super::{Error, TIMEOUT};
use crate::callers::Token;
use crate::route::Stage;
use crate::webhooks::{api, resource_configuration};

pub(super) struct Peer {
    configurations: BTreeMap<Stage, Mirror>,
    /// With the bundle of certificates that it trusts.
    client: Mutex<Option<(Str, reqwest::Client)>>,
}

impl Peer {
    pub(super) fn start(client: &Client) -> Self {
        let mirror = |stage| Mirror::start(client, &api(stage), "", Query::named(&resource_configuration(stage)));
        Self {
            configurations: Stage::ALL.map(|stage| (stage, mirror(stage))).into(),
            client: Mutex::default(),
        }
    }

    /// The AdmissionReview with which the webhook at `wanted` answers.
    pub(super) async fn ask(&self, stage: Stage, wanted: &str, request: Value) -> Result<Bytes, Error> {
        let stored = self
            .configurations
            .get(&stage)
            .and_then(|stored| stored.get("", &resource_configuration(stage)));
        let configuration = stored.unwrap_or_default();
        let webhook = configuration["webhooks"]
            .items()
            .iter()
            .find(|it| path(it) == wanted)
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
        let mut kept = self.client.lock();
        if let Some((_, client)) = kept.as_ref().filter(|(trusted, _)| trusted == bundle) {
            return Ok(client.clone());
        }
        let roots = Certificate::from_pem_bundle(&BASE64_STANDARD.decode(bundle).unwrap_or_default())?;
        let builder = reqwest::Client::builder()
            .tls_certs_only(roots)
            .redirect(reqwest::redirect::Policy::none());
        let client = builder.no_proxy().timeout(TIMEOUT).build()?;
        Ok(kept.insert((bundle.into(), client)).1.clone())
    }
}

fn url(webhook: &Value) -> String {
    let (client, service) = (&webhook["clientConfig"], &webhook["clientConfig"]["service"]);
    let [name, namespace, path] = ["name", "namespace", "path"].map(|field| service[field].text());
    let port = service["port"].as_i64().unwrap_or(443);
    client["url"]
        .as_str()
        .map_or_else(|| format!("https://{name}.{namespace}.svc:{port}{path}"), str::to_owned)
}

/// Without any token.
pub(super) fn path(webhook: &Value) -> String {
    Url::parse(&url(webhook))
        .map(|url| Token::put(None, url.path()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_called_by_the_name_in_its_certificate() {
        let service = json!({"name": "kyverno-svc", "namespace": "policy", "path": "/vpol/a/b", "port": 8443});
        let webhook = json!({"clientConfig": {"service": service}});
        assert_eq!(url(&webhook), "https://kyverno-svc.policy.svc:8443/vpol/a/b");
        assert_eq!(path(&webhook), "/vpol/a/b");
    }
}
