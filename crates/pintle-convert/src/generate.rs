//! `generate` rules.

use pintle_policy::Family;
use pintle_policy::classic::generate::{Generation, Product};
use pintle_policy::classic::mutate::Address;
use pintle_policy::classic::template::{Document, Template};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Value, json};

use crate::cel::{Expr, Loop, LoopKind, Var};
use crate::draft::{Draft, Tree};
use crate::findings::{Caveat, Result, at, unsupported};
use crate::holes::Holes;
use crate::matching::selects;
use crate::occasions::Occasions;
use crate::request::is_same_resource;
use crate::scope::Scope;
use crate::term::Term;

pub(crate) fn draft(
    rule: &Generation,
    generation: &pintle_policy::Generation,
    mut draft: Draft,
    preconditions: &[Expr],
    scope: &Scope<'_>,
) -> Result<Draft> {
    let occasions = scope.rule.occasions;
    let switches = [
        ("synchronize", Some(true).filter(|_| generation.synchronize)),
        ("generateExisting", Some(true).filter(|_| occasions.existing)),
        (
            "orphanDownstreamOnPolicyDelete",
            generation.orphan.or(renames_a_clone(rule).then_some(true)),
        ),
    ];
    for (name, enabled) in switches
        .into_iter()
        .filter_map(|(name, enabled)| Some((name, enabled?)))
    {
        draft.settings.set(&["evaluation", name, "enabled"], enabled);
    }
    if !generation.skip_own_requests {
        draft.settings.set(&["evaluation", "skipBackgroundRequests"], false);
    }
    if generation.server_side_apply {
        draft.settings.set(&["useServerSideApply"], true);
    }
    let reached = Occasions {
        requests: occasions.operations(),
        ..occasions
    };
    draft.selection.push((
        "occasion".into(),
        reached.test(|occasion| occasions.iter().any(|own| own == occasion)),
    ));

    let yes = Expr::literal(true);
    let guard = draft.gate(preconditions, false);
    let calls = match rule {
        Generation::Once(product) => vec![scope.checked(|| make(product, scope))?],
        Generation::ForEach(loops) => {
            let calls = loops.iter().map(|each| {
                let (inner, element, preconditions) = scope.enter(each, &scope.list(each, Term::strict)?)?;
                let call = preconditions.choose(&at(&each.at, inner.checked(|| make(&each.body, &inner)))?, &yes);
                Ok(element.iterate(LoopKind::All, &element.list.items(), yes.clone(), call))
            });
            calls.collect::<Result<_>>()?
        }
    };
    let entries = calls
        .iter()
        .map(|call| Tree::Map(vec![("expression", Tree::Test(guard.choose(call, &yes)))]));
    Ok(Draft {
        family: Family::Generating,
        body: vec![("generate", Tree::List(entries.collect()))],
        ..draft
    })
}

/// Such a copy is made from its source's fields, and must be told to stay when its policy goes, as clones do.
fn renames_a_clone(rule: &Generation) -> bool {
    let renames = |product: &Product| matches!(product, Product::Clone { address, name, .. } if name.literal().is_none() || address.name.literal() != name.literal());
    match rule {
        Generation::Once(product) => renames(product),
        Generation::ForEach(loops) => loops.iter().any(|each| renames(&each.body)),
    }
}

impl Scope<'_> {
    /// The one type that an `apiVersion`, which may be empty, and a kind name.
    pub(crate) fn resolve_kind(&self, api_version: &str, kind: &str) -> Result<ApiType> {
        let mut found = pintle_schema::resolve(&TypePattern::kind(api_version, kind), self.rule.known_types);
        let known = |api: &ApiType| self.rule.known_types.iter().find(|known| is_same_resource(known, api));
        let Some(mut api) = found
            .pop()
            .filter(|api| found.is_empty() && api.group != "*" && !kind.contains(['*', '?']))
        else {
            return unsupported(format_args!(
                "{kind} needs an apiVersion, since it names no one known type"
            ));
        };
        match known(&api) {
            Some(known) if api_version.is_empty() => api.version = known.version.clone(),
            Some(_) => {}
            None => self.note(Caveat::UnknownKind(api.kind.clone())),
        }
        Ok(api)
    }

    pub(crate) fn resolve_address(&self, address: &Address) -> Result<ApiType> {
        match (address.api_version.literal(), address.kind.literal()) {
            (Some(api_version), Some(kind)) => self.resolve_kind(api_version, kind),
            _ => unsupported("the kind or its apiVersion has a variable"),
        }
    }
}

fn apply(namespace: &Expr, objects: Expr, scope: &Scope<'_>) -> Result<Expr> {
    match scope.rule.home {
        "" => Ok(Expr::fallible("generator.Apply", [namespace.clone(), objects])),
        _ if scope.is_home(namespace) => Ok(Expr::fallible("generator.Apply", [objects])),
        _ => unsupported("a namespaced CEL policy generates only in its own namespace"),
    }
}

fn make(product: &Product, scope: &Scope<'_>) -> Result<Expr> {
    let text = |template: &Template| scope.text(template).map(|text| text.value);
    match product {
        Product::Data { address, data } => {
            let object = described(address, data, scope)?.named("downstream");
            apply(&text(&address.namespace)?, Expr::list([object]), scope)
        }
        Product::Clone {
            address,
            namespace: from,
            name: original,
        } => {
            let api = scope.resolve_address(address)?;
            let (namespace, name, from, original) = (
                text(&address.namespace)?,
                text(&address.name)?,
                text(from)?,
                text(original)?,
            );
            let source = scope
                .get(&api.api_version(), &api.plural, &from, &original)?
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
        Product::CloneList {
            into,
            from,
            kinds,
            selector,
        } => {
            let (into, from) = (text(into)?, text(from)?);
            let Some(Ok(selector)) = selector.fixed().map(Selector::parse) else {
                return unsupported("the selector has a variable");
            };
            let lists = kinds.iter().map(|kind| {
                let Some(kind) = kind.literal() else {
                    return unsupported("a kind has a variable");
                };
                let (api_version, kind) = kind.rsplit_once('/').unwrap_or(("", kind));
                let api = scope.resolve_kind(api_version, kind)?;
                let list = scope.list_of(&api.api_version(), &api.plural, &from, None)?;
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
fn described(address: &Address, data: &Document, scope: &Scope<'_>) -> Result<Expr> {
    let api = scope.resolve_address(address)?;
    let mut holes = Holes::new(scope);
    let content = holes.mark_document(data)?;
    if content.as_str().is_some() || content["metadata"].as_str().is_some() {
        return unsupported("a variable gives the whole object, or all of its metadata");
    }
    let name = holes.mark(&address.name)?;
    let mut object =
        json!({"apiVersion": api.api_version(), "kind": api.kind, "metadata": {"name": holes.as_text(&name)?}});
    for (key, member) in content["metadata"]
        .entries()
        .filter(|(key, _)| !["name", "namespace"].contains(&key.as_str()))
    {
        object.set(&["metadata", key], member);
        // A variable that stands alone keeps its type, and the API server takes only text here.
        for (name, value) in member.entries().filter(|_| key == "labels" || key == "annotations") {
            let text = match value {
                Value::String(marked) => holes.as_text(marked)?.into(),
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
    Ok(holes.fill(&object)?.term()?.value)
}

/// A stored object under another name, without what the API server has added to it.
fn renamed(source: &Expr, name: &Expr) -> Expr {
    let own = Term::new(source.clone(), pintle_schema::Type::Resource).field("metadata");
    let copied = ["labels", "annotations"].map(|map| (Expr::literal(map), own.field(map).or_value(&Expr::map([]))));
    let metadata = Expr::map([(Expr::literal("name"), name.clone())].into_iter().chain(copied));
    let (key, value) = (Var::new("key"), Var::new("value"));
    let member = key.expr().equals("metadata").choose(&metadata.as_dyn(), &value.expr());
    let entry = Expr::map([(key.expr(), member)]);
    source.iterate(
        Loop {
            kind: LoopKind::Entries,
            index: Some(key),
            item: value,
        },
        Expr::literal(true),
        entry,
    )
}
