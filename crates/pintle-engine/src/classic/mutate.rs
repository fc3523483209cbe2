//! Runs `mutate` rules, on the object of a request and on stored targets.

use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::mutate::{ElementMutation, Mutation, Target};
use pintle_policy::classic::overlay::Overlay;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::schema::Schema;
use pintle_value::patch::{self, Mode};
use pintle_value::{Value, Wildcard, json};

use super::error::Error;
use super::merge;
use super::scope::Scope;
use super::scope::render;
use super::scope::{Gated, conditions};
use super::trace::shapes;
use crate::context::Verdicts;
use crate::trace::Step;
use crate::world;
use crate::{Effect, Reason, Verdict};

/// A rule that has taken fewer steps cannot have made an object too large, so the object's size is not measured.
const FEW_STEPS: usize = 10_000;

/// `None` for a delete, which has no object.
pub(super) fn run(mutation: &Mutation, scope: Scope<'_>) -> Result<Option<Verdict>, Error> {
    let before = scope.run.cx.request.object();
    if before.is_null() {
        return Ok(None);
    }
    let after = apply_within_limits(mutation, before, scope)?;
    Ok(Some(if after == *before {
        unchanged(mutation)
    } else {
        mutated(&after).with_effect(Effect::Patched(after))
    }))
}

/// One verdict for each object, and one for each entry of `targets` whose objects could not be read.
pub(super) fn run_on_targets(targets: &[Target], mutation: &Mutation, scope: Scope<'_>) -> Verdicts {
    let mut verdicts = Verdicts::new();
    for target in targets {
        scope.run.reset_limits();
        match find_targets(target, scope) {
            Ok(found) => verdicts.extend(
                found
                    .into_iter()
                    .map(|(api, before)| mutate_target(target, mutation, api, before, scope)),
            ),
            Err(error) => verdicts.push(Error::during("failed to load targets")(error).verdict()),
        }
    }
    verdicts
}

fn mutate_target(target: &Target, mutation: &Mutation, api: ApiType, before: Value, scope: Scope<'_>) -> Verdict {
    scope.run.reset_limits();
    let work = || {
        scope.with("target", &before, |scope| {
            conditions::enter(scope, &target.gate, |scope| {
                apply_within_limits(mutation, &before, scope)
            })
        })
    };
    let gated = scope
        .tracer()
        .step(|| Step::about("target", &before), work, |_, _, _| {});
    let (verdict, after) = match gated {
        Ok(Gated::Ran(after)) if after != before => (mutated(&after), after),
        Ok(Gated::Ran(_)) => (unchanged(mutation), before.clone()),
        Ok(Gated::Skipped(decision)) => (
            Verdict::skip(
                Reason::ConditionsNotMet,
                conditions::explain(scope, super::UNMET, &decision),
            ),
            before.clone(),
        ),
        Err(error) => (error.verdict(), before.clone()),
    };
    verdict.with_effect(Effect::Target(Box::new(crate::Target { api, before, after })))
}

fn unchanged(mutation: &Mutation) -> Verdict {
    let is_loop = matches!(mutation, Mutation::ForEach(_));
    Verdict::skip(
        Reason::Unchanged,
        if is_loop {
            "0 elements processed"
        } else {
            "no patches applied"
        },
    )
}

fn mutated(object: &Value) -> Verdict {
    let kind = object.kind();
    let name = object.name();
    Verdict::pass(match object.namespace() {
        "" => format!("mutated {kind}/{name}"),
        namespace => format!("mutated {kind}/{name} in namespace {namespace}"),
    })
}

/// Values are shared, so a loop or a run of rules could otherwise build an object too large to write out.
fn apply_within_limits(mutation: &Mutation, object: &Value, scope: Scope<'_>) -> Result<Value, Error> {
    let after = apply(mutation, object, scope)?;
    if scope.run.budget.steps() > FEW_STEPS {
        render::size(&after)?;
    }
    Ok(after)
}

fn apply(mutation: &Mutation, object: &Value, scope: Scope<'_>) -> Result<Value, Error> {
    match mutation {
        Mutation::Merge(overlay) => {
            // A custom controller that autogen was asked to cover keeps its Pod template where a Deployment does.
            let schema = if scope.run.cx.entry.rule.derived && object.kind() != "CronJob" {
                Schema::of("apps/v1", "Deployment")
            } else {
                Schema::of(object.api_version(), object.kind())
            };
            let overlay = render::prepare(scope, overlay, |source| Ok(Overlay::new(source)))?;
            scope
                .tracer()
                .with(|trace| shapes::overlay(trace, scope, &overlay, object));
            Ok(merge::apply(&overlay, object, schema))
        }
        Mutation::Patch(patch) => {
            let operations = render::prepare(scope, patch, |source| json::from_value(source).map_err(Error::invalid))?;
            match patch::apply(object, &operations, Mode::Lenient) {
                Ok(patched @ Value::Object(_)) => Ok(patched),
                Ok(other) => Err(Error::Type {
                    expected: "the patch to leave an object",
                    found: other.type_name(),
                }),
                Err(error) => Err(Error::during("failed to patch resource")(error.into())),
            }
        }
        Mutation::ForEach(loops) => loops
            .iter()
            .enumerate()
            .try_fold(object.clone(), |object, (position, each)| {
                if position == 0 {
                    apply_loop(each, object, scope)
                } else {
                    with_current_object(&object, scope, |scope| apply_loop(each, object.clone(), scope))
                }
            }),
    }
}

/// Each loop of a list sees what the loops before it have done.
fn with_current_object(
    object: &Value,
    scope: Scope<'_>,
    body: impl FnOnce(Scope<'_>) -> Result<Value, Error>,
) -> Result<Value, Error> {
    if scope.run.cx.entry.rule.action.phase() == pintle_policy::Phase::MutateExisting {
        return scope.with("target", object, body);
    }
    let mut request = scope.variable("request")?.unwrap_or_default().into_owned();
    request.set(&["object"], object);
    scope.with("request", &request, body)
}

fn apply_loop(each: &ForEach<ElementMutation>, object: Value, scope: Scope<'_>) -> Result<Value, Error> {
    let elements = conditions::elements(scope, each)?;
    let step = |object: Value, element| {
        Ok(
            conditions::visit(scope, each, element, |scope| apply(&each.body.mutation, &object, scope))?
                .unwrap_or(object),
        )
    };
    let mut elements = elements.iter().enumerate();
    if each.body.descending {
        elements.try_rfold(object, step)
    } else {
        elements.try_fold(object, step)
    }
}

/// Reads a named object by itself, since a role often grants `get` without `list`.
fn find_targets(target: &Target, scope: Scope<'_>) -> Result<Vec<(ApiType, Value)>, Error> {
    let policy_access = scope.run.cx.policy_access;
    let address = &target.address;
    let types = TypePattern::kind(
        &render::text(scope, &address.api_version)?,
        &render::text(scope, &address.kind)?,
    );
    let selector = Selector::parse(&*render::document(scope, &target.selector)?).map_err(Error::invalid)?;
    let pattern = |template| {
        render::text(scope, template).map(|text| {
            if text.is_empty() {
                Wildcard::any()
            } else {
                Wildcard::new(text)
            }
        })
    };
    let namespaces = pattern(&address.namespace)?;
    let names = pattern(&address.name)?;
    let served = policy_access.world().types(&types)?;
    if served.is_empty() {
        return Err(world::Error::UnknownType(types.to_string()).into());
    }
    let mut found = Vec::new();
    for api in served {
        let namespace = policy_access.confine(&api, namespaces.literal().map_or("", |namespace| namespace))?;
        let parent = api.with_subresource("");
        let get = |api: &ApiType, namespace: &str, name: &str| {
            let missing = || world::Error::NotFound(format!("{} {name:?} not found", api.plural));
            policy_access.get(api, namespace, name)?.ok_or_else(missing)
        };
        let is_namespace_known = !api.namespaced || !namespace.is_empty();
        if let Some(name) = names.literal()
            && is_namespace_known
            && selector.is_empty()
        {
            found.push((api.clone(), get(&api, namespace, name)?));
            continue;
        }
        let wanted = world::Names {
            namespace: api.namespaced.then(|| namespaces.clone()),
            any_of: vec![names.clone()],
        };
        for object in policy_access
            .list_named(&parent, namespace, &selector, &wanted)?
            .items()
        {
            let object = if api == parent {
                object.clone()
            } else {
                get(&api, object.namespace(), object.name())?
            };
            found.push((api.clone(), object));
        }
    }
    Ok(found)
}
