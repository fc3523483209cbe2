//! The Pod that is being checked, and what checks find in it.

use std::fmt;

use pintle_policy::pod_security::{Exclusion, FieldScope};
use pintle_value::{Value, Wildcard};

/// A Pod or a Pod template.
#[derive(Clone, Copy)]
pub(super) struct Pod<'a> {
    pub(super) object: &'a Value,
    /// The minor version of the standards.
    pub(super) minor: u32,
}

/// The Pod's spec or one of its containers: whatever has a `securityContext`.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) value: &'a Value,
    /// For a container, its list and its index.
    pub(super) position: Option<(&'static str, usize)>,
}

/// One field that violates a control.
pub(super) struct Finding<'a> {
    /// The path from the Pod.
    pub(super) field: String,
    pub(super) container: Option<&'a Value>,
    pub(super) cause: Cause,
}

pub(super) enum Cause {
    Required,
    Forbidden,
    /// A value, or a list of values, that is not allowed.
    Value(Value),
}

impl<'a> Pod<'a> {
    pub(super) fn spec(self) -> Part<'a> {
        Part {
            value: &self.object["spec"],
            position: None,
        }
    }

    /// In the order in which Kubernetes reports them.
    pub(super) fn parts(self, scope: FieldScope) -> impl Iterator<Item = Part<'a>> {
        let lists: &'static [&'static str] = if scope == FieldScope::Pod {
            &[]
        } else {
            &["initContainers", "containers", "ephemeralContainers"]
        };
        let containers = lists.iter().flat_map(move |&list| {
            let items = self.spec().value[list].items().iter().enumerate();
            items.map(move |(index, value)| Part {
                value,
                position: Some((list, index)),
            })
        });
        (scope != FieldScope::Containers)
            .then(|| self.spec())
            .into_iter()
            .chain(containers)
    }

    /// Finds each `securityContext` field under `keys` that is set to something that is not allowed.
    pub(super) fn settings(
        self,
        scope: FieldScope,
        keys: &[&str],
        is_allowed: impl Fn(&Value) -> bool,
    ) -> Vec<Finding<'a>> {
        let is_bad = |part: &Part| !part.setting(keys).is_null() && !is_allowed(part.setting(keys));
        self.parts(scope)
            .filter(is_bad)
            .map(|part| part.bad_setting(keys, Cause::Value(part.setting(keys).clone())))
            .collect()
    }

    /// Whether the standards waive the controls that only Linux has.
    pub(super) fn is_windows(self) -> bool {
        self.minor >= 25 && self.spec().value["os"]["name"] == "windows"
    }

    /// Whether the standards waive the controls that a user namespace makes needless.
    pub(super) fn has_user_namespace(self) -> bool {
        self.minor >= 35 && self.spec().value["hostUsers"].as_bool() == Some(false)
    }
}

impl<'a> Part<'a> {
    /// A field of the `securityContext`.
    pub(super) fn setting(self, keys: &[&str]) -> &'a Value {
        self.value["securityContext"].at(keys).unwrap_or(Value::NULL)
    }

    pub(super) fn bad_setting(self, keys: &[&str], cause: Cause) -> Finding<'a> {
        self.finding(format_args!("securityContext.{}", keys.join(".")), cause)
    }

    pub(super) fn finding(self, field: impl fmt::Display, cause: Cause) -> Finding<'a> {
        match self.position {
            Some((list, index)) => Finding {
                field: format!("spec.{list}[{index}].{field}"),
                container: Some(self.value),
                cause,
            },
            None => Finding {
                field: format!("spec.{field}"),
                container: None,
                cause,
            },
        }
    }
}

impl Finding<'_> {
    /// Whether the exclusion's `restrictedField` and `values` match. Its `images` are not looked at here.
    pub(super) fn fits(&self, exclusion: &Exclusion) -> bool {
        let is_named = exclusion.field.is_empty() || exclusion.field == self.field || exclusion.field == self.pattern();
        is_named && (exclusion.values.is_empty() || self.values().all(|value| any_matches(&exclusion.values, &value)))
    }

    /// One for each value that is not allowed, with the name of the container in place of its index.
    pub(super) fn identities(&self) -> Vec<String> {
        let field_path = format!(
            "{} {}",
            self.container.map_or(Value::NULL, |container| &container["name"]),
            self.pattern()
        );
        match self.cause {
            Cause::Required => vec![format!("{field_path} absent")],
            Cause::Forbidden => vec![field_path],
            Cause::Value(_) => self.values().map(|value| format!("{field_path} = {value}")).collect(),
        }
    }

    /// The field, with `*` for each number.
    fn pattern(&self) -> String {
        self.field
            .split(|c: char| c.is_ascii_digit())
            .filter(|piece| !piece.is_empty())
            .collect::<Vec<_>>()
            .join("*")
    }

    fn values(&self) -> impl Iterator<Item = String> {
        let values = match &self.cause {
            Cause::Value(Value::Array(list)) => list,
            Cause::Value(value) => std::slice::from_ref(value),
            Cause::Required | Cause::Forbidden => &[],
        };
        values
            .iter()
            .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    }
}

impl fmt::Display for Finding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = &self.field;
        let values = self.values().collect::<Vec<_>>().join(" ");
        match self.cause {
            Cause::Required => write!(f, "{field}: Required value"),
            Cause::Value(Value::Array(_)) => write!(f, "{field} is forbidden, forbidden values found: [{values}]"),
            Cause::Value(_) if !values.is_empty() => {
                write!(f, "{field} is forbidden, forbidden values found: {values}")
            }
            Cause::Value(_) | Cause::Forbidden => write!(f, "{field}: Forbidden"),
        }
    }
}

pub(super) fn any_matches(patterns: &[Wildcard], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}
