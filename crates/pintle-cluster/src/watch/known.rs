//! The name, UID and version of each object that a watcher has passed on, in about a hundred bytes an object.

use std::collections::BTreeMap;

use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, format_str};
use uuid::Uuid;

use super::Event;

pub(super) struct KnownObjects {
    api: ApiType,
    /// By `namespace/name`.
    objects: BTreeMap<Box<str>, Version>,
}

struct Version {
    uid: Uid,
    /// Zero if the object has no numeric resourceVersion, and then it counts as changed in every list.
    revision: u64,
    /// Whether the list that is under way has named it.
    listed: bool,
}

impl KnownObjects {
    pub(super) fn new(api: &ApiType) -> Self {
        Self {
            api: api.clone(),
            objects: BTreeMap::new(),
        }
    }

    pub(super) fn begin_list(&mut self) {
        self.objects.values_mut().for_each(|version| version.listed = false);
    }

    /// Adds the events that bring a consumer up to date with an object, from a list or a watch.
    pub(super) fn apply(&mut self, object: Value, events: &mut Vec<Event>) {
        let uid = Uid::new(object.uid());
        let revision = object.revision();
        let key = key(&object);
        let version = Version {
            uid: uid.clone(),
            revision,
            listed: true,
        };
        match self.objects.insert(key.clone(), version) {
            Some(before) if before.uid != uid => events.push(deleted(&self.api, &key, &before.uid)),
            Some(before) if before.revision == revision && revision > 0 => return,
            _ => {}
        }
        events.push(Event::Applied(object));
    }

    pub(super) fn delete(&mut self, object: Value, events: &mut Vec<Event>) {
        self.objects.remove(&key(&object));
        events.push(Event::Deleted(object));
    }

    /// Deletes what the list did not name.
    pub(super) fn end_list(&mut self, events: &mut Vec<Event>) {
        let vanished = self.objects.extract_if(.., |_, version| !version.listed);
        events.extend(vanished.map(|(key, version)| deleted(&self.api, &key, &version.uid)));
        events.push(Event::Synced);
    }
}

fn key(object: &Value) -> Box<str> {
    [object.namespace(), object.name()].join("/").into()
}

fn deleted(api: &ApiType, key: &str, uid: &Uid) -> Event {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let uid = uid.text();
    let metadata = [("namespace", namespace), ("name", name), ("uid", uid.as_str())];
    let mut stub = Value::object([("apiVersion", api.api_version()), ("kind", api.kind.clone())]);
    stub.set(
        &["metadata"],
        Value::object(metadata.into_iter().filter(|(_, value)| !value.is_empty())),
    );
    Event::Deleted(stub)
}

#[derive(Clone, PartialEq)]
enum Uid {
    /// What the API server itself hands out, which needs no allocation.
    Uuid(Uuid),
    Other(Box<str>),
}

impl Uid {
    fn new(text: &str) -> Self {
        match Uuid::try_parse(text) {
            // Any other spelling would not come back as it was.
            Ok(uuid) if uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text => Self::Uuid(uuid),
            _ => Self::Other(text.into()),
        }
    }

    fn text(&self) -> Str {
        match self {
            Self::Uuid(uuid) => format_str!("{uuid}"),
            Self::Other(text) => Str::new(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_uid_comes_back_as_it_was() {
        for text in [
            "0a1b2c3d-0000-4e5f-8a9b-00c1d2e3f405",
            "0A1B2C3D-0000-4E5F-8A9B-00C1D2E3F405",
            "7",
            "",
        ] {
            assert_eq!(Uid::new(text).text(), text);
        }
    }
}
