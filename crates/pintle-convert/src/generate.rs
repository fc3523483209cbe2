//! `generate` rules.

use pintle_policy::Family;
use pintle_policy::classic::generate::{GenerateTarget, Generation};
use pintle_policy::classic::mutate::Address;
use pintle_policy::classic::template::{Document, Template};
use pintle_policy::matcher::Selector;
use pintle_value::{Value, json};

use crate::cel::{Access, Expr, Loop, LoopKind, Op, Var};
use crate::draft::{Draft, DraftValue};
use crate::findings::{Result, at, unsupported};
use crate::invocation::Invocations;
use crate::placeholders::Placeholders;
use crate::selector::selects;

use crate::scope::{Scope, resources};
use crate::term::Term;

pub(crate) fn draft(
    rule: &Generation,
    generation: &pintle_policy::Generation,
    mut draft: Draft,
    preconditions: &[Expr],
    scope: &Scope<'_>,
) -> Result<Draft> {
    let invocations = scope.rule.invocations;
    let mut switch = |name, enabled: bool| draft.settings.set(&["evaluation", name, "enabled"], enabled);
    if generation.synchronize {
        switch("synchronize", true);
    }
    if invocations.existing {
        switch("generateExisting", true);
    }
    if generation.orphan.is_some() || renames_a_clone(rule) {
        switch("orphanDownstreamOnPolicyDelete", generation.orphan.unwrap_or(true));
    }
    if !generation.skip_own_requests {
        draft.settings.set(&["evaluation", "skipBackgroundRequests"], false);
    }
    // Without sync, a classic rule only creates. A GeneratingPolicy with this field would apply again at each trigger,
    // and undo what users have changed.
    if generation.server_side_apply && generation.synchronize {
        draft.settings.set(&["useServerSideApply"], true);
    }
    let reached = Invocations {
        requests: invocations.operations(),
        ..invocations
    };
    draft.selection.push(invocations.match_condition(reached));

    let yes = Expr::literal(true);
    let guard = draft.add_preconditions(preconditions, false);
    let calls = match rule {
        Generation::Once(product) => vec![scope.checked(|| generate_call(product, scope))?],
        Generation::ForEach(loops) => {
            let calls = loops.iter().map(|each| {
                let (inner, element, preconditions) = scope.enter(each, &scope.list(each, Term::strict)?)?;
                let call = preconditions.choose(
                    &at(&each.at, inner.checked(|| generate_call(&each.body, &inner)))?,
                    &yes,
                );
                Ok(element.iterate(LoopKind::All, &element.list.items(), yes.clone(), call))
            });
            calls.collect::<Result<_>>()?
        }
    };
    let entries = calls
        .iter()
        .map(|call| DraftValue::Map(vec![("expression", DraftValue::Test(guard.choose(call, &yes)))]));
    draft.family = Family::Generating;
    draft.body = vec![("generate", DraftValue::List(entries.collect()))];
    Ok(draft.map(&without_indexed_loops))
}

/// Whether a clone gets another name than its source. Such a copy is built from the source's fields, and is told to
/// stay when its policy is deleted, as clones do.
fn renames_a_clone(rule: &Generation) -> bool {
    let renames = |product: &GenerateTarget| match product {
        GenerateTarget::Clone { address, name, .. } => {
            name.literal().is_none() || address.name.literal() != name.literal()
        }
        _ => false,
    };
    match rule {
        Generation::Once(product) => renames(product),
        Generation::ForEach(loops) => loops.iter().any(|each| renames(&each.body)),
    }
}

fn apply(namespace: &Expr, objects: Expr, scope: &Scope<'_>) -> Result<Expr> {
    match scope.rule.policy_namespace {
        "" => Ok(Expr::fallible("generator.Apply", [namespace.clone(), objects])),
        _ if resources::is_policy_namespace(scope, namespace) => Ok(Expr::fallible("generator.Apply", [objects])),
        _ => unsupported("a namespaced CEL policy generates only in its own namespace"),
    }
}

/// The call that generates the objects.
fn generate_call(product: &GenerateTarget, scope: &Scope<'_>) -> Result<Expr> {
    let text = |template: &Template| scope.text(template).map(|text| text.value);
    match product {
        GenerateTarget::Data { address, data } => {
            let object = data_object(address, data, scope)?.named("downstream");
            apply(&text(&address.namespace)?, Expr::list([object]), scope)
        }
        GenerateTarget::Clone {
            address,
            namespace: from,
            name: original,
        } => {
            let api = resources::resolve_address(scope, address)?;
            let namespace = text(&address.namespace)?;
            let name = text(&address.name)?;
            let from = text(from)?;
            let original = text(original)?;
            let source = resources::get(scope, &api.api_version(), &api.plural, &from, &original)?
                .value
                .named("source");
            let is_source = Expr::and([name.binary("==", &original), namespace.binary("==", &from)]);
            let copy = if name == original {
                source
            } else {
                renamed(&source, &name).named("copy")
            };
            Ok(is_source.or_else(&apply(&namespace, Expr::list([copy]), scope)?))
        }
        GenerateTarget::CloneList {
            into,
            from,
            kinds,
            selector,
        } => {
            let into = text(into)?;
            let from = text(from)?;
            let Some(Ok(selector)) = selector.fixed().map(Selector::parse) else {
                return unsupported("the selector has a variable");
            };
            let lists = kinds.iter().map(|kind| {
                let Some(kind) = kind.literal() else {
                    return unsupported("a kind has a variable");
                };
                let (api_version, kind) = kind.rsplit_once('/').unwrap_or(("", kind));
                let api = resources::resolve_kind(scope, api_version, kind)?;
                let list = resources::list(scope, &api.api_version(), &api.plural, &from, None)?;
                let item = Var::new("source");
                let labels = Term::new(item.expr(), list.ty.item()).field("metadata").field("labels");
                Ok(list
                    .value
                    .get("items")
                    .as_dyn()
                    .project(&item, selects(&selector, &labels)?, item.expr()))
            });
            let sources = Expr::concat(lists.collect::<Result<Vec<_>>>()?).named("sources");
            Ok(into.binary("==", &from).or_else(&apply(&into, sources, scope)?))
        }
    }
}

/// The object that a rule's `data` describes.
fn data_object(address: &Address, data: &Document, scope: &Scope<'_>) -> Result<Expr> {
    let api = resources::resolve_address(scope, address)?;
    let mut placeholders = Placeholders::new(scope);
    let content = placeholders.mark_document(data)?;
    if content.as_str().is_some() || content["metadata"].as_str().is_some() {
        return unsupported("a variable gives the whole object, or all of its metadata");
    }
    let name = placeholders.mark(&address.name)?;
    let mut object =
        json!({"apiVersion": api.api_version(), "kind": api.kind, "metadata": {"name": placeholders.as_text(&name)?}});
    for (key, member) in content["metadata"]
        .entries()
        .filter(|(key, _)| !["name", "namespace"].contains(&key.as_str()))
    {
        object.set(&["metadata", key], member);
        if key != "labels" && key != "annotations" {
            continue;
        }
        // A variable that stands alone keeps its type, and the API server takes only text here.
        for (name, value) in member.entries() {
            let text = match value {
                Value::String(marked) => placeholders.as_text(marked)?.into(),
                Value::Null => Value::Null,
                other => other.to_string().into(),
            };
            object.set(&["metadata", key, name], text);
        }
    }
    for (key, member) in content
        .entries()
        .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
    {
        object.set(&[key], member);
    }
    Ok(placeholders.fill(&object)?.term()?.value)
}

/// A stored object under another name. It keeps the UID and the resourceVersion, by which an engine knows a clone and
/// finds its source.
fn renamed(source: &Expr, name: &Expr) -> Expr {
    let own = Term::new(source.clone(), pintle_schema::Type::Resource).field("metadata");
    let mut metadata = vec![(Expr::literal("name"), name.clone())];
    for field in ["uid", "resourceVersion"] {
        metadata.push((Expr::literal(field), own.field(field).or_value(&Expr::literal(""))));
    }
    for field in ["labels", "annotations"] {
        metadata.push((Expr::literal(field), own.field(field).or_value(&Expr::map([]))));
    }
    let key = Var::new("key");
    let member = source.select(key.expr(), Access::Present);
    let member = key
        .expr()
        .equals("metadata")
        .choose(&Expr::map(metadata).as_dyn(), &member);
    map_from(&source.keys(), &key, key.expr(), member)
}

/// A map with one entry for each item of a list.
fn map_from(list: &Expr, item: &Var, key: Expr, value: Expr) -> Expr {
    let fields = ["key", "value"].map(Expr::literal);
    let entry = Expr::map(fields.clone().into_iter().zip([key, value]));
    let entries = list.project(item, Expr::literal(true), entry).named("entries");
    Expr::call("listObjToMap", [entries.clone(), entries].into_iter().chain(fields))
}

/// Rewrites the loops that have an index, which Kyverno's GeneratingPolicy lacks.
fn without_indexed_loops(expr: &Expr) -> Expr {
    let expr = expr.map_args(&without_indexed_loops);
    let (Op::Loop(each), [list, filter, body]) = expr.parts() else {
        return expr;
    };
    let Some(index) = &each.index else { return expr };
    if let (LoopKind::Entries, (Op::Map, [key, value])) = (each.kind, body.parts()) {
        return map_from(list, &each.item, key.clone(), value.clone());
    }
    let item = list.select(index.expr(), Access::Present);
    let [filter, body] = [filter, body].map(|part| part.substitute(&each.item, &item));
    let over_indexes = Loop {
        kind: each.kind,
        item: index.clone(),
        index: None,
    };
    Expr::call("lists.range", [list.len()]).iterate(over_indexes, filter, body)
}
