//! The type of the value at some place in an object that the API server has accepted.

use std::sync::Arc;

use pintle_policy::matcher::ApiType;
use pintle_value::{Object, Value};

use crate::table;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Unknown,
    Bool,
    Int,
    Number,
    String,
    /// A string in which Kubernetes allows no `*` or `?`: a name, a label's value, an image, one of some fixed words.
    Name,
    Quantity,
    IntOrString,
    List(Arc<Type>),
    /// A map with values of this type. Its keys have no `*` or `?`.
    Map(Arc<Type>),
    /// One of these types of the [`table`].
    Struct(Vec<&'static str>),
    /// An object of a kind that is not built in, of which only the header is known.
    Resource,
}

pub struct Field {
    pub ty: Type,
    /// Whether every valid object has it.
    pub is_required: bool,
    /// Whether the API server sends it as null. It leaves every other unset field out.
    pub is_nullable: bool,
}

/// The subresources whose requests carry the whole object.
const WHOLE_OBJECT_SUBRESOURCES: [&str; 6] = ["", "approval", "ephemeralcontainers", "finalize", "resize", "status"];

/// Fields that validation requires, though the OpenAPI document does not say so.
const ALSO_REQUIRED: [(&str, &str); 17] = [
    ("apps.v1.DaemonSet", "spec"),
    ("apps.v1.Deployment", "spec"),
    ("apps.v1.ReplicaSet", "spec"),
    ("apps.v1.ReplicaSetSpec", "template"),
    ("apps.v1.StatefulSet", "spec"),
    ("batch.v1.CronJob", "spec"),
    ("batch.v1.Job", "spec"),
    ("batch.v1.JobTemplateSpec", "spec"),
    ("core.v1.Container", "image"),
    ("core.v1.EphemeralContainer", "image"),
    ("core.v1.PersistentVolume", "spec"),
    ("core.v1.PersistentVolumeClaim", "spec"),
    ("core.v1.Pod", "spec"),
    ("core.v1.PodTemplateSpec", "spec"),
    ("core.v1.ReplicationController", "spec"),
    ("core.v1.ReplicationControllerSpec", "template"),
    ("networking.v1.Ingress", "spec"),
];

/// Fields whose strings, or whose items or values, are names.
const NAME_FIELDS: [&str; 21] = [
    "accessModes",
    "add",
    "apiVersion",
    "drop",
    "groups",
    "image",
    "key",
    "kind",
    "labels",
    "matchLabels",
    "name",
    "namespace",
    "nodeSelector",
    "operator",
    "phase",
    "resourceVersion",
    "selector",
    "status",
    "type",
    "uid",
    "username",
];

impl Type {
    /// The type of the object in a request.
    pub fn of(api: &ApiType) -> Self {
        let body = match api.subresource.as_str() {
            whole if WHOLE_OBJECT_SUBRESOURCES.contains(&whole) => {
                return Self::of_kind(&api.group, &api.version, &api.kind);
            }
            "binding" => "core.v1.Binding",
            "eviction" => "policy.v1.Eviction",
            "scale" => "autoscaling.v1.Scale",
            _ => return Self::Unknown,
        };
        Self::Struct(vec![body])
    }

    fn of_kind(group: &str, version: &str, kind: &str) -> Self {
        let named = table()["kinds"].entries().filter(|(key, _)| {
            let api_version = key.strip_suffix(kind).and_then(|rest| rest.strip_suffix(' '));
            let parts = api_version.map(|it| it.split_once('/').unwrap_or(("", it)));
            parts.is_some_and(|(own_group, own_version)| own_group == group && [own_version, "*"].contains(&version))
        });
        let names: Vec<_> = named.map(|(_, name)| name.text()).collect();
        if names.is_empty() {
            Self::Resource
        } else {
            Self::Struct(names)
        }
    }

    pub fn list(item: Self) -> Self {
        Self::List(item.into())
    }

    pub fn map(value: Self) -> Self {
        Self::Map(value.into())
    }

    pub fn metadata() -> Self {
        Self::Struct(vec!["meta.v1.ObjectMeta"])
    }

    pub fn user() -> Self {
        Self::Struct(vec!["authentication.v1.UserInfo"])
    }

    /// The type of a constant.
    pub fn of_value(value: &Value) -> Self {
        let common = |values: &mut dyn Iterator<Item = &Value>| values.map(Self::of_value).reduce(Self::union);
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Int,
            Value::Float(_) => Self::Number,
            Value::String(text) if text.contains(['*', '?']) => Self::String,
            Value::String(_) => Self::Name,
            Value::Array(items) => Self::list(common(&mut items.iter()).unwrap_or(Self::Unknown)),
            Value::Object(entries) => Self::map(common(&mut entries.values()).unwrap_or(Self::Unknown)),
        }
    }

    /// The type of a value that has one of two.
    pub fn union(self, other: Self) -> Self {
        let inner = |left: Arc<Self>, right: Arc<Self>| Arc::unwrap_or_clone(left).union(Arc::unwrap_or_clone(right));
        match (self, other) {
            (left, right) if left == right => left,
            (Self::Struct(mut names), Self::Struct(others)) => {
                names.extend(others);
                names.sort_unstable();
                names.dedup();
                Self::Struct(names)
            }
            (Self::Struct(_) | Self::Resource, Self::Struct(_) | Self::Resource) => Self::Resource,
            (Self::List(left), Self::List(right)) => Self::list(inner(left, right)),
            (Self::Map(left), Self::Map(right)) => Self::map(inner(left, right)),
            (Self::Quantity, Self::Name) | (Self::Name, Self::Quantity) => Self::Name,
            (Self::IntOrString, Self::Int | Self::Name) | (Self::Int | Self::Name, Self::IntOrString) => {
                Self::IntOrString
            }
            (left, right) if left.is_text() && right.is_text() => Self::String,
            (left, right) if left.is_number() && right.is_number() => Self::Number,
            _ => Self::Unknown,
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Name | Self::Quantity)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Number)
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Struct(_) | Self::Resource)
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_))
    }

    /// The type of a list's items or a map's values.
    pub fn item(&self) -> Self {
        match self {
            Self::List(item) | Self::Map(item) => Self::clone(item),
            _ => Self::Unknown,
        }
    }

    /// `None` if no value of this type has the field.
    pub fn field(&self, name: &str) -> Option<Field> {
        let plain = |ty, is_required| {
            Some(Field {
                ty,
                is_required,
                is_nullable: false,
            })
        };
        match (self, name) {
            (Self::Resource, "metadata") => plain(Self::metadata(), true),
            (Self::Resource, "apiVersion" | "kind") => plain(Self::Name, true),
            (Self::Resource | Self::Unknown | Self::Map(_), _) => plain(self.item(), false),
            (Self::Struct(owners), _) => {
                let schema = |owner: &&str| Some(Self::read(table()["types"][*owner].get(name)?, owner, name));
                let ty = owners.iter().filter_map(schema).reduce(Self::union)?;
                let is_header = matches!(name, "apiVersion" | "kind") && owners.iter().any(|owner| is_kind(owner));
                Some(Field {
                    ty,
                    is_required: is_header || owners.iter().all(|owner| is_required(owner, name)),
                    is_nullable: name == "rules" && owners.iter().any(|owner| owner.starts_with("rbac.")),
                })
            }
            _ => None,
        }
    }

    /// The names of the fields that every valid object of this type has.
    pub fn required_fields(&self) -> Vec<&'static str> {
        let Self::Struct(owners) = self else { return Vec::new() };
        let fields = owners
            .first()
            .into_iter()
            .flat_map(|owner| table()["types"][*owner].entries());
        let names = fields.map(|(name, _)| name.as_str());
        names
            .filter(|name| owners.iter().all(|owner| is_required(owner, name)))
            .collect()
    }

    /// Reads the schema of the field `name` of the type `owner`.
    fn read(schema: &'static Value, owner: &str, name: &str) -> Self {
        match schema {
            Value::Array(_) => Self::list(Self::read(&schema[0], owner, name)),
            Value::Object(_) => Self::map(Self::read(&schema["*"], owner, name)),
            _ => match schema.text() {
                "" => Self::Unknown,
                "boolean" => Self::Bool,
                "integer" => Self::Int,
                "number" => Self::Number,
                "quantity" => Self::Quantity,
                "intOrString" => Self::IntOrString,
                "enum" => Self::Name,
                "string" if is_name(owner, name) => Self::Name,
                "string" => Self::String,
                named => Self::Struct(vec![named]),
            },
        }
    }

    /// The value without nulls and with quantities as strings, or `None` if the API server would refuse it for a wrong
    /// type or a missing field. Unknown fields are kept.
    pub fn conform(&self, value: &Value) -> Option<Value> {
        let fits = match (self, value) {
            (Self::List(_) | Self::Unknown, Value::Array(items)) => {
                let ty = self.item();
                let items = items.iter().filter(|item| !item.is_null());
                return items
                    .map(|item| ty.conform(item))
                    .collect::<Option<Vec<_>>>()
                    .map(Value::from);
            }
            (Self::Unknown | Self::Map(_) | Self::Struct(_) | Self::Resource, Value::Object(members)) => {
                return self.conform_members(members);
            }
            (Self::Quantity, Value::Int(_) | Value::Float(_)) => return Some(value.to_string().into()),
            (Self::Quantity, Value::String(text)) => text.parse::<pintle_value::quantity::Quantity>().is_ok(),
            (Self::Name | Self::IntOrString, Value::String(text)) => !text.contains(['*', '?']),
            (Self::Unknown, _)
            | (Self::Bool, Value::Bool(_))
            | (Self::Int | Self::Number | Self::IntOrString, Value::Int(_))
            | (Self::Number, Value::Float(_))
            | (Self::String, Value::String(_)) => true,
            _ => false,
        };
        if fits { Some(value.clone()) } else { None }
    }

    fn conform_members(&self, members: &Object) -> Option<Value> {
        let mut conformed = Object::new();
        for (key, member) in members.iter() {
            let member = match (self.field(key), member) {
                (Some(field), Value::Null) if field.is_nullable => Value::Null,
                (_, Value::Null) => continue,
                (field, _) => field.map_or(Self::Unknown, |field| field.ty).conform(member)?,
            };
            conformed.insert(key.clone(), member);
        }
        let is_whole = self.required_fields().iter().all(|name| conformed.contains_key(name));
        if is_whole { Some(conformed.into()) } else { None }
    }
}

fn is_kind(owner: &str) -> bool {
    let schema = &table()["types"][owner];
    schema.get("metadata").is_some() && schema.get("kind").is_some()
}

fn is_required(owner: &str, name: &str) -> bool {
    (name == "metadata" && is_kind(owner))
        || ALSO_REQUIRED.contains(&(owner, name))
        || table()["required"][owner].items().iter().any(|field| *field == name)
}

fn is_name(owner: &str, name: &str) -> bool {
    let is_free_text = name == "name" && (owner.starts_with("rbac.") || owner == "core.v1.EnvVar");
    (NAME_FIELDS.contains(&name) || name.ends_with("Name")) && !is_free_text
}

#[cfg(test)]
mod tests {
    use pintle_policy::matcher::ApiType;
    use pintle_value::json;

    use super::*;

    #[test]
    fn an_object_is_cleaned_or_refused_as_the_api_server_would() {
        let pod = Type::of(&ApiType::new("v1", "Pod", "pods", true));
        let with = |container: Value| json!({"metadata": {}, "spec": {"containers": [container]}});
        let written = json!({"name": "a", "image": "b", "env": null, "resources": {"limits": {"cpu": 1}}});
        let sent = json!({"name": "a", "image": "b", "resources": {"limits": {"cpu": "1"}}});
        assert_eq!(pod.conform(&with(written)), Some(with(sent)));
        assert_eq!(pod.conform(&with(json!({"name": "a"}))), None);
        assert_eq!(pod.conform(&with(json!({"name": "*", "image": "b"}))), None);
        assert_eq!(
            pod.conform(&with(json!({"name": "a", "image": "b", "tty": "true"}))),
            None
        );

        let role = Type::of(&ApiType::new("rbac.authorization.k8s.io/v1", "Role", "roles", true));
        let empty = json!({"metadata": {}, "rules": null});
        assert_eq!(role.conform(&empty), Some(empty));
    }
}
