//! Which proxy leads to the API server. The rules are kubectl's.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// An HTTP, HTTPS or SOCKS 5 proxy.
pub(super) struct Proxy(pub(super) Intercept);

impl Proxy {
    /// `named` is the kubeconfig's `proxy-url`, which always applies. The environment's does not apply to this machine,
    /// or to what `NO_PROXY` names.
    pub(super) fn choose(
        server: &Uri,
        named: Option<String>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let variable = |name: &str| {
            [name, &name.to_lowercase()]
                .into_iter()
                .filter_map(&environment)
                .find(|value| !value.is_empty())
        };
        let is_plain = server.scheme_str() == Some("http");
        let (source, url) = match named {
            Some(url) => ("the kubeconfig's proxy-url", url),
            None if is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => return Ok(None),
            None => {
                let name = if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" };
                let Some(url) = variable(name) else { return Ok(None) };
                (name, url)
            }
        };
        match Matcher::builder().all(url).build().intercept(server) {
            Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("socks4" | "socks4a")) => Ok(Some(Self(proxy))),
            // The URL is not quoted, since it may hold a password.
            _ => Err(format!("{source} is not an http, https or socks5 URL")),
        }
    }
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return true;
    }
    let default_port = if server.scheme_str() == Some("http") { 80 } else { 443 };
    let port = format!(":{}", server.port_u16().unwrap_or(default_port));
    // The matcher knows no ports and no `*.`, and applies `*` to names alone.
    let entries = no_proxy.split(',').map(str::trim).map(|entry| match entry {
        "*" => host,
        _ => entry
            .strip_suffix(&port)
            .unwrap_or(entry)
            .trim_start_matches('*')
            .trim_matches(['[', ']']),
    });
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(entries.collect::<Vec<_>>().join(","))
        .build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, named: Option<&str>, no_proxy: &str) -> Result<String, String> {
        let environment = |name: &str| match name {
            "https_proxy" => Some("user:secret@proxy.example:3128".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        };
        let proxy = Proxy::choose(&server.parse().unwrap(), named.map(Into::into), environment)?;
        Ok(proxy.map(|proxy| proxy.0.uri().to_string()).unwrap_or_default())
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, is_proxied) in [
            ("https://api.corp.example", "", true),
            ("https://api.corp.example", "other.example, corp.example", false),
            ("https://api.corp.example", "*.corp.example", false),
            ("https://api.corp.example:6443", "api.corp.example:6443", false),
            ("https://api.corp.example:6443", "api.corp.example:443", true),
            ("https://192.0.2.7:6443", "192.0.2.0/24", false),
            ("https://192.0.2.7:6443", "*", false),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false),
            ("https://127.0.0.1:6443", "", false),
            ("http://api.corp.example", "", false),
        ] {
            let expected = if is_proxied { "http://proxy.example:3128/" } else { "" };
            assert_eq!(
                chosen(server, None, no_proxy).unwrap(),
                expected,
                "{server} with {no_proxy}"
            );
        }
    }

    #[test]
    fn the_kubeconfigs_own_proxy_always_applies() {
        let with = |url| chosen("https://127.0.0.1:6443", Some(url), "*");
        assert_eq!(with("socks5://localhost:1080").unwrap(), "socks5://localhost:1080/");
        assert_eq!(
            with("ftp://a:b@c").unwrap_err(),
            "the kubeconfig's proxy-url is not an http, https or socks5 URL"
        );
    }
}
