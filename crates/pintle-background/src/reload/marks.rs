//! The marks that a restart writes to a workload. A mark holds the hash of the data that the restart was for.
//!
//! The names and values are Reloader's, so that each of the two sees what the other has done.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use pintle_value::{Str, Value, format_str, json};

use super::options::{ROLLOUT_STRATEGY, ReloadOptions, Strategy};
use super::template;
use crate::Id;

const VARIABLE_PREFIX: &str = "STAKATER_";
const LAST_RELOADED: &str = "reloader.stakater.com/last-reloaded-from";
/// Our own field in that annotation. Reloader's fields hold the last source, and this one holds the others.
const OTHERS: &str = "others";
const MAX_OTHERS: usize = 64;

/// Pairs of a source's variable and a hash.
pub(super) type Marks = BTreeSet<(Str, Str)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Variables,
    Annotation,
    /// An Argo Rollout's `restartAt`. The annotation goes on the Rollout itself.
    RestartAt,
}

pub(super) fn variable(kind: &str, name: &str) -> Str {
    let words: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    format_str!(
        "{VARIABLE_PREFIX}{}_{}",
        words.join("_").to_ascii_uppercase(),
        kind.to_ascii_uppercase()
    )
}

/// Whether a member of an object within a workload may be the hash of a Secret.
pub fn holds_hash(parent: &Value, key: &str) -> bool {
    let name = parent["name"].text();
    key == LAST_RELOADED || (key == "value" && name.starts_with(VARIABLE_PREFIX) && name.ends_with("_SECRET"))
}

impl Method {
    pub(super) fn of(workload: &Value, options: &ReloadOptions) -> Self {
        let asked = options.annotation(workload.annotations(), ROLLOUT_STRATEGY);
        match options.strategy {
            _ if workload.kind() == "Rollout" && asked == Some("restart") => Self::RestartAt,
            Strategy::Variables => Self::Variables,
            Strategy::Annotation => Self::Annotation,
        }
    }

    pub(super) fn read(self, workload: &Value) -> Marks {
        let template = template::of(workload);
        match self {
            Self::Variables => {
                let all = template["spec"]["containers"]
                    .items()
                    .iter()
                    .flat_map(|container| container["env"].items());
                let ours = all.filter(|variable| variable["name"].text().starts_with(VARIABLE_PREFIX));
                ours.map(|variable| (variable["name"].text().into(), variable["value"].text().into()))
                    .collect()
            }
            Self::Annotation => read_annotation(template).into_iter().collect(),
            Self::RestartAt => read_annotation(workload).into_iter().collect(),
        }
    }

    /// When the annotation was last written, in seconds. Every restart that finds its mark in place writes it.
    pub(super) fn reloaded_at(self, workload: &Value) -> Option<i64> {
        let holder = match self {
            Self::Variables | Self::Annotation => template::of(workload),
            Self::RestartAt => workload,
        };
        last_reloaded(holder)["observedAt"].as_i64()
    }

    /// The workload as restarted for a source that now has this hash.
    pub(super) fn write(self, mut workload: Value, source: &Id, hash: &Str, now: Timestamp) -> Value {
        let mut template = template::of(&workload).clone();
        let position = template::container(&template, &source.kind, &source.name);
        let container = template["spec"]["containers"][position]["name"].clone();
        match self {
            Self::Variables => {
                set_variable(&mut template, position, &variable(&source.kind, &source.name), hash);
                // The variable may have this value from long ago, and only a change of the template restarts the Pods.
                if template == *template::of(&workload) {
                    write_annotation(&mut template, source, hash, &container, now);
                }
            }
            Self::Annotation => write_annotation(&mut template, source, hash, &container, now),
            Self::RestartAt => {
                write_annotation(&mut workload, source, hash, &container, now);
                workload.set(&["spec", "restartAt"], format!("{now:.0}"));
            }
        }
        workload.set(template::path(&workload), template);
        workload
    }
}

/// When somebody else last set a Rollout's `restartAt`, in seconds.
pub(super) fn restarted_by_other(rollout: &Value) -> Option<i64> {
    let time = rollout["spec"]["restartAt"]
        .text()
        .parse::<Timestamp>()
        .ok()?
        .as_second();
    (last_reloaded(rollout)["observedAt"].as_i64() != Some(time)).then_some(time)
}

/// Sets the variable in the container at `position`. Any other container that has it is updated too, so that no stale
/// mark stays behind.
fn set_variable(template: &mut Value, position: usize, name: &str, hash: &Str) {
    let mark = json!({"name": name, "value": hash});
    let mut containers = template["spec"]["containers"].items().to_vec();
    for (at, container) in containers.iter_mut().enumerate() {
        let mut variables = container["env"].items().to_vec();
        match variables.iter_mut().find(|variable| variable["name"] == name) {
            Some(variable) => *variable = mark.clone(),
            None if at == position => variables.push(mark.clone()),
            None => continue,
        }
        container.set(&["env"], Value::array(variables));
    }
    template.set(&["spec", "containers"], Value::array(containers));
}

fn last_reloaded(holder: &Value) -> Value {
    json::parse(holder.annotations()[LAST_RELOADED].text()).unwrap_or_default()
}

fn read_annotation(holder: &Value) -> BTreeMap<Str, Str> {
    let note = last_reloaded(holder);
    let others = note[OTHERS]
        .entries()
        .map(|(variable, hash)| (variable.clone(), hash.text().into()));
    let last = note["hash"]
        .as_str()
        .map(|hash| (variable(note["type"].text(), note["name"].text()), hash.into()));
    others.chain(last).collect()
}

fn write_annotation(holder: &mut Value, source: &Id, hash: &Str, container: &Value, now: Timestamp) {
    let mut others = read_annotation(holder);
    others.remove(&variable(&source.kind, &source.name));
    let mut note = json!({
        "type": source.kind.to_ascii_uppercase(),
        "name": source.name,
        "namespace": source.namespace,
        "hash": hash,
        "containerRefs": [container],
        "observedAt": now.as_second(),
    });
    if !others.is_empty() {
        note.set(&[OTHERS], Value::object(others.into_iter().take(MAX_OTHERS)));
    }
    holder.set(&["metadata", "annotations", LAST_RELOADED], note.to_string());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_reads_back_what_it_wrote_for_each_source() {
        let [one, two] = ["tls--a.b", "db"].map(|name| Id::new("v1", "Secret", "shop", name));
        for method in [Method::Variables, Method::Annotation, Method::RestartAt] {
            let mut workload = json!({"spec": {"template": {"spec": {"containers": [{"name": "app"}]}}}});
            for (source, hash) in [(&one, "1"), (&two, "2"), (&one, "3")] {
                workload = method.write(workload, source, &hash.into(), Timestamp::UNIX_EPOCH);
            }
            let expected = [("STAKATER_DB_SECRET", "2"), ("STAKATER_TLS_A_B_SECRET", "3")];
            assert_eq!(
                method.read(&workload),
                expected.map(|(name, hash)| (name.into(), hash.into())).into()
            );
            assert_eq!(restarted_by_other(&workload), None);
            let later = Timestamp::from_second(1).unwrap();
            assert_ne!(
                method.write(workload.clone(), &one, &"3".into(), later)["spec"],
                workload["spec"]
            );
        }
    }
}
