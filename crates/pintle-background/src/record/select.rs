//! Decides at admission which policies have work to do for a request.

use jiff::Timestamp;
use pintle_engine::{AdmissionOptions, Request, Stage, Status, World, admit};
use pintle_policy::matcher::Operation;
use pintle_policy::{Action, Entry, Phase, PolicySet, Reads};
use pintle_value::Str;

use super::Changes;
use super::document::{Record, RequestKind, stored_review};
use crate::evaluate::{may_apply, may_be_exempted};
use crate::generated::labels;
use crate::id::{Id, slim};
use crate::keys::Keys;
use crate::policy_version::version_label;

/// A record that has yet to be named and sealed.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    policy: pintle_policy::Id,
    policy_uid: Str,
    admitted_under: Str,
    phase: Phase,
    request_kind: RequestKind,
    rules: Vec<Str>,
    reads_old: bool,
}

/// One draft for each policy and phase that has work. `own` says that the background role itself makes the request.
pub(super) fn drafts(policies: &PolicySet, request: &Request, own: bool, world: &dyn World) -> Vec<Draft> {
    let mut drafts: Vec<Draft> = Vec::new();
    for phase in [Phase::MutateExisting, Phase::Generate] {
        for entry in request.candidates(policies, phase) {
            if !entry.policy.settings.admission || (own && skips_own(entry)) {
                continue;
            }
            let is_unchanged = changes_nothing(request);
            let is_triggered = !(is_unchanged && phase == Phase::Generate) && is_triggered(entry, request, world);
            if !is_triggered && (is_unchanged || !may_have_copies(entry, request, world)) {
                continue;
            }
            if drafts
                .last()
                .is_none_or(|last| last.policy != entry.policy.id || last.phase != phase)
            {
                drafts.push(Draft::new(
                    entry,
                    if is_unchanged {
                        RequestKind::Unchanged
                    } else {
                        RequestKind::Trigger
                    },
                ));
            }
            if is_triggered && let Some(draft) = drafts.last_mut() {
                draft.add_rule(entry, request, world);
            }
        }
    }
    let old = request.old_object();
    if !own && labels::is_generated(old) && changes_copy(request, world) {
        let owns = |entry: &&Entry| synchronizes(entry) && labels::is_generated_by(old, &entry.policy.id);
        if let Some(owner) = policies.entries().iter().find(owns) {
            drafts.push(Draft::new(owner, RequestKind::Copy));
        }
    }
    drafts
}

fn skips_own(entry: &Entry) -> bool {
    match &entry.rule.action {
        Action::Generate(generation) => generation.skip_own_requests,
        Action::MutateExisting(mutation) => mutation.skip_own_requests,
        _ => true,
    }
}

fn synchronizes(entry: &Entry) -> bool {
    matches!(&entry.rule.action, Action::Generate(generation) if generation.synchronize)
}

/// A DELETE triggers only a rule that names that operation, and only if the object is not terminating yet. A write of a
/// terminating object triggers no rule with sync.
fn is_triggered(entry: &Entry, request: &Request, world: &dyn World) -> bool {
    let mut covering = entry
        .coverage
        .iter()
        .filter(|coverage| coverage.types.matches(request.api()));
    let eligible = match request.operation() {
        Operation::Delete if request.old_object().is_terminating() => false,
        Operation::Delete => covering.any(|it| it.operations.is_some_and(|named| named.has(Operation::Delete))),
        _ => !(synchronizes(entry) && request.object().is_terminating()),
    };
    eligible && may_apply(entry, request, world)
}

/// Besides the review's own field, its options or the body of an eviction may ask for a dry run.
pub(super) fn is_dry_run(request: &Request) -> bool {
    let is_eviction = request.api().subresource == "eviction";
    request.is_dry_run()
        || !request.review()["options"]["dryRun"].items().is_empty()
        || (is_eviction && !request.object()["deleteOptions"]["dryRun"].items().is_empty())
}

/// Whether another of our webhooks is sure to refuse the request. The API server calls them side by side, so the one
/// that records cannot wait for their answers. `decided` are the policies that have allowed it already.
pub(super) fn is_refused(
    all: &PolicySet,
    decided: &PolicySet,
    request: &Request,
    admission_options: &AdmissionOptions<'_>,
    world: &dyn World,
) -> bool {
    let decided: std::collections::BTreeSet<_> = decided.policies().iter().map(|policy| &policy.id).collect();
    let candidates = [Phase::VerifyImages, Phase::Validate]
        .into_iter()
        .flat_map(|phase| request.candidates(all, phase));
    // A policy whose webhook has conditions that we do not evaluate may not be called at all.
    let is_certain = |entry: &&Entry| {
        entry.policy.settings.webhook_conditions.is_empty() || entry.policy.id.kind.evaluates_webhook_conditions()
    };
    let others = candidates
        .filter(|entry| !decided.contains(&entry.policy.id))
        .filter(is_certain);
    let mut policies: Vec<_> = others.map(|entry| std::sync::Arc::clone(&entry.policy)).collect();
    policies.dedup_by(|left, right| left.id == right.id);
    if policies.is_empty() {
        return false;
    }
    let others = all.with_policies(policies);
    let mut request = request.clone();
    request.stage = Stage::Validating;
    // A look-up that fails here may succeed in the other webhook, so such an error is no certain refusal.
    admit(&others, &request, admission_options, world)
        .refusals()
        .any(|it| it.status() == Status::Fail || !it.rule.reads.contains(Reads::OUTSIDE))
}

/// Whether the object that is being changed or deleted may have been a trigger. The user and the old object of that
/// earlier request are not known, so a rule that reads them always may.
fn may_have_copies(entry: &Entry, request: &Request, world: &dyn World) -> bool {
    let old = request.old_object();
    let was = |operation| {
        may_apply(
            entry,
            &Request::new(operation, request.api().clone(), old.clone()),
            world,
        )
    };
    synchronizes(entry)
        && request.api().subresource.is_empty()
        && !old.is_null()
        && entry
            .coverage
            .iter()
            .any(|coverage| coverage.types.matches(request.api()))
        && (entry.reads.intersects(Reads::USER | Reads::OLD_OBJECT) || was(Operation::Create) || was(Operation::Update))
}

/// Whether the request edits or deletes a generated object that should be restored. One in a terminating namespace is not.
fn changes_copy(request: &Request, world: &dyn World) -> bool {
    let is_terminating = || {
        world
            .namespace(request.namespace())
            .is_ok_and(|namespace| namespace.is_terminating())
    };
    request.api().subresource.is_empty()
        && !changes_nothing(request)
        && (request.namespace().is_empty() || !is_terminating())
}

fn changes_nothing(request: &Request) -> bool {
    request.operation() == Operation::Update && slim(request.object().clone()) == slim(request.old_object().clone())
}

impl Draft {
    fn new(entry: &Entry, request_kind: RequestKind) -> Self {
        Self {
            policy: entry.policy.id.clone(),
            policy_uid: entry.policy.source.uid().into(),
            admitted_under: match entry.rule.action.phase() {
                Phase::Generate => version_label(&entry.policy),
                _ => Str::default(),
            },
            phase: entry.rule.action.phase(),
            request_kind,
            rules: Vec::new(),
            reads_old: false,
        }
    }

    fn add_rule(&mut self, entry: &Entry, request: &Request, world: &dyn World) {
        let name = if entry.rule.name.is_empty() {
            &entry.policy.id.name
        } else {
            &entry.rule.name
        };
        self.rules.push(name.clone());
        self.reads_old |= entry.reads.contains(Reads::OLD_OBJECT);
        // An exception may keep the rule from applying now, and be gone when the leader evaluates it.
        if !self.admitted_under.is_empty() && may_be_exempted(entry, request, world) {
            self.admitted_under = Str::default();
        }
    }

    /// Whether the work must survive a failover. Other work need not, since a new leader checks every generated object.
    pub(super) fn must_be_stored(&self) -> bool {
        self.request_kind == RequestKind::Trigger
    }

    pub(super) fn finish(&self, request: &Request, keys: &Keys, time: Timestamp) -> Record {
        let Self {
            policy,
            phase,
            request_kind,
            rules,
            ..
        } = self.clone();
        let uid = request.subject().uid();
        let subresource = request.api().subresource.as_str();
        let attempt = match request.operation() {
            Operation::Update => {
                format!(
                    "{} {}",
                    request.old_object().resource_version(),
                    slim(request.object().clone())
                )
            }
            Operation::Create | Operation::Delete if subresource.is_empty() => String::new(),
            _ => request.uid().into(),
        };
        let work = format!(
            "{phase:?} {} {} {subresource}",
            request_kind.as_str(),
            request.operation()
        );
        Record {
            name: format!(
                "ur-{}",
                keys.sign(&["request", &self.policy_uid, &work, uid, &attempt, request.username()])
            )
            .into(),
            subject: Id::of_request(request),
            uid: uid.into(),
            changes: if request_kind == RequestKind::Trigger {
                Changes::of(request)
            } else {
                Changes::default()
            },
            admitted_under: self.admitted_under.clone(),
            time,
            lacks_receipts: false,
            review: stored_review(request, request_kind, self.reads_old, keys),
            policy,
            phase,
            request_kind,
            rules,
        }
    }
}
