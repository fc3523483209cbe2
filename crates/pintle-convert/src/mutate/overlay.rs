//! `patchStrategicMerge`. Entries of a list are changed where they are, and new ones go first.

use pintle_policy::classic::overlay::{Directive, FieldOverlay, ListOverlay, MapOverlay, Overlay};
use pintle_policy::classic::pattern::Pattern;
use pintle_policy::classic::template::Prepared;
use pintle_policy::schema::{Merge, Schema};
use pintle_schema::Type;
use pintle_value::Value;

use super::patches::{Location, Patches};
use crate::cel::{Expr, Var};
use crate::findings::{Result, unsupported};
use crate::holes::Holes;
use crate::pattern;
use crate::scope::{Element, Scope};
use crate::term::Term;

type Schemas<'a> = &'a [&'static Schema];

pub(super) fn patches(
    overlay: &Prepared<Overlay>,
    root: &Location,
    schemas: Schemas<'_>,
    scope: &Scope<'_>,
) -> Result<Patches> {
    let mut holes = Holes::new(scope);
    let Overlay::Map(overlay) = holes.prepare(overlay, Overlay::new)? else {
        return unsupported("the overlay is no map");
    };
    let merger = Merger { holes };
    Ok(merger
        .map(&overlay, root, schemas, &[])?
        .when(&merger.guards(&overlay, &root.term)?.hold)
        .idempotent())
}

/// What the anchors in a part of an overlay say.
struct Guards {
    hold: Expr,
    /// The first that does not hold is an ordinary condition, and not a global one.
    miss_softly: Expr,
}

impl Guards {
    fn of(hold: Expr, is_global: bool) -> Self {
        Self {
            miss_softly: if is_global { Expr::literal(false) } else { hold.not() },
            hold,
        }
    }

    fn then(self, next: Self) -> Self {
        let miss_softly = Expr::or([self.miss_softly, Expr::and([self.hold.clone(), next.miss_softly])]);
        Self {
            hold: Expr::and([self.hold, next.hold]),
            miss_softly,
        }
    }
}

/// Whether an overlay writes anything where there is nothing yet.
fn creates(overlay: &Overlay) -> bool {
    match overlay {
        Overlay::Remove | Overlay::Scalar(_) => true,
        Overlay::Map(map) => map.directive != Directive::Merge || map.fields.iter().any(|field| creates(&field.value)),
        Overlay::List(list) => !list.plain.is_empty() || (list.anchored.is_empty() && list.required.is_empty()),
    }
}

struct Merger<'a> {
    holes: Holes<'a>,
}

impl Merger<'_> {
    fn guards(&self, overlay: &MapOverlay, current: &Term) -> Result<Guards> {
        let mut all = Guards::of(Expr::literal(true), true);
        for guard in &overlay.guards {
            let member = self.holes.member(current, &guard.key)?;
            let holds = match &guard.pattern {
                Some(pattern) => pattern::check(pattern, &member, Some(false), &self.holes)?.passes(),
                None => member.present(),
            };
            all = all.then(Guards::of(holds, guard.is_global));
        }
        for field in &overlay.fields {
            let member = self.holes.member(current, &field.key)?;
            let inner = match &field.value {
                Overlay::Map(map) => self.guards(map, &member)?,
                Overlay::List(list) => Guards::of(self.requirements(list, &member)?, true),
                Overlay::Remove | Overlay::Scalar(_) => continue,
            };
            let is_skipped = if field.only_if_absent {
                member.present()
            } else {
                Expr::literal(false)
            };
            let miss_softly = Expr::and([is_skipped.not(), inner.miss_softly]);
            all = all.then(Guards {
                hold: Expr::or([is_skipped, inner.hold]),
                miss_softly,
            });
        }
        Ok(all)
    }

    /// Some entry must meet each global anchor. Entries that fail only an ordinary condition do not count either way.
    fn requirements(&self, overlay: &ListOverlay, list: &Term) -> Result<Expr> {
        let items = list.items();
        let met = overlay.required.iter().map(|required| {
            let var = items.item_var();
            let item = Term::new(var.expr(), list.ty.item());
            let (each, of_nothing) = (self.guards(required, &item)?, self.guards(required, &item.absent())?);
            let none_counts = if each.miss_softly.is(false) {
                each.miss_softly
            } else {
                items.all(&var, each.miss_softly)
            };
            let otherwise = items
                .len()
                .equals(0)
                .choose(&Expr::or([of_nothing.hold, of_nothing.miss_softly]), &none_counts);
            Ok(Expr::or([items.exists(&var, each.hold), otherwise]))
        });
        Ok(Expr::and(met.collect::<Result<Vec<_>>>()?))
    }

    /// The changes to a map that exists by then, but for the fields that identify it.
    fn map(&self, overlay: &MapOverlay, place: &Location, schemas: Schemas<'_>, keys: &[&str]) -> Result<Patches> {
        let mut patches = Patches::default();
        let writes = overlay.fields.iter().any(|field| creates(&field.value));
        for field in overlay
            .fields
            .iter()
            .filter(|field| !keys.contains(&field.key.as_str()))
        {
            let token = Expr::call("jsonpatch.escapeKey", [self.holes.string(&field.key)?.value]);
            let child = place.child(token, self.holes.member(&place.term, &field.key)?);
            patches.push(match &field.value {
                // An empty map is no change by itself, but goes along with one.
                Overlay::Map(map) if map.is_empty() && writes => Patches::ensure(&child, Expr::map([])),
                _ if field.only_if_absent => self.if_absent(field, &child)?,
                _ => self.field(field, &child, schemas)?,
            });
        }
        Ok(patches)
    }

    fn if_absent(&self, field: &FieldOverlay, place: &Location) -> Result<Patches> {
        let (value, is_set) = match &field.value {
            Overlay::Scalar(marked) => {
                let value = self.holes.fill(marked)?.term()?;
                (Some(value.sure().value), value.present())
            }
            other => (self.create(other)?, Expr::literal(true)),
        };
        let Some(value) = value else {
            return Ok(Patches::default());
        };
        if value.is_open() && !place.pointer.is_open() {
            return unsupported("the first element to come would decide what `+()` adds");
        }
        Ok(Patches::add(&place.pointer, value).when(&Expr::and([place.term.present().not(), is_set])))
    }

    fn field(&self, field: &FieldOverlay, place: &Location, schemas: Schemas<'_>) -> Result<Patches> {
        let described: Vec<_> = schemas.iter().map(|schema| schema.field(&field.key)).collect();
        let inner: Vec<_> = described.iter().map(|field| field.schema).collect();
        let merge = described
            .iter()
            .map(|field| field.patch)
            .find(|merge| *merge != Merge::Plain);
        let whole = || {
            Ok(self
                .create(&field.value)?
                .map(|value| Patches::add(&place.pointer, value))
                .unwrap_or_default())
        };
        match &field.value {
            Overlay::Remove
            | Overlay::Map(MapOverlay {
                directive: Directive::Delete,
                ..
            })
            | Overlay::List(ListOverlay {
                directive: Directive::Delete,
                ..
            }) => Ok(Patches::remove(place)),
            Overlay::Scalar(marked) => self.scalar(marked, place),
            Overlay::Map(map) if map.directive == Directive::Replace => whole(),
            Overlay::Map(map) => {
                let mut patches = if creates(&field.value) {
                    Patches::ensure(place, Expr::map([]))
                } else {
                    Patches::default()
                };
                patches.push(self.map(map, place, &inner, &[])?);
                Ok(patches)
            }
            Overlay::List(list) => match merge.filter(|_| list.directive == Directive::Merge) {
                None if list.anchored.is_empty() => whole(),
                merge => self.list(list, place, merge.unwrap_or(Merge::Plain), &inner),
            },
        }
    }

    /// A variable that gives null removes the field, and one that gives a map of strings is merged key by key.
    fn scalar(&self, marked: &Value, place: &Location) -> Result<Patches> {
        let value = self.holes.fill(marked)?.term()?;
        let is_scalar = |ty: &Type| !ty.is_list() && !ty.is_object() && *ty != Type::Unknown;
        let sure = value.sure().value;
        let mut patches = if is_scalar(&value.ty) || is_scalar(&place.term.ty) || value.present().is(false) {
            Patches::add(
                &place.pointer,
                if value.present().is(true) {
                    value.value.clone()
                } else {
                    sure
                },
            )
        } else if matches!(&place.term.ty, Type::Map(item) if is_scalar(item)) && value.present().is(true) {
            let keys = Term::new(value.value.keys(), Type::list(Type::Name));
            let key = Element::of(keys);
            let member = place.child(
                Expr::call("jsonpatch.escapeKey", [key.item.expr()]),
                place.term.member(key.item.expr()),
            );
            let new = value.member(key.item.expr()).sure().value;
            let is_set = if is_scalar(&value.ty.item()) {
                Expr::literal(true)
            } else {
                new.binary("!=", &Expr::null())
            };
            let mut each = Patches::ensure(place, Expr::map([]));
            each.push(Patches::add(&member.pointer, new).when(&is_set));
            each.push(Patches::remove(&member).when(&is_set.not()));
            each.for_each(&key, false)
        } else {
            return unsupported("a variable gives a part of the overlay that may be no scalar");
        }
        .when(&value.present());
        patches.push(Patches::remove(place).when(&value.present().not()));
        Ok(patches)
    }

    /// What an overlay makes where there is nothing.
    fn create(&self, overlay: &Overlay) -> Result<Option<Expr>> {
        Ok(match overlay {
            _ if !creates(overlay) => None,
            Overlay::Remove
            | Overlay::Map(MapOverlay {
                directive: Directive::Delete,
                ..
            }) => None,
            Overlay::Scalar(marked) => match self.holes.fill(marked)?.term()? {
                value if value.present().is(true) => Some(value.value),
                _ => return unsupported("a variable in a new part of the object may be null"),
            },
            Overlay::Map(map) => {
                let mut entries = Vec::new();
                for field in &map.fields {
                    let is_empty = matches!(&field.value, Overlay::Map(map) if map.is_empty());
                    let value = if is_empty {
                        Some(Expr::map([]))
                    } else {
                        self.create(&field.value)?
                    };
                    let key = self.holes.string(&field.key)?.value;
                    entries.extend(value.map(|value| (key, value)));
                }
                Some(Expr::map(entries))
            }
            Overlay::List(list) => {
                let entries = list
                    .plain
                    .iter()
                    .map(|(_, entry)| self.create(entry))
                    .collect::<Result<Vec<_>>>()?;
                Some(Expr::list(entries.into_iter().flatten()))
            }
        })
    }

    /// The element of a loop over this very list, if the marked text is that element's name.
    fn own_element(&self, name: &Value, list: &Term) -> Result<Option<Element>> {
        let name = self.holes.fill(name)?.term()?.value.without_errors();
        let is_own = |element: &&Element| {
            element.list.value.without_errors() == list.value.without_errors()
                && element.item.expr().get("name") == name
        };
        Ok(self.holes.scope.elements.iter().find(is_own).cloned())
    }

    /// Changes the entries for which `is_wanted` holds. `own` is the only such entry, if that is known.
    fn each_entry(
        &self,
        overlay: &MapOverlay,
        (list, schemas, keys): (&Location, Schemas<'_>, &[&str]),
        own: Option<Element>,
        is_wanted: &dyn Fn(&Term) -> Result<Expr>,
    ) -> Result<Patches> {
        let element = own.clone().unwrap_or_else(|| Element::of(list.term.clone()));
        let item = Term::new(element.item.expr(), list.term.ty.item());
        let place = list.child(Expr::call("string", [element.index.expr()]), item.clone());
        let patches = self
            .map(overlay, &place, schemas, keys)?
            .when(&is_wanted(&item)?)
            .idempotent();
        Ok(if own.is_some() {
            patches
        } else {
            patches.for_each(&element, false)
        })
    }

    fn list(&self, overlay: &ListOverlay, place: &Location, merge: Merge, schemas: Schemas<'_>) -> Result<Patches> {
        let (mut patches, mut new) = (Patches::default(), Vec::new());
        let keys = if let Merge::Keyed(keys) = merge {
            keys.get(..1).unwrap_or_default()
        } else {
            &[]
        };
        for (source, entry) in &overlay.plain {
            let is_same = |item: &Term| self.is_same_entry(source, item, merge);
            let own = if keys == ["name"] {
                self.own_element(&source["name"], &place.term)?
            } else {
                None
            };
            match entry {
                Overlay::Map(map) if map.directive != Directive::Merge => {
                    return unsupported("`$patch` in an entry of a list is not converted");
                }
                Overlay::Map(map) => {
                    patches.push(self.each_entry(map, (place, schemas, keys), own.clone(), &is_same)?)
                }
                _ => {}
            }
            if let (None, Some(value)) = (own, self.create(entry).transpose()) {
                let (value, item) = (value?, Var::new("existing"));
                if value.is_open() && !place.pointer.is_open() {
                    return unsupported("each element would add to one list, and see what the others have added");
                }
                let is_there = place
                    .term
                    .items()
                    .exists(&item, is_same(&Term::new(item.expr(), place.term.ty.item()))?);
                let first = place.child(Expr::literal("0"), place.term.clone());
                new.push(Patches::add(&first.pointer, value).when(&is_there.not()));
            }
        }
        for entry in &overlay.anchored {
            let named = entry.guards.iter().find_map(|guard| match &guard.pattern {
                Some(Pattern::Scalar(leaf)) if guard.key == "name" => Some(&leaf.source),
                _ => None,
            });
            let own = named
                .map(|name| self.own_element(name, &place.term))
                .transpose()?
                .flatten();
            // Without a condition, only an entry that has a name is meant.
            let is_candidate =
                |item: &Term| Expr::or([Expr::literal(entry.is_conditional()), item.field("name").present()]);
            let is_wanted = |item: &Term| Ok(Expr::and([is_candidate(item), self.guards(entry, item)?.hold]));
            patches.push(self.each_entry(entry, (place, schemas, &["name"]), own, &is_wanted)?);
        }
        if !new.is_empty() || (patches.is_empty() && overlay.anchored.is_empty() && overlay.required.is_empty()) {
            patches.push(Patches::ensure(place, Expr::list([])));
        }
        new.into_iter().rev().for_each(|entry| patches.push(entry));
        Ok(patches)
    }

    /// Keys past the first, such as a port's `protocol`, count only if both entries have them.
    fn is_same_entry(&self, source: &Value, item: &Term, merge: Merge) -> Result<Expr> {
        let equals = |own: &Term, wanted: &Value, absent: bool| {
            let wanted = self.holes.fill(wanted)?.term()?;
            own.test(&Expr::literal(absent), &|own| Ok(own.value.binary("==", &wanted.value)))
        };
        match merge {
            Merge::Keyed(keys) if keys.first().is_some_and(|first| source.get(first).is_some()) => {
                let given = keys
                    .iter()
                    .enumerate()
                    .filter_map(|(position, key)| Some((position, key, source.get(key)?)));
                let tests = given.map(|(position, key, wanted)| equals(&item.field(key), wanted, position > 0));
                Ok(Expr::and(tests.collect::<Result<Vec<_>>>()?))
            }
            Merge::Set => equals(item, source, false),
            _ => Ok(Expr::literal(false)),
        }
    }
}
