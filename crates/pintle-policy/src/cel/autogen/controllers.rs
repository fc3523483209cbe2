//! Reads `autogen.podControllers`.

use pintle_api::Problems;
use pintle_value::{Path, Str, Value};

use crate::cel::spec_path;

/// A resource whose objects hold Pod templates.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Controller {
    pub(crate) group: Str,
    pub(crate) version: Str,
    pub(crate) plural: Str,
    /// Empty for a custom workload, since only a cluster knows it.
    pub(crate) kind: &'static str,
}

/// Group, kind and plural name. All are served as `v1`.
const BUILT_IN: [(&str, &str, &str); 6] = [
    ("apps", "DaemonSet", "daemonsets"),
    ("apps", "Deployment", "deployments"),
    ("apps", "ReplicaSet", "replicasets"),
    ("apps", "StatefulSet", "statefulsets"),
    ("batch", "CronJob", "cronjobs"),
    ("batch", "Job", "jobs"),
];

impl Controller {
    pub(super) fn is_custom(&self) -> bool {
        self.kind.is_empty()
    }

    fn built_in() -> impl Iterator<Item = Self> {
        let controller = |(group, kind, plural): (&str, _, &str)| Self {
            group: group.into(),
            version: "v1".into(),
            plural: plural.into(),
            kind,
        };
        BUILT_IN.into_iter().map(controller)
    }

    /// Reads `RESOURCE.VERSION.GROUP`, or a plural name alone, which stands for that resource in any group.
    fn parse(name: &str) -> Option<Self> {
        let (plural, version, group) = match *name.splitn(3, '.').collect::<Vec<_>>() {
            [plural] if plural.ends_with('s') && plural != "pods" => (plural, "*", "*"),
            [plural, version, group] if (version == "*" || is_name(version)) && group.split('.').all(is_name) => {
                (plural, version, group)
            }
            _ => return None,
        };
        if let Some(known) = Self::built_in().find(|it| it.plural == plural && (group == "*" || it.group == group)) {
            return Some(known);
        }
        is_name(plural).then(|| Self {
            group: group.into(),
            version: version.into(),
            plural: plural.into(),
            kind: "",
        })
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The controllers that a policy asks for, sorted. `takes_custom` says whether its kind can handle custom workloads.
pub(super) fn chosen(spec: &Value, takes_custom: bool, problems: &mut Problems) -> Vec<Controller> {
    let settings = &spec["autogen"]["podControllers"];
    if settings["enabled"].as_bool() == Some(false) {
        return Vec::new();
    }
    if settings["controllers"].is_null() {
        return Controller::built_in().collect();
    }
    let list = spec_path().key("autogen").key("podControllers").key("controllers");
    let names = settings["controllers"]
        .items()
        .iter()
        .enumerate()
        .filter(|(_, name)| **name != "none");
    let mut chosen: Vec<_> = names
        .filter_map(|(index, name)| read(name, takes_custom, &list.index(index), problems))
        .collect();
    chosen.sort();
    chosen.dedup();
    chosen
}

fn read(name: &Value, takes_custom: bool, path: &Path, problems: &mut Problems) -> Option<Controller> {
    let plurals = BUILT_IN.map(|(_, _, plural)| plural);
    let Some(controller) = Controller::parse(name.text()) else {
        let problem = problems.warning(path, format!("{name} is not a Pod controller, and is ignored"));
        problem.hint(format!("use {} or RESOURCE.VERSION.GROUP", plurals.join(", ")));
        return None;
    };
    if !controller.is_custom() {
        return Some(controller);
    }
    if !takes_custom {
        problems.warning(
            path,
            format!("{name} is ignored: a custom workload is not mutated, but its Pods are"),
        );
        return None;
    }
    if let Some(meant) = pintle_api::near_miss(name.text(), plurals) {
        let problem = problems.warning(path, format!("{name} is taken for a custom workload"));
        problem.hint(format!("did you mean {meant:?}? If not, write RESOURCE.VERSION.GROUP"));
    }
    Some(controller)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_controller() {
        let parts =
            |name| Controller::parse(name).map(|it| format!("{}/{}/{} {}", it.group, it.version, it.plural, it.kind));
        for (name, expected) in [
            ("jobs", "batch/v1/jobs Job"),
            ("deployments.v1.apps", "apps/v1/deployments Deployment"),
            (
                "statefulsets.v1beta1.apps.kruise.io",
                "apps.kruise.io/v1beta1/statefulsets ",
            ),
            ("rollouts.*.argoproj.io", "argoproj.io/*/rollouts "),
            ("rollouts", "*/*/rollouts "),
        ] {
            assert_eq!(parts(name).as_deref(), Some(expected));
        }
        for name in [
            "",
            "pods",
            "Deployments",
            "deployment",
            "jobs.batch",
            "*.v1.apps",
            "a.v1.*",
            "a/status.v1.b",
            "a..b",
        ] {
            assert_eq!(parts(name), None, "{name}");
        }
    }
}
