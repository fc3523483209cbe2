//! A Kubernetes policy engine that runs Kyverno's policies unchanged.
//!
//! This crate holds only arguments, the wiring of `serve`, and rendering. It assumes that every decision about a
//! request or an object is made in the crates below it, so that the CLI and the server agree.

mod commands;
mod output;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match commands::Cli::read(std::env::args_os().collect()) {
        Ok(cli) => cli.run().unwrap_or_else(|error| output::fail(&error)),
        Err(usage) => {
            _ = usage.print();
            // Scripts written for Kyverno expect 1 from every error, where clap would give 2.
            ExitCode::from(u8::from(usage.use_stderr()))
        }
    }
}
