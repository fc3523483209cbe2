//! Says in a shared webhook's path which classic policies it was written for.
//!
//! A policy's failure policy and conditions decide which webhook runs it. After an edit of those, the API server and each
//! replica learn of the change at different times. If replicas went by their own copies of the policy, each webhook could
//! leave it to another. So the leader decides, and a replica runs what the path lists. The API server takes all paths for
//! a request from one version of the configuration, so each policy runs exactly once, whichever watch lags. A new
//! policy is another matter: a replica runs it from when its watch has brought it.
//!
//! | Path | Runs |
//! |---|---|
//! | `/validate/fail/all` | Every classic policy. The path stays the same while all policies share one webhook. |
//! | `/validate/fail/except/…` | Every classic policy but those listed |
//! | `/validate/ignore/only/…` | Those listed |
//!
//! Paths without a token must be exactly Kyverno's, such as `/validate/fail`. For those, a replica runs the policies that
//! belong there by its own copies, and also those that the configuration's annotation lists. That misses an edited policy
//! only while the replica's watches of both the policies and the configurations disagree with the API server.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use pintle_policy::{Id, Policy};
use pintle_value::Value;

use super::planner::has_webhook;
use crate::options::Options;
use crate::route::{PolicyRoute, without_members};

/// Holds the shared webhooks' paths with their lists, separated by spaces.
pub(super) const PATHS_ANNOTATION: &str = "webhook.kyverno.io/shared-paths";
/// The API server sends the path with each review, and this many make it 17 kB long.
const MAX_LISTED: usize = 1000;

/// The classic policies that a shared webhook runs, by their fingerprints.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Members {
    Only(BTreeSet<u64>),
    Except(BTreeSet<u64>),
}

impl Members {
    /// Those of the webhook at a plain path, in the shorter form. `None` if it is no shared webhook, or if both forms
    /// are too long. `Except` needs a majority of the policies, so at most one webhook takes in those that are new.
    pub(super) fn of(path: &str, policies: &[Arc<Policy>], options: &Options) -> Option<Self> {
        let (webhook_type, route @ PolicyRoute::Shared(Some(_))) = PolicyRoute::parse(path, "")? else {
            return None;
        };
        let (members, others): (Vec<_>, Vec<_>) = policies
            .iter()
            .filter(|policy| policy.id.kind.shares_webhook_path() && has_webhook(policy, webhook_type))
            .partition(|policy| route.includes(policy, options));
        if others.is_empty() {
            return Some(Self::Except(BTreeSet::new()));
        }
        if members.len().min(others.len()) > MAX_LISTED {
            return None;
        }
        let [members, others]: [BTreeSet<_>; 2] =
            [members, others].map(|policies| policies.iter().map(|policy| fingerprint(&policy.id)).collect());
        if members.len() <= others.len() {
            return Some(Self::Only(members));
        }
        // Should two policies have one fingerprint, both run. A tenant's choice of name must not switch a policy off.
        Some(Self::Except(&others - &members))
    }

    /// Reads the segments that follow the plain path.
    pub(crate) fn parse(segments: &[&str]) -> Option<Self> {
        let fingerprints = |listed: &[&str]| -> Option<BTreeSet<_>> {
            listed.iter().map(|hex| u64::from_str_radix(hex, 16).ok()).collect()
        };
        match segments {
            ["all"] => Some(Self::Except(BTreeSet::new())),
            ["except", listed @ ..] => fingerprints(listed).map(Self::Except),
            ["only", listed @ ..] => fingerprints(listed).map(Self::Only),
            _ => None,
        }
    }

    pub(crate) fn contains(&self, id: &Id) -> bool {
        match self {
            _ if !id.kind.shares_webhook_path() => false,
            Self::Only(listed) => listed.contains(&fingerprint(id)),
            Self::Except(listed) => listed.is_empty() || !listed.contains(&fingerprint(id)),
        }
    }
}

/// As the end of a path. The API server takes only segments that are DNS names.
impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (form, listed) = match self {
            Self::Only(listed) => ("only", listed),
            Self::Except(listed) if listed.is_empty() => ("all", listed),
            Self::Except(listed) => ("except", listed),
        };
        write!(f, "/{form}")?;
        listed.iter().try_for_each(|it| write!(f, "/{it:016x}"))
    }
}

/// What a configuration's annotation says that a plain path was written for.
pub(crate) fn annotated_route(configuration: &Value, plain_path: &str) -> Option<PolicyRoute> {
    let mut paths = configuration.annotations()[PATHS_ANNOTATION].text().split_whitespace();
    let path = paths.find(|path| without_members(path) == plain_path)?;
    PolicyRoute::parse(path, "").map(|(_, route)| route)
}

/// It is shorter than the name. Also, the API server shows the path to any user whose request meets an outage.
fn fingerprint(id: &Id) -> u64 {
    let hash = digest(&SHA256, id.key().as_bytes());
    u64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
}
