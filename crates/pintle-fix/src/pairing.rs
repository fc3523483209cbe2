//! Decides what became of each member of a list or a map, so that its text can be kept.

use pintle_value::{Str, Value};

use crate::layout::Member;

pub(crate) enum Change<'a> {
    /// The member is not in the parsed value, as with `<<`, so its text stays as it is.
    Verbatim(&'a Member),
    /// The member stays, with its new key and its old and new values.
    Updated(&'a Member, Option<&'a Str>, [&'a Value; 2]),
    Removed(&'a Member),
    Added(Option<&'a Str>, &'a Value),
}

/// Members keep their order. A new one goes before the first that follows it in `new`.
pub(crate) fn of_entries<'a>(members: &'a [Member], old: &'a Value, new: &'a Value) -> Vec<Change<'a>> {
    let name = |member: &'a Member| member.key.as_ref().map_or("", |(name, _)| name.as_str());
    let mut added: Vec<_> = new.entries().filter(|(key, _)| old.get(key).is_none()).collect();
    let changes = members.iter().map(|member| {
        match (
            old.get(name(member)),
            new.entries().find(|(key, _)| *key == name(member)),
        ) {
            (None, _) => Change::Verbatim(member),
            (Some(before), Some((key, after))) => Change::Updated(member, Some(key), [before, after]),
            (Some(before), None) => {
                let is_renamed_to = |(key, after): &(&Str, &Value)| {
                    key.starts_with(name(member))
                        || *after == before
                        || after.entries().any(|(_, inner)| inner == before)
                };
                let renamed = added.iter().position(is_renamed_to).map(|index| added.remove(index));
                renamed.map_or(Change::Removed(member), |(key, after)| {
                    Change::Updated(member, Some(key), [before, after])
                })
            }
        }
    });
    let mut changes: Vec<_> = changes.collect();
    for (key, value) in added {
        let later: Vec<_> = new
            .entries()
            .map(|(key, _)| key)
            .skip_while(|other| *other != key)
            .collect();
        let next = changes
            .iter()
            .position(|change| matches!(change, Change::Updated(_, Some(key), _) if later.contains(key)));
        changes.insert(next.unwrap_or(changes.len()), Change::Added(Some(key), value));
    }
    changes
}

/// Each new item takes over the old one that it most resembles, of those that leave enough for the rest.
pub(crate) fn of_items<'a>(members: &'a [Member], old: &'a [Value], new: &'a [Value]) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    let mut rest = members.iter().zip(old);
    for (done, after) in new.iter().enumerate() {
        let similarity = |before: &Value| {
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
        let best = candidates.min_by_key(|(_, (_, before))| std::cmp::Reverse(similarity(before)));
        changes.extend(
            rest.by_ref()
                .take(best.map_or(0, |(skipped, _)| skipped))
                .map(|(member, _)| Change::Removed(member)),
        );
        changes.push(match rest.next() {
            Some((member, before)) => Change::Updated(member, None, [before, after]),
            None => Change::Added(None, after),
        });
    }
    changes.extend(rest.map(|(member, _)| Change::Removed(member)));
    changes
}
