//! Reads where a stored webhook's `clientConfig` leads.

use pintle_value::Value;
use reqwest::Url;

use super::token::Token;
use crate::options::Options;

/// The path of a stored webhook, if it leads to one of these Services of ours.
pub(crate) fn path_to<'a>(webhook: &'a Value, options: &Options, services: &[String]) -> Option<&'a str> {
    let client = &webhook["clientConfig"];
    let namespace = options.namespace.as_str();
    let is_ours = |service: &str| services.iter().any(|ours| ours == service);
    let Some(url) = client["url"].as_str() else {
        let service = &client["service"];
        if service["namespace"] != namespace || !is_ours(service["name"].text()) {
            return None;
        }
        return service["path"].as_str();
    };
    let url = url.strip_prefix("https://")?;
    let (authority, path) = url.split_at(url.find('/')?);
    let mut labels = authority.split(['.', ':']);
    let names_service = labels.next().is_some_and(is_ours) && labels.next() == Some(namespace);
    (names_service || options.address.as_deref() == Some(authority)).then_some(path)
}

/// The URL that the API server calls for a stored webhook.
pub(crate) fn url(webhook: &Value) -> String {
    let client = &webhook["clientConfig"];
    let service = &webhook["clientConfig"]["service"];
    let [name, namespace, path] = ["name", "namespace", "path"].map(|field| service[field].text());
    let port = service["port"].as_i64().unwrap_or(443);
    client["url"]
        .as_str()
        .map_or_else(|| format!("https://{name}.{namespace}.svc:{port}{path}"), str::to_owned)
}

/// The path of a stored webhook, wherever it leads, without any token.
pub(crate) fn plain_path(webhook: &Value) -> String {
    Url::parse(&url(webhook))
        .map(|url| Token::put(None, url.path()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn only_webhooks_that_lead_here_count() {
        let options = Options {
            address: Some("10.0.0.1:9443".into()),
            ..Options::example()
        };
        let service = |namespace, name| json!({"service": {"namespace": namespace, "name": name, "path": "/a"}});
        for (client, leads_here) in [
            (service("kyverno", "svc"), true),
            (service("other", "svc"), false),
            (service("kyverno", "other"), false),
            (json!({"url": "https://10.0.0.1:9443/a"}), true),
            (json!({"url": "https://svc.kyverno.svc:443/a"}), true),
            (json!({"url": "https://10.0.0.1:94430/a"}), false),
        ] {
            let webhook = json!({ "clientConfig": client });
            assert_eq!(
                path_to(&webhook, &options, &["svc".into()]),
                leads_here.then_some("/a"),
                "{webhook}"
            );
        }
    }

    #[test]
    fn a_service_is_called_by_the_name_in_its_certificate() {
        let service = json!({"name": "kyverno-svc", "namespace": "policy", "path": "/vpol/a/b", "port": 8443});
        let webhook = json!({"clientConfig": {"service": service}});
        assert_eq!(url(&webhook), "https://kyverno-svc.policy.svc:8443/vpol/a/b");
        assert_eq!(plain_path(&webhook), "/vpol/a/b");
    }
}
