//! The entries of `docs/compatibility.md` that can be told from a policy's text.

use pintle_policy::Policy;
use pintle_value::{Path, Value};

/// A field of this name, whose value passes the test, is subject to the difference.
type Difference = (&'static str, fn(&Value) -> bool, &'static str);

const DIFFERENCES: &[Difference] = &[
    (
        "generate",
        |generate| generate["synchronize"] == Value::Bool(true) && has_any(generate, &["clone", "cloneList"]),
        "the clones stay when the policy is deleted, as Kyverno documents; Kyverno 1.19.0 deletes them",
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
        "apiCall",
        |call| has_any(call, &["service"]),
        "the call uses no proxy, and --httpBlocklist applies to the address that the name resolves to",
    ),
    (
        "manifests",
        |_| true,
        "a defaulted field is overlooked only if the signed manifest lacks it; Kyverno ignores such fields altogether",
    ),
    ("imageReferences", names_a_tag, TAG_WITH_DIGEST),
    ("matchImageReferences", names_a_tag, TAG_WITH_DIGEST),
];

const TAG_WITH_DIGEST: &str = "a pattern for a tag also matches that tag with a digest after it; in Kyverno it may not";

/// Fields that hold the user's own objects, in which a name means something else.
const OPAQUE: [&str; 5] = ["data", "pattern", "anyPattern", "patchStrategicMerge", "value"];

fn has_any(object: &Value, fields: &[&str]) -> bool {
    fields.iter().any(|field| !object[*field].is_null())
}

fn names_a_tag(patterns: &Value) -> bool {
    let mut texts = patterns.items().iter().map(|pattern| pattern.as_str().unwrap_or(pattern["glob"].text()));
    texts.any(|text| text.rsplit('/').next().is_some_and(|name| name.contains(':')) && !text.ends_with('*'))
}

pub(super) fn of(policy: &Policy) -> Vec<(Path, &'static str)> {
    let mut found = Vec::new();
    let mut pending = vec![(Path::root().key("spec"), &policy.source["spec"])];
    while let Some((path, value)) = pending.pop() {
        pending.extend(value.items().iter().enumerate().map(|(index, item)| (path.index(index), item)));
        for (key, member) in value.entries() {
            let applying = DIFFERENCES.iter().filter(|(field, applies, _)| key == field && applies(member));
            found.extend(applying.map(|(_, _, difference)| (path.key(key.clone()), *difference)));
            if !OPAQUE.contains(&key.as_str()) {
                pending.push((path.key(key.clone()), member));
            }
        }
    }
    found
}
