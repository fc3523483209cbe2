//! `allowExistingViolations` excuses what the old object had, and nothing else.

use std::sync::Arc;

use pintle_engine::{Reason, Status, evaluate};
use pintle_policy::{Policy, PolicySet};
use pintle_value::{Value, json, yaml};

use crate::story::{Cluster, request};

/// Updates a Pod whose spec is `old` to each of the others, under a rule that all of them fail.
fn check(validate: &str, old: &str, excused: &[&str], refused: &[&str]) {
    let mut validate = yaml::parse(validate).unwrap();
    validate.set(&["failureAction"], "Enforce");
    let context = validate.unset(&["context"]).unwrap_or(json!([]));
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let rule = json!({"name": "r", "match": pods, "context": context, "validate": validate});
    let spec = json!({"background": false, "rules": [rule]});
    let policy = Policy::compile(&json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": spec}));
    let set = PolicySet::new(vec![Arc::new(policy.unwrap())], Vec::new());
    let pod = |spec: &str| -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": yaml::parse(spec).unwrap()})
    };
    let verdict = |new: &str| {
        let update = request(&json!({"object": pod(new), "oldObject": pod(old), "user": {"username": "ada"}}));
        let verdict = evaluate(set.entries(), &update, &Cluster::default())
            .outcomes
            .remove(0)
            .verdict;
        (verdict.status, verdict.reason)
    };
    for new in excused {
        assert_eq!(verdict(new), (Status::Skip, Some(Reason::ExistingViolation)), "{new}");
    }
    for new in refused {
        assert_eq!(verdict(new), (Status::Fail, None), "{new}");
    }
}

#[test]
fn a_pattern_excuses_the_same_field_of_the_same_entry() {
    check(
        "pattern: {spec: {containers: [{image: corp/*, context: {a: true, b: true, =(privileged): false}}]}}",
        "containers: [{name: a, image: hub/a}, {name: b, image: corp/b, context: {a: true, b: true}}]",
        &[
            "containers: [{name: b, image: corp/b, context: {a: true, b: true}}, {name: a, image: hub/a}]",
            "containers: [{name: a, image: hub/a2}]",
            "containers: [{name: a, image: corp/a, context: {a: true}}]",
        ],
        &[
            "containers: [{name: a, image: hub/a}, {name: b, image: hub/b, context: {a: true, b: true}}]",
            "containers: [{name: a, image: hub/a}, {name: c, image: corp/c}]",
            "containers: [{name: a, image: hub/a, context: {privileged: true}}]",
            "containers: [{name: a, image: hub/a, context: {a: false}}]",
        ],
    );
}

#[test]
fn entries_without_names_are_counted_and_forbidden_fields_are_compared() {
    let pattern = "anyPattern: [{spec: {ports: [{port: '>1023'}], X(hostPath): null}}]";
    check(
        pattern,
        "{ports: [{port: 80}], hostPath: /data}",
        &["{ports: [{port: 8080}, {port: 80}], hostPath: /data}"],
        &[
            "{ports: [{port: 80}, {port: 80}], hostPath: /data}",
            "{ports: [{port: 80}], hostPath: /}",
        ],
    );
}

#[test]
fn pod_security_excuses_the_same_finding_in_the_same_container() {
    let with = |rest: &str| format!("{{containers: [{{name: a, securityContext: {{capabilities: {{add: {rest}}}");
    check(
        "podSecurity: {level: baseline, version: latest}",
        &with("[NET_ADMIN]}}}]"),
        &[&with("[NET_ADMIN]}}, image: new}], initContainers: [{name: b}]")],
        &[
            &with("[NET_ADMIN, SYS_ADMIN]}}}]"),
            &with("[NET_ADMIN]}}}], hostPID: true"),
            &with("[NET_ADMIN]}}}], ephemeralContainers: [{name: b, securityContext: {privileged: true}}]"),
        ],
    );
}

#[test]
fn deny_excuses_the_same_items_and_no_greater_amount() {
    let caps = "{key: '{{ request.object.spec.caps }}', operator: AnyNotIn, value: [chown]}";
    let replicas = "{key: '{{ request.object.spec.replicas }}', operator: GreaterThan, value: 5}";
    let validate = format!("deny: {{conditions: {{any: [{caps}, {replicas}]}}}}");
    check(
        &validate,
        "{caps: [net], replicas: 8}",
        &["{caps: [chown, net], replicas: 8}", "{caps: [], replicas: 6}"],
        &["{caps: [sys], replicas: 8}", "{caps: [net], replicas: 9}"],
    );
    check(
        &validate,
        "{caps: [net], replicas: 1}",
        &[],
        &["{caps: [net], replicas: 6}"],
    );
}

#[test]
fn a_loop_excuses_the_same_elements() {
    let deny = "{conditions: {any: [{key: '{{ element.root }}', operator: Equals, value: true}]}}";
    check(
        &format!("foreach: [{{list: request.object.spec.containers, deny: {deny}}}]"),
        "containers: [{name: a, root: true}]",
        &["containers: [{name: b, root: false}, {name: a, root: true}]"],
        &[
            "containers: [{name: a, root: true}, {name: b, root: true}]",
            "containers: [{name: a, root: true}, {name: b}]",
        ],
    );
}

#[test]
fn a_denial_of_a_change_or_of_a_user_is_never_excused() {
    let changed =
        "{key: '{{ request.object.spec.a }}', operator: NotEquals, value: '{{ request.oldObject.spec.a || `0` }}'}";
    check(
        &format!("deny: {{conditions: {{any: [{changed}]}}}}"),
        "a: 1",
        &[],
        &["a: 2"],
    );
    let stranger = "{key: '{{ request.userInfo.username }}', operator: NotEquals, value: admin}";
    check(
        &format!("deny: {{conditions: {{any: [{stranger}]}}}}"),
        "a: 1",
        &[],
        &["a: 2"],
    );
}

#[test]
fn a_computed_key_excuses_no_further_field() {
    let root = "request.object.spec.containers[?root]";
    let variable = format!("[{{name: found, variable: {{jmesPath: 'length({root}) > `0`'}}}}]");
    for (key, operator, value) in [
        (format!("'{{{{ length({root}) }}}}'"), "NotEquals", "0".into()),
        (format!("'{{{{ length({root}) > `0` }}}}'"), "Equals", "true".into()),
        (format!("'{{{{ length({root}) == `0` }}}}'"), "NotEquals", "true".into()),
        (
            format!("\"{{{{ join(',', {root}.name) }}}}\""),
            "NotEquals",
            "none".into(),
        ),
        (
            "'{{ length(request.object.spec.containers[?!root]) }}'".into(),
            "Equals",
            "0".into(),
        ),
        ("'{{ found }}'".into(), "Equals", "true".into()),
        ("'{{ found }}'".into(), "AnyIn", "[true]".into()),
        ("true".into(), "Equals", "'{{ found }}'".into()),
        ("true".into(), "AnyIn", format!("'{{{{ {root}.root }}}}'")),
    ] {
        let conditions = format!("{{any: [{{key: {key}, operator: {operator}, value: {value}}}]}}");
        check(
            &format!("{{context: {variable}, deny: {{conditions: {conditions}}}}}"),
            "{containers: [{name: a, root: true}], replicas: 1}",
            &["{containers: [{name: a, root: true}], replicas: 2}"],
            &["{containers: [{name: a, root: true}, {name: b, root: true}], replicas: 1}"],
        );
    }
}

#[test]
fn a_count_may_fall_and_a_plain_field_may_stay_wrong() {
    let deny = |key: &str, value: &str| {
        format!("deny: {{conditions: {{any: [{{key: '{{{{ {key} }}}}', operator: NotEquals, value: {value}}}]}}}}")
    };
    check(
        &deny("length(request.object.spec.ports)", "0"),
        "ports: [1, 2]",
        &["ports: [1]"],
        &["ports: [1, 2, 3]"],
    );
    check(
        &deny("request.object.spec.team || `0`", "ops"),
        "team: a",
        &["team: b"],
        &[],
    );
}
