//! Extends what is written for Pods to the controllers that make them.
//!
//! The syntax tree says what to move. The text around it is kept as written, since users read it in `status.autogen`.

use pintle_api::Problems;
use pintle_cel::syntax::{self, Expr, Kind};
use pintle_value::{Value, json};

use super::kyverno::{self, Extension};
use super::spec_path;

/// A kind that has a Pod template. All are served as `v1`.
#[derive(Clone, Copy)]
pub(super) struct Controller {
    pub(super) group: &'static str,
    pub(super) kind: &'static str,
    plural: &'static str,
}

const fn controller(group: &'static str, kind: &'static str, plural: &'static str) -> Controller {
    Controller { group, kind, plural }
}

/// Names in `status.autogen.configs`, each with the place of the template and the kinds that have it there.
const LAYOUTS: [(&str, &[&str], &[Controller]); 2] = [
    ("cronjobs", &["spec", "jobTemplate", "spec", "template"], &[controller("batch", "CronJob", "cronjobs")]),
    (
        "defaults",
        &["spec", "template"],
        &[
            controller("apps", "DaemonSet", "daemonsets"),
            controller("apps", "Deployment", "deployments"),
            controller("apps", "ReplicaSet", "replicasets"),
            controller("apps", "StatefulSet", "statefulsets"),
            controller("batch", "Job", "jobs"),
        ],
    ),
];

/// What is read from the template, besides the Pod's `spec`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moved {
    /// All of `metadata` but the namespace, which templates do not have.
    Metadata,
    LabelsAndAnnotations,
}

/// A policy's spec, rewritten for some controllers.
pub(super) struct Variant {
    pub(super) name: &'static str,
    pub(super) controllers: Vec<Controller>,
    pub(super) spec: Value,
}

pub(super) fn variants(spec: &Value, extension: &Extension, problems: &mut Problems) -> Vec<Variant> {
    let Some(rule) = pod_rule(spec) else { return Vec::new() };
    let chosen = &spec["autogen"]["podControllers"]["controllers"];
    let known = LAYOUTS.iter().flat_map(|(_, _, controllers)| *controllers).map(|controller| controller.plural);
    for (index, name) in chosen.items().iter().enumerate() {
        if name.text() != "none" && !known.clone().any(|plural| *name == plural) {
            let path = spec_path().key("autogen").key("podControllers").key("controllers").index(index);
            let problem = problems.warning(&path, format!("{name} is not a Pod controller, and is ignored"));
            problem.hint(format!("use {}", known.clone().collect::<Vec<_>>().join(", ")));
        }
    }
    let is_chosen = |it: &&Controller| chosen.is_null() || chosen.items().iter().any(|name| *name == it.plural);
    let variant = |(name, template, controllers): (_, _, &[Controller])| {
        let controllers: Vec<_> = controllers.iter().filter(is_chosen).copied().collect();
        if controllers.is_empty() {
            return None;
        }
        let mut spec = spec.clone();
        spec.set(&["matchConstraints", "resourceRules"], resource_rules(&controllers, &rule["operations"]));
        for path in &extension.expressions {
            edit(&mut spec, path, &|source| relocate(source, template, extension.moved));
        }
        Some(Variant { name, controllers, spec })
    };
    LAYOUTS.into_iter().filter_map(variant).collect()
}

/// The policy's one resource rule, if it is for all Pods and nothing else.
fn pod_rule(spec: &Value) -> Option<&Value> {
    let constraints = &spec["matchConstraints"];
    let [rule] = constraints["resourceRules"].items() else { return None };
    let only = |field: &str, wanted: &str| matches!(rule[field].items(), [value] if *value == wanted);
    let selector = &constraints["objectSelector"];
    let lists = [&constraints["excludeResourceRules"], &rule["resourceNames"], &selector["matchExpressions"]];
    let narrowed = lists.iter().any(|list| !list.items().is_empty()) || selector["matchLabels"].entries().len() > 0;
    let pods = only("apiGroups", "") && only("apiVersions", "v1") && only("resources", "pods");
    (pods && !narrowed && kyverno::payload(spec).is_none()).then_some(rule)
}

fn resource_rules(controllers: &[Controller], operations: &Value) -> Value {
    Value::array(controllers.chunk_by(|left, right| left.group == right.group).map(|same_group| {
        Value::object([
            ("apiGroups", Value::array(same_group.first().map(|controller| controller.group))),
            ("apiVersions", Value::array(["v1"])),
            ("operations", operations.clone()),
            ("resources", Value::array(same_group.iter().map(|controller| controller.plural))),
        ])
    }))
}

/// Changes each string at `path`, going through every entry of the lists on the way.
pub(super) fn edit(value: &mut Value, path: &[&str], change: &dyn Fn(&str) -> String) {
    match (value, path) {
        (Value::Array(items), _) => items.make_mut().iter_mut().for_each(|item| edit(item, path, change)),
        (Value::String(text), []) => *text = change(text).into(),
        (value, [field, rest @ ..]) => value.get_mut(field).into_iter().for_each(|inner| edit(inner, rest, change)),
        _ => {}
    }
}

/// What `status.autogen` shows.
pub(super) fn status(variants: &[Variant]) -> Value {
    let target = |it: &Controller| json!({"group": it.group, "kind": it.kind, "resource": it.plural, "version": "v1"});
    let config = |variant: &Variant| {
        let targets = Value::array(variant.controllers.iter().map(target));
        (variant.name, Value::object([("spec", variant.spec.clone()), ("targets", targets)]))
    };
    Value::object((!variants.is_empty()).then(|| ("configs", Value::object(variants.iter().map(config)))))
}

/// Rewrites an expression about a Pod to be about the Pod template at `template`. One that does not parse is kept.
pub(super) fn relocate(source: &str, template: &[&str], moved: Moved) -> String {
    syntax::parse(source).map_or_else(|_| source.into(), |tree| Relocation { source, template, moved }.all(&tree))
}

#[derive(Clone, Copy)]
struct Relocation<'a> {
    source: &'a str,
    template: &'a [&'a str],
    moved: Moved,
}

impl Relocation<'_> {
    fn all(self, tree: &Expr) -> String {
        // Each edit inserts text at an offset, so edits can nest without a node being printed again.
        let mut insertions = Vec::new();
        let mut pending = vec![tree];
        while let Some(node) = pending.pop() {
            if let Kind::Struct { name, .. } = &node.kind {
                self.constructor(node, name, &mut insertions);
            }
            match node.path() {
                Some(path) => insertions.extend(self.selection(node, &path)),
                None => pending.extend(node.children()),
            }
        }
        insertions.sort_by_key(|(offset, _)| *offset);
        let mut text = self.source.to_owned();
        insertions.iter().rev().for_each(|(offset, inserted)| text.insert_str(*offset, inserted));
        text
    }

    /// Puts the template's path after the object in a chain such as `object.spec.containers`.
    fn selection(self, chain: &Expr, path: &[&str]) -> Option<(usize, String)> {
        let (["object" | "oldObject", fields @ ..] | ["request", "object" | "oldObject", fields @ ..]) = path else {
            return None;
        };
        let moves = match (fields, self.moved) {
            (["spec", ..] | ["metadata", "labels" | "annotations", ..], _) => true,
            (["metadata", "namespace", ..], _) => false,
            (["metadata", ..], moved) => moved == Moved::Metadata,
            _ => false,
        };
        let object = fields.iter().try_fold(chain, |node, _| node.children().first().copied())?;
        moves.then(|| (object.span.end, self.suffix(self.template.len())))
    }

    /// Renames `Object.spec{..}` for its new place, and puts the fields of `Object{..}` inside the template.
    fn constructor(self, node: &Expr, name: &str, insertions: &mut Vec<(usize, String)>) {
        let after_root = node.span.start + "Object".len();
        if name == "Object" {
            let levels = self.template.iter().zip(1..);
            let opening = levels.map(|(field, depth)| format!("{{{field}: Object{}", self.suffix(depth))).collect();
            insertions.extend([(after_root, opening), (node.span.end, "}".repeat(self.template.len()))]);
        } else if name.starts_with("Object.") {
            insertions.push((after_root, self.suffix(self.template.len())));
        }
    }

    /// The first steps of the template's path, each after a dot.
    fn suffix(self, steps: usize) -> String {
        self.template.iter().take(steps).flat_map(|field| [".", field]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_selections_and_leaves_text_alone() {
        for (source, expected) in [
            ("has(object.spec.x) && oldObject.?spec.y", "has(object.T.spec.x) && oldObject.T.?spec.y"),
            ("request.object['spec'].a[object.spec.i]", "request.object.T['spec'].a[object.T.spec.i]"),
            (
                "object.metadata.name + object.metadata.?namespace",
                "object.T.metadata.name + object.metadata.?namespace",
            ),
            ("'object.spec' + object.kind + a.object.spec // object.spec", ""),
            ("namespaceObject.metadata.name + object.specs", ""),
            ("object.spec +", ""),
            (
                "c ? Object{spec: Object.spec{a: 1}} : Object{}",
                "c ? Object{T: Object.T{spec: Object.T.spec{a: 1}}} : Object{T: Object.T{}}",
            ),
        ] {
            assert_eq!(relocate(source, &["T"], Moved::Metadata), if expected.is_empty() { source } else { expected });
        }
    }

    #[test]
    fn a_mutation_keeps_the_controllers_name() {
        let moved = relocate("object.metadata.labels[object.metadata.name]", &["T"], Moved::LabelsAndAnnotations);
        assert_eq!(moved, "object.T.metadata.labels[object.metadata.name]");
    }
}
