//! Where a policy's call may go.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Loopback, link-local and the clouds' metadata services.
pub const DEFAULT_BLOCKLIST: &str = "127.0.0.0/8,::1/128,0.0.0.0/8,::/128,169.254.0.0/16,fe80::/10,fd00:ec2::254,\
    100.100.100.200,metadata.google.internal,metadata.internal";

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("{0:?} in the HTTP blocklist is not a network, an address or a host name")]
    Blocklist(String),
    #[error("{0:?} in the HTTP allowlist is not a URL such as https://api.example.com/v1/")]
    Allowlist(String),
}

/// Why a call was not made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the scheme {0:?} is not http or https")]
    Scheme(String),
    #[error("{0} is blocked by --httpBlocklist")]
    Blocked(String),
    #[error("{0} is not permitted by --httpAllowlist")]
    NotAllowed(String),
}

/// The block and allow lists. A call must pass both.
#[derive(Debug, Default)]
pub struct Guard {
    networks: Vec<IpNet>,
    hosts: Vec<String>,
    prefixes: Vec<Url>,
}

impl Guard {
    /// Reads two comma-separated lists: networks, addresses and host names to block, and URL prefixes to allow. An
    /// empty allowlist allows whatever is not blocked.
    pub fn new(blocklist: &str, allowlist: &str) -> Result<Self, ListError> {
        let mut guard = Self::default();
        for entry in entries(blocklist) {
            match (
                entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)),
                Host::parse(entry),
            ) {
                (Ok(network), _) => guard.networks.push(network),
                (_, Ok(Host::Domain(host))) => guard.hosts.push(host.trim_end_matches('.').to_owned()),
                _ => return Err(ListError::Blocklist(entry.into())),
            }
        }
        for entry in entries(allowlist) {
            let prefix = Url::parse(entry).ok().filter(Url::has_host);
            guard
                .prefixes
                .push(prefix.ok_or_else(|| ListError::Allowlist(entry.into()))?);
        }
        Ok(guard)
    }

    /// Checks what the URL itself shows. The addresses of a host name are checked by the [`Resolver`].
    pub(super) fn check(&self, url: &Url) -> Result<(), Refusal> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Refusal::Scheme(url.scheme().into()));
        }
        if !self.prefixes.is_empty() && !self.prefixes.iter().any(|prefix| starts_with(url, prefix)) {
            return Err(Refusal::NotAllowed(format!(
                "{}{}",
                url.origin().ascii_serialization(),
                url.path()
            )));
        }
        self.check_host(url)
    }

    /// Whether the blocklist names the URL's host, or holds the address that it spells out.
    pub fn blocks_host(&self, url: &Url) -> bool {
        self.check_host(url).is_err()
    }

    pub fn blocks_address(&self, address: IpAddr) -> bool {
        self.check_address(address).is_err()
    }

    fn check_host(&self, url: &Url) -> Result<(), Refusal> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.check_address(address.into()),
            Some(Host::Ipv6(address)) => self.check_address(address.into()),
            Some(Host::Domain(host)) if self.hosts.iter().any(|it| it == host.trim_end_matches('.')) => {
                Err(Refusal::Blocked(host.into()))
            }
            _ => Ok(()),
        }
    }

    fn check_address(&self, address: IpAddr) -> Result<(), Refusal> {
        let blocked = self
            .networks
            .iter()
            .any(|it| it.contains(&address) || it.contains(&address.to_canonical()));
        if blocked {
            Err(Refusal::Blocked(address.to_string()))
        } else {
            Ok(())
        }
    }
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Compares whole path segments, so that `/v1` does not allow `/v1-admin`.
fn starts_with(url: &Url, prefix: &Url) -> bool {
    let rest = url.path().strip_prefix(prefix.path().trim_end_matches('/'));
    url.origin() == prefix.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Checks the very addresses that the client then connects to, so a name cannot change its meaning in between.
pub(super) struct Resolver(pub(super) Arc<Guard>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.0.clone();
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            addresses
                .iter()
                .try_for_each(|address| guard.check_address(address.ip()))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(guard: &Guard, url: &str) -> bool {
        guard.check(&url.parse().unwrap()).is_ok()
    }

    #[test]
    fn the_default_list_blocks_every_spelling_of_an_address() {
        let guard = Guard::new(DEFAULT_BLOCKLIST, "").unwrap();
        let blocked = [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "169.254.1.1",
        ];
        for host in blocked.into_iter().chain(["Metadata.Internal."]) {
            assert!(!allows(&guard, &format!("http://{host}/")), "{host}");
        }
        assert!(allows(&guard, "http://10.96.0.7/") && allows(&guard, "https://service.shop.svc/"));
        assert!(!allows(&guard, "file:///etc/hostname"));
    }

    #[test]
    fn a_prefix_allows_only_its_origin_and_whole_segments() {
        let guard = Guard::new("", "https://api.example.com/v1, http://any.example.com").unwrap();
        assert!(
            allows(&guard, "https://api.example.com:443/v1/users?all") && allows(&guard, "http://any.example.com/x")
        );
        for rest in [
            "/v1-admin",
            "/v1/../admin",
            ":8443/v1",
            ".example.org/v1",
            "@example.org/v1",
        ] {
            assert!(!allows(&guard, &format!("https://api.example.com{rest}")), "{rest}");
        }
    }

    #[test]
    fn a_malformed_entry_is_named() {
        let message = |block, allow| Guard::new(block, allow).unwrap_err().to_string();
        assert!(message("10.0.0.0/33", "").starts_with("\"10.0.0.0/33\" in the HTTP blocklist"));
        assert!(message("", "example.com").starts_with("\"example.com\" in the HTTP allowlist"));
    }
}
