//! Everything that the user sees. Results go to standard output, and diagnostics and progress to standard error.

mod counts;
pub(crate) mod diagnostics;
mod finding;
mod guard;
mod helm;
pub(crate) mod junit;
mod progress;
pub(crate) mod sarif;
mod spool;
pub(crate) mod style;
pub(crate) mod table;

use std::borrow::Cow;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::AutoStream;
pub(crate) use counts::Counts;
pub(crate) use finding::{Annotations, Finding};
use guard::Guard;
pub(crate) use guard::Syntax;
pub(crate) use pintle_files::{diff, sorted, sorted_yaml};
pub(crate) use progress::progress;
pub(crate) use spool::Spool;

/// The status of a process that SIGPIPE ended, which is what shells expect of a writer whose reader has left.
const CLOSED_PIPE: u8 = 141;

/// Colours are stripped before the guard sees the text, so that none can hide a command from it.
pub(crate) type Stream = AutoStream<Box<dyn Write + Send>>;

/// Standard output, without colour unless it is a terminal and `NO_COLOR` is unset. Return write errors to `main`,
/// which ends quietly on a closed pipe.
pub(crate) fn stdout() -> Stream {
    stdout_as(Syntax::Text)
}

pub(crate) fn stdout_as(syntax: Syntax) -> Stream {
    AutoStream::new(
        Box::new(Guard::new(io::stdout(), syntax)),
        AutoStream::choice(&io::stdout()),
    )
}

pub(crate) fn stderr() -> Stream {
    stderr_as(Syntax::Text)
}

pub(crate) fn stderr_as(syntax: Syntax) -> Stream {
    AutoStream::new(
        Box::new(Guard::new(io::stderr(), syntax)),
        AutoStream::choice(&io::stderr()),
    )
}

/// Reports the error that ended a command, and gives the exit code.
pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::from(CLOSED_PIPE);
    }
    _ = writeln!(stderr(), "Error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

/// Turns colour off for the rest of the run, on both streams.
pub(crate) fn remove_color() {
    anstream::ColorChoice::Never.write_global();
}

/// Text from a user's file or a cluster, made safe for a terminal: control characters are shown, not obeyed.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    text.chars()
        .map(|c| {
            if is_unsafe(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Like [`printable`], with the later lines indented, so that none can pass for one of our own.
pub(crate) fn indented(text: &str) -> String {
    printable(text.trim_end_matches('\n')).replace('\n', "\n    ")
}

/// A number and its noun: `1 policy`, `2 policies`.
pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
