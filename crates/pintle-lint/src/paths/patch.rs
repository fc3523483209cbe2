//! Follows patterns, overlays and JSON Patches, which spell out their paths.

use pintle_policy::classic::written;
use pintle_value::{Path, Value, patch, yaml};

use super::{Findings, Shape, UnknownFields, select};

/// Checks a document that is laid out like the object: a pattern, an overlay, or the data to generate.
pub(super) fn overlay(value: &Value, at: &Path, shape: &Shape, found: &mut Findings) {
    for (index, item) in value.items().iter().enumerate() {
        overlay(item, &at.index(index), &shape.items(), found);
    }
    // Directives such as `$patch`, wildcards and variables name no one field.
    for (key, member) in value
        .entries()
        .filter(|(key, _)| !key.contains(['$', '*', '?', '{']) && !written::is_masked(key))
    {
        match shape.field(written::field(key)) {
            Ok(shape) => overlay(member, &at.key(key.clone()), &shape, found),
            Err(absent) => found.absent.push((at.key(key.clone()), None, absent)),
        }
    }
}

/// Checks `patchesJson6902`: each operation's pointers, and the value that it writes.
pub(super) fn operations(text: &str, object: &Shape) -> UnknownFields {
    let text = written::mask(text);
    let mut found = UnknownFields::new();
    let mut start = 0;
    let find = |word: &str, from: usize| {
        text.get(from..)
            .and_then(|rest| rest.find(word))
            .map_or(from, |at| from + at)
    };
    for operation in yaml::parse(&text).unwrap_or_default().items() {
        let from = operation["from"].text();
        let path = operation["path"].text();
        pointer(from, find(from, start), object, &mut found);
        start = find(path, start);
        let mut in_value = Findings::default();
        overlay(
            &operation["value"],
            &Path::root(),
            &pointer(path, start, object, &mut found),
            &mut in_value,
        );
        start += path.len();
        found.extend(in_value.absent.into_iter().map(|(.., absent)| {
            let at = find(&absent.field, start);
            (at..at + absent.field.len(), absent)
        }));
    }
    found
}

/// The shape at a JSON Pointer that is written from byte `start` on.
pub(super) fn pointer(text: &str, mut start: usize, object: &Shape, found: &mut UnknownFields) -> Shape {
    let Some(tokens) = text.strip_prefix('/').filter(|tokens| !tokens.is_empty()) else {
        return Shape::default();
    };
    tokens.split('/').fold(object.clone(), |shape, token| {
        let span = start + 1..start + 1 + token.len();
        start = span.end;
        match token {
            _ if written::is_masked(token) => shape.items(),
            _ if shape.is_list() && (token == "-" || token.parse::<i64>().is_ok()) => shape.items(),
            _ => select(&shape, &patch::unescape(token), span, found),
        }
    })
}
