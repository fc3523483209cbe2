//! Reports the value of each part of an expression. Only a program that was compiled after [`Env::watch`] has the
//! nodes that do so, and every other program pays nothing.
//!
//! [`Env::watch`]: crate::Env::watch

use std::sync::Arc;

use pintle_value::{Path, Step, Value};

use crate::eval::{self, Outcome, Scope};
use crate::program::{Key, LoopKind, Node};
use crate::val::{Val, convert};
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

/// The node itself if there is no site.
pub(crate) fn watched(mut node: Node, site: Option<&Arc<Site>>, span: Span, role: Role) -> Node {
    let Some(site) = site else { return node };
    let role = match (role, &mut node) {
        (Role::Other, Node::Constant(_)) => return node,
        (Role::Other, Node::Logic { decisive: false, .. }) => Role::Conjunction,
        (Role::Other, Node::Loop(plan)) if plan.kind == LoopKind::All => {
            plan.kind = LoopKind::Every;
            Role::Conjunction
        }
        _ => role,
    };
    Node::Watched(Box::new(Watch {
        node,
        site: Arc::clone(site),
        span,
        role,
    }))
}

/// For a node that is to become part of a longer chain or run, which is then reported as one.
pub(crate) fn unwatched_if(node: Node, joins: impl Fn(&Node) -> bool) -> Node {
    match node {
        Node::Watched(watch) if joins(&watch.node) => watch.node,
        other => other,
    }
}

pub(crate) fn is_selection(node: &Node) -> bool {
    matches!(
        node,
        Node::Access(_) | Node::Input(..) | Node::Lazy(..) | Node::Local(_)
    )
}

#[cold]
#[inline(never)]
pub(crate) fn evaluate<'a>(activation: &Activation<'a>, watch: &'a Watch, scope: &Scope<'_, 'a>) -> Outcome<'a> {
    let watcher = activation.host.watcher().filter(|watcher| watcher.enter());
    let outcome = eval::value(activation, &watch.node, scope);
    if let Some(watcher) = watcher {
        watcher.leave(activation.unbilled(|| observation(activation, watch, outcome, scope)));
    }
    outcome
}

#[inline(never)]
fn observation<'a>(
    activation: &Activation<'a>,
    watch: &'a Watch,
    outcome: Outcome<'a>,
    scope: &Scope<'_, 'a>,
) -> Observation<'a> {
    let Watch { node, site, span, role } = watch;
    let selection = match role {
        Role::Iteration => scope
            .get(0)
            .ok()
            .map(|element| (displayed(activation, element), Path::root())),
        _ => selected(activation, node, scope),
    };
    let result = outcome.map(|value| displayed(activation, value));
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
fn selected<'a>(activation: &Activation<'a>, node: &'a Node, scope: &Scope<'_, 'a>) -> Option<(Value, Path)> {
    let (root, steps) = match node {
        Node::Watched(watch) => return selected(activation, &watch.node, scope),
        Node::HasValue(operand) => return selected(activation, operand, scope),
        Node::OrValue(parts) => return selected(activation, &parts.0, scope),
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
    let variable = is_selection(root).then(|| eval::value(activation, root, scope))?.ok()?;
    Some((displayed(activation, variable), keys.collect()))
}

fn displayed<'a>(activation: &Activation<'a>, value: Val<'a>) -> Value {
    match value {
        Val::Bool(verdict) => Value::Bool(verdict),
        Val::Array(items) => Value::Array(items.clone()),
        Val::Object(entries) => Value::Object(entries.clone()),
        Val::Optional(Some(inner)) => displayed(activation, *inner),
        _ => convert::to_value(value, activation).unwrap_or_else(|_| format!("<{}>", value.type_name()).into()),
    }
}
