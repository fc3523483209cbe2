//! What is wrong with an input, as data. The command line renders it.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use pintle_api::Severity;
use pintle_value::yaml::Position;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
    /// The file as the user named it.
    pub file: Arc<str>,
    pub position: Option<Position>,
    pub excerpt: Option<Excerpt>,
}

/// The lines that hold a fault.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub lines: String,
    /// The fault, as bytes of `lines`.
    pub span: Range<usize>,
}

impl Diagnostic {
    /// An error about a file as a whole.
    pub fn error(file: impl Into<Arc<str>>, message: impl Display) -> Self {
        Self {
            severity: Severity::Error,
            message: message.to_string(),
            hint: None,
            file: file.into(),
            position: None,
            excerpt: None,
        }
    }

    #[must_use]
    pub fn into_warning(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }

    #[must_use]
    pub fn hint(self, hint: Option<impl Into<String>>) -> Self {
        Self {
            hint: hint.map(Into::into),
            ..self
        }
    }

    /// Points at bytes of a text that starts on `first_line` of the file.
    #[must_use]
    pub fn at(self, text: &str, first_line: usize, span: Range<usize>) -> Self {
        // A fault at the very end is shown on the last line that has something on it.
        let end_of_text = text.trim_end().len();
        let [start, end] = [span.start, span.end].map(|offset| text.floor_char_boundary(offset.min(end_of_text)));
        let (before, _) = text.split_at(start);
        let (_, after) = text.split_at(end);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = end + after.find(['\r', '\n']).unwrap_or(after.len());
        let line = first_line + before.matches('\n').count();
        let position = Position {
            line,
            column: before.split_at(line_start).1.chars().count() + 1,
        };
        let lines = text.get(line_start..line_end).unwrap_or_default().to_owned();
        let excerpt = Excerpt {
            lines,
            span: start - line_start..end.max(start) - line_start,
        };
        Self {
            position: Some(position),
            excerpt: Some(excerpt),
            ..self
        }
    }
}

/// Findings in the order in which they were made.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    all: Vec<Diagnostic>,
    errors: usize,
}

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.errors += usize::from(diagnostic.severity == Severity::Error);
        self.all.push(diagnostic);
    }

    /// Gives the value, or records why there is none.
    pub fn keep<T>(&mut self, result: Result<T, Box<Diagnostic>>) -> Option<T> {
        result.map_err(|diagnostic| self.push(*diagnostic)).ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.all.iter()
    }

    pub fn errors(&self) -> usize {
        self.errors
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, diagnostics: I) {
        for diagnostic in diagnostics {
            self.push(diagnostic);
        }
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        let mut collected = Self::default();
        collected.extend(diagnostics);
        collected
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.all.into_iter()
    }
}
