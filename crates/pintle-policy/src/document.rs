//! Walks the fields of a policy or an exception as it is written.

use pintle_value::{Path, Value};

/// Fields that hold the user's own objects, in which a name means something else.
pub(crate) const OPAQUE: [&str; 7] = [
    "data",
    "pattern",
    "anyPattern",
    "patchStrategicMerge",
    "value",
    "default",
    "assert",
];

/// Calls `visit` with the name, path and value of each field under `spec`. It does not enter the user's own objects.
pub(crate) fn visit_fields<'a>(document: &'a Value, mut visit: impl FnMut(&str, &Path, &'a Value)) {
    let mut pending = vec![(Path::root().key("spec"), &document["spec"])];
    while let Some((path, value)) = pending.pop() {
        let items = value.items().iter().enumerate().rev();
        pending.extend(items.map(|(index, item)| (path.index(index), item)));
        for (key, member) in value.entries().filter(|(_, member)| !member.is_null()) {
            let path = path.key(key.clone());
            visit(key, &path, member);
            if !OPAQUE.contains(&key.as_str()) {
                pending.push((path, member));
            }
        }
    }
}
