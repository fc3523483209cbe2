//! Merges an overlay into a resource, in the order that Kyverno gives.

use pintle_policy::classic::overlay::{Directive, FieldOverlay, Guard, ListOverlay, MapOverlay, Overlay};
use pintle_policy::schema::{Field, Merge, Schema};
use pintle_value::{Object, Value};

use super::pattern;

/// What an overlay does to one field.
enum Edit {
    /// The overlay has nothing to write here.
    Keep,
    Write(Value),
    Remove,
}

/// A guard that does not hold.
enum UnmetGuard {
    /// Drops the nearest list entry of the overlay, or else the whole overlay.
    Condition,
    /// Drops the whole overlay, unless another entry of the resource's list meets it.
    Global,
}

/// The resource with the overlay merged in. It is unchanged if the overlay's guards do not hold.
pub(super) fn apply(overlay: &Overlay, resource: &Value, schema: &'static Schema) -> Value {
    let root = Field {
        apply: Merge::Plain,
        patch: Merge::Plain,
        schema,
    };
    match edit(overlay, Some(resource), "", root) {
        Ok(Edit::Write(merged @ Value::Object(_))) => merged,
        _ => resource.clone(),
    }
}

fn edit(overlay: &Overlay, current: Option<&Value>, name: &str, field: Field) -> Result<Edit, UnmetGuard> {
    match overlay {
        Overlay::Remove => Ok(Edit::Remove),
        Overlay::Scalar(value) => Ok(Edit::Write(value.clone())),
        Overlay::Map(map) => edit_map(map, current, field.schema),
        Overlay::List(list) => edit_list(list, current.map_or(&[], Value::items), name, field),
    }
}

fn edit_map(overlay: &MapOverlay, current: Option<&Value>, schema: &Schema) -> Result<Edit, UnmetGuard> {
    let current = current.and_then(Value::as_object).unwrap_or(Object::EMPTY);
    if let Some(guard) = overlay.guards.iter().find(|guard| !holds(guard, current)) {
        return Err(if guard.is_global {
            UnmetGuard::Global
        } else {
            UnmetGuard::Condition
        });
    }
    let base = if overlay.directive == Directive::Replace {
        Object::EMPTY
    } else {
        current
    };
    let mut merged = (overlay.directive == Directive::Replace).then(Object::new);
    for field in overlay
        .fields
        .iter()
        .filter(|field| !(field.only_if_absent && current.contains_key(&field.key)))
    {
        match edit(&field.value, base.get(&field.key), &field.key, schema.field(&field.key))? {
            Edit::Keep => {}
            Edit::Write(value) => drop(
                merged
                    .get_or_insert_with(|| base.clone())
                    .insert(field.key.clone(), value),
            ),
            Edit::Remove => drop(merged.get_or_insert_with(|| base.clone()).remove(&field.key)),
        }
    }
    Ok(match merged {
        _ if overlay.directive == Directive::Delete => Edit::Remove,
        Some(mut merged) => {
            // An empty map such as `emptyDir: {}` is no change by itself, but goes along with one.
            let is_empty = |field: &&FieldOverlay| matches!(&field.value, Overlay::Map(map) if map.is_empty());
            let absent = overlay
                .fields
                .iter()
                .filter(is_empty)
                .filter(|field| !base.contains_key(&field.key));
            merged.extend(absent.map(|field| (field.key.clone(), Object::new().into())));
            Edit::Write(merged.into())
        }
        None => Edit::Keep,
    })
}

pub(super) fn holds(guard: &Guard, object: &Object) -> bool {
    let matches = |value| guard.pattern.iter().all(|wanted| pattern::check(wanted, value).is_ok());
    object.get(&guard.key).is_some_and(matches)
}

/// An entry of the merged list, with its position in the resource's list if it was there.
type MergedEntry = (Option<usize>, Value);

fn edit_list(overlay: &ListOverlay, current: &[Value], name: &str, field: Field) -> Result<Edit, UnmetGuard> {
    for required in &overlay.required {
        check_required(required, current, field.schema)?;
    }
    if overlay.directive == Directive::Delete {
        return Ok(Edit::Remove);
    }
    let is_keyed = field.patch != Merge::Plain && overlay.directive == Directive::Merge;
    let has_anchors = !(overlay.anchored.is_empty() && overlay.required.is_empty());
    let mut list = MergedList {
        untouched: current.iter().cloned().map(Some).collect(),
        touched: Vec::new(),
        is_edited: !has_anchors,
    };
    // Without a merge key the overlay's entries replace the list, unless it only picks among the entries.
    if !is_keyed && overlay.anchored.is_empty() && (!has_anchors || !overlay.plain.is_empty()) {
        list.untouched.clear();
    }
    for (source, entry) in &overlay.plain {
        let position = list.find(|existing| is_keyed && same_entry(source, existing, field.patch));
        let existing = position.and_then(|position| list.get(position));
        let edited = edit(
            entry,
            existing,
            "",
            Field {
                patch: Merge::Plain,
                ..field
            },
        )?;
        list.record(position, edited);
    }
    for entry in &overlay.anchored {
        // With only `+()`, an entry such as a toleration is meant as a new one, and must not be mixed into all the others.
        let is_conditional = entry.is_conditional();
        let is_candidate = |item: &Value| !item["name"].is_null() || (is_conditional && item.as_object().is_some());
        for index in (0..current.len()).filter(|index| current.get(*index).is_some_and(is_candidate)) {
            let Some((position, existing)) = list
                .locate(index)
                .and_then(|position| Some((position, list.get(position)?)))
            else {
                continue;
            };
            let name = existing["name"].clone();
            match edit_map(entry, Some(existing), field.schema) {
                Ok(Edit::Write(mut merged)) if !name.is_null() => {
                    merged.set(&["name"], name);
                    list.record(Some(position), Edit::Write(merged));
                }
                edited => list.record(Some(position), edited.unwrap_or(Edit::Keep)),
            }
        }
    }
    // Init containers run in order, and the order of a list without a merge key may matter as well.
    // Kyverno itself keeps the order of entries that have a second key, as a port has its `protocol`.
    let has_second_key =
        matches!(field.patch, Merge::Keyed([_, second, ..]) if current.iter().any(|it| it.get(second).is_some()));
    Ok(list.finish(name == "initContainers" || !is_keyed || has_second_key))
}

/// Some entry must meet the global anchors. Entries that fail only an ordinary condition do not count either way.
fn check_required(required: &MapOverlay, current: &[Value], schema: &Schema) -> Result<(), UnmetGuard> {
    let mut is_unmet = false;
    for entry in current.iter().map(Some).chain(current.is_empty().then_some(None)) {
        match edit_map(required, entry, schema) {
            Ok(_) => return Ok(()),
            Err(unmet) => is_unmet |= matches!(unmet, UnmetGuard::Global),
        }
    }
    if is_unmet { Err(UnmetGuard::Global) } else { Ok(()) }
}

/// Keys past the first, such as a port's `protocol`, count only if both entries have them.
fn same_entry(wanted: &Value, existing: &Value, merge: Merge) -> bool {
    let Merge::Keyed([first, others @ ..]) = merge else {
        return wanted == existing;
    };
    wanted.get(first).is_some_and(|key| *key == existing[*first])
        && others.iter().all(|key| {
            wanted
                .get(key)
                .zip(existing.get(key))
                .is_none_or(|(left, right)| left == right)
        })
}

/// A list that is being merged. Entries that the overlay touches come first, in the order in which it touches them.
struct MergedList {
    touched: Vec<MergedEntry>,
    /// The resource's entries, by their position. `None` once touched or removed.
    untouched: Vec<Option<Value>>,
    is_edited: bool,
}

#[derive(Clone, Copy)]
enum Position {
    Touched(usize),
    Untouched(usize),
}

impl MergedList {
    fn find(&self, wanted: impl Fn(&Value) -> bool) -> Option<Position> {
        let untouched = || {
            self.untouched
                .iter()
                .position(|entry| entry.as_ref().is_some_and(&wanted))
        };
        let touched = self.touched.iter().position(|(_, entry)| wanted(entry));
        touched
            .map(Position::Touched)
            .or_else(|| untouched().map(Position::Untouched))
    }

    /// Where the resource's entry of this position is now.
    fn locate(&self, index: usize) -> Option<Position> {
        match self.untouched.get(index)? {
            Some(_) => Some(Position::Untouched(index)),
            None => self
                .touched
                .iter()
                .position(|(origin, _)| *origin == Some(index))
                .map(Position::Touched),
        }
    }

    fn get(&self, position: Position) -> Option<&Value> {
        match position {
            Position::Touched(index) => self.touched.get(index).map(|(_, entry)| entry),
            Position::Untouched(index) => self.untouched.get(index)?.as_ref(),
        }
    }

    fn record(&mut self, position: Option<Position>, edit: Edit) {
        let value = match edit {
            Edit::Keep => return,
            Edit::Write(value) => Some(value),
            Edit::Remove => None,
        };
        self.is_edited = true;
        match (position, value) {
            (Some(Position::Touched(index)), None) => drop(self.touched.remove(index)),
            (Some(Position::Touched(index)), Some(value)) => self
                .touched
                .get_mut(index)
                .into_iter()
                .for_each(|entry| entry.1 = value.clone()),
            (Some(Position::Untouched(index)), value) => {
                self.untouched.get_mut(index).and_then(Option::take);
                self.touched.extend(value.map(|value| (Some(index), value)));
            }
            (None, value) => self.touched.extend(value.map(|value| (None, value))),
        }
    }

    /// With `keep_order`, the resource's entries keep their order among themselves.
    fn finish(self, keep_order: bool) -> Edit {
        if !self.is_edited {
            return Edit::Keep;
        }
        let rest = self
            .untouched
            .into_iter()
            .enumerate()
            .filter_map(|(index, entry)| Some((Some(index), entry?)));
        let mut entries: Vec<MergedEntry> = self.touched.into_iter().chain(rest).collect();
        if keep_order {
            let mut existing: Vec<_> = entries.iter().filter(|(origin, _)| origin.is_some()).cloned().collect();
            existing.sort_by_key(|(origin, _)| *origin);
            let slots = entries.iter_mut().filter(|(origin, _)| origin.is_some());
            slots.zip(existing).for_each(|(slot, entry)| *slot = entry);
        }
        Edit::Write(Value::array(entries.into_iter().map(|(_, entry)| entry)))
    }
}
