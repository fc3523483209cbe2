use super::*;
use crate::types;

fn parse(data: &Value) -> Config {
    let (config, faults) = Config::parse(data, &Options::default(), &Config::default());
    assert_eq!(faults, [""; 0]);
    config
}

#[test]
fn filters_objects_and_their_namespaces() {
    let config = parse(&json!({"resourceFilters": "[*/*,kube-*,*] [Secret, shop, tls-?]\n[Pod/binding,*,*]"}));
    assert!(config.filters(&types::secrets(), "shop", "tls-1"));
    assert!(config.filters(&types::namespaces(), "", "kube-system"));
    assert!(!config.filters(&types::namespaces(), "", "shop"));
    let pods = ApiType::new("v1", "Pod", "pods", true);
    assert!(config.filters(&pods.with_subresource("binding"), "shop", "a") && !config.filters(&pods, "shop", "a"));
}

#[test]
fn update_requests_get_a_ttl_only_if_it_is_enabled_and_valid() {
    let read = |enabled: &str, ttl: &str| {
        let data = json!({"enableUpdateRequestCleanup": enabled, "updateRequestCleanupTTL": ttl});
        let (config, faults) = Config::parse(&data, &Options::default(), &Config::default());
        (config.update_request_ttl, faults.len())
    };
    assert_eq!(read("true", "1h30m"), (Some("1h30m".into()), 0));
    assert_eq!(read("false", "1h"), (None, 0));
    assert_eq!(read("true", ""), (None, 0));
    for invalid in ["soon", "0s", "+1h"] {
        assert_eq!(read("true", invalid), (None, 1), "{invalid}");
    }
}

#[test]
fn an_inclusion_wins() {
    let config = parse(&json!({"excludeGroups": "system:*", "excludeUsernames": "!ada"}));
    let excludes = |name, group| config.excludes(&json!({"username": name, "groups": [group]}), &Roles::default());
    assert_eq!(
        [
            excludes("bo", "system:nodes"),
            excludes("ada", "system:nodes"),
            excludes("bo", "dev")
        ],
        [true, false, false]
    );
}

#[test]
fn a_bad_key_is_named_and_keeps_its_value() {
    let before = parse(&json!({"webhooks": r#"{"objectSelector": {}}"#, "maxContextSize": "1Ki"}));
    let (config, faults) = Config::parse(
        &json!({"webhooks": "[]", "maxContextSize": "big"}),
        &Options::default(),
        &before,
    );
    assert_eq!(
        faults,
        [
            "maxContextSize: \"big\" is not a size such as 2Mi",
            "webhooks: expected a JSON object, found a JSON array"
        ]
    );
    assert_eq!(
        (config.webhook_selectors, config.options.max_context_size),
        (before.webhook_selectors, 1024)
    );
}

const SHOP: &str = r#"{"matchLabels":{"team":"shop"}}"#;

fn selectors_after(text: &str, before: &Config) -> (String, usize) {
    let (config, faults) = Config::parse(&json!({"webhooks": text}), &Options::default(), before);
    (config.webhook_selectors.to_string(), faults.len())
}

#[test]
fn a_fault_among_the_selectors_drops_none_of_them() {
    let earlier = format!(r#"{{"namespaceSelector":{SHOP}}}"#);
    let before = parse(&json!({"webhooks": earlier}));
    assert_eq!(
        selectors_after(&format!("[{earlier}]"), &Config::default()),
        (earlier.clone(), 0)
    );
    let beside = format!(r#"{{"failurePolicy": "Ignore", "namespaceSelector": {SHOP}}}"#);
    assert_eq!(selectors_after(&beside, &Config::default()), (earlier.clone(), 1));
    for text in [
        "{",
        r#"{"namespaceSelectors": {}}"#,
        r#"{"namespaceSelector": {"matchLabel": {"a": "b"}}}"#,
        r#"{"namespaceSelector": {"matchLabels": {"a": true}}}"#,
        r#"{"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "Notin", "values": ["b"]}]}}"#,
    ] {
        assert_eq!(selectors_after(text, &before), (earlier.clone(), 1), "{text}");
    }
    let half = format!(r#"{{"namespaceSelector": 1, "objectSelector": {SHOP}}}"#);
    assert_eq!(
        selectors_after(&half, &before).0,
        format!(r#"{{"namespaceSelector":{SHOP},"objectSelector":{SHOP}}}"#)
    );
    assert_eq!(selectors_after("{}", &before), ("null".into(), 0));
}

#[test]
fn a_bad_entry_drops_neither_its_neighbours_nor_the_earlier_ones() {
    let before = parse(&json!({
        "matchConditions": r#"[{"name": "a", "expression": "1"}, {"name": "b", "expression": "1"}]"#,
        "webhookLabels": r#"{"kept": "1", "removed": "1"}"#,
        "resourceFilters": "[Secret,old,*]",
    }));
    let data = json!({
        "matchConditions": r#"[{"name": "a", "expresion": "2"}, {"name": "b", "expression": "2", "note": ""}]"#,
        "webhookLabels": r#"{"kept": [], "new": true}"#,
        "resourceFilters": "[Secret,old,* [Secret,new,*]",
    });
    let (config, faults) = Config::parse(&data, &Options::default(), &before);
    assert_eq!(faults.len(), 3, "{faults:?}");
    assert_eq!(
        config.match_conditions,
        json!([{"name": "b", "expression": "2"}, {"name": "a", "expression": "1"}])
    );
    assert_eq!(config.webhook_labels, json!({"kept": "1", "new": "true"}));
    assert!(
        ["old", "new"]
            .iter()
            .all(|namespace| config.filters(&types::secrets(), namespace, "a"))
    );
    let (config, faults) = Config::parse(
        &json!({"resourceFilters": "Secret,new,*"}),
        &Options::default(),
        &before,
    );
    assert!(faults.len() == 1 && config.filters(&types::secrets(), "old", "a"));
}

#[test]
fn a_process_that_starts_on_a_bad_key_takes_up_the_exclusions_of_the_last() {
    let selectors = format!(r#"{{"objectSelector":{SHOP}}}"#);
    let last = parse(&json!({"webhooks": selectors, "matchConditions": r#"[{"name": "a", "expression": "1"}]"#}));
    let broken = json!({"webhooks": "{", "matchConditions": "["});
    let start = |annotations: &Value| {
        Config::parse(
            &broken,
            &Options::default(),
            &Config::before_start("policy", annotations, &Options::default()),
        )
        .0
    };
    let next = start(&last.webhook_annotations);
    assert_eq!(
        (&next.webhook_selectors, &next.match_conditions),
        (&last.webhook_selectors, &last.match_conditions)
    );
    assert_eq!(next.webhook_annotations, last.webhook_annotations);
    let first = start(Value::NULL).webhook_selectors;
    assert_eq!(
        first["namespaceSelector"]["matchExpressions"][0]["values"],
        json!(["kube-system", "policy"])
    );
}
