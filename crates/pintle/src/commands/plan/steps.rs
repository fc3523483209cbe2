//! The objects that the user asks to apply or delete, and how they are written in a rehearsal.

use std::collections::BTreeSet;

use pintle_admission::preview;
use pintle_background::Id;
use pintle_files::{Diagnostic, Diagnostics, Finder, Manifest, Policies};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Kind, Phase, Policy, PolicySet};
use pintle_rehearsal::{Overlay, Refusal, Rehearsal, Role, Write, is_policy_or_exception};
use pintle_value::{Path, Value};

use super::Args;
use super::admission::{self, AdmissionChanges, Mutation, Violation};
use crate::output::diagnostics;

pub(super) struct Steps {
    applied: Vec<Manifest>,
    deleted: Vec<Manifest>,
    /// The policies among those applied.
    policies: PolicySet,
    /// Whether the work that is already due is part of the plan.
    resumes: bool,
}

/// One object to apply or to delete, in its namespace.
struct Step<'a> {
    api: ApiType,
    object: Value,
    deletes: bool,
    manifest: &'a Manifest,
}

/// The direct results of the steps, without the background work that follows from them.
#[derive(Default)]
pub(super) struct Requested {
    pub(super) writes: Vec<(Id, Write)>,
    /// What admission said about those writes.
    pub(super) admission: AdmissionChanges,
}

/// Uses `generateName` as the name of an object that has none. `None` if it has neither.
pub(super) fn named(mut object: Value) -> Option<Value> {
    if object.name().is_empty() {
        let stem = Value::from(object["metadata"]["generateName"].as_str()?);
        object.set(&["metadata", "name"], stem);
    }
    Some(object)
}

impl Steps {
    pub(super) fn read(args: &Args, finder: &Finder, found: &mut Diagnostics) -> Self {
        let mut read = |paths: &[String], wanted: fn(&Value) -> bool, what: &str| {
            let errors = found.errors();
            let manifests = finder.objects(paths, found);
            let policies = Policies::compile(&manifests, &manifests, found);
            if !paths.is_empty() && found.errors() == errors && !manifests.iter().any(|it| wanted(&it.value)) {
                found.push(Diagnostic::error(paths.join(", "), format!("there is no {what} here")));
            }
            (manifests, policies.set.policies().to_vec())
        };
        let (mut applied, mut policies) = read(&args.policies, is_policy_or_exception, "policy or exception");
        let (changed, more) = read(&args.change, |_| true, "object");
        applied.extend(changed);
        policies.extend(more);
        // A policy that does not compile can be deleted too.
        let deleted = finder.objects(&args.delete, found);
        if !args.delete.is_empty() && deleted.is_empty() && found.errors() == 0 {
            found.push(Diagnostic::error(args.delete.join(", "), "there is no object here"));
        }
        for Manifest { value, origin } in &applied {
            if Kind::of(value).is_some_and(Kind::is_native) {
                let message = format!(
                    "the API server enforces a {}, and the plan leaves that out",
                    value.kind()
                );
                found.push(origin.error(&Path::root().key("kind"), message).into_warning());
            }
        }
        Self {
            applied,
            deleted,
            policies: PolicySet::new(policies, Vec::new()),
            resumes: args.resume,
        }
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Value> {
        self.applied.iter().map(|manifest| &manifest.value)
    }

    /// Runs the steps in order, each after the policies before it have had their effect. Then it runs the affected cleanup
    /// policies once. The journal ends up with only what the steps caused, and with `--resume` also the work that was due.
    pub(super) fn run(&self, rehearsal: &mut Rehearsal) -> anyhow::Result<Requested> {
        let mut found = Diagnostics::default();
        let mut requested = Requested::default();
        let all = self
            .applied
            .iter()
            .map(|it| (it, false))
            .chain(self.deleted.iter().map(|it| (it, true)));
        let steps: Vec<_> = all
            .filter_map(|(it, deletes)| found.keep(locate(rehearsal.overlay(), it, deletes)))
            .collect();
        let before = rehearsal.overlay().policies();
        let background = &rehearsal.overlay().base.settings.background;
        let reads_annotations = (background.reload.is_some() || background.reflect.is_some())
            && steps.iter().any(|step| !is_policy_or_exception(&step.object));
        if self.resumes {
            rehearsal.start_schedules();
            rehearsal.start_background();
        } else if reads_annotations || self.may_wake_background(&steps, &before) {
            rehearsal.start_background();
            rehearsal.take_journal();
        }
        let is_policy = |step: &Step| (is_policy_or_exception(&step.object), step.deletes);
        for batch in steps.chunk_by(|left, right| is_policy(left) == is_policy(right)) {
            rehearsal.overlay().tick();
            batch
                .iter()
                .try_for_each(|step| step.run(rehearsal.overlay(), &mut requested, &mut found))?;
            rehearsal.settle();
        }
        diagnostics::check(&found)?;
        let after = rehearsal.overlay().policies();
        let mut due = admission::affected(&before, &after);
        due.extend(self.policies.policies().iter().map(|policy| policy.id.clone()));
        rehearsal.clean_up(&admission::subset(&after, |policy| due.contains(&policy.id)));
        Ok(requested)
    }

    /// Policies that only check or mutate requests give the background role nothing to do.
    fn may_wake_background(&self, steps: &[Step], in_force: &PolicySet) -> bool {
        let ids: Option<BTreeSet<_>> = steps.iter().map(|step| pintle_policy::Id::of(&step.object)).collect();
        let replaced = in_force
            .entries()
            .iter()
            .filter(|it| ids.as_ref().is_none_or(|ids| ids.contains(&it.policy.id)));
        replaced
            .chain(self.policies.entries())
            .any(|entry| entry.rule.action.phase() >= Phase::MutateExisting)
    }
}

fn locate<'a>(overlay: &Overlay, manifest: &'a Manifest, deletes: bool) -> Result<Step<'a>, Box<Diagnostic>> {
    let error_at = |key: &str, message: String| Box::new(manifest.origin.error(&Path::root().key(key), message));
    let mut object =
        named(manifest.value.clone()).ok_or_else(|| error_at("metadata", "the object has no name".into()))?;
    let api = overlay
        .base
        .type_of(&object.gvk())
        .map_err(|error| error_at("kind", error.to_string()))?;
    if !api.namespaced {
        object.unset(&["metadata", "namespace"]);
    } else if object.namespace().is_empty() {
        object.set(&["metadata", "namespace"], overlay.base.default_namespace());
    }
    Ok(Step {
        api,
        object,
        deletes,
        manifest,
    })
}

impl Step<'_> {
    fn run(&self, overlay: &Overlay, requested: &mut Requested, found: &mut Diagnostics) -> anyhow::Result<()> {
        let id = Id::of(&self.object);
        let error_at = |key: &str, message: String| {
            self.manifest
                .origin
                .error(&Path::root().key("metadata").key(key), message)
        };
        let mut old = overlay.get(&self.api, &id.namespace, &id.name)?;
        // All versions of a policy's kind have one schema.
        if is_policy_or_exception(&old) {
            old.set(&["apiVersion"], self.object.api_version());
        }
        let new = if self.deletes {
            Value::Null
        } else {
            overlay.merged(&self.api, &old, &self.object)
        };
        let operation = match (&old, &new) {
            (Value::Null, Value::Null) => {
                found.push(error_at("name", format!("there is no {id} to delete")));
                return Ok(());
            }
            (Value::Null, _) => Operation::Create,
            (_, Value::Null) => Operation::Delete,
            _ => Operation::Update,
        };
        let violations = Policy::compile(&new)
            .map(|policy| check_policy(overlay, &policy, &old))
            .unwrap_or_default();
        let violation = |message| Violation {
            object: id.clone(),
            operation: operation.as_str(),
            by: None,
            message,
        };
        if new == old {
            requested.writes.push((
                id,
                Write {
                    before: old,
                    after: new,
                    ..Write::default()
                },
            ));
        } else if !violations.is_empty() {
            requested
                .admission
                .refused
                .extend(violations.into_iter().map(violation));
        } else {
            match overlay.admission().write(&self.api, &old, new.clone()) {
                Ok((stored, outcomes)) => {
                    requested
                        .admission
                        .audited
                        .extend(admission::failures(&id, operation, &outcomes));
                    requested
                        .admission
                        .mutated
                        .extend(Mutation::of(new, stored.clone(), &outcomes));
                    requested.writes.push((
                        id,
                        Write {
                            before: old,
                            after: stored,
                            ..Write::default()
                        },
                    ));
                }
                Err(Refusal::Policies(all)) => requested
                    .admission
                    .refused
                    .extend(admission::failures(&id, operation, &all)),
                Err(Refusal::Server(error)) if error.is_not_found() => {
                    found.push(error_at("namespace", "there is no such namespace".into()));
                }
                Err(Refusal::Server(error)) if error.is_namespace_terminating() => {
                    found.push(error_at("namespace", "the namespace is being deleted".into()));
                }
                Err(Refusal::Server(error)) if error.is_invalid() => {
                    requested.admission.refused.push(violation(error.to_string()));
                }
                Err(Refusal::Server(error)) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// Why the webhook would refuse a policy, apart from missing permissions, which go in the journal.
fn check_policy(overlay: &Overlay, policy: &Policy, old: &Value) -> Vec<String> {
    let (problems, permissions) = preview::examine(policy, old, &overlay.base.served(policy));
    let role = if policy.id.kind.deletes() {
        Role::Cleanup
    } else {
        Role::Background
    };
    for permission in permissions {
        overlay.require(role, permission);
    }
    problems.errors().map(ToString::to_string).collect()
}
