//! Holds what a namespaced policy writes to the permissions that its author was checked for.

use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_policy::permissions::TTL_LABEL;
use pintle_value::Value;

use crate::context::Context;
use crate::world::{Error, PolicyAccess};
use crate::{Effect, Reason, Target, Verdict};

/// Turns a verdict whose effect goes beyond them into an error without that effect.
pub(crate) fn hold_to_permissions(cx: Context<'_>, verdict: &mut Verdict) {
    if !cx.entry.policy.id.kind.namespaced {
        return;
    }
    let Err(error) = permit(cx, &verdict.effect) else {
        return;
    };
    let effect = match &verdict.effect {
        Effect::Target(target) => Effect::Target(Box::new(Target {
            after: target.before.clone(),
            ..*target.clone()
        })),
        _ => Effect::None,
    };
    *verdict = Verdict::error(&error).because(Reason::from(&error)).with_effect(effect);
}

fn permit(cx: Context<'_>, effect: &Effect) -> Result<(), Error> {
    let policy_access = cx.policy_access;
    match effect {
        Effect::None => Ok(()),
        // Whoever sends the request writes the object.
        Effect::Patched(after) => permit_ttl(policy_access, cx.request.api(), cx.request.object(), after),
        Effect::Target(target) if target.after == target.before => Ok(()),
        Effect::Target(target) => {
            policy_access.permit("update", &target.api, target.before.name())?;
            permit_ttl(policy_access, &target.api, &target.before, &target.after)
        }
        Effect::Generated(_) | Effect::PartlyGenerated(_) => effect.generated().iter().try_for_each(|generated| {
            let api_version = generated.object.api_version();
            let kind = generated.object.kind();
            // An object can be described before its kind is served.
            let api = policy_access.resolve(&TypePattern::kind(api_version, kind));
            let api = api.unwrap_or_else(|_| ApiType::new(api_version, kind, "", true));
            policy_access.permit("create", &api, "")?;
            permit_ttl(policy_access, &api, Value::NULL, &generated.object)
        }),
    }
}

/// The webhook does not ask this of Pintle's own writes.
fn permit_ttl(policy_access: PolicyAccess<'_>, api: &ApiType, before: &Value, after: &Value) -> Result<(), Error> {
    let label = &after.labels()[TTL_LABEL];
    if label.is_null() || *label == before.labels()[TTL_LABEL] {
        return Ok(());
    }
    policy_access
        .permit("delete", &api.with_subresource(""), after.name())
        .map_err(|_| {
            policy_access.refuse(format_args!(
                "the label {TTL_LABEL}, since it does not name it and its author was not checked for delete"
            ))
        })
}
