//! `patchStrategicMerge`. Entries of a list are changed where they are, and new ones go first.

use pintle_policy::classic::overlay::{Directive, FieldOverlay, ListOverlay, MapOverlay, Overlay};
use pintle_policy::classic::pattern::Pattern;
use pintle_policy::classic::template::Prepared;
use pintle_policy::schema::{Merge, Schema};
use pintle_schema::Type;
use pintle_value::Value;

use super::anchors;
use super::patches::{Location, Patches};
use crate::cel::{Expr, Var};
use crate::findings::{Result, unsupported};
use crate::placeholders::Placeholders;

use crate::scope::{Element, Scope};
use crate::term::Term;

type Schemas<'a> = &'a [&'static Schema];

pub(super) fn patches(
    overlay: &Prepared<Overlay>,
    root: &Location,
    schemas: Schemas<'_>,
    scope: &Scope<'_>,
) -> Result<Patches> {
    let mut placeholders = Placeholders::new(scope);
    let Overlay::Map(overlay) = placeholders.prepare(overlay, Overlay::new)? else {
        return unsupported("the overlay is no map");
    };
    let applies = anchors::of_map(&overlay, &root.term, &placeholders)?.hold;
    let merger = Merger { placeholders };
    Ok(merger.map(&overlay, root, schemas, &[])?.when(&applies).idempotent())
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
    placeholders: Placeholders<'a>,
}

impl Merger<'_> {
    /// The changes to a map, which earlier operations have created if it was missing. Its merge `keys` stay as they
    /// are.
    fn map(&self, overlay: &MapOverlay, location: &Location, schemas: Schemas<'_>, keys: &[&str]) -> Result<Patches> {
        let mut patches = Patches::default();
        let writes = overlay.fields.iter().any(|field| creates(&field.value));
        for field in overlay
            .fields
            .iter()
            .filter(|field| !keys.contains(&field.key.as_str()))
        {
            let token = Expr::call("jsonpatch.escapeKey", [self.placeholders.string(&field.key)?.value]);
            let child = location.child(token, self.placeholders.member(&location.term, &field.key)?);
            patches.push(match &field.value {
                // An empty map is created only if the overlay writes something else beside it.
                Overlay::Map(map) if map.is_empty() && writes => Patches::ensure(&child, Expr::map([])),
                _ if field.only_if_absent => self.if_absent(field, &child)?,
                _ => self.field(field, &child, schemas)?,
            });
        }
        Ok(patches)
    }

    fn if_absent(&self, field: &FieldOverlay, location: &Location) -> Result<Patches> {
        let (value, is_set) = match &field.value {
            Overlay::Scalar(marked) => {
                let value = self.placeholders.fill(marked)?.term()?;
                (Some(value.assume_present().value), value.present())
            }
            other => (self.create(other)?, Expr::literal(true)),
        };
        let Some(value) = value else {
            return Ok(Patches::default());
        };
        if value.uses_outer_variable() && !location.pointer.uses_outer_variable() {
            return unsupported("the first element to come would decide what `+()` adds");
        }
        Ok(Patches::add(&location.pointer, value).when(&Expr::and([location.term.present().not(), is_set])))
    }

    fn field(&self, field: &FieldOverlay, location: &Location, schemas: Schemas<'_>) -> Result<Patches> {
        let described: Vec<_> = schemas.iter().map(|schema| schema.field(&field.key)).collect();
        let inner: Vec<_> = described.iter().map(|field| field.schema).collect();
        let merge = described
            .iter()
            .map(|field| field.patch)
            .find(|merge| *merge != Merge::Plain);
        let whole = || {
            Ok(self
                .create(&field.value)?
                .map(|value| Patches::add(&location.pointer, value))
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
            }) => Ok(Patches::remove(location)),
            Overlay::Scalar(marked) => self.scalar(marked, location),
            Overlay::Map(map) if map.directive == Directive::Replace => whole(),
            Overlay::Map(map) => {
                let mut patches = if creates(&field.value) {
                    Patches::ensure(location, Expr::map([]))
                } else {
                    Patches::default()
                };
                patches.push(self.map(map, location, &inner, &[])?);
                Ok(patches)
            }
            Overlay::List(list) => {
                let merge = match (merge, list.directive) {
                    (Some(merge), Directive::Merge) => merge,
                    _ => Merge::Plain,
                };
                if merge == Merge::Plain && list.anchored.is_empty() {
                    whole()
                } else {
                    self.list(list, location, merge, &inner)
                }
            }
        }
    }

    /// A variable that gives null removes the field, and one that gives a map of strings is merged key by key.
    fn scalar(&self, marked: &Value, location: &Location) -> Result<Patches> {
        let value = self.placeholders.fill(marked)?.term()?;
        let is_scalar = |ty: &Type| !ty.is_list() && !ty.is_object() && *ty != Type::Unknown;

        let mut patches = if is_scalar(&value.ty) || is_scalar(&location.term.ty) || value.present().is(false) {
            let new = if value.present().is(true) {
                value.value.clone()
            } else {
                value.assume_present().value
            };
            Patches::add(&location.pointer, new)
        } else if matches!(&location.term.ty, Type::Map(item) if is_scalar(item)) && value.present().is(true) {
            let keys = Term::new(value.value.keys(), Type::list(Type::Name));
            let key = Element::of(keys);
            let member = location.child(
                Expr::call("jsonpatch.escapeKey", [key.item.expr()]),
                location.term.member(key.item.expr()),
            );
            let new = value.member(key.item.expr()).assume_present().value;
            let is_set = if is_scalar(&value.ty.item()) {
                Expr::literal(true)
            } else {
                new.binary("!=", &Expr::null())
            };
            let mut each = Patches::ensure(location, Expr::map([]));
            each.push(Patches::add(&member.pointer, new).when(&is_set));
            each.push(Patches::remove(&member).when(&is_set.not()));
            each.for_each(&key, false)
        } else {
            return unsupported("a variable gives a part of the overlay that may be no scalar");
        }
        .when(&value.present());
        patches.push(Patches::remove(location).when(&value.present().not()));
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
            Overlay::Scalar(marked) => match self.placeholders.fill(marked)?.term()? {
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
                    let key = self.placeholders.string(&field.key)?.value;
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
        let name = self.placeholders.fill(name)?.term()?.value.without_errors();
        let is_own = |element: &&Element| {
            element.list.value.without_errors() == list.value.without_errors()
                && element.item.expr().get("name") == name
        };
        Ok(self.placeholders.scope.elements.iter().find(is_own).cloned())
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
        let location = list.child(Expr::call("string", [element.index.expr()]), item.clone());
        let patches = self
            .map(overlay, &location, schemas, keys)?
            .when(&is_wanted(&item)?)
            .idempotent();
        Ok(if own.is_some() {
            patches
        } else {
            patches.for_each(&element, false)
        })
    }

    fn list(&self, overlay: &ListOverlay, location: &Location, merge: Merge, schemas: Schemas<'_>) -> Result<Patches> {
        let mut patches = Patches::default();
        let mut new = Vec::new();
        let keys = if let Merge::Keyed(keys) = merge {
            keys.get(..1).unwrap_or_default()
        } else {
            &[]
        };
        for (source, entry) in &overlay.plain {
            let is_same = |item: &Term| self.is_same_entry(source, item, merge);
            let own = if keys == ["name"] {
                self.own_element(&source["name"], &location.term)?
            } else {
                None
            };
            match entry {
                Overlay::Map(map) if map.directive != Directive::Merge => {
                    return unsupported("`$patch` in an entry of a list is not converted");
                }
                Overlay::Map(map) => {
                    patches.push(self.each_entry(map, (location, schemas, keys), own.clone(), &is_same)?)
                }
                _ => {}
            }
            if let (None, Some(value)) = (own, self.create(entry).transpose()) {
                let value = value?;
                let item = Var::new("existing");
                if value.uses_outer_variable() && !location.pointer.uses_outer_variable() {
                    return unsupported("each element would add to one list, and see what the others have added");
                }
                let is_there = location
                    .term
                    .items()
                    .exists(&item, is_same(&Term::new(item.expr(), location.term.ty.item()))?);
                let first = location.child(Expr::literal("0"), location.term.clone());
                new.push(Patches::add(&first.pointer, value).when(&is_there.not()));
            }
        }
        for entry in &overlay.anchored {
            let named = entry.guards.iter().find_map(|guard| match &guard.pattern {
                Some(Pattern::Scalar(leaf)) if guard.key == "name" => Some(&leaf.source),
                _ => None,
            });
            let own = named
                .map(|name| self.own_element(name, &location.term))
                .transpose()?
                .flatten();
            // Without a condition, only an entry that has a name is meant.
            let is_candidate =
                |item: &Term| Expr::or([Expr::literal(entry.is_conditional()), item.field("name").present()]);
            let is_wanted = |item: &Term| {
                Ok(Expr::and([
                    is_candidate(item),
                    anchors::of_map(entry, item, &self.placeholders)?.hold,
                ]))
            };
            patches.push(self.each_entry(entry, (location, schemas, &["name"]), own, &is_wanted)?);
        }
        if !new.is_empty() || (patches.is_empty() && overlay.anchored.is_empty() && overlay.required.is_empty()) {
            patches.push(Patches::ensure(location, Expr::list([])));
        }
        new.into_iter().rev().for_each(|entry| patches.push(entry));
        Ok(patches)
    }

    /// Keys past the first, such as a port's `protocol`, count only if both entries have them.
    fn is_same_entry(&self, source: &Value, item: &Term, merge: Merge) -> Result<Expr> {
        let equals = |own: &Term, wanted: &Value, absent: bool| {
            let wanted = self.placeholders.fill(wanted)?.term()?;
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
