//! Derives rules for Pod controllers from rules for Pods.

use pintle_value::{Object, Path, Step, Value};

use super::braces::{self, Piece};
use super::{admission, reference};
use crate::cel;
use crate::matcher::{Matcher, TypePattern};

/// Starts the name of every derived rule.
pub(super) const PREFIX: &str = "autogen-";

const ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";
const MAX_NAME: usize = 63;

/// Each built-in controller, with the way in which derived rules name it.
const CONTROLLERS: [(&str, &str); 7] = [
    ("CronJob", "batch/v1/CronJob"),
    ("DaemonSet", "apps/v1/DaemonSet"),
    ("Deployment", "apps/v1/Deployment"),
    ("Job", "batch/v1/Job"),
    ("ReplicaSet", "apps/v1/ReplicaSet"),
    ("ReplicationController", "v1/ReplicationController"),
    ("StatefulSet", "apps/v1/StatefulSet"),
];

/// Controllers that keep their Pod template in the same place.
struct ControllerGroup<'a> {
    prefix: &'static str,
    template: &'static [&'static str],
    kinds: Vec<&'a str>,
}

/// A rule for Pod controllers.
pub(super) struct DerivedRule {
    /// The position of the rule that it comes from.
    pub(super) index: usize,
    pub(super) written: Value,
    /// Set if its `match` also names other kinds than its controllers. Those have no Pod template to check or change.
    pub(super) only_for: Option<Matcher>,
}

pub(super) fn derive(policy: &Value, rules: &[Value]) -> Vec<DerivedRule> {
    let is_controller_or_pod = |kind: &Value| *kind == "Pod" || CONTROLLERS.iter().any(|(name, _)| kind == name);
    let all_kinds = rules
        .iter()
        .flat_map(|rule| kinds(&rule["match"]).chain(kinds(&rule["exclude"])));
    if !rules.iter().all(permits_autogen) || !all_kinds.into_iter().any(is_controller_or_pod) {
        return Vec::new();
    }
    let mut names: Vec<_> = match policy.annotations()[ANNOTATION].text() {
        "" | "all" => CONTROLLERS.iter().map(|(name, _)| *name).collect(),
        "none" => Vec::new(),
        listed => listed
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .collect(),
    };
    names.sort_unstable();
    let qualified = names.into_iter().map(|name| {
        CONTROLLERS
            .iter()
            .find(|(known, _)| *known == name)
            .map_or(name, |(_, full)| full)
    });
    let (cron_jobs, others) = qualified.partition(|kind| kind.ends_with("/CronJob"));
    let groups = [
        ControllerGroup {
            prefix: PREFIX,
            template: &["spec", "template"],
            kinds: others,
        },
        ControllerGroup {
            prefix: "autogen-cronjob-",
            template: &["spec", "jobTemplate", "spec", "template"],
            kinds: cron_jobs,
        },
    ];
    let for_pods = rules.iter().enumerate().filter(|(_, rule)| is_for_pods(rule));
    let groups = groups.iter().filter(|group| !group.kinds.is_empty());
    for_pods
        .flat_map(|(index, rule)| {
            groups.clone().map(move |group| {
                let written = group.derive(rule);
                DerivedRule {
                    index,
                    only_for: group.controller_matcher(&written),
                    written,
                }
            })
        })
        .collect()
}

/// The `resources` of each filter of a `match` or an `exclude`.
fn descriptions(block: &Value) -> impl Iterator<Item = &Value> {
    block["any"]
        .items()
        .iter()
        .chain(block["all"].items())
        .chain([block])
        .map(|filter| &filter["resources"])
}

pub(super) fn kinds(block: &Value) -> impl Iterator<Item = &Value> {
    descriptions(block).flat_map(|resources| resources["kinds"].items())
}

fn is_pod(kind: &Value) -> bool {
    TypePattern::parse(kind.text())
        .is_some_and(|kind| kind.name.pattern().as_str() == "Pod" && kind.subresource.as_str().is_empty())
}

/// One rule that cannot be carried over to controllers switches autogen off for its whole policy.
fn permits_autogen(rule: &Value) -> bool {
    let is_general = |resources: &Value| {
        let kinds = resources["kinds"].items();
        resources["name"].text().is_empty()
            && resources["names"].items().is_empty()
            && resources["selector"].is_null()
            && resources["annotations"].is_null()
            && (kinds.len() <= 1 || !kinds.iter().any(is_pod))
    };
    !admission::generates(rule)
        && !has_json_patch(&rule["mutate"])
        && descriptions(&rule["match"])
            .chain(descriptions(&rule["exclude"]))
            .all(is_general)
}

fn has_json_patch(mutation: &Value) -> bool {
    !mutation["patchesJson6902"].text().is_empty() || mutation["foreach"].items().iter().any(has_json_patch)
}

fn is_for_pods(rule: &Value) -> bool {
    let mut excluded = kinds(&rule["exclude"]).peekable();
    !rule["name"].text().starts_with(PREFIX)
        && rule["mutate"]["targets"].items().is_empty()
        && rule["validate"]["manifests"].is_null()
        && kinds(&rule["match"]).any(is_pod)
        && (excluded.peek().is_none() || excluded.any(is_pod))
}

impl ControllerGroup<'_> {
    fn derive(&self, rule: &Value) -> Value {
        let mut derived = reference::map_strings(rule, &Path::root(), &mut |text, path| {
            let is_expression = match path.steps() {
                [.., Step::Key(parent), Step::Key(key)] => parent == "variable" && key == "jmesPath",
                [.., Step::Index(_), Step::Key(key)] => key == "list",
                _ => false,
            };
            text.contains("request").then(|| {
                if is_expression {
                    self.relocate_expression(text)
                } else {
                    self.relocate_variables(text)
                }
            })
        });
        let name = format!("{}{}", self.prefix, rule["name"].text());
        derived.set(
            &["name"],
            name.get(..name.floor_char_boundary(MAX_NAME)).unwrap_or_default(),
        );
        for key in ["match", "exclude"] {
            if let Some(block) = derived.get_mut(key) {
                self.retarget(block);
            }
        }
        cel::relocate_embedded(&mut derived, self.template);
        if let Some(body) = derived.get_mut("mutate") {
            self.nest_shapes(body, true);
        }
        if let Some(body) = derived.get_mut("validate") {
            self.nest_shapes(body, true);
            for key in ["object", "oldObject"] {
                if let Some(shape) = body.get_mut("assert").and_then(|tree| tree.get_mut(key)) {
                    self.nest(shape);
                }
            }
        }
        derived
    }

    fn controller_matcher(&self, derived: &Value) -> Option<Matcher> {
        if kinds(&derived["match"]).all(|kind| self.kinds.contains(&kind.text())) {
            return None;
        }
        let controllers = self.kinds.iter().filter_map(|kind| TypePattern::parse(kind));
        Some(Matcher::Types(controllers.collect()))
    }

    /// Makes a `match` or an `exclude` name the controllers where it named Pods.
    fn retarget(&self, block: &mut Value) {
        let replace = |filter: &mut Value| {
            let kinds = filter["resources"]["kinds"].items();
            if kinds.iter().any(is_pod) || (self.prefix != PREFIX && !kinds.is_empty()) {
                filter.set(&["resources", "kinds"], Value::array(self.kinds.iter().copied()));
            }
        };
        for key in ["any", "all"] {
            items_mut(block, key).for_each(replace);
        }
        replace(block);
        if block["resources"].is_null() {
            block.set(&["resources"], Object::new());
        }
    }

    /// Moves the patterns and overlays that describe the whole Pod under the template.
    fn nest_shapes(&self, body: &mut Value, is_whole_pod: bool) {
        if let Some(overlay) = body.get_mut("patchStrategicMerge") {
            self.nest(overlay);
        }
        if is_whole_pod {
            if let Some(pattern) = body.get_mut("pattern") {
                self.nest(pattern);
            }
            items_mut(body, "anyPattern").for_each(|shape| self.nest(shape));
        }
        for each in items_mut(body, "foreach") {
            let stays_on_pod = is_whole_pod && each["elementScope"].as_bool() == Some(false);
            self.nest_shapes(each, stays_on_pod);
        }
    }

    fn nest(&self, shape: &mut Value) {
        let inner = std::mem::take(shape);
        shape.set(self.template, inner);
    }

    fn relocate_variables(&self, text: &str) -> String {
        let relocated = braces::pieces(text).into_iter().map(|piece| match piece {
            Piece::Text(text) => text.to_owned(),
            Piece::Variable(variable) => {
                let (open, rest) = variable.written.split_at(variable.body_offset);
                format!(
                    "{open}{}{}",
                    self.relocate_expression(variable.body),
                    rest.get(variable.body.len()..).unwrap_or_default()
                )
            }
        });
        relocated.collect()
    }

    /// Inserts the template's path before a Pod's `spec` or `metadata`. `request."object"` is the documented way
    /// to keep a path on the controller.
    fn relocate_expression(&self, expression: &str) -> String {
        let paths = braces::outline(expression)
            .map(|outline| outline.root_paths())
            .unwrap_or_default();
        let mut offsets: Vec<_> = (paths.iter())
            .filter_map(|path| match path.segments.as_slice() {
                [(root, _), (_, object), (field, span), ..]
                    if root == "request"
                        && matches!(expression.get(object.clone()), Some("object" | "oldObject"))
                        && (field == "spec" || field == "metadata") =>
                {
                    Some(span.start)
                }
                _ => None,
            })
            .collect();
        offsets.sort_unstable();
        let mut relocated = expression.to_owned();
        for offset in offsets.into_iter().rev() {
            relocated.insert_str(offset, &format!("{}.", self.template.join(".")));
        }
        self.relocate_variables(&relocated)
    }
}

fn items_mut<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = object.get_mut(key).and_then(|list| {
        if let Value::Array(items) = list {
            Some(items.make_mut())
        } else {
            None
        }
    });
    list.into_iter().flatten()
}
