//! Flags and forms of value that several commands share.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use pintle_cluster::{Client, client};
use pintle_files::GitOptions;
use pintle_value::{Value, yaml};
use tokio::runtime::Runtime;

use crate::output::{self, Syntax};

#[derive(clap::Args)]
pub(super) struct Connection {
    /// The kubeconfig file; by default $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context; by default its current one
    #[arg(id = "kube_context", long = "context", value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    /// Starts the runtime on which the client must be used.
    pub(super) fn open(&self) -> anyhow::Result<(Runtime, Client)> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let kubeconfig = self.kubeconfig.clone();
        let context = self.context.clone();
        let connection = client::Connection {
            kubeconfig,
            context,
            ..client::Connection::default()
        };
        let client = runtime
            .block_on(Client::connect(&connection))
            .context("cannot connect to the cluster")?;
        Ok((runtime, client.unthrottled()))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Git")]
pub(super) struct Git {
    /// The branch or tag of a repository's URL; what follows the repository's name in the URL is then a path
    #[arg(short = 'b', long, value_name = "BRANCH")]
    git_branch: Option<String>,
    /// The user name for the repository
    #[arg(long)]
    username: Option<String>,
    /// The password or token for the repository
    #[arg(long)]
    password: Option<String>,
}

impl Git {
    pub(super) fn options(&self) -> GitOptions {
        GitOptions {
            branch: self.git_branch.clone(),
            username: self.username.clone(),
            password: self.password.clone(),
        }
    }
}

/// Kyverno's logging flags, which scripts pass. These commands keep no log.
#[derive(clap::Args)]
pub(super) struct Logging {
    #[arg(short, long, hide = true)]
    v: Option<u8>,
    #[arg(long, hide = true, aliases = ["alsologtostderr", "skip_headers"], num_args = 0..=1, require_equals = true)]
    logtostderr: Option<Option<bool>>,
}

/// How to write one report.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Structured {
    Text,
    Json,
    Yaml,
}

impl Structured {
    pub(super) fn write(self, report: &Value, text: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::Text => text(&mut output::stdout()),
            Self::Json => writeln!(output::stdout_as(Syntax::Json), "{report:#}"),
            Self::Yaml => write!(output::stdout(), "{}", yaml::to_string(report)),
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum TextOrJson {
    Text,
    Json,
}

impl TextOrJson {
    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::Text => Syntax::Text,
            Self::Json => Syntax::Json,
        }
    }
}

/// Reads a duration such as `1h30m`.
pub(super) fn duration(text: &str) -> anyhow::Result<Duration> {
    let duration: pintle_value::duration::Duration = text.parse()?;
    duration
        .to_std()
        .ok_or_else(|| anyhow::anyhow!("a duration cannot be negative"))
}

/// Reads `NAME=VALUE`.
pub(super) fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| format!("expected NAME=VALUE, found {text:?}"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
