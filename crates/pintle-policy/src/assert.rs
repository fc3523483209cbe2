//! `validate.assert`: a tree shaped like the request, whose keys and leaves may be expressions in parentheses.

use pintle_api::Problems;
use pintle_jmespath::Expression;
use pintle_value::{Path, Str, Value};

#[derive(Clone, Debug)]
pub enum Tree {
    /// The value must be a list of as many items, each satisfying its tree.
    List(Vec<Tree>),
    /// Every branch must hold. With none, the value must not be null.
    Map(Vec<Branch>),
    /// The value must match this one.
    Constant(Value),
    /// The value must match what this gives for it.
    Computed(Expression),
}

/// A key, written `[~[index].]selector[->binding]`, and the tree under it.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The key as it was written, for messages.
    pub key: Str,
    pub selector: Selector,
    /// If the tree applies to each item of the selection: the name, perhaps empty, of the item's index or key.
    pub each: Option<Str>,
    /// The name under which the tree's expressions see the selection.
    pub binding: Option<Str>,
    pub tree: Tree,
}

#[derive(Clone, Debug)]
pub enum Selector {
    Field(Str),
    Expression(Expression),
}

impl Tree {
    /// Recurses as deep as `source` is nested, which its parser has bounded.
    pub fn compile(source: &Value, path: &Path, problems: &mut Problems) -> Self {
        match source {
            Value::Array(items) => Self::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| Self::compile(item, &path.index(index), problems))
                    .collect(),
            ),
            Value::Object(entries) => Self::Map(
                entries
                    .iter()
                    .map(|(key, tree)| Branch::compile(key, tree, &path.key(key.clone()), problems))
                    .collect(),
            ),
            Value::String(text) => match Selector::compile(text, path, problems) {
                Selector::Field(text) => Self::Constant(text.into()),
                Selector::Expression(expression) => Self::Computed(expression),
            },
            scalar => Self::Constant(scalar.clone()),
        }
    }
}

impl Branch {
    fn compile(key: &Str, tree: &Value, path: &Path, problems: &mut Problems) -> Self {
        let is_word = |text: &str| text.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
        let (each, rest) = match key.strip_prefix('~').and_then(|rest| rest.split_once('.')) {
            Some((index, rest)) if is_word(index) => (Some(index.into()), rest),
            _ => (None, key.as_str()),
        };
        let (rest, binding) = match rest
            .rsplit_once("->")
            .map(|(rest, name)| (rest.trim_end(), name.trim_start()))
        {
            Some((rest, name)) if !name.is_empty() && is_word(name) => (rest, Some(name.into())),
            _ => (rest, None),
        };
        let selector = Selector::compile(rest, path, problems);
        Self {
            key: key.clone(),
            selector,
            each,
            binding,
            tree: Tree::compile(tree, path, problems),
        }
    }
}

impl Selector {
    /// `(text)` is an expression, and `\text\` is plain text whatever it holds.
    fn compile(text: &str, path: &Path, problems: &mut Problems) -> Self {
        let between = |open, close| {
            text.strip_prefix(open)?
                .strip_suffix(close)
                .filter(|inside| !inside.is_empty())
        };
        let Some(source) = between('(', ')') else {
            return Self::Field(between('\\', '\\').unwrap_or(text).into());
        };
        match Expression::compile_assertion(source.strip_prefix("jp;").unwrap_or(source)) {
            Ok(expression) => Self::Expression(expression),
            Err(error) => {
                problems.error(path, &error).hint = error.hint();
                Self::Field(text.into())
            }
        }
    }
}
