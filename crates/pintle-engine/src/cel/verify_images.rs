//! Runs an ImageValidatingPolicy: pins the images that it matches, and then validates them.

use std::cell::RefCell;
use std::sync::Arc;

use pintle_cel::{Activation, Program as Expression};
use pintle_policy::cel::{Attestation, Filter, Images};
use pintle_policy::signing::{Access, Signer};
use pintle_value::image::Reference;
use pintle_value::{Str, Value, format_str};

use super::host::Host;
use super::scope::Scope;
use super::validate;
use crate::images::{self, Mark};
use crate::world::{Error, Finding, SignedArtifact, Verification};
use crate::{Effect, Reason, Stage, Status, Verdict};

/// What the verification functions share in one run of a policy.
pub(super) struct Session {
    policy: Arc<Images>,
    access: Access,
    /// The value of `images`.
    images: RefCell<Value>,
    /// One for each attestor. One that could not be computed is an error only where it is used.
    signers: RefCell<Vec<Result<Arc<Signer>, String>>>,
    /// By image and attestation.
    payloads: RefCell<Value>,
}

pub(super) fn run<'a>(policy: &'a Arc<Images>, scope: &Scope<'a>) -> Verdict {
    let host = scope.host;
    let request = host.cx.request;
    if request.object().is_null() {
        return scope.wording().passed();
    }
    let session = host.images.get_or_init(|| Session {
        policy: Arc::clone(policy),
        access: images::access(&policy.access, request),
        images: RefCell::default(),
        signers: RefCell::default(),
        payloads: RefCell::default(),
    });
    let mut object = request.object().clone();
    let verdict = session
        .verify(policy, scope, &mut object)
        .unwrap_or_else(|error| scope.wording().not_evaluated(error).because(Reason::Verification));
    let is_pinned = request.may_be_patched() && object != *request.object();
    verdict.with_effect(if is_pinned {
        Effect::Patched(object)
    } else {
        Effect::None
    })
}

fn failed(cause: impl ToString) -> Error {
    Error::Failed(cause.to_string())
}

/// A malformed name counts as an image that the registry does not have, so that it gives `fail` and not `error`.
fn parse(image: &str, host: &Host<'_>) -> Result<Reference, Error> {
    let registry = &host.cx.policy_access.world().options().default_registry;
    Reference::parse(image, registry).map_err(|error| Error::NotFound(error.to_string()))
}

impl Session {
    fn verify<'a>(&self, policy: &'a Images, scope: &Scope<'a>, object: &mut Value) -> Result<Verdict, Error> {
        let host = scope.host;
        let cx = host.cx;
        let (mut groups, unresolved) = self.pod_images(host, object)?;
        if cx.request.stage == Stage::Mutating {
            return unresolved.map_or(
                Ok(Verdict::skip(
                    Reason::NotApplicable,
                    Str::new_static("images are validated once the object is final"),
                )),
                Err,
            );
        }
        for (name, expression) in &policy.extractors {
            let mut matching = Vec::new();
            for image in scope.value(expression).map_err(failed)?.items() {
                matching.extend(self.matches(image.text(), host)?.then(|| image.clone()));
            }
            groups.set(&[name], matching);
        }
        let matched: Vec<_> = groups
            .entries()
            .flat_map(|(_, images)| images.items())
            .map(Value::text)
            .collect();
        if let Some(bare) = matched
            .iter()
            .find(|image| policy.verify_digest && !image.contains('@'))
        {
            // A registry that is down has kept the image from being pinned, which is for the failure policy to judge.
            return match unresolved.filter(|error| !matches!(error, Error::NotFound(_))) {
                Some(outage) if cx.request.stage == Stage::Validating => Err(outage),
                _ => Ok(Verdict::fail(format!("image {bare} does not have a digest"))),
            };
        }
        self.images.replace(groups.clone());
        let text = |expression: &'a Expression| match scope.value(expression) {
            Ok(Value::String(text)) => Ok(text),
            Ok(other) => Err(format!("expected a string, found {}", other.type_name())),
            Err(error) => Err(error.to_string()),
        };
        let signers = policy.attestors.iter().map(|attestor| attestor.signer(text)).collect();
        self.signers.replace(signers);
        let verdict = validate::check(&policy.validations, scope);
        if !policy.required || verdict.status != Status::Pass {
            return Ok(verdict);
        }
        for image in matched {
            if let Err(mark) = parse(image, host).map_or(Err(None), |it| images::check_verified(cx, object, &it)) {
                return Ok(Verdict::fail(match mark {
                    Some(_) => format!("image {image} failed signature or attestation verification"),
                    None => format!(
                        "image {image} is not verified: no policy performed a signature or attestation check on it"
                    ),
                }));
            }
        }
        Ok(verdict)
    }

    /// The matching images of a Pod or its controller, pinned if they may be, and why one could not be resolved.
    fn pod_images(&self, host: &Host<'_>, object: &mut Value) -> Result<(Value, Option<Error>), Error> {
        let cx = host.cx;
        let mut groups = Value::Object(Default::default());
        let mut unresolved = None;
        let Some(path) = images::pod_spec(cx.request.object().kind()) else {
            return Ok((groups, None));
        };
        let spec = cx.request.object().at(path).unwrap_or(Value::NULL);
        for group in images::GROUPS {
            let mut matching = Vec::new();
            for (index, container) in spec[group].items().iter().enumerate() {
                let mut image = container["image"].clone();
                if image.text().trim().is_empty() || !self.matches(image.text(), host)? {
                    continue;
                }
                if self.policy.mutate_digest && !image.text().contains('@') {
                    match parse(image.text(), host).and_then(|it| images::resolve(&it, &self.access, cx.policy_access))
                    {
                        Ok(resolved) if cx.request.may_be_patched() => {
                            let pointer = format!("/{}/{group}/{index}/image", path.join("/"));
                            let pinned = self.pinned(image.text(), &resolved, host)?;
                            images::replace(object, &pointer, pinned.clone()).map_err(failed)?;
                            image = pinned.into();
                        }
                        Ok(_) => {}
                        Err(error) => unresolved = Some(error),
                    }
                }
                matching.push(image);
            }
            groups.set(&[group], matching);
        }
        Ok((groups, unresolved))
    }

    /// The image with its digest. It is written in full, unless the policy would then no longer match and validate it.
    fn pinned(&self, written: &str, resolved: &Reference, host: &Host<'_>) -> Result<Str, Error> {
        let full = images::pinned(resolved);
        Ok(if self.matches(&full, host)? {
            full
        } else {
            format_str!("{written}@{}", resolved.identifier())
        })
    }

    /// An image matches as it is written or as it is pulled, so that neither adding a digest nor leaving out the
    /// registry is a way around.
    fn matches(&self, image: &str, host: &Host<'_>) -> Result<bool, Error> {
        let is_match = |image: &str| {
            for filter in &self.policy.filters {
                let holds = match filter {
                    Filter::Glob(glob) => glob.is_match(image),
                    Filter::Expression(slot, expression) => {
                        let mut activation = Activation::new(&host.arena, host);
                        activation.set(*slot, image.into());
                        activation.eval_bool(expression).map_err(failed)?
                    }
                };
                if holds {
                    return Ok(true);
                }
            }
            Ok::<_, Error>(self.policy.filters.is_empty())
        };
        // An expression may be a negation, such as `ref != "nginx"`, which any second spelling of the image would satisfy.
        let only_globs = self
            .policy
            .filters
            .iter()
            .all(|filter| matches!(filter, Filter::Glob(_)));
        let is_match_in_full = |full: Reference| {
            Ok::<_, Error>(is_match(&full.to_string())? || (full.tag.is_some() && is_match(&full.with_tag())?))
        };
        Ok(is_match(image)?
            || image
                .split_once('@')
                .map_or(Ok(false), |(unpinned, _)| is_match(unpinned))?
            || (only_globs && parse(image, host).map_or(Ok(false), is_match_in_full)?))
    }

    pub(super) fn variable(&self, name: &str) -> Value {
        match name {
            "attestors" => self.policy.attestors_variable.clone(),
            "attestations" => self.policy.attestations_variable.clone(),
            _ => self.images.borrow().clone(),
        }
    }

    /// How many of the attestors have signed the image, or one of its attestations.
    pub(super) fn count(
        &self,
        host: &Host<'_>,
        image: &str,
        attestation: Option<&str>,
        attestors: &Value,
    ) -> Result<Value, Error> {
        if !self.matches(image, host)? {
            return Ok(0.into());
        }
        let (cx, Ok(written)) = (host.cx, parse(image, host)) else {
            return Ok(0.into());
        };
        let record = |mark| {
            cx.policy_access
                .cache()
                .verified_images
                .record(&cx.entry.policy, &written, mark)
        };
        let resolved = match images::resolve(&written, &self.access, cx.policy_access) {
            // As an error this could be ignored, and the tag be pushed afterwards.
            Err(Error::NotFound(_)) => {
                record(Mark::Fail);
                return Ok(0.into());
            }
            answer => answer?,
        };
        let subject = match attestation.map(|name| self.attestation(name)).transpose()? {
            None => SignedArtifact::Image(resolved),
            Some(Attestation {
                r#type,
                is_referrer: true,
                ..
            }) => SignedArtifact::Referrers(resolved, r#type.clone()),
            Some(Attestation { r#type, .. }) => SignedArtifact::Statements(resolved, r#type.clone()),
        };
        let mut count = 0_usize;
        for attestor in attestors.items() {
            let (signer, access) = self.signer(attestor["name"].text())?;
            let verification = Verification {
                subject: subject.clone(),
                signer,
                access,
                use_cache: true,
            };
            if let Finding::Verified(documents) = cx.policy_access.verify(verification)? {
                count += 1;
                // The last is the newest.
                if let (Some(name), Some(payload)) = (attestation, documents.items().last()) {
                    self.payloads.borrow_mut().set(&[image, name], payload);
                }
            }
        }
        record(if count > 0 { Mark::Pass } else { Mark::Fail });
        Ok(count.into())
    }

    pub(super) fn payload(&self, image: &str, attestation: &str) -> Result<Value, Error> {
        let name = &self.attestation(attestation)?.name;
        let unverified = || {
            failed(format!(
                "the payload of attestation {name} of {image} cannot be read before it is verified"
            ))
        };
        self.payloads.borrow()[image].get(name).cloned().ok_or_else(unverified)
    }

    fn attestation(&self, name: &str) -> Result<&Attestation, Error> {
        let found = self
            .policy
            .attestations
            .iter()
            .find(|attestation| attestation.name == name);
        found.ok_or_else(|| failed(format!("attestation not found in policy: {name}")))
    }

    fn signer(&self, name: &str) -> Result<(Arc<Signer>, Access), Error> {
        let signers = self.signers.borrow();
        let found = self
            .policy
            .attestors
            .iter()
            .zip(signers.iter())
            .find(|(attestor, _)| attestor.name() == name);
        let (attestor, signer) = found.ok_or_else(|| failed(format!("attestor not found in policy: {name}")))?;
        let mut access = self.access.clone();
        access.secrets.extend(attestor.pull_secrets().map(Str::clone));
        Ok((
            signer
                .clone()
                .map_err(|cause| failed(format!("attestor {name}: {cause}")))?,
            access,
        ))
    }

    pub(super) fn credentials(&self) -> &Access {
        &self.access
    }
}
