//! `validate.pattern`: the shape that a resource must have.

use std::cmp::Reverse;

use pintle_value::{Path, Str, Value, Wildcard};

use super::anchor::{self, Anchor};
use super::compiler::Compiler;
use super::scalar::Scalar;
use super::template::{self, Prepared};

#[derive(Clone, Debug)]
pub enum Pattern {
    /// A scalar, or a list whose entries all match it.
    Scalar(Scalar),
    /// A map. The members are in the order in which they are checked, which decides the path that a failure names.
    Map(Box<[Member]>),
    /// A list whose entries all match.
    Each(Box<Pattern>),
    /// A list that starts with entries that match these. An empty pattern matches nothing.
    Positional(Box<[Pattern]>),
}

#[derive(Clone, Debug)]
pub struct Member {
    /// Has wildcards only among labels and annotations.
    pub key: Key,
    pub check: Check,
}

#[derive(Clone, Debug)]
pub enum Key {
    Exact(Str),
    Like(Wildcard),
}

/// What is asked of one member of a map.
#[derive(Clone, Debug)]
pub enum Check {
    /// It matches; a missing member is null.
    Matches(Pattern),
    /// `"*"`: it is there and not null.
    Present,
    /// `(key)`: the rest of the map applies only if the member is there and matches.
    Conditional(Pattern),
    /// `<(key)`: the rest applies only if the member is missing or matches.
    Global(Pattern),
    /// `=(key)`: it is missing or matches.
    Equality(Pattern),
    /// `^(key)`: it is missing, or is a list in which each of these patterns is matched by some entry.
    Existence(Box<[Pattern]>),
    /// `X(key)`: it is missing.
    Negation,
}

/// Where a map stands in relation to an object's `metadata`.
#[derive(Clone, Copy, PartialEq)]
enum MapPosition {
    Elsewhere,
    Metadata,
    LabelsOrAnnotations,
}

impl Pattern {
    pub fn new(source: &Value) -> Self {
        Self::at(source, MapPosition::Elsewhere)
    }

    fn at(source: &Value, position: MapPosition) -> Self {
        match source {
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                members.sort_by_cached_key(|(key, value)| rank(key, value));
                Self::Map(
                    members
                        .into_iter()
                        .map(|(key, value)| Member::new(key, value, position))
                        .collect(),
                )
            }
            Value::Array(items) => match items.first() {
                Some(Value::Array(_)) | None => Self::Positional(items.iter().map(Self::new).collect()),
                Some(first) => Self::Each(Box::new(Self::new(first))),
            },
            scalar => Self::Scalar(Scalar::new(scalar)),
        }
    }
}

/// Kyverno's order: anchors by name, then members with anchors inside in reverse order, then the rest by name.
fn rank<'a>(key: &'a str, value: &Value) -> (u8, Reverse<&'a str>, &'a str) {
    match anchor::split(key).0 {
        Some(Anchor::Conditional | Anchor::Equality | Anchor::Existence | Anchor::Negation) => (0, Reverse(""), key),
        Some(Anchor::Global) => (1, Reverse(key), key),
        _ if anchor::occurs(value, &|anchor| anchor != Anchor::AddIfAbsent) => (1, Reverse(key), key),
        _ => (2, Reverse(""), key),
    }
}

impl Member {
    fn new(key: &str, value: &Value, position: MapPosition) -> Self {
        let (anchor, name) = match anchor::split(key) {
            (Some(Anchor::AddIfAbsent), _) => (None, key),
            split => split,
        };
        let pattern = || {
            let inner = match name {
                "metadata" => MapPosition::Metadata,
                "labels" | "annotations" if position == MapPosition::Metadata => MapPosition::LabelsOrAnnotations,
                _ => MapPosition::Elsewhere,
            };
            Pattern::at(value, inner)
        };
        let check = match anchor {
            Some(Anchor::Conditional) => Check::Conditional(pattern()),
            Some(Anchor::Global) => Check::Global(pattern()),
            Some(Anchor::Equality) => Check::Equality(pattern()),
            Some(Anchor::Existence) => Check::Existence(value.items().iter().map(Pattern::new).collect()),
            Some(Anchor::Negation) => Check::Negation,
            _ if *value == "*" => Check::Present,
            _ => Check::Matches(pattern()),
        };
        let has_wildcards = position == MapPosition::LabelsOrAnnotations && name.contains(['*', '?']);
        Self {
            key: if has_wildcards {
                Key::Like(Wildcard::new(name))
            } else {
                Key::Exact(name.into())
            },
            check,
        }
    }
}

pub(super) fn compile(compiler: &mut Compiler<'_>, source: &Value, path: &Path) -> Prepared<Pattern> {
    check_anchors(compiler, source, path);
    check_metadata_is_text(compiler, source, path);
    template::prepare(compiler, source, path, Pattern::new)
}

fn check_anchors(compiler: &mut Compiler<'_>, source: &Value, path: &Path) {
    for (index, item) in source.items().iter().enumerate() {
        check_anchors(compiler, item, &path.index(index));
    }
    for (key, value) in source.entries() {
        let path = path.key(key.clone());
        match anchor::split(key).0 {
            Some(Anchor::AddIfAbsent) => {
                compiler
                    .problems
                    .error(&path, format_args!("unsupported anchor {key}"))
                    .hint("`+()` is for mutate rules");
            }
            Some(Anchor::Existence) if value.items().is_empty() => {
                compiler
                    .problems
                    .error(&path, "an existence anchor needs a list of at least one pattern");
            }
            _ => {}
        }
        check_anchors(compiler, value, &path);
    }
}

/// Labels and annotations hold only strings, so any other value in a pattern or overlay is missing its quotes.
pub(super) fn check_metadata_is_text(compiler: &mut Compiler<'_>, source: &Value, path: &Path) {
    for root in [&["metadata"][..], &["spec", "template", "metadata"]] {
        for map in ["labels", "annotations"] {
            let entries = source.at(root).into_iter().flat_map(|metadata| metadata[map].entries());
            for (key, _) in entries.filter(|(_, value)| value.as_str().is_none() && !value.is_null()) {
                let path = root
                    .iter()
                    .fold(path.clone(), |path, key| path.key(*key))
                    .key(map)
                    .key(key.clone());
                compiler
                    .problems
                    .error(&path, "labels and annotations supports only string values")
                    .hint("use double quotes around the non string values");
            }
        }
    }
}
