//! Which images an evaluation has verified.
//!
//! Only this record is evidence. The annotation that Kyverno keeps on an object is written from it and decides nothing.

use std::cell::{Cell, RefCell};

use pintle_policy::Policy;
use pintle_value::image::Reference;
use pintle_value::{Str, Value, json};

use crate::context::Context;
use crate::world::{Memory, Outside, World};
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
pub(crate) struct Ledger {
    lines: RefCell<Vec<Line>>,
    /// Whether a `verifyImages` rule has matched.
    in_use: Cell<bool>,
    /// Whether rules are being run only to fill the ledger.
    consulting: Cell<bool>,
}

struct Line {
    image: String,
    mark: Mark,
    /// Whether a `verifyImages` rule made it, and not an ImageValidatingPolicy.
    classic: bool,
    namespaced: bool,
}

impl Ledger {
    pub(crate) fn open(&self) {
        self.in_use.set(true);
    }

    pub(crate) fn record(&self, policy: &Policy, image: &Reference, mark: Mark) {
        let kind = policy.id.kind;
        let line = Line {
            image: image.to_string(),
            mark,
            classic: kind.is_classic(),
            namespaced: kind.namespaced,
        };
        self.lines.borrow_mut().push(line);
    }

    /// The marks that count for a policy: those of its own family, and for a cluster-wide one only of its like.
    fn marks(&self, policy: &Policy, image: &str) -> Vec<Mark> {
        let (kind, lines) = (policy.id.kind, self.lines.borrow());
        let counts = |line: &&Line| line.classic == kind.is_classic() && (kind.namespaced || !line.namespaced);
        lines
            .iter()
            .filter(|line| line.image == image)
            .filter(counts)
            .map(|line| line.mark)
            .collect()
    }

    /// Runs every rule of a family that verifies images, whichever webhook it belongs to, for its marks alone.
    fn consult(&self, classic: bool, request: &Request, world: &dyn World, memory: &Memory) {
        let mut request = request.clone();
        request.stage = Stage::Validating;
        self.consulting.set(true);
        for entry in world
            .verifiers(&request)
            .iter()
            .filter(|entry| entry.policy.id.kind.is_classic() == classic)
        {
            let outside = Outside::new(world, memory, entry);
            pipeline::run_rule(Context {
                entry,
                request: &request,
                outside,
                probing: false,
                trace: Default::default(),
            });
        }
        self.consulting.set(false);
    }

    fn summary(&self, namespaced: bool) -> Value {
        let lines = self.lines.borrow();
        let mut chosen: Vec<_> = lines
            .iter()
            .filter(|line| line.classic && line.namespaced == namespaced)
            .collect();
        chosen.sort_by_key(|line| (&line.image, std::cmp::Reverse(line.mark)));
        chosen.dedup_by_key(|line| &line.image);
        Value::object(chosen.into_iter().map(|line| {
            let word = match line.mark {
                Mark::Skip => "skip",
                Mark::Fail => "fail",
                Mark::Pass => "pass",
            };
            (line.image.as_str(), word)
        }))
    }
}

/// Whether some rule has verified or knowingly skipped an image of `object`. If not, whether one has tried.
pub(crate) fn is_vouched_for(cx: Context<'_>, object: &Value, image: &Reference) -> Result<(), Option<Mark>> {
    let (memory, policy, image) = (cx.outside.memory(), &cx.entry.policy, image.to_string());
    let judge = || match memory.ledger.marks(policy, &image) {
        marks if marks.iter().any(|mark| *mark != Mark::Fail) => Ok(()),
        marks => Err(marks.first().copied()),
    };
    if memory.ledger.consulting.get() || judge().is_ok() {
        return Ok(());
    }
    let request = cx.request.clone().with_object(object.clone());
    memory
        .ledger
        .consult(policy.id.kind.is_classic(), &request, cx.outside.world(), memory);
    judge()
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
pub(crate) fn annotate(request: &Request, world: &dyn World, memory: &Memory) -> Value {
    let (mut object, ledger) = (request.object().clone(), &memory.ledger);
    if !ledger.in_use.get() || !request.may_be_patched() {
        return object;
    }
    for (key, namespaced) in [(ANNOTATION, false), (SCOPED_ANNOTATION, true)] {
        let mut known = ledger.summary(namespaced);
        if let Some(text) = object.annotations()[key].as_str() {
            // What is claimed beyond our own findings may be another webhook's, or a forgery.
            let claimed = json::parse(text).unwrap_or_default();
            if claimed.entries().any(|(image, mark)| known[image.as_str()] != *mark) {
                ledger.consult(true, request, world, memory);
                known = ledger.summary(namespaced);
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
