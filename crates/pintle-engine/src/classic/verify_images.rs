//! Runs `verifyImages` rules.

use std::sync::Arc;

use pintle_policy::Actions;
use pintle_policy::classic::condition::Conditions;
use pintle_policy::classic::verify_images::{ImageCheck, RequiredSignatures};
use pintle_policy::signing::{Access, Proof, Signer};
use pintle_value::image::Reference;
use pintle_value::{Str, Value, Wildcard, json, patch};

use super::attestors::{self, Unverified};
use super::error::Error;
use super::images::Image;
use super::scope::{Scope, conditions, render};
use super::trace::findings;
use crate::images::{self, Mark};
use crate::world::{SignedArtifact, Verification};
use crate::{Effect, Origin, Reason, Stage, Status, Verdict};

const CUSTOM_PREDICATE: &str = "https://cosign.sigstore.dev/attestation/v1";

/// The object's images that the rule is about. An image that cannot be parsed gives `fail`. With `error`, it would let
/// the object's other images in unchecked under `failurePolicy: Ignore`.
pub(super) fn select(checks: &[ImageCheck], scope: Scope<'_>) -> Result<Vec<Image>, Unverified> {
    if scope.run.cx.request.object().is_null() {
        return Ok(Vec::new());
    }
    scope.run.cx.policy_access.cache().verified_images.open();
    let mut found = super::images::extract(&scope.run.program.extractors, scope.run)?;
    found.retain(|image| checks.iter().any(|check| covers(check, &image.reference)));
    Ok(found)
}

/// An image with both a tag and a digest is also matched by its tag. Otherwise `app:*` would miss every pinned image.
fn covers(check: &ImageCheck, image: &Reference) -> bool {
    names(&check.images, &image.to_string())
        || (image.tag.is_some() && image.digest.is_some() && names(&check.images, &image.with_tag()))
}

/// An image with a digest is never skipped for its tag, since it is the digest that is pulled.
fn skips(check: &ImageCheck, image: &Reference) -> bool {
    !check.skipped.is_empty() && names(&check.skipped, &image.to_string())
}

fn names(patterns: &[Wildcard], image: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(image))
}

/// One verdict for all images: a failure if there is one, and else an error if there is one.
pub(super) fn run(checks: &[ImageCheck], found: &[Image], scope: Scope<'_>) -> Verdict {
    let request = scope.run.cx.request;
    let mut object = request.object().clone();
    let mut verdicts = Vec::new();
    for image in found {
        let mut run = ImageRun {
            scope,
            image,
            reference: image.reference.clone(),
            object: &mut object,
        };
        for (index, check) in checks
            .iter()
            .enumerate()
            .filter(|(_, check)| covers(check, &image.reference))
        {
            let verdict = run.check(check).unwrap_or_else(Unverified::verdict);
            scope
                .tracer()
                .with(|trace| findings::image(trace, scope, index, image, &verdict));
            verdicts.push(verdict);
        }
    }
    let has = |status: &Status| verdicts.iter().any(|verdict| verdict.status == *status);
    let status = [Status::Fail, Status::Error, Status::Pass]
        .into_iter()
        .find(has)
        .unwrap_or(Status::Skip);
    let mut messages: Vec<_> = verdicts
        .iter()
        .filter(|it| it.status == status)
        .map(|it| it.message.as_str())
        .collect();
    messages.dedup();
    let is_pinned = request.may_be_patched() && object != *request.object();
    let reason = verdicts
        .iter()
        .find(|it| it.status == status)
        .and_then(|it| it.reason.clone());
    Verdict {
        reason,
        ..Verdict::new(status, messages.join("; "))
    }
    .with_effect(if is_pinned {
        Effect::Patched(object)
    } else {
        Effect::None
    })
}

/// The run of a rule's checks on one image.
struct ImageRun<'a> {
    scope: Scope<'a>,
    image: &'a Image,
    /// As `object` has it now.
    reference: Reference,
    object: &'a mut Value,
}

impl ImageRun<'_> {
    fn check(&mut self, check: &ImageCheck) -> Result<Verdict, Unverified> {
        let cx = self.scope.run.cx;
        let written = &self.image.reference;
        let record = |image: &Reference, mark| {
            cx.policy_access
                .cache()
                .verified_images
                .record(&cx.entry.policy, image, mark)
        };
        if skips(check, written) {
            record(&self.reference, Mark::Skip);
            let policy = &cx.entry.policy.id.name;
            let rule = &cx.entry.rule.name;
            return Ok(Verdict::skip(
                Reason::NotApplicable,
                format!("skipping image reference image {written}, policy {policy} ruleName {rule}"),
            ));
        }
        let stored_mark = self.is_already_admitted().then(|| images::stored_mark(cx, written));
        let has_verified = stored_mark.is_none()
            && self
                .verify_and_pin(check)
                .inspect_err(|_| record(&self.reference, Mark::Fail))?;
        if let Some(mark) = stored_mark.or(has_verified.then_some(Mark::Pass)) {
            record(&self.reference, mark);
        }
        // A scan does not demand a digest of an image whose signature it has verified.
        let is_final = cx.request.stage != Stage::Mutating && !(cx.request.origin == Origin::Existing && has_verified);
        if is_final && check.verify_digest && self.reference.digest.is_none() {
            return Err(Unverified::Refused(format!("missing digest for {written}")));
        }
        if check.required && stored_mark == Some(Mark::Skip) {
            return Ok(Verdict::skip(
                Reason::Unchanged,
                format!("image {written} is unchanged, and is not verified again"),
            ));
        }
        if is_final
            && check.required
            && !has_verified
            && images::check_verified(cx, self.object, &self.reference).is_err()
        {
            return Err(Unverified::Refused(format!("unverified image {written}")));
        }
        Ok(Verdict::pass(match cx.request.stage {
            Stage::Validating if is_final => Str::new_static("image verified"),
            _ if has_verified => format!("verified image signatures for {written}").into(),
            _ => Str::new_static("image verified"),
        }))
    }

    /// An enforced rule lets an update keep its image. Otherwise, if a signature were lost, nobody could change the object.
    fn is_already_admitted(&self) -> bool {
        let cx = self.scope.run.cx;
        let steps = || self.image.pointer.split('/').skip(1).map(patch::unescape);
        let find = |object: &Value| {
            steps().try_fold(object.clone(), |value, step| match &value {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?).cloned(),
                _ => value.get(&step).cloned(),
            })
        };
        !cx.request.old_object().is_null()
            && cx
                .entry
                .rule
                .action
                .enforcement()
                .is_some_and(|it| it.actions.contains(Actions::DENY))
            && find(cx.request.old_object()) == find(cx.request.object())
    }

    /// Whether there was anything to verify.
    fn verify_and_pin(&mut self, check: &ImageCheck) -> Result<bool, Unverified> {
        let scope = self.scope;
        let written = &self.image.reference;
        let describe = || super::images::describe(self.image);
        let variable = if check.reads_variables() {
            describe()
        } else {
            Value::Null
        };
        let required_signatures = scope.with("image", &variable, |scope| {
            render::prepare(scope, &check.required_signatures, |it| Ok(RequiredSignatures::read(it)))
        });
        let required_signatures = required_signatures
            .map_err(|error| Unverified::Undecided(format!("failed to substitute variables: {error}")))?;
        let required_signatures = (*required_signatures)
            .as_ref()
            .map_err(|cause| Unverified::Undecided(cause.clone()))?;
        let pins = check.mutate_digest && self.reference.digest.is_none() && scope.run.cx.request.may_be_patched();
        if required_signatures.is_empty() && !pins {
            return Ok(false);
        }
        let failed = |unverified: Unverified| {
            unverified.map_message(|cause| format!("failed to verify image {written}: {cause}"))
        };
        let access = images::access(&required_signatures.access, scope.run.cx.request);
        let resolved =
            images::resolve(written, &access, scope.run.cx.policy_access).map_err(|error| failed(error.into()))?;
        scope.with("image", &variable, |scope| {
            let verifier = ImageVerifier {
                scope,
                check,
                image: &resolved,
                access: &access,
            };
            let verify = &mut |signer: &_| {
                verifier
                    .verify(SignedArtifact::Image(resolved.clone()), signer)
                    .map(drop)
            };
            attestors::all(&required_signatures.signatures, &String::new, verify)
                .map_err(|shortfall| failed(shortfall.unverified))?;
            verifier.attestations(required_signatures)
        })?;
        if pins {
            images::replace(self.object, &self.image.pointer, images::pinned(&resolved)).map_err(Error::from)?;
            self.reference = resolved;
        }
        Ok(!required_signatures.is_empty())
    }
}

/// Verifies the signatures and attestations that one check demands of one image.
struct ImageVerifier<'a> {
    scope: Scope<'a>,
    check: &'a ImageCheck,
    image: &'a Reference,
    access: &'a Access,
}

impl ImageVerifier<'_> {
    fn verify(&self, subject: SignedArtifact, signer: &Arc<Signer>) -> Result<Value, Unverified> {
        let signer = Arc::clone(signer);
        let access = self.access.clone();
        let use_cache = self.check.use_cache;
        attestors::signed(self.scope.run.cx.policy_access.verify(Verification {
            subject,
            signer,
            access,
            use_cache,
        }))
    }

    fn attestations(&self, required_signatures: &RequiredSignatures) -> Result<(), Unverified> {
        let mut named = Value::Null;
        for (index, ((kind, quorums), (name, conditions))) in required_signatures
            .attestations
            .iter()
            .zip(&self.check.predicates)
            .enumerate()
        {
            let verify = &mut |signer: &_| {
                let predicates = self.predicates(kind, signer)?;
                predicates
                    .iter()
                    .try_for_each(|predicate| self.check_predicate(predicate, conditions, kind))?;
                named.set(&[name], predicates.into_iter().next());
                Ok(())
            };
            attestors::all(quorums, &|| format!(".attestations[{index}]"), verify).map_err(|shortfall| {
                let counts = format!(
                    "verifiedCount: {}, requiredCount: {}",
                    shortfall.verified, shortfall.needed
                );
                shortfall
                    .unverified
                    .map_message(|cause| format!("image attestations verification failed, {counts}, error: {cause}"))
            })?;
        }
        let Some((conditions, message)) = &self.check.denial else {
            return Ok(());
        };
        self.scope
            .with_members(&named, |scope| match conditions::decide(scope, conditions)? {
                decision if decision.holds => {
                    let message =
                        conditions::explain(scope, &render::text(scope, message).unwrap_or_default(), &decision);
                    Err(Unverified::Refused(format!(
                        "validation in verifyImages failed: {message}"
                    )))
                }
                _ => Ok(()),
            })
    }

    fn predicates(&self, kind: &Str, signer: &Arc<Signer>) -> Result<Vec<Value>, Unverified> {
        if matches!(signer.proof, Proof::Notary { .. }) {
            return Ok(self
                .verify(SignedArtifact::Referrers(self.image.clone(), kind.clone()), signer)?
                .items()
                .to_vec());
        }
        let statements = self.verify(SignedArtifact::Statements(self.image.clone(), kind.clone()), signer)?;
        let predicates = statements.items().iter().map(|statement| {
            let mut predicate = statement["predicate"].clone();
            // Cosign wraps a predicate of no known type in a string.
            if kind == CUSTOM_PREDICATE
                && let Ok(data @ Value::Object(_)) = json::parse(predicate["Data"].text())
            {
                predicate.set(&["Data"], data);
            }
            predicate
        });
        Ok(predicates.collect())
    }

    fn check_predicate(&self, predicate: &Value, conditions: &[Conditions], kind: &str) -> Result<(), Unverified> {
        self.scope.with_members(predicate, |scope| {
            conditions
                .iter()
                .try_for_each(|block| match conditions::decide(scope, block)? {
                    decision if decision.holds => Ok(()),
                    decision => {
                        let image = self.image;
                        let reasons = conditions::explain(scope, "", &decision);
                        Err(Unverified::Refused(format!(
                            "attestation checks failed for {image} and predicate {kind}: {reasons}"
                        )))
                    }
                })
        })
    }
}
