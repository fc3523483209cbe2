//! What the policies want at each moment, worked out from users' stored writes alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pintle_background::Id;
use pintle_value::{Str, Value, json};
use tokio::time::Instant;

use super::audit::LONGEST_LAG_WITHOUT_FAULTS;
use super::policies::{Rule, SOURCES, Spec, Trigger, token};
use crate::cluster::{Written, id};

/// Longer than any round.
const NEXT_ROUND: Duration = Duration::from_secs(86_400);

/// One rule of one policy, by the policy's UID.
pub(super) type RuleOf = (Str, Rule);

/// A rule that applies to a trigger, and one object that it would generate.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub(super) rule: RuleOf,
    pub(super) policy_name: Str,
    pub(super) trigger: Trigger,
    pub(super) trigger_uid: Str,
    pub(super) copy: Id,
    pub(super) sync: bool,
    /// The Secret's `data`, less any password, and its `type`. Null while the source is missing.
    pub(super) content: Value,
    /// Since when Pintle is bound to know of it: the webhook recorded its trigger, or the rule runs on what exists.
    pub(super) known_since: Option<Instant>,
    /// From when a leader is bound to have evaluated it, whatever else has happened.
    pub(super) settled_from: Option<Instant>,
}

impl Claim {
    pub(super) fn wants(&self, copy: &Id) -> bool {
        self.sync && self.copy == *copy && !self.content.is_null()
    }

    /// Whether it wants the object, or only waits for the source that it names.
    pub(super) fn reserves(&self, copy: &Id) -> bool {
        self.sync && self.copy == *copy && (!self.content.is_null() || self.rule.1 != Rule::List)
    }

    pub(super) fn is_met_by(&self, secret: &Value) -> bool {
        let mut data = secret["data"].clone();
        let has_password = self.rule.1 != Rule::Data || data.unset(&["password"]).is_some();
        has_password && data == self.content["data"] && secret["type"] == self.content["type"]
    }
}

/// The last settings of a rule.
#[derive(Clone, Copy, Debug)]
pub(super) struct RuleSettings {
    /// False once the rule or its policy is deleted.
    pub(super) is_in_force: bool,
    pub(super) sync: bool,
    pub(super) orphan: bool,
    /// When it last released its objects: by turning sync off, or by going away with orphans.
    pub(super) released: Option<Instant>,
}

impl RuleSettings {
    pub(super) fn may_delete(self) -> bool {
        self.sync && (self.is_in_force || !self.orphan)
    }
}

/// The state from one write by a user until the next.
#[derive(Clone)]
pub(super) struct Moment {
    pub(super) began: Instant,
    pub(super) claims: Vec<Claim>,
    pub(super) settings: BTreeMap<RuleOf, RuleSettings>,
    selected_triggers: Vec<Trigger>,
    /// For each source, whether a `cloneList` selects it.
    listed_sources: [bool; 2],
}

pub(super) struct Model {
    /// What the user wrote into each policy, by its UID and generation.
    pub(super) specs: BTreeMap<(Str, i64), Spec>,
    /// Those of this round, which begins with the settled state of the last.
    pub(super) moments: Vec<Moment>,
    pub(super) round_began: Instant,
    /// Whether this round has no fault of any kind.
    pub(super) has_no_faults: bool,
    /// Whether the webhook has missed a write of a trigger in this round.
    pub(super) needs_resync: bool,
    /// When each rule, with whether it syncs, was last in force in this round, and when each trigger was last selected.
    recent_rules: BTreeMap<(Rule, bool), Instant>,
    recent_triggers: BTreeMap<Trigger, Instant>,
    /// What a rule without sync has asked for. Its request may wait for hours.
    asked_once: BTreeSet<Id>,
    /// The stored policies, by name.
    policies: BTreeMap<Str, Value>,
    triggers: [Value; 4],
    sources: [Value; 2],
}

impl Model {
    pub(super) fn new() -> Self {
        let began = Instant::now();
        Self {
            specs: BTreeMap::new(),
            moments: vec![Moment {
                began,
                claims: Vec::new(),
                settings: BTreeMap::new(),
                selected_triggers: Vec::new(),
                listed_sources: [false; 2],
            }],
            round_began: began,
            has_no_faults: true,
            needs_resync: false,
            recent_rules: BTreeMap::new(),
            recent_triggers: BTreeMap::new(),
            asked_once: BTreeSet::new(),
            policies: BTreeMap::new(),
            triggers: Default::default(),
            sources: Default::default(),
        }
    }

    pub(super) fn now(&self) -> &Moment {
        self.moments.last().unwrap()
    }

    pub(super) fn begin_round(&mut self) {
        self.round_began = Instant::now();
        let mut settled = self.now().clone();
        for claim in &mut settled.claims {
            claim.settled_from = claim.settled_from.map(|from| from.min(self.round_began));
        }
        self.moments = vec![settled];
        self.needs_resync = false;
        self.recent_rules.clear();
        self.recent_triggers.clear();
        self.note_recent(self.round_began);
    }

    /// Notes that the present rules and triggers were still there at this time.
    pub(super) fn note_recent(&mut self, at: Instant) {
        let specs: Vec<_> = self.policies().map(|policy| self.spec(policy).clone()).collect();
        for spec in specs {
            self.recent_rules
                .extend(spec.rules.iter().map(|rule| ((*rule, spec.sync), at)));
        }
        for trigger in [Trigger::A, Trigger::B, Trigger::Team] {
            if self.triggers[trigger as usize].labels()["active"] == "true" {
                self.recent_triggers.insert(trigger, at);
            }
        }
        let asked_once = self.asked_since(self.round_began, false);
        self.asked_once.extend(asked_once);
    }

    /// What any rule since `from` would make for any trigger since then. The two need not have been there at the same
    /// time, since they come from different caches.
    pub(super) fn asked_since(&self, from: Instant, with_sync: bool) -> BTreeSet<Id> {
        let mut asked = BTreeSet::new();
        for ((rule, sync), rule_seen) in &self.recent_rules {
            for (trigger, trigger_seen) in &self.recent_triggers {
                if *sync == with_sync && *rule_seen >= from && *trigger_seen >= from {
                    asked.extend(rule.products(*trigger).iter().map(|(path, _)| id("Secret", path)));
                }
            }
        }
        asked
    }

    /// Whether a rule may have asked for the object, going by caches that show nothing older than `from`.
    pub(super) fn may_create(&self, copy: &Id, from: Instant) -> bool {
        self.asked_once.contains(copy) || self.asked_since(from, true).contains(copy)
    }

    /// The rules and triggers for which a leader may have claimed an object in this round, if none ran after `until`.
    /// They need not have been there at the same time, since they come from different caches.
    pub(super) fn possible_claimants(&self, copy: &Id, until: Instant) -> BTreeSet<(Rule, Trigger)> {
        let moments = || self.moments.iter().filter(|moment| moment.began <= until);
        let was_listed = |source: usize| moments().any(|moment| moment.listed_sources[source]);
        let triggers: BTreeSet<_> = moments().flat_map(|moment| &moment.selected_triggers).collect();
        let mut settings: Vec<_> = moments().flat_map(|moment| &moment.settings).collect();
        settings.retain(|(_, settings)| settings.is_in_force && settings.sync);
        let rules: BTreeSet<_> = settings.iter().map(|((_, rule), _)| *rule).collect();
        let mut claimants = BTreeSet::new();
        for rule in rules {
            for trigger in &triggers {
                for (path, source) in rule.products(**trigger) {
                    if id("Secret", &path) == *copy && (rule != Rule::List || source.is_some_and(was_listed)) {
                        claimants.insert((rule, **trigger));
                    }
                }
            }
        }
        claimants
    }

    /// The moments that lasted until `from` or later.
    pub(super) fn since(&self, from: Instant) -> &[Moment] {
        &self.moments[self
            .moments
            .partition_point(|moment| moment.began < from)
            .saturating_sub(1)..]
    }

    pub(super) fn spec(&self, policy: &Value) -> &Spec {
        &self.specs[&(policy.uid().into(), policy.generation())]
    }

    pub(super) fn policies(&self) -> impl Iterator<Item = &Value> {
        self.policies.values()
    }

    /// Whether the webhook recorded a write while it knew this policy as it is stored.
    pub(super) fn was_recorded(write: &Written, policy: &Value) -> bool {
        let known = write.recorded.iter().flat_map(|set| set.policies());
        known
            .map(|known| &known.source)
            .any(|it| it.uid() == policy.uid() && it.generation() == policy.generation())
    }

    /// Records a user's write, and says whether it was one of a policy, a trigger or a source.
    pub(super) fn observe(&mut self, write: &Written) -> bool {
        let Written { id, new, .. } = write;
        let trigger = Trigger::ALL.into_iter().find(|trigger| trigger.id() == id);
        let source = SOURCES
            .iter()
            .position(|name| id.namespace == "sources" && id.name == *name);
        self.note_recent(write.stored);
        match (trigger, source) {
            (Some(trigger), _) => self.triggers[trigger as usize] = new.clone(),
            (_, Some(source)) => self.sources[source] = new.clone(),
            _ if !id.kind.ends_with("Policy") => return false,
            _ if new.is_null() => _ = self.policies.remove(&id.name),
            _ => _ = self.policies.insert(id.name.clone(), new.clone()),
        }
        if trigger.is_some_and(|trigger| trigger != Trigger::Filtered) {
            self.needs_resync |= self.policies.values().any(|policy| !Self::was_recorded(write, policy));
        }
        self.note_recent(write.stored);
        let mut claims = Vec::new();
        for policy in self.policies.values() {
            self.claim(policy, write, &mut claims);
        }
        let is_selected = |trigger: &Trigger| self.triggers[*trigger as usize].labels()["active"] == "true";
        let selected_triggers = Trigger::ALL.into_iter().filter(is_selected).collect();
        self.moments.push(Moment {
            selected_triggers,
            listed_sources: self.sources.each_ref().map(|it| it.labels()["shared"] == "true"),
            began: write.stored,
            claims,
            settings: self.settings(write.stored),
        });
        true
    }

    fn claim(&self, policy: &Value, write: &Written, claims: &mut Vec<Claim>) {
        let spec = self.spec(policy);
        for trigger in [Trigger::A, Trigger::B, Trigger::Team] {
            let object = &self.triggers[trigger as usize];
            if object.labels()["active"] != "true" || object.is_terminating() {
                continue;
            }
            for rule in spec.rules.iter().map(|rule| (Str::new(policy.uid()), *rule)) {
                let before = self
                    .now()
                    .claims
                    .iter()
                    .find(|claim| claim.rule == rule && claim.trigger == trigger);
                let before = before.and_then(|claim| claim.known_since);
                let known_since = match write.id == *trigger.id() {
                    _ if !spec.sync => None,
                    true if Self::was_recorded(write, policy) => before.or(Some(write.stored)),
                    // A request that still waits may no longer be confirmed.
                    true => before.filter(|since| *since < self.round_began),
                    false if spec.existing && write.new.uid() == policy.uid() => before.or(Some(write.stored)),
                    false => before,
                };
                for (path, source) in rule.1.products(trigger) {
                    let mut claim = Claim {
                        rule: rule.clone(),
                        policy_name: policy.name().into(),
                        trigger,
                        trigger_uid: object.uid().into(),
                        copy: id("Secret", &path),
                        sync: spec.sync,
                        content: self.content(rule.1, spec, object, source),
                        known_since,
                        settled_from: None,
                    };
                    claim.settled_from = self.settled_from(&claim, write);
                    claims.push(claim);
                }
            }
        }
    }

    /// A claim that was there before the `write` keeps its time. Under faults, a new one settles only with the round.
    fn settled_from(&self, claim: &Claim, write: &Written) -> Option<Instant> {
        if claim.known_since.is_none() || claim.content.is_null() {
            return None;
        }
        let delay = if self.has_no_faults {
            LONGEST_LAG_WITHOUT_FAULTS
        } else {
            NEXT_ROUND
        };
        let is_same = |it: &&Claim| it.rule == claim.rule && it.trigger == claim.trigger && it.copy == claim.copy;
        let before = self.now().claims.iter().find(is_same).and_then(|it| it.settled_from);
        before.or(Some(write.stored + delay))
    }

    fn content(&self, rule: Rule, spec: &Spec, trigger: &Value, source: Option<usize>) -> Value {
        let Some(source) = source.map(|source| &self.sources[source]) else {
            let mut content = json!({"type": "Opaque", "data": {"policy": token(spec.value)}});
            if rule == Rule::Data {
                content.set(&["data", "value"], &trigger["data"]["value"]);
            }
            return content;
        };
        if source.is_null() || rule == Rule::List && source.labels()["shared"] != "true" {
            return Value::Null;
        }
        Value::object(["type", "data"].map(|key| (key, &source[key])))
    }

    fn settings(&self, at: Instant) -> BTreeMap<RuleOf, RuleSettings> {
        let mut settings = self.now().settings.clone();
        settings.values_mut().for_each(|last| last.is_in_force = false);
        for policy in self.policies.values() {
            let Spec {
                rules, sync, orphan, ..
            } = self.spec(policy);
            for rule in rules.iter().map(|rule| (Str::new(policy.uid()), *rule)) {
                let released = settings.get(&rule).and_then(|last| last.released);
                settings.insert(
                    rule,
                    RuleSettings {
                        is_in_force: true,
                        sync: *sync,
                        orphan: *orphan,
                        released,
                    },
                );
            }
        }
        settings
            .values_mut()
            .filter(|last| !last.may_delete())
            .for_each(|last| last.released = Some(at));
        settings
    }
}
