//! Shows a diagnostic with its file, line, column and snippet.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use pintle_api::Severity;
use pintle_files::{Diagnostic, Diagnostics, Excerpt};

use super::counted;

/// Writes to standard error.
pub(crate) fn print(diagnostics: &Diagnostics) -> io::Result<()> {
    diagnostics
        .iter()
        .try_for_each(|diagnostic| writeln!(super::stderr(), "{}\n", render(diagnostic)))
}

/// Prints the diagnostics, and fails if one is an error.
pub(crate) fn check(diagnostics: &Diagnostics) -> anyhow::Result<()> {
    print(diagnostics)?;
    refuse(diagnostics.errors())
}

/// Fails if any error was printed.
pub(crate) fn refuse(errors: usize) -> anyhow::Result<()> {
    anyhow::ensure!(errors == 0, "the input has {}", counted(errors, "error", "errors"));
    Ok(())
}

fn render(diagnostic: &Diagnostic) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let file = &*diagnostic.file;
    let group = Group::with_title(level.primary_title(&diagnostic.message));
    let group = match (diagnostic.position, &diagnostic.excerpt) {
        (Some(position), Some(Excerpt { lines, span })) => group.element(
            Snippet::source(lines)
                .path(file)
                .line_start(position.line)
                .annotation(AnnotationKind::Primary.span(span.clone())),
        ),
        (Some(position), None) => group.element(Origin::path(file).line(position.line).char_column(position.column)),
        (None, _) => group.element(Origin::path(file)),
    };
    let group = group.elements(
        diagnostic
            .hint
            .iter()
            .map(|hint| Level::HELP.message(super::printable(hint))),
    );
    Renderer::styled().render(&[group])
}
