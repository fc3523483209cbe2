//! Fetches a repository by running `git`, so that the user's own credentials and proxies apply.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Answers git's question for credentials from the environment, where other users cannot read them.
const CREDENTIAL_HELPER: &str = r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$PINTLE_GIT_USERNAME" "$PINTLE_GIT_PASSWORD"; }; f"#;

#[derive(Clone, Debug, Default)]
pub struct GitOptions {
    /// With a branch or tag, what follows the repository's name in a URL is a path.
    pub branch: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
}

impl GitOptions {
    /// Whether a URL that ends like a file is still a path in a repository.
    pub(crate) fn is_asked_for(&self, url: &str) -> bool {
        self.branch.is_some() || url.contains(".git/")
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("expected a URL such as https://host/owner/repository/branch")]
    Url,
    #[error("cannot run git: {0}")]
    Start(io::Error),
    #[error("cannot clone it: {0}")]
    Clone(String),
}

/// What a URL asks for.
#[derive(Debug, PartialEq)]
struct GitTarget<'a> {
    repository: &'a str,
    branch: Option<&'a str>,
    path: &'a str,
}

impl<'a> GitTarget<'a> {
    /// The repository is everything up to `.git`, or else the host and two more segments. The rest is a path when the
    /// branch is given apart, and otherwise the branch, which may hold slashes.
    fn parse(url: &'a str, branch: Option<&'a str>) -> Option<Self> {
        let url = url.trim_end_matches('/');
        let slashes_before_rest = if url.contains("://") { 4 } else { 1 };
        let end = match url.find(".git/") {
            Some(start) => start + ".git".len(),
            None if url.ends_with(".git") => url.len(),
            None if url.matches('/').count() < slashes_before_rest => return None,
            None => url
                .match_indices('/')
                .nth(slashes_before_rest)
                .map_or(url.len(), |(slash, _)| slash),
        };
        let (repository, rest) = url.split_at(end);
        let rest = rest.trim_start_matches('/');
        Some(match branch {
            Some(_) => Self {
                repository,
                branch,
                path: rest,
            },
            None => Self {
                repository,
                branch: Some(rest).filter(|rest| !rest.is_empty()),
                path: "",
            },
        })
    }
}

/// Clones the newest commit into an empty folder, and gives the place in it that the URL names.
pub(crate) fn clone(url: &str, options: &GitOptions, folder: &Path) -> Result<PathBuf, Error> {
    let target = GitTarget::parse(url, options.branch.as_deref()).ok_or(Error::Url)?;
    let mut git = Command::new("git");
    if let Some(password) = &options.password {
        git.args(["-c", "credential.helper=", "-c", CREDENTIAL_HELPER]);
        git.env("PINTLE_GIT_USERNAME", options.username.as_deref().unwrap_or("git"))
            .env("PINTLE_GIT_PASSWORD", password);
    }
    git.args(["clone", "--quiet", "--depth=1"])
        .args(target.branch.map(|branch| format!("--branch={branch}")));
    git.args(["--", target.repository])
        .arg(folder)
        .env("GIT_TERMINAL_PROMPT", "0")
        .stdin(Stdio::null());
    let output = git.output().map_err(Error::Start)?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let reason = said
            .lines()
            .find_map(|line| line.strip_prefix("fatal: "))
            .unwrap_or(said.trim());
        return Err(Error::Clone(reason.to_owned()));
    }
    Ok(folder.join(target.path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_holds_a_branch_or_a_path() {
        let parse =
            |url, branch| GitTarget::parse(url, branch).map(|target| (target.repository, target.branch, target.path));
        assert_eq!(parse("https://h/o/r", None), Some(("https://h/o/r", None, "")));
        assert_eq!(
            parse("https://h/o/r/release/1.6/", None),
            Some(("https://h/o/r", Some("release/1.6"), ""))
        );
        assert_eq!(
            parse("https://h/o/r/a/b", Some("main")),
            Some(("https://h/o/r", Some("main"), "a/b"))
        );
        assert_eq!(
            parse("https://h/o/sub/r.git/a", Some("main")),
            Some(("https://h/o/sub/r.git", Some("main"), "a"))
        );
        assert_eq!(parse("git@h:o/r/main", None), Some(("git@h:o/r", Some("main"), "")));
        assert_eq!(parse("https://h/o", None), None);
    }
}
