//! What `verifyImages` rules and ImageValidatingPolicies have in common: finding images, and pinning them.

mod verified;

use pintle_policy::signing::Access;
use pintle_value::image::Reference;
use pintle_value::patch::{self, Mode, Operation};
use pintle_value::{Str, Value, format_str};
pub(crate) use verified::{Mark, VerifiedImages, annotate, check_verified, stored_mark};

use crate::Request;
use crate::world::{Error, PolicyAccess};

/// The lists of a Pod's spec that hold images.
pub(crate) const GROUPS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// Pull Secrets become a part of the keys of caches, and a Pod's author chooses them.
const MAX_PULL_SECRETS: usize = 32;
const LONGEST_NAME: usize = 253;

/// Where a built-in kind has the spec of its Pods.
pub(crate) fn pod_spec(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "Pod" => &["spec"],
        "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            &["spec", "template", "spec"]
        }
        "CronJob" => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => return None,
    })
}

/// A policy's access to registries, together with the pull Secrets of the Pod that is being judged.
pub(crate) fn access(declared: &Access, request: &Request) -> Access {
    let mut access = declared.clone();
    let object = request.object();
    let spec = pod_spec(object.kind())
        .and_then(|path| object.at(path))
        .unwrap_or(Value::NULL);
    let names = spec["imagePullSecrets"]
        .items()
        .iter()
        .map(|secret| secret["name"].text());
    let names = names.filter(|name| name.len() <= LONGEST_NAME).take(MAX_PULL_SECRETS);
    if !request.namespace().is_empty() {
        access
            .secrets
            .extend(names.map(|name| format_str!("{}/{name}", request.namespace())));
    }
    access
}

/// The image with its digest. A tag is resolved once in an evaluation, so what is verified is what is pinned.
pub(crate) fn resolve(image: &Reference, access: &Access, policy_access: PolicyAccess<'_>) -> Result<Reference, Error> {
    let digest = image
        .digest
        .clone()
        .map_or_else(|| policy_access.digest(image, access), Ok)?;
    Ok(Reference {
        digest: Some(digest),
        ..image.clone()
    })
}

/// A resolved image as it is written into an object. Its tag stays, for people to read.
pub(crate) fn pinned(image: &Reference) -> Str {
    format_str!("{}@{}", image.with_tag(), image.identifier())
}

/// Replaces the image at a JSON Pointer.
pub(crate) fn replace(object: &mut Value, pointer: &str, image: Str) -> Result<(), patch::Error> {
    *object = patch::apply(
        object,
        &[Operation::Replace {
            path: pointer.into(),
            value: image.into(),
        }],
        Mode::Strict,
    )?;
    Ok(())
}
