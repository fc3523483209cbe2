//! Child processes that cannot outlive us, and waiting on them.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Error, Result};

/// How long anything is waited for. It is only reached when something is wrong, or the machine is very busy.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(180);

/// Ends a sandbox's waits from another thread.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A temporary folder and a process group. The group's leader reads a pipe from us, and when that closes, for whatever
/// reason, removes the folder and kills the group.
pub(crate) struct Group {
    leader: Child,
    folder: TempDir,
    interrupt: Interrupt,
}

impl Group {
    pub(crate) fn new(interrupt: Interrupt) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("pintle-sandbox-").tempdir()?;
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let mut leader = Command::new("/bin/sh");
        leader
            .args(["-c", r#"read -r _; rm -rf -- "$0"; kill -s KILL 0"#])
            .arg(folder.path());
        let leader = spawn(
            leader
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        )?;
        Ok(Self {
            leader,
            folder,
            interrupt,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Starts a command whose output is added to `NAME.log` in the folder.
    pub(crate) fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.folder().join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command
            .process_group(self.leader.id().cast_signed())
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        Ok(Process {
            name: name.to_owned(),
            log,
            child: Mutex::new(spawn(command)?),
        })
    }

    /// Polls until `probe` gives a value or an error.
    pub(crate) fn wait<T>(&self, what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        while start.elapsed() < TIMEOUT {
            if self.interrupt.is_raised() {
                return Err(Error::Interrupted);
            }
            if let Some(value) = probe()? {
                return Ok(value);
            }
            thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)));
        }
        Err(Error::Timeout(what.to_owned()))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.leader.wait();
    }
}

/// A child that is killed when this is dropped.
pub(crate) struct Process {
    name: String,
    log: PathBuf,
    child: Mutex<Child>,
}

impl Process {
    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn id(&self) -> u32 {
        self.child().id()
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_tail(&self) -> String {
        let log = self.log();
        log.lines()
            .skip(log.lines().count().saturating_sub(40))
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(crate) fn exit_status(&self) -> Result<Option<ExitStatus>> {
        Ok(self.child().try_wait()?)
    }

    pub(crate) fn ensure_running(&self) -> Result<()> {
        if self.exit_status()?.is_some() {
            return Err(Error::Exited {
                name: self.name.clone(),
                log: self.log_tail(),
            });
        }
        Ok(())
    }

    pub(crate) fn terminate(&self) -> Result<()> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child()), Signal::TERM).map_err(std::io::Error::from)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let mut child = self.child();
        _ = child.kill().and_then(|()| child.wait());
    }
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|cause| Error::Spawn {
        program: command.get_program().display().to_string(),
        cause,
    })
}

/// Runs a command to its end. Gives what it printed, or if it failed, what it printed to standard error.
pub(crate) fn run(command: &mut Command, input: &str) -> Result<String> {
    let mut child = spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )?;
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        // A command that stops reading says why in its own output.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        child.wait_with_output()
    })?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(Error::Failed {
            stderr: text(&output.stderr),
        })
    }
}
