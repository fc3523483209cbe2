//! How an object changes, without what the server keeps for itself and without the values of Secrets.

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError, MatchKind};
use pintle_background::rehearsal::{holds_hash, tells_origin};
use pintle_engine::gather_secrets;
use pintle_value::{LAST_APPLIED, Str, Value};

use crate::output::{diff, sorted_yaml};

const MASK: &str = "***";

/// Finds the values of Secrets wherever a rule has copied them, in time linear in the text.
pub(super) struct Mask(AhoCorasick);

impl Mask {
    /// What `public` spells out is no secret.
    pub(super) fn new(secrets: &[Value], public: &str) -> Result<Self, BuildError> {
        let mut values = Vec::new();
        secrets.iter().for_each(|secret| gather_secrets(secret, &mut values));
        values.sort();
        values.dedup();
        let search = |values: &[Str], kind| {
            let values = values.iter().map(|value| value.as_bytes());
            AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).match_kind(kind).build(values)
        };
        for found in search(&values, MatchKind::Standard)?.find_overlapping_iter(public) {
            values.get_mut(found.pattern().as_usize()).map(std::mem::take);
        }
        values.retain(|value| !value.is_empty());
        search(&values, MatchKind::LeftmostLongest).map(Self)
    }

    pub(super) fn text(&self, text: &str) -> String {
        let mut masked = String::new();
        self.0.replace_all_with(text, &mut masked, |_, _, masked| {
            masked.push_str(MASK);
            true
        });
        masked
    }

    /// The hunks of a unified diff between two states of an object, either of which may be null.
    pub(super) fn diff(&self, before: &Value, after: &Value) -> String {
        let (before, after) = (essence(before), essence(after));
        let [old, new] = [(&before, &after, "before"), (&after, &before, "after")].map(|(object, other, side)| {
            if object.is_null() { String::new() } else { sorted_yaml(&self.object(object, other, side)) }
        });
        diff::unified(("", &old), ("", &new)).splitn(3, '\n').nth(2).unwrap_or_default().to_owned()
    }

    fn object(&self, object: &Value, other: &Value, side: &str) -> Value {
        let mut masked = self.value(object, other, side, false);
        for key in
            ["data", "stringData"].into_iter().filter(|key| object.kind() == "Secret" && object.get(key).is_some())
        {
            masked.set(&[key], self.value(&object[key], &other[key], side, true));
        }
        for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
            object.at(path).into_iter().for_each(|identity| masked.set(path, identity));
        }
        masked
    }

    /// A masked value that differs from the `other` side's says which `side` it is on, so that the change shows.
    fn value(&self, value: &Value, other: &Value, side: &str, whole: bool) -> Value {
        let masked = match value {
            Value::Array(items) => {
                return Value::array(
                    items.iter().enumerate().map(|(at, item)| self.value(item, &other[at], side, whole)),
                );
            }
            Value::Object(members) => {
                let member = |(key, member): (&Str, _)| {
                    (key.clone(), self.value(member, &other[key.as_str()], side, whole || holds_hash(value, key)))
                };
                return Value::object(members.iter().map(member));
            }
            _ if whole => MASK.to_owned(),
            Value::String(text) if self.0.is_match(text.as_str()) => self.text(text),
            _ => return value.clone(),
        };
        if other.is_null() || other == value { masked.into() } else { format!("{masked} ({side})").into() }
    }
}

/// The object without the notes that the server, kubectl and sync keep on it.
fn essence(object: &Value) -> Value {
    let mut object = object.clone();
    for key in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
        object.unset(&["metadata", key]);
    }
    let is_generated = pintle_background::rehearsal::generator(&object).is_some();
    let is_note =
        |key: &str| key == LAST_APPLIED || ((is_generated || key.starts_with("mutate.")) && tells_origin(key));
    for map in ["labels", "annotations"] {
        let all = object.unset(&["metadata", map]).unwrap_or_default();
        all.entries()
            .filter(|(key, _)| !is_note(key))
            .for_each(|(key, text)| object.set(&["metadata", map, key], text));
    }
    object
}
