//! A JSON patch that is being compiled: a list of operations, each under some conditions.

use crate::cel::{Expr, LoopKind, Op};
use crate::scope::{Element, all_in_order};
use crate::term::Term;

/// A place in the object.
#[derive(Clone)]
pub(super) struct Location {
    /// A JSON Pointer.
    pub(super) pointer: Expr,
    /// What is there before the patch.
    pub(super) term: Term,
}

impl Location {
    pub(super) fn child(&self, token: Expr, term: Term) -> Self {
        Self {
            pointer: Expr::concat([self.pointer.clone(), Expr::literal("/"), token]),
            term,
        }
    }
}

#[derive(Clone)]
struct ConditionalOperations {
    /// The outermost first.
    conditions: Vec<Expr>,
    /// A list of `JSONPatch`.
    operations: Expr,
    /// Whether the original does it only once, however often a loop comes to it.
    is_idempotent: bool,
    /// Whether it matters in which order a loop's elements do it.
    is_ordered: bool,
}

#[derive(Clone, Default)]
pub(super) struct Patches(Vec<ConditionalOperations>);

impl Patches {
    pub(super) fn operation(op: &str, path: &Expr, operand: Option<(&'static [&'static str], Expr)>) -> Self {
        let (fields, operand) =
            operand.map_or((&["op", "path"][..], None), |(fields, operand)| (fields, Some(operand)));
        let patch = Expr::new(
            Op::Patch(fields),
            [Expr::literal(op), path.clone()].into_iter().chain(operand).collect(),
        );
        Self(vec![ConditionalOperations {
            conditions: Vec::new(),
            operations: Expr::list([patch]),
            is_idempotent: false,
            is_ordered: true,
        }])
    }

    pub(super) fn add(path: &Expr, value: Expr) -> Self {
        Self::operation("add", path, Some((&["op", "path", "value"], value)))
    }

    /// Removes what is there, if anything is.
    pub(super) fn remove(location: &Location) -> Self {
        Self::operation("remove", &location.pointer, None).when(&location.term.present())
    }

    /// Creates an empty map or list, unless there is one.
    pub(super) fn ensure(location: &Location, empty: Expr) -> Self {
        Self::add(&location.pointer, empty)
            .when(&location.term.present().not())
            .idempotent()
    }

    pub(super) fn idempotent(mut self) -> Self {
        for piece in &mut self.0 {
            let is_shared = |path: &Expr| !path.uses_outer_variable();
            let writes_shared = piece
                .operations
                .any(&|node| matches!(node.parts(), (Op::Patch(_), [_, path, ..]) if is_shared(path)));
            (piece.is_idempotent, piece.is_ordered) = (true, writes_shared);
        }
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub(super) fn when(mut self, condition: &Expr) -> Self {
        match condition.as_bool() {
            Some(true) => {}
            Some(false) => self.0.clear(),
            None => self
                .0
                .iter_mut()
                .for_each(|piece| piece.conditions.insert(0, condition.clone())),
        }
        self
    }

    /// Gives an error if one of `error_sources` does.
    pub(super) fn failing_with(self, error_sources: &[Expr]) -> Self {
        let whole = self.expression();
        let lost = error_sources
            .iter()
            .filter(|error_source| !whole.fails_with(error_source));
        let check = Expr::literal(true).failing_with(&lost.cloned().collect::<Vec<_>>(), &Expr::literal(false));
        self.when(&check)
    }

    /// Repeats the patch for each element of a loop. Operations that do not depend on the element run once, first.
    pub(super) fn for_each(self, element: &Element, is_descending: bool) -> Self {
        let is_shared = |piece: &ConditionalOperations| {
            piece.is_idempotent && !piece.operations.uses(&element.item) && !piece.operations.uses(&element.index)
        };
        let (shared, own): (Vec<_>, Vec<_>) = self.0.into_iter().partition(is_shared);
        let items = element.list.items();
        let yes = Expr::literal(true);
        let once = shared.into_iter().map(|piece| {
            let is_own = |test: &&Expr| test.can_fail() || test.uses(&element.item) || test.uses(&element.index);
            let (inner, outer) = piece.conditions.split_at(
                piece
                    .conditions
                    .iter()
                    .rposition(|it| is_own(&it))
                    .map_or(0, |last| last + 1),
            );
            let holds = all_in_order(inner);
            // `exists` would ignore an error for one element if another holds.
            let some = match holds.can_fail() {
                true => Expr::literal(true).is_in(&element.iterate(LoopKind::Map, &items, yes.clone(), holds)),
                false => element.iterate(LoopKind::Exists, &items, yes.clone(), holds),
            };
            ConditionalOperations {
                conditions: [&[some], outer].concat(),
                ..piece.clone()
            }
        });
        let mut pieces: Vec<_> = once.collect();
        if !own.is_empty() {
            let is_idempotent = own.iter().all(|it| it.is_idempotent);
            let is_ordered = own.iter().any(|it| it.is_ordered);
            let each = element.iterate(LoopKind::Map, &items, yes, Self(own).expression());
            let each = if is_descending && is_ordered {
                each.method("reverse", [])
            } else {
                each
            };
            pieces.push(ConditionalOperations {
                conditions: Vec::new(),
                operations: each.flatten(),
                is_idempotent,
                is_ordered,
            });
        }
        Self(pieces)
    }

    /// A list of `JSONPatch`, in which neighbours share the conditions that they have in common.
    pub(super) fn expression(&self) -> Expr {
        let groups = self
            .0
            .chunk_by(|left, right| left.conditions.first() == right.conditions.first());
        Expr::concat(
            groups.flat_map(|group| match group.first().and_then(|piece| piece.conditions.first()) {
                None => group.iter().map(|piece| piece.operations.clone()).collect(),
                Some(condition) => {
                    let inner = group.iter().map(|it| ConditionalOperations {
                        conditions: it.conditions.iter().skip(1).cloned().collect(),
                        ..it.clone()
                    });
                    vec![condition.choose(&Self(inner.collect()).expression(), &Expr::list([]))]
                }
            }),
        )
    }
}
