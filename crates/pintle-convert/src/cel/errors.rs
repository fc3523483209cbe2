//! Where an expression can give an error. A classic rule that meets an error refuses the request, so none may be lost.

use super::{Access, Call, Expr, Op};

impl Expr {
    fn is_error_source(&self) -> bool {
        match self.parts() {
            (Op::Select(access), _) => matches!(access, Access::Strict | Access::Unchecked),
            (Op::Call(Call { can_fail, .. }), _) => *can_fail,
            (op, _) => matches!(op, Op::Source(_)),
        }
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.any(&Self::is_error_source)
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
    pub(crate) fn error_sources(&self) -> Vec<Self> {
        if self.is_error_source() || (matches!(self.parts(), (Op::Named(_), _)) && self.can_fail()) {
            return vec![self.clone()];
        }
        self.strict_args().iter().flat_map(Self::error_sources).collect()
    }

    /// Whether it gives an error whenever `error_source` does.
    pub(crate) fn fails_with(&self, error_source: &Self) -> bool {
        let follows = |arg: &Self| arg.fails_with(error_source);
        let in_every_branch = match self.parts() {
            (Op::And | Op::Or, args) | (Op::If, [_, args @ ..]) => args.iter().all(follows),
            (Op::Loop(_), [list, filter, body]) => {
                let has_items = list.constant().is_some_and(|items| !items.items().is_empty());
                has_items && filter.is(true) && follows(body)
            }
            _ => false,
        };
        let is_same_place = matches!(self.parts().0, Op::Select(access) if *access != Access::Optional)
            && self.without_errors() == error_source.without_errors();
        self == error_source || is_same_place || in_every_branch || self.strict_args().iter().any(follows)
    }

    /// The same value, but it gives an error if one of `error_sources` does.
    ///
    /// `otherwise` is any value of the same type. It is never the result.
    pub(crate) fn failing_with(&self, error_sources: &[Self], otherwise: &Self) -> Self {
        let mut lost: Vec<&Self> = Vec::new();
        for error_source in error_sources {
            if !self.fails_with(error_source) && !lost.iter().any(|known| known.fails_with(error_source)) {
                lost.push(error_source);
            }
        }
        Self::and(
            lost.iter()
                .map(|error_source| error_source.as_dyn().binary("!=", &Self::null())),
        )
        .choose(self, otherwise)
    }

    /// Gives this access to each selection in it that is still unchecked.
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
                operand.without_errors().select(key.clone(), Access::Present)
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

    /// The argument of `dyn()`, or else the expression itself.
    pub(crate) fn without_dyn(&self) -> &Self {
        match self.parts() {
            (Op::Call(Call { name: "dyn", .. }), [inner]) => inner,
            _ => self,
        }
    }

    /// Like [`Expr::as_dyn`], but leaves a constant to be folded.
    pub(crate) fn as_dyn_unless_constant(&self) -> Self {
        if self.constant().is_some() {
            self.clone()
        } else {
            self.as_dyn()
        }
    }

    /// Wraps it in `dyn()`, for a place where the type checker would refuse its type.
    pub(crate) fn as_dyn(&self) -> Self {
        if self.is_dyn() {
            self.clone()
        } else {
            Self::call("dyn", [self.clone()])
        }
    }
}
