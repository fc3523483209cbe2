//! No part of a Secret's data is in anything that a rule says, however the rule came by it and whatever it did with it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_engine::{Effect, MASK, Outcome, Secrecy, evaluate};
use pintle_policy::{Policy, PolicySet};
use pintle_value::{LAST_APPLIED, Value, json};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::story::{Cluster, request};

const PATH: &str = "/api/v1/namespaces/shop/secrets";

/// Each gives the stored value, from a Secret that is the request's object if the first is true.
const JMESPATH_SOURCES: [(bool, &str); 7] = [
    (true, "request.object.data.password"),
    (true, "request.oldObject.data.password"),
    (true, "to_string(request.object.metadata.annotations)"),
    (true, "to_string(request)"),
    (false, "one.data.password"),
    (false, "listed[0]"),
    (false, "global[0].data.password"),
];
/// From a string `X` to a string, or to an error that may quote it.
const JMESPATH_STEPS: [&str; 12] = [
    "base64_decode(X)",
    "base64_encode(X)",
    "to_upper(X)",
    "reverse(X)",
    "truncate(X, `9`)",
    "sha256(X)",
    "join(' ', split(X, 'q'))",
    "join('', ['password-', X])",
    "to_string([X])",
    "to_string(parse_json(X))",
    "time_parse('2006', X)",
    "to_string(regex_match(join('', ['(', X]), 'a'))",
];
const CEL_SOURCES: [(bool, &str); 3] = [
    (true, "string(object.data.password)"),
    (
        false,
        "string(resource.Get('v1', 'secrets', 'shop', 'db').data.password)",
    ),
    (
        false,
        "string(resource.List('v1', 'secrets', 'shop').items[0].data.password)",
    ),
];
const CEL_STEPS: [&str; 10] = [
    "string(base64.decode(X))",
    "base64.encode(bytes(X))",
    "X.upperAscii()",
    "X.substring(2, 11)",
    "(X + '!')",
    "string(int(X))",
    "string(timestamp(X))",
    "{'a': 'b'}[X]",
    "string(resource.Get('v1', 'secrets', 'shop', X).kind)",
    "string(http.Post('https://example.com', {'echo': X}).echo)",
];

fn secret(marker: &str) -> Value {
    let data = json!({"password": BASE64_STANDARD.encode(marker)});
    let annotations = json!({ LAST_APPLIED: json!({"stringData": {"password": marker}}).to_string() });
    let metadata = json!({"namespace": "shop", "name": "db", "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
}

fn deployment() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}})
}

fn cluster_policy(bodies: &[Value]) -> Value {
    let context = json!([
        {"name": "one", "apiCall": {"urlPath": format!("{PATH}/db")}},
        {"name": "listed", "apiCall": {"urlPath": PATH, "jmesPath": "items[].data.password"}},
        {"name": "global", "globalReference": {"name": "secrets"}},
    ]);
    let rules = bodies.iter().enumerate().map(|(index, body)| {
        let mut rule = body.clone();
        rule.set(&["name"], format!("rule{index}"));
        rule.set(
            &["match"],
            json!({"any": [{"resources": {"kinds": ["Secret", "ConfigMap"]}}]}),
        );
        rule.set(
            &["context"],
            Value::array(context.items().iter().chain(body["context"].items())),
        );
        rule
    });
    let spec = json!({"background": false, "rules": Value::array(rules)});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec})
}

/// Every way in which a classic policy can use a value.
fn classic_policies(expression: &str) -> Vec<Value> {
    let value = format!("{{{{ {expression} }}}}");
    let deny = |message: &str| json!({"message": message, "deny": {}});
    let annotate = json!({"metadata": {"annotations": {"copy": value}}});
    let uses = [
        vec![json!({"validate": deny(&format!("it is {value}, then"))})],
        vec![json!({"validate": {"pattern": {"metadata": {"name": value}}}})],
        vec![json!({"validate": deny("{{ next }}"), "context": [
            {"name": "next", "apiCall": {"urlPath": format!("/api/v1/nodes/{value}")}},
        ]})],
        vec![
            json!({"validate": {"message": "{{ element }}", "foreach": [{"list": format!("[{expression}]"), "deny": {}}]}}),
        ],
        vec![json!({"mutate": {"patchesJson6902": format!("- {{op: test, path: '/{value}/a', value: b}}")}})],
        vec![
            json!({"mutate": {"patchStrategicMerge": annotate}}),
            json!({"validate": deny("{{ request.object.metadata.annotations.copy }}")}),
        ],
        vec![
            json!({"generate": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "a", "data": annotate}}),
        ],
        vec![
            json!({"mutate": {"targets": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "patchStrategicMerge": annotate}}),
        ],
    ];
    uses.iter().map(|bodies| cluster_policy(bodies)).collect()
}

fn cel_policies(expression: &str) -> Vec<Value> {
    let generated = format!("{{'apiVersion': 'apps/v1', 'kind': 'Deployment', 'metadata': {{'name': {expression}}}}}");
    let uses = [
        (
            "ValidatingPolicy",
            json!({"validations": [{"expression": "false", "messageExpression": expression}]}),
        ),
        (
            "ValidatingPolicy",
            json!({"validations": [{"expression": format!("{expression} == ''")}]}),
        ),
        (
            "ValidatingPolicy",
            json!({"validations": [{"expression": "true"}], "auditAnnotations": [{"key": "a", "valueExpression": expression}]}),
        ),
        (
            "GeneratingPolicy",
            json!({"generate": [{"expression": format!("generator.Apply('shop', [dyn({generated})])")}]}),
        ),
    ];
    let policy = |(kind, mut spec): (&str, Value)| {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets", "configmaps"]});
        spec.set(&["matchConstraints", "resourceRules"], vec![rule]);
        json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "p"}, "spec": spec})
    };
    uses.map(policy).into()
}

fn outcomes(policy: &Value, about_secret: bool, marker: &str) -> Vec<Outcome> {
    let secret = secret(marker);
    let mut listed = secret.clone();
    listed.unset(&["kind"]);
    let answers =
        json!({ format!("{PATH}/db"): secret, PATH: {"kind": "SecretList", "items": [listed]}, "secrets": [secret] });
    let cluster = Cluster::with(json!({"stored": [secret, deployment()], "answers": answers}));
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "other"}});
    let object = if about_secret { secret } else { other };
    let policy = Policy::compile(policy).unwrap();
    assert!(!policy.problems.has_errors(), "{}", policy.problems.summary());
    let set = PolicySet::new(vec![Arc::new(policy)], Vec::new());
    evaluate(
        set.entries(),
        &request(&json!({"object": object, "oldObject": object})),
        &cluster,
    )
    .outcomes
}

/// All that is shown of an outcome, with a refusal in which the API server quotes the whole of what was written.
fn shown(outcome: &Outcome) -> String {
    let written = match &outcome.verdict.effect {
        Effect::None => Value::Null,
        Effect::Patched(object) => object.clone(),
        effect @ (Effect::Generated(_) | Effect::PartlyGenerated(_)) => {
            Value::array(effect.generated().iter().map(|it| &it.object))
        }
        Effect::Target(target) => target.after.clone(),
    };
    let refusal = format!("Job.batch \"a\" is invalid: spec: Invalid value: {written}: field is immutable");
    let verdict = &outcome.verdict;
    let secrecy = &outcome.secrecy;
    let [refusal, written] = [
        secrecy.mask(&refusal).into_owned(),
        secrecy.mask_value(&written).to_string(),
    ];
    format!(
        "{} {:?} {:?} {refusal} {written}",
        verdict.message, verdict.properties, verdict.violation
    )
}

/// The marker in the forms that the steps give it.
fn forms(marker: &str) -> Vec<String> {
    let encode = |text: &String| BASE64_STANDARD.encode(text);
    let mut forms = vec![marker.to_owned(), encode(&marker.to_owned())];
    for _ in 0..2 {
        let changes = |form: &String| {
            [
                encode(form),
                form.chars().rev().collect(),
                pintle_builtins::hash::sha256(form.as_bytes()),
            ]
        };
        forms.extend(forms.iter().flat_map(changes).collect::<Vec<_>>());
    }
    forms
}

fn check(policies: &[Value], about_secret: bool, marker: &str) {
    let forms = forms(marker).join(" ").to_lowercase();
    let mut answered = 0;
    for policy in policies {
        let outcomes = outcomes(policy, about_secret, marker);
        answered += usize::from(!outcomes.is_empty());
        let shown = outcomes.iter().map(shown).collect::<String>().to_lowercase();
        for part in forms.as_bytes().windows(6).filter(|part| !part.contains(&b' ')) {
            let part = std::str::from_utf8(part).unwrap();
            assert!(!shown.contains(part), "{part} of {marker} is in {shown}\nfrom {policy}");
        }
    }
    assert!(
        answered + 1 >= policies.len(),
        "only a loop over nothing may have no outcome"
    );
}

fn compose(source: &str, steps: &[&str]) -> String {
    steps
        .iter()
        .fold(source.to_owned(), |inner, step| step.replace('X', &inner))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn classic_rules_show_no_part_of_a_secret(
        marker in "[A-Za-z0-9]{8}[-!/ q][A-Za-z0-9]{9}",
        (about_secret, source) in select(&JMESPATH_SOURCES),
        steps in vec(select(&JMESPATH_STEPS), 0..3),
    ) {
        check(&classic_policies(&compose(source, &steps)), about_secret, &marker);
    }

    #[test]
    fn cel_policies_show_no_part_of_a_secret(
        marker in "[A-Za-z0-9]{8}[-!/ q][A-Za-z0-9]{9}",
        (about_secret, source) in select(&CEL_SOURCES),
        steps in vec(select(&CEL_STEPS), 0..3),
    ) {
        check(&cel_policies(&compose(source, &steps)), about_secret, &marker);
    }
}

#[test]
fn what_is_public_stays_readable_even_beside_a_short_or_common_password() {
    let message = "{{request.namespace}}/{{request.object.metadata.name}} has the weak {{keys(request.object.data)[0]}} \
        {{base64_decode(request.object.data.password)}}";
    let policy = cluster_policy(&[json!({"validate": {"message": message, "deny": {}}})]);
    for password in ["7", "123", "invalid", "field is immutable", "!@#$%"] {
        let shown = outcomes(&policy, true, password).remove(0).verdict.message;
        assert_eq!(shown, format!("shop/db has the weak password {MASK}"), "{password}");
    }
}

#[test]
fn a_rule_that_reads_no_secrets_data_is_not_masked() {
    let hashed = json!({"metadata": {"annotations": {"name": "{{ sha256(request.object.metadata.name) }}"}}});
    let restart = json!({"mutate": {"targets": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "patchStrategicMerge": hashed}});
    assert!(
        !outcomes(&cluster_policy(&[restart]), true, "hunter2")[0]
            .secrecy
            .is_active()
    );
    let says = |message| json!({"validate": {"message": message, "deny": {}}});
    let policy = cluster_policy(&[
        says("{{ one.data.password }}"),
        says("{{ base64_encode(request.name) }}"),
    ]);
    let messages: Vec<_> = outcomes(&policy, false, "hunter2")
        .into_iter()
        .map(|it| it.verdict.message)
        .collect();
    assert_eq!(messages, [MASK, "b3RoZXI="]);
}

#[test]
fn a_refusal_keeps_its_cause() {
    let secrecy = Secrecy::of_object(&secret("hunter2"));
    let forbidden = "secrets \"db\" is forbidden: User \"system:serviceaccount:kyverno:kyverno-background-controller\" \
        cannot update resource \"secrets\" in API group \"\" in the namespace \"shop\"";
    assert_eq!(secrecy.mask(forbidden), forbidden);
    let invalid = "Secret \"db\" is invalid: data[password]: Invalid value: \"unter\": field is immutable";
    assert_eq!(secrecy.mask(invalid), invalid.replace("unter", MASK));
    assert!(!Secrecy::of_object(&deployment()).is_active());
}

#[test]
fn a_background_write_is_masked_if_a_policy_may_have_copied_a_secret_to_it() {
    let shown = |trigger: &str, context: Value, generated: &str| {
        let generate = json!({"apiVersion": "v1", "kind": generated, "namespace": "shop", "name": "a", "data": {}});
        let matching = json!({"any": [{"resources": {"kinds": [trigger]}}]});
        let rule = json!({"name": "r", "match": matching, "context": context, "generate": generate});
        let document = json!({
            "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": {"rules": [rule]},
        });
        let set = PolicySet::new(vec![Arc::new(Policy::compile(&document).unwrap())], Vec::new());
        let metadata = json!({"namespace": "shop", "name": "hunter1"});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": "hunter2"}});
        let secrecy = Secrecy::of_unseen_background_work(&set, &request(&json!({ "object": object })));
        secrecy.mask("hunter1 in shop has hunter2").replace(MASK, "#")
    };
    let look_up = || json!([{"name": "db", "apiCall": {"urlPath": format!("{PATH}/db")}}]);
    let masked = "# in shop has #";
    let plain = "hunter1 in shop has hunter2";
    assert_eq!(shown("Secret", json!([]), "ConfigMap"), masked);
    assert_eq!(shown("Pod", look_up(), "ConfigMap"), masked);
    assert_eq!(shown("Pod", look_up(), "{{ db.kind }}"), masked);
    assert_eq!(shown("Pod", look_up(), "Service"), plain);
    assert_eq!(shown("Pod", json!([]), "ConfigMap"), plain);
}
