//! The permissions that CEL expressions call for: what they look up, generate and name as targets.

use pintle_cel::syntax::{self, Expr};
use pintle_value::{Path, Value, Wildcard};

use super::reader::{Reader, is_bound, is_name, nodes};
use super::{EVERY_VERB, GET, Needs, READ, UPDATE, fields};
use crate::cel::{Body, Generator, Piece, Template};
use crate::matcher::{ApiType, TypePattern};
use crate::{Action, Policy, Program};

pub(super) fn collect(policy: &Policy, needs: &mut Needs) {
    let spec = Path::root().key("spec");
    let mut trees = written(&policy.source);
    let mut outputs = Vec::new();
    let mut synchronize = false;
    for rule in &policy.rules {
        let Program::Cel(program) = &rule.program else { continue };
        synchronize |= matches!(&rule.action, Action::Generate(generation) if generation.synchronize);
        if let Body::Generate(generators) = &program.body {
            for generator in generators {
                let Generator::Documents(documents) = generator else {
                    continue;
                };
                outputs.extend(documents.iter().map(template_type));
                documents
                    .iter()
                    .for_each(|document| placeholders(document, &spec.key("generate"), &mut trees));
            }
        }
    }
    let reader = Reader::new(&policy.source, &trees);
    let libraries: Vec<_> = ["resource", "generator"]
        .into_iter()
        .filter(|name| !is_bound(&trees, name))
        .collect();
    for (at, node) in nodes(&trees) {
        match node.library_call() {
            Some(("resource", "Get" | "get", args)) => needs.add(at, GET, reader.looked_up(args)),
            Some(("resource", "List" | "list", args)) => needs.add(at, READ, reader.looked_up(args)),
            Some(("resource", "Post" | "post", _)) => needs.review_access(at),
            Some(("generator", "Apply" | "apply", [.., objects])) => {
                reader
                    .types(objects)
                    .into_iter()
                    .for_each(|types| needs.generate(at, synchronize, types));
            }
            Some(("resource", "ToGVR" | "toGVR", _)) => {}
            Some((library, ..)) if libraries.contains(&library) => needs.add(at, EVERY_VERB, TypePattern::any()),
            _ if is_name(node, "authorizer") => needs.review_access(at),
            _ => {}
        }
    }
    for types in outputs {
        needs.generate(
            &spec.key("generate"),
            synchronize,
            types.unwrap_or_else(TypePattern::any),
        );
    }
    for rule in &policy.rules {
        let Program::Cel(program) = &rule.program else { continue };
        let Body::MutateExisting(_, targets) = &program.body else {
            continue;
        };
        let at = spec.key(if targets.implicit {
            "matchConstraints"
        } else {
            "targetMatchConstraints"
        });
        for target in &targets.rules {
            needs.add(&at, READ, target.types.clone());
            needs.write(
                &at,
                UPDATE,
                TypePattern {
                    subresource: Wildcard::new(target.subresource.clone()),
                    ..target.types.clone()
                },
            );
        }
        let computed = targets
            .expression
            .iter()
            .filter_map(|expression| syntax::parse(expression.source()).ok());
        computed
            .flat_map(|tree| reader.types(&tree))
            .for_each(|types| needs.write(&at, UPDATE, types));
    }
}

pub(super) fn collect_from_exception(document: &Value, needs: &mut Needs) {
    let trees = written(document);
    let reader = Reader::new(document, &trees);
    for (at, node) in nodes(&trees) {
        match node.library_call() {
            Some(("resource", "Get" | "get" | "List" | "list", args)) => needs.add(at, READ, reader.looked_up(args)),
            Some(("resource", "ToGVR" | "toGVR", _)) => {}
            Some(("resource" | "http" | "globalContext", ..) | ("image", "GetMetadata" | "getMetadata", _)) => {
                needs.add(at, EVERY_VERB, TypePattern::any());
            }
            _ if is_name(node, "authorizer") => needs.review_access(at),
            _ => {}
        }
    }
}

/// Whether an expression may be given a Secret by a look-up or by global context.
pub(super) fn may_read_secrets(document: &Value, secrets: &ApiType) -> bool {
    let trees = written(document);
    let reader = Reader::new(document, &trees);
    nodes(&trees).any(|(_, node)| match node.library_call() {
        Some(("resource", "Get" | "get" | "List" | "list", args)) => reader.looked_up(args).matches(secrets),
        Some(("globalContext", ..)) => true,
        _ => false,
    })
}

/// Each expression that stands in a field of its own. One that does not parse is refused for that.
fn written(document: &Value) -> Vec<(Path, Expr)> {
    let mut trees = Vec::new();
    fields::walk(document, |key, at, value| {
        if key == "expression" || key.ends_with("Expression") {
            trees.extend(syntax::parse(value.text()).ok().map(|tree| (at.clone(), tree)));
        }
    });
    trees
}

fn placeholders(template: &Template, at: &Path, trees: &mut Vec<(Path, Expr)>) {
    let parse = |expression: &pintle_cel::Program| Some((at.clone(), syntax::parse(expression.source()).ok()?));
    match template {
        Template::Fixed(_) => {}
        Template::Splice(expression) => trees.extend(parse(expression)),
        Template::Text(pieces) => trees.extend(pieces.iter().filter_map(|piece| match piece {
            Piece::Placeholder(expression) => parse(expression),
            Piece::Literal(_) => None,
        })),
        Template::Array(items) => items.iter().for_each(|item| placeholders(item, at, trees)),
        Template::Object(entries) => entries.iter().for_each(|(_, member)| placeholders(member, at, trees)),
    }
}

/// An object with `items` may stand for those, which can be of any kind.
fn template_type(template: &Template) -> Option<TypePattern> {
    let fixed = match template {
        Template::Fixed(object) => object.clone(),
        Template::Object(entries) => Value::object(entries.iter().map(|(key, member)| match member {
            Template::Fixed(value) => (key.clone(), value.clone()),
            _ => (key.clone(), Value::Null),
        })),
        _ => return None,
    };
    fixed.get("items").is_none().then_some(TypePattern::kind(
        fixed["apiVersion"].as_str()?,
        fixed["kind"].as_str()?,
    ))
}
