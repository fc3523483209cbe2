//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;

use pintle_value::json;
use tokio::process::Command;

use super::Credentials;
use super::credentials::Role;
use super::credentials::{assume_role, assume_role_with_token, aws_host_credentials, aws_variables};
use crate::cloud::{Cloud, read_file};
use crate::{Error, Result};

/// Settings by profile and by key.
type Profiles = BTreeMap<String, BTreeMap<String, String>>;

/// Ends a circle of `source_profile`s.
const MAX_ROLES: usize = 8;

pub(super) fn aws_profile_name(cloud: Cloud<'_>) -> &str {
    cloud
        .environment
        .get("AWS_PROFILE")
        .or(cloud.environment.get("AWS_DEFAULT_PROFILE"))
        .unwrap_or("default")
}

/// A key in the file of credentials wins. A file that is not there holds no profile.
pub(super) fn aws_profiles(cloud: Cloud<'_>) -> Profiles {
    let mut profiles = Profiles::new();
    for (variable, usual) in [
        ("AWS_CONFIG_FILE", ".aws/config"),
        ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
    ] {
        let path = cloud
            .environment
            .get(variable)
            .map(PathBuf::from)
            .or_else(|| cloud.environment.in_home(usual));
        parse(
            &path
                .and_then(|path| std::fs::read_to_string(path).ok())
                .unwrap_or_default(),
            &mut profiles,
        );
    }
    profiles
}

/// `None` if the profile says nothing of credentials.
pub(super) async fn aws_profile_credentials(cloud: Cloud<'_>, region: &str) -> Result<Option<Credentials>> {
    let profiles = aws_profiles(cloud);
    let name = aws_profile_name(cloud);
    if name == "default" && !profiles.contains_key(name) {
        return Ok(None);
    }
    let found = resolve_profile(cloud, &profiles, name, region, 0).await;
    found.map_err(|error| error.during(format_args!("the AWS profile {name:?}")))
}

async fn resolve_profile(
    cloud: Cloud<'_>,
    profiles: &Profiles,
    name: &str,
    region: &str,
    depth: usize,
) -> Result<Option<Credentials>> {
    let profile = profiles
        .get(name)
        .ok_or_else(|| Error::Refused(format!("there is no profile {name:?}")))?;
    let setting = |key: &str| profile.get(key).map(String::as_str);
    let keys = setting("aws_access_key_id")
        .zip(setting("aws_secret_access_key"))
        .map(|(id, secret)| Credentials {
            id: id.into(),
            secret: secret.into(),
            session: setting("aws_session_token").map(str::to_owned),
        });
    // A profile that is another's source gives its own keys, which is how one can be its own source.
    if keys.is_some() && (depth > 0 || setting("role_arn").is_none()) {
        return Ok(keys);
    }
    let Some(arn) = setting("role_arn") else {
        return match setting("credential_process") {
            Some(command) => run_credential_process(cloud, command).await.map(Some),
            None if setting("sso_account_id").is_some() => Err(Error::refused(
                "single sign-on is not supported: use a profile with \
                 credential_process = aws configure export-credentials --profile NAME",
            )),
            None => Ok(None),
        };
    };
    let role = Role {
        arn,
        session_name: setting("role_session_name"),
        external_id: setting("external_id"),
    };
    if let Some(path) = setting("web_identity_token_file") {
        return assume_role_with_token(cloud, &role, &read_file(path).await?, region)
            .await
            .map(Some);
    }
    let source = match (setting("source_profile"), setting("credential_source")) {
        (Some(_), _) if depth == MAX_ROLES => return Err(Error::refused("its source profiles form a circle")),
        (Some(source), _) => Box::pin(resolve_profile(cloud, profiles, source, region, depth + 1)).await?,
        (None, Some("Environment")) => aws_variables(cloud),
        (None, Some("EcsContainer" | "Ec2InstanceMetadata")) => Some(aws_host_credentials(cloud).await?),
        (None, _) => None,
    };
    let source = source.ok_or_else(|| Error::Refused(format!("there are no credentials to assume {arn} with")))?;
    assume_role(cloud, &role, &source, region).await.map(Some)
}

async fn run_credential_process(cloud: Cloud<'_>, line: &str) -> Result<Credentials> {
    let [shell, flag] = if cfg!(windows) { ["cmd.exe", "/C"] } else { ["sh", "-c"] };
    let mut command = Command::new(shell);
    command
        .args([flag, line])
        .envs(&cloud.environment.0)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = command.output().await.map_err(Error::invalid("credential_process"))?;
    if !output.status.success() {
        return Err(Error::Refused(format!(
            "its credential_process ended with {}",
            output.status
        )));
    }
    // A parser's message could quote the secret.
    Credentials::read(&json::parse(output.stdout).unwrap_or_default(), "SessionToken")
}

fn parse(text: &str, profiles: &mut Profiles) {
    let mut name = "";
    let mut is_nested = false;
    for line in text.lines() {
        let is_indented = line.starts_with([' ', '\t']);
        let line = [" #", " ;", "\t#", "\t;"]
            .iter()
            .fold(line, |line, mark| line.split(mark).next().unwrap_or(line))
            .trim();
        if line.starts_with(['#', ';']) || (is_indented && is_nested) {
            continue;
        }
        if let Some((section, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            name = section.trim().strip_prefix("profile ").unwrap_or(section).trim();
            is_nested = false;
            profiles.entry(name.into()).or_default();
        } else if let Some((key, value)) = line.split_once('=') {
            // A key without a value opens the indented settings of one service.
            is_nested = value.trim().is_empty();
            if !is_nested {
                profiles
                    .entry(name.into())
                    .or_default()
                    .insert(key.trim().to_lowercase(), value.trim().into());
            }
        }
    }
}
