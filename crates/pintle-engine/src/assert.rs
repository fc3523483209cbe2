//! Checks a value against an assertion tree.

use std::borrow::Cow;
use std::net::IpAddr;

use jiff::Timestamp;
use pintle_api::Problems;
use pintle_jmespath::{Budget, Environment, Expression, FixedEnvironment, LoadError, Scope};
use pintle_policy::assert::{Branch, Selector, Tree};
use pintle_value::{Path, Str, Value};

/// How many nodes of the tree one check may visit, counting each once for every item that it is applied to.
const MAX_VISITS: usize = 1_000_000;
/// How many failures are described.
pub(crate) const MAX_FAILURES: usize = 20;

/// Why a tree could not be applied, which says nothing about whether it holds.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.summary())]
    Invalid(Problems),
    #[error("{0}: {1}")]
    Expression(String, pintle_jmespath::Error),
    #[error("{path}: expected {expected}, found {found}")]
    Type {
        path: String,
        expected: &'static str,
        found: &'static str,
    },
    #[error("the limit of {MAX_VISITS} assertions was passed")]
    Limit,
}

/// Compiles `tree` and describes where `value` does not satisfy it, outside any policy: there are no variables, and
/// the clock stands at the Unix epoch.
pub fn check(tree: &Value, value: &Value) -> Result<Vec<String>, Error> {
    let mut problems = Problems::default();
    let tree = Tree::compile(tree, &Path::root(), &mut problems);
    if problems.has_errors() {
        Err(Error::Invalid(problems))
    } else {
        failures(&tree, value, &FixedEnvironment::default())
    }
}

/// Describes where `value` does not satisfy `tree`. Expressions see the names of `scope` as `$name`.
pub(crate) fn failures(tree: &Tree, value: &Value, scope: &dyn Scope) -> Result<Vec<String>, Error> {
    let mut checker = Checker {
        scope,
        bindings: Vec::new(),
        failures: Vec::new(),
        visits: 0,
    };
    checker.check(tree, value, &String::new)?;
    Ok(checker.failures)
}

/// Builds the path of a value. It is called only if a message needs it.
type LazyPath<'a> = &'a dyn Fn() -> String;

struct Checker<'a> {
    scope: &'a dyn Scope,
    /// What the enclosing branches have named, innermost last.
    bindings: Vec<(Str, Value)>,
    failures: Vec<String>,
    visits: usize,
}

impl Checker<'_> {
    fn check(&mut self, tree: &Tree, value: &Value, path: LazyPath) -> Result<(), Error> {
        self.visits += 1;
        if self.visits > MAX_VISITS {
            return Err(Error::Limit);
        }
        match (tree, value) {
            (Tree::List(trees), Value::Array(items)) if trees.len() == items.len() => {
                for (index, (tree, item)) in trees.iter().zip(items).enumerate() {
                    self.check(tree, item, &|| format!("{}[{index}]", path()))?;
                }
            }
            (Tree::List(_), Value::Array(_)) => self.fail(
                path,
                format_args!("Invalid value: {value}: lengths of slices don't match"),
            ),
            (Tree::List(_), Value::Null) => self.fail(path, format_args!("Invalid value: null: value is null")),
            (Tree::List(_), _) => {
                return Err(Error::Type {
                    path: path(),
                    expected: "a list",
                    found: value.type_name(),
                });
            }
            (Tree::Map(branches), Value::Null) if branches.is_empty() => {
                self.fail(
                    path,
                    format_args!("Invalid value: null: invalid value, must not be null"),
                );
            }
            (Tree::Map(branches), _) => branches
                .iter()
                .try_for_each(|branch| self.branch(branch, value, path))?,
            (Tree::Constant(expected), _) => self.compare(expected, value, path),
            (Tree::Computed(expression), _) => self.compare(&self.search(expression, value, path)?, value, path),
        }
        Ok(())
    }

    fn branch(&mut self, branch: &Branch, value: &Value, parent: LazyPath) -> Result<(), Error> {
        let path = &|| match parent() {
            outer if outer.is_empty() => branch.key.to_string(),
            outer => format!("{outer}.{}", branch.key),
        };
        let selected = match (&branch.selector, value) {
            (Selector::Expression(expression), _) => Some(self.search(expression, value, path)?),
            (Selector::Field(key), Value::Object(_) | Value::Null) => value.get(key).cloned(),
            _ => {
                return Err(Error::Type {
                    path: parent(),
                    expected: "a map",
                    found: value.type_name(),
                });
            }
        };
        let Some(selected) = selected else {
            self.fail(
                path,
                format_args!("Required value: field not found in the input object"),
            );
            return Ok(());
        };
        let outer = self.bindings.len();
        self.bindings
            .extend(branch.binding.iter().map(|name| (name.clone(), selected.clone())));
        match &branch.each {
            Some(index_name) => self.each(&branch.tree, index_name, &selected, path)?,
            None => self.check(&branch.tree, &selected, path)?,
        }
        self.bindings.truncate(outer);
        Ok(())
    }

    fn each(&mut self, tree: &Tree, index_name: &Str, collection: &Value, path: LazyPath) -> Result<(), Error> {
        if !matches!(collection, Value::Array(_) | Value::Object(_)) {
            return Err(Error::Type {
                path: path(),
                expected: "a list or a map",
                found: collection.type_name(),
            });
        }
        let items = collection
            .items()
            .iter()
            .enumerate()
            .map(|(index, item)| (Value::from(index), item));
        for (index, item) in items.chain(collection.entries().map(|(key, item)| (key.into(), item))) {
            self.bindings.push((index_name.clone(), index.clone()));
            self.check(tree, item, &|| {
                format!("{}[{}]", path(), index.to_string().trim_matches('"'))
            })?;
            self.bindings.pop();
        }
        Ok(())
    }

    fn search(&self, expression: &Expression, value: &Value, path: LazyPath) -> Result<Value, Error> {
        expression
            .search_with(value, self)
            .map_err(|error| Error::Expression(path(), error))
    }

    fn compare(&mut self, expected: &Value, actual: &Value, path: LazyPath) {
        if !matches(expected, actual) {
            self.fail(
                path,
                format_args!("Invalid value: {actual}: Expected value: {expected}"),
            );
        }
    }

    fn fail(&mut self, path: LazyPath, why: std::fmt::Arguments) {
        if self.failures.len() < MAX_FAILURES {
            self.failures.push(format!("{}: {why}", path()));
        }
    }
}

/// Equality, except that `actual` may have more keys.
fn matches(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Array(expected), Value::Array(actual)) => {
            expected.len() == actual.len()
                && expected
                    .iter()
                    .zip(actual)
                    .all(|(expected, actual)| matches(expected, actual))
        }
        (Value::Object(expected), Value::Object(actual)) => expected
            .iter()
            .all(|(key, expected)| actual.get(key).is_some_and(|actual| matches(expected, actual))),
        _ => expected == actual,
    }
}

impl Environment for Checker<'_> {
    fn now(&self) -> Timestamp {
        self.scope.now()
    }

    fn random_seed(&self) -> u64 {
        self.scope.random_seed()
    }

    fn default_registry(&self) -> &str {
        self.scope.default_registry()
    }

    fn resolve_host(&self, host: &str) -> Result<Vec<IpAddr>, LoadError> {
        self.scope.resolve_host(host)
    }

    fn budget(&self) -> Option<&Budget> {
        self.scope.budget()
    }
}

impl Scope for Checker<'_> {
    fn get(&self, name: &str) -> Result<Option<Cow<'_, Value>>, LoadError> {
        match self.bindings.iter().rfind(|(bound, _)| bound == name) {
            Some((_, value)) => Ok(Some(Cow::Borrowed(value))),
            None => self.scope.get(name),
        }
    }

    fn root(&self) -> Result<Value, LoadError> {
        self.scope.root()
    }
}
