//! Extends what is written for Pods to the controllers that make them.
//!
//! For a built-in controller the expressions are rewritten, since its template has a known place. For a custom workload
//! they stay as they are, and the engine finds the templates in each object.

mod controllers;
mod relocate;

use pintle_api::Problems;
use pintle_value::{Value, json};

use self::controllers::Controller;
pub(super) use self::relocate::{TemplateMetadata, edit, relocate};
use super::kyverno::{self, AutogenSettings};

/// Where the objects that a derived rule matches have their Pod templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Templates {
    /// There is one, at this path, and the rule's expressions have been rewritten for it.
    At(&'static [&'static str]),
    /// They are searched for, and the rule runs on each as if it were a Pod.
    Anywhere,
}

/// The names in `status.autogen.configs`.
const CRONJOBS: (&str, Templates) = ("cronjobs", Templates::At(&["spec", "jobTemplate", "spec", "template"]));
const DEFAULTS: (&str, Templates) = ("defaults", Templates::At(&["spec", "template"]));
const CUSTOM: (&str, Templates) = ("extract", Templates::Anywhere);

/// A policy's spec for the controllers that have their templates in one place.
pub(super) struct Variant {
    pub(super) name: &'static str,
    pub(super) templates: Templates,
    pub(super) controllers: Vec<Controller>,
    pub(super) spec: Value,
}

pub(super) fn variants(spec: &Value, autogen_settings: &AutogenSettings, problems: &mut Problems) -> Vec<Variant> {
    let Some(rule) = pod_rule(spec) else { return Vec::new() };
    let chosen = controllers::chosen(spec, autogen_settings.takes_custom_workloads, problems);
    let variant = |(name, templates)| {
        let controllers: Vec<_> = chosen
            .iter()
            .filter(|it| layout(it) == (name, templates))
            .cloned()
            .collect();
        if controllers.is_empty() {
            return None;
        }
        let mut spec = spec.clone();
        spec.set(
            &["matchConstraints", "resourceRules"],
            resource_rules(&controllers, &rule["operations"]),
        );
        if let Templates::At(template) = templates {
            for path in &autogen_settings.expressions {
                edit(&mut spec, path, &|source| {
                    relocate(source, template, autogen_settings.template_metadata)
                });
            }
        }
        Some(Variant {
            name,
            templates,
            controllers,
            spec,
        })
    };
    [CRONJOBS, DEFAULTS, CUSTOM].into_iter().filter_map(variant).collect()
}

fn layout(controller: &Controller) -> (&'static str, Templates) {
    match controller.kind {
        _ if controller.is_custom() => CUSTOM,
        "CronJob" => CRONJOBS,
        _ => DEFAULTS,
    }
}

/// The policy's one resource rule, if it is for all Pods and nothing else.
fn pod_rule(spec: &Value) -> Option<&Value> {
    let constraints = &spec["matchConstraints"];
    let [rule] = constraints["resourceRules"].items() else {
        return None;
    };
    let only = |field: &str, wanted: &str| matches!(rule[field].items(), [value] if *value == wanted);
    let selector = &constraints["objectSelector"];
    let lists = [
        &constraints["excludeResourceRules"],
        &rule["resourceNames"],
        &selector["matchExpressions"],
    ];
    let narrowed = lists.iter().any(|list| !list.items().is_empty()) || selector["matchLabels"].entries().len() > 0;
    let pods = only("apiGroups", "") && only("apiVersions", "v1") && only("resources", "pods");
    (pods && !narrowed && kyverno::payload(spec).is_none()).then_some(rule)
}

fn resource_rules(controllers: &[Controller], operations: &Value) -> Value {
    let same_api = |left: &Controller, right: &Controller| left.group == right.group && left.version == right.version;
    Value::array(controllers.chunk_by(same_api).map(|controllers| {
        Value::object([
            (
                "apiGroups",
                Value::array(controllers.first().map(|controller| &controller.group)),
            ),
            (
                "apiVersions",
                Value::array(controllers.first().map(|controller| &controller.version)),
            ),
            ("operations", operations.clone()),
            (
                "resources",
                Value::array(controllers.iter().map(|controller| &controller.plural)),
            ),
        ])
    }))
}

/// What `status.autogen` shows.
pub(super) fn status(variants: &[Variant]) -> Value {
    let target =
        |it: &Controller| json!({"group": it.group, "kind": it.kind, "resource": it.plural, "version": it.version});
    let config = |variant: &Variant| {
        let targets = Value::array(variant.controllers.iter().map(target));
        (
            variant.name,
            Value::object([("spec", variant.spec.clone()), ("targets", targets)]),
        )
    };
    Value::object((!variants.is_empty()).then(|| ("configs", Value::object(variants.iter().map(config)))))
}
