//! How a test names the things that it has expectations about.

use pintle_api::cli::ResourceSpec;
use pintle_offline::ObjectResults;
use pintle_value::Value;

use crate::input::Input;

/// What an expectation can be about.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Input(&'a Input, &'a ObjectResults),
    Target(&'a Value),
}

impl<'a> Item<'a> {
    /// The Kubernetes object, or null for a payload.
    pub(crate) fn object(self) -> &'a Value {
        match self {
            Self::Input(Input::Resource(object), _) | Self::Target(object) => object,
            Self::Input(Input::Payload(..), _) => Value::NULL,
        }
    }

    pub(crate) fn label(self) -> String {
        match self {
            Self::Input(Input::Payload(_, path, _), _) => path.to_string(),
            _ => label(self.object()),
        }
    }

    /// Names alone decide, whatever the expectation's `kind`.
    pub(crate) fn is_named(self, wanted: &str) -> bool {
        if let Self::Input(Input::Payload(_, path, _), _) = self {
            return std::path::Path::new(path).ends_with(wanted.trim_start_matches("./"));
        }
        let object = self.object();
        match wanted.split_once('/') {
            Some((namespace, name)) => object.name() == name && object.namespace() == namespace,
            None => object.name() == wanted,
        }
    }

    pub(crate) fn fits(self, spec: &ResourceSpec) -> bool {
        let object = self.object();
        let gvk = object.gvk();
        gvk.group == spec.group
            && gvk.version == spec.version
            && (spec.kind.is_empty() || gvk.kind == spec.kind)
            && object.namespace() == spec.namespace
            && object.name() == spec.name
    }
}

pub(crate) fn label(object: &Value) -> String {
    format!(
        "{}/{}/{}/{}",
        object.api_version(),
        object.kind(),
        object.namespace(),
        object.name()
    )
}
