use std::fmt;

use pintle_value::{Gvk, Gvr, Str, Wildcard};

/// A resource or subresource that the API serves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ApiType {
    pub group: Str,
    pub version: Str,
    /// For a subresource, the kind of its parent: `Deployment` and not `Scale`.
    pub kind: Str,
    pub plural: Str,
    /// Empty for the resource itself.
    pub subresource: Str,
    pub namespaced: bool,
}

impl ApiType {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let Gvk { group, version, kind } = Gvk::new(api_version, kind);
        Self {
            group,
            version,
            kind,
            plural: plural.into(),
            subresource: Str::default(),
            namespaced,
        }
    }

    #[must_use]
    pub fn with_subresource(&self, subresource: &str) -> Self {
        Self {
            subresource: subresource.into(),
            ..self.clone()
        }
    }

    pub fn gvk(&self) -> Gvk {
        Gvk {
            group: self.group.clone(),
            version: self.version.clone(),
            kind: self.kind.clone(),
        }
    }

    pub fn gvr(&self) -> Gvr {
        Gvr {
            group: self.group.clone(),
            version: self.version.clone(),
            resource: self.plural.clone(),
        }
    }

    pub fn api_version(&self) -> Str {
        self.gvk().api_version()
    }

    pub fn is_namespace(&self) -> bool {
        self.kind == "Namespace" && self.group.is_empty()
    }
}

impl From<crate::Kind> for ApiType {
    fn from(kind: crate::Kind) -> Self {
        Self::new(kind.api_version(), kind.name, kind.plural, kind.namespaced)
    }
}

impl fmt::Display for ApiType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.gvk())?;
        if self.subresource.is_empty() {
            Ok(())
        } else {
            write!(f, "/{}", self.subresource)
        }
    }
}

/// The two ways in which policies name a type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TypeName {
    Kind(Wildcard),
    Plural(Wildcard),
}

impl TypeName {
    pub fn pattern(&self) -> &Wildcard {
        let (Self::Kind(pattern) | Self::Plural(pattern)) = self;
        pattern
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Any,
    Cluster,
    Namespaced,
}

/// A set of API types.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypePattern {
    pub group: Wildcard,
    pub version: Wildcard,
    pub name: TypeName,
    /// Empty for the resource alone; `*` takes in the resource and all its subresources.
    pub subresource: Wildcard,
    pub scope: Scope,
}

impl TypePattern {
    /// Every resource and subresource.
    pub fn any() -> Self {
        Self::new("*", "*", TypeName::Kind(Wildcard::any()), "*")
    }

    pub fn new(group: &str, version: &str, name: TypeName, subresource: &str) -> Self {
        let [group, version, subresource] = [group, version, subresource].map(Wildcard::new);
        Self {
            group,
            version,
            name,
            subresource,
            scope: Scope::Any,
        }
    }

    /// Reads `[[group/]version/]Kind[/subresource]`, where a dot may also stand before the subresource.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts: Vec<&str> = text.split('/').collect();
        if let Some((kind, subresource)) = parts.last()?.split_once('.') {
            parts.pop();
            parts.extend([kind, subresource]);
        }
        let is_subresource = |part: &str| part.starts_with(|first: char| first.is_ascii_lowercase());
        let (group, version, kind, subresource) = match *parts.as_slice() {
            [kind] => ("*", "*", kind, ""),
            ["*", subresource] if subresource == "*" || is_subresource(subresource) => ("*", "*", "*", subresource),
            [version, kind] if is_version(version) => ("*", version, kind, ""),
            [kind, subresource] => ("*", "*", kind, subresource),
            [version, kind, subresource] if is_version(version) && !is_version(kind) => {
                ("*", version, kind, subresource)
            }
            [group, version, kind] => (group, version, kind, ""),
            [group, version, kind, subresource] => (group, version, kind, subresource),
            _ => return None,
        };
        (!kind.is_empty()).then(|| Self::new(group, version, TypeName::Kind(Wildcard::new(kind)), subresource))
    }

    /// The type that an `apiVersion` and a `Kind[/subresource]` name. An empty `apiVersion` stands for any.
    pub fn kind(api_version: &str, kind: &str) -> Self {
        let (kind, subresource) = kind.split_once(['/', '.']).unwrap_or((kind, ""));
        Self::within(api_version, TypeName::Kind(Wildcard::new(kind)), subresource)
    }

    /// The type that an `apiVersion` and a `plural[/subresource]` name. An empty `apiVersion` stands for any.
    pub fn plural(api_version: &str, resource: &str) -> Self {
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Self::within(api_version, TypeName::Plural(Wildcard::new(plural)), subresource)
    }

    fn within(api_version: &str, name: TypeName, subresource: &str) -> Self {
        match api_version.split_once('/') {
            Some((group, version)) => Self::new(group, version, name, subresource),
            None if matches!(api_version, "" | "*") => Self::new("*", "*", name, subresource),
            None => Self::new("", api_version, name, subresource),
        }
    }

    pub fn matches(&self, api: &ApiType) -> bool {
        let named = match &self.name {
            TypeName::Kind(kind) => kind.matches(&api.kind),
            TypeName::Plural(plural) => plural.matches(&api.plural),
        };
        named
            && self.subresource.matches(&api.subresource)
            && self.group.matches(&api.group)
            && self.version.matches(&api.version)
            && (self.scope == Scope::Any || (self.scope == Scope::Namespaced) == api.namespaced)
    }
}

/// `*`, or a version such as `v1` or `v2beta1`.
fn is_version(part: &str) -> bool {
    part == "*"
        || part
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
}

impl fmt::Display for TypePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.group.as_str(), self.version.as_str()) {
            ("*" | "", "*") => {}
            ("*" | "", version) => write!(f, "{version}/")?,
            (group, version) => write!(f, "{group}/{version}/")?,
        }
        write!(f, "{}", self.name.pattern())?;
        if self.subresource.as_str().is_empty() {
            Ok(())
        } else {
            write!(f, "/{}", self.subresource)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_kind() {
        for (text, parts) in [
            ("Pod", ["*", "*", "Pod", ""]),
            ("*", ["*", "*", "*", ""]),
            ("*/*", ["*", "*", "*", "*"]),
            ("*/status", ["*", "*", "*", "status"]),
            ("*/Pod", ["*", "*", "Pod", ""]),
            ("Pod/*", ["*", "*", "Pod", "*"]),
            ("v1/Pod.eviction", ["*", "v1", "Pod", "eviction"]),
            ("*/Node/status", ["*", "*", "Node", "status"]),
            ("*/v1/Pod", ["*", "v1", "Pod", ""]),
            ("velero.io/*/*", ["velero.io", "*", "*", ""]),
            ("apps/v1/Deployment/scale", ["apps", "v1", "Deployment", "scale"]),
        ] {
            let TypePattern {
                group,
                version,
                name,
                subresource,
                ..
            } = TypePattern::parse(text).unwrap();
            assert_eq!(
                [&group, &version, name.pattern(), &subresource].map(Wildcard::as_str),
                parts,
                "{text}"
            );
        }
        assert_eq!((TypePattern::parse(""), TypePattern::parse("a/b/c/d/e")), (None, None));
    }
}
