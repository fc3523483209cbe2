//! Runs the programs of the classic front end.

mod drift;
mod error;
mod gate;
mod generate;
mod images;
mod load;
mod manifests;
mod merge;
mod mutate;
mod operator;
mod pattern;
mod quorum;
mod render;
mod run;
mod scalar;
mod scope;
mod standards;
mod trace;
mod validate;
mod verify_images;

use pintle_policy::Guard;
use pintle_policy::classic::{Body, Program};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{Object, Str, Value};
use smallvec::smallvec;

use self::error::Error;
use self::run::Run;
use self::scope::Scope;
use crate::context::{Context, Verdicts};
use crate::exemption::Exemption;
use crate::{Request, Status, Verdict, matching};

const UNMET: &str = "preconditions not met";

pub(crate) fn run(program: &Program, cx: Context<'_>) -> Verdicts {
    let mut verdicts = run_once(program, cx);
    if let (Body::Validate(rule), [verdict]) = (&program.body, &mut *verdicts)
        && verdict.status == Status::Fail
        && rule.allows_existing
        && failed_before(program, cx)
    {
        *verdict = Verdict::skip("skipping the rule evaluation as pre-existing violations are allowed");
    }
    verdicts
}

/// Whether this is an update of an object that the rule would not have let be created.
fn failed_before(program: &Program, cx: Context<'_>) -> bool {
    if cx.request.operation() != Operation::Update {
        return false;
    }
    let (api, old) = (cx.request.api(), cx.request.old_object());
    // The object was not created through a subresource, nor need this user have created it. A rule that is only about
    // those therefore never met it.
    let own_api = ApiType::new(old.api_version(), old.kind(), &api.plural, api.namespaced);
    let stranger = Value::object([("username", "system:anonymous")]);
    let creation = Request::new(Operation::Create, own_api, old.clone()).with_user(stranger);
    let replay = cx.request.clone().with_object(old.clone());
    let request = &replay.with_old_object(Object::new().into()).with_operation(Operation::Create);
    matching::matches(&cx.entry.rule.matcher, &creation, cx.outside.world()) == Ok(true)
        && run_once(program, Context { request, trace: Default::default(), ..cx })
            .iter()
            .any(|verdict| verdict.status == Status::Fail)
}

fn run_once(program: &Program, cx: Context<'_>) -> Verdicts {
    let run = Run::new(program, cx);
    let in_context = |scope: Scope<'_>| {
        scope.with_context(&program.gate.context, |scope| {
            let mut verdicts = run_body(program, scope)?;
            if !program.properties.is_empty() {
                let fill = |(key, template): &(Str, _)| Some((key.clone(), scope.text(template).ok()?));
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
    verdicts.unwrap_or_else(|error| smallvec![Verdict::error(error)])
}

fn run_body(program: &Program, scope: Scope<'_>) -> Result<Verdicts, Error> {
    let cx = scope.run.cx;
    let images = match &program.body {
        Body::VerifyImages(checks) => match verify_images::select(checks, scope) {
            Ok(none) if none.is_empty() => return Ok(Verdicts::new()),
            Ok(found) => found,
            Err(objection) => return Ok(smallvec![objection.verdict()]),
        },
        _ => Vec::new(),
    };
    let decision =
        scope.decide(&program.gate.preconditions).map_err(Error::during("failed to evaluate preconditions"))?;
    if !decision.holds {
        return Ok(smallvec![match program.body {
            Body::Delete => Verdict::fail(scope.explain("conditions not met", &decision)),
            _ => Verdict::skip(scope.explain(UNMET, &decision)),
        }]);
    }
    // An exception whose conditions cannot be evaluated exempts nothing, and the rule runs.
    let exemption = Exemption::find(cx, cx.request, |guard| match guard {
        Guard::Classic(guard) => Ok(scope.decide(&guard.conditions).is_ok_and(|decision| decision.holds)),
        Guard::Cel(_) => Ok(false),
    });
    let exemption = exemption.map_err(Error::Invalid)?;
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
