//! Compiles the policies, bindings and exceptions in the user's files.

use std::sync::Arc;

use pintle_api::{Problems, near_miss};
use pintle_policy::{Detail, Exception, Family, Id, Kind, Policy, PolicySet};
use pintle_value::{Path, Value};
use rayon::prelude::*;

use crate::{Diagnostic, Diagnostics, Manifest, Origin};

/// What compiled without an error, in the order of the files.
#[derive(Default)]
pub struct Policies {
    pub set: PolicySet,
    /// Where each of `set`'s policies was written.
    origins: Vec<Origin>,
    /// The policies that were left out for their errors.
    pub invalid: Vec<Id>,
}

impl Policies {
    /// Compiles on all cores. Of `documents`, only policies and bindings count; of `exceptions`, only exceptions.
    pub fn compile(documents: &[Manifest], exceptions: &[Manifest], diagnostics: &mut Diagnostics) -> Self {
        Self::compile_with(documents, exceptions, Detail::Lean, diagnostics)
    }

    pub fn compile_with(
        documents: &[Manifest],
        exceptions: &[Manifest],
        detail: Detail,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let bindings: Vec<_> = documents.iter().map(|document| document.value.clone()).filter(is_binding).collect();
        let compiled: Vec<_> =
            documents.par_iter().map(|document| Policy::compile_with(&document.value, &bindings, detail)).collect();
        let (mut policies, mut loaded) = (Vec::new(), Self::default());
        for (document, policy) in documents.iter().zip(compiled) {
            match policy {
                Some(policy) if accept(&policy.problems, &document.origin, diagnostics) => {
                    policies.push(Arc::new(policy));
                    loaded.origins.push(document.origin.clone());
                }
                Some(policy) => loaded.invalid.push(policy.id),
                None => diagnostics.extend(not_a_policy(document)),
            }
        }
        let exceptions = exceptions.iter().filter_map(|document| {
            let exception = Exception::compile_with(&document.value, detail)?;
            accept(&exception.problems, &document.origin, diagnostics).then(|| Arc::new(exception))
        });
        Self { set: PolicySet::new(policies, exceptions.collect()), ..loaded }
    }

    /// Takes time linear in the number of policies.
    pub fn origin(&self, policy: &Arc<Policy>) -> Option<&Origin> {
        self.origins.get(self.set.policies().iter().position(|other| Arc::ptr_eq(other, policy))?)
    }

    /// The number of rules as Kyverno counts them: with autogen's, and one for a policy that has no named rules.
    pub fn rule_count(&self) -> usize {
        let count =
            |policy: &Arc<Policy>| if policy.id.kind.family == Family::Classic { policy.rules.len() } else { 1 };
        self.set.policies().iter().map(count).sum()
    }
}

/// Reports a document's problems, and says whether it can be used.
fn accept(problems: &Problems, origin: &Origin, diagnostics: &mut Diagnostics) -> bool {
    match problems.has_errors().then(|| origin.unrendered_template()).flatten() {
        Some(template) => diagnostics.push(template),
        None => diagnostics.extend(problems.iter().map(|problem| origin.diagnose(problem.clone()))),
    }
    !problems.has_errors()
}

fn is_binding(document: &Value) -> bool {
    matches!(document.kind(), "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding")
}

/// Other objects often sit beside policies and are passed over, but not one that was meant to be a policy.
fn not_a_policy(Manifest { value, origin }: &Manifest) -> Option<Diagnostic> {
    const NEIGHBOURS: [&str; 3] = ["PolicyException", "GlobalContextEntry", "UpdateRequest"];
    let (kind, group) = (value.kind(), value.gvk().group);
    let ours = ["kyverno.io", "policies.kyverno.io"];
    if let Some(known) = Kind::named(kind) {
        let meant = group.is_empty() || group.contains("kyverno") || near_miss(&group, ours).is_some();
        let error =
            || origin.error(&Path::root().key("apiVersion"), format!("{kind} is not in {}", value.api_version()));
        return meant.then(|| error().hint(Some(format!("did you mean {:?}?", known.api_version()))));
    }
    (ours.contains(&group.as_str()) && !NEIGHBOURS.contains(&kind)).then(|| {
        let meant = near_miss(kind, Kind::ALL.map(|kind| kind.name).into_iter().chain(NEIGHBOURS));
        let error = origin.error(&Path::root().key("kind"), format!("{group} has no kind {kind}"));
        error.hint(meant.map(|kind| format!("did you mean {kind:?}?")))
    })
}
