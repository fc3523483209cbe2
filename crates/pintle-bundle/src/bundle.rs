//! A bundle, made from an author's files or read back from its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use pintle_value::Value;

use crate::descriptor::{Descriptor, FILE_NAME};
use crate::{Config, Files, Resource, documents};

/// The index always agrees with the files, and they hold only the kinds that a bundle may have.
pub struct Bundle {
    pub files: Files,
    pub config: Config,
    /// The annotations of its OCI manifest.
    pub(crate) annotations: Value,
    documents: Vec<Value>,
}

impl Bundle {
    /// Makes a bundle of a file or a folder. `created` is recorded unless the descriptor gives a time.
    pub fn assemble(root: &Path, created: Option<Timestamp>) -> Result<Self> {
        let mut files = Files::read(root)?;
        let descriptor = files
            .remove(FILE_NAME)
            .map(|content| Descriptor::parse(&content))
            .transpose();
        let descriptor = descriptor.context(FILE_NAME)?.unwrap_or_default();
        let (resources, documents) = documents::index(&files)?.into_iter().unzip();
        let mut config = descriptor.config(resources).context(FILE_NAME)?;
        if let Some(created) = created
            && config.created.is_empty()
        {
            config.created = created.to_string();
        }
        let annotations = Value::object(
            descriptor
                .annotations()
                .chain(config.annotations())
                .collect::<BTreeMap<_, _>>(),
        );
        Ok(Self {
            files,
            config,
            annotations,
            documents,
        })
    }

    /// Makes a bundle of what was pulled from a registry. Fails unless the index describes exactly these files.
    pub(crate) fn verify(files: Files, config: Config, annotations: Value) -> Result<Self> {
        let (found, documents): (BTreeSet<_>, _) = documents::index(&files)?.into_iter().unzip();
        let listed: BTreeSet<_> = config
            .resources
            .iter()
            .map(|it| Resource {
                set: String::new(),
                ..it.clone()
            })
            .collect();
        if let Some(Resource {
            path, document_index, ..
        }) = found.symmetric_difference(&listed).next()
        {
            bail!(
                "the index does not agree with {path}, document {}",
                document_index.saturating_add(1)
            );
        }
        ensure!(
            listed.len() == config.resources.len(),
            "the index lists a document twice"
        );
        if let Some(stray) = config
            .resources
            .iter()
            .find(|it| config.sets.iter().all(|set| set.name != it.set))
        {
            bail!(
                "the index puts {} in the set {:?}, which the config lacks",
                stray.name,
                stray.set
            );
        }
        let bundle = Self {
            files,
            config,
            annotations,
            documents,
        };
        bundle.check_duplicates()?;
        Ok(bundle)
    }

    /// Checks a bundle before it is pushed: it has no duplicates, and its exceptions are for its own policies.
    pub fn check(&self) -> Result<()> {
        self.check_duplicates()?;
        let policies: BTreeSet<_> = self
            .documents
            .iter()
            .map(|policy| (policy.kind(), policy.name()))
            .collect();
        for exception in self
            .documents
            .iter()
            .filter(|document| document.kind() == "PolicyException")
        {
            for reference in exception["spec"]["policyRefs"].items() {
                let kind = reference.kind();
                let name = reference["name"].text();
                let is_included = policies.contains(&(kind, name.rsplit('/').next().unwrap_or_default()));
                ensure!(
                    is_included,
                    "the exception {} names the {kind} {name}, which is not in the bundle",
                    exception.name()
                );
            }
        }
        Ok(())
    }

    fn check_duplicates(&self) -> Result<()> {
        let mut seen = BTreeMap::new();
        for Resource {
            kind,
            namespace,
            name,
            path,
            ..
        } in &self.config.resources
        {
            if let Some(other) = seen.insert((kind, namespace, name), path) {
                bail!("the {kind} {name} is there twice, in {other} and in {path}");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: &str = "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: a}}\n";

    fn files(text: &str) -> Files {
        let mut files = Files::default();
        files.insert("a.yaml", text.into()).unwrap();
        files
    }

    fn config(text: &str) -> Config {
        let resources = documents::index(&files(text))
            .unwrap()
            .into_iter()
            .map(|(resource, _)| resource);
        Descriptor::default().config(resources.collect()).unwrap()
    }

    #[test]
    fn files_must_be_those_of_the_index() {
        let refusal = |text: &str, config| {
            Bundle::verify(files(text), config, Value::Null)
                .err()
                .map(|it| it.to_string())
        };
        assert_eq!(refusal(POLICY, config(POLICY)), None);
        let edited = format!("{POLICY}# edited");
        assert_eq!(
            refusal(&edited, config(POLICY)).unwrap(),
            "the index does not agree with a.yaml, document 1"
        );
        let twice = format!("{POLICY}---\n{POLICY}");
        assert_eq!(
            refusal(&twice, config(POLICY)).unwrap(),
            "the index does not agree with a.yaml, document 2"
        );
        assert_eq!(
            refusal(&twice, config(&twice)).unwrap(),
            "the ValidatingPolicy a is there twice, in a.yaml and in a.yaml"
        );
        assert!(
            refusal(
                POLICY,
                Config {
                    sets: Vec::new(),
                    ..config(POLICY)
                }
            )
            .unwrap()
            .contains("the config lacks")
        );
    }
}
