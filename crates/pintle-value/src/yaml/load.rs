//! Builds a value from the parser's events, within the limits on depth and aliases.

use std::ops::Range;

use foldhash::HashMap;
use granit_parser::{Event, Parser, ScanError, StrInput};

use super::{ErrorKind, MAX_ALIAS_BYTES, MAX_DEPTH, scalar};
use crate::{Object, Str, Value};

/// What each value counts for in [`MAX_ALIAS_BYTES`], besides its text.
const VALUE_BYTES: usize = 16;

pub(super) type Fault = (ErrorKind, Range<usize>);

/// The events of one document that make its nodes, each with its bytes.
pub(super) struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    length: usize,
}

impl<'a> Events<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let options = granit_parser::options! { emit_comments: false, bom_inside_document_as_content: true };
        Self {
            parser: Parser::new_from_str_with_options(text, options),
            length: text.len(),
        }
    }

    /// The next event, or `None` at the end of the text.
    pub(super) fn next(&mut self) -> Result<Option<(Event<'a>, Range<usize>)>, Fault> {
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| self.fault(&error))?;
            if event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                return Ok(Some((event, span.byte_range().unwrap_or_default())));
            }
        }
        Ok(None)
    }

    /// The event that starts the next member of the open list or map, or `None` where that ends.
    pub(super) fn member(&mut self) -> Result<Option<(Event<'a>, Range<usize>)>, Fault> {
        Ok(self.next()?.filter(|(event, _)| event.is_node()))
    }

    fn fault(&self, error: &ScanError) -> Fault {
        let offset = error.marker().byte_offset().unwrap_or_default().min(self.length);
        let kind = match error.kind() {
            granit_parser::ErrorKind::RecursionLimitExceeded => ErrorKind::TooDeep,
            _ => ErrorKind::Syntax(error.info()),
        };
        (kind, offset..offset)
    }
}

/// Whether an event is the key `<<`, which merges other maps into its own.
pub(super) fn is_merge_key(event: &Event<'_>) -> bool {
    event
        .scalar()
        .is_some_and(|(text, style)| text == "<<" && style.is_plain())
}

/// `depth` is the number of lists and maps around the text, which is 0 for a whole document.
pub(super) fn load(text: &str, depth: usize) -> Result<Value, Fault> {
    let mut loader = Loader {
        events: Events::new(text),
        items: Vec::new(),
        entries: Vec::new(),
        anchors: HashMap::default(),
        size: 0,
        aliased: 0,
        deepest: 0,
    };
    let value = loader.next_node(depth)?;
    match loader.events.next()? {
        None => Ok(value),
        Some((_, span)) => Err((
            ErrorKind::Syntax("a second document needs a line of `---` before it".into()),
            span,
        )),
    }
}

struct Loader<'a> {
    events: Events<'a>,
    /// The members of the lists and maps that are still open, so that each is allocated once, at its final size.
    items: Vec<Value>,
    entries: Vec<(Str, Value)>,
    anchors: HashMap<usize, Anchored>,
    /// The size of all that was read so far, with aliases expanded.
    size: usize,
    /// The part of `size` that came from aliases.
    aliased: usize,
    /// The greatest depth reached within the current node.
    deepest: usize,
}

/// An alias shares its value, but whoever walks the document pays for each copy: so each is counted.
struct Anchored {
    value: Value,
    size: usize,
    height: usize,
}

impl Loader<'_> {
    fn next_node(&mut self, depth: usize) -> Result<Value, Fault> {
        match self.events.member()? {
            Some((event, span)) => self.node(&event, span, depth),
            None => Ok(Value::Null),
        }
    }

    fn node(&mut self, event: &Event<'_>, span: Range<usize>, depth: usize) -> Result<Value, Fault> {
        if depth > MAX_DEPTH {
            return Err((ErrorKind::TooDeep, span));
        }
        let size_before = self.size;
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        self.size += VALUE_BYTES;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.size += value.len();
                let text = if style.is_omitted() { "" } else { value };
                scalar::resolve(text, *style, tag.as_deref()).map_err(|kind| (kind, span))?
            }
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, depth).map_err(|kind| (kind, span))?,
            Event::SequenceStart { .. } => self.list(depth)?,
            _ => self.map(depth)?,
        };
        if let Some(id) = event.anchor_id() {
            let size = self.size - size_before;
            let height = self.deepest - depth;
            self.anchors.insert(
                id,
                Anchored {
                    value: value.clone(),
                    size,
                    height,
                },
            );
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<Value, ErrorKind> {
        let anchored = self.anchors.get(&id).ok_or(ErrorKind::AliasCycle)?;
        self.size += anchored.size;
        self.aliased += anchored.size;
        self.deepest = depth + anchored.height;
        if self.aliased > MAX_ALIAS_BYTES {
            Err(ErrorKind::TooManyAliases)
        } else if self.deepest > MAX_DEPTH {
            Err(ErrorKind::TooDeep)
        } else {
            Ok(anchored.value.clone())
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value, Fault> {
        let first = self.items.len();
        while let Some((event, span)) = self.events.member()? {
            let item = self.node(&event, span, depth + 1)?;
            self.items.push(item);
        }
        Ok(Value::Array(self.items.drain(first..).collect()))
    }

    /// The last of two equal keys wins, and so does a `<<` over the keys before it.
    fn map(&mut self, depth: usize) -> Result<Value, Fault> {
        let first = self.entries.len();
        while let Some((event, span)) = self.events.member()? {
            if is_merge_key(&event) {
                let merged = self.next_node(depth + 1)?;
                merge(&mut self.entries, &merged).ok_or((ErrorKind::Merge, span))?;
            } else {
                let key = scalar::key(self.node(&event, span.clone(), depth + 1)?).ok_or((ErrorKind::Key, span))?;
                let value = self.next_node(depth + 1)?;
                self.entries.push((key, value));
            }
        }
        Ok(Value::Object(Object::from_entries(self.entries.split_off(first))))
    }
}

/// In a list of maps, the first one wins.
fn merge(entries: &mut Vec<(Str, Value)>, merged: &Value) -> Option<()> {
    let sources = match merged {
        Value::Array(items) => &**items,
        other => std::slice::from_ref(other),
    };
    for source in sources.iter().rev() {
        entries.extend_from_slice(source.as_object()?.as_slice());
    }
    Some(())
}
