//! The triggers, sources and rules of the simulation, and what each rule asks for.

use std::sync::LazyLock;

use pintle_background::Id;
use pintle_value::{Value, json, yaml};

use crate::cluster::{id, object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trigger {
    A,
    B,
    /// In a namespace that `resourceFilters` leave out.
    Filtered,
    /// A Namespace. The others are ConfigMaps.
    Team,
}

impl Trigger {
    pub(super) const ALL: [Self; 4] = [Self::A, Self::B, Self::Filtered, Self::Team];

    pub(super) fn name(self) -> &'static str {
        ["a", "b", "c", "team"][self as usize]
    }

    pub(super) fn id(self) -> &'static Id {
        static IDS: LazyLock<[Id; 4]> = LazyLock::new(|| {
            let [a, b, c] = ["triggers/a", "triggers/b", "kube-system/c"].map(|path| id("ConfigMap", path));
            [a, b, c, id("Namespace", "team")]
        });
        &IDS[self as usize]
    }
}

pub(super) const SOURCES: [&str; 2] = ["s0", "s1"];
/// The Deployments that each trigger has in the namespace of its name.
pub(super) const WORKLOADS: [&str; 2] = ["api", "web"];
/// The namespaces that are always there.
pub(super) const NAMESPACES: [&str; 10] = [
    "triggers",
    "kube-system",
    "sources",
    "shop",
    "a",
    "b",
    "c",
    "cel-a",
    "cel-b",
    "cel-c",
];

/// In the order of `rules.yaml`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    /// Made from the trigger's value, the policy's, and a password.
    Data,
    Clone,
    List,
    /// One object that all triggers want.
    Shared,
    /// Triggered by a Namespace.
    Tenant,
    /// The one rule of a GeneratingPolicy.
    Cel,
    RestartByRandom,
    RestartByVersion,
}

impl Rule {
    pub(super) fn restarts(self) -> bool {
        matches!(self, Self::RestartByRandom | Self::RestartByVersion)
    }

    pub(super) fn may_make(self, place: &Id) -> bool {
        Trigger::ALL
            .into_iter()
            .flat_map(|it| self.products(it))
            .any(|(path, _)| id("Secret", &path) == *place)
    }

    /// The Secrets that it may generate for a trigger, each with its source if it has one.
    pub(super) fn products(self, trigger: Trigger) -> Vec<(String, Option<usize>)> {
        let name = trigger.name();
        match (self, trigger == Trigger::Team) {
            (Self::Data, false) => vec![(format!("shop/data-{name}"), None)],
            (Self::Clone, false) => vec![(format!("shop/clone-{name}"), Some(0))],
            (Self::List, false) => (0..2)
                .map(|source| (format!("{name}/{}", SOURCES[source]), Some(source)))
                .collect(),
            (Self::Shared, false) => vec![("shop/shared".into(), None)],
            (Self::Cel, false) => vec![(format!("cel-{name}/s1"), Some(1))],
            (Self::Tenant, true) => vec![("team/tenant".into(), None)],
            _ => Vec::new(),
        }
    }
}

/// What a policy says. The switches hold for all of its rules.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Spec {
    pub(super) rules: Vec<Rule>,
    pub(super) sync: bool,
    pub(super) orphan: bool,
    pub(super) existing: bool,
    pub(super) value: u32,
}

impl Spec {
    pub(super) fn of(rules: &[Rule]) -> Self {
        Self {
            rules: rules.to_vec(),
            sync: true,
            orphan: false,
            existing: false,
            value: 0,
        }
    }

    pub(super) fn document(&self, name: &str) -> Value {
        static RULES: LazyLock<Vec<Value>> = LazyLock::new(|| yaml::parse_all(include_str!("rules.yaml")).unwrap());
        let switches = [
            ("synchronize", self.sync),
            ("orphanDownstreamOnPolicyDelete", self.orphan),
            ("generateExisting", self.existing),
        ];
        if self.rules == [Rule::Cel] {
            let mut spec = RULES[Rule::Cel as usize].clone();
            switches
                .iter()
                .for_each(|(switch, on)| spec.set(&["evaluation", switch, "enabled"], *on));
            return object("GeneratingPolicy", name, json!({"spec": spec}));
        }
        let rules = self.rules.iter().map(|rule| {
            let mut document = RULES[*rule as usize].clone();
            if !rule.restarts() {
                switches
                    .iter()
                    .for_each(|(switch, on)| document.set(&["generate", switch], *on));
            }
            if !document["generate"]["data"].is_null() {
                document.set(&["generate", "data", "data", "policy"], token(self.value));
            }
            document
        });
        let mut policy = object("ClusterPolicy", name, json!({}));
        policy.set(&["spec", "rules"], Value::array(rules));
        policy
    }
}

/// A value that is also valid in a Secret.
pub(super) fn token(number: u32) -> String {
    format!("v{number:03}")
}

/// The value of every write that is refused or is a dry run.
pub(super) const NEVER_STORED: &str = "none";
