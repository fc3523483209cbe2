use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is neither in KUBEBUILDER_ASSETS nor on PATH, and is only downloaded on x86-64 Linux with a home folder"
    )]
    Missing(&'static str),
    #[error(
        "cannot download {url}: {cause:#}; to work offline, put the programs in the folder KUBEBUILDER_ASSETS names"
    )]
    Download { url: String, cause: reqwest::Error },
    #[error("{url} has the SHA-256 {found}, not the pinned {pinned}")]
    Checksum {
        url: String,
        found: String,
        pinned: &'static str,
    },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot run {program}: {cause}")]
    Spawn { program: String, cause: io::Error },
    #[error("{}", stderr.trim_end())]
    Failed { stderr: String },
    #[error("{name} exited. Its log ends:\n{log}")]
    Exited { name: String, log: String },
    #[error("gave up waiting for {0}")]
    Timeout(String),
    #[error("interrupted")]
    Interrupted,
    #[error("{path} answered {code}: {message}")]
    Status { path: String, code: u16, message: String },
    #[error("cannot issue certificates: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] pintle_value::yaml::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A test that fails prints this, so logs keep their lines.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}
