//! The flags of `pintle apply`.

use std::path::{Path, PathBuf};

use pintle_value::duration::Duration;

use crate::commands::context::Context;
use crate::commands::flags::{Connection, Git, Logging};

const EXAMPLES: &str = "Examples:
  pintle apply policies/ --resource deployment.yaml
  helm template chart/ | pintle apply policies/ --resource -
  pintle apply policy.yaml --cluster --namespace shop --policy-report";

/// Run policies on resources in files or in a cluster, without changing anything
///
/// Exits with 1 if a rule fails or cannot be evaluated, if an input has an error, or if there is no resource.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Files, folders, URLs, Git repositories or `oci://` artifacts that hold policies; `-` for standard input
    #[arg(required = true, value_name = "POLICIES")]
    pub(super) policies: Vec<String>,
    #[command(flatten)]
    pub(super) inputs: Inputs,
    #[command(flatten)]
    pub(super) context: Context,
    #[command(flatten)]
    pub(super) exceptions: Exceptions,
    #[command(flatten)]
    pub(super) cluster: Cluster,
    #[command(flatten)]
    pub(super) git: Git,
    #[command(flatten)]
    pub(super) output: Output,
    #[command(flatten)]
    pub(super) outcome: Outcome,
    #[command(flatten)]
    logging: Logging,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs")]
pub(super) struct Inputs {
    /// Files, folders or URLs that hold resources; `-` for standard input. With --cluster, names of resources
    #[arg(short, long, visible_alias = "resources", value_delimiter = ',', value_name = "PATH")]
    pub(super) resource: Vec<String>,
    /// JSON or YAML documents for policies in JSON mode
    #[arg(long, value_delimiter = ',', value_name = "PATH", conflicts_with = "resource")]
    pub(super) json: Vec<String>,
    /// Check requests for policies in HTTP mode
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    pub(super) http_payload: Vec<String>,
    /// Check requests for policies in Envoy mode
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    pub(super) envoy_payload: Vec<String>,
}

impl Inputs {
    /// The values of all these flags.
    pub(super) fn all(&self) -> impl Iterator<Item = &String> {
        [&self.resource, &self.json, &self.http_payload, &self.envoy_payload]
            .into_iter()
            .flatten()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Exceptions")]
pub(super) struct Exceptions {
    /// Files or folders that hold policy exceptions
    #[arg(
        short,
        long,
        visible_alias = "exceptions",
        value_delimiter = ',',
        value_name = "PATH"
    )]
    pub(super) exception: Vec<String>,
    /// Also use the exceptions that are among the resources
    #[arg(long, visible_alias = "exceptions-with-resources")]
    pub(super) exceptions_within_resources: bool,
    /// Also use the exceptions that are among the policies
    #[arg(long)]
    pub(super) exceptions_within_policies: bool,
    /// Print an exception for each failure
    #[arg(long)]
    pub(super) generate_exceptions: bool,
    /// How long a generated exception lives; 0 for no end
    #[arg(long, default_value = "720h", value_name = "DURATION")]
    pub(super) generated_exception_ttl: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct Cluster {
    /// Take the resources, and whatever policies look up, from a cluster
    #[arg(id = "cluster", short = 'c', long = "cluster")]
    pub(super) enabled: bool,
    /// The namespace of resources and policies that name none; with --cluster, only the resources in it
    #[arg(short, long)]
    pub(super) namespace: Option<String>,
    /// Only cluster-scoped resources
    #[arg(long)]
    pub(super) cluster_wide_resources: bool,
    #[command(flatten)]
    pub(super) connection: Connection,
    /// How many resources to ask for at a time
    #[arg(long, default_value_t = 100, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) batch_size: u32,
    /// Accepted for compatibility: kinds are listed in turn, and evaluation uses every core
    #[arg(long, default_value_t = 1, value_name = "N")]
    concurrent: u32,
    /// Print how long the run took, on standard error
    #[arg(long)]
    pub(super) show_performance: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    /// Write mutated and generated resources to this `.yaml` file, or else into this folder
    #[arg(id = "output", short = 'o', long = "output", value_name = "PATH")]
    pub(super) path: Option<PathBuf>,
    /// Write them into this folder, whatever its name
    #[arg(long, value_name = "PATH", conflicts_with_all = ["output", "watch"])]
    pub(super) output_dir: Option<PathBuf>,
    /// Write them to this file, whatever its name
    #[arg(long, value_name = "PATH", conflicts_with_all = ["output", "output_dir", "watch"])]
    pub(super) output_file: Option<PathBuf>,
    /// First show how each rule came to its result, as `pintle explain` does
    #[arg(long)]
    pub(super) explain: bool,
    /// Print the results as policy reports
    #[arg(short, long)]
    pub(super) policy_report: bool,
    /// How to write reports and exceptions, or the results themselves for `table`, `sarif` and `github`
    #[arg(long, default_value = "yaml", value_name = "FORMAT")]
    pub(super) output_format: Format,
    /// Print the results as a table
    #[arg(short, long)]
    pub(super) table: bool,
    /// Add messages to the table
    #[arg(long)]
    pub(super) detailed_results: bool,
    /// Print no colour; so does setting NO_COLOR
    #[arg(long)]
    pub(super) remove_color: bool,
    /// Print only resources, for a pipe to kubectl; the results go to standard error
    #[arg(short = 'i', long)]
    pub(super) stdin: bool,
    /// Run again whenever an input file changes
    #[arg(short, long, conflicts_with = "output")]
    pub(super) watch: bool,
}

impl Output {
    /// The folder for mutated and generated resources, if they go into one.
    pub(super) fn folder(&self) -> Option<&PathBuf> {
        self.output_dir
            .as_ref()
            .or(self.path.as_ref().filter(|path| !is_yaml(path)))
    }

    /// The file for mutated and generated resources, if they go into one.
    pub(super) fn file(&self) -> Option<&PathBuf> {
        self.output_file
            .as_ref()
            .or(self.path.as_ref().filter(|path| is_yaml(path)))
    }

    /// Whether those resources are written apart from the results.
    pub(super) fn writes_resources(&self) -> bool {
        self.stdin || self.folder().or(self.file()).is_some()
    }
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "yaml" || extension == "yml")
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Yaml,
    Json,
    Table,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Outcome")]
pub(super) struct Outcome {
    /// Count the failures of rules that only audit as warnings
    #[arg(long)]
    pub(super) audit_warn: bool,
    /// The exit code when there are warnings but no failures or errors
    #[arg(long, default_value_t = 0, value_name = "CODE")]
    pub(super) warn_exit_code: u8,
    /// Also exit with --warn-exit-code when nothing passed
    #[arg(long)]
    pub(super) warn_no_pass: bool,
    /// Exit with 1 if a policy or an exception has a deprecated field or version
    #[arg(long)]
    pub(super) warnings_as_errors: bool,
    /// Accepted for compatibility: a rule's error never stops the run
    #[arg(long)]
    continue_on_fail: bool,
    /// Go on past a resource that cannot be read; the exit code is 1 either way
    #[arg(long, default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL")]
    pub(super) continue_on_error: bool,
}
