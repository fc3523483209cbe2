//! Where each part of a YAML document is written. Aliases and merges are not followed.

use std::ops::Range;

use granit_parser::{Event, Parser, StrInput, StructureStyle};

pub(crate) struct Node {
    /// A block runs to the end of its last line, with any comment there.
    pub(crate) span: Range<usize>,
    pub(crate) form: Form,
    pub(crate) members: Vec<Member>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Scalar,
    Alias,
    /// A list or a map that is laid out by indentation.
    Block,
    /// A list or a map in brackets.
    Flow,
}

/// An item of a list, or an entry of a map.
pub(crate) struct Member {
    /// From its key or its dash. In a block it runs to the end of its last line.
    pub(crate) span: Range<usize>,
    /// The key's text, and where it ends.
    pub(crate) key: Option<(String, usize)>,
    pub(crate) value: Node,
}

pub(crate) struct Layout<'a> {
    pub(crate) text: &'a str,
    /// In order.
    scalars: Vec<Range<usize>>,
}

impl<'a> Layout<'a> {
    /// The text must have been parsed before, which bounds its depth.
    pub(crate) fn read(text: &'a str) -> Option<(Self, Node)> {
        let options = granit_parser::options! { emit_comments: false };
        let layout = Self {
            text,
            scalars: Vec::new(),
        };
        let mut reader = Reader {
            parser: Parser::new_from_str_with_options(text, options),
            layout,
            end: 0,
        };
        let (root, _) = reader.node()?;
        Some((reader.layout, root))
    }

    pub(crate) fn slice(&self, span: Range<usize>) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }

    pub(crate) fn column(&self, offset: usize) -> usize {
        self.slice(0..offset)
            .rsplit('\n')
            .next()
            .map_or(0, |line| line.chars().count())
    }

    /// The comments that start within these bytes.
    pub(crate) fn comments(&self, span: Range<usize>) -> Vec<&'a str> {
        let mut taken = 0;
        let marks = self
            .slice(span.clone())
            .match_indices('#')
            .map(|(offset, _)| span.start + offset);
        let comments = marks.filter_map(|mark| {
            let scalar = self
                .scalars
                .get(self.scalars.partition_point(|scalar| scalar.end <= mark));
            (mark >= taken && !scalar.is_some_and(|scalar| scalar.contains(&mark))).then(|| {
                taken = self.line_end(mark);
                self.slice(mark..taken)
            })
        });
        comments.collect()
    }

    fn line_end(&self, offset: usize) -> usize {
        self.slice(offset..self.text.len())
            .find('\n')
            .map_or(self.text.len(), |length| offset + length)
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    layout: Layout<'a>,
    /// Where the last scalar, alias or bracket ended.
    end: usize,
}

impl Reader<'_> {
    /// The next node, with its text if it is a scalar. `None` where the open list or map ends.
    fn node(&mut self) -> Option<(Node, String)> {
        let is_end = |event: &Event<'_>| matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. });
        let mut events = std::iter::from_fn(|| self.parser.next_event()?.ok());
        let (event, span) = events.find(|(event, _)| event.is_node() || is_end(event))?;
        let span = span.byte_range().unwrap_or_default();
        let written = self.layout.slice(span.clone()).trim_end();
        let leaf = |span, form| Node {
            span,
            form,
            members: Vec::new(),
        };
        match event {
            Event::SequenceStart { style, .. } => Some((self.collection(span.start, style, false), String::new())),
            Event::MappingStart { style, .. } => Some((self.collection(span.start, style, true), String::new())),
            Event::Scalar { style, .. } if style.is_omitted() => {
                Some((leaf(self.end..self.end, Form::Scalar), String::new()))
            }
            Event::Scalar { value, .. } => {
                self.end = span.start + written.len();
                self.layout.scalars.push(span.start..self.end);
                Some((leaf(span.start..self.end, Form::Scalar), value.into_owned()))
            }
            Event::Alias { .. } => {
                self.end = span.end;
                Some((leaf(span, Form::Alias), String::new()))
            }
            _ => {
                if written.starts_with([']', '}']) {
                    self.end = span.start + 1;
                }
                None
            }
        }
    }

    fn collection(&mut self, start: usize, style: StructureStyle, is_map: bool) -> Node {
        let form = if style == StructureStyle::Block {
            Form::Block
        } else {
            Form::Flow
        };
        let mut members = Vec::new();
        while let Some((first, name)) = self.node() {
            let (start, key, value) = match is_map.then(|| self.node()).flatten() {
                Some((value, _)) => (first.span.start, Some((name, first.span.end)), value),
                None if form == Form::Flow => (first.span.start, None, first),
                None => (
                    self.layout.slice(0..first.span.start).rfind('-').unwrap_or(start),
                    None,
                    first,
                ),
            };
            let end = if form == Form::Block {
                self.layout.line_end(value.span.end)
            } else {
                value.span.end
            };
            members.push(Member {
                span: start..end,
                key,
                value,
            });
        }
        let span = match (form, members.first(), members.last()) {
            (Form::Block, Some(first), Some(last)) => first.span.start..last.span.end,
            _ => start..self.end,
        };
        Node { span, form, members }
    }
}
