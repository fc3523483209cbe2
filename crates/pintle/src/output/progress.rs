//! A count of finished work, for runs that are long enough to need one.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A run that ends sooner shows nothing.
const QUIET_START: Duration = Duration::from_millis(300);

/// Draws on standard error, only at a terminal, and clears its line when dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    is_terminal: bool,
}

/// Counts things with this plural name.
pub(crate) fn progress(noun: &'static str) -> Progress {
    let style = ProgressStyle::with_template("{spinner} {human_pos} {msg} in {elapsed}");
    Progress {
        bar: ProgressBar::hidden()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_message(noun),
        is_terminal: io::stderr().is_terminal(),
    }
}

impl Progress {
    pub(crate) fn advance(&self, count: usize) {
        if self.is_terminal && self.bar.is_hidden() && self.bar.elapsed() > QUIET_START {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(count as u64);
    }

    /// Takes the line away while something else is printed.
    pub(crate) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
