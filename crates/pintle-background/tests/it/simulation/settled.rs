//! What must hold once the faults have ended and the work has settled.

use std::time::Duration;

use pintle_value::Value;
use tokio::time::Instant;

use super::audit::{Audit, CLOCK_RESOLUTION, TrackedSecret, may_delete};
use super::model::Claim;
use super::policies::Rule;
use crate::cluster::{Cluster, Written, id};

/// A deletion waits for unconfirmed requests, which take 35 s to fail. A policy that returns meanwhile keeps the
/// objects.
const LONGEST_WAIT_TO_DELETE: Duration = Duration::from_secs(60);

impl Audit {
    pub(super) fn check_settled(&mut self, cluster: &Cluster) -> Result<(), String> {
        self.note_doubts();
        self.check_wanted(cluster)?;
        self.check_unwanted(cluster)?;
        self.clear_doubts(cluster);
        self.rollouts.check_settled()?;
        // A rule without sync waits hours for a source or a namespace to come.
        let is_waiting = |request: &Value| request["status"]["message"].text().contains("not found");
        match cluster.all("UpdateRequest").iter().find(|request| !is_waiting(request)) {
            Some(request) => Err(format!("a request is left: {}", request["status"])),
            None => Ok(()),
        }
    }

    /// Pintle keeps what it cannot be sure of: when it may have missed a version of a policy.
    fn note_doubts(&mut self) {
        for tracked in self.secrets.values_mut() {
            let is_of_owner = |policy: &Value| tracked.owners.keys().any(|(uid, _)| uid == policy.uid());
            let writes: Vec<_> = self
                .policy_writes
                .iter()
                .filter(|it| is_of_owner(&it.old) || is_of_owner(&it.new))
                .collect();
            let edits = writes
                .iter()
                .filter(|write| !write.old.is_null() || tracked.created < write.stored)
                .count();
            let may_be_unseen = !self.model.has_no_faults && writes.iter().any(|write| write.new.is_null());
            let is_replaced = writes.iter().any(|deletion| {
                let follows = |write: &Written| {
                    write.id == deletion.id
                        && write.old.is_null()
                        && write.stored < deletion.stored + LONGEST_WAIT_TO_DELETE
                };
                deletion.new.is_null() && self.policy_writes.iter().any(follows)
            });
            tracked.is_in_doubt |=
                edits > 1 || may_be_unseen || is_replaced || self.is_key_lost || tracked.owners.len() != 1;
        }
    }

    /// A copy that is wanted and in sync has been adopted, if it was not owned before.
    fn clear_doubts(&mut self, cluster: &Cluster) {
        for claim in &self.model.now().claims {
            let secret = cluster.get(&claim.copy);
            let is_in_sync = claim.wants(&claim.copy)
                && claim.known_since.is_some()
                && claim.is_met_by(&secret)
                && secret.labels()["generate.kyverno.io/policy-name"] == &*claim.policy_name;
            if is_in_sync && let Some(tracked) = self.secrets.get_mut(&claim.copy) {
                tracked.is_in_doubt = false;
            }
        }
    }

    fn check_wanted(&mut self, cluster: &Cluster) -> Result<(), String> {
        let claims = &self.model.now().claims;
        for claim in claims
            .iter()
            .filter(|claim| claim.wants(&claim.copy) && claim.known_since.is_some())
        {
            let Claim {
                copy,
                rule: (_, rule),
                trigger,
                ..
            } = claim;
            let (secret, Some(tracked)) = (cluster.get(copy), self.secrets.get(copy)) else {
                return Err(format!("{copy} is missing, though {rule:?} wants it for {trigger:?}"));
            };
            self.tally.required += 1;
            let is_met = claims.iter().any(|claim| claim.wants(copy) && claim.is_met_by(&secret));
            if !is_met && self.must_converge(claim, &secret, tracked) {
                return Err(format!(
                    "{copy} holds {}, where {rule:?} wants {}",
                    secret["data"], claim.content
                ));
            }
            if !is_met && !is_merged(claim, &secret) && !cluster.has_failure("conflict over") {
                return Err(format!(
                    "{copy} is the user's and is not as {rule:?} wants it, and nobody was told"
                ));
            }
        }
        Ok(())
    }

    /// Otherwise it may count as the user's own.
    fn must_converge(&self, claim: &Claim, secret: &Value, tracked: &TrackedSecret) -> bool {
        // The strongest claim may be any of them.
        let rivals = || self.model.now().claims.iter().filter(|rival| rival.wants(&claim.copy));
        let since = rivals().filter_map(|rival| rival.known_since).max().unwrap();
        let is_labelled =
            rivals().all(|rival| secret.labels()["generate.kyverno.io/policy-name"] == &*rival.policy_name);
        let is_squatter = rivals().all(|rival| self.takes_over_from(rival).is_some_and(|from| tracked.created >= from));
        tracked.own_data.is_none()
            && (is_labelled
                || is_squatter
                || tracked.is_made_by_leader && tracked.created >= since && !tracked.is_in_doubt)
    }

    /// Pintle has proof that an object which is created from then on came after the claim.
    fn takes_over_from(&self, claim: &Claim) -> Option<Instant> {
        let known_since = claim.known_since?;
        let (policy_uid, rule) = &claim.rule;
        let policy = self.model.policies().find(|policy| *policy_uid == policy.uid())?;
        // A list of the triggers, or of labelled objects, may lead to the claim before the write does.
        let products = rule.products(claim.trigger);
        let may_be_listed = self.model.spec(policy).existing
            || products
                .iter()
                .any(|(path, _)| self.generated.contains(&id("Secret", path)));
        if known_since >= self.model.round_began && self.written_once.contains(&claim.trigger) && !may_be_listed {
            Some(known_since + CLOCK_RESOLUTION)
        } else {
            claim.settled_from
        }
    }

    fn check_unwanted(&mut self, cluster: &Cluster) -> Result<(), String> {
        let now = self.model.now();
        for (copy, tracked) in self
            .secrets
            .iter_mut()
            .filter(|(_, tracked)| tracked.is_made_by_leader && !tracked.is_in_doubt)
        {
            // A CEL rule whose source is missing fails, and so deletes nothing.
            let is_claimed =
                |claim: &Claim| claim.copy == *copy && (!claim.content.is_null() || claim.rule.1 == Rule::Cel);
            if !now.claims.iter().any(is_claimed) {
                if may_delete(now, copy, &cluster.get(copy), tracked).is_ok() {
                    return Err(format!(
                        "{copy} is left, though its rule made it and no longer wants it"
                    ));
                }
                tracked.is_in_doubt = true;
            }
            // Turning sync off has released it. Once sync is back, it may cease to be wanted before it is adopted.
            let is_released = |(rule, _)| now.settings.get(rule).is_some_and(|settings| !settings.sync);
            tracked.is_in_doubt |= tracked.owners.iter().any(is_released);
        }
        Ok(())
    }
}

/// Whether a user's object has all that the rule would add.
fn is_merged(claim: &Claim, secret: &Value) -> bool {
    claim.content["data"]
        .entries()
        .all(|(key, value)| secret["data"][key.as_str()] == *value)
}
