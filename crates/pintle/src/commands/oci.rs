//! `pintle oci`

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use pintle_api::classic::CredentialProvider;
use pintle_files::{Diagnostics, Finder, Policies};
use pintle_image::{Environment, Images, Layer, NoSecrets, Options, Session};
use pintle_policy::signing::Access;
use pintle_policy::{Exception, Kind};
use pintle_value::image::{DEFAULT_REGISTRY, Reference};
use pintle_value::{Value, yaml};

use crate::output::{self, diagnostics, printable};

const CONFIG: &str = "application/vnd.cncf.kyverno.config.v1+json";
const POLICY: &str = "application/vnd.cncf.kyverno.policy.layer.v1+yaml";

/// Keep policies in an OCI registry, with Docker's credentials
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check policies and exceptions, and store them as one artifact
    #[command(after_help = "Examples:\n  pintle oci push policies/ -i registry.example/team/policies:v1")]
    Push {
        /// Files or folders that hold policies and exceptions
        #[arg(required = true, value_name = "POLICIES")]
        paths: Vec<String>,
        /// Where to store them
        #[arg(short, long, value_parser = reference)]
        image: Reference,
    },
    /// Write the policies and exceptions of an artifact to a folder, one to a file
    #[command(after_help = "Examples:\n  pintle oci pull policies/ -i registry.example/team/policies:v1")]
    Pull {
        /// The folder, which is made if it is missing
        folder: PathBuf,
        /// The artifact
        #[arg(short, long, value_parser = reference)]
        image: Reference,
    },
}

fn reference(text: &str) -> Result<Reference, pintle_value::image::Error> {
    Reference::parse(text, DEFAULT_REGISTRY)
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let images = Images::new(Options { environment: Environment::of_process(), ..Options::default() });
    let access =
        Access { providers: vec![CredentialProvider::Default, CredentialProvider::Github], ..Access::default() };
    let (session, runtime) =
        (images.session(&access, &NoSecrets), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    match &args.command {
        Command::Push { paths, image } => runtime.block_on(push(session, &read(paths)?, image))?,
        Command::Pull { folder, image } => runtime.block_on(pull(session, folder, image))?,
    }
    writeln!(output::stderr(), "Done.")?;
    Ok(ExitCode::SUCCESS)
}

/// The policies and exceptions in some files, all of which must be valid.
fn read(paths: &[String]) -> anyhow::Result<Vec<Value>> {
    let mut found = Diagnostics::default();
    let documents = Finder::default().objects(paths, &mut found);
    Policies::compile(&documents, &documents, &mut found);
    diagnostics::check(&found)?;
    let is_kept = |value: &Value| {
        value.kind().ends_with("PolicyBinding") || Kind::of(value).is_some() || Exception::compile(value).is_some()
    };
    let kept: Vec<_> = documents.into_iter().map(|document| document.value).filter(is_kept).collect();
    ensure!(!kept.is_empty(), "there is no policy in {}", paths.join(", "));
    Ok(kept)
}

async fn push(session: Session<'_>, policies: &[Value], image: &Reference) -> anyhow::Result<()> {
    let mut layers = Vec::new();
    for policy in policies {
        writeln!(output::stderr(), "Adding policy [{}]", printable(policy.name()))?;
        let facts = [("kind", policy.kind()), ("name", policy.name()), ("apiVersion", policy.api_version())];
        let annotations = Value::object(facts.map(|(key, value)| (format!("io.kyverno.image.{key}"), value)));
        layers.push(Layer { media_type: POLICY.into(), annotations, content: yaml::to_string(policy).into() });
    }
    writeln!(output::stderr(), "Uploading [{image}]...")?;
    let config = Layer { media_type: CONFIG.into(), annotations: Value::Null, content: b"{}".into() };
    session.push(image, &config, &layers).await.with_context(|| format!("cannot push {image}")).map(drop)
}

async fn pull(session: Session<'_>, folder: &Path, image: &Reference) -> anyhow::Result<()> {
    writeln!(output::stderr(), "Downloading policies from an image [{image}]...")?;
    let mut policies = Vec::new();
    for layer in session.pull(image, POLICY).await.with_context(|| format!("cannot pull {image}"))? {
        let documents = yaml::parse_all(&String::from_utf8_lossy(&layer.content));
        policies.extend(documents.with_context(|| format!("a layer of {image} is not YAML"))?);
    }
    ensure!(!policies.is_empty(), "there is no policy in {image}");
    let names = file_names(&policies)?;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for (policy, name) in policies.iter().zip(names) {
        let file = folder.join(name);
        writeln!(output::stderr(), "Saving policy into disk [{}]...", file.display())?;
        std::fs::write(&file, yaml::to_string(policy)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

/// Each policy's name, with a number if an earlier one has the same. A name that would lead elsewhere is refused.
fn file_names(policies: &[Value]) -> anyhow::Result<Vec<String>> {
    let mut taken = HashSet::new();
    let names = policies.iter().map(Value::name).map(|name| {
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|it| it.is_alphanumeric() || "-._".contains(it));
        ensure!(is_plain, "{name:?} is not the name of a policy");
        let mut candidates =
            std::iter::once(format!("{name}.yaml")).chain((2_u64..).map(|number| format!("{name}-{number}.yaml")));
        Ok(candidates.find(|file| taken.insert(file.to_lowercase())).unwrap_or_default())
    });
    names.collect()
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn pulled_files_stay_apart_and_in_their_folder() {
        let named = |names: &[&str]| {
            file_names(&names.iter().map(|name| json!({"metadata": {"name": name}})).collect::<Vec<_>>())
        };
        assert_eq!(named(&["a", "b", "a"]).unwrap(), ["a.yaml", "b.yaml", "a-2.yaml"]);
        assert_eq!(named(&["../a"]).unwrap_err().to_string(), r#""../a" is not the name of a policy"#);
    }
}
