//! `pintle serve`: the controllers, wired together in one process.

mod annotations;
mod background;
mod flags;
mod go_flags;
mod images;
mod logs;
mod reporting;
mod roles;
mod settings;
mod telemetry;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use flags::Flags;
use pintle_admission::Shutdown;
use pintle_cluster::{Budget, Client, Cluster, Events, Metrics, Options};
use pintle_rehearsal::Settings;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Above what the look-ups of all roles together can hold, so that a worker can always be replaced.
const MAX_THREADS: usize = 2560;
/// Each thread holds a few MiB of the allocator's pages. Idle threads take work in turn, so with a longer life a trickle
/// of work would keep all the threads of a burst alive.
const IDLE_THREAD_LIFETIME: Duration = Duration::from_secs(1);
/// How long queued events may hold up the end of the process.
const EVENTS_GRACE: Duration = Duration::from_secs(2);

/// Run the controllers in a cluster
///
/// Takes the flags and variables of Kyverno's controllers; `pintle serve --help` lists them.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Flags, with one dash or two
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (flags, inert) = match go_flags::parse(args.flags) {
        Ok(parsed) => parsed,
        Err(usage) => return Ok(usage.print().map(|()| u8::from(usage.use_stderr()))?.into()),
    };
    logs::start(&flags.monitoring);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), roles = ?flags.roles, "starting");
    if !inert.is_empty() {
        tracing::warn!(flags = inert.join(" "), "these flags have no effect");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(MAX_THREADS)
        .thread_keep_alive(IDLE_THREAD_LIFETIME)
        .build()?;
    let served = runtime.block_on(async { tokio::spawn(serve(flags)).await });
    runtime.shutdown_background();
    served?.map(|()| ExitCode::SUCCESS)
}

/// Those of these flags that have no effect, or why `serve` would refuse them.
pub(super) fn inert_flags(flags: Vec<String>) -> Result<Vec<&'static str>, clap::Error> {
    go_flags::parse(flags).map(|(_, inert)| inert)
}

/// The settings of all roles under these flags, or under the defaults if `serve` would refuse the flags.
pub(super) fn settings_of(namespace: &str, flags: Vec<String>) -> anyhow::Result<Settings> {
    let read = |flags: Vec<String>| {
        let all_roles = "--roles=admission,background,reports,cleanup".to_owned();
        let (mut flags, _) = go_flags::parse(flags.into_iter().chain([all_roles]).collect())?;
        (flags.install.namespace, flags.shadow) = (namespace.into(), false);
        let cluster = settings::cluster(&flags, Events::new(1, Metrics::DISABLED).0, Metrics::DISABLED)?;
        let account = settings::user(&flags, &flags.install.service_account_name);
        anyhow::Ok(Settings {
            account,
            cluster,
            admission: settings::admission(&flags),
            background: background::options(&flags),
        })
    };
    read(flags).or_else(|error| {
        let error = crate::output::printable(&format!("{error:#}")).into_owned();
        anstream::eprintln!(
            "warning: going by the default settings, since the controllers' flags are refused: {error}"
        );
        read(Vec::new())
    })
}

pub(super) fn is_lease(name: &str) -> bool {
    <flags::Role as clap::ValueEnum>::value_variants()
        .iter()
        .any(|role| role.lease() == name)
}

async fn serve(flags: Flags) -> anyhow::Result<()> {
    let metrics = if flags.monitoring.disable_metrics {
        Metrics::DISABLED
    } else {
        Metrics::default()
    };
    let client = Client::connect(&settings::connection(&flags, None))
        .await?
        .counted(&metrics);
    let (events, queue) = Events::new(flags.monitoring.max_queued_events, metrics.clone());
    events.omit(&flags.monitoring.omit_events);
    let budget = Budget::of(flags.memory_limit);
    let cluster = Cluster::start(
        client,
        Options {
            budget,
            ..settings::cluster(&flags, events, metrics.clone())?
        },
    );
    cluster.global_context();

    let shutdown = Shutdown::default();
    let finished = CancellationToken::new();
    let events_client = Client::connect(&settings::events_connection(&flags))
        .await?
        .counted(&metrics);
    let events = tokio::spawn(queue.write(events_client, flags.install.pod_name.clone(), finished.clone()));
    let (_telemetry, tracer) = telemetry::start(&flags, &cluster, &shutdown).await?;
    let tasks = roles::start(&flags, &cluster, tracer, &shutdown).await?;
    let stopping = async {
        termination().await?;
        tracing::info!("stopping");
        shutdown.announced.cancel();
        tokio::time::sleep(flags.shutdown_delay).await;
        shutdown.closing.cancel();
        anyhow::Ok(())
    };
    tokio::try_join!(stopping, roles::finish(tasks))?;
    finished.cancel();
    _ = tokio::time::timeout(EVENTS_GRACE, events).await;
    Ok(())
}

async fn termination() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            interrupted = tokio::signal::ctrl_c() => interrupted,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}

/// Without an address, listens on those of both families, or of IPv4 alone where the host has no other.
async fn listen(address: Option<IpAddr>, port: u16) -> anyhow::Result<TcpListener> {
    let addresses = address.map_or_else(
        || vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        |it| vec![it],
    );
    let addresses: Vec<_> = addresses.into_iter().map(|address| (address, port).into()).collect();
    TcpListener::bind(addresses.as_slice())
        .await
        .with_context(|| format!("cannot listen on port {port}"))
}
