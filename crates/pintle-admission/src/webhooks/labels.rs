//! Bounds on the labels of a request's object and Namespace, and the selectors that express them.
//!
//! Each step may allow more than it must, and never less.

use std::collections::{BTreeMap, BTreeSet};

use pintle_api::meta::LabelRequirement;
use pintle_value::Str;

/// The API server goes through a requirement's values one by one for each request.
const MAX_VALUES: usize = 500;

/// Whose label it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Labelled {
    Namespace,
    Object,
}

/// The values that one label may have. `None` stands for the label being absent.
#[derive(Debug)]
pub(super) enum Allowed {
    In(BTreeSet<Option<Str>>),
    NotIn(BTreeSet<Option<Str>>),
}

impl Allowed {
    pub(super) fn one_of<'a>(values: impl IntoIterator<Item = &'a Str>) -> Self {
        Self::In(values.into_iter().cloned().map(Some).collect())
    }

    pub(super) fn present() -> Self {
        Self::NotIn([None].into())
    }

    pub(super) fn complement(self) -> Self {
        match self {
            Self::In(values) => Self::NotIn(values),
            Self::NotIn(values) => Self::In(values),
        }
    }

    fn intersection(self, other: Self) -> Self {
        match (self, other) {
            (Self::In(left), Self::In(right)) => Self::In(&left & &right),
            (Self::In(allowed), Self::NotIn(excluded)) | (Self::NotIn(excluded), Self::In(allowed)) => {
                Self::In(&allowed - &excluded)
            }
            (Self::NotIn(mut left), Self::NotIn(right)) => {
                left.extend(right);
                Self::NotIn(left)
            }
        }
    }

    fn union(self, other: Self) -> Self {
        self.complement().intersection(other.complement()).complement()
    }

    fn allows_absence(&self) -> bool {
        match self {
            Self::In(values) => values.contains(&None),
            Self::NotIn(values) => !values.contains(&None),
        }
    }

    /// Leaves out what a selector cannot say, and what the API server would refuse.
    fn requirements(&self, key: &Str) -> Vec<LabelRequirement> {
        let requirement = |operator: &str, values| LabelRequirement {
            key: key.clone(),
            operator: operator.into(),
            values,
        };
        let (Self::In(listed) | Self::NotIn(listed)) = self;
        let valid = listed.iter().flatten().filter(|value| is_label_value(value));
        let values: Vec<_> = valid.take(MAX_VALUES).cloned().collect();
        let mut requirements = Vec::new();
        match self {
            Self::In(_) if !values.is_empty() && values.len() == listed.len() => {
                return vec![requirement("In", values)];
            }
            Self::In(_) if listed.len() == 1 && self.allows_absence() => {
                requirements.push(requirement("DoesNotExist", Vec::new()));
            }
            Self::NotIn(_) if !values.is_empty() => requirements.push(requirement("NotIn", values)),
            Self::In(_) | Self::NotIn(_) => {}
        }
        if !self.allows_absence() {
            requirements.push(requirement("Exists", Vec::new()));
        }
        requirements
    }
}

/// What holds for the labels of every request in some set.
#[derive(Debug)]
pub(super) enum Bounds {
    /// The set is empty.
    Impossible,
    /// A label that is not listed may have any value.
    Labels(BTreeMap<(Labelled, Str), Allowed>),
}

impl Bounds {
    pub(super) const NONE: Self = Self::Labels(BTreeMap::new());

    pub(super) fn label(labelled: Labelled, key: &str, allowed: Allowed) -> Self {
        Self::Labels([((labelled, key.into()), allowed)].into())
    }

    /// For the requests that are in all of the sets.
    pub(super) fn all(sets: impl IntoIterator<Item = Self>) -> Self {
        let mut all = BTreeMap::new();
        for set in sets {
            let Self::Labels(labels) = set else {
                return Self::Impossible;
            };
            for (label, mut allowed) in labels {
                if let Some(earlier) = all.remove(&label) {
                    allowed = allowed.intersection(earlier);
                }
                all.insert(label, allowed);
            }
        }
        Self::Labels(all)
    }

    /// For the requests that are in any of the sets. It stops reading them once no bound is left.
    pub(super) fn any(sets: impl IntoIterator<Item = Self>) -> Self {
        let mut possible = sets.into_iter().filter_map(|set| match set {
            Self::Impossible => None,
            Self::Labels(labels) => Some(labels),
        });
        let Some(mut common) = possible.next() else {
            return Self::Impossible;
        };
        while !common.is_empty()
            && let Some(mut labels) = possible.next()
        {
            let widen = |(label, allowed): (_, Allowed)| {
                let other = labels.remove(&label)?;
                Some((label, allowed.union(other)))
            };
            common = common.into_iter().filter_map(widen).collect();
        }
        Self::Labels(common)
    }

    /// The `matchExpressions` of a webhook's selector that lets all of the requests through.
    pub(super) fn requirements(&self, wanted: Labelled) -> Vec<LabelRequirement> {
        let Self::Labels(labels) = self else {
            return Vec::new();
        };
        let mut requirements = Vec::new();
        for ((labelled, key), allowed) in labels {
            // No `objectSelector` matches an object without metadata, such as the options of an `exec`. A rule sees it
            // as having no labels.
            let would_miss_objects = *labelled == Labelled::Object && allowed.allows_absence();
            if *labelled == wanted && is_label_key(key) && !would_miss_objects {
                requirements.extend(allowed.requirements(key));
            }
        }
        requirements
    }
}

fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text, |letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

fn is_label_key(text: &str) -> bool {
    let is_dns_label = |part| is_name(part, |letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'));
    let name = match text.split_once('/') {
        Some((prefix, name)) if prefix.len() <= 253 && prefix.split('.').all(is_dns_label) => name,
        _ => text,
    };
    !name.is_empty() && is_label_value(name)
}

fn is_name(text: &str, is_allowed: fn(char) -> bool) -> bool {
    let is_alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(is_allowed)
}
