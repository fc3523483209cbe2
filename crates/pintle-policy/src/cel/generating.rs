//! GeneratingPolicy.

use pintle_api::cel::{self as api, GeneratingSpec};
use pintle_cel::Type;
use pintle_cel::syntax::{self, Expr, Kind, Literal};
use pintle_value::{Path, Str, Value, yaml};

use super::compiler::Compiler;
use super::kyverno::Spec;
use super::{Body, Generator, Program, template};
use crate::matcher::TypePattern;
use crate::{Action, Generation, Source};

impl Spec for GeneratingSpec {
    fn compile(&self, _: &Value, compiler: &mut Compiler<'_>) -> Vec<(Action, Program)> {
        compiler.variables(&self.variables);
        let conditions = compiler.conditions("matchConditions", &self.match_conditions);
        if self.generate.is_empty() {
            compiler.problems.error(
                &compiler.at.key("generate"),
                "Required value: at least one entry is required",
            );
        }
        let body = Body::Generate(compiler.each("generate", &self.generate, generator));
        let evaluation = &self.evaluation;
        let mut generation = Generation {
            synchronize: evaluation.synchronize.enabled(),
            existing: evaluation.generate_existing.enabled(),
            orphan: evaluation.orphan_downstream_on_policy_delete.enabled,
            server_side_apply: self.use_server_side_apply,
            reapplies: self.use_server_side_apply,
            skip_own_requests: evaluation.skip_background_requests(),
            ..Generation::default()
        };
        note_targets_and_sources(self, &mut generation);
        vec![(
            Action::Generate(generation),
            compiler.program(conditions, body, &self.audit_annotations),
        )]
    }
}

fn generator(compiler: &mut Compiler<'_>, path: &Path, entry: &api::Generation) -> Option<Generator> {
    match (&entry.template, entry.expression.is_empty()) {
        (Some(text), true) => template::compile(text, &path.key("template"), compiler).map(Generator::Documents),
        (None, false) => compiler
            .expression(&path.key("expression"), &entry.expression, &[Type::Bool])
            .map(Generator::Expression),
        _ => {
            compiler
                .problems
                .error(path, "exactly one of expression or template must be set");
            None
        }
    }
}

/// Notes the types that the policy spells out, and the look-ups whose results it may clone, so that both can be
/// watched before anything has been generated.
fn note_targets_and_sources(spec: &GeneratingSpec, generation: &mut Generation) {
    let variables = spec.variables.iter().map(|variable| &variable.expression);
    let sources = variables.chain(spec.generate.iter().map(|entry| &entry.expression));
    let trees: Vec<_> = sources.filter_map(|source| syntax::parse(source).ok()).collect();
    let mut pending: Vec<&Expr> = trees.iter().collect();
    while let Some(node) = pending.pop() {
        match literal_type(node) {
            // An object within an object, such as an owner reference, is not generated.
            Some(types) => generation.targets.push(types),
            None => pending.extend(node.children()),
        }
        generation.sources.extend(look_up(node));
    }
    let templates = spec.generate.iter().filter_map(|entry| entry.template.as_ref());
    let documents = templates.flat_map(|template| yaml::parse_all(&template.value).unwrap_or_default());
    let fixed = |text: &str| !text.is_empty() && !text.contains("((");
    let typed = documents.filter(|document| fixed(document.api_version()) && fixed(document.kind()));
    generation
        .targets
        .extend(typed.map(|document| TypePattern::kind(document.api_version(), document.kind())));
    generation
        .targets
        .extend(generation.sources.iter().map(|source| source.types.clone()));
    generation.targets.sort();
    generation.targets.dedup();
}

/// The type of a map literal that has a fixed `apiVersion` and `kind`.
fn literal_type(node: &Expr) -> Option<TypePattern> {
    let Kind::Map(entries) = &node.kind else { return None };
    let field = |name| {
        let (_, entry) = entries
            .iter()
            .find(|(key, _)| text(key).is_some_and(|key| key == name))?;
        text(&entry.value)
    };
    Some(TypePattern::kind(field("apiVersion")?, field("kind")?))
}

/// What a call of `resource.Get` or `resource.List` with a fixed type reads.
fn look_up(node: &Expr) -> Option<Source> {
    let ("resource", function, [api_version, resource, rest @ ..]) = node.library_call()? else {
        return None;
    };
    let (namespace, name) = match (function, rest) {
        ("Get" | "get", [namespace, name]) => (text(namespace), text(name)),
        ("Get" | "get", [name]) => (None, text(name)),
        ("List" | "list", _) => (rest.first().and_then(text), None),
        _ => return None,
    };
    let types = TypePattern::plural(text(api_version)?, text(resource)?);
    let namespace = namespace.filter(|namespace| !namespace.is_empty());
    Some(Source {
        types,
        namespace: namespace.cloned(),
        name: name.cloned(),
        selector: None,
    })
}

/// A string literal, with or without `dyn()` around it.
fn text(node: &Expr) -> Option<&Str> {
    match &node.kind {
        Kind::Literal(Literal::String(text)) => Some(text),
        Kind::Call {
            target: None,
            name,
            args,
        } if name == "dyn" => text(args.first()?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_found_with_or_without_a_leading_dot() {
        for library in ["resource", ".resource"] {
            let call = syntax::parse(&format!("{library}.Get('v1', 'secrets', 'default', 'registry')")).unwrap();
            assert_eq!(look_up(&call).unwrap().name.unwrap(), "registry");
        }
    }
}
