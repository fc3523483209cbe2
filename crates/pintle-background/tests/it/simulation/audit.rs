//! Judges each of the leader's writes as it is stored.
//!
//! No server can make a deletion conditional on other objects. So a deletion is right if it was right at some moment
//! between the reads that led up to it and its arrival: a few round trips, and never as long as a watch may lag.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pintle_background::Id;
use pintle_value::{Str, Value};
use tokio::time::Instant;

use super::model::{Claim, Model, Moment, RuleOf};
use super::policies::{NEVER_STORED, Rule, Trigger};
use super::rollouts::Rollouts;
use super::run::Tally;
use super::steps::Step;
use crate::cluster::{BACKGROUND, Cluster, HOME, KEY, Written};

/// The most calls, one after another, from the first read that a deletion rests on until it is sent.
const CALLS_TO_PROVE: u32 = 7;
/// In a round without faults, no write may rest on a rule or a trigger that has been gone for longer than this.
pub(super) const LONGEST_LAG_WITHOUT_FAULTS: Duration = Duration::from_secs(20);
/// Creation times are in whole seconds, so events that are closer together may have happened in either order.
pub(super) const CLOCK_RESOLUTION: Duration = Duration::from_secs(3);

/// One Secret, from its creation to its deletion.
pub(super) struct TrackedSecret {
    pub(super) created: Instant,
    pub(super) is_made_by_leader: bool,
    /// The data of a user's own object, which no rule claimed when it was created.
    pub(super) own_data: Option<Value>,
    /// The rules and triggers whose claims had ended when a user created it, though a leader may not have seen that. If
    /// one of them claims it again in that round, Pintle may take the two claims for one.
    lapsed_claimants: BTreeSet<(Rule, Trigger)>,
    /// The rules that made it or that could have adopted it, each with the last time at which it wanted it.
    pub(super) owners: BTreeMap<RuleOf, Instant>,
    /// Whether Pintle may rightly be in doubt that it is its own to delete.
    pub(super) is_in_doubt: bool,
    /// The UIDs of the triggers that it may have been made for.
    triggers: BTreeSet<Str>,
}

pub(super) struct Audit {
    pub(super) model: Model,
    pub(super) secrets: BTreeMap<Id, TrackedSecret>,
    pub(super) rollouts: Rollouts,
    pub(super) tally: Tally,
    /// The writes of policies in this round.
    pub(super) policy_writes: Vec<Written>,
    pub(super) is_key_lost: bool,
    /// The triggers that this round writes once, with no other step that could cost that write its time.
    pub(super) written_once: BTreeSet<Trigger>,
    /// The names under which a leader has ever labelled an object.
    pub(super) generated: BTreeSet<Id>,
    /// When each time without a leader began, and when it ended.
    outages: Vec<(Instant, Option<Instant>)>,
    /// Whether a user has written anything in this round.
    is_disturbed: bool,
    round_trip: Duration,
    /// How much of the log has been judged.
    position: usize,
}

impl Audit {
    pub(super) fn new() -> Self {
        Self {
            model: Model::new(),
            secrets: BTreeMap::new(),
            rollouts: Rollouts::default(),
            tally: Tally::default(),
            policy_writes: Vec::new(),
            is_key_lost: false,
            written_once: BTreeSet::new(),
            generated: BTreeSet::new(),
            outages: Vec::new(),
            is_disturbed: false,
            round_trip: Duration::ZERO,
            position: 0,
        }
    }

    pub(super) fn begin_round(&mut self, steps: &[Step]) {
        use Step::*;
        self.model.begin_round();
        self.policy_writes.clear();
        self.is_disturbed = false;
        let is_fault = |step: &Step| {
            matches!(
                step,
                KillLeader | KillAll | Crash(_) | Stall(_) | Compact | Lag(..) | Deny(..) | Network(1.., _)
            )
        };
        self.model.has_no_faults = !steps.iter().any(is_fault);
        self.written_once = written_once(steps);
        for tracked in self.secrets.values_mut() {
            tracked.lapsed_claimants.clear();
        }
        let latencies = steps.iter().filter_map(|step| {
            if let Network(_, latency) = step {
                Some(*latency)
            } else {
                None
            }
        });
        // There, through the webhook, and back.
        self.round_trip = Duration::from_millis(3 * latencies.max().unwrap_or_default().max(2));
    }

    /// Notes that the leader has been killed, or that one runs again.
    pub(super) fn note_leader(&mut self, is_running: bool) {
        match (self.outages.last_mut(), is_running) {
            (Some((_, end @ None)), true) => *end = Some(Instant::now()),
            (Some((_, None)), false) | (_, true) => {}
            (_, false) => self.outages.push((Instant::now(), None)),
        }
    }

    /// The last time up to `at` when a leader may have run.
    fn last_led(&self, at: Instant) -> Instant {
        let mut outages = self.outages.iter();
        let outage = outages.find(|(began, end)| *began <= at && end.is_none_or(|end| at < end));
        outage.map_or(at, |(began, _)| *began)
    }

    pub(super) fn read(&mut self, cluster: &Cluster) -> Result<(), String> {
        let log = cluster.log.lock();
        let holdups = cluster.faults.lock().holdups.clone();
        for write in &log[std::mem::replace(&mut self.position, log.len())..] {
            match write.user.as_str() {
                "user" => self.observe(write),
                _ if write.id.namespace == HOME || write.id.kind.ends_with("Policy") => {}
                BACKGROUND => self
                    .judge(write, &holdups)
                    .map_err(|fault| format!("{}: {fault}", write.id))?,
                user => return Err(format!("{user} wrote {}", write.id)),
            }
        }
        Ok(())
    }

    fn observe(&mut self, write: &Written) {
        let Written {
            id, old, new, stored, ..
        } = write;
        self.is_disturbed = true;
        // Without a fault, the key is put back.
        self.is_key_lost |= id.name == KEY && !self.model.has_no_faults;
        if id.kind.ends_with("Policy") {
            self.policy_writes.push(write.clone());
        }
        self.note_wanted(*stored);
        if self.model.observe(write) {
            self.rollouts.observe(write, &self.model);
            let claims = &self.model.now().claims;
            for (copy, tracked) in &mut self.secrets {
                let may_seem_earlier = |claim: &Claim| {
                    *stored < tracked.created + CLOCK_RESOLUTION
                        || tracked.lapsed_claimants.contains(&(claim.rule.1, claim.trigger))
                };
                if claims.iter().any(|it| it.reserves(copy) && may_seem_earlier(it)) {
                    tracked.own_data = None;
                }
            }
        } else if new.is_null() {
            self.secrets.remove(id);
        } else if old.is_null() {
            let mut tracked = self.track(write);
            let is_claimed = self.model.now().claims.iter().any(|claim| claim.reserves(id));
            if !is_claimed && new.labels().is_null() {
                tracked.lapsed_claimants = self.model.possible_claimants(id, self.last_led(*stored));
                tracked.own_data = Some(new["data"].clone());
            }
            self.secrets.insert(id.clone(), tracked);
        } else if let Some(tracked) = self.secrets.get_mut(id) {
            // Its signed origin may have been the only trace of a creation whose answer was lost.
            tracked.is_in_doubt |= new.annotations().is_null() && tracked.created >= self.model.round_began;
        }
        self.note_wanted(*stored);
    }

    fn note_wanted(&mut self, at: Instant) {
        for claim in &self.model.now().claims {
            if let Some(tracked) = self.secrets.get_mut(&claim.copy) {
                tracked.triggers.insert(claim.trigger_uid.clone());
                if claim.wants(&claim.copy) {
                    tracked.owners.insert(claim.rule.clone(), at);
                }
            }
        }
    }

    /// The claims on an object that a cache may still show.
    fn recent_claims<'a>(&'a self, copy: &'a Id) -> impl Iterator<Item = &'a Claim> {
        self.model
            .moments
            .iter()
            .flat_map(|moment| &moment.claims)
            .filter(move |claim| claim.copy == *copy)
    }

    fn track(&self, write: &Written) -> TrackedSecret {
        TrackedSecret {
            created: write.stored,
            is_made_by_leader: write.user == BACKGROUND,
            lapsed_claimants: BTreeSet::new(),
            own_data: None,
            owners: BTreeMap::new(),
            // The time that it signed is then not the time of its creation.
            is_in_doubt: write.stored - write.sent > Duration::from_secs(1),
            triggers: self
                .recent_claims(&write.id)
                .map(|claim| claim.trigger_uid.clone())
                .collect(),
        }
    }

    fn judge(&mut self, write: &Written, holdups: &[(Instant, Duration)]) -> Result<(), String> {
        let Written { id, old, new, .. } = write;
        if id.kind == "Deployment" {
            self.tally.rollouts += usize::from(old["spec"] != new["spec"]);
            return self.rollouts.judge(write);
        }
        if new["data"]["value"] == NEVER_STORED {
            return Err("it has the value of a write that was refused or was a dry run".into());
        }
        self.model.note_recent(write.stored);
        if !new.labels().is_null() {
            self.generated.insert(id.clone());
        }
        if new.is_null() || new.is_terminating() && !old.is_terminating() {
            self.judge_deletion(write, holdups)?;
        } else if !self.model.may_create(id, self.oldest_cache(write)) && old["data"] != new["data"] {
            return Err("it was written though no rule asked for it".into());
        } else if old.is_null() {
            let mut tracked = self.track(write);
            tracked.owners.extend(
                self.recent_claims(id)
                    .filter(|it| it.wants(id))
                    .map(|it| (it.rule.clone(), write.stored)),
            );
            if tracked.owners.is_empty() {
                // It was made from caches that showed different moments, for a rule that may then delete it.
                let rules = self.model.moments.iter().flat_map(|moment| moment.settings.keys());
                tracked.owners.extend(
                    rules
                        .filter(|(_, rule)| rule.may_make(id))
                        .map(|it| (it.clone(), write.stored)),
                );
            }
            tracked.is_in_doubt |= new.labels()["policy.kyverno.io/synchronize"] == "disable";
            self.secrets.insert(id.clone(), tracked);
        } else {
            self.judge_update(write)?;
        }
        if new.is_null() {
            self.secrets.remove(id);
        }
        Ok(())
    }

    /// The earliest state that a cache may still have shown when this write was made.
    fn oldest_cache(&self, write: &Written) -> Instant {
        if self.model.has_no_faults {
            write.stored - LONGEST_LAG_WITHOUT_FAULTS
        } else {
            self.model.round_began
        }
    }

    fn judge_update(&self, write: &Written) -> Result<(), String> {
        let Written { id, old, new, .. } = write;
        let tracked = self
            .secrets
            .get(id)
            .ok_or("it is a source or a trigger, and was written to")?;
        let is_lost =
            |(key, value): (&Str, &Value)| old["data"][key.as_str()] == *value && new["data"][key.as_str()] != *value;
        if tracked.own_data.iter().flat_map(Value::entries).any(is_lost) {
            return Err("it was the user's before the rule came to apply, and was overwritten".into());
        }
        if new.labels().is_null() && old["data"].entries().any(is_lost) {
            return Err("it was overwritten without being taken over".into());
        }
        let password = &old["data"]["password"];
        if !password.is_null()
            && *password != new["data"]["password"]
            && tracked.is_made_by_leader
            && tracked.triggers.len() == 1
        {
            return Err("its password changed".into());
        }
        if old["data"] != new["data"] && !self.model.asked_since(self.oldest_cache(write), true).contains(id) {
            return Err("it was changed though no rule with sync asked for it".into());
        }
        if !self.is_disturbed
            && self
                .model
                .now()
                .claims
                .iter()
                .any(|it| it.wants(id) && it.known_since.is_some())
        {
            return Err("it was written again though nothing had changed".into());
        }
        Ok(())
    }

    fn judge_deletion(&mut self, write: &Written, holdups: &[(Instant, Duration)]) -> Result<(), String> {
        let tracked = self
            .secrets
            .get(&write.id)
            .ok_or("it is a source or a trigger, and was deleted")?;
        if tracked.own_data.is_some() {
            return Err("it was the user's before the rule came to apply, and was deleted".into());
        }
        let mut from = write.sent - self.round_trip * CALLS_TO_PROVE;
        for (began, length) in holdups.iter().rev() {
            if *began <= write.sent && *began + *length >= from {
                from -= *length + self.round_trip;
            }
        }
        let verdict = |moment: &Moment| may_delete(moment, &write.id, &write.old, tracked);
        self.tally.deletions += 1;
        let Err(fault) = verdict(self.model.now()) else {
            return Ok(());
        };
        self.tally.overtaken_deletions += 1;
        if self.model.since(from).iter().any(|moment| verdict(moment).is_ok()) {
            Ok(())
        } else {
            Err(fault)
        }
    }
}

/// A write keeps its time only if it is the trigger's last, and the policy and the sources stay as they are. After a
/// call has failed, a retry may evaluate the trigger before the write's turn comes again.
fn written_once(steps: &[Step]) -> BTreeSet<Trigger> {
    use Step::{Deny, Network, Policy, Refused, Remake, Source};
    let mut writes = Vec::new();
    for step in steps {
        match step {
            Policy(..) | Source(..) | Remake(..) | Deny(..) | Network(1.., _) => return BTreeSet::new(),
            Step::Trigger(trigger, _) | Refused(trigger, _) => writes.push(*trigger),
            _ => {}
        }
    }
    let is_single = |trigger: &Trigger| writes.iter().filter(|it| *it == trigger).count() == 1;
    Trigger::ALL.into_iter().filter(is_single).collect()
}

/// Whether a Secret may be deleted at a moment, or else why not. One that stays wanted so keeps its UID.
pub(super) fn may_delete(moment: &Moment, copy: &Id, secret: &Value, tracked: &TrackedSecret) -> Result<(), String> {
    let wanting = || moment.claims.iter().filter(|claim| claim.wants(copy));
    let must_be_replaced = |claim: &Claim| {
        !claim.is_met_by(secret)
            && (secret["immutable"] == Value::Bool(true) || secret["type"] != claim.content["type"])
    };
    if wanting().any(must_be_replaced) {
        return Ok(());
    }
    if let Some(claim) = wanting().find(|claim| claim.known_since.is_some()) {
        return Err(format!(
            "it was deleted while {:?} wanted it for {:?}",
            claim.rule.1, claim.trigger
        ));
    }
    let mut fault = "it was deleted, though no rule had made it or could have adopted it".to_owned();
    for (rule, last_wanted) in &tracked.owners {
        let Some(last) = moment.settings.get(rule) else {
            continue;
        };
        // Only for the shared object can there be another trigger, of which the rule need not know.
        let still_wants = |claim: &Claim| claim.rule == *rule && rule.1 != Rule::Shared;
        fault = if wanting().any(still_wants) {
            format!("it was deleted while {:?} wanted it", rule.1)
        } else if !last.may_delete() {
            format!("it was deleted though {:?} had said to keep it: {last:?}", rule.1)
        } else if last.released.is_some_and(|released| released >= *last_wanted) {
            format!("it was deleted though {:?} had released it", rule.1)
        } else {
            return Ok(());
        };
    }
    Err(fault)
}
