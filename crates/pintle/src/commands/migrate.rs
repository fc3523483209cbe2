//! `pintle migrate`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures::TryStreamExt;
use pintle_cluster::{Client, Query};
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};

use super::flags::Connection;
use crate::output::{self, counted};

/// Rewrite every object of a custom resource in its storage version, so that older versions can be dropped
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle migrate --resource policyexceptions.kyverno.io")]
pub(crate) struct Args {
    /// The names of the CustomResourceDefinitions
    #[arg(long, required = true, value_delimiter = ',', value_name = "NAME")]
    resource: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (runtime, client) = args.connection.open()?;
    for name in &args.resource {
        writeln!(output::stdout(), "migrating resource: {name} ...")?;
        let result = runtime
            .block_on(migrate(&client, name))
            .with_context(|| format!("cannot migrate {name}"))?;
        writeln!(output::stdout(), "{result}")?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn migrate(client: &Client, name: &str) -> anyhow::Result<String> {
    let definitions = ApiType::new(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        false,
    );
    let definition = client
        .get(&definitions, "", name)
        .await?
        .context("the cluster has no such CustomResourceDefinition")?;
    let version = storage_version(&definition);
    if definition["status"]["storedVersions"] == json!([version]) {
        return Ok("stored version is already up to date, nothing to do".into());
    }
    let spec = &definition["spec"];
    let names = &spec["names"];
    let api_version = format!("{}/{version}", spec["group"].text());
    let api = ApiType::new(
        &api_version,
        names["kind"].text(),
        names["plural"].text(),
        spec["scope"] == "Namespaced",
    );
    let mut objects = client.stream(&api, "", &Query::default());
    let mut count = 0;
    while let Some(object) = objects.try_next().await? {
        match client.replace(&api, &object).await {
            // Whoever changed or deleted it meanwhile has done the work.
            Err(error) if !error.is_conflict() && !error.is_not_found() => {
                return Err(error).context(format!("{}/{}", object.namespace(), object.name()));
            }
            _ => count += 1,
        }
    }
    let mut definition = client
        .get(&definitions, "", name)
        .await?
        .context("it was deleted meanwhile")?;
    ensure!(
        storage_version(&definition) == version,
        "its storage version changed meanwhile"
    );
    definition.set(&["status", "storedVersions"], json!([version]));
    client
        .replace(&definitions.with_subresource("status"), &definition)
        .await?;
    Ok(format!("migrated {} to {version}", counted(count, "object", "objects")))
}

fn storage_version(definition: &Value) -> &str {
    let stored = definition["spec"]["versions"]
        .items()
        .iter()
        .find(|version| version["storage"] == Value::Bool(true));
    stored.map_or("", |version| version["name"].text())
}
