//! Leader election on a Lease, in step with Kubernetes' own clients so that their leaders and ours never overlap.

use std::time::Duration;

use jiff::Timestamp;
use pintle_value::{Str, Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{Client, Error, types};

/// How long others wait for a silent leader.
const DURATION_SECONDS: u32 = 15;
/// How long a leader carries on without a renewal. The rest of the duration is its margin for stopping.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const RENEWAL_PERIOD: Duration = Duration::from_secs(2);
/// How often a candidate looks, which bounds the gap after a clean stop.
const CANDIDATE_PERIOD: Duration = Duration::from_secs(1);
/// How long the work has to wind down once it is cancelled.
const GRACE: Duration = Duration::from_secs(4);
/// How long a slow API server is given to store a release, without which the next leader waits for the whole duration.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs `work` whenever this process holds the Lease, until `stop`; then releases the Lease.
///
/// The token given to `work` is cancelled on `stop` and when the Lease is lost. Work that has not returned a few
/// seconds later is dropped.
pub async fn lead<F: Future<Output = ()>>(
    client: &Client,
    namespace: &str,
    name: &str,
    identity: &str,
    stop: &CancellationToken,
    mut work: impl FnMut(CancellationToken) -> F,
) {
    let namespace = namespace.into();
    let name = name.into();
    let identity = identity.into();
    let mut election = Election {
        client: client.unthrottled(),
        namespace,
        name,
        identity,
        observed: None,
    };
    while let Some(acquired) = stop.run_until_cancelled(election.acquire()).await {
        tracing::info!(lease = %election.name, "leading");
        let term = stop.child_token();
        let mut working = std::pin::pin!(work(term.clone()));
        let finished = tokio::select! {
            () = &mut working => true,
            _ = stop.run_until_cancelled(election.keep_renewing(acquired)) => false,
        };
        term.cancel();
        if !finished && timeout(GRACE, working).await.is_err() {
            tracing::warn!(lease = %election.name, "work did not stop in time and is abandoned");
        }
        election.release().await;
        tracing::info!(lease = %election.name, "no longer leading");
        if stop.run_until_cancelled(sleep(CANDIDATE_PERIOD)).await.is_none() {
            return;
        }
    }
    // A claim that was under way may have been stored.
    election.release().await;
}

struct Election {
    client: Client,
    namespace: Str,
    name: Str,
    identity: Str,
    /// The Lease's spec as last read, and since when it has been so. Only our own clock is trusted.
    observed: Option<(Value, Instant)>,
}

impl Election {
    /// Gives the time from which the Lease is ours.
    async fn acquire(&mut self) -> Instant {
        loop {
            let began = Instant::now();
            if self.attempt(began + RENEWAL_DEADLINE).await == Some(true) {
                return began;
            }
            sleep(CANDIDATE_PERIOD).await;
        }
    }

    /// Returns when the Lease is another's, or can no longer be known to be ours.
    async fn keep_renewing(&mut self, mut renewed: Instant) {
        while Instant::now() + RENEWAL_PERIOD < renewed + RENEWAL_DEADLINE {
            sleep(RENEWAL_PERIOD).await;
            let began = Instant::now();
            match self.attempt(renewed + RENEWAL_DEADLINE).await {
                Some(true) => renewed = began,
                Some(false) => return,
                None => {}
            }
        }
    }

    /// Whether the Lease is now ours, if that could be found out in time.
    async fn attempt(&mut self, deadline: Instant) -> Option<bool> {
        match timeout_at(deadline, self.claim()).await.ok()? {
            Ok(ours) => Some(ours),
            Err(error) if error.is_conflict() || error.is_already_exists() => None,
            Err(error) => {
                tracing::warn!(lease = %self.name, %error, "cannot claim the Lease");
                None
            }
        }
    }

    async fn claim(&mut self) -> Result<bool, Error> {
        let Some(mut lease) = self.client.get(&types::leases(), &self.namespace, &self.name).await? else {
            let spec = claimed(Value::NULL, &self.identity, Timestamp::now());
            let lease = json!({"metadata": {"namespace": self.namespace, "name": self.name}, "spec": spec});
            return self.client.create(&types::leases(), &lease).await.map(|_| true);
        };
        let spec = lease["spec"].clone();
        let since = self
            .observed
            .take()
            .filter(|(observed, _)| *observed == spec)
            .map_or_else(Instant::now, |(_, since)| since);
        self.observed = Some((spec.clone(), since));
        if !may_acquire(&spec, &self.identity, since.elapsed()) {
            return Ok(false);
        }
        lease.set(&["spec"], claimed(&spec, &self.identity, Timestamp::now()));
        self.client.replace(&types::leases(), &lease).await.map(|_| true)
    }

    async fn release(&self) {
        let release = async {
            match self.clear_holder().await {
                // A renewal that was abandoned has landed in between.
                Err(error) if error.is_conflict() => self.clear_holder().await,
                cleared => cleared,
            }
        };
        match timeout(RELEASE_TIMEOUT, release).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(lease = %self.name, %error, "cannot release the Lease; it will expire"),
            Err(_) => tracing::warn!(lease = %self.name, "cannot release the Lease in time; it will expire"),
        }
    }

    async fn clear_holder(&self) -> Result<(), Error> {
        match self.client.get(&types::leases(), &self.namespace, &self.name).await? {
            Some(mut lease) if lease["spec"]["holderIdentity"] == self.identity.as_str() => {
                lease.set(&["spec", "holderIdentity"], "");
                self.client.replace(&types::leases(), &lease).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// Whether `identity` may take a Lease whose spec has not changed for `unchanged`.
fn may_acquire(spec: &Value, identity: &str, unchanged: Duration) -> bool {
    let holder = spec["holderIdentity"].text();
    holder.is_empty()
        || holder == identity
        || unchanged.as_secs_f64() > spec["leaseDurationSeconds"].as_f64().unwrap_or_default()
}

fn claimed(spec: &Value, identity: &str, now: Timestamp) -> Value {
    let mut spec = spec.clone();
    let now = format!("{now:.6}");
    if spec["holderIdentity"] != identity {
        spec.set(
            &["leaseTransitions"],
            spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1),
        );
        spec.set(&["holderIdentity"], identity);
        spec.set(&["acquireTime"], &now);
    }
    spec.set(&["leaseDurationSeconds"], DURATION_SECONDS);
    spec.set(&["renewTime"], now);
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anothers_lease_is_taken_only_after_its_own_duration() {
        let spec = json!({"holderIdentity": "old", "leaseDurationSeconds": 30, "leaseTransitions": 4});
        assert!(!may_acquire(&spec, "new", Duration::from_secs(29)));
        assert!(may_acquire(&spec, "new", Duration::from_secs(31)));
        let taken = claimed(&spec, "new", Timestamp::UNIX_EPOCH);
        assert_eq!(
            (&taken["leaseTransitions"], taken["renewTime"].text()),
            (&Value::Int(5), "1970-01-01T00:00:00.000000Z")
        );
        assert_eq!(claimed(&taken, "new", Timestamp::UNIX_EPOCH), taken);
    }
}
