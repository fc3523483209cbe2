//! Which images an evaluation has verified.
//!
//! Only this record shows that an image is verified. The annotation that Kyverno keeps on an object is written from it and decides nothing.

use std::cell::{Cell, RefCell};

use pintle_policy::Policy;
use pintle_value::image::Reference;
use pintle_value::{Str, Value, json};

use crate::context::Context;
use crate::world::{EvaluationCache, PolicyAccess, World};
use crate::{Request, Stage, pipeline};

const ANNOTATION: &str = "kyverno.io/verify-images";
/// Namespaced policies record their results apart, since whoever may write one decides what it trusts.
const SCOPED_ANNOTATION: &str = "kyverno.io/verify-images-scoped";

/// Of several marks for one image, the greatest is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    Skip,
    Fail,
    Pass,
}

#[derive(Default)]
pub(crate) struct VerifiedImages {
    records: RefCell<Vec<Record>>,
    /// Whether a `verifyImages` rule has matched.
    in_use: Cell<bool>,
    /// Whether rules are being run only to learn which images they verify.
    is_running_verifiers: Cell<bool>,
}

struct Record {
    image: String,
    mark: Mark,
    /// Whether it goes into the annotation, as those of `verifyImages` rules do.
    is_annotated: bool,
    namespaced: bool,
}

impl VerifiedImages {
    pub(crate) fn open(&self) {
        self.in_use.set(true);
    }

    pub(crate) fn record(&self, policy: &Policy, image: &Reference, mark: Mark) {
        let kind = policy.id.kind;
        let record = Record {
            image: image.to_string(),
            mark,
            is_annotated: kind.annotates_verified_images(),
            namespaced: kind.namespaced,
        };
        self.records.borrow_mut().push(record);
    }

    /// The marks that count for a policy: those from the same kind of rule. A cluster-wide policy does not trust a
    /// namespaced one's.
    fn marks(&self, policy: &Policy, image: &str) -> Vec<Mark> {
        let kind = policy.id.kind;
        let records = self.records.borrow();
        let counts = |record: &&Record| {
            record.is_annotated == kind.annotates_verified_images() && (kind.namespaced || !record.namespaced)
        };
        records
            .iter()
            .filter(|record| record.image == image)
            .filter(counts)
            .map(|record| record.mark)
            .collect()
    }

    /// Runs every rule that verifies images and annotates them, or every one that does not, whichever webhook it
    /// belongs to. Only their marks are kept.
    fn run_verifiers(&self, is_annotated: bool, request: &Request, world: &dyn World, cache: &EvaluationCache) {
        let mut request = request.clone();
        request.stage = Stage::Validating;
        self.is_running_verifiers.set(true);
        for entry in world
            .verifiers(&request)
            .iter()
            .filter(|entry| entry.policy.id.kind.annotates_verified_images() == is_annotated)
        {
            let policy_access = PolicyAccess::new(world, cache, entry);
            pipeline::run_rule(Context {
                entry,
                request: &request,
                policy_access,
                probing: false,
                trace: Default::default(),
            });
        }
        self.is_running_verifiers.set(false);
    }

    fn summary(&self, namespaced: bool) -> Value {
        let records = self.records.borrow();
        let mut chosen: Vec<_> = records
            .iter()
            .filter(|record| record.is_annotated && record.namespaced == namespaced)
            .collect();
        chosen.sort_by_key(|record| (&record.image, std::cmp::Reverse(record.mark)));
        chosen.dedup_by_key(|record| &record.image);
        Value::object(chosen.into_iter().map(|record| {
            let word = match record.mark {
                Mark::Skip => "skip",
                Mark::Fail => "fail",
                Mark::Pass => "pass",
            };
            (record.image.as_str(), word)
        }))
    }
}

/// Whether some rule has verified or knowingly skipped an image of `object`. If not, whether one has tried.
pub(crate) fn check_verified(cx: Context<'_>, object: &Value, image: &Reference) -> Result<(), Option<Mark>> {
    let cache = cx.policy_access.cache();
    let policy = &cx.entry.policy;
    let image = image.to_string();
    let verdict = || match cache.verified_images.marks(policy, &image) {
        marks if marks.iter().any(|mark| *mark != Mark::Fail) => Ok(()),
        marks => Err(marks.first().copied()),
    };
    if cache.verified_images.is_running_verifiers.get() || verdict().is_ok() {
        return Ok(());
    }
    let request = cx.request.clone().with_object(object.clone());
    cache.verified_images.run_verifiers(
        policy.id.kind.annotates_verified_images(),
        &request,
        cx.policy_access.world(),
        cache,
    );
    verdict()
}

/// The mark of an image that an update leaves as it is: what was recorded when it was admitted.
pub(crate) fn stored_mark(cx: Context<'_>, image: &Reference) -> Mark {
    let key = if cx.entry.policy.id.kind.namespaced {
        SCOPED_ANNOTATION
    } else {
        ANNOTATION
    };
    let stored = json::parse(cx.request.old_object().annotations()[key].text()).unwrap_or_default();
    if stored[image.to_string().as_str()] == "pass" {
        Mark::Pass
    } else {
        Mark::Skip
    }
}

/// The request's object, with annotations that say what `verifyImages` rules have found and nothing else.
pub(crate) fn annotate(request: &Request, world: &dyn World, cache: &EvaluationCache) -> Value {
    let mut object = request.object().clone();
    let verified_images = &cache.verified_images;
    if !verified_images.in_use.get() || !request.may_be_patched() {
        return object;
    }
    for (key, namespaced) in [(ANNOTATION, false), (SCOPED_ANNOTATION, true)] {
        let mut known = verified_images.summary(namespaced);
        if let Some(text) = object.annotations()[key].as_str() {
            // What is claimed beyond our own findings may be another webhook's, or a forgery.
            let claimed = json::parse(text).unwrap_or_default();
            if claimed.entries().any(|(image, mark)| known[image.as_str()] != *mark) {
                verified_images.run_verifiers(true, request, world, cache);
                known = verified_images.summary(namespaced);
            }
        }
        if known.entries().len() > 0 {
            object.set(&["metadata", "annotations", key], Str::from(known.to_string()));
        } else if object.annotations().get(key).is_some() {
            object.unset(&["metadata", "annotations", key]);
        }
    }
    object
}
