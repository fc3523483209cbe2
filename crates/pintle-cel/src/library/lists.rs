//! Lists, and lists as sets.

use std::cmp::Ordering;

use super::operators::sum;
use crate::val::List;
use crate::val::Val::{self, Bool, Double, Duration, Int, Uint};
use crate::{Activation, Error, Libraries, limits};

library! {
    /// Numbers, strings, bytes, booleans, timestamps and durations have an order.
    LISTS("Lists and sets", needs Libraries::KUBERNETES) |cx|;

    /// The position of the first equal item, or -1.
    #[example = "['a', 'b', 'a'].indexOf('a') == 0"]
    "<list(T)>.indexOf(T) -> int" {
        [list, item] => position(cx, cx.items(list)?.iter(), item)?.map_or(Int(-1), Val::count),
    }

    /// The position of the last equal item, or -1.
    #[example = "['a', 'b', 'a'].lastIndexOf('a') == 2"]
    "<list(T)>.lastIndexOf(T) -> int" {
        [list, item] => {
            let items = cx.items(list)?;
            position(cx, items.iter().rev(), item)?.map_or(Int(-1), |back| Val::count(items.len() - 1 - back))
        },
    }

    /// The first item, if there is one.
    #[example = "[1, 2].first() == optional.of(1)"]
    "<list(T)>.first() -> optional(T)" {
        [list] => cx.optional(list.as_list().ok_or(Error::NoSuchOverload)?.get(0)),
    }

    /// The last item, if there is one.
    #[example = "[].last() == optional.none()"]
    "<list(T)>.last() -> optional(T)" {
        [list] => cx.optional(list.as_list().ok_or(Error::NoSuchOverload)?.iter().next_back()),
    }

    /// The items from one position up to another.
    #[example = "[1, 2, 3, 4].slice(1, 3) == [2, 3]"]
    "<list(T)>.slice(int, int) -> list(T)" {
        [list, Int(start), Int(end)] => slice(cx, cx.items(list)?, start, end)?,
    }

    /// The items of the lists within, one level down or as many as given.
    #[example = "[[1], [2, 3]].flatten() == [1, 2, 3] && [[[1]], [[2]]].flatten(2) == [1, 2]"]
    "<list(list(T))>.flatten() -> list(T)", "<list(dyn)>.flatten(int) -> list(dyn)" {
        [list] => flatten(cx, list, 1)?,
        [list, Int(levels)] => flatten(cx, list, levels.try_into().map_err(|_| Error::invalid("level must be non-negative"))?)?,
    }

    /// The items in reverse order.
    #[example = "[1, 2].reverse() == [2, 1]"]
    "<list(T)>.reverse() -> list(T)" {
        [list] => cx.list(cx.items(list)?.iter().rev())?,
    }

    /// The first of each set of equal items.
    #[example = "['b', 'a', 'b'].distinct() == ['b', 'a']"]
    "<list(T)>.distinct() -> list(T)" {
        [list] => distinct(cx, cx.items(list)?)?,
    }

    /// The items in order. They must be of one type.
    #[example = "[3, 1, 2].sort() == [1, 2, 3]"]
    "<list(T)>.sort() -> list(T)" {
        [list] => sort_by_key(cx, cx.collect(cx.items(list)?.iter().map(|item| (item, item)))?)?,
    }

    /// Whether the items are in order.
    #[example = "['a', 'a', 'b'].isSorted()"]
    "<list(T)>.isSorted() -> bool" {
        [list] => {
            let items = cx.items(list)?.iter();
            Bool(items.clone().zip(items.skip(1)).try_fold(true, |sorted, (a, b)| Ok::<_, Error>(sorted && order(cx, a, b)?.is_le()))?)
        },
    }

    /// The least item. An empty list is an error.
    #[example = "[2, 1].min() == 1"]
    "<list(T)>.min() -> T" {
        [list] => extreme(cx, list, Ordering::Less)?.ok_or_else(|| Error::invalid("min called on empty list"))?,
    }

    /// The greatest item. An empty list is an error.
    #[example = "[2, 1].max() == 2"]
    "<list(T)>.max() -> T" {
        [list] => extreme(cx, list, Ordering::Greater)?.ok_or_else(|| Error::invalid("max called on empty list"))?,
    }

    /// The sum of the items.
    #[example = "[1, 2, 3].sum() == 6 && [].sum() == 0"]
    "<list(int)>.sum() -> int" {
        [list] => total(cx, list, Int(0))?,
    }

    /// The same for unsigned integers.
    #[example = "[1u, 2u].sum() == 3u"]
    "<list(uint)>.sum() -> uint" {
        [list] => total(cx, list, Uint(0))?,
    }

    /// The same for doubles.
    #[example = "[0.5, 1.0].sum() == 1.5"]
    "<list(double)>.sum() -> double" {
        [list] => total(cx, list, Double(0.0))?,
    }

    /// The same for durations.
    #[example = "[duration('1m'), duration('30s')].sum() == duration('90s')"]
    "<list(duration)>.sum() -> duration" {
        [list] => total(cx, list, Duration(0))?,
    }

    /// The integers from 0 up to the one given.
    #[example = "lists.range(3) == [0, 1, 2]"]
    "lists.range(int) -> list(int)" {
        [Int(end)] => cx.list((0..end).map(Int))?,
    }

    /// Whether the first list has every item of the second.
    #[example = "sets.contains([1, 2, 3], [3, 1])"]
    "sets.contains(list(T), list(T)) -> bool" {
        [whole, part] => Bool(!has_any(cx, whole, part, false)?),
    }

    /// Whether each list has every item of the other.
    #[example = "sets.equivalent([1, 2], [2, 1, 1])"]
    "sets.equivalent(list(T), list(T)) -> bool" {
        [a, b] => Bool(!has_any(cx, a, b, false)? && !has_any(cx, b, a, false)?),
    }

    /// Whether the lists have an item in common.
    #[example = "sets.intersects([1, 2], [2, 3])"]
    "sets.intersects(list(T), list(T)) -> bool" {
        [a, b] => Bool(has_any(cx, a, b, true)?),
    }
}

#[inline]
pub(super) fn position<'a>(
    cx: &Activation<'a>,
    items: impl Iterator<Item = Val<'a>>,
    wanted: Val<'a>,
) -> Result<Option<usize>, Error> {
    for (index, item) in items.enumerate() {
        if wanted.equals(item, cx)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Whether some item of `probes` is in `list`, or, if not `present`, is missing from it.
fn has_any<'a>(cx: &Activation<'a>, list: Val<'a>, probes: Val<'a>, present: bool) -> Result<bool, Error> {
    cx.items(list)?;
    for probe in cx.items(probes)?.iter() {
        if position(cx, cx.items(list)?.iter(), probe)?.is_some() == present {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order<'a>(cx: &Activation<'a>, a: Val<'a>, b: Val<'a>) -> Result<Ordering, Error> {
    cx.spend(a.reading_cost())?;
    Ok(a.order(b)?)
}

/// The least or the greatest item, as `wanted` says. Of equal items it gives the first.
pub(super) fn extreme<'a>(cx: &Activation<'a>, list: Val<'a>, wanted: Ordering) -> Result<Option<Val<'a>>, Error> {
    cx.items(list)?.iter().try_fold(None, |best, item| {
        Ok(if order(cx, item, best.unwrap_or(item))? == wanted {
            Some(item)
        } else {
            best.or(Some(item))
        })
    })
}

fn total<'a>(cx: &Activation<'a>, list: Val<'a>, zero: Val<'a>) -> Result<Val<'a>, Error> {
    cx.items(list)?.iter().try_fold(zero, sum)
}

fn slice<'a>(cx: &Activation<'a>, list: List<'a>, start: i64, end: i64) -> Result<Val<'a>, Error> {
    let problem = match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if start > end => "start index must be less than or equal to end index".to_owned(),
        (Ok(start), Ok(end)) if end <= list.len() => return cx.list(list.iter().take(end).skip(start)),
        (Ok(_), Ok(_)) => format!("list is length {}", list.len()),
        _ => "negative indexes not supported".to_owned(),
    };
    Err(Error::Invalid(format!("cannot slice({start}, {end}), {problem}")))
}

fn flatten<'a>(cx: &Activation<'a>, list: Val<'a>, levels: usize) -> Result<Val<'a>, Error> {
    let mut items = cx.items(list)?;
    let mut flat = list;
    for level in 0..levels {
        if !items.iter().any(|item| item.as_list().is_some()) {
            break;
        }
        if level == limits::VALUE_DEPTH {
            return Err(Error::DepthLimit);
        }
        flat = cx.list(items.iter().flat_map(|item| {
            let inner = item.as_list();
            inner
                .into_iter()
                .flat_map(List::iter)
                .chain(inner.is_none().then_some(item))
        }))?;
        items = cx.items(flat)?;
    }
    Ok(flat)
}

fn distinct<'a>(cx: &Activation<'a>, list: List<'a>) -> Result<Val<'a>, Error> {
    let mut kept = cx.vec(list.len())?;
    for item in list.iter() {
        cx.spend(kept.len())?;
        if position(cx, kept.iter().copied(), item)?.is_none() {
            kept.push(item);
        }
    }
    Ok(Val::Items(kept.into_bump_slice()))
}

/// The second of each pair, in order of the first.
pub(crate) fn sort_by_key<'a>(cx: &Activation<'a>, pairs: &mut [(Val<'a>, Val<'a>)]) -> Result<Val<'a>, Error> {
    let first = pairs.first().map(|(key, _)| key.type_name());
    let rounds = pairs.len().checked_ilog2().unwrap_or(0);
    for (key, _) in pairs.iter() {
        cx.spend((1 + key.reading_cost()) * rounds as usize)?;
        key.order(*key)
            .map_err(|_| Error::invalid("list elements must be comparable"))?;
        if Some(key.type_name()) != first {
            return Err(Error::invalid("list elements must have the same type"));
        }
    }
    pairs.sort_by(|(a, _), (b, _)| a.order(*b).unwrap_or(Ordering::Equal));
    cx.list(pairs.iter().map(|(_, item)| *item))
}
