//! Merges an apply configuration into an object, as server-side apply does.

use std::collections::HashMap;

use pintle_policy::schema::{Field, Merge, Schema};
use pintle_value::{Path, Step, Value};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .{0} \
         (use a JSONPatch, or set evaluation.useServerSideApply to replace it whole)"
    )]
    Atomic(Path),
    #[error(".{0}: associative list with keys has an element that omits key field {1:?}")]
    MissingKey(Path, String),
    #[error(".{0}: duplicate entries for key {1}")]
    Duplicate(Path, String),
}

/// What is known about how one value merges.
#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    BuiltIn(Field),
    /// A whole custom resource, with its OpenAPI schema; null if that is unknown.
    Resource(&'a Value),
    /// Part of a custom resource; null where the schema does not say.
    Custom(&'a Value),
}

impl<'a> Shape<'a> {
    pub(super) fn built_in(object: &Value) -> Option<Self> {
        let known = !object.api_version().is_empty() && Schema::knows_group(&object.gvk().group);
        known.then(|| Self::of(Schema::of(object.api_version(), object.kind())))
    }

    fn of(schema: &'static Schema) -> Self {
        Self::BuiltIn(Field {
            apply: Merge::Plain,
            patch: Merge::Plain,
            schema,
        })
    }

    fn field(self, name: &str) -> Self {
        match self {
            Self::BuiltIn(parent) => Self::BuiltIn(parent.schema.field(name)),
            Self::Resource(_) if name == "metadata" => Self::BuiltIn(Schema::of("", "").field(name)),
            Self::Resource(schema) | Self::Custom(schema) => Self::Custom(
                schema["properties"]
                    .get(name)
                    .unwrap_or(&schema["additionalProperties"]),
            ),
        }
    }

    fn entry(self) -> Self {
        match self {
            Self::BuiltIn(list) => Self::of(list.schema),
            Self::Resource(schema) | Self::Custom(schema) => Self::Custom(&schema["items"]),
        }
    }

    fn is_atomic_map(self) -> bool {
        match self {
            Self::BuiltIn(field) => field.apply == Merge::AtomicMap,
            Self::Resource(schema) | Self::Custom(schema) => schema["x-kubernetes-map-type"] == "atomic",
        }
    }

    /// The fields that identify a list's entries, which are none for a set. An atomic list gives nothing.
    fn keys(self) -> Option<Vec<&'a str>> {
        match self {
            Self::BuiltIn(Field {
                apply: Merge::Keyed(keys),
                ..
            }) => Some(keys.to_vec()),
            Self::BuiltIn(field) => (field.apply == Merge::Set).then(Vec::new),
            Self::Resource(schema) | Self::Custom(schema) => {
                let keys = schema["x-kubernetes-list-map-keys"].items().iter().map(Value::text);
                matches!(schema["x-kubernetes-list-type"].text(), "map" | "set").then(|| keys.collect())
            }
        }
    }

    /// What the API server puts in a key field that an entry leaves out.
    fn default(self, key: &str) -> Value {
        match self.entry().field(key) {
            Self::BuiltIn(_) => (key == "protocol").then_some("TCP").into(),
            Self::Resource(schema) | Self::Custom(schema) => schema["default"].clone(),
        }
    }
}

/// Takes time linear in the size of the configuration and of the lists that it touches.
pub(super) fn apply(object: &Value, patch: &Value, shape: Shape<'_>, replace_atomic: bool) -> Result<Value, Error> {
    Merger {
        replace_atomic,
        steps: Vec::new(),
    }
    .value(object, patch, shape)
}

struct Merger {
    replace_atomic: bool,
    /// Where in the configuration the merge is.
    steps: Vec<Step>,
}

impl Merger {
    fn value(&mut self, old: &Value, new: &Value, shape: Shape<'_>) -> Result<Value, Error> {
        match new {
            Value::Object(_) if shape.is_atomic_map() => self.replace(new, shape),
            Value::Object(fields) => {
                let mut merged = old.as_object().cloned().unwrap_or_default();
                for (name, value) in fields.iter() {
                    let value = self.within(Step::Key(name.clone()), &old[name.as_str()], value, shape.field(name))?;
                    merged.insert(name.clone(), value);
                }
                Ok(Value::Object(merged))
            }
            Value::Array(entries) => match shape.keys() {
                Some(keys) => self.list(old.items(), entries, &keys, shape),
                None => self.replace(new, shape),
            },
            // Null says nothing about the members of something that merges.
            Value::Null if old.entries().len() > 0 && !shape.is_atomic_map() => Ok(old.clone()),
            Value::Null if !old.items().is_empty() && shape.keys().is_some() => Ok(old.clone()),
            _ => Ok(new.clone()),
        }
    }

    fn within(&mut self, step: Step, old: &Value, new: &Value, shape: Shape<'_>) -> Result<Value, Error> {
        self.steps.push(step);
        let merged = self.value(old, new, shape)?;
        self.steps.pop();
        Ok(merged)
    }

    /// Refusing to replace keeps a policy from dropping members that it did not know of.
    fn replace(&self, new: &Value, shape: Shape<'_>) -> Result<Value, Error> {
        let undeclared = matches!(shape, Shape::Custom(Value::Null | Value::Bool(_)));
        if self.replace_atomic || undeclared {
            Ok(new.clone())
        } else {
            Err(Error::Atomic(self.path()))
        }
    }

    /// The configuration's entries keep their order. Any other entry stays ahead of the shared entry that followed it.
    fn list(&mut self, old: &[Value], new: &[Value], keys: &[&str], shape: Shape<'_>) -> Result<Value, Error> {
        let mut wanted = HashMap::new();
        for (index, entry) in new.iter().enumerate() {
            let identity = identity(entry, keys, shape).map_err(|key| Error::MissingKey(self.path(), key.into()))?;
            if wanted.insert(identity.clone(), index).is_some() {
                return Err(Error::Duplicate(self.path(), identity));
            }
        }
        let counterpart = |entry| {
            identity(entry, keys, shape)
                .ok()
                .and_then(|identity| wanted.get(&identity).copied())
        };
        let old: Vec<_> = old.iter().map(|entry| (counterpart(entry), entry)).collect();
        let shared: HashMap<_, _> = old
            .iter()
            .rev()
            .filter_map(|(index, entry)| Some(((*index)?, *entry)))
            .collect();
        let mut next_shared = (0..new.len()).filter(|index| shared.contains_key(index)).peekable();
        let mut remaining = old.iter().peekable();
        let mut merged = Vec::with_capacity(old.len() + new.len());
        for (index, entry) in new.iter().enumerate() {
            let stop = next_shared.peek().copied();
            while let Some((counterpart, kept)) =
                remaining.next_if(|(counterpart, _)| stop.is_none() || *counterpart != stop)
            {
                merged.extend(counterpart.is_none().then(|| Value::clone(kept)));
            }
            next_shared.next_if_eq(&index);
            let before = shared.get(&index).copied().unwrap_or(Value::NULL);
            merged.push(match keys {
                [] => entry.clone(),
                _ => self.within(Step::Index(index), before, entry, shape.entry())?,
            });
        }
        merged.extend(
            remaining
                .filter(|(counterpart, _)| counterpart.is_none())
                .map(|(_, kept)| Value::clone(kept)),
        );
        Ok(merged.into())
    }

    fn path(&self) -> Path {
        self.steps.iter().cloned().collect()
    }
}

/// What tells an entry from the others, such as `[name="app"]`, or else the key that it lacks.
fn identity<'k>(entry: &Value, keys: &[&'k str], list: Shape<'_>) -> Result<String, &'k str> {
    if keys.is_empty() {
        return Ok(format!("[={entry}]"));
    }
    let parts = keys.iter().map(
        |key| match entry.get(key).cloned().unwrap_or_else(|| list.default(key)) {
            Value::Null => Err(*key),
            value => Ok(format!("{key}={value}")),
        },
    );
    Ok(format!("[{}]", parts.collect::<Result<Vec<_>, _>>()?.join(",")))
}
