//! Checks a value against a pattern. Nothing is allocated unless there is a mismatch.

use std::fmt;

use pintle_policy::classic::pattern::{Check, Key, Member, Pattern};
use pintle_value::{Object, Path, Step, Value};
use smallvec::SmallVec;

use super::scalar;

/// Where and how a value departs from a pattern.
#[derive(Debug)]
pub(super) struct Mismatch<'a> {
    /// Set if the mismatch is under a conditional or global anchor, so that the pattern does not apply.
    pub(super) waiver: Option<Waiver>,
    /// The leaf of the pattern, if the mismatch is at one.
    pub(super) expected: Option<&'a Value>,
    pub(super) actual: &'a Value,
    /// From the innermost step outwards.
    trail: SmallVec<[Segment<'a>; 8]>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Waiver {
    Conditional,
    Global,
}

#[derive(Clone, Copy, Debug)]
enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

pub(super) type Checked<'a> = Result<(), Box<Mismatch<'a>>>;

pub(super) fn check<'a>(pattern: &'a Pattern, value: &'a Value) -> Checked<'a> {
    match (pattern, value) {
        (Pattern::Scalar(leaf), _) => {
            let values = value.as_array().map_or(std::slice::from_ref(value), |items| items);
            let holds = values.iter().all(|value| scalar::matches(leaf, value));
            if holds { Ok(()) } else { Err(Mismatch::new(Some(&leaf.source), value)) }
        }
        (Pattern::Map(members), Value::Object(object)) => check_map(members, object),
        (Pattern::Each(leaf), Value::Array(_)) if matches!(**leaf, Pattern::Scalar(_)) => check(leaf, value),
        (Pattern::Each(entry), Value::Array(items)) => check_entries(std::iter::repeat(&**entry), items),
        (Pattern::Positional(entries), Value::Array(items)) if (1..=items.len()).contains(&entries.len()) => {
            check_entries(entries.iter(), items)
        }
        _ => Err(Mismatch::new(None, value)),
    }
}

fn check_entries<'a>(patterns: impl Iterator<Item = &'a Pattern>, items: &'a [Value]) -> Checked<'a> {
    let checks = patterns.zip(items).enumerate();
    unless_all_waived(checks.map(|(index, (pattern, item))| under(Segment::Index(index), check(pattern, item))))
}

fn check_map<'a>(members: &'a [Member], object: &'a Object) -> Checked<'a> {
    let leading = |members: &'a [Member], is: fn(&Check) -> bool| {
        members.split_at(members.iter().take_while(|member| is(&member.check)).count())
    };
    let (conditions, members) = leading(members, |check| matches!(check, Check::Conditional(_)));
    let (anchors, rest) =
        leading(members, |check| matches!(check, Check::Equality(_) | Check::Negation | Check::Existence(_)));
    let check = |member| check_member(member, object);
    conditions.iter().try_for_each(check)?;
    // A condition further down waives its own anchor, and not the anchors beside it.
    unless_all_waived(conditions.first().map(|_| Ok(())).into_iter().chain(anchors.iter().map(check)))?;
    rest.iter().try_for_each(check)
}

/// Gives the first real mismatch. A waived one counts only if no check passes.
fn unless_all_waived<'a>(checks: impl Iterator<Item = Checked<'a>>) -> Checked<'a> {
    let (mut passed, mut waived) = (false, None);
    for checked in checks {
        match checked {
            Ok(()) => passed = true,
            Err(mismatch) if mismatch.waiver.is_some() => waived = waived.or(Some(mismatch)),
            failed => return failed,
        }
    }
    waived.filter(|_| !passed).map_or(Ok(()), Err)
}

pub(super) fn check_member<'a>(member: &'a Member, object: &'a Object) -> Checked<'a> {
    let wildcard = match &member.key {
        Key::Exact(key) => return check_field(&member.check, key, object.get(key)),
        Key::Like(wildcard) => wildcard,
    };
    let mut found: SmallVec<[_; 4]> = object.iter().filter(|(key, _)| wildcard.matches(key)).collect();
    // The order in which the API server gives them, so that a file and a stored object fail at the same key.
    found.sort_unstable_by_key(|(key, _)| *key);
    let mut checks = found.into_iter().map(|(key, value)| check_field(&member.check, key, Some(value)));
    match checks.next() {
        None => check_field(&member.check, wildcard.as_str(), None),
        // What forbids must hold for every key that the wildcard covers, and what requires for one of them.
        Some(first) if matches!(member.check, Check::Equality(_)) => first.and_then(|()| checks.collect()),
        Some(first) => first.or_else(|mismatch| checks.find(Result::is_ok).unwrap_or(Err(mismatch))),
    }
}

pub(super) fn check_field<'a>(wanted: &'a Check, key: &'a str, value: Option<&'a Value>) -> Checked<'a> {
    let waive = |waiver, checked: Checked<'a>| {
        checked.map_err(|mut mismatch| {
            mismatch.waiver = Some(waiver);
            mismatch
        })
    };
    let checked = match (wanted, value) {
        (Check::Matches(pattern), value) => check(pattern, value.unwrap_or(Value::NULL)),
        // Kyverno names the map that lacks the member.
        (Check::Present, None | Some(Value::Null)) => return Err(Mismatch::new(None, Value::NULL)),
        (Check::Conditional(_), None) => waive(Waiver::Conditional, Err(Mismatch::new(None, Value::NULL))),
        (Check::Present, Some(_)) | (_, None) => return Ok(()),
        (Check::Conditional(pattern), Some(value)) => waive(Waiver::Conditional, check(pattern, value)),
        (Check::Global(pattern), Some(value)) => waive(Waiver::Global, check(pattern, value)),
        (Check::Equality(pattern), Some(value)) => check(pattern, value),
        (Check::Existence(patterns), Some(value))
            if patterns.iter().all(|pattern| value.items().iter().any(|item| check(pattern, item).is_ok())) =>
        {
            Ok(())
        }
        (Check::Existence(_) | Check::Negation, Some(value)) => Err(Mismatch::new(None, value)),
    };
    under(Segment::Key(key), checked)
}

fn under<'a>(segment: Segment<'a>, mut checked: Checked<'a>) -> Checked<'a> {
    if let Err(mismatch) = &mut checked {
        mismatch.trail.push(segment);
    }
    checked
}

impl<'a> Mismatch<'a> {
    fn new(expected: Option<&'a Value>, actual: &'a Value) -> Box<Self> {
        Box::new(Self { waiver: None, expected, actual, trail: SmallVec::new() })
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

/// Says why a pattern did not apply. It leaves out the resource's value, which may be a secret.
impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.waiver {
            Some(Waiver::Conditional) => f.write_str("conditional anchor mismatch: ")?,
            Some(Waiver::Global) => f.write_str("global anchor mismatch: ")?,
            None => {}
        }
        match self.expected.and_then(scalar::text) {
            Some(expected) => write!(f, "resource value does not match '{expected}' at path {}", self.path()),
            None => write!(f, "resource does not match at path {}", self.path()),
        }
    }
}
