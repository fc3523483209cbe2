//! `validate` rules.

use pintle_api::classic::{self as api, FailureAction, FailureActionOverride, ForEachValidation};
use pintle_value::{Path, Str, Value, Wildcard, format_str};

use super::compiler::Compiler;
use super::condition::{self, Conditions};
use super::context::{self, ForEach, Loop};
use super::manifests::{self, Manifests};
use super::matching;
use super::pattern::{self, Pattern};
use super::template::{self, Prepared, Template};
use crate::assert::Tree;
use crate::cel;
use crate::matcher::Matcher;
use crate::pod_security::PodSecurity;
use crate::{Actions, Enforcement, Reads};

#[derive(Clone, Debug)]
pub struct Validation {
    pub check: Check,
    pub message: Template,
    /// The message as it was written, for when its variables cannot be resolved.
    pub raw_message: Str,
    /// The message of a pass.
    pub passed: Str,
    /// Whether an update that fails is allowed if the old object had the same violations. As in Kyverno, this is never
    /// set for `cel` and `manifests`.
    pub allows_existing: bool,
}

#[derive(Clone, Debug)]
pub enum Check {
    Pattern(Prepared<Pattern>),
    /// Each pattern with the message of its pass.
    AnyPattern(Box<[(Prepared<Pattern>, Str)]>),
    Deny(Conditions),
    Cel(Box<cel::Program>),
    ForEach(Box<[ForEach<ElementCheck>]>),
    PodSecurity(PodSecurity),
    Assert(Tree),
    /// The error says why the check cannot be parsed once its variables are filled in.
    Manifests(Prepared<Result<Manifests, String>>),
}

#[derive(Clone, Debug)]
pub struct ElementCheck {
    pub check: Check,
    /// Whether a pattern applies to the element and not to the resource. By default it does if the element is a map.
    pub on_element: Option<bool>,
}

/// The checks that a rule and a `foreach` have in common.
struct CheckFields<'a> {
    pattern: Option<&'a Value>,
    any_pattern: Option<&'a Value>,
    deny: Option<&'a api::Deny>,
    foreach: &'a [ForEachValidation],
}

pub(super) fn compile(
    compiler: &mut Compiler<'_>,
    source: &api::Validation,
    whole: &api::Rule,
    spec: &api::Spec,
    path: &Path,
) -> Option<Validation> {
    let rule = whole.name.as_str();
    let written = CheckFields {
        pattern: source.pattern.as_ref(),
        any_pattern: source.any_pattern.as_ref(),
        deny: source.deny.as_ref(),
        foreach: &source.foreach,
    };
    let others = [
        ("assert", source.assert.is_some()),
        ("cel", source.cel.is_some()),
        ("podSecurity", source.pod_security.is_some()),
        ("manifests", source.manifests.is_some()),
    ];
    let check = match compiler.exactly_one(&[&written.fields()[..], &others].concat(), path)? {
        "pattern" | "anyPattern" | "deny" | "foreach" => compile_check(compiler, &written, rule, path)?,
        "podSecurity" => Check::PodSecurity(PodSecurity::compile(
            source.pod_security.as_ref()?,
            rule,
            path,
            compiler.problems,
        )),
        "cel" => {
            let cel = source.cel.as_ref()?;
            let preconditions = &whole.cel_preconditions;
            let (program, reads) = cel::compile_embedded(
                cel,
                preconditions,
                &source.message,
                path,
                compiler.detail,
                compiler.problems,
            );
            compiler.reads |= reads;
            Check::Cel(Box::new(program))
        }
        "assert" => Check::Assert(compile_assertion(
            compiler,
            source.assert.as_ref()?,
            &path.key("assert"),
        )),
        _ => Check::Manifests(manifests::compile(
            compiler,
            source.manifests.as_ref()?,
            &path.key("manifests"),
        )),
    };
    let action = source.failure_action.unwrap_or(spec.validation_failure_action());
    Some(Validation {
        // A message may speak of the element that failed, and of what was defined for it.
        message: compiler
            .with_inner_names(|compiler| template::compile(compiler, &source.message, &path.key("message"))),
        raw_message: source.message.clone(),
        passed: format_str!("validation rule '{rule}' passed."),
        allows_existing: source.allow_existing_violations()
            && action == FailureAction::Enforce
            && !matches!(check, Check::Cel(_) | Check::Manifests(_)),
        check,
    })
}

fn compile_assertion(compiler: &mut Compiler<'_>, source: &Value, path: &Path) -> Tree {
    compiler
        .problems
        .warning(path, "Kyverno ignores `assert` since 1.19, and Pintle enforces it")
        .hint("remove it, or write the check as `pattern` or `deny`");
    // Any expression can reach any part of the request, but only by naming it.
    let text = source.to_string();
    let parts = [
        ("oldObject", Reads::OLD_OBJECT),
        ("operation", Reads::OPERATION),
        ("admissionInfo", Reads::USER | Reads::ROLES),
        ("namespaceLabels", Reads::NAMESPACE),
    ];
    compiler.reads |= parts
        .into_iter()
        .filter(|(name, _)| text.contains(name))
        .map(|(_, reads)| reads)
        .collect();
    compiler.reads |= super::compiler::reads_of_calls(&text);
    Tree::compile(source, path, compiler.problems)
}

fn compile_check(compiler: &mut Compiler<'_>, written: &CheckFields<'_>, rule: &str, path: &Path) -> Option<Check> {
    let field = compiler.exactly_one(&written.fields(), path)?;
    let path = path.key(field);
    Some(match written {
        CheckFields {
            pattern: Some(pattern), ..
        } => Check::Pattern(pattern::compile(compiler, pattern, &path)),
        CheckFields {
            any_pattern: Some(patterns),
            ..
        } => {
            if patterns.items().is_empty() {
                compiler
                    .problems
                    .error(&path, "expected a list of at least one pattern");
            }
            let compiled = patterns.items().iter().enumerate().map(|(index, pattern)| {
                let passed = format_str!("validation rule '{rule}' anyPattern[{index}] passed.");
                (pattern::compile(compiler, pattern, &path.index(index)), passed)
            });
            Check::AnyPattern(compiled.collect())
        }
        CheckFields { deny: Some(deny), .. } => Check::Deny(condition::compile(
            compiler,
            deny.conditions.as_ref(),
            &path.key("conditions"),
        )),
        CheckFields { foreach, .. } => {
            let loops = foreach
                .iter()
                .enumerate()
                .map(|(index, source)| compile_element_check(compiler, source, rule, &path.index(index)));
            Check::ForEach(loops.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?)
        }
    })
}

fn compile_element_check(
    compiler: &mut Compiler<'_>,
    source: &ForEachValidation,
    rule: &str,
    path: &Path,
) -> Option<ForEach<ElementCheck>> {
    let ForEachValidation {
        list,
        context,
        preconditions,
        pattern,
        any_pattern,
        deny,
        foreach,
        element_scope,
    } = source;
    let written = CheckFields {
        pattern: pattern.as_ref(),
        any_pattern: any_pattern.as_ref(),
        deny: deny.as_ref(),
        foreach,
    };
    let source = Loop {
        list,
        context,
        preconditions: preconditions.as_ref(),
    };
    context::compile_for_each(compiler, &source, path, |compiler| {
        Some(ElementCheck {
            check: compile_check(compiler, &written, rule, path)?,
            on_element: *element_scope,
        })
    })
}

/// A rule's own action and overrides, or else the older ones of its policy.
pub(super) fn compile_enforcement(
    compiler: &mut Compiler<'_>,
    source: &api::Validation,
    spec: &api::Spec,
    path: &Path,
) -> Enforcement {
    let mut overrides = compile_overrides(
        compiler,
        &source.failure_action_overrides,
        &path.key("failureActionOverrides"),
    );
    if source.failure_action.is_none() {
        let path = Path::root().key("spec").key("validationFailureActionOverrides");
        // The policy reports the faults of these once, and not for each rule.
        let mut ignored = pintle_api::Problems::default();
        overrides.extend(compile_overrides(
            &mut Compiler::new(&mut ignored, compiler.policy_namespace, false),
            &spec.validation_failure_action_overrides,
            &path,
        ));
    }
    Enforcement {
        actions: actions(source.failure_action.unwrap_or(spec.validation_failure_action())),
        overrides,
    }
}

pub(super) fn compile_overrides(
    compiler: &mut Compiler<'_>,
    source: &[FailureActionOverride],
    path: &Path,
) -> Vec<(Matcher, Actions)> {
    if !source.is_empty() && !compiler.policy_namespace.is_empty() {
        compiler
            .problems
            .error(path, "overrides are supported only in a ClusterPolicy");
    }
    let compiled = source.iter().enumerate().filter_map(|(index, entry)| {
        let path = path.index(index);
        let Some(action) = entry.action else {
            compiler.problems.error(&path.key("action"), "this field is required");
            return None;
        };
        let opposed = source
            .iter()
            .take(index)
            .filter(|other| other.action != entry.action)
            .flat_map(|other| &other.namespaces);
        let overlaps = |other: &&Str| {
            entry
                .namespaces
                .iter()
                .any(|own| Wildcard::test(own, other) || Wildcard::test(other, own))
        };
        if let Some(other) = opposed.into_iter().find(overlaps) {
            compiler.problems.error(
                &path.key("namespaces"),
                format_args!("conflicting namespaces: an earlier override gives {other:?} the other action"),
            );
        }
        let names = (!entry.namespaces.is_empty())
            .then(|| Matcher::Namespaces(entry.namespaces.iter().cloned().map(Wildcard::new).collect()));
        let clauses: Vec<_> = names
            .into_iter()
            .chain(matching::compile_namespace_selector(
                compiler,
                entry.namespace_selector.as_ref(),
                &path,
            ))
            .collect();
        (!clauses.is_empty()).then(|| (Matcher::All(clauses), actions(action)))
    });
    compiled.collect()
}

impl CheckFields<'_> {
    fn fields(&self) -> [(&'static str, bool); 4] {
        [
            ("pattern", self.pattern.is_some()),
            ("anyPattern", self.any_pattern.is_some()),
            ("deny", self.deny.is_some()),
            ("foreach", !self.foreach.is_empty()),
        ]
    }
}

pub(super) fn actions(action: FailureAction) -> Actions {
    match action {
        FailureAction::Audit => Actions::AUDIT,
        FailureAction::Enforce => Actions::DENY,
    }
}
