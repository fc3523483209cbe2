//! Runs other programs.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// What a command prints. Its diagnostics go straight to the user.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
