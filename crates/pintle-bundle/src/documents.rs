//! The documents in a bundle's files, and their entries in its index.

use anyhow::{Context, Result, bail, ensure};
use pintle_policy::Kind;
use pintle_value::{Value, yaml};
use sha2::{Digest, Sha256};

use crate::{Files, Resource};

/// Each document with its entry, which names no set yet. A document that a bundle cannot hold is an error.
pub(crate) fn index(files: &Files) -> Result<Vec<(Resource, Value)>> {
    let mut index = Vec::new();
    for (path, content) in files.iter() {
        let text = str::from_utf8(content).with_context(|| format!("{path} is not UTF-8"))?;
        for (position, document) in split(text).context(path.to_owned())?.iter().enumerate() {
            let value = read(document).with_context(|| format!("{path}, document {}", position + 1))?;
            let resource = Resource {
                api_version: value.api_version().into(),
                kind: value.kind().into(),
                namespace: value.namespace().into(),
                name: value.name().into(),
                path: path.into(),
                document_index: position,
                digest: format!("sha256:{}", hex::encode(Sha256::digest(document))),
                set: String::new(),
            };
            index.push((resource, value));
        }
    }
    ensure!(!index.is_empty(), "there is no policy");
    Ok(index)
}

fn read(document: &str) -> Result<Value> {
    let value = yaml::parse(document.trim_start_matches('\u{feff}'))?;
    ensure!(
        !value.is_null(),
        "a bundle cannot hold an empty document that starts with `---`"
    );
    let api_version = value.api_version();
    let kind = value.kind();
    let is_accepted = matches!(api_version, "policies.kyverno.io/v1" | "policies.kyverno.io/v1beta1")
        && (kind == "PolicyException" || Kind::of(&value).is_some());
    ensure!(
        is_accepted,
        "a bundle holds only the kinds of policies.kyverno.io at v1 or v1beta1, not {api_version} {kind}"
    );
    Ok(value)
}

/// Splits a file as Kubernetes' YAML reader does, which the digests depend on. Every line ends in a line feed. A
/// separator ends a document, unless that is still empty, in which case it is a part of it. A document of nothing but
/// comments does not count.
fn split(text: &str) -> Result<Vec<String>> {
    let mut documents = Vec::new();
    let mut current = String::new();
    for line in text.lines() {
        match line.strip_prefix("---").map(str::trim) {
            Some(rest) if !rest.is_empty() && !rest.starts_with('#') => bail!("only a comment may follow `---`"),
            Some(_) if !current.is_empty() => documents.push(std::mem::take(&mut current)),
            _ => current.extend([line, "\n"]),
        }
    }
    documents.push(current);
    documents.retain(|document| {
        document
            .lines()
            .map(str::trim)
            .any(|line| !line.is_empty() && !line.starts_with('#'))
    });
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_as_kubernetes_does() {
        for (text, expected) in [
            ("a: 1\r\n--- # next\r\nb: 2", &["a: 1\n", "b: 2\n"][..]),
            ("---\na: 1\n---\n---\nb: 2\n---\n", &["---\na: 1\n", "---\nb: 2\n"]),
            ("# licence\n\n---\na: |\n  ---\n", &["a: |\n  ---\n"]),
        ] {
            assert_eq!(split(text).unwrap(), expected);
        }
    }
}
