//! Changes to one field of a case. Each leaves an object that has what its schema requires.

use pintle_policy::matcher::ApiType;
use pintle_schema::Type;
use pintle_value::{Str, Value, json};

use crate::case::{Case, is_malformed, minimal_value};
use crate::hints::{Field, Hints};
use crate::values;

#[derive(Clone)]
struct Step {
    key: Str,
    /// The type of the field, or of its items.
    ty: Type,
    is_list: bool,
    is_required: bool,
    is_nullable: bool,
}

#[derive(Clone)]
enum Change {
    /// Sets the field, or in a list of scalars one item.
    Set(Value),
    /// Sets the field as a whole.
    Replace(Value),
    Remove,
}

#[derive(Clone)]
pub(crate) struct Edit {
    steps: Vec<Step>,
    change: Change,
    /// Whether it sets the first value that the policies name for the field.
    pub(crate) is_first_choice: bool,
}

/// Which item of the lists on the way is changed.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    First,
    /// A copy of the first, put before it in the list at this depth.
    NewFirst(usize),
    /// Such a copy, put last.
    NewLast(usize),
}

/// All changes to the hinted fields that objects of the case's type have.
pub(crate) fn all(case: &Case, hints: &Hints, known: &[ApiType]) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (field, constants) in &hints.fields {
        let Some(steps) = resolve(field, case, hints, known) else {
            continue;
        };
        let Some(last) = steps.last() else { continue };
        let has_members = hints
            .fields
            .iter()
            .any(|(other, _)| other.len() > field.len() && other.starts_with(field));
        let is_map = last.ty.is_object() || (last.ty == Type::Unknown && has_members);
        let values = if is_map {
            vec![minimal_value(&last.ty, &last.key)]
        } else {
            values::candidates(&last.ty, &last.key, constants)
        };
        let mut changes: Vec<_> = values.into_iter().map(Change::Set).collect();
        if last.is_list {
            changes.push(Change::Replace(json!([])));
        }
        if last.is_nullable {
            changes.push(Change::Replace(Value::Null));
        }
        if !last.is_required {
            changes.push(Change::Remove);
        }
        let edit = |(index, change)| Edit {
            steps: steps.clone(),
            change,
            is_first_choice: index == 0 && !has_members,
        };
        edits.extend(changes.into_iter().enumerate().map(edit));
    }
    for count in 1..=hints.signatures.len() {
        let steps = vec![Step {
            key: "signatures".into(),
            ty: Type::Unknown,
            is_list: false,
            is_required: false,
            is_nullable: false,
        }];
        let signatures = Value::array(hints.signatures.iter().take(count));
        edits.push(Edit {
            steps,
            change: Change::Replace(signatures),
            is_first_choice: count == hints.signatures.len(),
        });
    }
    edits
}

/// The steps from the case's document to a field. `None` if the field is not to be changed.
fn resolve(field: &Field, case: &Case, hints: &Hints, known: &[ApiType]) -> Option<Vec<Step>> {
    let keys: Vec<_> = field.iter().map(Str::as_str).collect();
    let within = match keys.as_slice() {
        ["object" | "oldObject", within @ ..] | ["stored", _, within @ ..] => within,
        ["stored"] | ["userInfo"] => return None,
        _ => &["other"][..],
    };
    let lacks_namespace =
        within == ["metadata", "namespace"] && keys.first() != Some(&"stored") && !case.api.namespaced;
    if matches!(within, [] | ["apiVersion" | "kind" | "metadata"]) || lacks_namespace {
        return None;
    }
    let mut steps = Vec::<Step>::new();

    for (depth, key) in field.iter().enumerate() {
        let mut is_required = false;
        let mut is_nullable = false;
        let ty = match (steps.last(), keys.as_slice()) {
            (None, ["stored", ..]) => Type::map(Type::Unknown),
            (None, _) => case.root_type(key, "", known),
            (Some(_), ["stored", ..]) if depth == 1 => case.root_type("stored", key, known),
            (Some(parent), _) => {
                let described = parent.ty.field(key)?;
                is_required = described.is_required;
                is_nullable = described.is_nullable;
                described.ty
            }
        };
        let is_listed = ty == Type::Unknown && hints.lists.iter().any(|list| field.get(..=depth) == Some(list));
        let is_list = ty.is_list() || is_listed;
        steps.push(Step {
            key: key.clone(),
            ty: if is_list { ty.item() } else { ty },
            is_list,
            is_required,
            is_nullable,
        });
    }
    let is_identity = matches!(within, ["metadata", "name" | "namespace"]) || keys == ["userInfo", "username"];
    steps.last_mut()?.is_required |= is_identity;
    Some(steps)
}

impl Edit {
    /// The ways to make it in another item than the first.
    pub(crate) fn other_positions(&self) -> impl Iterator<Item = Position> + Clone {
        let lists = self.steps.iter().enumerate().filter(|(_, step)| step.is_list);
        lists.flat_map(|(depth, _)| [Position::NewLast(depth), Position::NewFirst(depth)])
    }

    /// `None` if it changes nothing, or gives an object that the API server would refuse.
    pub(crate) fn apply(&self, case: &Case, position: Position) -> Option<Case> {
        let mut changed = case.clone();
        match self.steps.as_slice() {
            [root, ..] if root.key == "oldObject" => {
                let can_be_updated =
                    pintle_schema::operations_of(&case.api).has(pintle_policy::matcher::Operation::Update);
                let renames = self
                    .steps
                    .get(2)
                    .is_some_and(|step| step.key == "name" || step.key == "namespace");
                if !can_be_updated || renames {
                    return None;
                }
                changed.document.set(
                    &["oldObject"],
                    case.document.get("oldObject").unwrap_or(&case.document["object"]),
                );
                changed = changed.with_operation("UPDATE");
            }
            // Only an object that a policy has looked for is worth changing.
            [root, plural, ..]
                if root.key == "stored" && case.document["stored"][plural.key.as_str()].items().is_empty() =>
            {
                return None;
            }
            _ => {}
        }
        changed.document = self.change_in(&changed.document, 0, position)?;
        let is_valid = !is_malformed(&changed.document) && !has_duplicates(&changed.document["stored"]);
        if is_valid && changed.document != case.document {
            Some(changed)
        } else {
            None
        }
    }

    fn change_in(&self, parent: &Value, depth: usize, position: Position) -> Option<Value> {
        let step = self.steps.get(depth)?;
        let is_last = depth + 1 == self.steps.len();
        let current = &parent[step.key.as_str()];
        let mut parent = parent.clone();
        let change = |current: &Value| match &self.change {
            Change::Set(value) if is_last => Some(value.clone()),
            Change::Remove if current.is_null() => None,
            _ if current.is_null() => self.change_in(&minimal_value(&step.ty, &step.key), depth + 1, position),
            _ => self.change_in(current, depth + 1, position),
        };
        let changed = match &self.change {
            Change::Remove if is_last => return parent.unset(&[&step.key]).map(|_| parent),
            Change::Replace(value) if is_last => value.clone(),
            _ if step.is_list => {
                let mut items = current.items().to_vec();
                match position {
                    Position::NewFirst(own) if own == depth => items.insert(0, change(&copy_of_first(&items)?)?),
                    Position::NewLast(own) if own == depth => items.push(change(&copy_of_first(&items)?)?),
                    _ => match items.first_mut() {
                        Some(first) => *first = change(first)?,
                        None => items.push(change(Value::NULL)?),
                    },
                }
                items.into()
            }
            _ => change(current)?,
        };
        parent.set(&[&step.key], changed);
        Some(parent)
    }
}

/// A copy of a list's first item, under another name if it has one.
fn copy_of_first(items: &[Value]) -> Option<Value> {
    let mut copy = items.first()?.clone();
    for place in [&["name"][..], &["mountPath"], &["metadata", "name"]] {
        if let Some(name) = copy.at(place).and_then(Value::as_str) {
            copy.set(place, format!("{name}-{}", items.len() + 1));
        }
    }
    Some(copy)
}

/// Whether two stored objects have the same kind, namespace and name.
fn has_duplicates(stored: &Value) -> bool {
    stored.entries().any(|(_, objects)| {
        let places: std::collections::BTreeSet<_> =
            objects.items().iter().map(|it| (it.namespace(), it.name())).collect();
        places.len() < objects.items().len()
    })
}
