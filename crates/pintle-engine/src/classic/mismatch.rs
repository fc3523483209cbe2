//! Where and how a value departs from a pattern, and Kyverno's words for it.

use std::fmt;

use pintle_value::{Path, Step, Value};
use smallvec::SmallVec;

use super::scalar::printed;

/// The most mismatches that one message lists.
const MAX_LISTED: usize = 100;

#[derive(Debug)]
pub(super) struct Mismatch<'a> {
    pub(super) actual: &'a Value,
    cause: Cause<'a>,
    /// The conditional and global anchors that it is under, from the innermost outwards.
    skip_anchors: SmallVec<[SkipAnchor; 2]>,
    /// Whether only plain keys lie between here and the anchor that does not hold. It then skips the anchors beside it too.
    pub(super) is_direct: bool,
    /// From the innermost step outwards.
    trail: SmallVec<[Segment<'a>; 8]>,
    /// Further reasons why the pattern does not apply. They have no `others` themselves.
    others: Vec<Self>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cause<'a> {
    /// The value does not match this leaf of the pattern.
    Leaf(&'a Value),
    NotAMap,
    /// The value is no list, or too short a one.
    NotTheList,
    /// The map lacks this key, for which the pattern has `"*"`.
    Absent(&'a str),
    /// The map lacks the key of a conditional anchor.
    AnchorAbsent,
    /// No entry matches the pattern of an existence anchor.
    NoEntry,
    /// The map has the key of a negation anchor.
    Forbidden,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum SkipAnchor {
    Conditional,
    Global,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Mismatch<'a> {
    pub(super) fn new(cause: Cause<'a>, actual: &'a Value) -> Box<Self> {
        Box::new(Self {
            actual,
            cause,
            skip_anchors: SmallVec::new(),
            is_direct: false,
            trail: SmallVec::new(),
            others: Vec::new(),
        })
    }

    /// Whether it is under a conditional or global anchor, so that the pattern does not apply.
    pub(super) fn is_skip(&self) -> bool {
        !self.skip_anchors.is_empty()
    }

    pub(super) fn skip_under(&mut self, anchor: SkipAnchor) {
        self.skip_anchors.push(anchor);
        self.is_direct = true;
    }

    /// Adds a mismatch that was found in the same map or list.
    pub(super) fn join(&mut self, mut other: Self) {
        let further = std::mem::take(&mut other.others);
        let room = MAX_LISTED.saturating_sub(1 + self.others.len());
        self.others.extend([other].into_iter().chain(further).take(room));
    }

    pub(super) fn move_under(&mut self, segment: Segment<'a>) {
        self.trail.push(segment);
        self.others.iter_mut().for_each(|other| other.trail.push(segment));
    }

    /// The leaf of the pattern, if the mismatch is at one.
    pub(super) fn expected(&self) -> Option<&'a Value> {
        if let Cause::Leaf(leaf) = self.cause {
            Some(leaf)
        } else {
            None
        }
    }

    pub(super) fn steps(&self) -> Path {
        let steps = self.trail.iter().rev().map(|segment| match *segment {
            Segment::Key(key) => Step::Key(key.into()),
            Segment::Index(index) => Step::Index(index),
        });
        steps.collect()
    }

    /// The place, as Kyverno writes it: `/spec/containers/0/image/`.
    pub(super) fn path(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            f.write_str("/")?;
            self.trail.iter().rev().try_for_each(|segment| match segment {
                Segment::Key(key) => write!(f, "{key}/"),
                Segment::Index(index) => write!(f, "{index}/"),
            })
        })
    }
}

/// Says why a pattern did not apply. It quotes the resource, so it must go through the rule's [`crate::Secrecy`].
impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for anchor in self.skip_anchors.iter().rev() {
            f.write_str(match anchor {
                SkipAnchor::Conditional => "conditional anchor mismatch: ",
                SkipAnchor::Global => "global anchor mismatch: ",
            })?;
        }
        let path = self.path();
        let actual = self.actual;
        match self.cause {
            Cause::Leaf(leaf) => {
                write!(
                    f,
                    "resource value '{}' does not match '{}' at path {path}",
                    printed(actual),
                    printed(leaf)
                )
            }
            Cause::NotAMap => write!(
                f,
                "pattern and resource have different structures. Path: {path}. Expected {GO_MAP}, found {}",
                go_type(actual)
            ),
            Cause::NotTheList => {
                write!(
                    f,
                    "validation rule failed at path {path}, resource does not satisfy the expected overlay pattern"
                )
            }
            Cause::Absent(key) => write!(f, "{path}/{key} not found"),
            Cause::AnchorAbsent => f.write_str("conditional anchor key doesn't exist in the resource"),
            Cause::NoEntry => write!(f, "existence anchor validation failed at path {path}"),
            Cause::Forbidden => write!(f, "negation anchor matched in resource: {path} is not allowed"),
        }?;
        self.others.iter().try_for_each(|other| write!(f, "; {other}"))
    }
}

const GO_MAP: &str = "map[string]interface {}";

fn go_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "<nil>",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int64",
        Value::Float(_) => "float64",
        Value::String(_) => "string",
        Value::Array(_) => "[]interface {}",
        Value::Object(_) => GO_MAP,
    }
}
