//! `pintle history`

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use pintle_background::Id;
use pintle_background::history::{self, Action, SEVERAL, Verb};
use pintle_cluster::{Client, Query, types};
use pintle_value::{Str, Value, json};

use super::actors::{self, Installation};
use super::flags::{TextOrJson, duration};
use crate::output::style::{BAD, DOUBTFUL, NAME, PLAIN};
use crate::output::{self, indented, printable};

const EXAMPLES: &str = "Examples:
  pintle history deployment/web --namespace shop
  pintle history secret/database --since 12h
  pintle history --policy delete-scratch";

/// Show what Pintle restarted, deleted and wrote, and why
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Only what was done to this object or because of it, as KIND or KIND/NAME
    object: Option<String>,
    /// Only objects in this namespace; by default in all
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only what this policy or controller did
    #[arg(short, long, value_name = "NAME")]
    policy: Option<String>,
    /// Only what is no older than this, such as 12h
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    since: Option<Duration>,
    /// How to print it
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: TextOrJson,
    #[command(flatten)]
    installation: Installation,
}

/// The objects that the user asks about. A field that is `None` matches everything.
struct Selector<'a> {
    kinds: Option<Vec<Str>>,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (runtime, client) = args.installation.connection.open()?;
    let all = runtime.block_on(read(&client, &args.installation))?;
    let selector = runtime.block_on(Selector::new(&client, &args, &all))?;
    let earliest = args.since.and_then(|since| client.now().checked_sub(since).ok());
    let shown: Vec<_> = all
        .iter()
        .filter(|action| selector.concerns(action) && earliest.is_none_or(|earliest| action.time >= earliest))
        .filter(|action| {
            args.policy
                .iter()
                .all(|name| actors::is_named(&action.attribution.actor, name))
        })
        .collect();

    let mut out = BufWriter::new(output::stdout_as(args.output_format.syntax()));
    match (args.output_format, all.first()) {
        (TextOrJson::Json, _) => writeln!(out, "{:#}", json::to_value(&shown)?)?,
        (_, None) => writeln!(out, "Nothing has been recorded yet.")?,
        (_, Some(first)) if shown.is_empty() => {
            writeln!(
                out,
                "No entry matches. The oldest that is kept is from {:.0}.",
                first.time
            )?;
        }
        _ => shown.into_iter().try_for_each(|action| print(&mut out, action))?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// All stored actions, the oldest first.
async fn read(client: &Client, installation: &Installation) -> anyhow::Result<Vec<Action>> {
    let install_namespace = &installation.install_namespace;
    let pages = client
        .list(
            &types::config_maps(),
            install_namespace,
            &Query::labelled(history::LABEL),
        )
        .await;
    let pages = pages.with_context(|| format!("cannot list the ConfigMaps in namespace {install_namespace}"))?;
    if pages.is_empty() {
        // An empty answer must not come from looking in the wrong place.
        installation.settings(client).await?;
    }
    let mut actions: Vec<_> = pages.iter().flat_map(history::entries).collect();
    actions.sort_by_key(|action| action.time);
    Ok(actions)
}

fn print(out: &mut impl Write, action: &Action) -> std::io::Result<()> {
    let style = match action.verb {
        Verb::Deleted => BAD,
        Verb::Restarted | Verb::TookOver | Verb::Repaired => DOUBTFUL,
        _ => PLAIN,
    };
    let verb = action.verb.as_str();
    let subject = action.subject();
    writeln!(
        out,
        "{:.0}  {style}{verb}{style:#} {NAME}{}{NAME:#}",
        action.time,
        printable(&subject)
    )?;
    writeln!(out, "    {}", indented(&action.attribution.to_string()))
}

impl<'a> Selector<'a> {
    async fn new(client: &Client, args: &'a Args, all: &[Action]) -> anyhow::Result<Self> {
        let mut selector = Self {
            kinds: None,
            namespace: args.namespace.as_deref(),
            name: None,
        };
        let Some(object) = &args.object else {
            return Ok(selector);
        };
        let (word, name) = object
            .split_once('/')
            .map_or((object.as_str(), None), |(kind, name)| (kind, Some(name)));
        ensure!(
            name.is_none_or(|name| !name.is_empty() && !name.contains('/')),
            "{object:?} is not KIND or KIND/NAME"
        );
        let word = word.split('.').next().unwrap_or_default();
        let mut kinds = served_kinds(client, word)
            .await
            .context("cannot discover the cluster's kinds")?;
        // Its CRD may have been deleted since.
        kinds.extend(
            all.iter()
                .map(|action| &action.object.kind)
                .find(|kind| kind.eq_ignore_ascii_case(word))
                .cloned(),
        );
        ensure!(
            !kinds.is_empty(),
            "the cluster has no kind {word:?}; name an object as in deployment/web"
        );
        selector.kinds = Some(kinds);
        selector.name = name;
        Ok(selector)
    }

    /// An object that is given by name also matches the actions that it caused.
    fn concerns(&self, action: &Action) -> bool {
        let Action {
            object, attribution, ..
        } = action;
        let mut causes = attribution.trigger.iter().chain(&attribution.source);
        self.matches(object) || (self.name.is_some() && causes.any(|cause| self.matches(cause)))
    }

    fn matches(&self, id: &Id) -> bool {
        let fits = |wanted: Option<&str>, given: &str| given == SEVERAL || wanted.is_none_or(|wanted| wanted == given);
        self.kinds.iter().all(|kinds| kinds.contains(&id.kind))
            && fits(self.namespace, &id.namespace)
            && fits(self.name, &id.name)
    }
}

/// The kinds that kubectl would take this word for.
async fn served_kinds(client: &Client, word: &str) -> Result<Vec<Str>, pintle_cluster::Error> {
    let documents = [client.discover("/api").await?, client.discover("/apis").await?];
    let groups = documents.iter().flat_map(|document| document["items"].items());
    let resources = groups
        .flat_map(|group| group["versions"].items())
        .flat_map(|version| version["resources"].items());
    let is_meant = |resource: &&Value| {
        let names = [
            &resource["resource"],
            &resource["singularResource"],
            &resource["responseKind"]["kind"],
        ];
        names
            .into_iter()
            .chain(resource["shortNames"].items())
            .any(|name| name.text().eq_ignore_ascii_case(word))
    };
    Ok(resources
        .filter(is_meant)
        .map(|resource| resource["responseKind"]["kind"].text().into())
        .collect())
}
