//! Compiles the policies, bindings and exceptions in the user's files.

use std::collections::HashMap;
use std::sync::Arc;

use pintle_api::{Problem, Problems, Severity, near_miss};
use pintle_policy::{Detail, Exception, Id, Kind, Policy, PolicySet};
use pintle_value::{Path, Step, Value};
use rayon::prelude::*;

use crate::{Diagnostic, Diagnostics, Manifest, Origin};

/// What compiled without an error, in the order of the files.
#[derive(Default)]
pub struct Policies {
    pub set: PolicySet,
    /// Where each of `set`'s policies was written, by the policy's address. Two policies may have the same name.
    origins: HashMap<usize, Origin>,
    /// The policies that were left out for their errors.
    pub invalid: Vec<Id>,
}

/// How to compile.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub detail: Detail,
    /// Whether it is an error if a document would do less than its author meant: a policy with nothing to do, or an
    /// unknown field. What is left of the document still runs.
    pub strict: bool,
    /// Whether a deprecated field or version is an error. The document still runs.
    pub deny_deprecated: bool,
}

impl Policies {
    /// Compiles on all cores. Of `documents`, only policies and bindings count; of `exceptions`, only exceptions.
    pub fn compile(documents: &[Manifest], exceptions: &[Manifest], diagnostics: &mut Diagnostics) -> Self {
        Self::compile_with(documents, exceptions, Options::default(), diagnostics)
    }

    pub fn compile_with(
        documents: &[Manifest],
        exceptions: &[Manifest],
        options: Options,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let bindings: Vec<_> = documents
            .iter()
            .map(|document| document.value.clone())
            .filter(is_binding)
            .collect();
        let compiled: Vec<_> = documents
            .par_iter()
            .map(|document| Policy::compile_with(&document.value, &bindings, options.detail))
            .collect();
        let mut policies = Vec::new();
        let mut loaded = Self::default();
        for (document, policy) in documents.iter().zip(compiled) {
            match policy {
                Some(policy) if accept(&policy.problems, options, document, diagnostics) => {
                    if options.strict && policy.is_empty() {
                        let message = format!("{} has no rule, so it would pass everything", policy.id);
                        diagnostics.push(document.origin.error_at_key(&Path::root().key("spec"), message));
                    }
                    let policy = Arc::new(policy);
                    loaded
                        .origins
                        .insert(Arc::as_ptr(&policy).addr(), document.origin.clone());
                    policies.push(policy);
                }
                Some(policy) => loaded.invalid.push(policy.id),
                None => diagnostics.extend(not_a_policy(document)),
            }
        }
        let exceptions = exceptions.iter().filter_map(|document| {
            let exception = Exception::compile_with(&document.value, options.detail)?;
            accept(&exception.problems, options, document, diagnostics).then(|| Arc::new(exception))
        });
        Self {
            set: PolicySet::new(policies, exceptions.collect()),
            ..loaded
        }
    }

    pub fn origin(&self, policy: &Arc<Policy>) -> Option<&Origin> {
        self.origins.get(&Arc::as_ptr(policy).addr())
    }

    /// The number of rules as Kyverno counts them: with autogen's, and one for a policy that has no named rules.
    pub fn rule_count(&self) -> usize {
        let count = |policy: &Arc<Policy>| {
            if policy.id.kind.has_named_rules() {
                policy.rules.len()
            } else {
                1
            }
        };
        self.set.policies().iter().map(count).sum()
    }
}

/// Reports a document's problems, and says whether it can be used.
fn accept(problems: &Problems, options: Options, document: &Manifest, diagnostics: &mut Diagnostics) -> bool {
    let origin = &document.origin;
    let with_severity = |problem: &Problem| {
        let is_mistake = options.strict && problem.is_unknown_field && !is_schemaless(&problem.path);
        let is_error = is_mistake || (options.deny_deprecated && problem.is_deprecation);
        Problem {
            severity: if is_error { Severity::Error } else { problem.severity },
            ..problem.clone()
        }
    };
    if options.deny_deprecated
        && let Some(successor) = pintle_api::successor_version(&document.value.gvk())
    {
        let error = origin.error(&Path::root().key("apiVersion"), "this version is deprecated");
        diagnostics.push(error.hint(Some(format!("use {successor}"))));
    }
    match problems.has_errors().then(|| origin.unrendered_template()).flatten() {
        Some(template) => diagnostics.push(template),
        None => diagnostics.extend(problems.iter().map(|problem| origin.diagnose(with_severity(problem)))),
    }
    !problems.has_errors()
}

/// Whether a field is within a nested loop or attestor, where the CRDs allow any field and Kyverno ignores the unknown.
fn is_schemaless(path: &Path) -> bool {
    let count = |name: &str| {
        path.steps()
            .iter()
            .filter(|step| matches!(step, Step::Key(key) if key == name))
            .count()
    };
    count("foreach") > 1 || count("attestor") > 0
}

fn is_binding(document: &Value) -> bool {
    matches!(
        document.kind(),
        "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding"
    )
}

/// Other objects often sit beside policies and are passed over, but not one that was meant to be a policy.
fn not_a_policy(Manifest { value, origin }: &Manifest) -> Option<Diagnostic> {
    const OTHER_KINDS: [&str; 3] = ["PolicyException", "GlobalContextEntry", "UpdateRequest"];
    let kind = value.kind();
    let group = value.gvk().group;
    let our_groups = ["kyverno.io", "policies.kyverno.io"];
    if let Some(known) = Kind::named(kind) {
        let was_meant_for_us = group.is_empty() || group.contains("kyverno") || near_miss(&group, our_groups).is_some();
        if !was_meant_for_us {
            return None;
        }
        let error = origin.error(
            &Path::root().key("apiVersion"),
            format!("{kind} is not in {}", value.api_version()),
        );
        return Some(error.hint(Some(format!("did you mean {:?}?", known.api_version()))));
    }
    if !our_groups.contains(&group.as_str()) || OTHER_KINDS.contains(&kind) {
        return None;
    }
    let meant = near_miss(kind, Kind::ALL.map(|kind| kind.name).into_iter().chain(OTHER_KINDS));
    let error = origin.error(&Path::root().key("kind"), format!("{group} has no kind {kind}"));
    Some(error.hint(meant.map(|kind| format!("did you mean {kind:?}?"))))
}
