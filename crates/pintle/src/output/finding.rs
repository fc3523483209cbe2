//! Something to show a reviewer, beside the line that caused it.

use std::io::{self, Write};

use pintle_api::Severity;
use pintle_engine::Status;
use pintle_files::Origin;
use pintle_value::yaml::Position;

use super::{Guard, Spool, Syntax, helm, sarif};

/// Findings in a form that a code host shows beside their lines.
pub(crate) enum Annotations {
    Sarif(sarif::Log),
    Github(Spool),
}

impl Annotations {
    pub(crate) fn add(&mut self, finding: &Finding) -> io::Result<()> {
        match self {
            Self::Sarif(log) => log.add(finding),
            Self::Github(commands) => finding.write_annotation(commands),
        }
    }

    pub(crate) fn write(&mut self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Sarif(log) => log.write(out),
            Self::Github(commands) => commands.drain_into(out),
        }
    }
}

pub(crate) struct Finding {
    /// The same for all findings of one cause.
    pub(crate) rule: String,
    pub(crate) title: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) severity: Severity,
    pub(crate) message: String,
    pub(crate) file: String,
    pub(crate) position: Option<Position>,
}

impl Finding {
    /// `None` for a status that is not worth a finding.
    pub(crate) fn severity_of(status: Status) -> Option<Severity> {
        match status {
            Status::Fail | Status::Error => Some(Severity::Error),
            Status::Warn => Some(Severity::Warning),
            Status::Pass | Status::Skip => None,
        }
    }

    /// `policy/rule`, or `policy` for the kinds that have no named rules.
    pub(crate) fn rule_id(policy: &str, rule: &str) -> String {
        if rule.is_empty() {
            policy.to_owned()
        } else {
            format!("{policy}/{rule}")
        }
    }

    /// If the document was piped from Helm, points at its template, which a code host can show. Rendering moves lines,
    /// so the position is the top of that file.
    pub(crate) fn point_at_template(&mut self, origin: &Origin) {
        if let Some(template) = helm::template(origin) {
            self.file = template;
            self.position = Some(Position { line: 1, column: 1 });
        }
    }

    /// The word that SARIF and GitHub both use.
    pub(super) fn level(&self) -> &'static str {
        if self.severity == Severity::Error {
            "error"
        } else {
            "warning"
        }
    }

    /// Writes a workflow command of GitHub Actions.
    fn write_annotation(&self, out: &mut dyn Write) -> io::Result<()> {
        // Unescaped, a message could end its line and start a command of its own.
        let text = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
        let [file, title] = [&self.file, &self.rule].map(|value| text(value).replace(':', "%3A").replace(',', "%2C"));
        let position = self
            .position
            .map(|it| format!(",line={},col={}", it.line, it.column))
            .unwrap_or_default();
        write!(out, "::{} ", self.level())?;
        // Other runners obey their commands anywhere in a line.
        let mut out = Guard::new(out, Syntax::Text);
        writeln!(out, "file={file}{position},title={title}::{}", text(&self.message))
    }
}
