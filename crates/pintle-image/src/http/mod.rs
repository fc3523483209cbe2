//! HTTP clients, and the addresses that they refuse.

mod answer;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use answer::{Answer, retrying};
use pintle_tls::Roots;
use pintle_value::{Value, json};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder, RequestBuilder, redirect};
use url::{Host, Url};

use crate::{Error, Result};

/// The most bytes in a manifest, or in any other answer but a blob.
pub(crate) const MAX_DOCUMENT: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// Hosts and addresses that are not to be called.
pub trait Blocklist: Send + Sync + std::fmt::Debug {
    /// Judges the host as the URL spells it, whether a name or an address.
    fn blocks_host(&self, url: &Url) -> bool;

    fn blocks_address(&self, address: IpAddr) -> bool;
}

/// For hosts that an image, a registry or a policy names. Checks each URL, redirect and address.
pub(crate) struct Guarded {
    guard: Guard,
    client: OnceLock<Result<Client>>,
}

impl Guarded {
    /// The client, unless the URL is refused.
    pub(crate) fn to(&self, url: &Url) -> Result<&Client> {
        self.guard.check(url)?;
        get_or_build(&self.client, |builder| {
            let guard = self.guard.clone();
            let redirects = redirect::Policy::custom(move |attempt| match guard.check(attempt.url()) {
                Ok(()) if attempt.previous().len() > MAX_REDIRECTS => attempt.error("too many redirects"),
                Ok(()) => attempt.follow(),
                Err(error) => attempt.error(error),
            });
            builder.redirect(redirects).dns_resolver(Arc::new(self.guard.clone()))
        })
    }
}

/// Each client is made when it is first needed, since that reads the system's certificates.
pub(crate) struct Clients {
    guarded: Guarded,
    confined: Guarded,
    plain: OnceLock<Result<Client>>,
    local: OnceLock<Result<Client>>,
}

impl Clients {
    pub(crate) fn new(blocklist: Option<Arc<dyn Blocklist>>) -> Self {
        let [guarded, confined] = [None, blocklist].map(|it| Guarded {
            guard: Guard(it),
            client: OnceLock::new(),
        });
        Self {
            guarded,
            confined,
            plain: OnceLock::new(),
            local: OnceLock::new(),
        }
    }

    /// With `confined`, for a namespaced policy, the blocklist applies too.
    pub(crate) fn guarded(&self, confined: bool) -> &Guarded {
        if confined { &self.confined } else { &self.guarded }
    }

    /// For the services that the installation's environment names.
    pub(crate) fn plain(&self) -> Result<&Client> {
        get_or_build(&self.plain, |builder| builder.redirect(redirect::Policy::none()))
    }

    /// For a node's own services, which no proxy can reach, and which are not there at all on other machines.
    pub(crate) fn local(&self) -> Result<&Client> {
        get_or_build(&self.local, |builder| {
            builder.no_proxy().connect_timeout(Duration::from_secs(1))
        })
    }
}

fn get_or_build(
    slot: &OnceLock<Result<Client>>,
    finish: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<&Client> {
    slot.get_or_init(|| build(pintle_tls::system_client().map(finish)))
        .as_ref()
        .map_err(Error::clone)
}

/// As [`Clients::plain`], for a service with authorities of its own.
pub(crate) fn trusting(roots: Roots) -> Result<Client> {
    build(roots.client().map(|builder| builder.redirect(redirect::Policy::none())))
}

fn build(builder: Result<ClientBuilder, pintle_tls::Error>) -> Result<Client> {
    let unusable = |cause: &dyn std::fmt::Debug| Error::Outage(format!("no HTTPS client could be made: {cause:?}"));
    let builder = builder.map_err(|cause| unusable(&cause))?;
    let builder = builder
        .user_agent(concat!("pintle/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT);
    builder.build().map_err(|cause| unusable(&cause))
}

/// Clouds serve a node's credentials at these addresses.
fn is_metadata(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local() || address == Ipv4Addr::new(100, 100, 100, 200),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address == Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)
        }
    }
}

pub(crate) fn address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Refuses the clouds' metadata addresses, and whatever the blocklist has.
#[derive(Clone)]
struct Guard(Option<Arc<dyn Blocklist>>);

impl Guard {
    /// The addresses of a name are checked when it is resolved.
    fn check(&self, url: &Url) -> Result<()> {
        match address(url) {
            Some(address) if is_metadata(address) => Err(Error::Refused(format!("{address} is a link-local address"))),
            _ if self.0.as_ref().is_some_and(|blocklist| blocklist.blocks_host(url)) => {
                Err(blocked(url.host_str().unwrap_or_default()))
            }
            _ => Ok(()),
        }
    }
}

fn blocked(host: &str) -> Error {
    Error::Refused(format!("{host} is blocked for namespaced policies by --httpBlocklist"))
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let blocklist = self.0.clone();
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if blocklist.is_some_and(|blocklist| found.iter().any(|socket| blocklist.blocks_address(socket.ip()))) {
                return Err(blocked(name.as_str()).into());
            }
            Ok(Box::new(found.into_iter().filter(|socket| !is_metadata(socket.ip()))) as Addrs)
        })
    }
}

pub(crate) async fn text(request: RequestBuilder) -> Result<String> {
    let answer = Answer::read(request.send().await?, MAX_DOCUMENT).await?;
    String::from_utf8(answer.success()?).map_err(Error::invalid("answer"))
}

pub(crate) async fn json(request: RequestBuilder) -> Result<Value> {
    json::parse(text(request).await?).map_err(Error::invalid("answer"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_told_in_any_spelling() {
        let is_refused = |url| Guard(None).check(&Url::parse(url).unwrap()).is_err();
        assert!(
            ["http://169.254.1.1", "http://0xa9fe0101", "http://[::ffff:169.254.1.1]"]
                .into_iter()
                .all(is_refused)
        );
        assert!(
            !["https://10.0.0.1", "https://registry.example"]
                .into_iter()
                .any(is_refused)
        );
    }
}
