//! `patchStrategicMerge`: a partial resource, with anchors, to merge into the real one.

use pintle_value::{Object, Str, Value};

use super::anchor::{self, Anchor};
use super::pattern::Pattern;

const DIRECTIVE: &str = "$patch";

#[derive(Clone, Debug)]
pub enum Overlay {
    /// `null`, or a map with `$patch: delete`.
    Remove,
    Scalar(Value),
    Map(MapOverlay),
    List(ListOverlay),
}

#[derive(Clone, Debug)]
pub struct MapOverlay {
    /// Global ones come first.
    pub guards: Box<[Guard]>,
    pub fields: Box<[FieldOverlay]>,
    pub directive: Directive,
}

/// `(key)` or `<(key)`: the member must be there, and match.
#[derive(Clone, Debug)]
pub struct Guard {
    pub key: Str,
    /// `None` asks only that the member is there.
    pub pattern: Option<Pattern>,
    pub is_global: bool,
}

#[derive(Clone, Debug)]
pub struct FieldOverlay {
    pub key: Str,
    /// `+(key)`
    pub only_if_absent: bool,
    pub value: Overlay,
}

/// The value of `$patch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    Merge,
    Replace,
    Delete,
}

#[derive(Clone, Debug)]
pub struct ListOverlay {
    /// Entries without anchors, each with its source, by whose merge key it finds its counterpart.
    pub plain: Box<[(Value, Overlay)]>,
    /// Entries with anchors, each of which is merged into every entry of the resource that it matches.
    pub anchored: Box<[MapOverlay]>,
    /// Entries with a global anchor. They change nothing, and some entry of the resource must match each of them.
    pub required: Box<[MapOverlay]>,
    /// Set by an entry that holds nothing but `$patch`.
    pub directive: Directive,
}

impl Overlay {
    pub fn new(source: &Value) -> Self {
        match source {
            Value::Null => Self::Remove,
            Value::Object(members) => Self::Map(MapOverlay::new(members)),
            Value::Array(items) => Self::List(ListOverlay::new(items)),
            scalar => Self::Scalar(scalar.clone()),
        }
    }
}

impl Directive {
    fn of(members: &Object) -> Self {
        match members.get(DIRECTIVE).and_then(Value::as_str) {
            Some("replace") => Self::Replace,
            Some("delete") => Self::Delete,
            _ => Self::Merge,
        }
    }
}

impl MapOverlay {
    /// Whether it was written as `{}`.
    pub fn is_empty(&self) -> bool {
        self.guards.is_empty() && self.fields.is_empty() && self.directive == Directive::Merge
    }

    /// Whether a conditional anchor, at any depth, decides which maps it applies to.
    pub fn is_conditional(&self) -> bool {
        !self.guards.is_empty()
            || self.fields.iter().any(|field| match &field.value {
                Overlay::Map(map) => map.is_conditional(),
                Overlay::List(list) => list.anchored.iter().any(Self::is_conditional),
                Overlay::Remove | Overlay::Scalar(_) => false,
            })
    }

    fn new(members: &Object) -> Self {
        let mut guards = Vec::new();
        let mut fields = Vec::new();
        for (key, value) in members.iter().filter(|(key, _)| *key != DIRECTIVE) {
            let field = |key: &str, only_if_absent| FieldOverlay {
                key: key.into(),
                only_if_absent,
                value: Overlay::new(value),
            };
            match anchor::split(key) {
                (Some(anchor @ (Anchor::Conditional | Anchor::Global)), name) => {
                    // `(labels): {+(team): a}` adds to the labels only if there are some.
                    let adds = value
                        .entries()
                        .any(|(key, _)| anchor::split(key).0 == Some(Anchor::AddIfAbsent));
                    let pattern = (!adds).then(|| Pattern::new(&as_text(value)));
                    guards.push(Guard {
                        key: name.into(),
                        pattern,
                        is_global: anchor == Anchor::Global,
                    });
                    fields.extend(adds.then(|| field(name, false)));
                }
                (Some(Anchor::AddIfAbsent), name) => fields.push(field(name, true)),
                _ => fields.push(field(key, false)),
            }
        }
        guards.sort_by_key(|guard| !guard.is_global);
        Self {
            guards: guards.into(),
            fields: fields.into(),
            directive: Directive::of(members),
        }
    }
}

/// A guard compares scalars as text, so that `(hostNetwork): true` and `(hostNetwork): "true"` mean the same.
fn as_text(value: &Value) -> Value {
    match value {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => value.to_string().into(),
        other => other.clone(),
    }
}

impl ListOverlay {
    fn new(items: &[Value]) -> Self {
        let mut plain = Vec::new();
        let mut anchored = Vec::new();
        let mut required = Vec::new();
        let mut directive = Directive::Merge;
        let selects = |anchor| matches!(anchor, Anchor::Conditional | Anchor::AddIfAbsent);
        for item in items {
            match item {
                Value::Object(members) if members.keys().eq([DIRECTIVE]) => directive = Directive::of(members),
                Value::Object(members) if anchor::occurs(item, &|anchor| anchor == Anchor::Global) => {
                    required.push(MapOverlay::new(members));
                }
                Value::Object(members) if anchor::occurs(item, &selects) => anchored.push(MapOverlay::new(members)),
                _ => plain.push((item.clone(), Overlay::new(item))),
            }
        }
        Self {
            plain: plain.into(),
            anchored: anchored.into(),
            required: required.into(),
            directive,
        }
    }
}
