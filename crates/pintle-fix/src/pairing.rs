//! Decides what became of each member of a list or a map, so that its text can be kept.

use pintle_value::{Str, Value};

use super::layout::Member;

pub(super) enum Fate<'a> {
    /// The value does not account for it, as with `<<`.
    Kept(&'a Member),
    /// It stays with this key, and its value goes from the first to the second.
    Changed(&'a Member, Option<&'a Str>, [&'a Value; 2]),
    Removed(&'a Member),
    Added(Option<&'a Str>, &'a Value),
}

/// Members keep their order. A new one goes before the first that follows it in `new`.
pub(super) fn of_entries<'a>(members: &'a [Member], old: &'a Value, new: &'a Value) -> Vec<Fate<'a>> {
    let name = |member: &'a Member| member.key.as_ref().map_or("", |(name, _)| name.as_str());
    let mut added: Vec<_> = new.entries().filter(|(key, _)| old.get(key).is_none()).collect();
    let fates = members.iter().map(|member| {
        match (
            old.get(name(member)),
            new.entries().find(|(key, _)| *key == name(member)),
        ) {
            (None, _) => Fate::Kept(member),
            (Some(before), Some((key, after))) => Fate::Changed(member, Some(key), [before, after]),
            (Some(before), None) => {
                let succeeds = |(key, after): &(&Str, &Value)| {
                    key.starts_with(name(member))
                        || *after == before
                        || after.entries().any(|(_, inner)| inner == before)
                };
                let successor = added.iter().position(succeeds).map(|index| added.remove(index));
                successor.map_or(Fate::Removed(member), |(key, after)| {
                    Fate::Changed(member, Some(key), [before, after])
                })
            }
        }
    });
    let mut fates: Vec<_> = fates.collect();
    for (key, value) in added {
        let later: Vec<_> = new
            .entries()
            .map(|(key, _)| key)
            .skip_while(|other| *other != key)
            .collect();
        let next = fates
            .iter()
            .position(|fate| matches!(fate, Fate::Changed(_, Some(key), _) if later.contains(key)));
        fates.insert(next.unwrap_or(fates.len()), Fate::Added(Some(key), value));
    }
    fates
}

/// Each new item takes over the old one that it most resembles, of those that leave enough for the rest.
pub(super) fn of_items<'a>(members: &'a [Member], old: &'a [Value], new: &'a [Value]) -> Vec<Fate<'a>> {
    let (mut fates, mut rest) = (Vec::new(), members.iter().zip(old));
    for (done, after) in new.iter().enumerate() {
        let likeness = |before: &Value| {
            let shared = before
                .entries()
                .filter(|(key, value)| after.get(key) == Some(*value))
                .count();
            if before == after { usize::MAX } else { shared }
        };
        let candidates = rest
            .clone()
            .take(1 + rest.len().saturating_sub(new.len() - done))
            .enumerate();
        let best = candidates.min_by_key(|(_, (_, before))| std::cmp::Reverse(likeness(before)));
        fates.extend(
            rest.by_ref()
                .take(best.map_or(0, |(skipped, _)| skipped))
                .map(|(member, _)| Fate::Removed(member)),
        );
        fates.push(match rest.next() {
            Some((member, before)) => Fate::Changed(member, None, [before, after]),
            None => Fate::Added(None, after),
        });
    }
    fates.extend(rest.map(|(member, _)| Fate::Removed(member)));
    fates
}
