//! What the schemas say of the value at some place in an object.
//!
//! Schemas are in the notation of [`pintle_schema::table`].

use std::collections::BTreeSet;
use std::fmt;

use pintle_api::near_miss;
use pintle_offline::Types;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_schema::table;
use pintle_value::{Gvk, Str, Value, format_str};

const METADATA: &str = "meta.v1.ObjectMeta";

/// The subresources whose requests carry the whole object.
const WHOLE: [&str; 4] = ["", "status", "ephemeralcontainers", "resize"];

/// The fields that policies commonly read, and that most objects of their kind do not have.
const OFTEN_ABSENT: &str = "labels annotations ownerReferences finalizers initContainers ephemeralContainers volumes \
                            volumeMounts env envFrom limits requests nodeSelector tolerations affinity hostNetwork \
                            hostPID hostIPC hostPath hostPort imagePullSecrets livenessProbe readinessProbe \
                            automountServiceAccountToken priorityClassName";

/// Past this many alternatives a value may be anything, so that no expression makes their number explode.
const MAX_ALTERNATIVES: usize = 256;

/// The schemas that a value may have, each with the name of its place. A field is wrong only if all of them lack it.
/// With no schema at all nothing is reported, so that one typo gives one finding.
#[derive(Clone, Default)]
pub(super) struct Shape(Vec<(Str, Value)>);

/// A field that is not there.
pub(super) struct UnknownField {
    places: Vec<Str>,
    pub(super) field: Str,
    pub(super) hint: Option<String>,
}

impl Shape {
    pub(super) fn any() -> Self {
        Self(vec![(Str::default(), Value::Null)])
    }

    /// Of a kind that is neither built in nor defined, only `metadata` is known.
    pub(super) fn of(pattern: &TypePattern, types: &Types) -> Self {
        if !WHOLE.contains(&pattern.subresource.as_str()) {
            return Self::any();
        }
        let mut schemas = Vec::new();
        let name = pattern.name.pattern().literal();
        for api in types
            .all()
            .filter(|api| name.is_some_and(|name| *name == api.kind || *name == api.plural))
        {
            let defined = if pattern.version.matches(&api.version) {
                types.schema(&api.gvk())
            } else {
                None
            };
            let versions = defined
                .map(|schema| with_header(from_open_api(&schema)))
                .into_iter()
                .chain(built_in(api, pattern));
            if pattern.group.matches(&api.group) {
                schemas.extend(versions.map(|schema| (api.kind.clone(), schema)));
            }
        }
        if schemas.is_empty() {
            schemas.push((
                name.cloned().unwrap_or_else(|| "object".into()),
                with_header(Value::Null),
            ));
        }
        schemas.into_iter().collect()
    }

    pub(super) fn field(&self, name: &str) -> Result<Self, UnknownField> {
        let found = self.0.iter().filter_map(|(place, schema)| {
            let member = if schema.is_null() {
                Some(schema)
            } else {
                schema.get(name).or(schema.get("*"))
            };
            Some((format_str!("{place}.{name}"), member?.clone()))
        });
        let found: Self = found.collect();
        if found.0.is_empty() && !self.0.is_empty() {
            Err(self.absent(name))
        } else {
            Ok(found)
        }
    }

    /// Whether many objects lack the field, whichever of the schemas they have: it is a key of a map, or is optional.
    pub(super) fn often_lacks(&self, name: &str) -> bool {
        let lacks = |(place, schema): &(Str, Value)| match schema.get(name) {
            None => !schema["*"].is_null(),
            // The API server gives every Pod a securityContext, and no container.
            Some(_) if name == "securityContext" => place.ends_with("ontainers"),
            Some(_) => place.ends_with(".securityContext") || OFTEN_ABSENT.split_whitespace().any(|it| it == name),
        };
        !self.0.is_empty() && self.0.iter().all(lacks)
    }

    /// A list's items. Whatever is not a list stands for itself, as it does when JMESPath flattens.
    pub(super) fn flattened(&self) -> Self {
        self.0
            .iter()
            .map(|(place, schema)| (place.clone(), schema.items().first().unwrap_or(schema).clone()))
            .collect()
    }

    /// A list's items, and nothing for a map or a scalar.
    pub(super) fn items(&self) -> Self {
        let lists = self
            .0
            .iter()
            .filter(|(_, schema)| schema.is_null() || schema.as_array().is_some());
        lists.cloned().collect::<Self>().flattened()
    }

    /// A list of such values.
    pub(super) fn listed(self) -> Self {
        let list = |schema: Value| {
            if schema.is_null() {
                schema
            } else {
                Value::array([schema])
            }
        };
        self.0
            .into_iter()
            .map(|(place, schema)| (place, list(schema)))
            .collect()
    }

    pub(super) fn is_list(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, schema)| schema.as_array().is_some())
    }

    fn absent(&self, field: &str) -> UnknownField {
        let members = || self.0.iter().flat_map(|(_, schema)| schema.entries());
        let misplaced = || {
            let (parent, _) = members().find(|(_, member)| resolve(member).get(field).is_some())?;
            Some(format!("there is one under {:?}", parent.as_str()))
        };
        let hint = match near_miss(field, members().map(|(name, _)| name.as_str())) {
            _ if self.is_list() => Some("it is a list".to_owned()),
            Some(meant) => Some(format!("did you mean {meant:?}?")),
            None => misplaced(),
        };
        let places: BTreeSet<_> = self.0.iter().map(|(place, _)| place.clone()).collect();
        UnknownField {
            places: places.into_iter().collect(),
            field: field.into(),
            hint,
        }
    }
}

impl FromIterator<(Str, Value)> for Shape {
    fn from_iter<I: IntoIterator<Item = (Str, Value)>>(schemas: I) -> Self {
        let resolved = schemas
            .into_iter()
            .map(|(place, schema)| (place, resolve(&schema).clone()));
        let resolved: Vec<_> = resolved.take(MAX_ALTERNATIVES + 1).collect();
        if resolved.len() > MAX_ALTERNATIVES {
            Self::any()
        } else {
            Self(resolved)
        }
    }
}

/// A value that may have any of these shapes.
impl FromIterator<Shape> for Shape {
    fn from_iter<I: IntoIterator<Item = Shape>>(shapes: I) -> Self {
        // Every shape is taken, since working one out may report a field.
        shapes
            .into_iter()
            .flat_map(|shape| shape.0)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }
}

impl fmt::Display for UnknownField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.places.len() == 1 { "has" } else { "have" };
        write!(
            f,
            "{} {verb} no field {:?}",
            self.places.join(" and "),
            self.field.as_str()
        )
    }
}

fn resolve(schema: &Value) -> &Value {
    schema.as_str().map_or(schema, |name| &table()["types"][name])
}

/// The schema of each version of a built-in kind that the pattern takes in.
fn built_in(api: &ApiType, pattern: &TypePattern) -> impl Iterator<Item = Value> {
    table()["kinds"].entries().filter_map(move |(key, schema)| {
        let api_version = key.strip_suffix(api.kind.as_str())?.strip_suffix(' ')?;
        let Gvk { group, version, .. } = Gvk::new(api_version, &api.kind);
        (group == api.group && pattern.version.matches(&version)).then(|| schema.clone())
    })
}

/// A CRD's OpenAPI schema in our notation.
fn from_open_api(schema: &Value) -> Value {
    let is_set = |name: &str| schema[name] == Value::Bool(true);
    if is_set("x-kubernetes-embedded-resource") || is_set("x-kubernetes-preserve-unknown-fields") {
        return Value::Null;
    }
    let fields = schema["properties"]
        .entries()
        .map(|(name, field)| (name.clone(), from_open_api(field)));
    let others = schema
        .get("additionalProperties")
        .map(|values| ("*".into(), from_open_api(values)));
    let fields: Vec<_> = fields.chain(others).collect();
    match schema["type"].text() {
        "array" => Value::array([from_open_api(&schema["items"])]),
        _ if !fields.is_empty() => Value::object(fields),
        "object" | "" => Value::Null,
        _ => Value::Int(0),
    }
}

/// Adds the fields that every object has.
fn with_header(mut schema: Value) -> Value {
    if schema.is_null() {
        schema.set(&["*"], Value::Null);
    }
    for (field, header) in [
        ("apiVersion", Value::Int(0)),
        ("kind", Value::Int(0)),
        ("metadata", METADATA.into()),
    ] {
        schema.set(&[field], header);
    }
    schema
}
