use std::collections::BTreeMap;

use pintle_value::json;

use super::*;

fn policy(namespace: &str, name: &str) -> Arc<Policy> {
    let rule = |name: &str| json!({ "name": name, "match": { "any": [{ "resources": { "kinds": ["Secret"] } }] }, "validate": { "deny": {} } });
    let document = json!({
        "apiVersion": "kyverno.io/v1",
        "kind": if namespace.is_empty() { "ClusterPolicy" } else { "Policy" },
        "metadata": { "namespace": namespace, "name": name },
        "spec": { "rules": [rule("first"), rule("second")] },
    });
    Arc::new(Policy::compile(&document).unwrap())
}

/// Each `variant` names other policies, rules and objects.
fn exception(name: usize, variant: usize) -> Arc<Exception> {
    let policy = ["a", "b", "shop/a", "*/a", "absent"][variant % 5];
    let rule = ["first", "*", "other"][variant % 3];
    let resources = [
        json!({ "kinds": ["Secret"], "names": ["web"] }),
        json!({ "kinds": ["Secret"], "namespaces": ["shop"], "names": ["db"] }),
        json!({ "kinds": ["Secret"], "namespaceSelector": { "matchLabels": { "a": "b" } } }),
        json!({ "kinds": ["Secret"], "namespaces": ["shop"] }),
    ];
    let exempted = json!({ "policyName": policy, "ruleNames": [rule] });
    let document = json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": { "name": name.to_string() },
        "spec": { "exceptions": [exempted, exempted], "match": { "any": [{ "resources": resources[variant % 4] }] } },
    });
    Arc::new(Exception::compile(&document).unwrap())
}

/// All that a set says about its exceptions.
fn describe(set: &PolicySet) -> Vec<String> {
    let address = Address {
        namespace: "shop",
        name: "web",
    };
    let mut lines = vec![format!(
        "{:?}",
        Vec::from_iter(set.exceptions().iter().map(Arc::as_ptr))
    )];
    lines.push(set.classic_exception_count().to_string());
    for entry in set.entries() {
        let all = Vec::from_iter(entry.exceptions.iter().map(Arc::as_ptr));
        let candidates = Vec::from_iter(entry.exceptions.candidates(Some(address)).map(Arc::as_ptr));
        let policy = &entry.policy.id;
        let rule = &entry.rule.name;
        let is_empty = entry.exceptions.is_empty();
        lines.push(format!(
            "{policy} {rule} {:?} {is_empty} {all:?} {candidates:?}",
            entry.reads
        ));
    }
    lines
}

#[test]
fn a_set_that_is_changed_step_by_step_equals_one_that_is_built_whole() {
    let mut policies = vec![policy("", "a"), policy("", "b"), policy("shop", "a")];
    let mut exceptions = BTreeMap::new();
    let mut set = PolicySet::default().with_policies(policies.clone());
    let mut rules_with_exceptions = 0;
    for step in 0..300 {
        let earlier = set.clone();
        let earlier_description = describe(&earlier);
        let name = step * step % 7;
        if let Some(old) = exceptions.remove(&name) {
            set.remove_exception(old);
        }
        if step % 11 < 8 {
            exceptions.insert(name, exception(name, step));
            set.add_exception(Arc::clone(&exceptions[&name]));
        }
        assert!(set.shares_policies_with(&earlier));
        if step % 13 == 0 {
            policies[0] = policy("", "a");
            set = set.with_policies(policies.clone());
            assert!(!set.shares_policies_with(&earlier));
        }
        let whole = PolicySet::new(policies.clone(), exceptions.values().cloned().collect());
        assert_eq!(describe(&set), describe(&whole), "step {step}");
        assert_eq!(describe(&earlier), earlier_description, "step {step}");
        rules_with_exceptions += set
            .entries()
            .iter()
            .filter(|entry| !entry.exceptions.is_empty())
            .count();
    }
    assert!(rules_with_exceptions > 100);
}

#[test]
fn an_exception_holds_for_the_policy_and_rule_that_it_names() {
    let named = |variant| {
        let policies = vec![policy("", "a"), policy("shop", "a"), policy("other", "a")];
        let set = PolicySet::new(policies, vec![exception(0, variant)]);
        let entries = set.entries().iter().filter(|entry| !entry.exceptions.is_empty());
        Vec::from_iter(entries.map(|entry| format!("{} {}", entry.policy.id.key(), entry.rule.name)))
    };
    assert_eq!(named(0), ["a first"]);
    assert_eq!(named(7), ["shop/a first", "shop/a second"]);
    assert_eq!(named(3), ["shop/a first", "other/a first"]);
    assert!(named(5).is_empty());
}
