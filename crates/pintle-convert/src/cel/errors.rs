//! Where an expression can give an error. A classic rule that meets an error refuses the request, so none may be lost.

use super::{Access, Call, Expr, Op};

impl Expr {
    fn is_fault(&self) -> bool {
        match self.parts() {
            (Op::Select(access), _) => matches!(access, Access::Strict | Access::Unchecked),
            (Op::Call(Call { can_fail, .. }), _) => *can_fail,
            (op, _) => matches!(op, Op::Source(_)),
        }
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.any(&Self::is_fault)
    }

    /// The arguments that are always evaluated, and whose errors are the node's own.
    fn strict_args(&self) -> &[Self] {
        match self.parts() {
            (Op::And | Op::Or, _) => &[],
            (Op::If | Op::Loop(_), [first, ..]) => std::slice::from_ref(first),
            (_, args) => args,
        }
    }

    /// The parts that are always evaluated and can fail.
    pub(crate) fn faults(&self) -> Vec<Self> {
        if self.is_fault() || (matches!(self.parts(), (Op::Named(_), _)) && self.can_fail()) {
            return vec![self.clone()];
        }
        self.strict_args().iter().flat_map(Self::faults).collect()
    }

    /// Whether it gives an error whenever `fault` does.
    pub(crate) fn fails_with(&self, fault: &Self) -> bool {
        let follows = |arg: &Self| arg.fails_with(fault);
        let in_every_branch = match self.parts() {
            (Op::And | Op::Or, args) | (Op::If, [_, args @ ..]) => args.iter().all(follows),
            (Op::Loop(_), [list, filter, body]) => {
                let has_items = list.constant().is_some_and(|items| !items.items().is_empty());
                has_items && filter.is(true) && follows(body)
            }
            _ => false,
        };
        let is_same_place = matches!(self.parts().0, Op::Select(access) if *access != Access::Optional)
            && self.without_errors() == fault.without_errors();
        self == fault || is_same_place || in_every_branch || self.strict_args().iter().any(follows)
    }

    /// The same value, but an error if one of `faults` is. `otherwise` has the same type, and is never the result.
    pub(crate) fn after(&self, faults: &[Self], otherwise: &Self) -> Self {
        let mut lost: Vec<&Self> = Vec::new();
        for fault in faults {
            if !self.fails_with(fault) && !lost.iter().any(|known| known.fails_with(fault)) {
                lost.push(fault);
            }
        }
        Self::and(lost.iter().map(|fault| fault.as_dyn().binary("!=", &Self::null()))).choose(self, otherwise)
    }

    /// Decides what it means that the fields in it may be missing.
    pub(crate) fn with_access(&self, access: Access) -> Self {
        self.replace(&|node| match node.parts() {
            (Op::Select(Access::Unchecked), [operand, key]) => {
                Some(operand.with_access(access).select(key.with_access(access), access))
            }
            (Op::Named(_), _) => Some(node.clone()),
            _ => None,
        })
    }

    /// The same selections, with every field taken to be there, to tell whether two expressions name one place.
    pub(crate) fn without_errors(&self) -> Self {
        match self.parts() {
            (Op::Select(access), [operand, key]) if *access != Access::Optional => {
                operand.without_errors().select(key.clone(), Access::Sure)
            }
            _ => self.clone(),
        }
    }

    /// Whether the type checker knows nothing of its type.
    pub(crate) fn is_dyn(&self) -> bool {
        match self.parts() {
            (Op::Ident(name), _) => matches!(*name, "object" | "oldObject"),
            (Op::Mutated(_), _) => true,
            (Op::Select(_), [_, key]) if matches!(key.as_str(), Some("object" | "oldObject")) => true,
            (Op::Select(_) | Op::Named(_), [operand, ..]) => operand.is_dyn(),
            (Op::If, [_, then, otherwise]) => then.is_dyn() && otherwise.is_dyn(),
            (Op::Call(call), _) => call.name == "dyn",
            _ => false,
        }
    }

    /// For where the type checker must not mind the type.
    pub(crate) fn as_dyn(&self) -> Self {
        if self.is_dyn() {
            self.clone()
        } else {
            Self::call("dyn", [self.clone()])
        }
    }
}
