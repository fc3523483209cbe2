//! Runs what is written for Pods on the objects that hold Pod templates.

use pintle_policy::cel::{Body, Mutation, Program};
use pintle_policy::matcher::TypePattern;
use pintle_value::{Path, Step, Value, format_str};

use super::run_once;
use super::runs::Runs;
use super::wording::Wording;
use crate::context::Context;
use crate::{Effect, Reason, Request, Status, Verdict, trace};

/// A built-in controller's request as exceptions see it: `spec` has the fields of the template's spec beside its own.
/// So an exception that was written for Pods works, and so does one that was written for the controller.
pub(super) fn with_pod_spec(request: &Request, template: &[&str]) -> Request {
    let merged = |controller: &Value| {
        let mut merged = controller.clone();
        for (field, value) in controller.at(template).unwrap_or(Value::NULL)["spec"].entries() {
            merged.set(&["spec", field], value);
        }
        merged
    };
    request
        .clone()
        .with_object(merged(request.object()))
        .with_old_object(merged(request.old_object()))
}

/// Runs a program that was rewritten for a built-in controller.
///
/// A JSON patch is not rewritten. Applied to the template, one that appends to a list would append again in the
/// ReplicaSet and in the Pod. So a patch that does not fit the controller is left for the Pods.
pub(super) fn on_controller(program: &Program, cx: Context<'_>) -> Verdict {
    let verdict = run_once(program, cx, None);
    let is_patch = |step: &Mutation| matches!(step, Mutation::Patch(_));
    let has_json_patch = matches!(&program.body, Body::Mutate(mutations) if mutations.steps.iter().any(is_patch));
    if has_json_patch && verdict.reason == Some(Reason::Evaluation) {
        let message = format_str!(
            "the patch applies to the Pods and not to their controller: {}",
            verdict.message
        );
        return Verdict::skip(Reason::NotApplicable, message);
    }
    verdict
}

/// Runs a program on each Pod template of a custom workload.
pub(super) fn on_workload(program: &Program, cx: Context<'_>) -> Verdict {
    let mut workload = cx.request.object().clone();
    let mut runs = Runs::new(cx);
    for path in templates(cx.request.subject()) {
        if let Err(error) = cx.policy_access.world().check_deadline() {
            return Verdict::error(&error).because(Reason::from(&error));
        }
        let request = &pod_request(cx.request, &path);
        let step = || trace::Step::new(trace::Kind::Object, format!("pod template at {path}"));
        let work = || run_once(program, Context { request, ..cx }, None);
        let mut verdict = cx.trace.step(step, work, |_, _, _| {});
        if let Effect::Patched(pod) = std::mem::take(&mut verdict.effect)
            && let Some(template) = find_mut(&mut workload, &path)
        {
            template.set(&["spec"], &pod["spec"]);
        }
        if matches!(verdict.status, Status::Fail | Status::Error) {
            verdict.message = format_str!("{} (pod template at {path})", verdict.message);
        }
        runs.add(verdict);
        if runs.is_decided() {
            break;
        }
    }
    let verdict = runs.finish().unwrap_or_else(|| without_templates(cx));
    if workload == *cx.request.object() {
        return verdict;
    }
    verdict.with_effect(Effect::Patched(workload))
}

/// Nothing was checked, which is an error. But if the policy gives only a plural name and several groups serve it, this
/// object is taken to be of an unrelated kind with the same name.
fn without_templates(cx: Context<'_>) -> Verdict {
    let api = cx.request.api();
    let is_named_in_full = cx
        .entry
        .coverage
        .iter()
        .any(|it| it.types.matches(api) && it.types.group.literal().is_some());
    let has_same_plural = || {
        let served = cx.policy_access.world().types(&TypePattern::plural("*", &api.plural));
        served.is_ok_and(|served| served.iter().any(|other| other.group != api.group))
    };
    let message = format_str!("no pod template found in {}", api.kind);
    if !is_named_in_full && has_same_plural() {
        return Verdict::skip(Reason::NotApplicable, message);
    }
    Wording::of(cx).not_evaluated(message)
}

/// The paths of the Pod templates in a workload's `spec`, by key and position. A template is not searched further. One
/// complete container is enough, or adding an incomplete one would hide the template.
fn templates(workload: &Value) -> Vec<Path> {
    let is_container = |it: &Value| it["name"].as_str().is_some() && it["image"].as_str().is_some();
    let is_scalar = |value: &Value| !matches!(value, Value::Array(_) | Value::Object(_));
    let mut found = Vec::new();
    let mut pending = vec![(Path::root().key("spec"), &workload["spec"])];
    while let Some((path, value)) = pending.pop() {
        if value["spec"]["containers"].items().iter().any(is_container) {
            found.push(path);
            continue;
        }
        let mut members: Vec<_> = value.entries().filter(|(_, member)| !is_scalar(member)).collect();
        members.sort_by_key(|(key, _)| *key);
        pending.extend(
            members
                .into_iter()
                .rev()
                .map(|(key, member)| (path.key(key.clone()), member)),
        );
        let items = value.items().iter().enumerate().filter(|(_, item)| !is_scalar(item));
        pending.extend(items.rev().map(|(index, item)| (path.index(index), item)));
    }
    found
}

/// The request for the Pod that the template at `path` describes. Its old object is the old template at that path.
/// The Pod is in the workload's namespace whatever the template says, since conditions and exceptions go by that.
fn pod_request(request: &Request, path: &Path) -> Request {
    let pod = |workload: &Value| {
        let template = path.find(workload)?;
        let mut pod = Value::object([("apiVersion", "v1"), ("kind", "Pod")]);
        pod.set(
            &["metadata"],
            Value::object(template["metadata"].entries().map(|(key, value)| (key.clone(), value))),
        );
        if template.name().is_empty() {
            pod.set(&["metadata", "name"], request.name());
        }
        if request.api().namespaced || template.namespace().is_empty() {
            pod.set(&["metadata", "namespace"], request.namespace());
        }
        pod.set(&["spec"], &template["spec"]);
        Some(pod)
    };
    request.for_pod(
        pod(request.object()).unwrap_or_default(),
        pod(request.old_object()).unwrap_or_default(),
    )
}

fn find_mut<'a>(document: &'a mut Value, path: &Path) -> Option<&'a mut Value> {
    path.steps()
        .iter()
        .try_fold(document, |value, step| match (value, step) {
            (Value::Array(items), Step::Index(index)) => items.make_mut().get_mut(*index),
            (value, Step::Key(key)) => value.get_mut(key),
            _ => None,
        })
}
