//! A GeneratingPolicy's YAML templates, with `(( expression ))` placeholders in their values.

use pintle_api::cel::{self as api, Interpolation};
use pintle_cel::{Program as Expression, Type};
use pintle_value::{Path, Str, Value, yaml};

use super::compiler::Compiler;

/// A document with placeholders. Results go into the parsed tree, never into YAML text, so they cannot change its
/// shape.
#[derive(Clone, Debug)]
pub enum Template {
    Fixed(Value),
    /// A placeholder that is a whole value, and may give any type.
    Splice(Expression),
    /// A string with placeholders in it, which must give scalars.
    Text(Vec<Piece>),
    Array(Vec<Template>),
    Object(Vec<(Str, Template)>),
}

#[derive(Clone, Debug)]
pub enum Piece {
    Literal(Str),
    Placeholder(Expression),
}

/// Compiles the template at `at`, giving one tree for each of its documents.
pub(super) fn compile(template: &api::Template, at: &Path, compiler: &mut Compiler<'_>) -> Option<Vec<Template>> {
    let path = at.key("value");
    let documents = yaml::parse_all(&template.value)
        .map_err(|error| compiler.problems.error(&path, format!("failed to parse YAML: {error}")))
        .ok()?;
    if documents.is_empty() {
        compiler
            .problems
            .error(&path, "template must contain at least one YAML document");
    }
    let mut reader = TemplateCompiler {
        text: &template.value,
        path,
        compiler,
    };
    let compiled = documents.into_iter().map(|document| {
        let tree = match template.interpolate() {
            Interpolation::Cel => reader.value(&document),
            Interpolation::None => Template::Fixed(document),
        };
        if !matches!(
            tree,
            Template::Object(_) | Template::Splice(_) | Template::Fixed(Value::Object(_))
        ) {
            reader.fault("", "document must be a mapping describing a resource");
        }
        tree
    });
    Some(compiled.collect())
}

struct TemplateCompiler<'a, 'p> {
    /// The whole template, in which faults are located.
    text: &'a str,
    path: Path,
    compiler: &'a mut Compiler<'p>,
}

impl TemplateCompiler<'_, '_> {
    fn value(&mut self, value: &Value) -> Template {
        match value {
            Value::String(text) if text.contains("((") => self.string(text),
            Value::Array(items) => Template::Array(items.iter().map(|item| self.value(item)).collect()),
            Value::Object(entries) => {
                if let Some(key) = entries.keys().find(|key| key.contains("((")) {
                    self.fault(key, "placeholders are not supported in mapping keys");
                }
                Template::Object(
                    entries
                        .iter()
                        .map(|(key, value)| (key.clone(), self.value(value)))
                        .collect(),
                )
            }
            _ => Template::Fixed(value.clone()),
        }
    }

    fn string(&mut self, text: &str) -> Template {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, inside)) = rest.split_once("((") {
            if let Some(before) = before.strip_suffix('\\') {
                pieces.push(Piece::Literal(format!("{before}((").into()));
                rest = inside;
                continue;
            }
            let Some((source, after)) = split_placeholder(inside) else {
                self.fault(text, "a placeholder is not closed with ))");
                break;
            };
            if !before.is_empty() {
                pieces.push(Piece::Literal(before.into()));
            }
            pieces.extend(self.placeholder(source).map(Piece::Placeholder));
            rest = after;
        }
        if !rest.is_empty() {
            pieces.push(Piece::Literal(rest.into()));
        }
        match pieces.as_slice() {
            [Piece::Placeholder(whole)] => Template::Splice(whole.clone()),
            _ => Template::Text(pieces),
        }
    }

    fn placeholder(&mut self, source: &str) -> Option<Expression> {
        let offset = self.text.find(&format!("(({source}))")).map_or(0, |start| start + 2);
        let compiled = self.compiler.attempt(&self.path, source, &[Type::Dyn]);
        compiled
            .map_err(|error| self.compiler.report(&self.path, source, offset, &error))
            .ok()
    }

    fn fault(&mut self, near: &str, message: &str) {
        let start = if near.is_empty() { None } else { self.text.find(near) };
        self.compiler.problems.error(&self.path, message).span = start.map(|start| start..start + near.len());
    }
}

/// Splits the text after `((` at the `))` that is outside the expression's own parentheses and strings.
fn split_placeholder(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match (character, quote) {
            ('\\', Some(_)) => drop(characters.next()),
            (_, Some(open)) if character == open => quote = None,
            ('"' | '\'', None) => quote = Some(character),
            ('(', None) => depth += 1,
            (')', None) if depth > 0 => depth -= 1,
            (')', None) => {
                let (source, end) = text.split_at_checked(index)?;
                return Some((source, end.strip_prefix("))")?));
            }
            _ => {}
        }
    }
    None
}
