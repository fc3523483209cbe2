//! `pintle retire`, which the chart runs before it is uninstalled.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use pintle_admission::{Owner, remove_webhooks};
use pintle_cluster::{Client, Query, types};
use pintle_value::json;

use super::flags::Connection;
use crate::output::{self, counted};

const STOP_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Stop Pintle's Deployments and delete its webhook configurations, so that no request waits for it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle retire --namespace kyverno kyverno-admission-controller")]
pub(crate) struct Args {
    /// The Deployments to scale to zero. One that keeps running registers its webhooks again
    deployments: Vec<String>,
    /// Their namespace
    #[arg(short, long, default_value = "kyverno")]
    namespace: String,
    /// Delete the configurations of an installation in shadow mode instead
    #[arg(long)]
    shadow: bool,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (runtime, client) = args.connection.open()?;
    runtime.block_on(retire(&client, &args))?;
    writeln!(output::stdout(), "The webhook configurations are gone.")?;
    Ok(ExitCode::SUCCESS)
}

async fn retire(client: &Client, args: &Args) -> anyhow::Result<()> {
    let namespace = &args.namespace;
    let owner = if args.shadow { Owner::Shadow } else { Owner::Engine };
    let scale_to_zero = json!({"spec": {"replicas": 0}});
    let mut selectors = Vec::new();
    for name in &args.deployments {
        match client
            .merge(&types::deployments(), namespace, name, &scale_to_zero)
            .await
        {
            Err(error) if error.is_not_found() => writeln!(output::stdout(), "There is no {namespace}/{name}.")?,
            scaled => {
                let deployment = scaled.with_context(|| format!("cannot stop {namespace}/{name}"))?;
                selectors.push(Query::running_pods(&deployment["spec"]["selector"]["matchLabels"]).metadata());
            }
        }
    }
    // The webhooks are removed at once, so that requests do not wait for Pods that are stopping. Such a Pod may register
    // them again, so this repeats until no Pod is left.
    let started = Instant::now();
    loop {
        let mut running = 0;
        for selector in &selectors {
            running += client.list(&types::pods(), namespace, selector).await?.len();
        }
        remove_webhooks(client, owner).await?;
        if running == 0 {
            return Ok(());
        }
        ensure!(
            started.elapsed() < STOP_TIMEOUT,
            "{} not stopped",
            counted(running, "Pod has", "Pods have")
        );
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
