//! The command line. Each test is a few lines of shell and a snapshot of what they print.

mod apply;
mod bench;
mod cluster;
mod convert;
mod docs;
mod explain;
mod fix;
mod input;
mod lint;
mod oci;
mod parity;
mod plan;
mod recipes;
mod registry;
mod secrets;
mod test;
mod tools;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::PINTLE;

/// A copy of the fixtures, with the binary on the path under each of its names.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cli");
        for entry in WalkDir::new(&fixtures).into_iter().map(Result::unwrap) {
            let copy = folder.path().join(entry.path().strip_prefix(&fixtures).unwrap());
            if entry.file_type().is_dir() {
                fs::create_dir_all(copy)
            } else {
                fs::copy(entry.path(), copy).map(drop)
            }
            .unwrap();
        }
        fs::create_dir(folder.path().join(".bin")).unwrap();
        for name in ["pintle", "kyverno", "kubectl-kyverno"] {
            symlink(PINTLE, folder.path().join(".bin").join(name)).unwrap();
        }
        Self(folder)
    }

    /// A line of shell whose standard error goes to its standard output.
    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        let path = format!("{}/.bin:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .current_dir(&self.0)
            .stdin(Stdio::null());
        shell.env_clear().env("PATH", path).env("HOME", self.0.path());
        shell
    }

    /// What a line prints, followed by its exit code unless that is 0.
    fn run(&self, line: &str) -> String {
        let output = self.shell(line).output().unwrap();
        let code = output
            .status
            .code()
            .filter(|code| *code != 0)
            .map(|code| format!("[exit {code}]\n"));
        String::from_utf8(output.stdout).unwrap() + &code.unwrap_or_default()
    }

    /// Runs each line of a script in turn, and shows it above what it printed.
    fn transcript(&self, script: &str) -> String {
        let lines = script.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.map(|line| format!("$ {line}\n{}\n", self.run(line))).collect()
    }
}

/// Declares tests that each compare the transcript of a script with its snapshot.
macro_rules! transcripts {
    ($($name:ident: $script:expr;)*) => {$(
        #[test]
        fn $name() {
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(super::Workspace::new().transcript($script));
            });
        }
    )*};
}
use transcripts;
