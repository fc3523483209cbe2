//! Runs a policy's mutations on one object.

use pintle_policy::cel::{Mutation, Mutations, SLOTS};
use pintle_value::{Str, Value, json, patch};

use super::merge::{self, Shape};
use super::scope::Scope;
use crate::{Effect, Origin, Reason, Verdict, world};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Expression(#[from] pintle_cel::Error),
    #[error("an apply configuration must be an Object, not {0}")]
    NotAnObject(&'static str),
    #[error("failed to read the object's schema: {0}")]
    Schema(#[from] world::Error),
    #[error("error applying patch: {0}")]
    Merge(#[from] merge::Error),
    #[error("not a list of JSONPatch operations: {0}")]
    Operations(#[from] json::Error),
    #[error("JSON Patch: {0}")]
    Patch(#[from] patch::Error),
    #[error("the result of a mutation must be an object, not {0}")]
    ResultNotAnObject(&'static str),
}

/// Applies all the mutations or none. The effect is there only if the object has changed.
pub(super) fn run<'a>(mutations: &'a Mutations, scope: &mut Scope<'a>) -> Verdict {
    let host = scope.host;
    let original = host.subject.object();
    let is_document = matches!(host.subject.origin, Origin::Payload(_));
    let mut object = original.clone();
    if original.is_null() {
        // A delete has no object to change.
        return scope.wording().passed();
    }
    for step in &mutations.steps {
        match apply(step, mutations.replace_atomic, &object, scope) {
            Ok(changed) => object = changed,
            // A failed `test` is how a patch says that it does not apply. In JSON mode, that skips the whole policy.
            Err(Error::Patch(patch::Error::Test(_))) if is_document => {
                return Verdict::skip(Reason::ConditionsNotMet, Str::new_static("JSON Patch test failed"));
            }
            Err(Error::Patch(patch::Error::Test(_))) => {}
            Err(error) => return scope.wording().not_evaluated(error),
        }
        if is_document {
            // A new scope computes the variables afresh.
            *scope = Scope::new(host);
        }
        scope.activation.set(SLOTS.object, object.clone());
    }
    let effect = if object == *original {
        Effect::None
    } else {
        Effect::Patched(object)
    };
    scope.wording().passed().with_effect(effect)
}

fn apply<'a>(step: &'a Mutation, replace_atomic: bool, object: &Value, scope: &Scope<'a>) -> Result<Value, Error> {
    match step {
        Mutation::Apply(expression) => {
            let configuration = scope.value(expression)?;
            if configuration.as_object().is_none() {
                return Err(Error::NotAnObject(configuration.type_name()));
            }
            let definition;
            let shape = match Shape::built_in(object) {
                Some(shape) => shape,
                None => {
                    definition = scope
                        .host
                        .cx
                        .policy_access
                        .world()
                        .schema(&object.gvk())?
                        .unwrap_or_default();
                    Shape::Resource(&definition)
                }
            };
            Ok(merge::apply(object, &configuration, shape, replace_atomic)?)
        }
        Mutation::Patch(expression) => {
            let operations: Vec<patch::Operation> = json::from_value(&scope.value(expression)?)?;
            let patched = patch::apply(object, &operations, patch::Mode::Kubernetes)?;
            if patched.as_object().is_none() {
                return Err(Error::ResultNotAnObject(patched.type_name()));
            }
            Ok(patched)
        }
    }
}
