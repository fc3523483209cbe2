//! `kyverno-bundle.yaml`, in which an author names a bundle and groups its contents.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use pintle_api::Problems;
use pintle_policy::glob::{self, Slashes};
use pintle_value::regex::Regex;
use pintle_value::{Path, Value, yaml};
use serde::Deserialize;

use crate::config::{FORMAT_VERSION, OCI_ANNOTATIONS, OWN_ANNOTATIONS, Set, Source};
use crate::{Config, Constraint, Resource};

pub const FILE_NAME: &str = "kyverno-bundle.yaml";
const SET_TYPES: [&str; 2] = ["policies", "exceptions"];

/// The default is that of a bundle without the file.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Descriptor {
    api_version: String,
    kind: String,
    metadata: Value,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    version: String,
    description: String,
    format_version: String,
    kyverno_version: String,
    source: Option<Source>,
    created: String,
    sets: Vec<DeclaredSet>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeclaredSet {
    name: String,
    r#type: String,
    paths: Vec<String>,
}

impl Descriptor {
    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let document = yaml::parse(str::from_utf8(content)?.trim_start_matches('\u{feff}'))?;
        let mut problems = Problems::default();
        let descriptor: Self = pintle_api::parse_strict(&document, &Path::root(), &mut problems).unwrap_or_default();
        ensure!(!problems.has_errors(), "{}", problems.summary());
        let is_descriptor = descriptor.api_version == "cli.kyverno.io/v1alpha1" && descriptor.kind == "PolicyBundle";
        ensure!(is_descriptor, "expected a PolicyBundle of cli.kyverno.io/v1alpha1");
        ensure!(
            matches!(descriptor.metadata["name"], Value::Null | Value::String(_)),
            "metadata.name: put it in quotes"
        );
        let Spec {
            format_version,
            kyverno_version,
            created,
            ..
        } = &descriptor.spec;
        ensure!(
            ["", FORMAT_VERSION].contains(&format_version.as_str()),
            "spec.formatVersion: only {FORMAT_VERSION} can be written"
        );
        if !kyverno_version.is_empty() {
            Constraint::parse(kyverno_version).context("spec.kyvernoVersion")?;
        }
        if !created.is_empty() {
            created.parse::<jiff::Timestamp>().context("spec.created")?;
        }
        Ok(descriptor)
    }

    /// The author's own annotations, less those under the prefixes that the format keeps for itself.
    pub(crate) fn annotations(&self) -> impl Iterator<Item = (String, &str)> {
        let is_reserved = |key: &str| key.starts_with(OWN_ANNOTATIONS) || key.starts_with(OCI_ANNOTATIONS);
        self.spec
            .annotations
            .iter()
            .filter(move |(key, _)| !is_reserved(key))
            .map(|(key, text)| (key.clone(), text.as_str()))
    }

    /// Puts each resource in the one set that claims it, or else in the default one for its kind.
    pub(crate) fn config(&self, mut resources: Vec<Resource>) -> Result<Config> {
        let mut declared: Vec<(&DeclaredSet, Vec<Regex>)> = Vec::new();
        for set in &self.spec.sets {
            ensure!(
                declared.iter().all(|(other, _)| other.name != set.name),
                "two sets are named {:?}",
                set.name
            );
            declared.push((set, set.globs().with_context(|| format!("the set {:?}", set.name))?));
        }
        let mut unused: Vec<_> = self.spec.sets.iter().map(|set| &set.name).collect();
        for resource in &mut resources {
            let claims = |(set, globs): &&(&DeclaredSet, Vec<Regex>)| {
                set.r#type == resource.set_type() && globs.iter().any(|glob| glob.is_match(&resource.path))
            };
            let claimants: Vec<_> = declared
                .iter()
                .filter(claims)
                .map(|(set, _)| set.name.as_str())
                .collect();
            unused.retain(|name| !claimants.contains(&name.as_str()));
            resource.set = match claimants.as_slice() {
                [] => resource.set_type().to_owned(),
                [only] => (*only).to_owned(),
                all => bail!(
                    "{} in {} is in several sets: {}",
                    resource.name,
                    resource.path,
                    all.join(", ")
                ),
            };
        }
        if let Some(name) = unused.first() {
            bail!("the set {name:?} holds nothing");
        }
        let mut sets: Vec<_> = resources
            .iter()
            .map(|it| Set {
                name: it.set.clone(),
                r#type: it.set_type().into(),
            })
            .collect();
        sets.sort();
        sets.dedup();
        Ok(Config {
            format_version: FORMAT_VERSION.into(),
            name: self.metadata["name"].text().into(),
            version: self.spec.version.clone(),
            description: self.spec.description.clone(),
            kyverno_version: self.spec.kyverno_version.clone(),
            source: self.spec.source.clone(),
            created: self.spec.created.clone(),
            sets,
            resources,
        })
    }
}

impl DeclaredSet {
    fn globs(&self) -> Result<Vec<Regex>> {
        let Self { name, r#type, paths } = self;
        ensure!(!name.is_empty(), "it needs a name");
        ensure!(
            SET_TYPES.contains(&r#type.as_str()),
            "its type must be policies or exceptions"
        );
        ensure!(
            !SET_TYPES.contains(&name.as_str()) || name == r#type,
            "under this name, its type must be {name}"
        );
        let compile = |path: &String| {
            ensure!(!path.ends_with('/'), "{path:?} matches no file; write \"{path}**\"");
            let is_relative = !(path.is_empty() || path.starts_with('/') || path.starts_with("./"));
            ensure!(is_relative, "{path:?} must be relative to the bundle, without `./`");
            glob::compile(path, Slashes::Separate).with_context(|| format!("{path:?}"))
        };
        paths.iter().map(compile).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sets(spec: &str) -> Result<Vec<String>> {
        let text = format!("{{apiVersion: cli.kyverno.io/v1alpha1, kind: PolicyBundle, spec: {spec}}}");
        let resource = |(path, kind): (&str, &str)| Resource {
            path: path.into(),
            kind: kind.into(),
            name: "it".into(),
            ..Resource::default()
        };
        let resources = [
            ("a/x.yaml", "ValidatingPolicy"),
            ("a/x.yaml", "PolicyException"),
            ("a/b/y.yaml", "MutatingPolicy"),
        ];
        let config = Descriptor::parse(text.as_bytes())?.config(resources.map(resource).into())?;
        Ok(config.resources.into_iter().map(|resource| resource.set).collect())
    }

    #[test]
    fn a_set_claims_the_matching_documents_of_its_type() {
        assert_eq!(
            sets("{sets: [{name: a, type: policies, paths: ['a/*']}]}").unwrap(),
            ["a", "exceptions", "policies"]
        );
    }

    #[test]
    fn faults_are_named() {
        for (spec, expected) in [
            ("{version: 1.20}", "spec.version: expected a string"),
            ("{verison: '1'}", "spec.verison"),
            ("{formatVersion: '1.0'}", "only 1.0.0"),
            ("{kyvernoVersion: latest}", "spec.kyvernoVersion"),
            ("{sets: [{name: a, type: policies, paths: [a/]}]}", r#"write "a/**""#),
            ("{sets: [{name: a, type: policies, paths: [b/*]}]}", "holds nothing"),
            (
                "{sets: [{name: a, type: policies, paths: ['**']}, {name: b, type: policies, paths: ['a/*']}]}",
                "several sets: a, b",
            ),
        ] {
            let error = format!("{:#}", sets(spec).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}
