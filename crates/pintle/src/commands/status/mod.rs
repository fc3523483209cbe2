//! `pintle status`

mod overview;
mod releases;
mod text;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use overview::Overview;
use pintle_cluster::Client;
use pintle_value::json;

use super::actors::Installation;
use super::flags::{TextOrJson, duration};
use crate::output;

/// Errors give 1, as in every command.
const NOT_SYNCED: u8 = 2;
const POLL: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "Examples:
  pintle status
  pintle status --namespace shop
  pintle status copy-registry --watch --timeout 5m";

/// Show whether background work is in sync, and the cause for each object that is not
///
/// Reads what Pintle last stored, so it answers while Pintle is down. Exits with 0 if all is in sync, with 2 if
/// something is not or Pintle is down, and with 1 on an error.
///
/// `kubectl wait --for=condition=Synced` works on a ClusterPolicy or a Policy only if the chart's
/// pintle.syncedCondition is true. `pintle status POLICY --watch` always does the same job.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Only this policy, as [KIND/][NAMESPACE/]NAME, or one of the controllers ttl, reload and reflect
    policy: Option<String>,
    /// Only the objects in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show the progress until all is in sync
    #[arg(short, long)]
    watch: bool,
    /// Stop watching after this long, such as 5m
    #[arg(long, value_parser = duration, requires = "watch", value_name = "DURATION")]
    timeout: Option<Duration>,
    /// How to print it
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: TextOrJson,
    #[command(flatten)]
    installation: Installation,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (runtime, client) = args.installation.connection.open()?;
    let overview = runtime.block_on(async {
        let mut overview = if args.watch {
            watch(&client, &args).await?
        } else {
            Overview::read(&client, &args).await?
        };
        releases::drop_deleted(&client, &mut overview.released).await;
        anyhow::Ok(overview)
    })?;
    let mut out = BufWriter::new(output::stdout_as(args.output_format.syntax()));
    match args.output_format {
        TextOrJson::Text => text::print(&overview, args.namespace.as_deref(), &mut out)?,
        TextOrJson::Json => writeln!(out, "{:#}", json::to_value(&overview)?)?,
    }
    out.flush()?;
    Ok(ExitCode::from(if overview.synced { 0 } else { NOT_SYNCED }))
}

/// Draws a bar at a terminal, and else writes a line for each change. Both go to standard error.
async fn watch(client: &Client, args: &Args) -> anyhow::Result<Overview> {
    let style = ProgressStyle::with_template("{bar:30} {msg} ({elapsed})")?;
    let bar = ProgressBar::new(0).with_style(style);
    let began = Instant::now();
    loop {
        let overview = Overview::read(client, args)
            .await
            .inspect_err(|_| bar.finish_and_clear())?;
        if overview.synced || args.timeout.is_some_and(|timeout| began.elapsed() >= timeout) {
            bar.finish_and_clear();
            return Ok(overview);
        }
        let totals = overview.totals();
        let line = text::progress(&overview);
        if !io::stderr().is_terminal() && line != bar.message() {
            writeln!(output::stderr(), "{line}")?;
        }
        bar.set_length(totals.wanted as u64);
        bar.set_position(totals.in_sync as u64);
        bar.set_message(line);
        tokio::time::sleep(POLL).await;
    }
}
