//! Changes a document's text so that it has a new value, and leaves alone whatever has not changed.

use pintle_value::{Str, Value, yaml};

use crate::layout::{Form, Layout, Member, Node};
use crate::pairing::{self, Change};

/// `old` is the value of `text`, whose lines end in LF. Gives `None` unless the result has the value `new` and all the
/// comments, as when a field to remove comes through a `<<`.
pub(crate) fn edit(text: &str, old: &Value, new: &Value) -> Option<String> {
    let (layout, root) = Layout::read(text)?;
    let is_json = layout.slice(root.span.clone()).starts_with('{');
    let list_indent = list_indent(&layout, &root).unwrap_or(0);
    // An alias usually changes just as its anchor does. If not, it has to be written out.
    [true, false].into_iter().find_map(|keep_aliases| {
        let editor = Editor {
            layout: &layout,
            is_json,
            list_indent,
            keep_aliases,
        };
        let changed = editor.node(&root, old, new, false);
        let edited = [
            layout.slice(0..root.span.start),
            &changed,
            layout.slice(root.span.end..text.len()),
        ]
        .concat();
        let has_new_value = yaml::parse(&edited).is_ok_and(|value| value == *new);
        let has_all_comments = comments(&edited) >= comments(text);
        (has_new_value && has_all_comments).then_some(edited)
    })
}

/// How many comments a document that has been parsed has.
pub(crate) fn comments(text: &str) -> usize {
    Layout::read(text).map_or(0, |(layout, _)| layout.comments(0..text.len()).len())
}

/// How far the document's first list stands to the right of its key.
fn list_indent(layout: &Layout<'_>, node: &Node) -> Option<usize> {
    node.members
        .iter()
        .find_map(|Member { span, key, value }| match value.members.first() {
            Some(first) if key.is_some() && first.key.is_none() && value.form == Form::Block => {
                layout.column(first.span.start).checked_sub(layout.column(span.start))
            }
            _ => list_indent(layout, value),
        })
}

struct Editor<'a> {
    layout: &'a Layout<'a>,
    is_json: bool,
    list_indent: usize,
    keep_aliases: bool,
}

impl Editor<'_> {
    /// The text to put in the place of the node's span. `in_flow` says whether that is within brackets.
    fn node(&self, node: &Node, old: &Value, new: &Value, in_flow: bool) -> String {
        let text = self.layout.slice(node.span.clone());
        let is_safe = node.form != Form::Scalar || in_flow || text.starts_with(['"', '\'']) || text == self.flow(old);
        match (old, new, wrapped(old, new)) {
            _ if old == new || (node.form == Form::Alias && self.keep_aliases) => text.to_owned(),
            (.., Some((key, inner))) if is_safe => self.wrap(node, key, inner, &self.node(node, old, inner, in_flow)),
            _ if node.members.is_empty() => self.flow(new),
            (Value::Object(_), Value::Object(_), _) => self.members(node, pairing::of_entries(&node.members, old, new)),
            (Value::Array(old), Value::Array(new), _) => self.members(node, pairing::of_items(&node.members, old, new)),
            _ => self.flow(new),
        }
    }

    /// Puts the text of `inner`, which stands where the node does, under a key or into a list.
    fn wrap(&self, node: &Node, key: Option<&Str>, inner: &Value, text: &str) -> String {
        let depth = if inner.as_array().is_some() {
            self.list_indent
        } else {
            2
        };
        match (node.form, key) {
            (Form::Block, Some(key)) => {
                let margin = " ".repeat(self.layout.column(node.span.start) + depth);
                format!("{}:\n{margin}{}", self.key(key), indent(text, depth))
            }
            (Form::Block, None) => format!("- {}", indent(text, 2)),
            (_, Some(key)) => format!("{{{}: {text}}}", self.key(key)),
            (_, None) => format!("[{text}]"),
        }
    }

    /// Writes the members of a list or a map, each after what stood before it: a comma, or lines and comments.
    fn members(&self, node: &Node, changes: Vec<Change<'_>>) -> String {
        let (Some(first), Some(last)) = (node.members.first(), node.members.last()) else {
            return String::new();
        };
        let column = self.layout.column(first.span.start);
        let in_flow = node.form == Form::Flow;
        let opening = self.layout.slice(node.span.start..first.span.start);
        let line_break = format!("\n{}", " ".repeat(column));
        let separator = match (in_flow, opening.contains('\n')) {
            (true, false) => ", ".to_owned(),
            (true, true) => format!(",{line_break}"),
            (false, _) => line_break.clone(),
        };
        let mut out = String::new();
        let mut end = None;
        for change in changes {
            let mut before = separator.as_str();
            if let Change::Verbatim(member) | Change::Updated(member, ..) | Change::Removed(member) = change {
                before = end
                    .replace(member.span.end)
                    .map_or(before, |end| self.layout.slice(end..member.span.start));
            }
            let text = match change {
                Change::Verbatim(member) => self.layout.slice(member.span.clone()).to_owned(),
                Change::Updated(member, key, values) => self.member(member, key, values, in_flow),
                Change::Added(key, value) => self.new_member(key, value, column, in_flow),
                Change::Removed(_) if in_flow => continue,
                Change::Removed(member) => self.layout.comments(member.span.clone()).join(&line_break),
            };
            let before = match (out.is_empty(), in_flow) {
                (true, true) => "",
                (true, false) => before.trim_start(),
                (false, _) => before,
            };
            out.extend([if text.is_empty() { before.trim_end() } else { before }, &text]);
        }
        [opening, &out, self.layout.slice(last.span.end..node.span.end)].concat()
    }

    fn member(&self, member: &Member, key: Option<&Str>, [old, new]: [&Value; 2], in_flow: bool) -> String {
        let node = &member.value;
        let column = || self.layout.column(member.span.start);
        let tail = self.layout.slice(node.span.end..member.span.end);
        if node.form == Form::Scalar && new.entries().len() > 0 {
            return self.new_member(key, new, column(), in_flow) + tail;
        }
        let head = match (&member.key, key) {
            (Some((name, end)), Some(key)) if name != key => self.key(key) + self.layout.slice(*end..node.span.start),
            _ => self.layout.slice(member.span.start..node.span.start).to_owned(),
        };
        let text = self.node(node, old, new, in_flow);
        // A list may stand in the column of its key, and a map may not.
        let is_level = node.form == Form::Block && self.layout.column(node.span.start) == column();
        if is_level && new.as_object().is_some() {
            format!("{head}  {}{tail}", indent(&text, 2))
        } else {
            format!("{head}{text}{tail}")
        }
    }

    /// A member that has no text yet, and that starts in this column.
    fn new_member(&self, key: Option<&Str>, value: &Value, column: usize, in_flow: bool) -> String {
        let alone = match (key, in_flow) {
            (Some(key), true) => return format!("{}: {}", self.key(key), self.flow(value)),
            (None, true) => return self.flow(value),
            (Some(key), false) => Value::object([(key.clone(), value)]),
            (None, false) => Value::array([value]),
        };
        indent(yaml::to_string(&alone).trim_end(), column)
    }

    fn key(&self, key: &Str) -> String {
        self.flow(&key.as_str().into())
    }

    /// A value on one line, in a form that may stand within brackets.
    fn flow(&self, value: &Value) -> String {
        let is_plain =
            |text: &str| !text.contains([',', '[', ']', '{', '}']) && yaml::to_string(value).trim_end() == text;
        let entries = value
            .entries()
            .map(|(key, value)| format!("{}: {}", self.key(key), self.flow(value)));
        match value {
            Value::String(text) if !self.is_json && is_plain(text) => text.to_string(),
            Value::Array(items) => format!(
                "[{}]",
                items.iter().map(|it| self.flow(it)).collect::<Vec<_>>().join(", ")
            ),
            Value::Object(_) => format!("{{{}}}", entries.collect::<Vec<_>>().join(", ")),
            other => other.to_string(),
        }
    }
}

/// If `new` is `old`, perhaps changed, within a map or a list of its own: the key there, and what `old` became.
fn wrapped<'a>(old: &Value, new: &'a Value) -> Option<(Option<&'a Str>, &'a Value)> {
    match (new.items(), new.as_object().map(|object| object.as_slice())) {
        ([only], _) if old.as_array().is_none() => Some((None, only)),
        (_, Some([(key, list @ Value::Array(_))])) if old.get(key).is_none() && !old.is_null() => {
            let holds_old = old.as_array().is_some() || matches!(list.items(), [Value::Object(_)]);
            holds_old.then_some((Some(key), list))
        }
        _ => None,
    }
}

/// Moves every line but the first to the right.
fn indent(text: &str, width: usize) -> String {
    let margin = " ".repeat(width);
    let lines = text.split('\n').enumerate();
    let lines = lines.map(|(index, line)| {
        if index == 0 || line.is_empty() {
            line.to_owned()
        } else {
            margin.clone() + line
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}
