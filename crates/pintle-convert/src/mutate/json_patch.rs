//! `patchesJson6902`, in which `add` creates missing parents, `remove` of nothing does nothing, and `-1` is the last
//! item.

use pintle_policy::classic::template::Prepared;
use pintle_schema::Type;
use pintle_value::json;
use pintle_value::patch::{self, Operation};

use super::patches::{Location, Patches};
use crate::cel::{Expr, Op};
use crate::findings::{Result, unsupported};
use crate::placeholders::{MARK, Placeholders};
use crate::scope::Scope;
use crate::term::Term;

pub(super) fn patches(patch: &Prepared<Vec<Operation>>, root: &Location, scope: &Scope<'_>) -> Result<Patches> {
    let mut placeholders = Placeholders::new(scope);
    let Some(operations) = (match patch {
        Prepared::Ready(operations) => Some(operations.clone()),
        Prepared::Pending(document) => json::from_value(&placeholders.mark_document(document)?).ok(),
    }) else {
        return unsupported("a variable gives an operation of the patch, and not just a path or a value");
    };
    let mut patcher = Patcher {
        placeholders,
        root,
        ensured: Vec::new(),
        written: Vec::new(),
        patches: Patches::default(),
    };
    operations.iter().try_for_each(|operation| patcher.apply(operation))?;
    Ok(patcher.patches)
}

struct Patcher<'a> {
    placeholders: Placeholders<'a>,
    root: &'a Location,
    /// The pointers that earlier operations have created if they were missing.
    ensured: Vec<Expr>,
    /// The pointers under which earlier operations have changed what the object had.
    written: Vec<Expr>,
    patches: Patches,
}

impl Patcher<'_> {
    fn apply(&mut self, operation: &Operation) -> Result<()> {
        let (Operation::Add { path, .. }
        | Operation::Remove { path }
        | Operation::Replace { path, .. }
        | Operation::Move { path, .. }
        | Operation::Copy { path, .. }
        | Operation::Test { path, .. }) = operation;
        let tokens: Vec<_> = path.split('/').skip(1).collect();
        let Some((last, _)) = tokens.split_last() else {
            return unsupported("the patch replaces the whole object");
        };
        let parent = self.descend(&tokens, matches!(operation, Operation::Add { .. }))?;
        let value = |marked| Ok(self.placeholders.fill(marked)?.term()?.or_value(&Expr::null()));
        let plain = |token: &str| {
            Ok(parent
                .child(self.placeholders.string(token)?.value, Term::missing())
                .pointer)
        };
        let (path, patches) = match operation {
            Operation::Add { value: marked, .. } => {
                let path = plain(if *last == "-1" { "-" } else { last })?;
                (path.clone(), Patches::add(&path, value(marked)?))
            }
            Operation::Remove { .. } => {
                let location = self.child(&parent, last)?;
                let index = self
                    .placeholders
                    .fill_text(last)?
                    .map(|index| index.term())
                    .transpose()?;
                let mut ascending = self
                    .placeholders
                    .scope
                    .elements
                    .iter()
                    .filter(|element| !element.is_descending);
                let moves_the_next = index.is_some_and(|index| ascending.any(|it| index.value.uses(&it.index)));
                if self.written.contains(&location.pointer) || moves_the_next {
                    return unsupported("what there is to remove depends on the operations before this one");
                }
                (location.pointer.clone(), Patches::remove(&location))
            }
            Operation::Replace { value: marked, .. } => {
                let Location { pointer: path, term } = self.child(&parent, last)?;
                // In CEL, to replace a key that is not there adds it.
                if !self.written.contains(&path) && !self.ensured.contains(&path) {
                    self.placeholders
                        .scope
                        .fail_with(term.required()?.value.error_sources());
                }
                (
                    path.clone(),
                    Patches::operation("replace", &path, Some((&["op", "path", "value"], value(marked)?))),
                )
            }
            Operation::Move { from, .. } | Operation::Copy { from, .. } => {
                let op = if matches!(operation, Operation::Move { .. }) {
                    "move"
                } else {
                    "copy"
                };
                let path = plain(last)?;
                let from = self.placeholders.string(from)?.value;
                self.written.push(from.clone());
                (
                    path.clone(),
                    Patches::operation(op, &path, Some((&["op", "path", "from"], from))),
                )
            }
            Operation::Test { .. } => return unsupported("a failed `test` is an error here, and is none in CEL"),
        };
        // To insert or remove an item moves those after it.
        let moves_items =
            self.is_index(last)? && !matches!(*last, "-" | "-1") && !matches!(operation, Operation::Replace { .. });
        self.written.push(if moves_items {
            parent.child(Expr::literal("*"), Term::missing()).pointer
        } else {
            path
        });
        self.patches.push(patches);
        Ok(())
    }

    /// The place of the container of the last token.
    fn descend(&mut self, tokens: &[&str], creates: bool) -> Result<Location> {
        let mut location = self.root.clone();
        for (position, (token, next)) in tokens.iter().zip(tokens.iter().skip(1)).enumerate() {
            let has_moved = self
                .written
                .contains(&location.child(Expr::literal("*"), Term::missing()).pointer);
            location = self.child(&location, token)?;
            let was_written = self.written.contains(&location.pointer);
            if has_moved || (was_written && !(creates && position + 2 == tokens.len())) {
                return unsupported("an operation works on what an earlier one has written");
            }
            if creates && !was_written && !self.ensured.contains(&location.pointer) {
                let empty = if self.is_index(next)? {
                    Expr::list([])
                } else {
                    Expr::map([])
                };
                self.patches.push(Patches::ensure(&location, empty));
                self.ensured.push(location.pointer.clone());
            }
        }
        Ok(location)
    }

    fn is_index(&self, token: &str) -> Result<bool> {
        match self.placeholders.fill_text(token)? {
            Some(value) => Ok(value.term()?.ty == Type::Int),
            None => Ok(token == "-" || token.parse::<i64>().is_ok()),
        }
    }

    fn child(&self, parent: &Location, token: &str) -> Result<Location> {
        let list = &parent.term;
        if !self.is_index(token)? || list.ty.is_object() {
            if token.contains(MARK) {
                return unsupported("a variable gives a key that the patch must find in the object");
            }
            return Ok(parent.child(Expr::literal(token), list.field(&patch::unescape(token))));
        }
        let index = match (self.placeholders.fill_text(token)?, token.parse::<i64>()) {
            (Some(index), _) => index.term()?.value,
            (None, Ok(index @ 0..)) => Expr::literal(index),
            (None, Ok(-1)) => {
                let size = list.items().len();
                size.equals(0)
                    .choose(&Expr::literal(0), &size.binary("-", &Expr::literal(1)))
                    .named("last")
            }
            _ => return unsupported(format_args!("the index {token} is not converted in this place")),
        };
        let mut elements = self.placeholders.scope.elements.iter();
        let own = elements
            .find(|it| it.index.expr() == index && it.list.value.without_errors() == list.value.without_errors());
        let term = match own {
            Some(element) => Term::new(element.item.expr(), list.ty.item()),
            None if matches!(index.parts().0, Op::Literal(_)) => list.member(index.clone()),
            None => list.member(Expr::call("int", [index.clone()])),
        };
        Ok(parent.child(Expr::call("string", [index]), term))
    }
}
