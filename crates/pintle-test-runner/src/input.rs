//! The resources and payloads that a test runs its policies on.

use std::collections::HashSet;

use pintle_api::cli::Test;
use pintle_files::{Diagnostics, Finder, Source};
use pintle_offline::{Inputs, OfflineCluster};
use pintle_policy::matcher::Payload;
use pintle_value::{Path, Str, Value};

pub(crate) enum Input {
    Resource(Value),
    /// A document that is not a Kubernetes object, with the path by which the test names it.
    Payload(Payload, Str, Value),
}

impl Input {
    pub(crate) fn resource(&self) -> Option<&Value> {
        match self {
            Self::Resource(object) => Some(object),
            Self::Payload(..) => None,
        }
    }
}

/// Reads a test's inputs, and lets policies look its resources up in `offline`.
pub(crate) fn read(test: &Test, finder: &Finder, offline: &mut OfflineCluster, found: &mut Diagnostics) -> Vec<Input> {
    let files = finder.files(&test.resources, found);
    let mut inputs = resources(&files, offline, found);
    offline.inputs = Inputs::new(files);
    let payloads = [
        (Payload::Json, test.json_payload.as_slice()),
        (Payload::Json, test.json_payloads.as_slice()),
        (Payload::Http, test.http_payloads.as_slice()),
        (Payload::Envoy, test.envoy_payloads.as_slice()),
    ];
    for (form, paths) in payloads {
        for path in paths {
            for file in finder.files(&[path], found) {
                let documents = file.values(found).into_iter();
                inputs.extend(documents.map(|document| Input::Payload(form, path.clone(), document.value)));
            }
        }
    }
    inputs
}

/// If two resources have the same kind, namespace and name, only the first is tested.
fn resources(files: &[Source], offline: &OfflineCluster, found: &mut Diagnostics) -> Vec<Input> {
    let manifests: Vec<_> = files.iter().flat_map(|file| file.objects(found)).collect();
    let mut inputs = Vec::new();
    let mut identities = HashSet::new();
    for manifest in manifests {
        found.extend(offline.types.check_spelling(&manifest));
        let object = offline.types.with_default_namespace(manifest.value);
        let identity = [&object.gvk().group, object.kind(), object.namespace(), object.name()].map(Str::new);
        if identities.insert(identity) {
            inputs.push(Input::Resource(object));
        } else {
            let name = Path::root().key("metadata").key("name");
            let warning = manifest.origin.error(&name, "this resource repeats an earlier one");
            found.push(warning.into_warning().hint(Some("only the first is tested")));
        }
    }
    inputs
}
