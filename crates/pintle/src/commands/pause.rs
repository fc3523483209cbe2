//! `pintle pause` and `pintle resume`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use pintle_background::pause::{self, Setting};
use pintle_background::{Actor, Controller};
use pintle_cluster::{Client, types};
use pintle_value::{Value, json};

use super::actors::{self, Installation};
use crate::output::{self, printable};

/// Stop background writes and deletions, while admission goes on
///
/// Work is kept, and is done after `pintle resume`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle pause\n  pintle pause copy-registry")]
pub(crate) struct Pause {
    #[command(flatten)]
    target: Target,
}

/// Let background work go on after a pause
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle plan --resume\n  pintle resume\n  pintle resume copy-registry")]
pub(crate) struct Resume {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// Only this policy, as [KIND/][NAMESPACE/]NAME, or one of the controllers ttl, reload and reflect
    policy: Option<String>,
    #[command(flatten)]
    installation: Installation,
}

pub(crate) fn pause(Pause { target }: Pause) -> anyhow::Result<ExitCode> {
    target.run(true)
}

pub(crate) fn resume(Resume { target }: Resume) -> anyhow::Result<ExitCode> {
    target.run(false)
}

impl Target {
    fn run(&self, pauses: bool) -> anyhow::Result<ExitCode> {
        let (runtime, client) = self.installation.connection.open()?;
        runtime.block_on(async {
            let actor = self.actor(&client).await?;
            match &actor {
                Some(Actor::Policy(id)) => annotate(&client, id, pauses).await?,
                Some(Actor::Controller(controller)) => {
                    self.update_config_map(&client, Some(*controller), pauses).await?
                }
                None => self.update_config_map(&client, None, pauses).await?,
            }
            let subject = actor.as_ref().map_or("all background work".into(), Actor::to_string);
            writeln!(
                output::stdout(),
                "{} {}.",
                if pauses { "Paused" } else { "Resumed" },
                printable(&subject)
            )?;
            if !pauses {
                self.print_what_stays_paused(&client, actor.as_ref()).await?;
            }
            Ok(ExitCode::SUCCESS)
        })
    }

    async fn actor(&self, client: &Client) -> anyhow::Result<Option<Actor>> {
        let Some(text) = &self.policy else { return Ok(None) };
        let policies = actors::policies(client).await?;
        let mut named: Vec<_> = actors::all(&policies)
            .filter(|actor| actors::is_named(actor, text))
            .collect();
        if named.len() > 1 {
            let names: Vec<_> = named.iter().map(actors::full_name).collect();
            bail!("{text:?} may mean {}", names.join(" or "));
        }
        named.pop().map(Some).ok_or_else(|| actors::unknown(text))
    }

    async fn update_config_map(
        &self,
        client: &Client,
        controller: Option<Controller>,
        pauses: bool,
    ) -> anyhow::Result<()> {
        let stored = self.installation.settings(client).await?;
        let mut patch = json!({});
        let paused = match (controller, Setting::read(&stored["data"])) {
            (None, _) if pauses => pause::ALL.to_owned(),
            (None, _) => String::new(),
            (Some(_), Setting::All) if pauses => return Ok(()),
            (Some(_), Setting::All) => bail!("all background work is paused: run `pintle resume` without a name"),
            (Some(controller), Setting::Controllers(mut paused)) => {
                // The write is conditional, so that it cannot undo somebody else's pause of another controller.
                patch.set(&["metadata", "resourceVersion"], stored.resource_version());
                paused.retain(|other| *other != controller);
                if pauses {
                    paused.push(controller);
                }
                paused.into_iter().map(Controller::name).collect::<Vec<_>>().join(",")
            }
        };
        patch.set(&["data"], json!({pause::KEY: (!paused.is_empty()).then_some(paused)}));
        if !pauses {
            patch.set(&["data", &pause::resumed_key(controller)], client.now().to_string());
        }
        let written = client
            .merge(&types::config_maps(), stored.namespace(), stored.name(), &patch)
            .await;
        written
            .map(drop)
            .with_context(|| format!("cannot write the ConfigMap {}/{}", stored.namespace(), stored.name()))
    }

    /// The work has been resumed by now, so a read that fails here only leaves the note out.
    async fn print_what_stays_paused(&self, client: &Client, resumed: Option<&Actor>) -> anyhow::Result<()> {
        let mut out = output::stdout();
        if resumed.is_some() {
            let settings = self.installation.settings(client).await.unwrap_or_default();
            if Setting::read(&settings["data"]) == Setting::All {
                writeln!(
                    out,
                    "All background work is still paused: run `pintle resume` without a name."
                )?;
            }
            return Ok(());
        }
        let policies = actors::policies(client).await.unwrap_or_default();
        for policy in policies.iter().filter(|policy| pause::is_annotated(&policy.source)) {
            let name = actors::full_name(&Actor::from(&policy.id));
            writeln!(
                out,
                "{} stays paused by its own annotation: run `pintle resume {name}`.",
                policy.id
            )?;
        }
        Ok(())
    }
}

async fn annotate(client: &Client, id: &pintle_policy::Id, pauses: bool) -> anyhow::Result<()> {
    let annotations: Value = if pauses {
        json!({pause::ANNOTATION: "true"})
    } else {
        json!({pause::ANNOTATION: null, pause::RESUMED_ANNOTATION: client.now().to_string()})
    };
    let patch = json!({"metadata": {"annotations": annotations}});
    let written = client.merge(&id.kind.into(), &id.namespace, &id.name, &patch).await;
    let hint = if pauses {
        " (`pintle pause` without a name works even if the policy cannot be edited)"
    } else {
        ""
    };
    written.map(drop).with_context(|| format!("cannot annotate {id}{hint}"))
}
