//! Strings and documents with `{{ variables }}` in them, parsed once.

use pintle_jmespath::Expression;
use pintle_value::{Path, Step, Str, Value};

use super::anchor;
use super::braces::{self, Piece, Variable};
use super::compiler::{Compiler, reads_of_calls};

/// A string with variables. One that is a single variable stands for that variable's value, of whatever type.
#[derive(Clone, Debug, Default)]
pub struct Template {
    pub parts: Box<[Part]>,
}

#[derive(Clone, Debug)]
pub enum Part {
    Text(Str),
    Variable(Query),
}

/// A JMESPath expression.
#[derive(Clone, Debug)]
pub enum Query {
    Fixed(Expression),
    /// An expression with variables in it, which is parsed each time that they have been filled in.
    Assembled(Template),
    /// `{{ @ }}`: the field of the resource that the pattern or overlay has reached.
    Field(Path),
}

/// A JSON value with variables in its strings and keys.
#[derive(Clone, Debug)]
pub enum Document {
    Fixed(Value),
    Text(Template),
    /// An unquoted variable in YAML text: a string that it gives is read as YAML.
    Yaml(Template),
    List(Box<[Document]>),
    Map(Box<[(Template, Document)]>),
}

/// Something that is built from a document: at once if the document has no variables, or else for each request.
#[derive(Clone, Debug)]
pub enum Prepared<T> {
    Ready(T),
    Pending(Document),
}

impl Template {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The text, if there is no variable in it.
    pub fn literal(&self) -> Option<&str> {
        match &*self.parts {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }
}

impl Document {
    /// Builds a document of the value's shape, from what `leaf` makes of each scalar and `key` of each key.
    pub(super) fn build<S>(
        state: &mut S,
        value: &Value,
        path: &Path,
        leaf: &impl Fn(&mut S, &Value, &Path) -> Self,
        key: &impl Fn(&mut S, &str, &Path) -> Template,
    ) -> Self {
        match value {
            Value::Array(items) => {
                let built = |(index, item)| Self::build(state, item, &path.index(index), leaf, key);
                let items: Box<[_]> = items.iter().enumerate().map(built).collect();
                let fixed: Option<Vec<_>> = items.iter().map(Self::fixed).collect();
                fixed.map_or_else(|| Self::List(items.clone()), |items| Self::Fixed(Value::array(items)))
            }
            Value::Object(members) => {
                let built = |(name, member): (&Str, _)| {
                    let path = path.key(name.clone());
                    (key(state, name, &path), Self::build(state, member, &path, leaf, key))
                };
                let members: Box<[_]> = members.iter().map(built).collect();
                let fixed: Option<Vec<_>> = members
                    .iter()
                    .map(|(key, value)| key.literal().zip(value.fixed()))
                    .collect();
                fixed.map_or_else(
                    || Self::Map(members.clone()),
                    |members| Self::Fixed(Value::object(members)),
                )
            }
            scalar => leaf(state, scalar, path),
        }
    }

    pub(super) fn text(template: Template) -> Self {
        template
            .literal()
            .map(|text| Self::Fixed(text.into()))
            .unwrap_or(Self::Text(template))
    }

    /// The value, if there is no variable in it.
    pub fn fixed(&self) -> Option<&Value> {
        if let Self::Fixed(value) = self {
            Some(value)
        } else {
            None
        }
    }
}

pub(super) fn compile(compiler: &mut Compiler<'_>, text: &str, path: &Path) -> Template {
    compile_at(compiler, text, 0, path)
}

/// Compiles text that starts at `offset` in the string at `path`.
fn compile_at(compiler: &mut Compiler<'_>, text: &str, offset: usize, path: &Path) -> Template {
    let parts = braces::pieces(text).into_iter().map(|piece| match piece {
        Piece::Text(text) => Part::Text(braces::unescape(text).into()),
        Piece::Variable(variable) => Part::Variable(compile_variable(compiler, &variable, offset, path)),
    });
    Template { parts: parts.collect() }
}

pub(super) fn compile_variable(
    compiler: &mut Compiler<'_>,
    variable: &Variable<'_>,
    offset: usize,
    path: &Path,
) -> Query {
    if variable.body == "@"
        && let Some(field) = field_reached(path)
    {
        return Query::Field(field);
    }
    let start = offset + variable.start;
    let query = compile_query_at(compiler, variable.body, start + variable.body_offset, path);
    let outline = outline(&query, variable.body);
    compiler.note_reads(outline.as_ref());
    if let Some(expression) = outline {
        compiler.check_variable(&expression, variable.written, start, path);
    }
    query
}

/// Compiles an expression that is written without braces and reads the rule's variables.
pub(super) fn compile_query(compiler: &mut Compiler<'_>, text: &str, path: &Path) -> Query {
    let query = compile_query_at(compiler, text, 0, path);
    compiler.note_reads(outline(&query, text).as_ref());
    query
}

/// Compiles an expression that picks from some other document, if one is written.
pub(super) fn compile_projection(compiler: &mut Compiler<'_>, text: &str, path: &Path) -> Option<Query> {
    compiler.reads |= reads_of_calls(text);
    (!text.is_empty()).then(|| compile_query_at(compiler, text, 0, path))
}

fn compile_query_at(compiler: &mut Compiler<'_>, text: &str, offset: usize, path: &Path) -> Query {
    if braces::has_variables(text) {
        return Query::Assembled(compile_at(compiler, text, offset, path));
    }
    Expression::compile(&braces::unescape(text))
        .map(Query::Fixed)
        .unwrap_or_else(|error| {
            let problem = compiler
                .problems
                .error(path, format_args!("invalid JMESPath `{}`: {error}", abridged(text)));
            problem.span(offset + error.span.start..offset + error.span.end).hint = error.hint();
            Query::Assembled(Template::default())
        })
}

pub(super) fn compile_document(compiler: &mut Compiler<'_>, value: &Value, path: &Path) -> Document {
    let leaf = |compiler: &mut Compiler<'_>, scalar: &Value, path: &Path| match scalar {
        Value::String(text) => Document::text(compile(compiler, text, path)),
        other => Document::Fixed(other.clone()),
    };
    Document::build(compiler, value, path, &leaf, &compile)
}

pub(super) fn prepare<T>(
    compiler: &mut Compiler<'_>,
    value: &Value,
    path: &Path,
    build: fn(&Value) -> T,
) -> Prepared<T> {
    match compile_document(compiler, value, path) {
        Document::Fixed(value) => Prepared::Ready(build(&value)),
        document => Prepared::Pending(document),
    }
}

/// The start of an expression, on one line.
fn abridged(expression: &str) -> String {
    const LENGTH: usize = 80;
    let line = expression.split_whitespace().collect::<Vec<_>>().join(" ");
    line.char_indices()
        .nth(LENGTH)
        .and_then(|(end, _)| line.get(..end))
        .map_or_else(|| line.clone(), |start| format!("{start}..."))
}

fn outline(query: &Query, text: &str) -> Option<Expression> {
    if let Query::Fixed(expression) = query {
        Some(expression.clone())
    } else {
        braces::outline(text)
    }
}

/// The part of a path that lies inside a pattern or an overlay, without anchors.
fn field_reached(path: &Path) -> Option<Path> {
    let mut steps = path.steps().iter();
    let is = |step: &Step, names: &[&str]| matches!(step, Step::Key(key) if names.contains(&key.as_str()));
    let root = steps.find(|step| is(step, &["patchStrategicMerge", "pattern", "anyPattern"]))?;
    let inside = steps
        .skip(usize::from(is(root, &["anyPattern"])))
        .map(|step| match step {
            Step::Key(key) => Step::Key(anchor::split(key).1.into()),
            index => index.clone(),
        });
    Some(inside.collect())
}
