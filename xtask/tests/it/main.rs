//! Tests of the chart, with real helm and a real API server.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "tests")]

mod crds;
mod install;
mod release;
mod render;

use std::path::{Path, PathBuf};
use std::process::Command;

use pintle_sandbox::Program;
use pintle_value::{Value, yaml};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/pintle");

fn suite(path: &str) -> PathBuf {
    Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join(path)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// What helm prints, or why it failed.
fn helm(program: Program, args: &[&str]) -> Result<String, String> {
    let output = Command::new(program.locate().unwrap()).args(args).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(stdout + &stderr)
    }
}

/// The objects of the release `kyverno`.
fn render(args: &[&str]) -> Vec<Value> {
    let text = helm(
        Program::Helm,
        &[&["template", "kyverno", CHART, "--namespace=kyverno"], args].concat(),
    )
    .unwrap();
    yaml::parse_all(&text)
        .unwrap()
        .into_iter()
        .filter(|object| !object.is_null())
        .collect()
}

#[test]
fn generated_files_are_fresh() {
    assert!(
        Command::new(env!("CARGO_BIN_EXE_xtask"))
            .args(["generate", "--check"])
            .status()
            .unwrap()
            .success()
    );
}
