//! Reports the value of each part of an expression. Only a program that was compiled after [`Env::watch`] has the
//! nodes that do so, and every other program pays nothing.
//!
//! [`Env::watch`]: crate::Env::watch

use std::sync::Arc;

use pintle_value::{Path, Step, Value};

use crate::eval::{Outcome, Scope};
use crate::program::{Key, LoopKind, Node};
use crate::val::Val;
use crate::{Activation, Error, Span};

/// Is told of each part as it is evaluated. Parts nest as the calls do.
pub trait Watcher {
    /// A part begins. [`Watcher::leave`] follows only if this gives true.
    fn enter(&self) -> bool;

    fn leave(&self, observation: Observation<'_>);
}

/// The result of one part of an expression.
pub struct Observation<'a> {
    /// What [`Env::watch`](crate::Env::watch) was given.
    pub place: &'a Path,
    /// The whole expression.
    pub source: &'a str,
    pub span: Span,
    pub role: Role,
    /// A value that JSON cannot hold is given as its type, in angle brackets.
    pub result: Result<Value, &'a Error>,
    /// The variable that the part selects from, and the keys that it selects.
    pub selection: Option<(Value, Path)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Whole,
    /// A run of `&&`, or `all`: each part of it that is false is a reason why it is.
    Conjunction,
    /// One turn of a loop. The span is that of the loop's variable, and the selection is the variable's value.
    Iteration,
    Other,
}

pub(crate) struct Site {
    pub place: Path,
    pub source: Box<str>,
}

pub(crate) struct Watch {
    pub node: Node,
    site: Arc<Site>,
    span: Span,
    role: Role,
}

impl Node {
    /// The node itself if there is no site.
    pub(crate) fn watched(mut self, site: Option<&Arc<Site>>, span: Span, role: Role) -> Self {
        let Some(site) = site else { return self };
        let role = match (role, &mut self) {
            (Role::Other, Self::Constant(_)) => return self,
            (Role::Other, Self::Logic { decisive: false, .. }) => Role::Conjunction,
            (Role::Other, Self::Loop(plan)) if plan.kind == LoopKind::All => {
                plan.kind = LoopKind::Every;
                Role::Conjunction
            }
            _ => role,
        };
        Self::Watched(Box::new(Watch {
            node: self,
            site: Arc::clone(site),
            span,
            role,
        }))
    }

    /// For a node that is to become part of a longer chain or run, which is then reported as one.
    pub(crate) fn unwatched_if(self, joins: impl Fn(&Self) -> bool) -> Self {
        match self {
            Self::Watched(watch) if joins(&watch.node) => watch.node,
            other => other,
        }
    }

    pub(crate) fn is_selection(&self) -> bool {
        matches!(
            self,
            Self::Access(_) | Self::Input(..) | Self::Lazy(..) | Self::Local(_)
        )
    }
}

impl<'a> Activation<'a> {
    #[cold]
    #[inline(never)]
    pub(crate) fn watch(&self, watch: &'a Watch, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        let watcher = self.host.watcher().filter(|watcher| watcher.enter());
        let outcome = self.value(&watch.node, scope);
        if let Some(watcher) = watcher {
            watcher.leave(self.unbilled(|| self.observation(watch, outcome, scope)));
        }
        outcome
    }

    #[inline(never)]
    fn observation(&self, watch: &'a Watch, outcome: Outcome<'a>, scope: &Scope<'_, 'a>) -> Observation<'a> {
        let Watch { node, site, span, role } = watch;
        let selection = match role {
            Role::Iteration => scope.get(0).ok().map(|element| (self.displayed(element), Path::root())),
            _ => self.selection(node, scope),
        };
        let result = outcome.map(|value| self.displayed(value));
        Observation {
            place: &site.place,
            source: &site.source,
            span: *span,
            role: *role,
            result,
            selection,
        }
    }

    /// The node must have been evaluated, so that to read its variable again evaluates nothing.
    fn selection(&self, node: &'a Node, scope: &Scope<'_, 'a>) -> Option<(Value, Path)> {
        let (root, steps) = match node {
            Node::Watched(watch) => return self.selection(&watch.node, scope),
            Node::HasValue(operand) => return self.selection(operand, scope),
            Node::OrValue(parts) => return self.selection(&parts.0, scope),
            Node::Access(access) => (&access.root, access.steps.as_slice()),
            root => (root, &[][..]),
        };
        let keys = steps.iter().map_while(|step| match &step.key {
            Key::Field(name) => Some(Step::Key(name.as_ref().into())),
            Key::Escaped(names) => Some(Step::Key(names.1.as_str().into())),
            Key::Computed(key) => match &**key {
                Node::Constant(key) if let Val::Int(index) = key.get() => index.try_into().ok().map(Step::Index),
                _ => None,
            },
        });
        let variable = root.is_selection().then(|| self.value(root, scope))?.ok()?;
        Some((self.displayed(variable), keys.collect()))
    }

    fn displayed(&self, value: Val<'a>) -> Value {
        match value {
            Val::Bool(verdict) => Value::Bool(verdict),
            Val::Array(items) => Value::Array(items.clone()),
            Val::Object(entries) => Value::Object(entries.clone()),
            Val::Optional(Some(inner)) => self.displayed(*inner),
            _ => value
                .to_value(self)
                .unwrap_or_else(|_| format!("<{}>", value.type_name()).into()),
        }
    }
}
