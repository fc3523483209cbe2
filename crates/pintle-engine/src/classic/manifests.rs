//! Runs `validate.manifests`: the object must be what its attestors have signed.

use std::sync::Arc;

use pintle_policy::classic::manifests::Manifests;
use pintle_policy::signing::{Access, Signer};
use pintle_value::image::Reference;
use pintle_value::{Str, Value, Wildcard};

use super::attestors::{self, Unverified};
use super::manifest_diff::Comparison;
use crate::context::Context;
use crate::world::{self, ApiPath, SignedArtifact, Verification};
use crate::{Verdict, images};

pub(super) fn run(rule: &Manifests, cx: Context<'_>) -> Verdict {
    if cx.request.is_dry_run() {
        return Verdict::pass("allowed because of DryRun request");
    }
    let Err(shortfall) = attestors::all(&rule.signatures, &String::new, &mut |signer| check(rule, signer, cx)) else {
        return Verdict::pass("verified manifest signatures");
    };
    match shortfall.unverified {
        Unverified::Refused(cause) => Verdict::fail(format!(
            "manifest verification failed; verifiedCount {}; requiredCount {}; message {cause}",
            shortfall.verified, shortfall.needed
        )),
        undecided => undecided
            .map_message(|cause| format!("error occurred during manifest verification: {cause}"))
            .verdict(),
    }
}

fn check(rule: &Manifests, signer: &Arc<Signer>, cx: Context<'_>) -> Result<(), Unverified> {
    let object = cx.request.object();
    let annotations = object.annotations();
    if let Some((key, value)) = signer
        .annotations
        .iter()
        .find(|(key, value)| annotations[key.as_str()] != value.as_str())
    {
        return Err(Unverified::Refused(format!(
            "annotations mismatch: {key} is not {value}"
        )));
    }
    let own = annotations
        .entries()
        .filter_map(|(key, value)| Some((key.strip_prefix(&rule.prefix)?, value.text())));
    let own: Vec<(Str, Str)> = own.map(|(key, value)| (key.into(), value.into())).collect();
    let named = own
        .iter()
        .find(|(key, _)| key == "resourceBundleRef")
        .map(|(_, image)| image);
    let access = Access::default();
    let subject = match Some(&signer.repository).filter(|image| !image.is_empty()).or(named) {
        None => SignedArtifact::ManifestAnnotations(own),
        Some(image) => {
            let image = Reference::parse(image, &cx.policy_access.world().options().default_registry);
            let image = image.map_err(|error| Unverified::Refused(error.to_string()))?;
            SignedArtifact::ManifestImage(images::resolve(&image, &access, cx.policy_access)?)
        }
    };
    let signer = Arc::new(Signer {
        annotations: Default::default(),
        repository: Str::default(),
        ..Signer::clone(signer)
    });
    // Annotations would be their own key, at a size that the object's author chooses.
    let use_cache = matches!(subject, SignedArtifact::ManifestImage(_));
    let documents = attestors::signed(cx.policy_access.verify(Verification {
        subject,
        signer,
        access,
        use_cache,
    }))?;

    let comparison = Comparison {
        object,
        ignored: ignored_fields(rule, object),
    };
    let mut candidates: Vec<_> = documents
        .items()
        .iter()
        .filter(|signed| signed.kind() == object.kind())
        .collect();
    candidates.sort_by_key(|signed| signed.name() != object.name());
    let Some(closest) = candidates.first() else {
        return Err(Unverified::Refused(format!(
            "the signed message holds no {}",
            object.kind()
        )));
    };
    if candidates
        .iter()
        .any(|signed| comparison.differences(signed, None).is_empty())
    {
        return Ok(());
    }
    let (filled, aside) = match rule
        .dry_run
        .as_ref()
        .map(|namespace| with_defaults(closest, namespace, cx))
        .transpose()
    {
        Ok(filled) => (filled, String::new()),
        Err(cause) => (None, format!("; the dry run failed: {cause}")),
    };
    let differences = comparison.differences(closest, filled.as_ref());
    if differences.is_empty() {
        return Ok(());
    }
    let found = Value::object([("items", Value::from(differences))]);
    Err(Unverified::Refused(format!(
        "failed to verify signature. diff found; {found}{aside}"
    )))
}

/// The rule's `ignoreFields` for this object, and the annotations that signing adds.
fn ignored_fields(rule: &Manifests, object: &Value) -> Vec<Wildcard> {
    let gvk = object.gvk();
    let fits = |pattern: &str, text: &str| pattern.is_empty() || Wildcard::test(pattern, text);
    let applying = rule.ignored.iter().filter(|ignored| {
        ignored.objects.is_empty()
            || ignored.objects.iter().any(|it| {
                let names = fits(&it.name, object.name()) && fits(&it.namespace, object.namespace());
                names && fits(&it.group, &gvk.group) && fits(&it.version, &gvk.version) && fits(&it.kind, &gvk.kind)
            })
    });
    let signing = ["message", "signature*", "certificate*", "bundle*", "resourceBundleRef"];
    let signing = signing.map(|name| Wildcard::new(format!("metadata.annotations.{}{name}", rule.prefix)));
    applying
        .flat_map(|ignored| &ignored.fields)
        .cloned()
        .map(Wildcard::new)
        .chain(signing)
        .collect()
}

/// What the API server would store for a signed object.
fn with_defaults(signed: &Value, namespace: &str, cx: Context<'_>) -> Result<Value, world::Error> {
    let api = cx.request.api();
    let mut body = signed.clone();
    body.unset(&["metadata", "namespace"]);
    let path = ApiPath::of(api, if api.namespaced { namespace } else { "" }, "")?;
    cx.policy_access.call(&path.with("dryRun", "All"), Some(&body))
}
