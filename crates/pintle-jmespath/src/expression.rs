use std::borrow::Cow;
use std::sync::Arc;

use pintle_value::{Str, Value};

use crate::ast::Node;
use crate::interpreter::Interpreter;
use crate::{Budget, Dialect, Environment, Error, RootPath, Scope, SyntaxError, parser, paths};

/// A compiled expression. Cloning takes constant time.
#[derive(Clone, Debug)]
pub struct Expression {
    source: Str,
    dialect: Dialect,
    ast: Arc<Node>,
}

impl Expression {
    /// Parses `source`, resolves its functions and compiles its constant regexes.
    pub fn compile(source: &str) -> Result<Self, SyntaxError> {
        Self::new(source, Dialect::Variable)
    }

    /// Compiles an expression of an assertion tree, for [`Self::search_with`]. There a missing key is null, and
    /// there are `$names`, `let`, arithmetic and a few more functions.
    pub fn compile_assertion(source: &str) -> Result<Self, SyntaxError> {
        Self::new(source, Dialect::Assertion)
    }

    fn new(source: &str, dialect: Dialect) -> Result<Self, SyntaxError> {
        Ok(Self {
            ast: Arc::new(parser::parse(source, dialect)?),
            source: source.into(),
            dialect,
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn ast(&self) -> &Node {
        &self.ast
    }

    /// Evaluates with the names of `scope` as the root. A plain path allocates nothing.
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value, Error> {
        self.run(None, Some(scope), scope)
    }

    /// Evaluates with `document` as the root.
    pub fn search(&self, document: &Value, environment: &dyn Environment) -> Result<Value, Error> {
        self.run(Some(document), None, environment)
    }

    /// Evaluates with `document` as the root, and the names of `variables` as `$name`.
    pub fn search_with(&self, document: &Value, variables: &dyn Scope) -> Result<Value, Error> {
        self.run(Some(document), Some(variables), variables)
    }

    fn run(
        &self,
        document: Option<&Value>,
        scope: Option<&dyn Scope>,
        environment: &dyn Environment,
    ) -> Result<Value, Error> {
        let own = Budget::default();
        let budget = environment.budget().unwrap_or(&own);
        let interpreter = Interpreter::new(self.dialect, document, scope, environment, budget);
        interpreter.evaluate(&self.ast, document).map(Cow::into_owned)
    }

    /// The chains of keys that are read from the root, in source order.
    pub fn root_paths(&self) -> Vec<RootPath> {
        paths::of(&self.ast)
    }

    /// The source with the start of some root paths replaced, and all other text as it was. `replace` gives how many
    /// leading segments of a path to replace, and the text to put there.
    pub fn rewrite(&self, replace: impl FnMut(&RootPath) -> Option<(usize, String)>) -> String {
        paths::rewrite(&self.source, &self.root_paths(), replace)
    }
}
