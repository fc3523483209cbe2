//! Finds the source of a value by parsing its document again, so that values need not carry positions.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use granit_parser::{Event, ScalarKind};

use super::load::{Events, is_merge_key, load};
use super::{BLOCK_BYTES, Document, scalar};
use crate::{Path, Step, Str};

/// Where a value is written, as bytes of [`Document::text`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// Its key, when it is a member of a map.
    pub key: Option<Range<usize>>,
    /// A whole scalar, or the first line of a list or a map.
    pub value: Range<usize>,
    /// False when the path is not in the document. The location is then that of its nearest parent.
    pub exact: bool,
}

impl Location {
    /// What to underline: a scalar that fits on its key's line, or else the key.
    pub fn span(&self, document: &Document) -> Range<usize> {
        let on_one_line = |key: &Range<usize>| {
            document
                .text
                .get(key.start..self.value.end)
                .is_some_and(|text| !text.contains('\n'))
        };
        match &self.key {
            Some(key) if self.value.is_empty() || !on_one_line(key) => key.clone(),
            _ => self.value.clone(),
        }
    }
}

/// See [`Document::locate`].
pub(super) fn value(document: &Document, path: &Path) -> Location {
    find(document, path).map(|(location, _)| location).unwrap_or_default()
}

/// See [`Document::locate_within`].
pub(super) fn within_string(document: &Document, path: &Path, within: Range<usize>) -> Range<usize> {
    let Some((location, node)) = find(document, path) else {
        return 0..0;
    };
    let (Content::Scalar { text, kind }, true) = (&node.content, location.exact) else {
        return location.span(document);
    };
    let source = document.text.get(node.span.clone()).unwrap_or_default();
    let mut written = written_characters(text, source, *kind).filter(|(offset, _)| *offset >= within.start);
    let end_of_text = source.trim_end().len();
    let first = written.next().map_or(end_of_text..end_of_text, |(_, span)| span);
    let last = written
        .take_while(|(offset, _)| *offset < within.end)
        .last()
        .map_or(first.end, |(_, span)| span.end);
    node.span.start + first.start..node.span.start + last
}

fn find(document: &Document, path: &Path) -> Option<(Location, Arc<Node>)> {
    let root = document.outline.0.get_or_init(|| {
        // Loading enforces the limits, on which the walk relies.
        load(&document.text, 0).ok()?;
        Tree {
            events: Events::new(&document.text),
            anchors: HashMap::default(),
        }
        .next_node()
    });
    let mut key = None;
    let mut node = root.clone()?;
    let mut exact = true;
    for step in path.steps() {
        let Some(child) = node.child(step) else {
            exact = false;
            break;
        };
        (key, node) = child;
    }
    let source = document.text.get(node.span.start..)?;
    let length = match node.content {
        Content::Scalar { .. } => source.get(..node.span.len())?.trim_end().len(),
        // A whole document may stand on one line.
        _ => source
            .get(..source.floor_char_boundary(BLOCK_BYTES))?
            .lines()
            .next()
            .map_or(0, |line| line.trim_end().len()),
    };
    Some((
        Location {
            key,
            value: node.span.start..node.span.start + length,
            exact,
        },
        node,
    ))
}

/// The nodes of a document, once a place in it has been asked for.
#[derive(Clone, Default)]
pub(super) struct Outline(OnceLock<Option<Arc<Node>>>);

/// Aliases can make the nodes too many to print.
impl fmt::Debug for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Outline")
    }
}

struct Node {
    span: Range<usize>,
    content: Content,
}

enum Content {
    Scalar { text: String, kind: ScalarKind },
    List(Vec<Arc<Node>>),
    Map(Vec<Entry>),
}

struct Entry {
    /// `None` for `<<`.
    name: Option<Str>,
    key: Range<usize>,
    value: Arc<Node>,
}

impl Node {
    /// A member and its key, by the same precedence as loading.
    fn child(&self, step: &Step) -> Option<(Option<Range<usize>>, Arc<Node>)> {
        match (&self.content, step) {
            (Content::List(items), Step::Index(index)) => Some((None, items.get(*index)?.clone())),
            (Content::Map(entries), Step::Key(wanted)) => {
                entries
                    .iter()
                    .rev()
                    .find_map(|entry| match (&entry.name, &entry.value.content) {
                        (Some(name), _) => (name == wanted).then(|| (Some(entry.key.clone()), entry.value.clone())),
                        (None, Content::List(maps)) => maps.iter().find_map(|map| map.child(step)),
                        (None, _) => entry.value.child(step),
                    })
            }
            _ => None,
        }
    }
}

struct Tree<'a> {
    events: Events<'a>,
    anchors: HashMap<usize, Arc<Node>>,
}

impl Tree<'_> {
    fn next_node(&mut self) -> Option<Arc<Node>> {
        let (event, span) = self.events.member().ok()??;
        self.node(&event, span)
    }

    fn node(&mut self, event: &Event<'_>, span: Range<usize>) -> Option<Arc<Node>> {
        let content = match event {
            Event::Alias { anchor_id, .. } => return self.anchors.get(anchor_id).cloned(),
            Event::Scalar { value, style, .. } => Content::Scalar {
                text: value.to_string(),
                kind: style.kind(),
            },
            Event::SequenceStart { .. } => Content::List(std::iter::from_fn(|| self.next_node()).collect()),
            _ => Content::Map(std::iter::from_fn(|| self.next_entry()).collect()),
        };
        let node = Arc::new(Node { span, content });
        self.anchors.extend(event.anchor_id().map(|id| (id, node.clone())));
        Some(node)
    }

    fn next_entry(&mut self) -> Option<Entry> {
        let (event, key) = self.events.member().ok()??;
        let name = match &self.node(&event, key.clone())?.content {
            _ if is_merge_key(&event) => None,
            Content::Scalar {
                text,
                kind: ScalarKind::Plain,
            } => scalar::typed(text).map_or(Some(text.into()), scalar::key),
            Content::Scalar { text, .. } => Some(text.into()),
            Content::List(_) | Content::Map(_) => return None,
        };
        Some(Entry {
            name,
            key,
            value: self.next_node()?,
        })
    }
}

/// Pairs the offset of each character of a scalar's text with the bytes of its source that wrote it. White space that
/// is not escaped is left out on both sides, which is what makes folding and indentation irrelevant.
fn written_characters(text: &str, source: &str, kind: ScalarKind) -> impl Iterator<Item = (usize, Range<usize>)> {
    let quoted = matches!(kind, ScalarKind::SingleQuoted | ScalarKind::DoubleQuoted);
    let mut at = usize::from(quoted);
    let pieces = std::iter::from_fn(move || {
        loop {
            let mut rest = source.get(at..)?.chars();
            let (length, blank) = match (rest.next()?, rest.next(), kind) {
                ('\\', Some('x'), ScalarKind::DoubleQuoted) => (4, false),
                ('\\', Some('u'), ScalarKind::DoubleQuoted) => (6, false),
                ('\\', Some('U'), ScalarKind::DoubleQuoted) => (10, false),
                ('\\', Some(c), ScalarKind::DoubleQuoted) => (2, c.is_ascii_whitespace() || "nrtf".contains(c)),
                ('\'', Some('\''), ScalarKind::SingleQuoted) => (2, false),
                (c, ..) => (c.len_utf8(), c.is_ascii_whitespace()),
            };
            at += length;
            if !blank {
                return Some(at - length..at);
            }
        }
    });
    text.char_indices()
        .filter(|(_, c)| !c.is_ascii_whitespace())
        .map(|(offset, _)| offset)
        .zip(pieces)
}
