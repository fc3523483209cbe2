//! The fields that an update changes, by which it is recognized in the stored object.

use pintle_engine::Request;
use pintle_policy::matcher::Operation;
use pintle_value::{LAST_APPLIED, Str, Value};
use serde::{Deserialize, Serialize};

use crate::rehearsal::tells_origin;

/// This many paths are enough to tell one write from another.
const MAX_PATHS: usize = 32;
/// The server sets these after admission.
const SERVER_FIELDS: [&str; 3] = ["managedFields", "resourceVersion", "generation"];

/// The paths of the changed fields. The values are left out, because this is stored unencrypted. A list counts as one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Changes(Vec<Vec<Str>>);

impl Changes {
    pub(super) fn of(request: &Request) -> Self {
        match request.operation() {
            Operation::Update => Self::between(request.old_object(), request.object()),
            _ => Self::default(),
        }
    }

    pub(crate) fn between(old: &Value, new: &Value) -> Self {
        let mut changes = Self::default();
        changes.compare(old, new, &mut Vec::new());
        changes
    }

    /// The paths with dots, such as `data.password`, without the labels and annotations that kubectl and we maintain.
    pub(crate) fn keys(&self) -> Vec<Str> {
        let is_bookkeeping = |path: &[Str]| match path {
            [metadata, _, key] if metadata == "metadata" => key == LAST_APPLIED || tells_origin(key),
            _ => false,
        };
        self.0
            .iter()
            .filter(|path| !is_bookkeeping(path))
            .map(|path| path.join(".").into())
            .collect()
    }

    fn compare(&mut self, old: &Value, new: &Value, path: &mut Vec<Str>) {
        let is_server_field =
            matches!(path.as_slice(), [first, key] if first == "metadata" && SERVER_FIELDS.contains(&key.as_str()));
        if old == new || is_server_field || self.0.len() >= MAX_PATHS {
            return;
        }
        let removed = old.entries().filter(|(key, _)| new.get(key).is_none());
        let keys: Vec<_> = new.entries().chain(removed).map(|(key, _)| key).collect();
        if keys.is_empty() {
            return self.0.push(path.clone());
        }
        for key in keys {
            path.push(key.clone());
            self.compare(&old[key.as_str()], &new[key.as_str()], path);
            path.pop();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `stored` has what was `sent` in every changed field. What is sent to a subresource such as `scale` is
    /// of another kind, and only the fields that both have count.
    pub(crate) fn are_in(&self, stored: &Value, sent: &Value) -> bool {
        let is_other_kind = stored.kind() != sent.kind();
        self.0.iter().all(|path| {
            let [stored, sent] =
                [stored, sent].map(|object| path.iter().fold(object, |value, key| &value[key.as_str()]));
            stored == sent || (is_other_kind && (stored.is_null() || sent.is_null()))
        })
    }

    /// Whether this update changes every field that the `earlier` one did.
    pub(crate) fn overwrite(&self, earlier: &Self) -> bool {
        !earlier.is_empty() && earlier.0.iter().all(|path| self.0.contains(path))
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn an_update_is_recognized_by_its_own_fields_alone() {
        let object =
            |version, labels, data| json!({"metadata": {"resourceVersion": version, "labels": labels}, "data": data});
        let old = object("1", json!(null), json!({"kept": "a", "removed": "b"}));
        let sent = object("2", json!({"new": "c"}), json!({"kept": "a"}));
        let request = Request::new(Operation::Update, pintle_cluster::types::secrets(), sent.clone());
        let changes = Changes::of(&request.with_old_object(old.clone()));
        assert_eq!(
            json!(changes),
            json!([["metadata", "labels", "new"], ["data", "removed"]])
        );
        assert!(changes.are_in(
            &object("9", json!({"new": "c", "later": "d"}), json!({"kept": "edited"})),
            &sent
        ));
        assert!(!changes.are_in(&object("9", json!({"new": "other"}), json!({"kept": "a"})), &sent));
        assert!(!changes.are_in(&old, &sent));
    }
}
