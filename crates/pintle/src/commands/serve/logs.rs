use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::{LogFormat, Monitoring};

/// Sends logs to standard error, for the rest of the process.
pub(super) fn start(flags: &Monitoring) {
    let (ours, libraries) = match flags.verbosity {
        0 => (Level::WARN, Level::ERROR),
        1..=3 => (Level::INFO, Level::ERROR),
        4..=5 => (Level::DEBUG, Level::WARN),
        6.. => (Level::TRACE, Level::DEBUG),
    };
    let layer = tracing_subscriber::fmt::layer().with_writer(stderr).with_ansi(stderr().is_terminal());
    let layer = match flags.logging_format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("pintle", ours).with_default(libraries))
        .init();
}
