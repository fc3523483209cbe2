//! The labels by which Kyverno 1.19 and 1.9 tell who generated an object.

use pintle_engine::{Generated, Outcome};
use pintle_policy::Id as PolicyId;
use pintle_value::{Gvk, Str, Value};

use crate::Id;

pub(crate) const POLICY_NAME: &str = "generate.kyverno.io/policy-name";
const POLICY_NAMESPACE: &str = "generate.kyverno.io/policy-namespace";
const RULE_NAME: &str = "generate.kyverno.io/rule-name";
const TRIGGER_UID: &str = "generate.kyverno.io/trigger-uid";
const SOURCE_UID: &str = "generate.kyverno.io/source-uid";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

const OLD_POLICY_NAME: &str = "policy.kyverno.io/policy-name";
const OLD_POLICY_KIND: &str = "policy.kyverno.io/policy-kind";
const OLD_SYNCHRONIZE: &str = "policy.kyverno.io/synchronize";
const OLD_TRIGGER: [&str; 3] = [
    "kyverno.io/generated-by-kind",
    "kyverno.io/generated-by-namespace",
    "kyverno.io/generated-by-name",
];

/// Whether the key of a label or an annotation is about ownership, and so no part of an object's content.
pub(crate) fn is_reserved(key: &str) -> bool {
    let old = [
        OLD_POLICY_NAME,
        OLD_POLICY_KIND,
        OLD_SYNCHRONIZE,
        "policy.kyverno.io/gr-name",
    ];
    key.starts_with("generate.kyverno.io/") || key == MANAGED_BY || old.contains(&key) || OLD_TRIGGER.contains(&key)
}

/// As much of a name as the value of a label can hold.
pub(crate) fn value(name: &str) -> Str {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let cut: String = name
        .chars()
        .take(63)
        .map(|letter| if allowed(letter) { letter } else { '-' })
        .collect();
    cut.trim_matches(|letter: char| !letter.is_ascii_alphanumeric()).into()
}

/// Finds the copies that Kyverno 1.19 or Pintle made for policies of this name.
pub(crate) fn selector(policy: &PolicyId) -> Str {
    pintle_value::format_str!("{POLICY_NAME}={}", value(&policy.name))
}

/// Who generates an object, and from what.
pub(super) struct Labels<'a> {
    pub(super) policy: &'a PolicyId,
    pub(super) rule: &'a str,
    pub(super) synchronize: bool,
    pub(super) trigger: &'a Id,
    /// What was sent to the trigger's subresource, whose type Kyverno's labels name in place of the trigger's.
    pub(super) body: Option<Gvk>,
    pub(super) trigger_uid: &'a str,
    pub(super) source: Option<&'a Value>,
}

/// The objects that an outcome would create for a trigger, with the labels of Kyverno 1.19 that tools select them by.
pub fn labelled_objects(outcome: &Outcome, trigger: &Value) -> Vec<Value> {
    let label = |Generated { object, source }: &Generated| {
        let labels = Labels {
            policy: &outcome.policy.id,
            rule: &outcome.rule.name,
            synchronize: false,
            trigger: &Id::of(trigger),
            body: None,
            trigger_uid: trigger.uid(),
            source: source.as_ref(),
        };
        let mut object = object.clone();
        labels.stamp_current(&mut object);
        object
    };
    outcome.generated().iter().map(label).collect()
}

impl Labels<'_> {
    pub(super) fn stamp(&self, object: &mut Value) {
        self.stamp_current(object);
        let mut set = |key: &str, text: &str| object.set(&["metadata", "labels", key], value(text));
        set(OLD_POLICY_NAME, &self.policy.name);
        set(
            OLD_POLICY_KIND,
            if self.policy.kind.namespaced {
                "Namespace"
            } else {
                "Cluster"
            },
        );
        set(OLD_SYNCHRONIZE, if self.synchronize { "enable" } else { "disable" });
        for (key, text) in OLD_TRIGGER.into_iter().zip(old_trigger(self.trigger)) {
            set(key, text);
        }
    }

    fn stamp_current(&self, object: &mut Value) {
        let Self { policy, trigger, .. } = self;
        let mut set = |key: &str, text: &str| object.set(&["metadata", "labels", key], value(text));
        set(MANAGED_BY, "kyverno");
        set(POLICY_NAME, &policy.name);
        set(TRIGGER_UID, self.trigger_uid);
        let mut set_type = |role: &str, gvk: Gvk, namespace: &str| {
            let Gvk { group, version, kind } = &gvk;
            for (part, text) in [
                ("group", &**group),
                ("version", version),
                ("kind", kind),
                ("namespace", namespace),
            ] {
                set(&format!("generate.kyverno.io/{role}-{part}"), text);
            }
        };
        set_type(
            "trigger",
            self.body.clone().unwrap_or_else(|| trigger.gvk()),
            &trigger.namespace,
        );
        if policy.kind.has_named_rules() {
            if let Some(source) = self.source {
                set_type("source", source.gvk(), source.namespace());
            }
            set(POLICY_NAMESPACE, &policy.namespace);
            set(RULE_NAME, self.rule);
        } else {
            set("generate.kyverno.io/trigger-name", &trigger.name);
        }
        if let Some(source) = self.source {
            set(SOURCE_UID, source.uid());
        }
    }
}

fn old_trigger(trigger: &Id) -> [&Str; 3] {
    [&trigger.kind, &trigger.namespace, &trigger.name]
}

pub(crate) fn is_managed(object: &Value) -> bool {
    object.labels()[MANAGED_BY] == "kyverno"
}

/// Whether the labels say that some policy generated the object.
pub(crate) fn is_generated(object: &Value) -> bool {
    [POLICY_NAME, OLD_POLICY_NAME]
        .iter()
        .any(|key| object.labels().get(key).is_some())
}

/// Whether either set of labels says that this policy generated the object.
pub(crate) fn is_generated_by(object: &Value, policy: &PolicyId) -> bool {
    let labels = object.labels();
    let name = value(&policy.name);
    let classic = policy.kind.has_named_rules();
    let is_in_namespace = !policy.kind.namespaced || object.namespace() == policy.namespace;
    let scope = labels[OLD_POLICY_KIND]
        .as_str()
        .is_none_or(|scope| (scope == "Namespace") == policy.kind.namespaced);
    let named = match labels.get(POLICY_NAME) {
        Some(label) if classic => {
            *label == &*name && labels.get(RULE_NAME).is_some() && labels[POLICY_NAMESPACE].text() == policy.namespace
        }
        Some(label) => *label == &*name && labels.get(RULE_NAME).is_none(),
        None => classic && labels[OLD_POLICY_NAME] == &*name,
    };
    is_in_namespace && scope && named
}

/// Whether the labels allow that this rule generated the object. Kyverno 1.9 named none.
pub(crate) fn allows_rule(object: &Value, rule: &str) -> bool {
    object.labels()[RULE_NAME]
        .as_str()
        .is_none_or(|label| label == value(rule))
}

/// Whether the labels name this trigger, by its UID or else as Kyverno 1.9 did.
pub(crate) fn names_trigger(object: &Value, trigger: &Id, uid: &str) -> bool {
    let mut by_name = OLD_TRIGGER.into_iter().zip(old_trigger(trigger));
    (!uid.is_empty() && trigger_uid(object) == uid) || by_name.all(|(key, text)| object.labels()[key] == &*value(text))
}

pub(crate) fn trigger_uid(object: &Value) -> &str {
    object.labels()[TRIGGER_UID].text()
}

/// Whether the object has the one label by which a user hands it over, and which [`selector`] finds.
pub(crate) fn is_handed_over(object: &Value, policy: &PolicyId) -> bool {
    object.labels()[POLICY_NAME] == &*value(&policy.name)
}

/// Whether the labels say that a rule with sync generated the object.
pub(crate) fn was_synchronized(object: &Value) -> bool {
    object.labels()[OLD_SYNCHRONIZE] == "enable"
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    fn policy(kind: &str, namespace: &str) -> PolicyId {
        PolicyId {
            kind: pintle_policy::Kind::named(kind).unwrap(),
            namespace: namespace.into(),
            name: "copy".into(),
        }
    }

    #[test]
    fn policies_that_share_a_name_do_not_share_copies() {
        let policies = [
            policy("ClusterPolicy", ""),
            policy("Policy", "shop"),
            policy("GeneratingPolicy", ""),
            policy("NamespacedGeneratingPolicy", "shop"),
        ];
        let trigger = &Id::new("v1", "ConfigMap", "shop", "switch");
        for policy in &policies {
            let mut object = json!({"metadata": {"namespace": "shop"}});
            Labels {
                policy,
                rule: "r",
                synchronize: true,
                trigger,
                body: None,
                trigger_uid: "1",
                source: None,
            }
            .stamp(&mut object);
            let owners: Vec<_> = policies
                .iter()
                .filter(|other| is_generated_by(&object, other))
                .collect();
            assert_eq!(owners, [policy]);
        }
    }

    #[test]
    fn any_name_gives_a_valid_label() {
        assert_eq!(value("system:node viewer."), "system-node-viewer");
        assert_eq!(value(&format!("{}-tail", "a".repeat(62))), "a".repeat(62));
    }
}
