//! Telling the API server from other callers.
//!
//! Most clusters cannot give the API server a client certificate, so each webhook's path begins with a [`Token`] that
//! only those who may read webhook configurations learn.
//!
//! 1. The leader writes the token into the configurations, and replaces it now and then ([`Issuer`]). While a Pod that
//!    would not understand it is behind the Service, as during an upgrade or a rollback, it writes plain paths.
//! 2. Every replica answers exactly what the stored configurations tell the API server to call ([`Gate`]), whoever
//!    wrote them. So replicas and leaders of any version can overlap, and need not agree on anything else.
//!
//! This assumes that an API server follows a change to a configuration within [`gate::GRACE`].

mod gate;
mod issuer;
mod token;

pub(crate) use gate::Gate;
pub(crate) use issuer::Issuer;
use pintle_value::Value;
pub(crate) use token::Token;

use crate::Options;

/// The path of a stored webhook, if it leads to one of these Services of ours.
pub(crate) fn path_to<'a>(webhook: &'a Value, options: &Options, services: &[String]) -> Option<&'a str> {
    let (client, namespace) = (&webhook["clientConfig"], options.namespace.as_str());
    let is_ours = |service: &str| services.iter().any(|ours| ours == service);
    let Some(url) = client["url"].as_str() else {
        let service = &client["service"];
        return service["path"]
            .as_str()
            .filter(|_| service["namespace"] == namespace && is_ours(service["name"].text()));
    };
    let url = url.strip_prefix("https://")?;
    let (authority, path) = url.split_at(url.find('/')?);
    let mut labels = authority.split(['.', ':']);
    let names_service = labels.next().is_some_and(is_ours) && labels.next() == Some(namespace);
    (names_service || options.address.as_deref() == Some(authority)).then_some(path)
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
}
