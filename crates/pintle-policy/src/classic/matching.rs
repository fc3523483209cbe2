//! `match` and `exclude`, checked and compiled to a [`Matcher`].

use pintle_api::classic::{self as api, Filter, Match, ResourceDescription, Subject};
use pintle_api::meta::LabelSelector;
use pintle_value::{Path, Str, Wildcard, format_str, json};

use super::compiler::{Compiler, DISABLE_BACKGROUND_HINT};
use super::{braces, reference};
use crate::matcher::{Identity, Matcher, Operations, Selector, TypePattern};

/// Whether a block is `match` or `exclude`. If the user is unknown, a filter on users holds only in `match`.
#[derive(Clone, Copy, PartialEq)]
enum BlockKind {
    Match,
    Exclude,
}

/// The filters of a block with their paths: those under `any` or `all`, or else the block's own older fields.
pub(super) fn filters(block: &Match, path: &Path) -> Vec<(Filter, Path)> {
    let listed = [("any", &block.any), ("all", &block.all)]
        .into_iter()
        .flat_map(|(key, filters)| {
            filters
                .iter()
                .enumerate()
                .map(move |(index, filter)| (filter.clone(), path.key(key).index(index)))
        });
    let listed: Vec<_> = listed.collect();
    if listed.is_empty() {
        vec![(own_filter(block), path.clone())]
    } else {
        listed
    }
}

fn own_filter(block: &Match) -> Filter {
    let Match {
        resources,
        subjects,
        roles,
        cluster_roles,
        ..
    } = block.clone();
    Filter {
        resources,
        subjects,
        roles,
        cluster_roles,
    }
}

/// Compiles the `match` and `exclude` of the object at `path`.
pub(super) fn compile(compiler: &mut Compiler<'_>, included: &Match, excluded: Option<&Match>, path: &Path) -> Matcher {
    let selected = compile_block(compiler, included, BlockKind::Match, &path.key("match"));
    let Some(excluded) = excluded.filter(|excluded| **excluded != Match::default()) else {
        return selected;
    };
    if excluded == included {
        compiler.problems.error(
            &path.key("exclude"),
            "the rule is matching an empty set: it excludes all that it matches",
        );
    }
    Matcher::All(vec![
        selected,
        Matcher::Not(Box::new(compile_block(
            compiler,
            excluded,
            BlockKind::Exclude,
            &path.key("exclude"),
        ))),
    ])
}

fn compile_block(compiler: &mut Compiler<'_>, block: &Match, block_kind: BlockKind, path: &Path) -> Matcher {
    reference::map_strings(&json::to_value(block).unwrap_or_default(), path, &mut |text, path| {
        if braces::has_variables(text) {
            compiler
                .problems
                .error(path, "variables are not allowed in match and exclude")
                .hint("use preconditions");
        }
        None
    });
    let is_listed = !(block.any.is_empty() && block.all.is_empty());
    if !block.any.is_empty() && !block.all.is_empty() {
        compiler.problems.error(path, "can't specify any and all together");
    } else if is_listed && block.resources != ResourceDescription::default() {
        compiler
            .problems
            .error(&path.key("resources"), "can't specify any/all together with resources");
    } else if !is_listed && own_filter(block) != Filter::default() {
        compiler
            .problems
            .deprecation(path, "a filter directly under match or exclude is deprecated")
            .hint("put it under `any`");
    }
    let detail = compiler.detail;
    let compile = |(filter, path): &(Filter, Path)| {
        detail.with_source_path(compile_filter(compiler, filter, block_kind, path), path)
    };
    let mut clauses: Vec<_> = filters(block, path).iter().map(compile).collect();
    let joined = match (clauses.len(), block.all.is_empty()) {
        (1, _) => clauses.swap_remove(0),
        (_, true) => Matcher::Any(clauses),
        (_, false) => Matcher::All(clauses),
    };
    detail.with_source_path(joined, path)
}

fn compile_filter(compiler: &mut Compiler<'_>, filter: &Filter, block_kind: BlockKind, path: &Path) -> Matcher {
    let mut clauses = compile_resources(compiler, &filter.resources, block_kind, &path.key("resources"));
    let mut identities = Vec::new();
    if !filter.subjects.is_empty() {
        identities.push((
            "subjects",
            compile_subjects(compiler, &filter.subjects, &path.key("subjects")),
        ));
    }
    if !filter.roles.is_empty() {
        identities.push(("roles", Identity::Roles(filter.roles.clone())));
    }
    if !filter.cluster_roles.is_empty() {
        identities.push(("clusterRoles", Identity::ClusterRoles(filter.cluster_roles.clone())));
    }
    for (key, identity) in identities {
        if compiler.runs_in_background {
            let message = "invalid variable used: no user is known in background mode";
            compiler
                .problems
                .error(&path.key(key), message)
                .hint(DISABLE_BACKGROUND_HINT);
        }
        clauses.push(Matcher::User {
            identity,
            otherwise: block_kind == BlockKind::Match,
        });
    }
    for (index, role) in filter
        .roles
        .iter()
        .enumerate()
        .filter(|(_, role)| role.split(':').count() < 2)
    {
        compiler.problems.error(
            &path.key("roles").index(index),
            format_args!("{role:?} is not in the form namespace:name"),
        );
    }
    if clauses.is_empty() {
        Matcher::NOTHING
    } else {
        Matcher::All(clauses)
    }
}

fn compile_resources(
    compiler: &mut Compiler<'_>,
    source: &ResourceDescription,
    block_kind: BlockKind,
    path: &Path,
) -> Vec<Matcher> {
    let wildcards = |texts: &[Str]| texts.iter().cloned().map(Wildcard::new).collect::<Vec<_>>();
    let mut clauses = Vec::new();
    if !source.kinds.is_empty() {
        clauses.push(Matcher::Types(compile_kinds(
            compiler,
            &source.kinds,
            &path.key("kinds"),
        )));
    }
    if !source.operations.is_empty() {
        clauses.push(Matcher::Operations(
            source.operations.iter().copied().map(operation).collect(),
        ));
    }
    if !source.name.is_empty() {
        if source.names.is_empty() {
            compiler
                .problems
                .deprecation(&path.key("name"), "this field is deprecated")
                .hint("use `names`");
        } else {
            compiler
                .problems
                .error(&path.key("name"), "both name and names can not be specified together");
        }
        clauses.push(Matcher::Names(vec![Wildcard::new(source.name.clone())]));
    }
    if !source.names.is_empty() {
        clauses.push(Matcher::Names(wildcards(&source.names)));
    }
    if !source.namespaces.is_empty() {
        if !compiler.policy_namespace.is_empty() && block_kind == BlockKind::Match {
            compiler.problems.error(
                &path.key("namespaces"),
                "filtering namespaces is not allowed in a namespaced policy",
            );
        }
        clauses.push(Matcher::Namespaces(wildcards(&source.namespaces)));
    }
    if !source.annotations.is_empty() {
        let wanted = source
            .annotations
            .iter()
            .map(|(key, value)| (Wildcard::new(key.clone()), Wildcard::new(value.clone())));
        clauses.push(Matcher::Annotations(wanted.collect()));
    }
    clauses.extend(compile_selector(compiler, source.selector.as_ref(), &path.key("selector")).map(Matcher::Labels));
    if source.namespace_selector.is_some() && source.kinds == ["Namespace"] && !compiler.selects_namespace_itself {
        compiler
            .problems
            .warning(
                &path.key("namespaceSelector"),
                "this selects what is in a namespace, and never a Namespace",
            )
            .hint("use `selector`");
    }
    clauses.extend(compile_namespace_selector(
        compiler,
        source.namespace_selector.as_ref(),
        path,
    ));
    clauses
}

fn compile_kinds(compiler: &mut Compiler<'_>, kinds: &[Str], path: &Path) -> Vec<TypePattern> {
    let mut types = Vec::new();
    for (index, kind) in kinds.iter().enumerate() {
        let Some(pattern) = TypePattern::parse(kind) else {
            let message = format!("{kind:?} is not in the form [[group/]version/]Kind[/subresource]");
            compiler.problems.error(&path.index(index), message);
            continue;
        };
        // An ephemeral container is added through a subresource, and must not escape the rules for Pods.
        let is_pod = pattern.name.pattern().as_str() == "Pod" && pattern.subresource.as_str().is_empty();
        let ephemeral = TypePattern {
            subresource: Wildcard::new("ephemeralcontainers"),
            ..pattern.clone()
        };
        types.push(pattern);
        if is_pod {
            types.push(ephemeral);
        }
    }
    types
}

fn compile_subjects(compiler: &mut Compiler<'_>, subjects: &[Subject], path: &Path) -> Identity {
    let mut users = Vec::new();
    let mut groups = Vec::new();
    for (index, subject) in subjects.iter().enumerate() {
        let Subject {
            kind, name, namespace, ..
        } = subject;
        let path = path.index(index);
        match kind.as_str() {
            _ if name.is_empty() => {
                compiler.problems.error(&path.key("name"), "this field is required");
            }
            "User" => users.push(Wildcard::new(name.clone())),
            "Group" => groups.push(Wildcard::new(name.clone())),
            "ServiceAccount" if namespace.is_empty() => {
                compiler.problems.error(
                    &path.key("namespace"),
                    "a namespace is required when the kind is ServiceAccount",
                );
            }
            "ServiceAccount" => users.push(Wildcard::new(format_str!("system:serviceaccount:{namespace}:{name}"))),
            _ => {
                compiler.problems.error(
                    &path.key("kind"),
                    format_args!("{kind:?} is not one of User, Group, ServiceAccount"),
                );
            }
        }
    }
    Identity::Subjects { users, groups }
}

pub(super) fn compile_selector(
    compiler: &mut Compiler<'_>,
    source: Option<&LabelSelector>,
    path: &Path,
) -> Option<Selector> {
    let parsed = Selector::parse(&json::to_value(source?).unwrap_or_default());
    parsed.map_err(|error| compiler.problems.error(path, error)).ok()
}

/// Compiles the `namespaceSelector` of the object at `path`.
pub(super) fn compile_namespace_selector(
    compiler: &mut Compiler<'_>,
    source: Option<&LabelSelector>,
    path: &Path,
) -> Option<Matcher> {
    let selector = compile_selector(compiler, source, &path.key("namespaceSelector"))?;
    Some(Matcher::NamespaceLabels {
        selector,
        cluster_scoped: false,
        namespace_itself: compiler.selects_namespace_itself,
    })
}

fn operation(source: api::Operation) -> Operations {
    match source {
        api::Operation::Create => Operations::CREATE,
        api::Operation::Update => Operations::UPDATE,
        api::Operation::Delete => Operations::DELETE,
        api::Operation::Connect => Operations::CONNECT,
    }
}
