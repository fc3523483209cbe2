//! Runs the kinds that are written in CEL. A program's exceptions come first, then its conditions, then its body.
//!
//! Each run has its own variables and cost budget, so nothing carries over between parameters, templates or targets.

mod autogen;
mod exceptions;
mod generate;
mod host;
mod merge;
mod mutate;
mod params;
mod runs;
mod scope;
mod targets;
mod trace;
mod validate;
mod verify_images;
mod wording;

use pintle_policy::cel::{Body, Program, SLOTS, Templates};
use pintle_value::Value;
use smallvec::smallvec;

use self::exceptions::ExceptionResult;
use self::host::Host;
use self::runs::Runs;
use self::scope::Scope;
use self::wording::Wording;
use crate::context::{Context, Verdicts};
use crate::trace::Step;
use crate::{Effect, Status, Verdict};

pub(crate) fn run(program: &Program, cx: Context<'_>) -> Verdicts {
    match &program.body {
        Body::MutateExisting(mutations, targets) => targets::run(program, mutations, targets, cx),
        _ => smallvec![run_on_object(program, cx)],
    }
}

/// Runs a program that is about the request's own object.
pub(crate) fn run_on_object(program: &Program, cx: Context<'_>) -> Verdict {
    let mut verdict = match (&program.params, program.templates) {
        (None, None) => run_once(program, cx, None),
        (None, Some(Templates::At(_))) => autogen::on_controller(program, cx),
        (None, Some(Templates::Anywhere)) => autogen::on_workload(program, cx),
        (Some(params), _) => match params::find(params, cx) {
            Ok(found) => for_each_params(program, cx, &found),
            Err(error) => error.verdict(),
        },
    };
    verdict.properties.extend_from_slice(&program.properties);
    verdict
}

/// Runs a program once for each parameter object. Each run sees the mutations of those before it.
fn for_each_params(program: &Program, cx: Context<'_>, all_params: &[Value]) -> Verdict {
    let mut runs = Runs::new(cx);
    let mut request = cx.request.clone();
    for params in all_params {
        let work = || {
            run_once(
                program,
                Context {
                    request: &request,
                    ..cx
                },
                Some(params),
            )
        };
        let mut verdict = cx.trace.step(|| Step::about("params", params), work, |_, _, _| {});
        if let Effect::Patched(object) = std::mem::take(&mut verdict.effect) {
            request = request.with_object(object);
        }
        runs.add(verdict);
        if runs.is_decided() && !cx.trace.wants_all() {
            break;
        }
    }
    match runs.finish() {
        None => Wording::of(cx).passed(),
        Some(verdict) if verdict.status == Status::Pass && request.object() != cx.request.object() => {
            verdict.with_effect(Effect::Patched(request.object().clone()))
        }
        Some(verdict) => verdict,
    }
}

fn run_once(program: &Program, cx: Context<'_>, params: Option<&Value>) -> Verdict {
    let host = Host::new(cx, cx.request);
    let mut scope = Scope::new(&host);
    if let Some(params) = params {
        scope.activation.bind(SLOTS.params, params);
    }
    let withheld = match exceptions::check(&scope, program.templates) {
        ExceptionResult::Decided(verdict) => return verdict,
        ExceptionResult::Run(withheld) => withheld,
    };
    if let Some(unmet) = scope.unmet(&program.conditions) {
        return host.with_look_up_reason(unmet);
    }
    let verdict = match &program.body {
        _ if cx.probing => return scope.wording().passed(),
        Body::Validate(validations) => validate::check(validations, &scope),
        Body::VerifyImages(policy) => verify_images::run(policy, &scope),
        Body::Respond(expressions) => validate::respond(expressions, &scope),
        Body::Mutate(mutations) | Body::MutateExisting(mutations, _) => mutate::run(mutations, &mut scope),
        Body::Generate(generators) => generate::run(generators, &scope),
        Body::Delete => scope.wording().passed(),
    };
    let verdict = host.with_look_up_reason(scope.add_audit_annotations(program, verdict));
    match withheld {
        Some(withheld) => withheld.explain(verdict, cx),
        None => verdict,
    }
}
