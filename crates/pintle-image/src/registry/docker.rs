//! Docker's configuration file and its credential helpers.

use std::path::PathBuf;
use std::process::Stdio;

use pintle_value::{Value, Wildcard, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{DOCKER_HUB, Login};
use crate::{Environment, Error, Result};

pub(super) fn canonical_host(host: &str) -> &str {
    if matches!(host, "" | "docker.io" | "registry-1.docker.io") {
        DOCKER_HUB
    } else {
        host
    }
}

/// The most specific entry of `auths` for a repository. As for the kubelet, a `*` stands within one label of a host.
pub(super) fn stored_login(auths: &Value, host: &str, path: &str) -> Option<Login> {
    let fitting = auths.entries().filter_map(|(key, entry)| {
        let key = key
            .split_once("://")
            .map_or(key.as_str(), |(_, rest)| rest)
            .trim_end_matches('/');
        let (pattern, mut prefix) = key.split_once('/').unwrap_or((key, ""));
        // Such a path is the registry's API, and not a repository.
        if key.ends_with("/v1") || key.ends_with("/v2") {
            prefix = "";
        }
        let patterns = canonical_host(pattern).split('.');
        let labels = host.split('.');
        let fits = patterns.clone().count() == labels.clone().count()
            && patterns
                .zip(labels)
                .all(|(pattern, label)| Wildcard::test(pattern, label))
            && (prefix.is_empty()
                || path
                    .strip_prefix(prefix)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')));
        if !fits {
            return None;
        }
        let specificity = (prefix.len(), !pattern.contains('*'));
        Some((specificity, read_entry(entry)?))
    });
    fitting
        .max_by_key(|(specificity, _)| *specificity)
        .map(|(_, login)| login)
}

fn read_entry(entry: &Value) -> Option<Login> {
    let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let tokens = field("registrytoken")
        .map(Login::Bearer)
        .or_else(|| field("identitytoken").map(Login::Refresh));
    let spelled = || {
        Some(Login::Password {
            user: field("username")?,
            password: field("password")?,
        })
    };
    tokens.or_else(|| Login::decode(&field("auth")?)).or_else(spelled)
}

/// What `docker pull` would use.
pub(super) async fn login(environment: &Environment, host: &str, path: &str) -> Result<Option<Login>> {
    let folder = environment
        .get("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| environment.in_home(".docker"));
    let Some(file) = folder
        .map(|folder| folder.join("config.json"))
        .filter(|file| file.exists())
    else {
        return Ok(None);
    };
    let unreadable = |cause: &dyn std::fmt::Display| Error::Refused(format!("{}: {cause}", file.display()));
    let text = tokio::fs::read(&file).await.map_err(|cause| unreadable(&cause))?;
    let config = json::parse(text).map_err(|cause| unreadable(&cause))?;
    let server = if host == DOCKER_HUB {
        "https://index.docker.io/v1/"
    } else {
        host
    };
    let from_helper = match config["credHelpers"][server]
        .as_str()
        .unwrap_or(config["credsStore"].text())
    {
        "" => None,
        helper => ask_helper(environment, &format!("docker-credential-{helper}"), server).await?,
    };
    Ok(from_helper.or_else(|| stored_login(&config["auths"], host, path)))
}

/// A helper that knows no login fails, and prints no JSON.
async fn ask_helper(environment: &Environment, program: &str, server: &str) -> Result<Option<Login>> {
    let run = async {
        let mut command = Command::new(program);
        command
            .arg("get")
            .envs(&environment.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let mut child = command.spawn()?;
        if let Some(mut input) = child.stdin.take() {
            input.write_all(server.as_bytes()).await?;
        }
        child.wait_with_output().await
    };
    let output = run
        .await
        .map_err(|cause| Error::Refused(format!("{program} could not be run: {cause}")))?;
    let answer = json::parse(&output.stdout).unwrap_or_default();
    Ok(answer["Secret"]
        .as_str()
        .filter(|secret| !secret.is_empty())
        .map(|secret| match answer["Username"].text() {
            "<token>" => Login::Refresh(secret.into()),
            user => Login::Password {
                user: user.into(),
                password: secret.into(),
            },
        }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_login_is_chosen() {
        let keys = [
            "https://index.docker.io/v1/",
            "*.example",
            "a.example",
            "a.example/team",
            "b.example:5000",
        ];
        let auths = Value::object(keys.map(|key| (key, json!({"username": key, "password": "p"}))));
        for (host, path, expected) in [
            (DOCKER_HUB, "library/nginx", Some(keys[0])),
            ("c.example", "app", Some(keys[1])),
            ("a.example", "teams/app", Some(keys[2])),
            ("a.example", "team/app", Some(keys[3])),
            ("b.example:5000", "app", Some(keys[4])),
            ("x.a.example", "app", None),
        ] {
            let expected = expected.map(|user| Login::Password {
                user: user.into(),
                password: "p".into(),
            });
            assert!(stored_login(&auths, host, path) == expected, "{host}/{path}");
        }
    }
}
