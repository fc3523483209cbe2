//! The check must catch what a faulty compiler would write.

use pintle_convert::{Target, check, to_yaml};
use pintle_diff::Options;
use pintle_value::yaml;

use crate::{conversions, fixture, search};

/// A fixture, one of its policies, and a change to that policy's conversion.
const FAULTS: [(&str, &str, &str, &str); 19] = [
    ("patterns", "images", ".all(", ".exists("),
    ("patterns", "images", ".?initContainers.orValue([])", ".containers"),
    ("patterns", "images", ".?initContainers.orValue([])", ".initContainers"),
    ("patterns", "images", "startsWith(", "contains("),
    ("patterns", "images", "jobTemplate.spec.template", "jobTemplate"),
    ("patterns", "images", ", replicationcontrollers", ""),
    ("patterns", "images", "[CREATE, UPDATE]", "[CREATE]"),
    ("patterns", "replicas", ">= 2", "> 2"),
    ("patterns", "replicas", "[Audit]", "[Deny]"),
    ("conditions", "owner", ", DELETE", ""),
    ("conditions", "owner", "oldObject.metadata", "object.metadata"),
    ("conditions", "quota", "request.namespace", "''"),
    (
        "operators",
        "text-set",
        r#" in ['a', 'b*', '["a", "b*"]']"#,
        r#".matches(r'^(a|b.*|\["a", "b\*"\])$')"#,
    ),
    ("matching", "teams", "'kube-'", "'kube'"),
    ("mutations", "defaults", "string(i)", "'0'"),
    ("mutations", "tolerate", "tolerations/-", "tolerations/0"),
    (
        "background",
        "pull-secret",
        "'default', 'regcred'",
        "'default', 'other'",
    ),
    ("background", "restart", "has(request.userInfo.username)", "true"),
    ("background", "finished", "'Succeeded'", "'Running'"),
];

#[test]
fn the_check_catches_each_planted_fault() {
    let is_missed = |(file, name, right, wrong): &(&str, &str, &str, &str)| {
        let documents = fixture(file);
        let policy = documents.iter().find(|policy| policy.name() == *name).unwrap();
        let mut conversion = conversions(policy, &[], Target::Cel).remove(0);
        let converted = conversion.result.as_mut().unwrap();
        let text = to_yaml(&converted.documents);
        assert!(text.contains(right), "there is no {right} in {text}");
        converted.documents = yaml::parse_all(&text.replace(right, wrong)).unwrap();
        // Most are found early.
        [50, Options::DEFAULT_LIMIT].iter().all(|limit| {
            check(policy, &[], &[&conversion], search(*limit))
                .differences
                .is_empty()
        })
    };
    assert_eq!(FAULTS.into_iter().filter(is_missed).collect::<Vec<_>>(), []);
}
