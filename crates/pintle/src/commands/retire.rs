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

const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(500);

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

async fn retire(
    client: &Client,
    Args {
        deployments,
        namespace,
        shadow,
        ..
    }: &Args,
) -> anyhow::Result<()> {
    let mut selectors = Vec::new();
    for name in deployments {
        match client
            .merge(
                &types::deployments(),
                namespace,
                name,
                &json!({"spec": {"replicas": 0}}),
            )
            .await
        {
            Err(error) if error.is_not_found() => writeln!(output::stdout(), "There is no {namespace}/{name}.")?,
            scaled => {
                let deployment = scaled.with_context(|| format!("cannot stop {namespace}/{name}"))?;
                selectors.push(Query::running_pods(&deployment["spec"]["selector"]["matchLabels"]).metadata());
            }
        }
    }
    // Requests must not wait for Pods that are stopping, and such a Pod may register the webhooks once more.
    let started = Instant::now();
    loop {
        let mut running = 0;
        for selector in &selectors {
            running += client.list(&types::pods(), namespace, selector).await?.len();
        }
        remove_webhooks(client, if *shadow { Owner::Shadow } else { Owner::Engine }).await?;
        if running == 0 {
            return Ok(());
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "{} not stopped",
            counted(running, "Pod has", "Pods have")
        );
        tokio::time::sleep(PAUSE).await;
    }
}
