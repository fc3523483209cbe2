//! Runs the rules of ClusterPolicy, Policy and the cleanup policies.
//!
//! A rule that has matched goes through these steps:
//!
//! 1. Its `context` is declared. An entry is loaded when it is first read, unless deferred loading is off.
//! 2. Its `preconditions` are evaluated, and give `skip` if they do not hold.
//! 3. Its exceptions are evaluated, and give `skip` if one applies.
//! 4. Its body runs: `validate`, `mutate`, `generate` or `verifyImages`.
//! 5. A failed update becomes a `skip` if `allowExistingViolations` covers all of its violations.

mod attestors;
mod error;
mod existing;
mod manifest_diff;

mod generate;
mod images;

mod manifests;
mod merge;
mod mismatch;
mod mutate;
mod operator;
mod pattern;

mod run;
mod scalar;
mod scope;
mod standards;
mod trace;
mod validate;
mod verify_images;

use pintle_policy::Guard;
use pintle_policy::classic::{Body, Program};
use pintle_value::Str;
use scope::{conditions, render};
use smallvec::smallvec;

use self::error::Error;
use self::run::Run;
use self::scope::Scope;
use crate::context::{Context, Verdicts};
use crate::exemption::{ExceptionError, Exemption};
use crate::{Reason, Status, Verdict};

const UNMET: &str = "preconditions not met";

pub(crate) fn run(program: &Program, cx: Context<'_>) -> Verdicts {
    let mut verdicts = run_once(program, cx);
    if let (Body::Validate(rule), [verdict]) = (&program.body, &mut *verdicts)
        && verdict.status == Status::Fail
        && rule.allows_existing
        && existing::has_only_existing_violations(program, rule, cx)
    {
        let message = "skipping the rule evaluation as pre-existing violations are allowed";
        let is_the_rules = |(key, _): &(Str, Str)| program.properties.iter().any(|(own, _)| own == key);
        let properties = std::mem::take(&mut verdict.properties)
            .into_iter()
            .filter(is_the_rules)
            .collect();
        *verdict = Verdict {
            properties,
            ..Verdict::skip(Reason::ExistingViolation, message)
        };
    }
    verdicts
}

fn run_once(program: &Program, cx: Context<'_>) -> Verdicts {
    let run = Run::new(program, cx);
    let in_context = |scope: Scope<'_>| {
        scope.with_context(&program.gate.context, |scope| {
            let mut verdicts = run_body(program, scope).unwrap_or_else(|error| smallvec![error.verdict()]);
            if !program.properties.is_empty() {
                let fill = |(key, template): &(Str, _)| Some((key.clone(), render::text(scope, template).ok()?));
                verdicts
                    .iter_mut()
                    .for_each(|verdict| verdict.properties.extend(program.properties.iter().filter_map(fill)));
            }
            Ok(verdicts)
        })
    };
    let verdicts = match program.body {
        Body::Delete => run.scope().with("target", cx.request.subject(), in_context),
        _ => in_context(run.scope()),
    };
    verdicts.unwrap_or_else(|error| smallvec![error.verdict()])
}

fn run_body(program: &Program, scope: Scope<'_>) -> Result<Verdicts, Error> {
    let cx = scope.run.cx;
    let images = match &program.body {
        Body::VerifyImages(checks) => match verify_images::select(checks, scope) {
            Ok(none) if none.is_empty() => return Ok(Verdicts::new()),
            Ok(found) => found,
            Err(unverified) => return Ok(smallvec![unverified.verdict()]),
        },
        _ => Vec::new(),
    };
    let decision = conditions::decide(scope, &program.gate.preconditions)
        .map_err(Error::during("failed to evaluate preconditions"))?;
    if !decision.holds {
        return Ok(smallvec![match program.body {
            Body::Delete => Verdict::fail(conditions::explain(scope, "conditions not met", &decision)),
            _ => Verdict::skip(Reason::ConditionsNotMet, conditions::explain(scope, UNMET, &decision)),
        }]);
    }
    let exemption = exemption(scope)?;
    if let Some(verdict) = exemption.verdict(|_, keys| format!("rule is skipped due to policy exceptions{keys}")) {
        return Ok(smallvec![verdict]);
    }
    let verdict = match &program.body {
        _ if cx.probing => Some(Verdict::pass("")),
        Body::Validate(rule) => validate::run(rule, &exemption, scope)?,
        Body::VerifyImages(checks) => Some(verify_images::run(checks, &images, scope)),
        Body::Mutate(mutation) => mutate::run(mutation, scope)?,
        Body::MutateExisting(targets, mutation) => return Ok(mutate::run_on_targets(targets, mutation, scope)),
        Body::Generate(generation) => Some(generate::run(generation, scope)?),
        Body::Delete => Some(Verdict::pass("")),
    };
    Ok(verdict.into_iter().collect())
}

/// An exception whose conditions cannot be evaluated exempts nothing, and the rule runs.
fn exemption(scope: Scope<'_>) -> Result<Exemption, Error> {
    let cx = scope.run.cx;
    let holds = |guard: &Guard| match guard {
        Guard::Classic(guard) => Ok(conditions::decide(scope, &guard.conditions).is_ok_and(|decision| decision.holds)),
        Guard::Cel(_) => Ok(false),
    };
    Exemption::find(cx, || Some(cx.request.address()), |_, guard| holds(guard)).map_err(|error| match error {
        ExceptionError::Match(cause) => Error::World(cause),
        ExceptionError::Condition(cause) => Error::invalid(cause),
    })
}
