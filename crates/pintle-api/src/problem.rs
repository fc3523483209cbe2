//! What is wrong with a document, and where.

use std::fmt;
use std::ops::Range;

use pintle_value::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The document works, but its author should know.
    Warning,
    /// The document is refused.
    Error,
}

/// One finding. It displays on one line, as `path: message (hint)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub severity: Severity,
    pub path: Path,
    /// The bytes at fault within the string at `path`, such as part of an expression.
    pub span: Option<Range<usize>>,
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Whether this is a field that the kind does not have, and that is therefore left out.
    pub is_unknown_field: bool,
    /// Whether this is a spelling that still works, and that has a successor.
    pub is_deprecation: bool,
}

impl Problem {
    pub fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn span(&mut self, span: Range<usize>) -> &mut Self {
        self.span = Some(span);
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_root() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

/// The findings about one document, in the order in which they were made. A check reports here and carries on, so
/// that the user sees every fault at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub fn error(&mut self, path: &Path, message: impl fmt::Display) -> &mut Problem {
        self.report(Severity::Error, path, message.to_string())
    }

    pub fn warning(&mut self, path: &Path, message: impl fmt::Display) -> &mut Problem {
        self.report(Severity::Warning, path, message.to_string())
    }

    /// A warning that `--warnings-as-errors` makes an error.
    pub fn deprecation(&mut self, path: &Path, message: impl fmt::Display) -> &mut Problem {
        let problem = self.warning(path, message);
        problem.is_deprecation = true;
        problem
    }

    fn report(&mut self, severity: Severity, path: &Path, message: String) -> &mut Problem {
        self.0.push_mut(Problem {
            severity,
            path: path.clone(),
            span: None,
            message,
            hint: None,
            is_unknown_field: false,
            is_deprecation: false,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.iter().filter(|problem| problem.is_error())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Problem> {
        self.iter().filter(|problem| !problem.is_error())
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    /// The errors on one line, for a denial or a status.
    pub fn summary(&self) -> String {
        self.errors().map(Problem::to_string).collect::<Vec<_>>().join("; ")
    }
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        self.0.extend(problems);
    }
}

impl IntoIterator for Problems {
    type Item = Problem;
    type IntoIter = std::vec::IntoIter<Problem>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
