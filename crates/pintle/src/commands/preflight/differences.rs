//! The entries of `docs/compatibility.md` that can be told from a policy's text. They include all of its first table.

use pintle_policy::classic::Body;
use pintle_policy::{Action, Exception, FailurePolicy, Policy, Program, Rule};
use pintle_value::{Path, Value};

use super::shapes;

/// A field of this name, whose value passes the test, is subject to the difference.
type Difference = (&'static str, fn(&Value) -> bool, &'static str);

const DIFFERENCES: &[Difference] = &[
    (
        "generate",
        |generate| generate["synchronize"] == Value::Bool(true) && has_any(generate, &["clone", "cloneList"]),
        "the clones stay when the policy is deleted, as Kyverno documents; Kyverno 1.19.0 deletes them",
    ),
    (
        "generate",
        |generate| generate["synchronize"] == Value::Bool(true) && names_copies_by_content(generate),
        OUTDATED_COPY,
    ),
    (
        "synchronize",
        |setting| setting["enabled"] == Value::Bool(true),
        OUTDATED_COPY,
    ),
    (
        "podSecurity",
        |standard| matches!(standard["version"].text(), "" | "latest") && standard["level"] != "privileged",
        "a Pod with hostUsers: false may run as root, as in Kubernetes 1.35; Kyverno's latest is 1.34",
    ),
    (
        "podSecurity",
        |standard| standard["level"] == "privileged",
        "this level allows everything; Kyverno checks it as restricted",
    ),
    (
        "podSecurity",
        |standard| standard["version"].text().starts_with('v'),
        "each check runs as of this version; Kyverno also runs its older forms",
    ),
    (
        "patchStrategicMerge",
        |patch| patch.to_string().contains("initContainers"),
        "existing initContainers keep their order; Kyverno may reorder them",
    ),
    (
        "patchStrategicMerge",
        shapes::picks_nameless_entries,
        "a conditional anchor also changes list entries that have no name; Kyverno leaves those alone",
    ),
    (
        "patchStrategicMerge",
        shapes::decides_for_each_entry,
        "anchors are decided for each list entry by itself; Kyverno lets the first decide for all, or loses entries",
    ),
    (
        "patchStrategicMerge",
        shapes::has_empty_map,
        "an empty map is written along with the fields beside it; Kyverno drops it",
    ),
    ("pattern", shapes::has_wildcard_key, WILDCARD_KEY),
    ("anyPattern", shapes::has_wildcard_key, WILDCARD_KEY),
    (
        "validate",
        |validate| may_overlook_errors(&validate["foreach"]),
        "a list or an element's preconditions that cannot be evaluated give an error; Kyverno passes over them",
    ),
    (
        "apiCall",
        |call| has_any(call, &["service"]),
        "the call uses no proxy, and --httpBlocklist applies to the address that the name resolves to",
    ),
    (
        "manifests",
        |_| true,
        "a defaulted field is ignored only if the signed manifest lacks it; Kyverno ignores such fields altogether",
    ),
    ("imageReferences", names_a_tag, TAG_WITH_DIGEST),
    ("matchImageReferences", names_a_tag, TAG_WITH_DIGEST),
];

const TAG_WITH_DIGEST: &str = "a pattern for a tag also matches that tag with a digest after it; in Kyverno it may not";

const OUTDATED_COPY: &str =
    "a generated resource that a changed trigger no longer asks for is deleted; Kyverno leaves it behind";
const WILDCARD_KEY: &str = "a wildcard key covers every label or annotation that matches; Kyverno checks one at random";
const EXISTING_VIOLATIONS: &str =
    "an update may keep the violations that it had, and add none; Kyverno admits any update of an object that fails";

const IGNORED_ERRORS: &str =
    "a validation that is false refuses the request even after an earlier one's error; Kyverno stops at the error";
const NULL_OBJECT: &str =
    "oldObject of a create and object of a delete are null, as documented; in Kyverno 1.19 they are empty maps";
const EXEMPT_OPERATIONS: &str = "only the operations that it lists are exempt; Kyverno exempts all of them";
const OWN_NAMESPACE: &str = "unless --exceptionNamespace names one namespace, this exempts only from the policy in the \
    exception's own namespace, as in Kyverno 1.20";

fn has_any(object: &Value, fields: &[&str]) -> bool {
    fields.iter().any(|field| !object[*field].is_null())
}

fn names_a_tag(patterns: &Value) -> bool {
    let mut texts = patterns
        .items()
        .iter()
        .map(|pattern| pattern.as_str().unwrap_or(pattern["glob"].text()));
    texts.any(|text| text.rsplit('/').next().is_some_and(|name| name.contains(':')) && !text.ends_with('*'))
}

/// Whether a trigger can come to ask for other objects while it keeps its own name.
fn names_copies_by_content(generate: &Value) -> bool {
    let fixed = [
        "request.object.metadata.name",
        "request.object.metadata.namespace",
        "request.name",
        "request.namespace",
    ];
    let place = [generate["namespace"].text(), generate["name"].text()]
        .concat()
        .replace(' ', "");
    let rest = fixed.iter().fold(place, |place, variable| {
        place.replace(&format!("{{{{{variable}}}}}"), "")
    });
    rest.contains("{{") || has_any(generate, &["foreach"])
}

fn may_overlook_errors(loops: &Value) -> bool {
    let is_affected = |each: &Value| has_any(each, &["preconditions"]) || may_overlook_errors(&each["foreach"]);
    loops.items().len() > 1 || loops.items().iter().any(is_affected)
}

/// Whether an enforced rule lets updates keep their violations, and an object can have more than one.
fn excuses_some_violations(policy: &Policy, rule: &Rule) -> bool {
    let (Action::Validate(_), Program::Classic(program)) = (&rule.action, &rule.program) else {
        return false;
    };
    let written = policy.path_of(rule).key("validate");
    let is_unconditional =
        |validate: &Value| has_any(validate, &["deny"]) && !has_any(&validate["deny"], &["conditions"]);
    matches!(&program.body, Body::Validate(validation) if validation.allows_existing)
        && !written.find(&policy.source).is_some_and(is_unconditional)
}

/// Whether a CEL expression tells a null `object` or `oldObject` from an empty map.
fn tests_for_absent_object(expression: &str) -> bool {
    let text: String = expression.split_whitespace().collect();
    let text = text.replace("request.object", "").replace("request.oldObject", "");
    let tests = ["#==null", "#!=null", "#=={}", "#!={}", "size(#)", "#.size()"];
    ["object", "oldObject"]
        .iter()
        .any(|name| tests.iter().any(|test| text.contains(&test.replace('#', name))))
}

pub(super) fn of_exception(exception: &Exception) -> Vec<(Path, &'static str)> {
    let spec = Path::root().key("spec");
    let mut found = Vec::new();
    if !exception.covers_all_namespaces && exception.exempted.iter().any(|it| it.policy.starts_with("*/")) {
        found.push((spec.key("policyRefs"), OWN_NAMESPACE));
    }
    if shapes::has_member(&exception.source["spec"]["match"], &|key, _| key == "operations") {
        found.push((spec.key("match"), EXEMPT_OPERATIONS));
    }
    found
}

pub(super) fn of(policy: &Policy) -> Vec<(Path, &'static str)> {
    // Once for a policy, since this is the default and concerns most enforced rules.
    let excusing = policy.rules.iter().find(|rule| excuses_some_violations(policy, rule));
    let mut found = Vec::from_iter(excusing.map(|rule| (policy.path_of(rule), EXISTING_VIOLATIONS)));
    policy.visit_fields(|key, path, value| {
        let applying = DIFFERENCES
            .iter()
            .filter(|(field, applies, _)| key == *field && applies(value));
        found.extend(applying.map(|(_, _, difference)| (path.clone(), *difference)));
        if policy.id.kind.is_classic() {
            return;
        }
        if key == "expression" && tests_for_absent_object(value.text()) {
            found.push((path.clone(), NULL_OBJECT));
        }
        let ignores_errors = policy.settings.failure_policy == FailurePolicy::Ignore;
        if key == "validations" && ignores_errors && value.items().len() > 1 {
            found.push((path.clone(), IGNORED_ERRORS));
        }
    });
    found
}
