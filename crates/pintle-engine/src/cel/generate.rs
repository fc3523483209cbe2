//! Works out the objects that a GeneratingPolicy wants for one trigger.

use pintle_policy::cel::{Generator, Piece, Template};
use pintle_policy::matcher::TypePattern;
use pintle_value::Value;

use super::scope::Scope;
use crate::world::{self, PolicyAccess};
use crate::{Effect, Generated, PartlyGenerated, Verdict};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Expression(#[from] pintle_cel::Error),
    #[error(transparent)]
    World(#[from] world::Error),
    #[error("failed to evaluate placeholder {0:?}: {1}")]
    Placeholder(String, pintle_cel::Error),
    #[error("placeholder {0:?} embedded in a string must evaluate to a scalar, got {1}")]
    NotAScalar(String, &'static str),
    #[error("a generated resource must have {0}")]
    Incomplete(&'static str),
    #[error("there is nothing to copy")]
    NothingToCopy,
}

/// An entry or a document that fails does not keep the others from being made.
///
/// `resource.Get` gives null for an object that does not exist. A later failure is blamed on the missing source.
/// A policy that handles the null passes, but its list of objects counts as incomplete: the source may be missing
/// only for a moment, and its copies must not be deleted for that.
pub(super) fn run<'a>(generators: &'a [Generator], scope: &Scope<'a>) -> Verdict {
    let mut made = PartlyGenerated {
        lacks_only_sources: true,
        ..PartlyGenerated::default()
    };
    let mut first_failure = None;
    let mut note = |result: Result<(), Error>| {
        if let Err(error) = result {
            // A variable fails for each of its readers, though it is looked up only once.
            made.lacks_only_sources &= !scope.host.missing().is_empty();
            first_failure.get_or_insert(error);
        }
    };
    for generator in generators {
        match generator {
            Generator::Expression(expression) => note(scope.value(expression).map(drop).map_err(Error::from)),
            Generator::Documents(documents) => {
                for document in documents {
                    note(render(document, scope).and_then(|object| scope.host.generate(object.namespace(), &object)));
                }
            }
        }
    }
    made.generated = scope.host.take_generated();
    made.missing_sources = scope.host.missing();
    let wording = scope.wording();
    match (first_failure, made.missing_sources.first()) {
        (None, None) => wording.passed().with_effect(Effect::Generated(made.generated)),
        (None, Some(_)) => wording.passed().with_effect(Effect::PartlyGenerated(Box::new(made))),
        (Some(error), Some(source)) if made.lacks_only_sources => {
            let failure =
                wording.not_evaluated(format_args!("{} {:?} not found: {error}", source.kind(), source.name()));
            made.explain(failure)
        }
        (Some(error), _) => made.explain(wording.not_evaluated(error)),
    }
}

/// The objects in one object, a list object, or an array of either.
pub(super) fn objects(value: &Value) -> impl Iterator<Item = &Value> {
    let outer = value.as_array().map_or(std::slice::from_ref(value), |items| items);
    let inner = outer.iter().flat_map(|value| match value["items"].as_array() {
        Some(items) if value.name().is_empty() => items,
        _ => std::slice::from_ref(value),
    });
    inner.filter(|object| !object.is_null())
}

/// Places an object in a namespace. One that was read from the cluster is a clone, and keeps its source.
pub(super) fn in_namespace(
    given: &Value,
    namespace: &str,
    policy_access: PolicyAccess<'_>,
) -> Result<Generated, Error> {
    let name = [given.name(), given["metadata"]["generateName"].text()].concat();
    let parts = [
        ("an apiVersion", given.api_version()),
        ("a kind", given.kind()),
        ("a name", &name),
    ];
    if let Some((part, _)) = parts.into_iter().find(|(_, value)| value.is_empty()) {
        return Err(Error::Incomplete(part));
    }
    let api = policy_access.resolve(&TypePattern::kind(given.api_version(), given.kind()))?;
    let source = (!given.resource_version().is_empty()).then(|| given.clone());
    let mut object = given.clone();
    object.unset_server_metadata();
    if source.is_some() {
        object.unset(&["status"]);
        // Owners are looked for in the copy's own namespace, and it would be collected as garbage.
        object.unset(&["metadata", "ownerReferences"]);
    }
    match policy_access.confine(&api, namespace)? {
        "" => drop(object.unset(&["metadata", "namespace"])),
        namespace => object.set(&["metadata", "namespace"], namespace),
    }
    Ok(Generated { object, source })
}

fn render<'a>(template: &'a Template, scope: &Scope<'a>) -> Result<Value, Error> {
    let source = |expression: &pintle_cel::Program| expression.source().trim().to_owned();
    let evaluate = |expression| {
        scope
            .value(expression)
            .map_err(|error| Error::Placeholder(source(expression), error))
    };
    Ok(match template {
        Template::Fixed(value) => value.clone(),
        Template::Splice(expression) => evaluate(expression)?,
        Template::Text(pieces) => {
            let mut text = String::new();
            for piece in pieces {
                match piece {
                    Piece::Literal(literal) => text.push_str(literal),
                    Piece::Placeholder(expression) => match evaluate(expression)? {
                        Value::String(part) => text.push_str(&part),
                        scalar @ (Value::Bool(_) | Value::Int(_) | Value::Float(_)) => text += &scalar.to_string(),
                        other => return Err(Error::NotAScalar(source(expression), other.type_name())),
                    },
                }
            }
            text.into()
        }
        Template::Array(items) => items
            .iter()
            .map(|item| render(item, scope))
            .collect::<Result<Vec<_>, _>>()?
            .into(),
        Template::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| Ok((key.clone(), render(value, scope)?)));
            Value::Object(entries.collect::<Result<_, Error>>()?)
        }
    })
}
