//! Mutation of the stored objects that a trigger leads to.

use pintle_policy::cel::{Mutations, Program, SLOTS, TargetRule, Targets};
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::{Value, Wildcard};
use smallvec::smallvec;

use super::exceptions::{self, ExceptionResult};
use super::host::Host;
use super::mutate;
use super::scope::Scope;
use super::wording::Wording;
use crate::context::{Context, Verdicts};
use crate::trace::Step;
use crate::{Effect, Origin, Reason, Request, Target, Verdict, matches, world};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Expression(#[from] pintle_cel::Error),
    #[error(transparent)]
    World(#[from] world::Error),
    #[error("the expression must give Kubernetes objects, not {0}")]
    NotAnObject(&'static str),
}

/// A stored object, as a request for its resource, and the subresource through which it is written.
type Candidate<'a> = (Request, &'a str);

/// Gives one verdict for each target, or one for the trigger if it leads nowhere. Exceptions are about targets.
pub(super) fn run(program: &Program, mutations: &Mutations, targets: &Targets, cx: Context<'_>) -> Verdicts {
    let wording = Wording::of(cx);
    if let Some(unmet) = Scope::new(&Host::new(cx, cx.request)).unmet(&program.conditions) {
        return smallvec![unmet];
    }
    if cx.probing {
        return smallvec![wording.passed()];
    }
    let change = |(target, subresource): &Candidate<'_>| {
        let verdict = match matches(&targets.matcher, target, cx.policy_access.world()) {
            Ok(false) => return None,
            Err(error) => wording.not_evaluated(&error).because(Reason::from(&error)),
            Ok(true) => {
                let host = Host::new(cx, target);
                let mut scope = Scope::new(&host);
                let work = || {
                    if let ExceptionResult::Decided(verdict) = exceptions::check(&scope, None) {
                        return verdict;
                    }
                    scope.unmet(&targets.conditions).unwrap_or_else(|| {
                        let verdict = mutate::run(mutations, &mut scope);
                        scope.add_audit_annotations(program, verdict)
                    })
                };
                host.with_look_up_reason(
                    cx.trace
                        .step(|| Step::about("target", target.object()), work, |_, _, _| {}),
                )
            }
        };
        Some(for_target(target, subresource, verdict))
    };
    match candidates(targets, cx) {
        Ok(candidates) => candidates.iter().filter_map(change).collect(),
        Err(error) => {
            let reason = if let Error::World(error) = &error {
                Reason::from(error)
            } else {
                Reason::Evaluation
            };
            smallvec![
                wording
                    .not_evaluated(format_args!("failed to find targets: {error}"))
                    .because(reason)
            ]
        }
    }
}

fn for_target(target: &Request, subresource: &str, verdict: Verdict) -> Verdict {
    let before = target.object().clone();
    let after = if let Effect::Patched(after) = &verdict.effect {
        after.clone()
    } else {
        before.clone()
    };
    verdict.with_effect(Effect::Target(Box::new(Target {
        api: target.api().with_subresource(subresource),
        before,
        after,
    })))
}

fn candidates<'a>(targets: &'a Targets, cx: Context<'_>) -> Result<Vec<Candidate<'a>>, Error> {
    // A run on existing objects visits each of them as a trigger, so each needs to mutate only itself.
    if targets.implicit && cx.request.origin == Origin::Existing {
        return Ok(vec![(cx.request.clone(), "")]);
    }
    let mut found = Vec::new();
    if let Some(expression) = &targets.expression {
        let host = Host::new(cx, cx.request);
        let mut scope = Scope::new(&host);
        scope.activation.bind(SLOTS.object, cx.request.subject());
        let given = scope.value(expression)?;
        for object in super::generate::objects(&given) {
            if object.kind().is_empty() {
                return Err(Error::NotAnObject(object.type_name()));
            }
            let api = cx
                .policy_access
                .resolve(&TypePattern::kind(object.api_version(), object.kind()))?;
            cx.policy_access.confine(&api, object.namespace())?;
            let rule = targets.rules.iter().find(|rule| rule.types.matches(&api));
            found.push((
                Request::existing(api, object.clone()),
                rule.map_or("", |rule| &rule.subresource),
            ));
        }
        return Ok(found);
    }
    let mut known = std::collections::HashSet::new();
    for rule in &targets.rules {
        for api in cx.policy_access.world().types(&rule.types)? {
            let objects = read_objects(rule, &api, targets, cx)?.into_iter();
            let new = objects.filter(|it| known.insert((api.gvr(), it.namespace().to_owned(), it.name().to_owned())));
            found.extend(new.map(|object| (Request::existing(api.clone(), object), rule.subresource.as_str())));
        }
    }
    Ok(found)
}

/// Reads objects by name if their namespace is known, since a role often grants `get` without `list`.
fn read_objects(
    rule: &TargetRule,
    api: &ApiType,
    targets: &Targets,
    cx: Context<'_>,
) -> Result<Vec<Value>, world::Error> {
    let namespace = cx.policy_access.confine(api, "")?;
    if rule.names.is_empty() || (api.namespaced && namespace.is_empty()) {
        let names = world::Names {
            namespace: None,
            any_of: rule.names.iter().cloned().map(Wildcard::new).collect(),
        };
        return Ok(cx
            .policy_access
            .list_named(api, namespace, &targets.selector, &names)?
            .items()
            .to_vec());
    }
    rule.names
        .iter()
        .filter_map(|name| cx.policy_access.get(api, namespace, name).transpose())
        .collect()
}
