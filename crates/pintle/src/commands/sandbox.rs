//! `pintle sandbox`.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use pintle_sandbox::{ControlPlane, Interrupt, Program, Replica, Sandbox, demo};
use tokio::signal::unix::{SignalKind, signal};

use crate::output;

/// The status of a process that SIGINT ended.
const INTERRUPTED: u8 = 130;

/// Run Pintle on a real local control plane, without Docker or root
///
/// etcd, kube-apiserver, kube-controller-manager and kubectl are taken from KUBEBUILDER_ASSETS or PATH, or else
/// downloaded once. There is no kubelet, so Pods stay Pending. Everything is removed on exit.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifests to apply, in order
    files: Vec<PathBuf>,
    /// Show restarts and copies, by annotation and by policy, then exit
    #[arg(long, conflicts_with = "command")]
    demo: bool,
    /// A flag for `pintle serve`, such as --serve-flag=--enablePolicyException
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    serve_flag: Vec<String>,
    /// A command to run with KUBECONFIG set, then exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let read = |path: &PathBuf| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
    let manifests = args.files.iter().map(read).collect::<Result<Vec<_>>>()?;
    ControlPlane::prepare()?;

    let interrupt = Interrupt::default();
    let signals = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_io()
        .build()?;
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signal = signals.block_on(async { signal(kind) })?;
        let interrupt = interrupt.clone();
        signals.spawn(async move { signal.recv().await.inspect(|()| interrupt.raise()) });
    }
    match start_and_supervise(&args, &manifests, &interrupt) {
        // Ctrl-C also reaches kubectl, so its failure is not reported.
        Err(_) if interrupt.is_raised() => Ok(ExitCode::from(INTERRUPTED)),
        outcome => outcome,
    }
}

fn start_and_supervise(args: &Args, manifests: &[String], interrupt: &Interrupt) -> Result<ExitCode> {
    let mut progress = output::stderr();
    writeln!(progress, "Starting etcd, kube-apiserver and kube-controller-manager")?;
    let sandbox = Sandbox::install(ControlPlane::start_until(interrupt.clone())?)?;
    writeln!(
        progress,
        "Starting Pintle, with the chart's ServiceAccounts and permissions"
    )?;
    let demo_flags = if args.demo { demo::FLAGS.as_slice() } else { &[] };
    let flags: Vec<_> = demo_flags
        .iter()
        .copied()
        .chain(args.serve_flag.iter().map(String::as_str))
        .collect();
    if flags
        .iter()
        .any(|flag| ["reload", "reflect"].contains(&flag.trim_start_matches('-').trim_end_matches("=true")))
    {
        sandbox.allow_annotations()?;
    }
    let replica = sandbox.replica(env::current_exe()?, &flags)?;
    for (path, manifests) in args.files.iter().zip(manifests) {
        let applied = sandbox
            .load(manifests)
            .with_context(|| format!("cannot apply {}", path.display()))?;
        write!(progress, "{applied}")?;
    }

    let mut out = output::stdout();
    if args.demo {
        demo::annotations(&sandbox, &mut out)?;
        demo::restart(&sandbox, &mut out)?;
        demo::copy_secret(&sandbox, &mut out)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Some((program, arguments)) = args.command.split_first() else {
        writeln!(out, "\nThe sandbox is ready. In another terminal:\n")?;
        writeln!(out, "  export KUBECONFIG='{}'", sandbox.kubeconfig().display())?;
        writeln!(out, "  {} get clusterpolicies", Program::Kubectl.locate()?.display())?;
        writeln!(out, "  tail -f '{}/{}.log'", sandbox.folder().display(), replica.name())?;
        writeln!(out, "\nCtrl-C stops it and removes everything in it.")?;
        return supervise(&sandbox, &replica, None, interrupt);
    };
    let child = sandbox.command(program).args(arguments).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
    let outcome = supervise(&sandbox, &replica, Some(&mut child), interrupt);
    _ = child.kill().and_then(|()| child.wait());
    outcome
}

/// Returns when the user's command ends, a server dies, or we are told to stop.
fn supervise(
    sandbox: &Sandbox,
    replica: &Replica,
    mut command: Option<&mut Child>,
    interrupt: &Interrupt,
) -> Result<ExitCode> {
    while !interrupt.is_raised() {
        if let Some(child) = &mut command
            && let Some(status) = child.try_wait()?
        {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(code
                .and_then(|code| u8::try_from(code).ok())
                .map_or(ExitCode::FAILURE, ExitCode::from));
        }
        sandbox.ensure_running()?;
        replica.ensure_running()?;
        thread::sleep(Duration::from_millis(50));
    }
    Ok(if command.is_some() {
        ExitCode::from(INTERRUPTED)
    } else {
        ExitCode::SUCCESS
    })
}
