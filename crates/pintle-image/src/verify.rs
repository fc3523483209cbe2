//! Answers one [`Verification`], in whichever format its signer uses.

use pintle_engine::world::{SignedArtifact, Verification};
use pintle_policy::signing::{Proof, Signer};
use pintle_value::image::{DEFAULT_REGISTRY, Reference};
use pintle_value::{Value, json};

use crate::cosign::{self, Verifier};
use crate::error::Causes;
use crate::registry::{self, Manifest, Repository};
use crate::{Error, Result, Session, notary, signed_yaml};

/// Gives the documents that were signed, as an array.
pub(crate) async fn run(session: Session<'_>, verification: &Verification) -> Result<Value> {
    let signer = &*verification.signer;
    let documents = match &verification.subject {
        SignedArtifact::Image(image) => signature(session, signer, image, image.identifier())
            .await
            .map(|()| Vec::new())?,
        SignedArtifact::Statements(..) if matches!(signer.proof, Proof::Notary { .. }) => {
            return Err(Error::refused(
                "notary verifier only supports oci 1.1 referrers as attestations",
            ));
        }
        SignedArtifact::Statements(image, kind) => {
            let verifier = Verifier::new(session, signer).await?;
            cosign::statements(
                &verifier,
                &signature_repository(session, signer, image)?,
                image.identifier(),
                kind,
            )
            .await?
        }
        SignedArtifact::Referrers(image, kind) => referrers(session, signer, image, kind).await?,
        SignedArtifact::ManifestImage(image) => {
            signature(session, signer, image, image.identifier()).await?;
            let layers = Repository::new(session, image)
                .layers(image.identifier(), |_| true)
                .await?;
            layers
                .iter()
                .map(|layer| signed_yaml::objects(&layer.content))
                .collect::<Result<Vec<_>>>()?
                .concat()
        }
        SignedArtifact::ManifestAnnotations(annotations) => signed_yaml::verify(session, signer, annotations).await?,
    };
    Ok(documents.into())
}

fn signature_repository<'a>(session: Session<'a>, signer: &Signer, image: &Reference) -> Result<Repository<'a>> {
    if signer.repository.is_empty() {
        return Ok(Repository::new(session, image));
    }
    let named = Reference::parse(&signer.repository, DEFAULT_REGISTRY).map_err(Error::invalid("repository"))?;
    Ok(Repository::new(session, &named))
}

/// Checks the signature of the manifest `digest`, which is the image's own or that of something attached to it.
async fn signature(session: Session<'_>, signer: &Signer, image: &Reference, digest: &str) -> Result<()> {
    let repository = signature_repository(session, signer, image)?;
    match &signer.proof {
        Proof::Notary { roots, timestamp_roots } => {
            notary::signature(
                &notary::Verifier::new(roots, timestamp_roots, &signer.annotations)?,
                &repository,
                digest,
            )
            .await
        }
        _ => cosign::signature(&Verifier::new(session, signer).await?, &repository, digest).await,
    }
}

/// The content of each signed referrer of a type, the newest last.
async fn referrers(session: Session<'_>, signer: &Signer, image: &Reference, kind: &str) -> Result<Vec<Value>> {
    let repository = signature_repository(session, signer, image)?;
    let mut causes = Causes::default();
    let mut documents = Vec::new();
    let mut referrers = registry::referrers(&repository, image.identifier(), |found| found == kind).await?;
    referrers.sort_by_key(Manifest::created);
    for referrer in referrers {
        if causes
            .record(signature(session, signer, image, &referrer.digest).await)?
            .is_some()
        {
            let content = repository
                .blob(referrer.layers().first().unwrap_or(Value::NULL))
                .await?;
            documents.push(json::parse(content).map_err(Error::invalid("attestation"))?);
        }
    }
    if documents.is_empty() {
        return Err(causes.into_error(
            format_args!("attestations not found for predicate type {kind}"),
            "no matching attestations",
        ));
    }
    Ok(documents)
}
