//! Cosign's signatures and attestations: under `.sig` and `.att` tags, as referrers, and as Sigstore bundles.

mod bundle;
mod claims;
mod identity;
mod rekor;
mod root;
mod sct;
mod verifier;

use pintle_value::{Value, json};
pub(crate) use verifier::{Evidence, Verifier};

use crate::error::Causes;
use crate::registry::{self, Manifest, Repository};
use crate::{Error, Result};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const ENVELOPE: &str = "application/vnd.dsse.envelope.v1+json";
/// The predicate type of a bundle that is a signature and says nothing else.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// Where cosign stores a signature or an attestation.
#[derive(Clone, Copy)]
enum Location {
    Tag,
    Referrers,
}

/// The descriptors of the layers that may be signatures (`sig`) or attestations (`att`) of `digest`.
async fn candidates(
    verifier: &Verifier<'_>,
    repository: &Repository<'_>,
    digest: &str,
    location: Location,
    kind: &str,
) -> Result<Vec<Value>> {
    let mut manifests: Vec<_> = match location {
        Location::Tag => {
            let tag = format!("{}{}.{kind}", verifier.signer.tag_prefix, digest.replace(':', "-"));
            repository.manifest_if_any(&tag).await?.into_iter().collect()
        }
        Location::Referrers => {
            let classic = format!("application/vnd.dev.cosign.artifact.{kind}.v1+json");
            let is_wanted = |found: &str| found == classic || found.starts_with(BUNDLE);
            registry::referrers(repository, digest, is_wanted).await?
        }
    };
    manifests.sort_by_key(Manifest::created);
    let layers: Vec<_> = manifests
        .iter()
        .flat_map(|manifest| manifest.layers())
        .cloned()
        .collect();
    registry::check_count(layers.len()).map(|()| layers)
}

/// One good signature is enough.
pub(crate) async fn signature(verifier: &Verifier<'_>, repository: &Repository<'_>, digest: &str) -> Result<()> {
    let mut causes = Causes::default();
    for location in [Location::Tag, Location::Referrers] {
        let mut layers = candidates(verifier, repository, digest, location, "sig").await?;
        // Signatures without a log entry come last, since the log may have to be searched for them.
        layers.sort_by_key(|layer| Evidence::of(&layer["annotations"]).log_entry.is_empty());
        for layer in layers {
            let checked =
                async { verify_signature_layer(verifier, &layer, &repository.blob(&layer).await?, digest).await }.await;
            if causes.record(checked)? == Some(true) {
                return Ok(());
            }
        }
    }
    Err(causes.into_error("no signatures found", "no matching signatures"))
}

/// Every statement of a type that the signer has made about `digest`, the newest last. There is at least one.
pub(crate) async fn statements(
    verifier: &Verifier<'_>,
    repository: &Repository<'_>,
    digest: &str,
    kind: &str,
) -> Result<Vec<Value>> {
    let mut causes = Causes::default();
    let mut found = Vec::new();
    for location in [Location::Tag, Location::Referrers] {
        let layers = match candidates(verifier, repository, digest, location, "att").await {
            // A broken referrers endpoint takes nothing from the statements under the tag.
            Err(Error::Outage(_)) if !found.is_empty() => break,
            layers => layers?,
        };
        for layer in layers {
            // The hint spares fetching a large attestation of another type.
            let hint = layer["annotations"]["predicateType"].text();
            if hint != kind && hint.contains(':') {
                continue;
            }
            let checked = async {
                let content = repository.blob(&layer).await?;
                let statement = verify_statement_layer(verifier, &layer, &content, digest).await?;
                Ok((logged_at(&layer, &content), statement))
            };
            if let Some((time, statement)) = causes.record(checked.await)?
                && statement["predicateType"] == kind
            {
                found.push((time, statement));
            }
        }
    }
    if found.is_empty() {
        return Err(causes.into_error(
            format_args!("attestations not found for predicate type {kind}"),
            "no matching attestations",
        ));
    }
    // Without a time for each, they stay in the order in which they were attached.
    if found.iter().all(|(time, _)| time.is_some()) {
        found.sort_by_key(|(time, _)| *time);
    }
    Ok(found.into_iter().map(|(_, statement)| statement).collect())
}

/// When an attestation says that it entered the transparency log, in seconds. This only orders the signer's own
/// statements, so it needs no proof: whoever could change it could also remove them.
fn logged_at(layer: &Value, content: &[u8]) -> Option<i64> {
    if layer["mediaType"] == ENVELOPE {
        return json::parse(Evidence::of(&layer["annotations"]).log_entry).ok()?["Payload"]["integratedTime"].as_i64();
    }
    json::parse(content).ok()?["verificationMaterial"]["tlogEntries"][0]["integratedTime"]
        .text()
        .parse()
        .ok()
}

/// Checks a signature. Gives `false` if the layer is something else, such as an attestation.
async fn verify_signature_layer(verifier: &Verifier<'_>, layer: &Value, content: &[u8], digest: &str) -> Result<bool> {
    let annotations = &layer["annotations"];
    let expected = &verifier.signer.annotations;
    if layer["mediaType"] == SIMPLE_SIGNING {
        verifier
            .message(
                content,
                annotations["dev.cosignproject.cosign/signature"].text(),
                Evidence::of(annotations),
            )
            .await?;
        let payload = json::parse(content).map_err(Error::invalid("payload"))?;
        return claims::check_payload(&payload, digest, expected).map(|()| true);
    }
    if !layer["mediaType"].text().starts_with(BUNDLE) {
        return Ok(false);
    }
    let statement = bundle::verify(verifier, content, digest).await?;
    if !(verifier.signer.any_bundle || statement.is_null() || statement["predicateType"] == SIGNATURE_PREDICATE) {
        return Ok(false);
    }
    claims::check_subject(&statement, digest, expected).map(|()| true)
}

/// The in-toto statement in a layer; null if it has none.
async fn verify_statement_layer(verifier: &Verifier<'_>, layer: &Value, content: &[u8], digest: &str) -> Result<Value> {
    let statement = match layer["mediaType"].text() {
        ENVELOPE => claims::check_statement(
            verifier.envelope(content, Evidence::of(&layer["annotations"])).await?,
            digest,
        )?,
        other if other.starts_with(BUNDLE) => bundle::verify(verifier, content, digest).await?,
        _ => return Ok(Value::Null),
    };
    claims::check_subject(&statement, digest, &verifier.signer.annotations).map(|()| statement)
}
