//! `mutate` rules, for the object of a request and for stored targets.

use pintle_api::classic::{self as api, ForEachMutation, Order};
use pintle_api::meta::LabelSelector;
use pintle_value::patch::Operation;
use pintle_value::{Path, Value, json};

use super::compiler::Compiler;
use super::context::{self, ForEach, Gate, Loop};
use super::overlay::Overlay;
use super::template::{self, Document, Prepared, Template};
use super::{Body, json_patch, matching, pattern};
use crate::matcher::TypePattern;
use crate::{Action, ExistingMutation, ExistingRuns, Reads};

#[derive(Clone, Debug)]
pub enum Mutation {
    Merge(Prepared<Overlay>),
    Patch(Prepared<Vec<Operation>>),
    ForEach(Box<[ForEach<ElementMutation>]>),
}

#[derive(Clone, Debug)]
pub struct ElementMutation {
    pub mutation: Mutation,
    /// Whether the last element goes first.
    pub descending: bool,
}

/// Names stored objects. Each part may hold variables.
#[derive(Clone, Debug)]
pub struct Address {
    pub api_version: Template,
    /// `Kind` or `Kind/subresource`.
    pub kind: Template,
    pub namespace: Template,
    pub name: Template,
}

/// Stored objects to mutate. An empty namespace or name stands for all, and both may hold wildcards.
#[derive(Clone, Debug)]
pub struct Target {
    pub address: Address,
    pub selector: Document,
    /// Evaluated for each object, as `target`.
    pub gate: Gate,
}

impl Address {
    /// The types that it may name, if that is known before evaluation.
    pub(super) fn types(&self) -> Option<TypePattern> {
        Some(TypePattern::kind(
            self.api_version.literal().unwrap_or_default(),
            self.kind.literal()?,
        ))
    }
}

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    source: &api::Mutation,
    rule: &api::Rule,
    spec: &api::Spec,
    path: &Path,
) -> Option<(Action, Body)> {
    let api::Mutation {
        patch_strategic_merge: overlay,
        patches_json6902: patch,
        foreach,
        targets,
        ..
    } = source;
    let on_policy_update = source
        .mutate_existing_on_policy_update
        .unwrap_or(spec.mutate_existing_on_policy_update);
    if targets.is_empty() {
        if on_policy_update {
            compiler.problems.warning(
                path,
                "mutateExistingOnPolicyUpdate does nothing for a rule without targets",
            );
        }
        return Some((
            Action::Mutate { reinvoke: true },
            Body::Mutate(compile_patch(compiler, overlay.as_ref(), patch, foreach, path)?),
        ));
    }
    let targets = compile_targets(compiler, targets, &path.key("targets"));
    let mutation = if overlay.is_none() && patch.is_empty() && foreach.is_empty() {
        compiler
            .problems
            .warning(path, "the rule has targets but no patch, and so does nothing");
        Mutation::ForEach(Box::new([]))
    } else {
        compiler.with_inner_names(|compiler| compile_patch(compiler, overlay.as_ref(), patch, foreach, path))?
    };
    let runs = if on_policy_update {
        ExistingRuns::OnPolicyUpdate
    } else {
        ExistingRuns::Periodic
    };
    let action = Action::MutateExisting(ExistingMutation {
        runs,
        skip_own_requests: rule.skip_background_requests(),
        targets: targets.iter().filter_map(|target| target.address.types()).collect(),
    });
    Some((action, Body::MutateExisting(targets, mutation)))
}

fn compile_patch(
    compiler: &mut Compiler<'_>,
    overlay: Option<&Value>,
    patch: &str,
    foreach: &[ForEachMutation],
    path: &Path,
) -> Option<Mutation> {
    let fields = [
        ("patchStrategicMerge", overlay.is_some()),
        ("patchesJson6902", !patch.is_empty()),
        ("foreach", !foreach.is_empty()),
    ];
    let path = path.key(compiler.exactly_one(&fields, path)?);
    if let Some(overlay) = overlay {
        pattern::check_metadata_is_text(compiler, overlay, &path);
        return Some(Mutation::Merge(template::prepare(
            compiler,
            overlay,
            &path,
            Overlay::new,
        )));
    }
    if !patch.is_empty() {
        return Some(Mutation::Patch(json_patch::compile(compiler, patch, &path)));
    }
    let loops: Vec<_> = foreach
        .iter()
        .enumerate()
        .map(|(index, source)| compile_element_mutation(compiler, source, &path.index(index)))
        .collect();
    Some(Mutation::ForEach(loops.into_iter().collect::<Option<_>>()?))
}

fn compile_element_mutation(
    compiler: &mut Compiler<'_>,
    source: &ForEachMutation,
    path: &Path,
) -> Option<ForEach<ElementMutation>> {
    let ForEachMutation {
        list,
        context,
        preconditions,
        patch_strategic_merge: overlay,
        ..
    } = source;
    // A merge puts the entry that it touches first, so going backwards keeps the list's order.
    let descending = source
        .order
        .map_or(overlay.is_some(), |order| order == Order::Descending);
    context::compile_for_each(
        compiler,
        &Loop {
            list,
            context,
            preconditions: preconditions.as_ref(),
        },
        path,
        |compiler| {
            let mutation = compile_patch(
                compiler,
                overlay.as_ref(),
                &source.patches_json6902,
                &source.foreach,
                path,
            )?;
            Some(ElementMutation { mutation, descending })
        },
    )
}

fn compile_targets(compiler: &mut Compiler<'_>, targets: &[api::Target], path: &Path) -> Box<[Target]> {
    compiler.reads |= Reads::OUTSIDE;
    let compiled = targets.iter().enumerate().map(|(index, target)| {
        let path = path.index(index);
        let address = compile_address(
            compiler,
            [&target.api_version, &target.kind, &target.namespace, &target.name],
            &path,
        );
        if address
            .namespace
            .literal()
            .is_some_and(|text| !text.is_empty() && !text.contains(['*', '?']))
        {
            check_own_namespace(compiler, &target.namespace, &path.key("namespace"));
        }
        let selector = compile_selector(compiler, target.selector.as_ref(), &path.key("selector"));
        let gate = compiler.scoped(|compiler| {
            compiler.define("target");
            context::compile_gate(compiler, &target.context, target.preconditions.as_ref(), &path)
        });
        Target {
            address,
            selector,
            gate,
        }
    });
    compiled.collect()
}

pub(super) fn compile_address(
    compiler: &mut Compiler<'_>,
    [api_version, kind, namespace, name]: [&str; 4],
    path: &Path,
) -> Address {
    Address {
        api_version: template::compile(compiler, api_version, &path.key("apiVersion")),
        kind: context::compile_required(compiler, kind, &path.key("kind")),
        namespace: template::compile(compiler, namespace, &path.key("namespace")),
        name: template::compile(compiler, name, &path.key("name")),
    }
}

pub(super) fn compile_selector(compiler: &mut Compiler<'_>, source: Option<&LabelSelector>, path: &Path) -> Document {
    matching::compile_selector(compiler, source, path);
    template::compile_document(compiler, &json::to_value(&source).unwrap_or_default(), path)
}

/// A namespaced policy may name no namespace but its own.
pub(super) fn check_own_namespace(compiler: &mut Compiler<'_>, namespace: &str, path: &Path) {
    if !compiler.policy_namespace.is_empty() && namespace != compiler.policy_namespace {
        let message = format!(
            "a namespaced policy may reach only its own namespace {:?}, not {namespace:?}",
            compiler.policy_namespace
        );
        compiler.problems.error(path, message);
    }
}
