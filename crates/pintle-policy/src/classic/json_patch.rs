//! `patchesJson6902`: a JSON Patch written as YAML text, with variables.
//!
//! The YAML is parsed once, with a mark in the place of each variable. What a variable gives therefore never changes
//! the structure of the patch.

use pintle_value::patch::Operation;
use pintle_value::{Path, Value, json, yaml};

use super::braces::{self, Piece};
use super::compiler::Compiler;
use super::template::{self, Document, Part, Prepared, Query, Template};

/// Stands on both sides of a variable's number. It is a character for private use, which YAML takes for text.
const MARK: char = '\u{E000}';
/// Added to the number of a variable that stands alone. Parsing then tells if it had quotes around it.
const ALONE: i64 = 7_391_468_250_000_000;

pub(super) fn compile(compiler: &mut Compiler<'_>, text: &str, path: &Path) -> Prepared<Vec<Operation>> {
    let (marked, queries) = mark_variables(compiler, text, path);
    let parsed = yaml::parse(&marked).unwrap_or_else(|error| {
        compiler
            .problems
            .error(path, format_args!("the patch is not valid YAML: {error}"));
        Value::array::<Value>([])
    });
    let leaf = |(): &mut (), scalar: &Value, _: &Path| match scalar {
        Value::Int(number) if alone(*number, &queries).is_some() => Document::Yaml(Template {
            parts: alone(*number, &queries).into_iter().collect(),
        }),
        Value::String(text) => Document::text(unmark(text, &queries)),
        other => Document::Fixed(other.clone()),
    };
    let document = Document::build(&mut (), &parsed, path, &leaf, &|(), key, _| unmark(key, &queries));
    if !matches!(document, Document::Yaml(_)) {
        check_operations(compiler, &parsed, &queries, path);
    }
    match document {
        Document::Fixed(patch) => Prepared::Ready(json::from_value(&patch).unwrap_or_default()),
        document => Prepared::Pending(document),
    }
}

fn mark_variables(compiler: &mut Compiler<'_>, text: &str, path: &Path) -> (String, Vec<Query>) {
    let mut marked = String::new();
    let mut queries = Vec::new();
    for piece in braces::pieces(text) {
        match piece {
            Piece::Text(text) => marked += &braces::unescape(text),
            Piece::Variable(variable) => {
                let after = text.get(variable.start + variable.written.len()..).unwrap_or_default();
                let number = queries.len() as i64;
                marked += &if stands_alone(&marked, after) {
                    (ALONE + number).to_string()
                } else {
                    format!("{MARK}{number}{MARK}")
                };
                queries.push(template::compile_variable(compiler, &variable, 0, path));
            }
        }
    }
    (marked, queries)
}

fn check_operations(compiler: &mut Compiler<'_>, patch: &Value, queries: &[Query], path: &Path) {
    if patch.as_array().is_none() {
        compiler.problems.error(
            path,
            format_args!("the patch must be a list of operations, not a {}", patch.type_name()),
        );
    }
    let is_variable = |value: &Value| {
        value.as_i64().is_some_and(|number| alone(number, queries).is_some()) || value.text().starts_with(MARK)
    };
    for (index, operation) in patch.items().iter().enumerate() {
        if [operation, &operation["op"], &operation["path"], &operation["from"]]
            .into_iter()
            .any(is_variable)
        {
            continue;
        }
        let fault = match json::from_value(operation) {
            Err(error) => error.to_string(),
            Ok(_) if !operation["path"].text().starts_with('/') => "path must begin with a forward slash".into(),
            Ok(Operation::Add { .. } | Operation::Replace { .. } | Operation::Test { .. })
                if operation.get("value").is_none() =>
            {
                "missing field `value`".into()
            }
            Ok(_) => continue,
        };
        compiler
            .problems
            .error(path, format_args!("operation {index} of the patch: {fault}"));
    }
}

/// Whether a variable between these two texts may be a whole YAML node.
fn stands_alone(before: &str, after: &str) -> bool {
    let (before, after) = (before.trim_end_matches(' '), after.trim_start_matches(' '));
    (before.is_empty() || before.ends_with([':', '-', '[', ',', '\n']))
        && (after.is_empty() || after.starts_with(['\r', '\n', ',', '}', ']', '#']))
}

fn alone(number: i64, queries: &[Query]) -> Option<Part> {
    queries
        .get(usize::try_from(number.checked_sub(ALONE)?).ok()?)
        .cloned()
        .map(Part::Variable)
}

/// Puts the variables back into a string of the parsed patch. The template starts and ends with text, if only
/// with an empty one, so it always gives a string.
fn unmark(text: &str, queries: &[Query]) -> Template {
    let stem = (ALONE / 1_000_000).to_string();
    let mut runs = text.split(&stem);
    let first = runs.next().unwrap_or_default().to_owned();
    let text = runs.fold(first, |done, run| match run.split_at_checked(6) {
        Some((number, rest)) => done + &format!("{MARK}{number}{MARK}{rest}"),
        None => done + &stem + run,
    });
    let parts = text.split(MARK).enumerate().map(|(position, run)| {
        // Every second run is between two marks, and so is the number of a variable.
        if position % 2 == 0 {
            return Part::Text(run.into());
        }
        let query = run.parse().ok().and_then(|number: usize| queries.get(number));
        query.cloned().map_or_else(|| Part::Text(run.into()), Part::Variable)
    });
    Template { parts: parts.collect() }
}
