//! `--generate-exceptions`: for each failure, the exception that would let it through.

use std::collections::BTreeSet;
use std::io::{self, Write};

use pintle_engine::{Outcome, Status};
use pintle_value::duration::Duration;
use pintle_value::{Str, Value, json};

use super::{Grading, Renderer, Subject, Totals, document};
use crate::output::{Spool, Syntax};

/// Kubernetes' limit on the name of an object.
const MAX_NAME_BYTES: usize = 253;

pub(super) struct Exceptions {
    grading: Grading,
    json: bool,
    lifetime: Duration,
    documents: Spool,
}

impl Exceptions {
    pub(super) fn new(grading: Grading, json: bool, lifetime: Duration) -> Self {
        Self {
            grading,
            json,
            lifetime,
            documents: Spool::default(),
        }
    }
}

impl Renderer for Exceptions {
    fn add(
        &mut self,
        Subject {
            resource, judgement, ..
        }: &Subject,
    ) -> io::Result<()> {
        // Exceptions do not apply to the policies that Kubernetes enforces itself.
        let exemptible = |outcome: &&Outcome| !outcome.policy.id.kind.is_native() && !resource.is_null();
        for outcome in judgement
            .outcomes()
            .filter(exemptible)
            .filter(|it| self.grading.status(it) == Status::Fail)
        {
            let (api_version, spec) = match outcome.policy.id.kind.is_classic() {
                true => ("kyverno.io/v2", classic_spec(outcome, resource)),
                false => ("policies.kyverno.io/v1", cel_spec(outcome, resource)),
            };
            let metadata = json!({ "name": name(outcome, resource) });
            let mut exception =
                json!({ "apiVersion": api_version, "kind": "PolicyException", "metadata": metadata, "spec": spec });
            if self.lifetime.nanos() > 0 {
                exception.set(
                    &["metadata", "labels", "cleanup.kyverno.io/ttl"],
                    self.lifetime.to_string(),
                );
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
    let (rule, name) = (outcome.rule_name(), resource.name());
    let (mut kinds, mut names, mut rules) = (vec![resource.kind()], vec![name.to_owned()], vec![rule.to_owned()]);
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
        let places = || {
            faults
                .iter()
                .filter(|(name, _)| name == control)
                .map(|(_, image)| image.as_deref())
        };
        if places().any(|image| image.is_none()) {
            exclusions.push(json!({ "controlName": control }));
        }
        let images: BTreeSet<_> = places().flatten().map(any_version).collect();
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
    let mut expression = match outcome.rule.derived {
        true => format!(
            "(request.name == {name} || request.name.startsWith({children}) || object.metadata.?generateName.orValue('').startsWith({children}))"
        ),
        false => format!("object.kind == {} && request.name == {name}", resource["kind"]),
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
