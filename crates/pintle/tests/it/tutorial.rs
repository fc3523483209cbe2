//! Follows `docs/tutorial.md` in one shell, as a reader would.
//!
//! A `yaml` block that starts with `# NAME` is saved under that name. Each command of a `console` block is typed in
//! turn, and must print what the page shows beneath it.

#![cfg(feature = "sandbox")]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::PINTLE;

const PAGE: &str = include_str!("../../../../docs/tutorial.md");

/// The commands that show the results of background work. The page tells the reader to repeat them.
const REPEATED: [&str; 2] = ["pintle report", "kubectl rollout history"];
const TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

const END_OF_OUTPUT: &str = "(end of output)";

/// Bash reads a pipe one line at a time, so the shell that `pintle sandbox` starts reads the lines that follow.
struct Shell {
    bash: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    fn start(folder: &Path) -> Self {
        let binaries = Path::new(PINTLE).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        // Until the sandbox runs, no command may reach a cluster of the user's.
        command
            .current_dir(folder)
            .env("PATH", path)
            .env("KUBECONFIG", "/dev/null");
        let mut bash = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(bash.stdout.take().unwrap());
        Self { bash, output }
    }

    fn run(&mut self, command: &str) -> String {
        let input = self.bash.stdin.as_mut().unwrap();
        writeln!(input, "exec 2>&1\n{command}\necho '{END_OF_OUTPUT}'").unwrap();
        let lines = self.output.by_ref().lines().map(Result::unwrap);
        let printed: Vec<_> = lines.take_while(|line| line != END_OF_OUTPUT).collect();
        trimmed(&printed.join("\n"))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // Waiting closes the input first, which ends both shells and the sandbox.
        _ = self.bash.wait();
    }
}

fn trimmed(text: &str) -> String {
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Shell::start(folder.path());
    let mut differences = Vec::new();
    let mut last_command = "";
    for block in PAGE.split("```").skip(1).step_by(2) {
        if let Some(file) = block.strip_prefix("yaml\n# ") {
            let (name, content) = file.split_once('\n').unwrap();
            fs::write(folder.path().join(name), content).unwrap();
        }
        let Some(session) = block.strip_prefix("console") else {
            continue;
        };
        for step in session.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let shown = trimmed(shown);
            let is_repeated = REPEATED.iter().any(|start| command.starts_with(start));
            let started = Instant::now();
            let mut printed = shell.run(command);
            while printed != shown && is_repeated && started.elapsed() < TIMEOUT {
                thread::sleep(POLL_INTERVAL);
                printed = shell.run(command);
            }
            if printed != shown {
                differences.push(format!(
                    "$ {command}\nThe page shows:\n{shown}\nbut it prints:\n{printed}\n"
                ));
            }
            last_command = command;
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!(last_command, "exit");
}
