//! The format of Kyverno 1.19 and earlier: an empty config, and a layer of YAML for each policy.

use std::collections::HashSet;

use anyhow::{Context, ensure};
use pintle_image::Layer;
use pintle_value::{Value, yaml};

use crate::Files;

pub(crate) const CONFIG: &str = "application/vnd.cncf.kyverno.config.v1+json";
pub(crate) const POLICY: &str = "application/vnd.cncf.kyverno.policy.layer.v1+yaml";

pub(crate) fn layer(policy: &Value) -> Layer {
    let facts = [
        ("kind", policy.kind()),
        ("name", policy.name()),
        ("apiVersion", policy.api_version()),
    ];
    let annotations = Value::object(facts.map(|(key, value)| (format!("io.kyverno.image.{key}"), value)));
    Layer {
        media_type: POLICY.into(),
        annotations,
        content: yaml::to_string(policy).into(),
    }
}

/// A file for each policy.
pub(crate) fn files(layers: &[Layer]) -> anyhow::Result<Files> {
    let mut policies = Vec::new();
    for layer in layers {
        policies.extend(yaml::parse_all(&String::from_utf8_lossy(&layer.content)).context("a layer is not YAML")?);
    }
    let mut files = Files::default();
    for (policy, name) in policies.iter().zip(file_names(&policies)?) {
        files.insert(&name, yaml::to_string(policy).into())?;
    }
    Ok(files)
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
        Ok(candidates
            .find(|file| taken.insert(file.to_lowercase()))
            .unwrap_or_default())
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
            file_names(
                &names
                    .iter()
                    .map(|name| json!({"metadata": {"name": name}}))
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(named(&["a", "b", "a"]).unwrap(), ["a.yaml", "b.yaml", "a-2.yaml"]);
        assert_eq!(
            named(&["../a"]).unwrap_err().to_string(),
            r#""../a" is not the name of a policy"#
        );
    }
}
