//! Works out the objects that a `generate` rule asks for.

use pintle_policy::classic::generate::{GenerateTarget, Generation, listed_type};
use pintle_policy::classic::mutate::Address;
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Str, Value};

use super::error::Error;
use super::scope::{Scope, conditions, render};
use crate::world;
use crate::{Effect, Generated, PartlyGenerated, Verdict};

/// An element that fails does not keep the others from being made.
pub(super) fn run(generation: &Generation, scope: Scope<'_>) -> Result<Verdict, Error> {
    let mut result = PartlyGenerated::default();
    let mut failures = Vec::new();
    match generation {
        Generation::Once(product) => failures.extend(generate(product, scope, &mut result).err()),
        Generation::ForEach(loops) => {
            for each in loops {
                let elements = conditions::elements(scope, each)
                    .map_err(|error| failures.push(error))
                    .unwrap_or_default();
                for element in elements.iter().enumerate() {
                    match conditions::visit(scope, each, element, |scope| generate(&each.body, scope, &mut result)) {
                        Err(error) if error.is_over_limit() => return Err(error),
                        visited => failures.extend(visited.err()),
                    }
                }
            }
        }
    }
    result.lacks_only_sources = failures.len() == result.missing_sources.len();
    result.is_otherwise_whole = result.lacks_only_sources;
    Ok(match failures.into_iter().next() {
        None => Verdict::pass("").with_effect(Effect::Generated(result.generated)),
        Some(first) => result.explain(first.verdict()),
    })
}

fn generate(product: &GenerateTarget, scope: Scope<'_>, result: &mut PartlyGenerated) -> Result<(), Error> {
    let policy_access = scope.run.cx.policy_access;
    match product {
        GenerateTarget::Data { address, data } => {
            let (api, namespace, name) = locate(address, scope)?;
            let data = match render::document(scope, data)?.into_owned() {
                data @ (Value::Null | Value::Object(_)) => data,
                other => {
                    return Err(Error::Type {
                        expected: "a map for generate.data",
                        found: other.type_name(),
                    });
                }
            };
            result.generated.push(Generated {
                object: with_identity(with_text_labels(data), &api, &namespace, &name),
                source: None,
            });
        }
        GenerateTarget::Clone {
            address,
            namespace: from,
            name: original,
        } => {
            let (api, namespace, name) = locate(address, scope)?;
            let from = render::text(scope, from)?;
            let original = render::text(scope, original)?;
            let Some(source) = policy_access.get(&api, &from, &original)? else {
                result.missing_sources.push(PartlyGenerated::name(
                    &api,
                    policy_access.confine(&api, &from)?,
                    &original,
                ));
                let cause = format!("source resource {} {from}/{original} not found", api.kind);
                return Err(world::Error::NotFound(cause).into());
            };
            result.generated.extend(copy(source, &api, &namespace, &name));
        }
        GenerateTarget::CloneList {
            into,
            from,
            kinds,
            selector,
        } => {
            let into = render::text(scope, into)?;
            let from = render::text(scope, from)?;
            let selector = Selector::parse(&*render::document(scope, selector)?).map_err(Error::invalid)?;
            for kind in kinds {
                let kind = render::text(scope, kind)?;
                let api = policy_access
                    .resolve(&listed_type(&kind).ok_or_else(|| world::Error::UnknownType(kind.into()))?)?;
                let into = policy_access.confine(&api, &into)?;
                let sources = policy_access.list(&api, &from, &selector)?;
                result.generated.extend(
                    sources
                        .items()
                        .iter()
                        .filter_map(|source| copy(source.clone(), &api, into, source.name())),
                );
            }
        }
    }
    Ok(())
}

/// The type, namespace and name of what is to be made, confined to what the policy may write.
fn locate(address: &Address, scope: Scope<'_>) -> Result<(ApiType, Str, Str), Error> {
    let policy_access = scope.run.cx.policy_access;
    let namespace = render::text(scope, &address.namespace)?;
    let api_version = render::text(scope, &address.api_version)?;
    let kind = render::text(scope, &address.kind)?;
    let api = match policy_access.resolve(&TypePattern::kind(&api_version, &kind)) {
        // The kind may not be served yet, or there may be no cluster. The writer resolves it again.
        Err(world::Error::UnknownType(_) | world::Error::Unavailable(_)) => {
            ApiType::new(&api_version, &kind, "", !namespace.is_empty())
        }
        resolved => resolved?,
    };
    let namespace = policy_access.confine(&api, &namespace)?.into();
    Ok((api, namespace, render::text(scope, &address.name)?))
}

/// `None` if the copy would be the source itself.
fn copy(source: Value, api: &ApiType, namespace: &str, name: &str) -> Option<Generated> {
    let is_same_namespace = source.namespace() == namespace;
    if is_same_namespace && source.name() == name {
        return None;
    }
    let mut object = source.clone();
    object.unset_server_metadata();
    // An owner in another namespace counts as gone, and the garbage collector would delete the copy.
    if !is_same_namespace {
        object.unset(&["metadata", "ownerReferences"]);
    }
    Some(Generated {
        object: with_identity(object, api, namespace, name),
        source: Some(source),
    })
}

/// A variable that stands alone keeps its type, and the API server takes only text in a label or an annotation.
fn with_text_labels(mut data: Value) -> Value {
    for map in ["labels", "annotations"] {
        for (key, value) in data["metadata"][map].clone().entries() {
            if !matches!(value, Value::Null | Value::String(_)) {
                data.set(&["metadata", map, key], value.to_string());
            }
        }
    }
    data
}

fn with_identity(content: Value, api: &ApiType, namespace: &str, name: &str) -> Value {
    let mut object = Value::object([("apiVersion", api.api_version()), ("kind", api.kind.clone())]);
    object.set(&["metadata"], &content["metadata"]);
    object.set(&["metadata", "name"], name);
    if namespace.is_empty() {
        object.unset(&["metadata", "namespace"]);
    } else {
        object.set(&["metadata", "namespace"], namespace);
    }
    for (key, member) in content
        .entries()
        .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
    {
        object.set(&[key], member);
    }
    object
}
