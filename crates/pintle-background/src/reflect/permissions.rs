//! The namespaces that a source may be copied to, by Reflector's annotations.

use pintle_policy::matcher::Selector;
use pintle_value::Value;
use pintle_value::regex::Regex;

use super::PREFIX;
use crate::annotated::split_commas;

pub(super) struct Permissions {
    allowed: NamespaceFilter,
    automatic: NamespaceFilter,
}

/// A switch, with the patterns and the selector that narrow it.
struct NamespaceFilter {
    is_on: bool,
    is_narrowed: bool,
    patterns: Vec<Regex>,
    selector: Option<Selector>,
    error: Option<String>,
}

/// An annotation that cannot be parsed gives `Unknown` and not `No`, so that it deletes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    No,
    Unknown,
    Yes,
}

impl Permissions {
    /// `None` for an object that allows no copies at all.
    pub(super) fn read(annotations: &Value) -> Option<Self> {
        let allowed = NamespaceFilter::read(annotations, "reflection-allowed", "reflection-allowed-namespaces");
        if !allowed.is_on && allowed.error.is_none() {
            return None;
        }
        let automatic = NamespaceFilter::read(annotations, "reflection-auto-enabled", "reflection-auto-namespaces");
        Some(Self { allowed, automatic })
    }

    pub(super) fn error(&self) -> Option<&str> {
        self.allowed.error.as_deref().or(self.automatic.error.as_deref())
    }

    pub(super) fn is_automatic(&self) -> bool {
        self.automatic.is_on
    }

    /// Whether an answer may depend on the labels of the namespace.
    pub(super) fn reads_labels(&self) -> bool {
        self.allowed.selector.is_some() || self.automatic.selector.is_some()
    }

    /// Whether an object in the namespace may ask for the data.
    pub(super) fn allows(&self, namespace: &str, labels: &Value) -> Answer {
        self.allowed.matches(namespace, labels)
    }

    /// Whether the namespace gets a copy without asking.
    pub(super) fn pushes_to(&self, namespace: &str, labels: &Value) -> Answer {
        self.allows(namespace, labels)
            .min(self.automatic.matches(namespace, labels))
    }
}

impl NamespaceFilter {
    fn read(annotations: &Value, switch: &str, patterns: &str) -> Self {
        let text = |name: &str| annotations[format!("{PREFIX}{name}").as_str()].text().trim();
        let describe = |name: &str, cause: &dyn std::fmt::Display| Some(format!("{PREFIX}{name}: {cause}"));
        let selector = &format!("{patterns}-selector");
        let mut read = Self {
            is_on: text(switch).eq_ignore_ascii_case("true"),
            is_narrowed: !text(patterns).is_empty() || !text(selector).is_empty(),
            patterns: Vec::new(),
            selector: None,
            error: None,
        };
        if !read.is_on {
            if !text(switch).is_empty() && !text(switch).eq_ignore_ascii_case("false") {
                read.error = describe(switch, &"use \"true\" or \"false\"");
            }
            return read;
        }
        for entry in split_commas(text(patterns)) {
            match Regex::new(entry) {
                Ok(pattern) => read.patterns.push(pattern),
                Err(error) => read.error = describe(patterns, &error),
            }
        }
        if !text(selector).is_empty() {
            match text(selector).parse() {
                Ok(parsed) => read.selector = Some(parsed),
                Err(error) => read.error = describe(selector, &error),
            }
        }
        read
    }

    fn matches(&self, namespace: &str, labels: &Value) -> Answer {
        // As in Reflector, the first match of a pattern must be the whole name.
        let is_named = || {
            self.patterns
                .iter()
                .any(|it| it.search(namespace).matches().next() == Some(namespace))
        };
        let is_selected = || self.selector.as_ref().is_some_and(|selector| selector.matches(labels));
        if self.is_on && (!self.is_narrowed || is_named() || is_selected()) {
            Answer::Yes
        } else if self.error.is_some() {
            Answer::Unknown
        } else {
            Answer::No
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::Answer::{No, Unknown, Yes};
    use super::*;

    /// Whether a source pushes to `team-1`, `team-1-old`, and `shop` with the label `env=live`.
    fn pushes(annotations: &[(&str, &str)]) -> [Answer; 3] {
        let on = [("allowed", "True"), ("auto-enabled", "true")]
            .iter()
            .chain(annotations);
        let mut map = Value::Null;
        on.for_each(|(key, value)| map.set(&[&format!("{PREFIX}reflection-{key}")], *value));
        [
            ("team-1", json!({})),
            ("team-1-old", json!({})),
            ("shop", json!({"env": "live"})),
        ]
        .map(|(name, labels)| Permissions::read(&map).map_or(No, |permissions| permissions.pushes_to(name, &labels)))
    }

    #[test]
    fn a_pattern_or_the_selector_suffices_and_both_lists_must_agree() {
        assert_eq!(pushes(&[("allowed-namespaces", "")]), [Yes; 3]);
        assert_eq!(pushes(&[("allowed", "false")]), [No; 3]);
        assert_eq!(pushes(&[("auto-enabled", "")]), [No; 3]);
        assert_eq!(pushes(&[("allowed-namespaces", "sho, team-\\d+")]), [Yes, No, No]);
        assert_eq!(
            pushes(&[
                ("auto-namespaces", "team-1"),
                ("auto-namespaces-selector", "env in (live)")
            ]),
            [Yes, No, Yes]
        );
        assert_eq!(
            pushes(&[("allowed-namespaces", "team.*"), ("auto-namespaces", "shop,team-1")]),
            [Yes, No, No]
        );
    }

    #[test]
    fn a_typo_neither_grants_nor_withdraws() {
        assert_eq!(pushes(&[("allowed", "ture")]), [Unknown; 3]);
        assert_eq!(pushes(&[("auto-namespaces", "team-(,shop")]), [Unknown, Unknown, Yes]);
        assert_eq!(pushes(&[("allowed-namespaces-selector", "env in (live")]), [Unknown; 3]);
    }
}
