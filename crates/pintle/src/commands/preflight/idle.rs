//! Kyverno 1.20 keeps the classic kinds stored, and does not run them. A switch from it brings them back into force.

use pintle_bundle::parse_version;
use pintle_policy::Kind;
use pintle_policy::classic::written;
use pintle_value::Value;

use super::findings::{Findings, Section, name};
use crate::commands::installation::{is_classic, is_controller};

/// Lists the objects that would be resumed. They block the switch until the user has agreed, by flag or in `values`.
/// `objects` has the policies, the exceptions and, if they are known, the Deployments of the engine that runs now.
pub(super) fn check(objects: &[Value], values: &[&Value], is_agreed: bool, findings: &mut Findings) {
    let is_set = |path: &[&str]| values.iter().any(|values| values.at(path) == Some(&Value::Bool(true)));
    let by_deployment = objects
        .iter()
        .filter(|it| is_controller(it))
        .find_map(leaves_classic_idle);
    if !by_deployment.unwrap_or_else(|| is_set(&["upgrade", "acknowledgeLegacyPoliciesNotEnforced"])) {
        return;
    }
    let is_agreed = is_agreed || is_set(&["pintle", "preflight", "resumeClassicPolicies"]);
    let section = if is_agreed {
        Section::Difference
    } else {
        Section::Blocker
    };
    let idle: Vec<_> = objects.iter().filter(|object| is_classic(object)).collect();
    for object in &idle {
        let subject = name(object.kind(), object.namespace(), object.name());
        findings.add(
            section,
            format_args!(
                "{subject} is idle under Kyverno 1.20, and would {} again",
                effect(object)
            ),
        );
    }
    if !idle.is_empty() && !is_agreed {
        let agreement = "set pintle.preflight.resumeClassicPolicies or pass --resume-classic-policies";
        findings.add(
            section,
            format_args!("delete the idle ones that you no longer want, and then {agreement}"),
        );
    }
}

/// `None` if the Deployment does not tell its version.
fn leaves_classic_idle(deployment: &Value) -> Option<bool> {
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    if container["args"][0] == "serve" {
        return Some(false);
    }
    let tag = container["image"]
        .text()
        .split('@')
        .next()?
        .rsplit_once(':')
        .map_or("", |(_, tag)| tag);
    let label = deployment.labels()["app.kubernetes.io/version"].text();
    // The label has the chart's version, or in a plain manifest Kyverno's own.
    [tag, label]
        .into_iter()
        .flat_map(parse_version)
        .find_map(|version| match version.major {
            1 => Some(version.minor >= 20),
            3 => Some(version.minor >= 10),
            _ => None,
        })
}

fn effect(object: &Value) -> String {
    match Kind::of(object) {
        None => "exempt resources".into(),
        Some(kind) if kind.deletes() => "DELETE resources".into(),
        Some(_) => {
            let fields = [
                ("validate", "validate"),
                ("verifyImages", "verify images"),
                ("mutate", "mutate"),
                ("generate", "generate"),
            ];
            let verbs: Vec<_> = fields
                .into_iter()
                .filter(|(field, _)| written::any_rule_has(object, field))
                .map(|(_, verb)| verb)
                .collect();
            if verbs.is_empty() {
                "run".into()
            } else {
                verbs.join(" and ")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn the_image_or_else_the_label_tells_the_version() {
        for (image, first_arg, label, expected) in [
            ("reg.example:5000/kyverno:v1.20.1@sha256:0", "", "3.9.0", Some(true)),
            ("kyverno:v1.19.2", "", "3.10.0", Some(false)),
            ("kyverno@sha256:0", "", "3.10.0", Some(true)),
            ("kyverno:latest", "", "v1.19.0", Some(false)),
            ("pintle:1.20.0", "serve", "", Some(false)),
            ("kyverno:latest", "", "", None),
        ] {
            let mut deployment = json!({"metadata": {"labels": {"app.kubernetes.io/version": label}}});
            deployment.set(
                &["spec", "template", "spec", "containers"],
                json!([{"image": image, "args": [first_arg]}]),
            );
            assert_eq!(leaves_classic_idle(&deployment), expected, "{image}");
        }
    }
}
