//! Checks a value against a pattern. Nothing is allocated unless there is a mismatch.

use pintle_policy::classic::pattern::{Check, Key, Member, Pattern};
use pintle_value::{Object, Value};
use smallvec::SmallVec;

use super::mismatch::{Cause, Mismatch, Segment, SkipAnchor};
use super::scalar;

pub(super) type Checked<'a> = Result<(), Box<Mismatch<'a>>>;

pub(super) fn check<'a>(pattern: &'a Pattern, value: &'a Value) -> Checked<'a> {
    match (pattern, value) {
        (Pattern::Scalar(leaf), _) => {
            let values = value.as_array().map_or(std::slice::from_ref(value), |items| items);
            let holds = values.iter().all(|value| scalar::matches(leaf, value));
            if holds {
                Ok(())
            } else {
                Err(Mismatch::new(Cause::Leaf(&leaf.source), value))
            }
        }
        (Pattern::Map(members), Value::Object(object)) => check_map(members, object),
        (Pattern::Each(leaf), Value::Array(_)) if matches!(**leaf, Pattern::Scalar(_)) => check(leaf, value),
        (Pattern::Each(entry), Value::Array(items)) => check_entries(std::iter::repeat(&**entry), items),
        (Pattern::Positional(entries), Value::Array(items)) if (1..=items.len()).contains(&entries.len()) => {
            check_entries(entries.iter(), items)
        }
        (Pattern::Map(_), _) => Err(Mismatch::new(Cause::NotAMap, value)),
        _ => Err(Mismatch::new(Cause::NotTheList, value)),
    }
}

fn check_entries<'a>(patterns: impl Iterator<Item = &'a Pattern>, items: &'a [Value]) -> Checked<'a> {
    let mut skips = Skips::default();
    for (index, (pattern, item)) in patterns.zip(items).enumerate() {
        match under(Segment::Index(index), check(pattern, item)) {
            Ok(()) => skips.has_pass = true,
            Err(mismatch) if mismatch.is_skip() => skips.add(mismatch),
            failed => return failed,
        }
    }
    skips.finish()
}

/// Anchors are checked first. A conditional anchor that does not hold skips the whole map, and so does a global anchor
/// directly under `=()`. A condition further down skips only the anchor that it is under.
fn check_map<'a>(members: &'a [Member], object: &'a Object) -> Checked<'a> {
    let is_anchor = |member: &&Member| !matches!(member.check, Check::Matches(_) | Check::Present | Check::Global(_));
    let (anchors, rest) = members.split_at(members.iter().take_while(is_anchor).count());
    let mut skips = Skips::default();
    for member in anchors {
        match check_member(member, object) {
            Ok(()) => skips.has_pass = true,
            Err(mismatch) if mismatch.is_skip() => {
                skips.covers_all |= mismatch.is_direct;
                skips.add(mismatch);
            }
            Err(_) if skips.covers_all => {}
            failed => return failed,
        }
    }
    skips.finish()?;
    rest.iter().try_for_each(|member| check_member(member, object))
}

/// The entries of a list, or the anchors of a map, that a condition has skipped.
#[derive(Default)]
struct Skips<'a> {
    joined: Option<Box<Mismatch<'a>>>,
    has_pass: bool,
    /// Whether one of them skips its neighbours too.
    covers_all: bool,
}

impl<'a> Skips<'a> {
    fn add(&mut self, mismatch: Box<Mismatch<'a>>) {
        match &mut self.joined {
            Some(first) => first.join(*mismatch),
            None => self.joined = Some(mismatch),
        }
    }

    /// The list or map is skipped unless some part of it was checked and passed.
    fn finish(self) -> Checked<'a> {
        match self.joined {
            Some(mut mismatch) if self.covers_all || !self.has_pass => {
                mismatch.is_direct = false;
                Err(mismatch)
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn check_member<'a>(member: &'a Member, object: &'a Object) -> Checked<'a> {
    let wildcard = match &member.key {
        Key::Exact(key) => return check_field(&member.check, key, object.get(key)),
        Key::Like(wildcard) => wildcard,
    };
    let mut found: SmallVec<[_; 4]> = object.iter().filter(|(key, _)| wildcard.matches(key)).collect();
    // The order in which the API server gives them, so that a file and a stored object fail at the same key.
    found.sort_unstable_by_key(|(key, _)| *key);
    let mut checks = found
        .into_iter()
        .map(|(key, value)| check_field(&member.check, key, Some(value)));
    match checks.next() {
        None => check_field(&member.check, wildcard.as_str(), None),
        // What forbids must hold for every key that the wildcard covers, and what requires for one of them.
        Some(first) if matches!(member.check, Check::Equality(_)) => first.and_then(|()| checks.collect()),
        Some(first) => first.or_else(|mismatch| checks.find(Result::is_ok).unwrap_or(Err(mismatch))),
    }
}

pub(super) fn check_field<'a>(wanted: &'a Check, key: &'a str, value: Option<&'a Value>) -> Checked<'a> {
    let skip_under = |anchor, checked: Checked<'a>| {
        checked.map_err(|mut mismatch| {
            mismatch.skip_under(anchor);
            mismatch
        })
    };
    let checked = match (wanted, value) {
        (Check::Matches(pattern), value) => check(pattern, value.unwrap_or(Value::NULL)),
        // Kyverno names the map that lacks the member.
        (Check::Present, None | Some(Value::Null)) => return Err(Mismatch::new(Cause::Absent(key), Value::NULL)),
        (Check::Conditional(_), None) => skip_under(
            SkipAnchor::Conditional,
            Err(Mismatch::new(Cause::AnchorAbsent, Value::NULL)),
        ),
        (Check::Present, Some(_)) | (_, None) => return Ok(()),
        (Check::Conditional(pattern), Some(value)) => skip_under(SkipAnchor::Conditional, check(pattern, value)),
        (Check::Global(pattern), Some(value)) => skip_under(SkipAnchor::Global, check(pattern, value)),
        (Check::Equality(pattern), Some(value)) => check(pattern, value),
        (Check::Existence(patterns), Some(value))
            if patterns
                .iter()
                .all(|pattern| value.items().iter().any(|item| check(pattern, item).is_ok())) =>
        {
            Ok(())
        }
        (Check::Existence(_), Some(value)) => Err(Mismatch::new(Cause::NoEntry, value)),
        (Check::Negation, Some(value)) => Err(Mismatch::new(Cause::Forbidden, value)),
    };
    under(Segment::Key(key), checked)
}

fn under<'a>(segment: Segment<'a>, mut checked: Checked<'a>) -> Checked<'a> {
    if let Err(mismatch) = &mut checked {
        mismatch.move_under(segment);
    }
    checked
}
