//! What a condition demands of one field, so that callers can index conditions by it.

use pintle_value::Str;

use crate::program::{Key, Node};
use crate::val::Constant;
use crate::{Program, Slot};

/// Texts such that the condition is false whenever the variable's field at `path` is any other text. `None` if the
/// condition is not made of `==`, `in`, `&&` and `||` in a way that shows this.
pub fn required_texts(program: &Program, slot: Slot, path: &[&str]) -> Option<Vec<Str>> {
    required(&program.0.root, &|node| is_field(node, slot, path))
}

fn required(condition: &Node, is_field: &dyn Fn(&Node) -> bool) -> Option<Vec<Str>> {
    match condition {
        Node::Logic { decisive: false, terms } => terms.iter().find_map(|term| required(term, is_field)),
        Node::Logic { decisive: true, terms } => terms
            .iter()
            .map(|term| required(term, is_field))
            .collect::<Option<Vec<_>>>()
            .map(|all| all.concat()),
        Node::Equals(sides) => match &**sides {
            [field, Node::Constant(Constant::Document(text))] | [Node::Constant(Constant::Document(text)), field]
                if is_field(field) =>
            {
                Some(vec![text.as_str()?.into()])
            }
            _ => None,
        },
        Node::Call(call) => match call.args.as_slice() {
            [field, Node::Constant(Constant::Document(list))] if call.name == "@in" && is_field(field) => list
                .as_array()?
                .iter()
                .map(|text| text.as_str().map(Str::new))
                .collect(),
            _ => None,
        },
        _ => None,
    }
}

fn is_field(node: &Node, slot: Slot, path: &[&str]) -> bool {
    let Node::Access(access) = node else { return false };
    let keys = access.steps.iter().map(|step| match &step.key {
        Key::Field(name) if !step.optional => Some(&**name),
        _ => None,
    });
    matches!(access.root, Node::Input(input, _) if input == slot) && keys.eq(path.iter().copied().map(Some))
}
