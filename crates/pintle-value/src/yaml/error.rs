//! Why a document could not be read, and what to tell its author.

use std::ops::Range;

use super::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_DOCUMENT_BYTES, Position};

/// A document that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("line {}, column {}: {kind}", position.line, position.column)]
pub struct Error {
    pub kind: ErrorKind,
    pub position: Position,
    /// The bytes at fault in the document's text. Empty when the stream gave no document.
    pub span: Range<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum ErrorKind {
    #[error("{0}")]
    Read(#[source] std::io::Error),
    #[error("the text is not UTF-8")]
    Encoding,
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("this is a Helm template that has not been rendered")]
    HelmTemplate,
    #[error("a value that starts with `{{{{` is read as a map")]
    UnquotedVariable,
    #[error("a key must be a string, a number or a boolean")]
    Key,
    #[error("`<<` takes a map or a list of maps")]
    Merge,
    #[error("an alias refers to the value that holds it")]
    AliasCycle,
    #[error("`{text}` is not a valid `!!{tag}`")]
    Tag { tag: String, text: String },
    #[error("`{0}` is a number that JSON cannot hold")]
    NotFinite(String),
    #[error("the document is larger than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)]
    TooLarge,
    #[error("the document nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("aliases add more than the limit of {} MiB to the document", MAX_ALIAS_BYTES >> 20)]
    TooManyAliases,
}

impl ErrorKind {
    /// What the author can do about it.
    pub fn advice(&self) -> Option<&'static str> {
        match self {
            Self::Encoding => Some("save the file as UTF-8"),
            Self::HelmTemplate => Some("render the chart with `helm template`, and pass its output"),
            Self::UnquotedVariable | Self::NotFinite(_) => Some("put the value in quotes"),
            Self::TooLarge => Some("split it into several documents with `---`"),
            _ => None,
        }
    }
}

/// Restates a fault that `{{ }}` caused, since the parser's own words for it ("expected a key") do not help.
pub(super) fn blame_template(text: &str, kind: ErrorKind, span: Range<usize>) -> (ErrorKind, Range<usize>) {
    if !matches!(kind, ErrorKind::Syntax(_) | ErrorKind::Key) {
        return (kind, span);
    }
    if let Some(action) = helm_action(text) {
        return (ErrorKind::HelmTemplate, action);
    }
    let starts_value = |action: &Range<usize>| {
        let before = text.get(..action.start).unwrap_or_default();
        before.ends_with(": ") || before.ends_with("- ")
    };
    let on_faulty_line = |action: &Range<usize>| {
        text.get(action.start..span.start)
            .is_some_and(|gap| !gap.contains('\n'))
    };
    match actions(text).filter(on_faulty_line).find(starts_value) {
        Some(action) => (ErrorKind::UnquotedVariable, action),
        None => (kind, span),
    }
}

pub(super) fn helm_action(text: &str) -> Option<Range<usize>> {
    const OPENINGS: [&str; 18] = [
        ".Values",
        ".Release",
        ".Chart",
        ".Capabilities",
        ".Files",
        "$.",
        "/*",
        "`",
        "if ",
        "else",
        "end ",
        "end}",
        "range ",
        "with ",
        "include ",
        "template ",
        "toYaml ",
        "tpl ",
    ];
    actions(text).find(|action| {
        let body = text
            .get(action.clone())
            .unwrap_or_default()
            .trim_start_matches(['{', '-', ' ']);
        let line = text
            .get(..action.start)
            .and_then(|before| before.rsplit('\n').next())
            .unwrap_or_default();
        OPENINGS.iter().any(|opening| body.starts_with(opening)) && !line.trim_start().starts_with('#')
    })
}

/// Each `{{`, up to its `}}` or the end of its line. Only the first few are given, to keep the search linear.
fn actions(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("{{").take(256).map(|(start, _)| {
        let line = text
            .get(start..)
            .and_then(|rest| rest.lines().next())
            .unwrap_or_default();
        start..start + line.find("}}").map_or(line.len(), |end| end + 2)
    })
}
