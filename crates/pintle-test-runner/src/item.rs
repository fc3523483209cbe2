//! How a test names the things that it has expectations about.

use pintle_api::cli::ResourceSpec;
use pintle_offline::Judgement;
use pintle_value::Value;

use super::case::Subject;

/// What an expectation can be about.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Subject(&'a Subject, &'a Judgement),
    Target(&'a Value),
}

impl<'a> Item<'a> {
    /// Null for a payload.
    pub(super) fn object(self) -> &'a Value {
        match self {
            Self::Subject(Subject::Resource(object), _) | Self::Target(object) => object,
            Self::Subject(Subject::Payload(..), _) => Value::NULL,
        }
    }

    pub(super) fn label(self) -> String {
        match self {
            Self::Subject(Subject::Payload(_, path, _), _) => path.to_string(),
            _ => label(self.object()),
        }
    }

    /// Names alone decide, whatever the expectation's `kind`.
    pub(super) fn is_named(self, wanted: &str) -> bool {
        match (self, self.object()) {
            (Self::Subject(Subject::Payload(_, path, _), _), _) => {
                std::path::Path::new(path).ends_with(wanted.trim_start_matches("./"))
            }
            (_, object) => match wanted.split_once('/') {
                Some((namespace, name)) => object.name() == name && object.namespace() == namespace,
                None => object.name() == wanted,
            },
        }
    }

    pub(super) fn fits(self, spec: &ResourceSpec) -> bool {
        let (object, gvk) = (self.object(), self.object().gvk());
        (&gvk.group, &gvk.version, object.namespace(), object.name())
            == (&spec.group, &spec.version, &*spec.namespace, &*spec.name)
            && (spec.kind.is_empty() || spec.kind == gvk.kind)
    }
}

pub(super) fn label(object: &Value) -> String {
    format!(
        "{}/{}/{}/{}",
        object.api_version(),
        object.kind(),
        object.namespace(),
        object.name()
    )
}
