//! Where a word can have come from.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pintle_value::{Str, Value};

use super::MASK;
use super::text::words;

/// A value up to this long may be a password made of common words. A longer one is a file, which holds many by chance.
const LONGEST_PASSWORD: usize = 64;

/// The words of our own messages, and of the API server's usual refusals. One that is missing here is only masked.
static WORDING: LazyLock<HashSet<&str>> = LazyLock::new(|| include_str!("wording.txt").split_whitespace().collect());

/// For a word that has several origins, the last of these decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// Computed, perhaps from a Secret.
    Unknown,
    /// The request or an object that was looked up, less Secrets' data.
    Input,
    /// A long value in a Secret.
    SecretFile,
    Wording,
    /// A short value in a Secret.
    Password,
    /// The policy's text, or the kind, namespace or name of an object.
    Spelled,
}

impl Origin {
    pub(super) fn is_public(self) -> bool {
        matches!(self, Self::Input | Self::Wording | Self::Spelled)
    }
}

/// Some inputs of a rule. Their words are indexed when the first text is masked.
#[derive(Default)]
pub(super) struct Sources {
    pub(super) policy: Value,
    pub(super) objects: Vec<Value>,
    /// The kinds that the rule writes. Stored objects of these may hold what it derived from a Secret earlier.
    pub(super) written: HashSet<Str>,
    pub(super) index: OnceLock<Index>,
}

impl Sources {
    pub(super) fn read(objects: Vec<Value>) -> Self {
        Self {
            objects,
            ..Self::default()
        }
    }

    pub(super) fn spelled_by(policies: Vec<Value>, review: Value) -> Self {
        Self {
            policy: policies.into(),
            ..Self::read(vec![review])
        }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            index.add_all(&self.policy, Origin::Spelled);
            for object in &self.objects {
                index.add_input(object, false, &self.written);
            }
            index
        })
    }
}

/// `word` is in lower case.
pub(super) fn origin(sources: &[Arc<Sources>], word: &str) -> Origin {
    let indexed = |word: &str| {
        sources
            .iter()
            .filter_map(|sources| sources.index().0.get(word).copied())
            .max()
    };
    let wording = WORDING.contains(word).then_some(Origin::Wording);
    if let Some(origin) = indexed(word).max(wording) {
        return origin;
    }
    // The API server calls a kind by its plural.
    let singulars = [("s", ""), ("es", ""), ("ies", "y")];
    let mut singulars = singulars
        .iter()
        .filter_map(|(plural, end)| Some(format!("{}{end}", word.strip_suffix(plural)?)));
    if singulars.any(|singular| indexed(&singular) == Some(Origin::Spelled)) {
        Origin::Wording
    } else {
        Origin::Unknown
    }
}

#[derive(Default)]
pub(super) struct Index(HashMap<Str, Origin>);

impl Index {
    fn add(&mut self, text: &str, origin: Origin) {
        for word in words(text) {
            let known = self.0.entry(word).or_insert(origin);
            *known = origin.max(*known);
        }
    }

    fn add_all(&mut self, value: &Value, origin: Origin) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::String(text) => self.add(text, origin),
            Value::Int(_) | Value::Float(_) => self.add(&value.to_string(), origin),
            Value::Array(items) => items.iter().for_each(|item| self.add_all(item, origin)),
            Value::Object(members) => {
                for (key, member) in members.iter() {
                    self.add(key, origin);
                    self.add_all(member, origin);
                }
            }
        }
    }

    /// Takes an object, or whatever holds objects: a list, an array or a review.
    fn add_input(&mut self, value: &Value, is_listed_secret: bool, written: &HashSet<Str>) {
        for identity in [value.kind(), value.namespace(), value.name()] {
            self.add(identity, Origin::Spelled);
        }
        if is_listed_secret || value.kind() == "Secret" {
            self.add_secret(value);
        } else if written.contains(value.kind()) {
            self.add_keys(value);
        } else if value.as_object().is_some() && value.name().is_empty() {
            for (key, member) in value.entries() {
                self.add(key, Origin::Input);
                self.add_input(member, key == "items" && value.kind() == "SecretList", written);
            }
        } else if value.as_array().is_some() {
            value
                .items()
                .iter()
                .for_each(|item| self.add_input(item, is_listed_secret, written));
        } else {
            self.add_all(value, Origin::Input);
        }
    }

    fn add_keys(&mut self, value: &Value) {
        value.items().iter().for_each(|item| self.add_keys(item));
        for (key, member) in value.entries() {
            self.add(key, Origin::Input);
            self.add_keys(member);
        }
    }

    fn add_secret(&mut self, secret: &Value) {
        if secret.as_array().is_some() {
            return secret.items().iter().for_each(|item| self.add_secret(item));
        }
        self.add_all(&without_data(secret), Origin::Input);
        for value in data(secret) {
            self.add(
                &value,
                if value.len() <= LONGEST_PASSWORD {
                    Origin::Password
                } else {
                    Origin::SecretFile
                },
            );
        }
    }
}

/// Whether this is a Secret, or a list or an array of them.
pub(super) fn holds_secrets(value: &Value) -> bool {
    matches!(value.kind(), "Secret" | "SecretList")
        || [&value[0], &value["items"][0]].iter().any(|it| it.kind() == "Secret")
}

/// A Secret's values, as stored and as decoded.
fn data(secret: &Value) -> impl Iterator<Item = String> {
    let stored = secret["data"].entries().chain(secret["stringData"].entries());
    stored.flat_map(|(_, value)| {
        let stored = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let decoded = BASE64_STANDARD
            .decode(&stored)
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        decoded.into_iter().chain([stored])
    })
}

/// The Secret with [`MASK`] for each value, and for each annotation that repeats them. `kubectl apply` and other tools
/// keep the whole object in one, as JSON.
pub(super) fn without_data(secret: &Value) -> Value {
    let mut shown = secret.clone();
    for field in ["data", "stringData"] {
        for (key, _) in secret[field].entries() {
            shown.set(&[field, key], MASK);
        }
    }
    let values: HashSet<_> = if secret.annotations().is_null() {
        HashSet::new()
    } else {
        data(secret).collect()
    };
    for (key, annotation) in secret.annotations().entries() {
        if annotation.text().starts_with('{') || values.contains(annotation.text()) {
            shown.set(&["metadata", "annotations", key], MASK);
        }
    }
    shown
}
