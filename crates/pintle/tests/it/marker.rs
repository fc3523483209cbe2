//! A Secret that holds a random marker, and policies that put what they derive from it in every place that they can.
//! Mutations and the checks that quote them are in separate policies, and so in separate evaluations.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::{Value, json};

/// From the string `X` to a string, in JMESPath and here.
type Step = (&'static str, fn(&str) -> String);
const STEPS: [Step; 5] = [
    ("truncate(X, `12`)", |text| text.chars().take(12).collect()),
    ("to_upper(X)", str::to_uppercase),
    ("reverse(X)", |text| text.chars().rev().collect()),
    ("base64_encode(X)", |text| BASE64_STANDARD.encode(text)),
    ("join('-', ['key', X])", |text| format!("key-{text}")),
];
/// A part of this length is not in an output by chance.
const PART: usize = 7;

pub(crate) struct Marker {
    text: String,
    expression: String,
    /// The marker as it is stored, and after each step.
    forms: Vec<String>,
}

impl Marker {
    pub(crate) fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let text: String = (0..20).map(|_| random.lowercase()).collect();
        let mut expression = "base64_decode(db.data.password)".to_owned();
        let mut forms = vec![BASE64_STANDARD.encode(&text), text.clone()];
        for _ in 0..random.usize(1..=3) {
            let (step, apply) = random.choice(STEPS).unwrap();
            expression = step.replace('X', &expression);
            forms.push(apply(forms.last().unwrap()));
        }
        Self {
            text,
            expression,
            forms,
        }
    }

    /// Fails if the output has a part of the marker in any form.
    pub(crate) fn assert_absent(&self, output: &str, what: &str) {
        let lower = output.to_lowercase();
        for form in self.forms.iter().map(|form| form.to_lowercase()) {
            for part in form
                .as_bytes()
                .windows(PART)
                .map(|part| std::str::from_utf8(part).unwrap())
            {
                let line = lower.lines().find(|line| line.contains(part));
                assert!(line.is_none(), "{part} of {} is in {what}: {line:?}", self.expression);
            }
        }
    }

    /// The Secret, and the target of a mutation.
    pub(crate) fn stored(&self) -> [Value; 2] {
        let metadata = json!({"namespace": "kyverno", "name": "db"});
        let data = json!({"password": BASE64_STANDARD.encode(&self.text)});
        [
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
            config_map("target"),
        ]
    }

    /// The ConfigMap `denied` is refused, and `trigger` sets off background work. All whose name begins with `fails`
    /// write something that the API server refuses.
    pub(crate) fn policies(&self) -> Vec<Value> {
        let value = format!("{{{{ {} }}}}", self.expression);
        let policy = |name: &str, names: &[&str], kind: &str, body: Value| {
            let context = json!([{"name": "db", "apiCall": {"urlPath": "/api/v1/namespaces/kyverno/secrets/db"}}]);
            let matching = json!({"any": [{"resources": {"kinds": ["ConfigMap"], "names": names}}]});
            let spec = json!({"background": false, "rules": [{"name": name, "match": matching, "context": context, kind: body}]});
            json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": spec})
        };
        let both = &["trigger", "denied"][..];
        let trigger = &["trigger"][..];
        let quote =
            |action| json!({"failureAction": action, "message": "it has {{ request.object.data.copy }}", "deny": {}});
        let generate = |name: &str, synchronize: bool, data: &str| {
            json!({
                "apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": name,
                "synchronize": synchronize, "data": {"data": {"copy": data}},
            })
        };
        let targets = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "target"}]);
        let label = |label: String| json!({"targets": targets, "patchStrategicMerge": {"metadata": {"labels": {"copy": label}}}});
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"], "resourceNames": both});
        let cel = json!({
            "validationActions": ["Audit", "Warn"],
            "evaluation": {"background": {"enabled": false}},
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "false", "messageExpression": "'it has ' + object.data.copy"}],
        });
        vec![
            policy(
                "copy",
                both,
                "mutate",
                json!({"patchStrategicMerge": {"data": {"copy": value}}}),
            ),
            policy(
                "copy-again",
                both,
                "mutate",
                json!({"patchStrategicMerge": {"data": {"again": "{{ request.object.data.copy }}"}}}),
            ),
            policy("audit", both, "validate", quote("Audit")),
            policy("deny", &["denied"], "validate", quote("Enforce")),
            policy("make", trigger, "generate", generate("made", true, &value)),
            policy(
                "fails-once",
                trigger,
                "generate",
                generate(&format!("{value}_once"), false, "a"),
            ),
            policy(
                "fails-in-sync",
                trigger,
                "generate",
                generate(&format!("{value}_sync"), true, "a"),
            ),
            policy("fails-on-target", trigger, "mutate", label(format!("{value}!"))),
            json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "cel"}, "spec": cel}),
        ]
    }
}

pub(crate) fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": name}})
}
