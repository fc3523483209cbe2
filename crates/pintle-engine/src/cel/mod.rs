//! Runs the programs of the CEL front end: exceptions, then conditions, then the body.

mod autogen;
mod exceptions;
mod generate;
mod host;
mod merge;
mod mutate;
mod params;
mod scope;
mod targets;
mod trace;
mod validate;
mod verify_images;
mod wording;

use pintle_policy::cel::{Body, Program, SLOTS, Templates};
use pintle_value::Value;
use smallvec::smallvec;

use self::exceptions::Answer;
use self::host::Host;
use self::scope::Scope;
use self::wording::Wording;
use crate::context::{Context, Verdicts};
use crate::trace::Step;
use crate::{Effect, Request, Status, Verdict};

pub(crate) fn run(program: &Program, cx: Context<'_>) -> Verdicts {
    match &program.body {
        Body::MutateExisting(mutations, targets) => targets::run(program, mutations, targets, cx),
        _ => smallvec![judge(program, cx)],
    }
}

/// Runs a program that is about the request's own object.
pub(crate) fn judge(program: &Program, cx: Context<'_>) -> Verdict {
    let mut verdict = match (&program.params, program.templates) {
        (None, None) => once(program, cx, None),
        (None, Some(Templates::At(_))) => autogen::on_controller(program, cx),
        (None, Some(Templates::Anywhere)) => autogen::on_workload(program, cx),
        (Some(params), _) => match params::find(params, cx) {
            Ok(found) => for_each(program, cx, &found),
            Err(error) => error.verdict(),
        },
    };
    verdict.properties.extend_from_slice(&program.properties);
    verdict
}

/// The first failure decides. Each run sees the mutations of those before it.
fn for_each(program: &Program, cx: Context<'_>, params: &[Value]) -> Verdict {
    let mut decided: Option<Verdict> = None;
    let mut patched: Option<Request> = None;
    let mut all = params.iter();
    while let Some(params) = all.next() {
        let request = patched.as_ref().unwrap_or(cx.request);
        let run = |params| {
            let work = || once(program, Context { request, ..cx }, Some(params));
            cx.trace.step(|| Step::about("params", params), work, |_, _, _| {})
        };
        let verdict = run(params);
        match (verdict.status, &verdict.effect) {
            (Status::Fail | Status::Error, _) => {
                cx.trace.with(|_| all.map(run).for_each(drop));
                return verdict;
            }
            (_, Effect::Patched(object)) => patched = Some(cx.request.clone().with_object(object.clone())),
            (Status::Skip, _) if decided.is_some() => continue,
            _ if patched.is_some() => continue,
            _ => {}
        }
        decided = Some(verdict);
    }
    decided.unwrap_or_else(|| Wording::of(cx).passed())
}

fn once(program: &Program, cx: Context<'_>, params: Option<&Value>) -> Verdict {
    let host = Host::new(cx, cx.request);
    let mut scope = Scope::new(&host);
    if let Some(params) = params {
        scope.activation.bind(SLOTS.params, params);
    }
    let withheld = match exceptions::consult(&scope, program.templates) {
        Answer::Decided(verdict) => return verdict,
        Answer::Run(withheld) => withheld,
    };
    if let Some(unmet) = scope.unmet(&program.conditions) {
        return host.attribute(unmet);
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
    let verdict = host.attribute(scope.annotate(program, verdict));
    match withheld {
        Some(withheld) => withheld.explain(verdict),
        None => verdict,
    }
}
