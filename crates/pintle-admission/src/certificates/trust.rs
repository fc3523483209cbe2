//! The `caBundle` during a change of certificate authority.
//!
//! A replaced authority stays in the bundle until this replica serves a certificate from the new one, and for
//! [`RETIREMENT`] after that. This assumes that the other replicas have switched by then.

use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::time::Instant;

use super::issue::{Pem, encode, has_signed};

/// How long other replicas may take to follow once this one serves under the new authority.
const RETIREMENT: Duration = Duration::from_secs(60);

pub(crate) struct Trust {
    published: Vec<CertificateDer<'static>>,
    /// When the authorities that are no longer in the Secret leave the bundle.
    until: Instant,
}

impl Trust {
    /// Carries on from what the API server trusts now, since the last leader may have been halfway through a change.
    pub(crate) fn new(published: Vec<u8>, now: Instant) -> Self {
        Self {
            published: Pem {
                certificates: published,
                ..Pem::default()
            }
            .chain(),
            until: now + RETIREMENT,
        }
    }

    /// The PEM to publish, given the authority's Secret and the chain that this replica serves.
    pub(crate) fn bundle(&mut self, authority: &[u8], served: &[CertificateDer], now: Instant) -> Vec<u8> {
        let current = Pem {
            certificates: authority.into(),
            ..Pem::default()
        }
        .chain();
        let mut retired: Vec<_> = self
            .published
            .iter()
            .filter(|it| !current.contains(it))
            .cloned()
            .collect();
        if current.iter().any(|it| !self.published.contains(it)) || !retired.is_empty() && !has_signed(&current, served)
        {
            self.until = now + RETIREMENT;
        }
        if now >= self.until {
            retired.clear();
        }
        self.published = [current, retired].concat();
        self.published.iter().map(encode).collect::<String>().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An authority, and a chain that it signed.
    fn pair() -> (Vec<u8>, [CertificateDer<'static>; 1]) {
        let certificate = rcgen::generate_simple_self_signed(["svc".into()]).unwrap().cert;
        (encode(certificate.der()).into(), [certificate.into()])
    }

    #[test]
    fn an_authority_stays_trusted_until_nothing_that_it_signed_can_be_in_use() {
        let ((old, under_old), (new, under_new), start) = (pair(), pair(), Instant::now());
        let mut trust = Trust::new(old.clone(), start);
        let both = [&new[..], &old].concat();
        assert_eq!(trust.bundle(b"", &under_old, start + RETIREMENT), old);
        assert_eq!(trust.bundle(&new, &under_old, start + RETIREMENT * 2), both);
        assert_eq!(trust.bundle(&new, &under_old, start + RETIREMENT * 9), both);
        let mut next_leader = Trust::new(both.clone(), start);
        assert_eq!(next_leader.bundle(&new, &under_new, start + RETIREMENT / 2), both);
        assert_eq!(next_leader.bundle(&new, &under_new, start + RETIREMENT), new);
    }
}
