//! Moves a value that a policy computes more than once into one of its `variables`.
//!
//! A variable is evaluated when it is first read, so this changes neither results nor errors.

use std::cell::RefCell;
use std::collections::HashMap;

use super::naming::variable_name;
use super::{Access, Expr, LoopKind, Op, Printer};

/// Anything shorter is as easy to read as a variable's name.
const MIN_LENGTH: usize = 36;

/// The functions whose results are worth a name. Their types are the same in a variable as in place.
const FUNCTIONS: [&str; 7] = [
    "flatten",
    "join",
    "json.unmarshal",
    "orValue",
    "regex.replace",
    "split",
    "trim",
];

/// The functions that must be called wherever they are written.
const IMPURE: [&str; 3] = ["generator.Apply", "random", "resource.Post"];

/// How often each part of a policy's expressions occurs.
#[derive(Default)]
pub(crate) struct Repeats {
    /// Parts are told apart by their text, since two equal loops have distinct variables.
    printer: RefCell<Printer>,
    counts: HashMap<String, usize>,
}

impl Repeats {
    /// Counts the parts of an expression. What is inside a repeated part or a variable counts only once.
    pub(crate) fn count(&mut self, expr: &Expr) {
        let is_named = matches!(expr.parts().0, Op::Named(_));
        if is_named || can_be_variable(expr) {
            let count = self.counts.entry(self.printer.get_mut().print(expr)).or_default();
            *count += 1;
            if *count > 1 {
                return;
            }
        }
        match expr.parts() {
            (Op::Named(_), [value]) => value.parts().1.iter().for_each(|arg| self.count(arg)),
            (_, args) => args.iter().for_each(|arg| self.count(arg)),
        }
    }

    /// The expression with a variable in the place of each repeated part.
    pub(crate) fn name_in(&self, expr: &Expr) -> Expr {
        let name_in_args = |node: &Expr| node.map_args(&|arg| self.name_in(arg));
        match expr.parts().0 {
            Op::Named(_) => expr.map_args(&name_in_args),
            _ if self.is_repeated(expr) => name_in_args(expr).named(variable_name(expr)),
            _ => name_in_args(expr),
        }
    }

    fn is_repeated(&self, expr: &Expr) -> bool {
        if !can_be_variable(expr) {
            return false;
        }
        let text = self.printer.borrow_mut().print(expr);
        text.len() >= MIN_LENGTH && self.counts.get(&text).is_some_and(|count| *count > 1)
    }
}

fn can_be_variable(expr: &Expr) -> bool {
    let must_stay = |node: &Expr| match node.parts().0 {
        Op::Mutated(_) | Op::Patch(_) | Op::Source(_) => true,
        Op::Call(call) => IMPURE.contains(&call.name),
        _ => false,
    };
    is_computed(expr) && !expr.uses_outer_variable() && !expr.any(&must_stay)
}

/// Whether it is a value that takes some work, and not a test, an optional or a plain path.
fn is_computed(expr: &Expr) -> bool {
    match expr.parts() {
        (Op::Select(access), [operand, _]) => *access != Access::Optional && is_computed(operand),
        (Op::Call(call), _) => FUNCTIONS.contains(&call.name),
        (Op::Loop(each), _) => matches!(each.kind, LoopKind::Map | LoopKind::Entries),
        (Op::If | Op::Concat, _) => true,
        _ => false,
    }
}
