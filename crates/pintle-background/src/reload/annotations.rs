//! Which sources a workload follows, by Reloader's annotations and with its precedence.

use std::collections::BTreeSet;

use pintle_value::regex::Regex;
use pintle_value::{Str, Value};

use super::options::{AUTO, ReloadOptions, SEARCH, SourceKind};
use super::template;
use crate::Id;
use crate::annotated::split_commas;

/// The sources that one workload follows.
#[derive(Default)]
pub(super) struct Followed {
    kinds: Vec<FollowedKind>,
    /// The error of the first pattern that cannot be parsed. The other patterns still count.
    pub(super) error: Option<String>,
}

struct FollowedKind {
    source: &'static SourceKind,
    excluded: Vec<Str>,
    named: Vec<Regex>,
    /// It is empty unless the workload has `auto` or `search`.
    referenced: BTreeSet<Str>,
    for_references: Interest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interest {
    Always,
    /// Only while the source has the `match` annotation.
    IfMatching,
}

impl Followed {
    pub(super) fn of(workload: &Value, options: &ReloadOptions) -> Self {
        let mut followed = Self::default();
        if !template::of(workload)["spec"]["containers"].items().is_empty() {
            for source in options.source_kinds() {
                followed.add(workload, source, options);
            }
        }
        followed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kinds.is_empty() && self.error.is_none()
    }

    /// Whether and when a source in the workload's namespace is followed.
    pub(super) fn interest(&self, source: &Id) -> Option<Interest> {
        let kind = self.kinds.iter().find(|kind| kind.source.kind == source.kind)?;
        if kind.excluded.contains(&source.name) {
            return None;
        }
        if kind.named.iter().any(|pattern| pattern.is_match(&source.name)) {
            return Some(Interest::Always);
        }
        kind.referenced.contains(&source.name).then_some(kind.for_references)
    }

    /// Whether it may follow a source that it does not reference.
    pub(super) fn has_patterns(&self) -> bool {
        self.kinds.iter().any(|kind| !kind.named.is_empty())
    }

    pub(super) fn references(&self, namespace: &str) -> impl Iterator<Item = Id> {
        self.kinds
            .iter()
            .flat_map(move |FollowedKind { source, referenced, .. }| {
                referenced
                    .iter()
                    .map(move |name| Id::new(source.api_version, source.kind, namespace, name))
            })
    }

    fn add(&mut self, workload: &Value, source: &'static SourceKind, options: &ReloadOptions) {
        let own = workload.annotations();
        let template = template::of(workload);
        let has_own = [source.named, source.auto, AUTO, SEARCH]
            .iter()
            .any(|key| options.annotation(own, key).is_some());
        let annotations = if has_own { own } else { template.annotations() };
        let text = |key: &str| options.annotation(annotations, key).unwrap_or_default();

        let mut named = Vec::new();
        for entry in split_commas(text(source.named)) {
            match Regex::new(&format!("^{entry}$")) {
                Ok(pattern) => named.push(pattern),
                Err(error) => {
                    self.error
                        .get_or_insert(format!("{}: {error}", options.key(source.named)));
                }
            }
        }
        let switches = [text(AUTO), text(source.auto)];
        let is_auto = switches.into_iter().any(is_true) || (options.auto_all && switches == ["", ""]);
        let mut referenced = BTreeSet::new();
        if is_auto || text(SEARCH) == "true" {
            referenced.extend(template::references(template, source.kind).into_iter().map(Str::new));
        }
        if !named.is_empty() || !referenced.is_empty() {
            let excluded = split_commas(options.annotation(own, source.excluded).unwrap_or_default())
                .map(Str::new)
                .collect();
            let for_references = if is_auto {
                Interest::Always
            } else {
                Interest::IfMatching
            };
            self.kinds.push(FollowedKind {
                source,
                excluded,
                named,
                referenced,
                for_references,
            });
        }
    }
}

/// As Go's `strconv.ParseBool` reads it.
fn is_true(text: &str) -> bool {
    matches!(text, "1" | "t" | "T" | "true" | "True" | "TRUE")
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    /// What a workload that reads the Secret and the ConfigMap `db` follows. `R` stands for Reloader's domain.
    fn followed_by(own: &[(&str, &str)], on_template: &[(&str, &str)], options: &ReloadOptions) -> String {
        let map = |all: &[(&str, &str)]| {
            Value::object(
                all.iter()
                    .map(|(key, value)| (key.replace('R', "reloader.stakater.com"), *value)),
            )
        };
        let container = json!({"envFrom": [{"secretRef": {"name": "db"}}, {"configMapRef": {"name": "db"}}]});
        let template = json!({"metadata": {"annotations": map(on_template)}, "spec": {"containers": [container]}});
        let followed = Followed::of(
            &json!({"metadata": {"annotations": map(own)}, "spec": {"template": template}}),
            options,
        );
        let sources = [("Secret", "db"), ("ConfigMap", "db"), ("Secret", "db-2")].into_iter();
        let shown = sources.filter_map(|(kind, name)| {
            let interest = followed.interest(&Id::new("v1", kind, "", name))?;
            Some(format!(
                "{kind}/{name}{}",
                if interest == Interest::IfMatching { "?" } else { "" }
            ))
        });
        shown
            .chain(followed.error.as_ref().map(|_| "error".into()))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn exclude_comes_before_name_and_that_before_search_and_auto() {
        let own = |annotations: &[(&str, &str)]| followed_by(annotations, &[], &ReloadOptions::default());
        assert_eq!(own(&[]), "");
        assert_eq!(own(&[("R/auto", "True")]), "Secret/db ConfigMap/db");
        assert_eq!(own(&[("R/auto", "yes")]), "");
        assert_eq!(
            own(&[("R/auto", "false"), ("configmap.R/auto", "true")]),
            "ConfigMap/db"
        );
        assert_eq!(
            own(&[("R/search", "true"), ("secret.R/auto", "true")]),
            "Secret/db ConfigMap/db?"
        );
        assert_eq!(
            own(&[("R/search", "true"), ("secret.R/reload", "db.*")]),
            "Secret/db ConfigMap/db? Secret/db-2"
        );
        assert_eq!(
            own(&[("secret.R/reload", "db.*"), ("secrets.exclude.R/reload", "x, db")]),
            "Secret/db-2"
        );
        assert_eq!(own(&[("secret.R/reload", "d, (, db")]), "Secret/db error");
    }

    #[test]
    fn the_template_counts_only_for_a_kind_that_the_workload_says_nothing_about() {
        let options = ReloadOptions::default();
        let auto = [("R/auto", "true"), ("secrets.exclude.R/reload", "db")];
        assert_eq!(followed_by(&[], &auto, &options), "Secret/db ConfigMap/db");
        assert_eq!(
            followed_by(&[("secret.R/reload", "db-2")], &auto, &options),
            "ConfigMap/db Secret/db-2"
        );
        assert_eq!(followed_by(&[("R/auto", "false")], &auto, &options), "");
    }

    #[test]
    fn the_operator_can_follow_all_ignore_a_kind_and_rename_a_key() {
        let all = ReloadOptions {
            auto_all: true,
            ..ReloadOptions::default()
        };
        assert_eq!(followed_by(&[], &[], &all), "Secret/db ConfigMap/db");
        assert_eq!(followed_by(&[("secret.R/auto", "false")], &[], &all), "ConfigMap/db");
        assert_eq!(
            followed_by(
                &[],
                &[],
                &ReloadOptions {
                    ignored_kinds: vec!["ConfigMap"],
                    ..all
                }
            ),
            "Secret/db"
        );
        let renamed = ReloadOptions {
            renamed: [(AUTO.into(), "corp/auto".into())].into(),
            ..ReloadOptions::default()
        };
        assert_eq!(followed_by(&[("R/auto", "true")], &[], &renamed), "");
        assert_eq!(
            followed_by(&[("corp/auto", "true")], &[], &renamed),
            "Secret/db ConfigMap/db"
        );
    }
}
