//! Compiles the lists of expressions that the kinds have in common, and reports faults where they are.

use pintle_api::Problems;
use pintle_api::admission_policy::{self as api, AuditAnnotation, NamedExpression};
use pintle_cel::{CompileError, Env, Program as Expression, Type};
use pintle_value::{Path, Str};

use super::{Body, Mutation, Program, Validation, environment};
use crate::{Detail, Reads};

/// Compiles one rule. An expression with a fault is reported and left out, so check `problems` before running anything.
pub(super) struct Compiler<'a> {
    env: Env,
    /// The object whose fields are being compiled.
    pub(super) at: Path,
    pub(super) problems: &'a mut Problems,
    /// What the expressions so far depend on.
    pub(super) reads: Reads,
    calls: pintle_cel::Reads,
    detail: Detail,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(mut env: Env, at: Path, detail: Detail, problems: &'a mut Problems) -> Self {
        env.declare_group("variables");
        Self {
            env,
            at,
            problems,
            reads: Reads::empty(),
            calls: pintle_cel::Reads::empty(),
            detail,
        }
    }

    /// Compiles an expression that must be of one of the `expected` types, without reporting.
    pub(super) fn attempt(&mut self, path: &Path, source: &str, expected: &[Type]) -> Result<Expression, CompileError> {
        self.env.watch(self.detail.source_path(path).path());
        let expression = self.env.compile_as(source, expected)?;
        self.reads |= environment::reads(&expression);
        self.calls |= expression.reads();
        Ok(expression)
    }

    /// Reports a fault in `source`, which starts `offset` bytes into the string at `path`.
    pub(super) fn report(&mut self, path: &Path, source: &str, offset: usize, error: &CompileError) {
        let problem = self
            .problems
            .error(path, error.render(source).lines().next().unwrap_or_default());
        problem.span(offset + error.span.start..offset + error.span.end);
        problem.hint = error.suggestion.as_ref().map(|name| format!("did you mean {name:?}?"));
    }

    pub(super) fn expression(&mut self, path: &Path, source: &str, expected: &[Type]) -> Option<Expression> {
        if source.trim().is_empty() {
            self.problems.error(path, "Required value: an expression is required");
            return None;
        }
        self.attempt(path, source, expected)
            .map_err(|error| self.report(path, source, 0, &error))
            .ok()
    }

    /// Makes each variable known to those after it, and to everything that is compiled from now on.
    pub(super) fn variables(&mut self, variables: &[NamedExpression]) {
        for (index, NamedExpression { name, expression }) in variables.iter().enumerate() {
            let path = self.at.key("variables").index(index).key("expression");
            self.env.watch(self.detail.source_path(&path).path());
            let compiled = self
                .env
                .compile(expression)
                .map_err(|error| self.report(&path, expression, 0, &error));
            // The stand-in keeps one fault from being reported again at every use.
            if let Ok(compiled) = compiled.or_else(|()| self.env.compile("dyn(null)")) {
                self.env.define("variables", name, &compiled);
            }
        }
    }

    /// Compiles each entry of the list in the field `field`.
    pub(super) fn each<T, U>(
        &mut self,
        field: &str,
        entries: &[T],
        mut compile: impl FnMut(&mut Self, &Path, &T) -> Option<U>,
    ) -> Vec<U> {
        let list = self.at.key(field);
        entries
            .iter()
            .enumerate()
            .filter_map(|(index, entry)| compile(self, &list.index(index), entry))
            .collect()
    }

    pub(super) fn conditions(&mut self, field: &str, conditions: &[NamedExpression]) -> Vec<Expression> {
        self.each(field, conditions, |this, path, condition| {
            this.expression(&path.key("expression"), &condition.expression, &[Type::Bool])
        })
    }

    pub(super) fn validations(&mut self, field: &str, validations: &[api::Validation]) -> Vec<Validation> {
        self.each(field, validations, |this, path, validation| {
            let expression = this.expression(&path.key("expression"), &validation.expression, &[Type::Bool]);
            let message_expression = present(&validation.message_expression)
                .and_then(|source| this.expression(&path.key("messageExpression"), &source, &[Type::String]));
            let message = validation.message.clone();
            let reason = present(&validation.reason);
            Some(Validation {
                expression: expression?,
                message,
                message_expression,
                reason,
            })
        })
    }

    pub(super) fn mutations(&mut self, mutations: &[api::Mutation]) -> Vec<Mutation> {
        self.each("mutations", mutations, |this, path, mutation| {
            let mut compile = |field, patch: &Option<api::PatchExpression>, expected| {
                let source = patch.as_ref().map_or("", |patch| &patch.expression);
                this.expression(&path.key(field).key("expression"), source, &[expected])
            };
            match mutation.patch_type.as_str() {
                "ApplyConfiguration" => compile(
                    "applyConfiguration",
                    &mutation.apply_configuration,
                    Type::patch_object(),
                )
                .map(Mutation::Apply),
                "JSONPatch" => {
                    compile("jsonPatch", &mutation.json_patch, Type::list(Type::json_patch())).map(Mutation::Patch)
                }
                other => {
                    let message = format!("{other:?} is not one of ApplyConfiguration, JSONPatch");
                    this.problems.error(&path.key("patchType"), message);
                    None
                }
            }
        })
    }

    /// Compiles the last part of a program, and puts it together.
    pub(super) fn program(&mut self, conditions: Vec<Expression>, body: Body, audit: &[AuditAnnotation]) -> Program {
        let audit_annotations = self.each("auditAnnotations", audit, |this, path, annotation| {
            let path = path.key("valueExpression");
            let value = this.expression(&path, &annotation.value_expression, &[Type::String, Type::Null])?;
            Some((annotation.key.clone(), value))
        });
        Program {
            params: None,
            templates: None,
            conditions,
            body,
            audit_annotations,
            properties: Vec::new(),
            calls: self.calls,
        }
    }
}

pub(super) fn present(text: &Str) -> Option<Str> {
    (!text.is_empty()).then(|| text.clone())
}
