//! `mutate` rules, which become JSON patches.
//!
//! An apply configuration cannot say all that an overlay can, and cannot serve a Pod and its controllers at once. The
//! conditions in a patch see the object as it was before that patch, so each loop of a rule is a mutation of its own.

mod anchors;
mod json_patch;
mod overlay;
mod patches;
pub(crate) mod targets;

use pintle_policy::Family;
use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::mutate::{ElementMutation, Mutation};
use pintle_policy::matcher::ApiType;
use pintle_policy::schema::Schema;
use pintle_value::format_str;

use self::patches::{Location, Patches};
use crate::cel::{Expr, Op};
use crate::draft::{Draft, DraftValue};
use crate::findings::{Result, at, unsupported};
use crate::rule::RuleCompiler;
use crate::scope::is_same_resource;
use crate::scope::{Scope, all_in_order, request};
use crate::term::Term;

/// What is being mutated.
struct MutatedObject {
    object: Term,
    /// How the lists of each of its kinds merge.
    schemas: Vec<&'static Schema>,
}

impl MutatedObject {
    fn new(object: Term, types: &[ApiType], scope: &Scope<'_>) -> Self {
        let schema = |api: &ApiType| {
            let known = scope.rule.known_types.iter().find(|known| is_same_resource(known, api));
            Schema::of(&known.unwrap_or(api).api_version(), &api.kind)
        };
        Self {
            object,
            schemas: types.iter().map(schema).collect(),
        }
    }
}

/// In a MutatingPolicy all preconditions become match conditions, since an error there counts as one in the body does.
pub(crate) fn with_preconditions(mut draft: Draft, preconditions: &[Expr]) -> Draft {
    draft
        .conditions
        .push(("preconditions".into(), all_in_order(preconditions)));
    Draft {
        family: Family::Mutating,
        ..draft
    }
}

pub(crate) fn draft(
    mutation: &Mutation,
    draft: Draft,
    preconditions: &[Expr],
    compiler: &RuleCompiler<'_>,
    scope: &Scope<'_>,
) -> Result<Draft> {
    let mut subject = MutatedObject::new(request::object(scope), &scope.rule.types, scope);
    // A custom controller keeps its Pod template where a Deployment does.
    if compiler.rule.derived {
        subject.schemas.push(Schema::of("apps/v1", "Deployment"));
    }
    let mut draft = with_preconditions(draft, preconditions);
    draft.settings.set(&["reinvocationPolicy"], "IfNeeded");
    draft.settings.set(&["evaluation", "skipBackgroundRequests"], false);
    draft.body.push(("mutations", mutations(mutation, &subject, scope)?));
    Ok(draft)
}

fn mutations(mutation: &Mutation, subject: &MutatedObject, scope: &Scope<'_>) -> Result<DraftValue> {
    let steps = match mutation {
        Mutation::ForEach(loops) => loops
            .iter()
            .map(|each| for_each(each, subject, scope))
            .collect::<Result<_>>()?,
        other => vec![patches(other, subject, scope)?],
    };
    let entries = steps.iter().enumerate().map(|(step, patches)| {
        let patch = DraftValue::Map(vec![(
            "expression",
            DraftValue::Cel(after_mutation(&patches.expression(), step)),
        )]);
        DraftValue::Map(vec![
            ("patchType", DraftValue::fixed("JSONPatch")),
            ("jsonPatch", patch),
        ])
    });
    Ok(DraftValue::List(entries.collect()))
}

/// A variable is evaluated once. Those that stand for a part of the object need a new name after each mutation.
fn after_mutation(patch: &Expr, step: usize) -> Expr {
    if step == 0 {
        return patch.clone();
    }
    patch.replace(&|node| match node.parts() {
        (Op::Named(name), [value]) if name == "containers" => {
            Some(after_mutation(value, step).named(format_str!("containersAfterMutation{step}")))
        }
        (Op::Named(_), _) => Some(node.clone()),
        (Op::Ident("object"), _) => Some(Expr::new(Op::Mutated(step), Vec::new())),
        _ => None,
    })
}

fn patches(mutation: &Mutation, subject: &MutatedObject, scope: &Scope<'_>) -> Result<Patches> {
    let root = Location {
        pointer: Expr::literal(""),
        term: subject.object.clone(),
    };
    let (patches, error_sources) = scope.with_error_sources(|| match mutation {
        Mutation::Merge(overlay) => overlay::patches(overlay, &root, &subject.schemas, scope),
        Mutation::Patch(patch) => json_patch::patches(patch, &root, scope),
        Mutation::ForEach(loops) => match &**loops {
            [each] => for_each(each, subject, scope),
            _ => unsupported("each of several loops within a loop sees what the one before it has done"),
        },
    })?;
    Ok(patches.failing_with(&error_sources))
}

fn for_each(each: &ForEach<ElementMutation>, subject: &MutatedObject, scope: &Scope<'_>) -> Result<Patches> {
    let compile = || {
        let (mut inner, element, preconditions) = scope.enter(each, &scope.list(each, Term::strict)?)?;
        if let Some(element) = inner.elements.last_mut() {
            element.is_descending = each.body.descending;
        }
        let body = patches(&each.body.mutation, subject, &inner)?.when(&preconditions);
        Ok(body.for_each(&element, each.body.descending))
    };
    let (patches, error_sources) = at(&each.at, scope.with_error_sources(compile))?;
    Ok(patches.failing_with(&error_sources))
}
