//! What a copy says about itself, and what it should hold.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use pintle_value::{Str, Value, Wildcard};

use super::PREFIX;
use crate::annotated::{Summary, list};
use crate::generated::{gitops, labels};
use crate::sync::decide::Difference;
use crate::{Error, Id};

const REFLECTS: &str = "reflector.v1.k8s.emberstack.com/reflects";
const AUTO_REFLECTS: &str = "reflector.v1.k8s.emberstack.com/auto-reflects";
const VERSION: &str = "reflector.v1.k8s.emberstack.com/reflected-version";
const TIME: &str = "reflector.v1.k8s.emberstack.com/reflected-at";
const OWN_PREFIX: &str = "reflect.kyverno.io/";

/// Labels or annotations.
struct Map {
    field: &'static str,
    /// On a source: the keys to copy.
    chosen: &'static str,
    /// On a copy: the keys that were copied, and go when they are no longer chosen.
    copied: &'static str,
    of: fn(&Summary) -> &Value,
}

const MAPS: [Map; 2] = [
    Map {
        field: "labels",
        chosen: "reflect.kyverno.io/labels",
        copied: "reflect.kyverno.io/copied-labels",
        of: |summary| &summary.labels,
    },
    Map {
        field: "annotations",
        chosen: "reflect.kyverno.io/annotations",
        copied: "reflect.kyverno.io/copied-annotations",
        of: |summary| &summary.annotations,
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

/// Whether the copy was made for its source, and not by a user who asks for the data.
pub(super) fn is_automatic(copy: &Id, live: &Summary, source: &Id) -> bool {
    copy.name == source.name && live.annotations[AUTO_REFLECTS].text().eq_ignore_ascii_case("true")
}

pub(super) fn difference(live: &Summary, source: &Summary, is_automatic: bool) -> Difference {
    let has_data = live.keys == source.keys;
    // An object that a user made is never deleted. The server's refusal tells them what to do.
    if is_automatic && (live.kind != source.kind || live.is_immutable && !has_data) {
        return Difference::Immutable;
    }
    let has_metadata = MAPS.iter().all(|map| {
        let chosen = map.chosen(source);
        live.annotations[map.copied].text() == keys(&chosen)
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

/// A hash of all that a copy takes from its source. It is good only within one process.
pub(super) fn digest(source: &Summary) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&source.keys, &source.kind).hash(&mut hasher);
    for map in MAPS {
        map.chosen(source)
            .iter()
            .for_each(|(key, value)| (map.field, key, value.text()).hash(&mut hasher));
    }
    hasher.finish()
}

/// A new automatic copy, still without data.
pub(super) fn blank(copy: &Id, source: &Value) -> Value {
    let mut object = copy.object();
    source
        .get("type")
        .into_iter()
        .for_each(|kind| object.set(&["type"], kind));
    object
}

/// The copy with its source's data and chosen metadata. All else in it stays.
pub(super) fn filled(mut copy: Value, source: &Value, summary: &Summary, is_automatic: bool, now: Timestamp) -> Value {
    for field in ["data", "binaryData"] {
        match source.get(field) {
            Some(data) => copy.set(&[field], data),
            None => _ = copy.unset(&[field]),
        }
    }
    for map in MAPS {
        let before = copy.unset(&["metadata", "annotations", map.copied]).unwrap_or_default();
        list(before.text()).for_each(|key| _ = copy.unset(&["metadata", map.field, key]));
        let chosen = map.chosen(summary);
        chosen
            .iter()
            .for_each(|(key, value)| copy.set(&["metadata", map.field, key], *value));
        if !chosen.is_empty() {
            copy.set(&["metadata", "annotations", map.copied], keys(&chosen));
        }
    }
    let marks = [
        (REFLECTS, format!("{}/{}", source.namespace(), source.name())),
        (AUTO_REFLECTS, if is_automatic { "True" } else { "False" }.into()),
        (VERSION, source.resource_version().into()),
        (TIME, format!("{now:.0}")),
    ];
    marks
        .into_iter()
        .for_each(|(key, value)| copy.set(&["metadata", "annotations", key], value));
    copy
}

impl Map {
    /// Never one that would make the copy a source, or the object of a deployment tool or of a policy.
    fn chosen<'a>(&self, source: &'a Summary) -> Vec<(&'a Str, &'a Value)> {
        let is_chosen = |key: &str| list(source.annotations[self.chosen].text()).any(|it| Wildcard::test(it, key));
        let is_barred = |key: &str| {
            key.starts_with(PREFIX)
                || key.starts_with(OWN_PREFIX)
                || gitops::is_tracking(key)
                || labels::is_reserved(key)
        };
        let mut chosen: Vec<_> = (self.of)(source)
            .entries()
            .filter(|(key, _)| is_chosen(key) && !is_barred(key))
            .collect();
        chosen.sort_by_key(|(key, _)| *key);
        chosen
    }
}

fn keys(chosen: &[(&Str, &Value)]) -> String {
    chosen.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(",")
}
