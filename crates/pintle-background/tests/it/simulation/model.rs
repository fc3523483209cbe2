//! What the policies want at each moment, worked out from users' stored writes alone.

use std::collections::{BTreeMap, BTreeSet};

use pintle_background::Id;
use pintle_value::{Str, Value, json};
use tokio::time::Instant;

use super::policies::{Rule, SOURCES, Spec, Trigger, token};
use crate::cluster::{Written, id};

/// One rule of one policy, by the policy's UID.
pub(super) type RuleOf = (Str, Rule);

/// A rule that applies to a trigger, and one object that it would generate.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub(super) rule: RuleOf,
    pub(super) policy_name: Str,
    pub(super) trigger: Trigger,
    pub(super) trigger_uid: Str,
    pub(super) place: Id,
    pub(super) sync: bool,
    /// The Secret's `data`, less any password, and its `type`. Null while the source is missing.
    pub(super) content: Value,
    /// Since when Pintle is bound to know of it: the webhook recorded its trigger, or the rule runs on what exists.
    pub(super) enrolled: Option<Instant>,
}

impl Claim {
    pub(super) fn wants(&self, place: &Id) -> bool {
        self.sync && self.place == *place && !self.content.is_null()
    }

    pub(super) fn is_met_by(&self, secret: &Value) -> bool {
        let mut data = secret["data"].clone();
        let has_password = self.rule.1 != Rule::Data || data.unset(&["password"]).is_some();
        has_password && data == self.content["data"] && secret["type"] == self.content["type"]
    }
}

/// What a rule said last.
#[derive(Clone, Copy, Debug)]
pub(super) struct Word {
    /// False once the rule or its policy is deleted.
    pub(super) is_in_force: bool,
    pub(super) sync: bool,
    pub(super) orphan: bool,
    /// When it last let go of its objects: by turning sync off, or by going away with orphans.
    pub(super) released: Option<Instant>,
}

impl Word {
    pub(super) fn may_delete(self) -> bool {
        self.sync && (self.is_in_force || !self.orphan)
    }
}

/// The state from one write by a user until the next.
#[derive(Clone)]
pub(super) struct Moment {
    pub(super) began: Instant,
    pub(super) claims: Vec<Claim>,
    pub(super) words: BTreeMap<RuleOf, Word>,
}

pub(super) struct Model {
    /// What the user wrote into each policy, by its UID and generation.
    pub(super) specs: BTreeMap<(Str, i64), Spec>,
    /// Those of this round, which begins with the settled state of the last.
    pub(super) moments: Vec<Moment>,
    pub(super) round_began: Instant,
    /// Whether the webhook has missed a write of a trigger in this round.
    pub(super) needs_resync: bool,
    /// The rules, with whether they sync, and the selected triggers that a cache may have shown in this round.
    recent_rules: BTreeSet<(Rule, bool)>,
    recent_triggers: BTreeSet<Trigger>,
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
                words: BTreeMap::new(),
            }],
            round_began: began,
            needs_resync: false,
            recent_rules: BTreeSet::new(),
            recent_triggers: BTreeSet::new(),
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
        (self.moments, self.round_began, self.needs_resync) = (vec![self.now().clone()], Instant::now(), false);
        self.recent_rules.clear();
        self.recent_triggers.clear();
        self.note_recent();
    }

    fn note_recent(&mut self) {
        let specs: Vec<_> = self.policies().map(|policy| self.spec(policy).clone()).collect();
        self.recent_rules.extend(
            specs
                .iter()
                .flat_map(|spec| spec.rules.iter().map(|rule| (*rule, spec.sync))),
        );
        let is_selected = |trigger: &Trigger| self.triggers[*trigger as usize].labels()["active"] == "true";
        self.recent_triggers
            .extend([Trigger::A, Trigger::B, Trigger::Team].into_iter().filter(is_selected));
        let asked_once = self.recently_asked(false);
        self.asked_once.extend(asked_once);
    }

    pub(super) fn recently_asked(&self, with_sync: bool) -> BTreeSet<Id> {
        let rules = self.recent_rules.iter().filter(|(_, sync)| *sync == with_sync);
        let products = rules.flat_map(|(rule, _)| self.recent_triggers.iter().flat_map(|it| rule.products(*it)));
        products.map(|(path, _)| id("Secret", &path)).collect()
    }

    /// Whether a rule may have asked for the object. Caches are enough to create one, and they may lag apart.
    pub(super) fn may_create(&self, place: &Id) -> bool {
        self.asked_once.contains(place) || self.recently_asked(true).contains(place)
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

    /// Takes in a user's write, and says whether it was one of a policy, a trigger or a source.
    pub(super) fn observe(&mut self, write: &Written) -> bool {
        let Written { id, new, .. } = write;
        let trigger = Trigger::ALL.into_iter().find(|trigger| trigger.id() == id);
        let source = SOURCES
            .iter()
            .position(|name| id.namespace == "sources" && id.name == *name);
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
        self.note_recent();
        let mut claims = Vec::new();
        for policy in self.policies.values() {
            self.claim(policy, write, &mut claims);
        }
        self.moments.push(Moment {
            began: write.stored,
            claims,
            words: self.words(write.stored),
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
                let before = before.and_then(|claim| claim.enrolled);
                let enrolled = match write.id == *trigger.id() {
                    _ if !spec.sync => None,
                    true if Self::was_recorded(write, policy) => before.or(Some(write.stored)),
                    // A request that still waits may no longer be confirmed.
                    true => before.filter(|since| *since < self.round_began),
                    false if spec.existing && write.new.uid() == policy.uid() => before.or(Some(write.stored)),
                    false => before,
                };
                claims.extend(rule.1.products(trigger).into_iter().map(|(path, source)| Claim {
                    rule: rule.clone(),
                    policy_name: policy.name().into(),
                    trigger,
                    trigger_uid: object.uid().into(),
                    place: id("Secret", &path),
                    sync: spec.sync,
                    content: self.content(rule.1, spec, object, source),
                    enrolled,
                }));
            }
        }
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

    fn words(&self, at: Instant) -> BTreeMap<RuleOf, Word> {
        let mut words = self.now().words.clone();
        words.values_mut().for_each(|word| word.is_in_force = false);
        for policy in self.policies.values() {
            let Spec {
                rules, sync, orphan, ..
            } = self.spec(policy);
            for rule in rules.iter().map(|rule| (Str::new(policy.uid()), *rule)) {
                let released = words.get(&rule).and_then(|word| word.released);
                words.insert(
                    rule,
                    Word {
                        is_in_force: true,
                        sync: *sync,
                        orphan: *orphan,
                        released,
                    },
                );
            }
        }
        words
            .values_mut()
            .filter(|word| !word.may_delete())
            .for_each(|word| word.released = Some(at));
        words
    }
}
