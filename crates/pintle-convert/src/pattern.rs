//! `pattern` and `anyPattern`, and the guards of an overlay.

use pintle_policy::classic::pattern::{Check, Key, Member, Pattern};
use pintle_policy::classic::scalar::Scalar;
use pintle_schema::Type;
use pintle_value::{Value, Wildcard};

use crate::cel::Expr;
use crate::findings::{Caveat, Result, unsupported};
use crate::placeholders::Placeholders;
use crate::scalar;
use crate::term::Term;

/// A value passes a pattern, fails it, or is skipped because the condition of an anchor does not hold.
#[derive(Clone, PartialEq)]
pub(crate) struct Outcome {
    /// True unless the value fails.
    pub(crate) ok: Expr,
    /// For a value that does not fail, true unless it is skipped.
    applies: Expr,
}

impl Outcome {
    fn of(ok: Expr) -> Self {
        Self {
            ok,
            applies: Expr::literal(true),
        }
    }

    fn constant(ok: bool) -> Self {
        Self::of(Expr::literal(ok))
    }

    /// Skipped unless the condition holds.
    fn only_if(applies: Expr) -> Self {
        Self {
            ok: Expr::literal(true),
            applies,
        }
    }

    pub(crate) fn passes(&self) -> Expr {
        Expr::and([self.ok.clone(), self.applies.clone()])
    }

    pub(crate) fn is_skipped(&self) -> Expr {
        Expr::and([self.ok.clone(), self.applies.not()])
    }

    /// The first that does not pass decides.
    fn then(self, next: Self) -> Self {
        Self {
            ok: Expr::and([self.ok, Expr::or([self.applies.not(), next.ok])]),
            applies: Expr::and([self.applies, next.applies]),
        }
    }

    /// Skipped only if all are.
    fn together(outcomes: &[Self]) -> Self {
        let applies = outcomes
            .iter()
            .map(|it| it.applies.clone())
            .chain([Expr::literal(outcomes.is_empty())]);
        Self {
            ok: Expr::and(outcomes.iter().map(|it| it.ok.clone())),
            applies: Expr::or(applies),
        }
    }
}

/// Checks a value. `absent` is the outcome if there is none, by default that of null.
pub(crate) fn check(
    pattern: &Pattern,
    term: &Term,
    absent: Option<bool>,
    placeholders: &Placeholders<'_>,
) -> Result<Outcome> {
    let absent = Outcome::constant(match pattern {
        Pattern::Scalar(leaf) if absent.is_none() && placeholders.fill_text(leaf.source.text())?.is_none() => {
            scalar::matches_null(leaf)
        }
        _ => absent.unwrap_or(false),
    });
    if term.present().is(false) {
        return Ok(absent);
    }
    let is_list = term.ty.is_list() || term.ty == Type::Unknown;
    match pattern {
        Pattern::Scalar(leaf) => term
            .test(&absent.ok, &|term| check_leaf(leaf, term, placeholders))
            .map(Outcome::of),
        Pattern::Map(members) if term.ty.is_object() || term.ty == Type::Unknown => {
            // If an absent map is as good as an empty one, the members' own guards are enough.
            let of_nothing = check_map(members, &term.absent(), placeholders)?;
            if of_nothing == absent || (of_nothing.ok.is(false) && absent.ok.is(false)) {
                return check_map(members, term, placeholders);
            }
            let present = term.present();
            let inner = check_map(members, &term.assume_present(), placeholders)?;
            let applies = if absent.ok.is(true) {
                present.choose(&inner.applies, &absent.applies)
            } else {
                inner.applies
            };
            Ok(Outcome {
                ok: present.choose(&inner.ok, &absent.ok),
                applies,
            })
        }
        Pattern::Each(entry) if is_list => check_each(entry, term, &absent, placeholders),
        Pattern::Positional(entries) if is_list && !entries.is_empty() => {
            unsupported("a pattern for a list of lists is not converted")
        }
        _ => Ok(Outcome::of(term.present().choose(&Expr::literal(false), &absent.ok))),
    }
}

fn check_leaf(leaf: &Scalar, term: &Term, placeholders: &Placeholders<'_>) -> Result<Expr> {
    if term.ty.is_list() {
        let item = term.value.item_var();
        return Ok(term.value.all(
            &item,
            check_leaf(leaf, &Term::new(item.expr(), term.ty.item()), placeholders)?,
        ));
    }
    let Some(filled) = placeholders.fill_text(leaf.source.text())? else {
        return Ok(scalar::matches(leaf, term));
    };
    filled.decide(&|wanted| {
        if let Some(constant) = wanted.value.constant() {
            return match Pattern::new(constant) {
                Pattern::Scalar(leaf) => Ok(scalar::matches(&leaf, term)),
                _ => unsupported("a variable gives a part of the pattern that is no scalar"),
            };
        }
        if wanted.ty.is_object() || wanted.ty.is_list() {
            return unsupported("a variable gives a part of the pattern that is no scalar");
        }
        if leaf.source.text().contains(['|', '&']) || leaf.source.text().starts_with(['!', '<', '>']) {
            return unsupported("a pattern has both an operator and a variable in one value");
        }
        wanted.test(&scalar::matches(&Scalar::new(Value::NULL), term), &|wanted| {
            Ok(match (&term.ty, &wanted.ty) {
                (Type::Quantity, Type::Quantity) => crate::operator::equal(term, wanted, placeholders.scope),
                _ => {
                    if wanted.is_textual() {
                        placeholders.scope.note(Caveat::ComparedAsText);
                    }
                    term.is_like(wanted)
                }
            })
        })
    })
}

fn check_each(entry: &Pattern, list: &Term, absent: &Outcome, placeholders: &Placeholders<'_>) -> Result<Outcome> {
    let item = list.value.item_var();
    let each = check(entry, &Term::new(item.expr(), list.ty.item()), None, placeholders)?;
    let ok = list.test(&absent.ok, &|list| Ok(list.value.all(&item, each.ok.clone())))?;
    if each.applies.is(true) {
        return Ok(Outcome::of(ok));
    }
    let items = list.items();
    Ok(Outcome {
        ok,
        applies: Expr::or([items.len().equals(0), items.exists(&item, each.applies)]),
    })
}

/// Conditions come first, then the other anchors as one group, then the rest in turn.
fn check_map(members: &[Member], map: &Term, placeholders: &Placeholders<'_>) -> Result<Outcome> {
    let conditions = members
        .iter()
        .take_while(|member| matches!(member.check, Check::Conditional(_)))
        .count();
    let is_anchor =
        |member: &&Member| matches!(member.check, Check::Equality(_) | Check::Negation | Check::Existence(_));
    let anchors = members.iter().skip(conditions).take_while(is_anchor).count();
    let skips_neighbours = |member: &Member| matches!(&member.check, Check::Equality(it) if has_global_anchor(it));
    if conditions + anchors > 1 && members.iter().any(skips_neighbours) {
        return unsupported(
            "a global anchor under `=()` also skips the anchors beside that one, which is not converted",
        );
    }
    let mut outcomes = members
        .iter()
        .map(|member| check_member(member, map, placeholders))
        .collect::<Result<Vec<_>>>()?;
    let rest = outcomes.split_off(conditions + anchors);
    let mut group = outcomes.split_off(conditions);
    // A condition that holds counts as a pass in the group, so the group cannot be skipped as a whole.
    if conditions > 0 {
        group.push(Outcome::constant(true));
    }
    let in_order = outcomes.into_iter().chain([Outcome::together(&group)]).chain(rest);
    Ok(in_order.rfold(Outcome::constant(true), |later, outcome| outcome.then(later)))
}

/// Whether only plain keys lead to a global anchor.
fn has_global_anchor(pattern: &Pattern) -> bool {
    let Pattern::Map(members) = pattern else {
        return false;
    };
    members.iter().any(|member| match &member.check {
        Check::Matches(inner) => has_global_anchor(inner),
        check => matches!(check, Check::Global(_)),
    })
}

fn check_member(member: &Member, map: &Term, placeholders: &Placeholders<'_>) -> Result<Outcome> {
    match &member.key {
        Key::Exact(key) => check_field(&member.check, &placeholders.member(map, key)?, placeholders),
        Key::Like(wildcard) => check_keys(&member.check, wildcard, map, placeholders),
    }
}

fn check_field(wanted: &Check, term: &Term, placeholders: &Placeholders<'_>) -> Result<Outcome> {
    Ok(match wanted {
        Check::Matches(pattern) => check(pattern, term, None, placeholders)?,
        Check::Present => Outcome::of(term.present()),
        Check::Negation => Outcome::of(term.present().not()),
        Check::Equality(pattern) => check(pattern, term, Some(true), placeholders)?,
        Check::Conditional(pattern) => Outcome::only_if(check(pattern, term, Some(false), placeholders)?.passes()),
        Check::Global(pattern) => Outcome::only_if(check(pattern, term, Some(true), placeholders)?.passes()),
        Check::Existence(patterns) => Outcome::of(term.test(&Expr::literal(true), &|list| {
            let met = patterns.iter().map(|pattern| {
                let item = list.value.item_var();
                let passes = check(pattern, &Term::new(item.expr(), list.ty.item()), None, placeholders)?.passes();
                Ok(list.value.exists(&item, passes))
            });
            Ok(Expr::and(met.collect::<Result<Vec<_>>>()?))
        })?),
    })
}

/// For a key with wildcards, `=()` must hold for every key that matches, and any other check for one of them.
fn check_keys(wanted: &Check, wildcard: &Wildcard, map: &Term, placeholders: &Placeholders<'_>) -> Result<Outcome> {
    if placeholders.fill_text(wildcard.as_str())?.is_some() {
        return unsupported("a key has both a wildcard and a variable");
    }
    let of_none = check_field(wanted, &Term::missing(), placeholders)?;
    if map.present().is(false) {
        return Ok(of_none);
    }
    let keys = map.or_value(&Expr::map([])).keys();
    let key = keys.item_var();
    let is_covered = Term::new(key.expr(), Type::Name).is_like_constant(wildcard.as_str());
    let each = check_field(wanted, &map.member(key.expr()).assume_present(), placeholders)?;
    let none = keys.exists(&key, is_covered.clone()).not();
    let some_passes = keys.exists(&key, Expr::and([is_covered.clone(), each.passes()]));
    let passes = Expr::or([some_passes, Expr::and([none, of_none.passes()])]);
    Ok(match wanted {
        Check::Equality(_) => Outcome::of(keys.all(&key, Expr::or([is_covered.not(), each.ok]))),
        Check::Conditional(_) | Check::Global(_) => Outcome::only_if(passes),
        _ => Outcome::of(passes),
    })
}
