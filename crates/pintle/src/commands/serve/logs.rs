//! The format and verbosity of logs.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::flags::{LogFormat, Monitoring};

/// Sends logs to standard error, for the rest of the process.
pub(super) fn start(flags: &Monitoring) {
    let (ours, libraries) = match flags.verbosity {
        0 => (LevelFilter::WARN, LevelFilter::OFF),
        1..=3 => (LevelFilter::INFO, LevelFilter::OFF),
        4..=5 => (LevelFilter::DEBUG, LevelFilter::WARN),
        6.. => (LevelFilter::TRACE, LevelFilter::DEBUG),
    };
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal());
    let layer = match flags.logging_format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("pintle", ours).with_default(libraries))
        .init();
}
