//! A bundle's config: what it is, and an index of what it holds.

use pintle_value::Value;
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT_VERSION: &str = "1.0.0";
pub(crate) const OWN_ANNOTATIONS: &str = "io.kyverno.bundle.";
pub(crate) const OCI_ANNOTATIONS: &str = "org.opencontainers.image.";

/// An empty text is absent. Fields that a later version adds are ignored.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub format_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// A [`Constraint`](crate::Constraint).
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kyverno_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub created: String,
    pub sets: Vec<Set>,
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Source {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub revision: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub struct Set {
    pub name: String,
    /// `policies` or `exceptions`, unless a later version wrote it.
    pub r#type: String,
}

/// One document of one file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub path: String,
    pub document_index: usize,
    pub digest: String,
    pub set: String,
}

impl Resource {
    /// The type of the sets that can hold it, and the name of the one that does by default.
    pub(crate) fn set_type(&self) -> &'static str {
        if self.kind == "PolicyException" {
            "exceptions"
        } else {
            "policies"
        }
    }
}

impl Config {
    /// The manifest's annotations that repeat the config.
    pub(crate) fn annotations(&self) -> impl Iterator<Item = (String, &str)> {
        let own = self
            .own_annotations()
            .map(|(key, text)| (format!("{OWN_ANNOTATIONS}{key}"), text));
        let source = self
            .source
            .iter()
            .flat_map(|source| [("source", &source.url), ("revision", &source.revision)]);
        let standard = [
            ("title", &self.name),
            ("version", &self.version),
            ("description", &self.description),
            ("created", &self.created),
        ];
        let standard = standard
            .into_iter()
            .chain(source)
            .map(|(key, text)| (format!("{OCI_ANNOTATIONS}{key}"), text));
        own.chain(standard)
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key, text.as_str()))
    }

    fn own_annotations(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let keys = ["format-version", "name", "version", "kyverno-version"];
        keys.into_iter()
            .zip([&self.format_version, &self.name, &self.version, &self.kyverno_version])
    }

    /// A message for each of a manifest's annotations that says something else than the config.
    pub fn disagreements(&self, annotations: &Value) -> Vec<String> {
        let disagreement = |(key, own): (&str, &String)| {
            let key = format!("{OWN_ANNOTATIONS}{key}");
            let text = annotations[key.as_str()].as_str()?;
            (text != own).then(|| format!("annotation {key} is {text:?}, but the config, which counts, says {own:?}"))
        };
        self.own_annotations().filter_map(disagreement).collect()
    }
}
