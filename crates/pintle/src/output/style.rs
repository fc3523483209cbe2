//! The colours of results. The output streams strip them where they are not wanted.

use anstyle::{AnsiColor, Style};
use pintle_engine::Status;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const NAME: Style = AnsiColor::Cyan.on_default();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const DOUBTFUL: Style = AnsiColor::Yellow.on_default();

pub(crate) fn of(status: Status) -> Style {
    match status {
        Status::Pass => GOOD,
        Status::Fail | Status::Error => BAD,
        Status::Warn => DOUBTFUL,
        Status::Skip => PLAIN,
    }
}
