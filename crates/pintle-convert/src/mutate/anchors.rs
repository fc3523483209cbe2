//! The conditional and global anchors of an overlay, which decide whether it applies.

use pintle_policy::classic::overlay::{ListOverlay, MapOverlay, Overlay};

use crate::cel::Expr;
use crate::findings::Result;
use crate::pattern;
use crate::placeholders::Placeholders;
use crate::term::Term;

/// The result of the anchors in a part of an overlay.
pub(super) struct Anchors {
    /// True if all of them hold.
    pub(super) hold: Expr,
    /// True if the first that does not hold is a conditional anchor, `()`, and not a global one, `<()`.
    fails_on_condition: Expr,
}

impl Anchors {
    fn of(hold: Expr, is_global: bool) -> Self {
        Self {
            fails_on_condition: if is_global { Expr::literal(false) } else { hold.not() },
            hold,
        }
    }

    fn then(self, next: Self) -> Self {
        let fails_on_condition = Expr::or([
            self.fails_on_condition,
            Expr::and([self.hold.clone(), next.fails_on_condition]),
        ]);
        Self {
            hold: Expr::and([self.hold, next.hold]),
            fails_on_condition,
        }
    }
}

pub(super) fn of_map(overlay: &MapOverlay, current: &Term, placeholders: &Placeholders<'_>) -> Result<Anchors> {
    let mut all = Anchors::of(Expr::literal(true), true);
    for guard in &overlay.guards {
        let member = placeholders.member(current, &guard.key)?;
        let holds = match &guard.pattern {
            Some(pattern) => pattern::check(pattern, &member, Some(false), placeholders)?.passes(),
            None => member.present(),
        };
        all = all.then(Anchors::of(holds, guard.is_global));
    }
    for field in &overlay.fields {
        let member = placeholders.member(current, &field.key)?;
        let inner = match &field.value {
            Overlay::Map(map) => of_map(map, &member, placeholders)?,
            Overlay::List(list) => Anchors::of(of_list(list, &member, placeholders)?, true),
            Overlay::Remove | Overlay::Scalar(_) => continue,
        };
        let is_skipped = if field.only_if_absent {
            member.present()
        } else {
            Expr::literal(false)
        };
        let fails_on_condition = Expr::and([is_skipped.not(), inner.fails_on_condition]);
        all = all.then(Anchors {
            hold: Expr::or([is_skipped, inner.hold]),
            fails_on_condition,
        });
    }
    Ok(all)
}

/// Some entry must meet each global anchor. Entries that fail only an ordinary condition do not count either way.
fn of_list(overlay: &ListOverlay, list: &Term, placeholders: &Placeholders<'_>) -> Result<Expr> {
    let items = list.items();
    let met = overlay.required.iter().map(|required| {
        let var = items.item_var();
        let item = Term::new(var.expr(), list.ty.item());
        let each = of_map(required, &item, placeholders)?;
        let of_nothing = of_map(required, &item.absent(), placeholders)?;
        let none_counts = if each.fails_on_condition.is(false) {
            each.fails_on_condition
        } else {
            items.all(&var, each.fails_on_condition)
        };
        let otherwise = items.len().equals(0).choose(
            &Expr::or([of_nothing.hold, of_nothing.fails_on_condition]),
            &none_counts,
        );
        Ok(Expr::or([items.exists(&var, each.hold), otherwise]))
    });
    Ok(Expr::and(met.collect::<Result<Vec<_>>>()?))
}
