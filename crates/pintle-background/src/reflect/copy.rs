//! The annotations on a copy, and the content that it should have.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use pintle_value::{Str, Value, Wildcard};

use super::PREFIX;
use crate::annotated::{HashedObject, split_commas};
use crate::generated::{gitops, labels};
use crate::sync::decide::Difference;
use crate::{Error, Id};

const REFLECTS: &str = "reflector.v1.k8s.emberstack.com/reflects";
const AUTO_REFLECTS: &str = "reflector.v1.k8s.emberstack.com/auto-reflects";
const VERSION: &str = "reflector.v1.k8s.emberstack.com/reflected-version";
const TIME: &str = "reflector.v1.k8s.emberstack.com/reflected-at";
const OWN_PREFIX: &str = "reflect.kyverno.io/";

/// Labels or annotations.
struct MetadataMap {
    field: &'static str,
    /// The annotation on a source that lists the keys to copy.
    chosen: &'static str,
    /// The annotation on a copy that lists the keys which were copied. They are removed once they are no longer chosen.
    copied: &'static str,
    of: fn(&HashedObject) -> &Value,
}

const METADATA_MAPS: [MetadataMap; 2] = [
    MetadataMap {
        field: "labels",
        chosen: "reflect.kyverno.io/labels",
        copied: "reflect.kyverno.io/copied-labels",
        of: |hashed| &hashed.labels,
    },
    MetadataMap {
        field: "annotations",
        chosen: "reflect.kyverno.io/annotations",
        copied: "reflect.kyverno.io/copied-annotations",
        of: |hashed| &hashed.annotations,
    },
];

/// The source that an object names, if it is a copy.
pub(super) fn source_of(copy: &Id, annotations: &Value) -> Result<Option<Id>, Error> {
    let text = annotations[REFLECTS].text().trim();
    match text.split('/').map(str::trim).collect::<Vec<_>>().as_slice() {
        [""] => Ok(None),
        [namespace, name] if ![*namespace, *name].contains(&"") => Ok(Some(Id::new("v1", &copy.kind, namespace, name))),
        _ => Err(Error::Annotation(format!("{REFLECTS} is {text:?}: use NAMESPACE/NAME"))),
    }
}

pub(super) fn names_source(copy: &Id, object: &HashedObject, source: &Id) -> bool {
    source_of(copy, &object.annotations).is_ok_and(|named| named.as_ref() == Some(source))
}

/// Whether the copy was made for its source, and not by a user who asks for the data.
pub(super) fn is_automatic(copy: &Id, live: &HashedObject, source: &Id) -> bool {
    copy.name == source.name && live.annotations[AUTO_REFLECTS].text().eq_ignore_ascii_case("true")
}

pub(super) fn difference(live: &HashedObject, source: &HashedObject, is_automatic: bool) -> Difference {
    let has_data = live.keys == source.keys;
    // A direct copy is never deleted. If its update is refused, the status shows the API server's reason.
    if is_automatic && (live.secret_type != source.secret_type || (live.is_immutable && !has_data)) {
        return Difference::Immutable;
    }
    let has_metadata = METADATA_MAPS.iter().all(|map| {
        let chosen = map.chosen(source);
        live.annotations[map.copied].text() == joined_keys(&chosen)
            && chosen.iter().all(|(key, value)| (map.of)(live).get(key) == Some(value))
    });
    // Emptying the version is how Reflector's users ask for a new copy.
    let is_marked = !live.annotations[VERSION].text().is_empty();
    if has_data && has_metadata && is_marked {
        Difference::None
    } else {
        Difference::Changes
    }
}

/// A hash of all that a copy takes from its source. It is valid only within one process.
pub(super) fn content_hash(source: &HashedObject) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&source.keys, &source.secret_type).hash(&mut hasher);
    for map in METADATA_MAPS {
        for (key, value) in map.chosen(source) {
            (map.field, key, value.text()).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// A new automatic copy, still without data.
pub(super) fn empty(copy: &Id, source: &Value) -> Value {
    let mut object = copy.object();
    if let Some(secret_type) = source.get("type") {
        object.set(&["type"], secret_type);
    }
    object
}

/// The copy with its source's data and chosen metadata. All else in it stays.
pub(super) fn desired(
    mut copy: Value,
    source: &Value,
    hashed: &HashedObject,
    is_automatic: bool,
    now: Timestamp,
) -> Value {
    for field in ["data", "binaryData"] {
        match source.get(field) {
            Some(data) => copy.set(&[field], data),
            None => _ = copy.unset(&[field]),
        }
    }
    for map in METADATA_MAPS {
        let before = copy.unset(&["metadata", "annotations", map.copied]).unwrap_or_default();
        for key in split_commas(before.text()) {
            copy.unset(&["metadata", map.field, key]);
        }
        let chosen = map.chosen(hashed);
        for (key, value) in &chosen {
            copy.set(&["metadata", map.field, key], *value);
        }
        if !chosen.is_empty() {
            copy.set(&["metadata", "annotations", map.copied], joined_keys(&chosen));
        }
    }
    let marks = [
        (REFLECTS, format!("{}/{}", source.namespace(), source.name())),
        (AUTO_REFLECTS, if is_automatic { "True" } else { "False" }.into()),
        (VERSION, source.resource_version().into()),
        (TIME, format!("{now:.0}")),
    ];
    for (key, value) in marks {
        copy.set(&["metadata", "annotations", key], value);
    }
    copy
}

impl MetadataMap {
    /// The entries to copy. Those that would make the copy a source, or hand it to a GitOps tool or a policy, are left out.
    fn chosen<'a>(&self, source: &'a HashedObject) -> Vec<(&'a Str, &'a Value)> {
        let is_chosen =
            |key: &str| split_commas(source.annotations[self.chosen].text()).any(|it| Wildcard::test(it, key));
        let is_excluded = |key: &str| {
            key.starts_with(PREFIX)
                || key.starts_with(OWN_PREFIX)
                || gitops::is_tracking(key)
                || labels::is_reserved(key)
        };
        let mut chosen: Vec<_> = (self.of)(source)
            .entries()
            .filter(|(key, _)| is_chosen(key) && !is_excluded(key))
            .collect();
        chosen.sort_by_key(|(key, _)| *key);
        chosen
    }
}

fn joined_keys(chosen: &[(&Str, &Value)]) -> String {
    chosen.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(",")
}
