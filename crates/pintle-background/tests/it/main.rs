//! The real recorder and reconcilers, on a paused clock against a cluster in memory.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "tests")]
#![expect(unexpected_cfgs, reason = "the simulation seeds Tokio under `tokio_unstable`")]

mod annotated;
mod cleanup;
mod cluster;
mod generate;
mod mutate;
mod operations;
mod ownership;
mod requests;
mod restarts;
mod simulation;
mod takeover;
mod upgrade;
