//! The compiled form, which the engine runs.

use std::sync::Arc;

use pintle_cel::Program as Expression;
use pintle_value::Str;

use super::{Images, Params, Template, Templates};
use crate::Reads;
use crate::matcher::{Matcher, Selector, TypePattern};
use crate::schema::Schema;

/// One rule's expressions. Variables are embedded in the expressions that use them.
#[derive(Clone, Debug)]
pub struct Program {
    /// With these, the program runs once for each parameter object.
    pub params: Option<Params>,
    /// Set in the rules that autogen derived.
    pub templates: Option<Templates>,
    /// All must hold for the body to run.
    pub conditions: Vec<Expression>,
    pub body: Body,
    /// Keys, and expressions for their values.
    pub audit_annotations: Vec<(Str, Expression)>,
    /// What every result of the rule says besides, such as the name of its binding.
    pub properties: Vec<(Str, Str)>,
    pub(super) calls: pintle_cel::Reads,
}

#[derive(Clone, Debug)]
pub enum Body {
    Validate(Vec<Validation>),
    /// Answers an HTTP or Envoy authorization request with the first result that is not null.
    Respond(Vec<Expression>),
    VerifyImages(Arc<Images>),
    Mutate(Mutations),
    MutateExisting(Mutations, Box<Targets>),
    Generate(Vec<Generator>),
    /// The conditions alone decide.
    Delete,
}

#[derive(Clone, Debug)]
pub struct Validation {
    pub expression: Expression,
    /// May be empty.
    pub message: Str,
    pub message_expression: Option<Expression>,
    pub reason: Option<Str>,
}

#[derive(Clone, Debug)]
pub struct Mutations {
    /// Each sees the object as the one before left it.
    pub steps: Vec<Mutation>,
    /// Whether an apply configuration may replace an atomic list or map. If not, to name one is an error.
    pub replace_atomic: bool,
}

#[derive(Clone, Debug)]
pub enum Mutation {
    /// Gives an object to merge in.
    Apply(Expression),
    /// Gives a list of JSON Patch operations.
    Patch(Expression),
}

/// The stored objects that a trigger leads to.
#[derive(Clone, Debug)]
pub struct Targets {
    /// Whether the policy names no targets, so that they are the objects that could be its triggers.
    pub implicit: bool,
    /// Gives the candidates. Without it they are read as `rules` and `selector` say.
    pub expression: Option<Expression>,
    pub rules: Vec<TargetRule>,
    pub selector: Selector,
    /// What a candidate must match. It ignores the operation.
    pub matcher: Matcher,
    pub conditions: Vec<Expression>,
}

#[derive(Clone, Debug)]
pub struct TargetRule {
    /// Resources, never subresources.
    pub types: TypePattern,
    /// Where changes are written; empty for the resource itself.
    pub subresource: Str,
    /// Empty for all objects.
    pub names: Vec<Str>,
}

#[derive(Clone, Debug)]
pub enum Generator {
    /// Calls `generator.Apply`.
    Expression(Expression),
    /// One template for each object.
    Documents(Vec<Template>),
}

impl Program {
    pub(crate) fn is_empty(&self) -> bool {
        match &self.body {
            Body::Validate(validations) => validations.is_empty() && self.audit_annotations.is_empty(),
            Body::Respond(expressions) => expressions.is_empty(),
            Body::Mutate(mutations) | Body::MutateExisting(mutations, _) => mutations.steps.is_empty(),
            Body::Generate(generators) => generators.is_empty(),
            Body::VerifyImages(_) | Body::Delete => false,
        }
    }
}

impl Body {
    /// What running the body depends on, apart from its expressions.
    pub(super) fn reads(&self, matcher: &Matcher) -> Reads {
        let built_in = |types: &TypePattern| types.group.literal().is_some_and(|group| Schema::knows_group(group));
        match self {
            Self::MutateExisting(_, targets) => Reads::OUTSIDE | targets.matcher.reads(),
            // Merging into a custom resource needs its definition.
            Self::Mutate(mutations)
                if mutations.steps.iter().any(|step| matches!(step, Mutation::Apply(_)))
                    && !matcher.coverage().iter().all(|coverage| built_in(&coverage.types)) =>
            {
                Reads::OUTSIDE
            }
            _ => Reads::empty(),
        }
    }
}
