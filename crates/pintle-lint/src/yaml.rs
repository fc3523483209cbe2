//! YAML that is valid, and silently loses part of what its author wrote.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser};
use pintle_files::{Diagnostic, Manifest, Origin};
use pintle_policy::Kind;

use crate::Lint;

/// A list or a map that has begun and not ended.
enum OpenCollection {
    List,
    Map { keys: BTreeSet<String>, is_at_key: bool },
}

pub(crate) fn check(documents: &[Manifest]) -> Vec<Lint> {
    let is_ours = |it: &&Manifest| Kind::of(&it.value).is_some() || it.value.kind() == "PolicyException";
    let mut origins: Vec<_> = documents
        .iter()
        .filter(is_ours)
        .map(|manifest| &manifest.origin)
        .collect();
    // The items of a list share their document.
    origins.dedup_by(|left, right| Arc::ptr_eq(&left.document, &right.document));
    origins.into_iter().flat_map(check_document).collect()
}

fn check_document(origin: &Origin) -> Vec<Lint> {
    let text = origin.document.text();
    let warning = |span, message: String, hint: &str| {
        let diagnostic = Diagnostic::error(origin.source.name.clone(), message);
        diagnostic
            .at(text, origin.document.first_line(), span)
            .into_warning()
            .hint(Some(hint))
    };
    let mut lints = Vec::new();
    let mut open = Vec::new();
    let mut parser = Parser::new_from_str(text);
    while let Some(Ok((event, span))) = parser.next_event() {
        let span = span.byte_range().unwrap_or_default();
        if event.is_node()
            && let Some(OpenCollection::Map { keys, is_at_key }) = open.last_mut()
        {
            if *is_at_key
                && let Some((key, _)) = event.scalar()
                && key != "<<"
                && !keys.insert(key.to_owned())
            {
                let message = format!("the key {key:?} is written twice, and only this one counts");
                lints.push((
                    "duplicate-key",
                    warning(span.clone(), message, "join the two, or remove one"),
                ));
            }
            *is_at_key = !*is_at_key;
        }
        match &event {
            Event::Scalar { tag: Some(tag), .. } if tag.suffix_in_namespace("tag:yaml.org,2002:").is_none() => {
                let span = tag_before(text, span.start);
                let message = format!(
                    "YAML takes {:?} for a tag, and drops it",
                    text.get(span.clone()).unwrap_or("!")
                );
                lints.push((
                    "unquoted-negation",
                    warning(span, message, "put the whole value in quotes"),
                ));
            }
            Event::SequenceStart { .. } => open.push(OpenCollection::List),
            Event::MappingStart { .. } => open.push(OpenCollection::Map {
                keys: BTreeSet::new(),
                is_at_key: true,
            }),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => _ = open.pop(),
            _ => {}
        }
    }
    lints
}

/// The bytes of the last word that starts with `!` at or before an offset.
fn tag_before(text: &str, offset: usize) -> Range<usize> {
    let start = text
        .as_bytes()
        .iter()
        .take(offset + 1)
        .rposition(|byte| *byte == b'!')
        .unwrap_or(offset);
    let word = text
        .get(start..)
        .and_then(|rest| rest.split([' ', '\t', '\r', '\n', ',', '}', ']']).next());
    start..start + word.map_or(0, str::len)
}
