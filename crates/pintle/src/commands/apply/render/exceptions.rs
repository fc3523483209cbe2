//! `--generate-exceptions`: for each failure, the exception that would let it through.

use std::collections::BTreeSet;
use std::io::{self, Write};

use pintle_engine::{Outcome, Status};
use pintle_policy::ExceptionFormat;
use pintle_policy::permissions::TTL_LABEL;
use pintle_value::duration::Duration;
use pintle_value::{Str, Value, json};

use super::{Counting, Evaluated, Renderer, Totals, document};
use crate::output::{Spool, Syntax};

/// Kubernetes' limit on the name of an object.
const MAX_NAME_BYTES: usize = 253;

pub(super) struct Exceptions {
    counting: Counting,
    json: bool,
    lifetime: Duration,
    documents: Spool,
}

impl Exceptions {
    pub(super) fn new(counting: Counting, json: bool, lifetime: Duration) -> Self {
        Self {
            counting,
            json,
            lifetime,
            documents: Spool::default(),
        }
    }
}

impl Renderer for Exceptions {
    fn add(&mut self, evaluated: &Evaluated) -> io::Result<()> {
        let resource = &evaluated.resource;
        for outcome in evaluated.object_results.outcomes() {
            // Exceptions apply neither to payloads nor to the policies that Kubernetes enforces itself.
            let Some(format) = outcome.policy.id.kind.exception_format() else {
                continue;
            };
            if resource.is_null() || self.counting.status(outcome) != Status::Fail {
                continue;
            }
            let (api_version, spec) = match format {
                ExceptionFormat::RuleNames => ("kyverno.io/v2", classic_spec(outcome, resource)),
                ExceptionFormat::PolicyRefs => ("policies.kyverno.io/v1", cel_spec(outcome, resource)),
            };
            let metadata = json!({ "name": name(outcome, resource) });
            let mut exception =
                json!({ "apiVersion": api_version, "kind": "PolicyException", "metadata": metadata, "spec": spec });
            if self.lifetime.nanos() > 0 {
                exception.set(&["metadata", "labels", TTL_LABEL], self.lifetime.to_string());
            }
            writeln!(self.documents, "---\n{}", document(&exception, self.json))?;
        }
        Ok(())
    }

    fn syntax(&self) -> Syntax {
        if self.json { Syntax::Json } else { Syntax::Text }
    }

    fn finish(&mut self, _: &Totals, out: &mut dyn Write) -> io::Result<()> {
        self.documents.drain_into(out)
    }
}

/// A valid name, whatever the rule and the resource are called.
fn name(outcome: &Outcome, resource: &Value) -> String {
    let parts = [
        &outcome.policy.id.name,
        outcome.rule_name(),
        resource.namespace(),
        resource.name(),
    ];
    let words = parts
        .iter()
        .flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()))
        .filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_lowercase();
    name.truncate(MAX_NAME_BYTES);
    name.trim_end_matches('-').to_owned()
}

/// A controller's exception also covers what it goes on to create, or its Pods would be refused.
fn classic_spec(outcome: &Outcome, resource: &Value) -> Value {
    let name = resource.name();
    let mut kinds = vec![resource.kind()];
    let mut names = vec![name.to_owned()];
    let mut rules = vec![outcome.rule_name().to_owned()];
    if outcome.rule.derived {
        let original = outcome.rule.written_name();
        match resource.kind() {
            "CronJob" => {
                kinds.push("Job");
                rules.push(format!("autogen-{original}"));
            }
            "Deployment" => kinds.push("ReplicaSet"),
            _ => {}
        }
        kinds.push("Pod");
        rules.push(original.to_owned());
        names.push(format!("{name}-*"));
    }
    let mut resources = json!({ "kinds": kinds, "names": names });
    if !resource.namespace().is_empty() {
        resources.set(&["namespaces"], Value::array([resource.namespace()]));
    }
    let exceptions = json!([{ "policyName": outcome.policy.id.key(), "ruleNames": rules }]);
    let mut spec = json!({ "exceptions": exceptions, "match": { "all": [{ "resources": resources }] } });
    if let Some(violation) = &outcome.verdict.violation
        && !violation.controls.is_empty()
    {
        spec.set(&["podSecurity"], exclusions(&violation.controls));
    }
    spec
}

/// Exempts each failed Pod Security control: once for the Pod's own fields, and once for the containers at fault.
fn exclusions(faults: &[(&str, Option<Str>)]) -> Value {
    let mut exclusions = Vec::new();
    for (position, (control, _)) in faults.iter().enumerate() {
        if faults.iter().take(position).any(|(earlier, _)| earlier == control) {
            continue;
        }
        let images_at_fault = || {
            faults
                .iter()
                .filter(|(name, _)| name == control)
                .map(|(_, image)| image.as_deref())
        };
        if images_at_fault().any(|image| image.is_none()) {
            exclusions.push(json!({ "controlName": control }));
        }
        let images: BTreeSet<_> = images_at_fault().flatten().map(any_version).collect();
        if !images.is_empty() {
            exclusions.push(json!({ "controlName": control, "images": images }));
        }
    }
    exclusions.into()
}

/// An exclusion is compared with the image as the Pod spells it, so no registry is added.
fn any_version(image: &str) -> String {
    let image = image.split('@').next().unwrap_or_default();
    let tag = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    format!("{}*", tag.map_or(image, |(repository, _)| repository))
}

fn cel_spec(outcome: &Outcome, resource: &Value) -> Value {
    // A JSON string is also a CEL string.
    let [name, children, namespace] =
        [resource.name(), &format!("{}-", resource.name()), resource.namespace()].map(Value::from);
    let mut expression = if outcome.rule.derived {
        format!(
            "(request.name == {name} || request.name.startsWith({children}) || object.metadata.?generateName.orValue('').startsWith({children}))"
        )
    } else {
        format!("object.kind == {} && request.name == {name}", resource["kind"])
    };
    if !resource.namespace().is_empty() {
        expression = format!("request.namespace == {namespace} && {expression}");
    }
    let id = &outcome.policy.id;
    json!({
        "policyRefs": [{ "kind": id.kind.name, "name": id.name }],
        "matchConditions": [{ "name": "resource", "expression": expression }],
    })
}
