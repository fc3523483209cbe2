//! Works out for which types and operations a rule can do something. They become the new policy's resource rules.

use std::cell::RefCell;

use pintle_policy::Action;
use pintle_policy::classic::Body;
use pintle_policy::matcher::{ApiType, Operation, Operations};
use pintle_schema::{operations_of, resolve};

use crate::findings::{Result, unsupported};
use crate::invocation::Invocation;
use crate::matching::Matching;
use crate::rule::RuleCompiler;
use crate::scope::{RuleInfo, Scope, request};
use crate::validate;

/// Each type that sets a rule off, once for each way in which it does.
pub(crate) type Triggers = Vec<(ApiType, Invocation)>;

pub(crate) fn of(compiler: &RuleCompiler<'_>) -> Result<Triggers> {
    let candidates = candidates(compiler)?;
    let info = compiler.info(&candidates);
    let matching = Matching {
        scope: &Scope::new(&info),
        assumed: None,
    };
    let mut matched = Triggers::new();
    for (api, invocation) in candidates {
        let condition = matching.remaining_condition(&compiler.rule.matcher, &api, invocation.operation())?;
        if !condition.is(false) {
            matched.push((api, invocation));
        }
    }
    let idle: Vec<_> = info
        .invocations
        .iter()
        .filter(|it| does_nothing(compiler, &matched, *it))
        .collect();
    // A rule that never does anything still needs a resource rule.
    if matched.iter().any(|(_, invocation)| !idle.contains(invocation)) {
        matched.retain(|(_, invocation)| !idle.contains(invocation));
    }
    Ok(matched)
}

/// What the rule's webhook, or its background work, would be given.
fn candidates(compiler: &RuleCompiler<'_>) -> Result<Triggers> {
    let writes = Operations::CREATE | Operations::UPDATE;
    let (by_default, at_most, runs_on_existing) = match &compiler.rule.action {
        Action::Validate(_) => (Operations::all(), Operations::all(), false),
        Action::Mutate { .. } | Action::VerifyImages(_) => (writes, writes, false),
        Action::MutateExisting(mutation) => (!Operations::DELETE, Operations::all(), mutation.runs.on_policy_update()),
        Action::Generate(generation) => (!Operations::DELETE, Operations::all(), generation.existing),
        Action::Delete(_) => (Operations::CREATE, Operations::CREATE, false),
    };
    let mut candidates = Triggers::new();
    for coverage in compiler.rule.matcher.coverage() {
        for api in resolve(&coverage.types, compiler.options.types) {
            let parts = [&api.group, &api.version, &api.plural, &api.subresource];
            if parts.iter().any(|part| *part != "*" && part.contains(['*', '?'])) {
                return unsupported(format_args!(
                    "a resource rule cannot have the wildcard in {}",
                    coverage.types
                ));
            }
            let operations = coverage.operations.unwrap_or(by_default) & at_most & operations_of(&api);
            let mut invocations: Vec<_> = operations.members().map(Invocation::Request).collect();
            if runs_on_existing && operations.has(Operation::Create) {
                invocations.push(Invocation::Existing);
            }
            for invocation in invocations {
                let trigger = (api.clone(), invocation);
                if !candidates.contains(&trigger) {
                    candidates.push(trigger);
                }
            }
        }
    }
    Ok(candidates)
}

/// Whether the rule does nothing when it is invoked in this way, whatever the object is.
fn does_nothing(compiler: &RuleCompiler<'_>, triggers: &Triggers, invocation: Invocation) -> bool {
    let ignored_caveats = RefCell::default();
    let info = RuleInfo {
        invocations: [invocation].into_iter().collect(),
        caveats: &ignored_caveats,
        ..compiler.info(triggers)
    };
    let scope = compiler.scope(&info);
    let Ok(preconditions) = scope.conditions(&compiler.program.gate.preconditions) else {
        return false;
    };
    match &compiler.program.body {
        _ if preconditions.is(false) => true,
        // A check that always passes is dropped only for deletes. For other operations the pass shows in a report.
        Body::Validate(rule) if invocation.operation() == Operation::Delete && !preconditions.can_fail() => {
            validate::holds(&rule.check, &request::object(&scope), &scope).is_ok_and(|holds| holds.is(true))
        }
        _ => false,
    }
}
