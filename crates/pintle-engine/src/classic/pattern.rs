//! Checks a value against a pattern. Nothing is allocated unless there is a mismatch.

use pintle_policy::classic::pattern::{Check, Key, Member, Pattern};
use pintle_value::{Object, Value};
use smallvec::SmallVec;

use super::mismatch::{Cause, Mismatch, Segment, Waiver};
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
    let checks = patterns.zip(items).enumerate();
    unless_all_waived(checks.map(|(index, (pattern, item))| under(Segment::Index(index), check(pattern, item))))
}

fn check_map<'a>(members: &'a [Member], object: &'a Object) -> Checked<'a> {
    let leading = |members: &'a [Member], is: fn(&Check) -> bool| {
        members.split_at(members.iter().take_while(|member| is(&member.check)).count())
    };
    let (conditions, members) = leading(members, |check| matches!(check, Check::Conditional(_)));
    let (anchors, rest) = leading(members, |check| {
        matches!(check, Check::Equality(_) | Check::Negation | Check::Existence(_))
    });
    let check = |member| check_member(member, object);
    let mut unmet = conditions.iter().filter_map(|member| check(member).err());
    if let Some(mut first) = unmet.next() {
        let others = unmet.chain(anchors.iter().filter_map(|member| check(member).err()));
        others
            .filter(|other| other.is_waived())
            .for_each(|other| first.join(*other));
        return Err(first);
    }
    // A condition further down waives its own anchor, and not the anchors beside it.
    unless_all_waived(
        conditions
            .first()
            .map(|_| Ok(()))
            .into_iter()
            .chain(anchors.iter().map(check)),
    )?;
    rest.iter().try_for_each(check)
}

/// Gives the first real mismatch. A waived one counts only if no check passes.
fn unless_all_waived<'a>(checks: impl Iterator<Item = Checked<'a>>) -> Checked<'a> {
    let (mut passed, mut waived) = (false, None::<Box<Mismatch<'a>>>);
    for checked in checks {
        match checked {
            Ok(()) => passed = true,
            Err(mismatch) if mismatch.is_waived() => match &mut waived {
                Some(first) => first.join(*mismatch),
                None => waived = Some(mismatch),
            },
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
    let waive = |waiver, checked: Checked<'a>| {
        checked.map_err(|mut mismatch| {
            mismatch.waive(waiver);
            mismatch
        })
    };
    let checked = match (wanted, value) {
        (Check::Matches(pattern), value) => check(pattern, value.unwrap_or(Value::NULL)),
        // Kyverno names the map that lacks the member.
        (Check::Present, None | Some(Value::Null)) => return Err(Mismatch::new(Cause::Absent(key), Value::NULL)),
        (Check::Conditional(_), None) => waive(
            Waiver::Conditional,
            Err(Mismatch::new(Cause::AnchorAbsent, Value::NULL)),
        ),
        (Check::Present, Some(_)) | (_, None) => return Ok(()),
        (Check::Conditional(pattern), Some(value)) => waive(Waiver::Conditional, check(pattern, value)),
        (Check::Global(pattern), Some(value)) => waive(Waiver::Global, check(pattern, value)),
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
