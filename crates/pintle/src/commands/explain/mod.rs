//! `pintle explain`

pub(super) mod text;

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;
use pintle_api::near_miss;
use pintle_engine::trace::Trace;
use pintle_explain::{Documents, Explanation, Input};
use pintle_files::{CompileOptions, Diagnostics, Finder, Policies};
use pintle_policy::{Detail, Entry};
use pintle_value::{Value, json};

use super::context::{self, Context};
use super::flags::{Connection, TextOrJson};
use crate::output::{self, diagnostics};

const EXAMPLES: &str = "Examples:
  pintle explain policy.yaml --resource deployment.yaml
  pintle explain policies/ --resource admission-review.json --rule require-limits
  pintle explain policy.yaml --object deployment/web --namespace shop --output-format json";

/// Show step by step what policies make of a resource, and every violation
///
/// Changes nothing, and masks the values of Secrets. Exits with 1 only if an input has an error.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Files, folders, URLs or Git repositories that hold policies; `-` for standard input
    #[arg(required = true, value_name = "POLICIES")]
    policies: Vec<String>,
    /// Files or folders that hold policy exceptions
    #[arg(short, long, value_delimiter = ',', value_name = "PATH")]
    exception: Vec<String>,
    /// Show only the rules, or the policies, of these names; the others still run
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    rule: Vec<String>,
    /// How to write the explanation
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: TextOrJson,
    /// Show long values in full, and the steps of the elements that passed where others failed
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    context: Context,
    /// Take whatever policies look up from a cluster
    #[arg(short, long, help_heading = "Cluster")]
    cluster: bool,
    #[command(flatten, next_help_heading = "Cluster")]
    connection: Connection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs")]
#[group(skip)]
struct Inputs {
    /// Files, folders or URLs that hold resources or saved AdmissionReviews; `-` for standard input
    #[arg(short, long, value_delimiter = ',', value_name = "PATH", required_unless_present_any = ["object", "json"])]
    resource: Vec<String>,
    /// Objects in a cluster, such as `deployment/web`; implies --cluster
    #[arg(long, value_delimiter = ',', value_name = "KIND/NAME")]
    object: Vec<String>,
    /// The namespace of those objects, and of resources and policies that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// JSON or YAML documents for policies in JSON mode
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    json: Vec<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let paths = [
        &args.policies,
        &args.exception,
        &args.inputs.resource,
        &args.inputs.json,
    ];
    ensure!(
        paths.into_iter().flatten().filter(|path| *path == "-").count() <= 1,
        "only one input can be `-`"
    );
    let finder = Finder::default();
    let mut found = Diagnostics::default();
    let resources = finder.files(&args.inputs.resource, &mut found);
    let mut offline = args
        .context
        .offline(&finder, &resources, Some(&args.inputs.namespace), &mut found);
    let documents = offline.read_policies(&args.policies, &finder, &mut found);
    let exceptions = finder.objects(&args.exception, &mut found);
    let options = CompileOptions {
        detail: Detail::Traced,
        ..CompileOptions::default()
    };
    let policies = Policies::compile_with(&documents, &exceptions, options, &mut found);
    diagnostics::check(&std::mem::take(&mut found))?;
    ensure!(
        !policies.set.policies().is_empty(),
        "there is no policy in {}",
        args.policies.join(", ")
    );
    let shown = shown(policies.set.entries(), &args.rule)?;

    offline.read_only = true;
    let is_live = args.cluster || !args.inputs.object.is_empty();
    let _connection = if is_live {
        Some(context::connect(&args.connection, &mut offline)?)
    } else {
        None
    };
    let mut inputs: Vec<_> = resources
        .iter()
        .flat_map(|source| Input::read(source, &offline, &mut found))
        .collect();
    for source in finder.files(&args.inputs.json, &mut found) {
        inputs.extend(source.values(&mut found).into_iter().map(Input::payload));
    }
    for name in &args.inputs.object {
        inputs.push(Input::stored(name, &args.inputs.namespace, &offline)?);
    }
    diagnostics::check(&found)?;
    ensure!(
        !inputs.is_empty(),
        "there is nothing to explain: the input holds no resource"
    );

    offline.trace = Some(Trace::default());
    let documents = Documents::new(&policies, &exceptions);
    let mut explanations = Vec::new();
    for input in &inputs {
        let run = input.run(&mut offline, &policies.set, args.context.names_user())?;
        explanations.push(Explanation::new(input, &run, &shown, &documents));
    }
    let mut out = BufWriter::new(output::stdout_as(args.output_format.syntax()));
    match args.output_format {
        TextOrJson::Text => text::write(&explanations, args.verbose, &mut out)?,
        TextOrJson::Json => writeln!(
            out,
            "{:#}",
            Value::object([("explanations", json::to_value(&explanations)?)])
        )?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// The rules that `--rule` asks for, in the order in which they run.
pub(super) fn shown<'a>(entries: &'a [Entry], wanted: &[String]) -> anyhow::Result<Vec<&'a Entry>> {
    let names = |entry: &'a Entry| [entry.rule.written_name(), &entry.rule.name, &entry.policy.id.name];
    let known = || entries.iter().flat_map(names);
    if let Some(unknown) = wanted.iter().find(|name| known().all(|known| known != *name)) {
        let hint = near_miss(unknown, known()).map(|name| format!("; did you mean {name:?}?"));
        anyhow::bail!(
            "there is no rule or policy named {unknown:?}{}",
            hint.unwrap_or_default()
        );
    }
    let is_wanted =
        |entry: &&'a Entry| wanted.is_empty() || wanted.iter().any(|it| names(entry).contains(&it.as_str()));
    let mut shown: Vec<_> = entries.iter().filter(is_wanted).collect();
    shown.sort_by_key(|entry| entry.rule.action.phase());
    Ok(shown)
}
