//! Static types.

use std::fmt;
use std::sync::Arc;

use pintle_value::Str;

/// The type of an expression, as far as it is known before it runs. Cloning is O(1).
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Timestamp,
    Duration,
    /// The type of a type, such as `int`.
    Type,
    List(Arc<Type>),
    Map(Arc<(Type, Type)>),
    Optional(Arc<Type>),
    /// A named type with fields. If they are not listed, it has any field, of type `dyn`.
    Object(Str, Option<Arc<[(Str, Type)]>>),
    /// A library's own type, such as `net.IP`.
    Opaque(&'static str),
    /// A placeholder in a function's signature.
    Parameter(char),
    /// The type of an empty literal's items. Merged with any other type, it gives that type.
    Unknown,
}

impl Type {
    pub fn list(element: Type) -> Self {
        Self::List(Arc::new(element))
    }

    pub fn map(key: Type, value: Type) -> Self {
        Self::Map(Arc::new((key, value)))
    }

    pub fn optional(value: Type) -> Self {
        Self::Optional(Arc::new(value))
    }

    pub fn object<'n>(name: &str, fields: impl IntoIterator<Item = (&'n str, Type)>) -> Self {
        Self::Object(
            name.into(),
            Some(fields.into_iter().map(|(field, ty)| (field.into(), ty)).collect()),
        )
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        matches!(self, Self::Dyn | Self::Unknown)
    }

    /// The most specific type that holds both, or nothing if they are incompatible.
    pub(crate) fn join(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => known.clone(),
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            (Self::List(a), Self::List(b)) => Self::list(a.join(b)?),
            (Self::Map(a), Self::Map(b)) => Self::map(a.0.join(&b.0)?, a.1.join(&b.1)?),
            (Self::Optional(a), Self::Optional(b)) => Self::optional(a.join(b)?),
            (Self::Object(a, _), Self::Object(b, _)) if a == b => self.clone(),
            (Self::Null, nullable) | (nullable, Self::Null) if nullable.is_nullable() => nullable.clone(),
            _ if self == other => self.clone(),
            _ => return None,
        })
    }

    fn is_nullable(&self) -> bool {
        matches!(
            self,
            Self::Object(..) | Self::Opaque(_) | Self::Optional(_) | Self::Timestamp | Self::Duration
        )
    }

    /// The types directly inside this one.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = &Type> {
        let arguments = match self {
            Self::List(inner) | Self::Optional(inner) => [Some(&**inner), None],
            Self::Map(entry) => [Some(&entry.0), Some(&entry.1)],
            _ => [None, None],
        };
        arguments.into_iter().flatten()
    }

    /// The same lists, maps and optionals around other types.
    pub(crate) fn map_leaves(&self, replace: &dyn Fn(&Type) -> Type) -> Self {
        match self {
            Self::List(element) => Self::list(element.map_leaves(replace)),
            Self::Optional(value) => Self::optional(value.map_leaves(replace)),
            Self::Map(entry) => Self::map(entry.0.map_leaves(replace), entry.1.map_leaves(replace)),
            leaf => replace(leaf),
        }
    }

    /// This type, or `dyn` if it is very large. Variables can double a type's size with each step.
    pub(crate) fn bounded(self) -> Self {
        if self.size() > 32 { Self::Dyn } else { self }
    }

    fn size(&self) -> usize {
        1 + self.arguments().map(Self::size).sum::<usize>()
    }

    /// The type of `Object{}`.
    pub fn patch_object() -> Self {
        Self::Object("Object".into(), None)
    }

    /// The type of `JSONPatch{}`.
    pub fn json_patch() -> Self {
        Self::object(
            "JSONPatch",
            strings(&["op", "path", "from"]).chain([("value", Self::Dyn)]),
        )
    }

    /// The type of `request`.
    pub fn admission_request() -> Self {
        let kind = Self::object("kubernetes.GroupVersionKind", strings(&["group", "version", "kind"]));
        let resource = Self::object(
            "kubernetes.GroupVersionResource",
            strings(&["group", "version", "resource"]),
        );
        let names = Self::list(Self::String);
        let user = [("groups", names.clone()), ("extra", Self::map(Self::String, names))];
        let fields = [
            ("kind", kind.clone()),
            ("requestKind", kind),
            ("resource", resource.clone()),
            ("requestResource", resource),
            (
                "userInfo",
                Self::object("kubernetes.UserInfo", strings(&["username", "uid"]).chain(user)),
            ),
            ("dryRun", Self::Bool),
            ("options", Self::Dyn),
        ];
        let texts = strings(&[
            "uid",
            "subResource",
            "requestSubResource",
            "name",
            "namespace",
            "operation",
        ]);
        Self::object("kubernetes.AdmissionRequest", texts.chain(fields))
    }

    /// The type of `namespaceObject`.
    pub fn namespace() -> Self {
        let labels = Self::map(Self::String, Self::String);
        let metadata = strings(&["name", "generateName", "namespace", "uid", "UID", "resourceVersion"]).chain([
            ("labels", labels.clone()),
            ("annotations", labels),
            ("creationTimestamp", Self::Dyn),
            ("deletionTimestamp", Self::Dyn),
            ("deletionGracePeriodSeconds", Self::Int),
            ("generation", Self::Int),
            ("finalizers", Self::list(Self::String)),
        ]);
        let condition = strings(&["type", "status", "reason", "message"]).chain([("lastTransitionTime", Self::Dyn)]);
        let conditions = Self::list(Self::object("kubernetes.NamespaceCondition", condition));
        let fields = [
            ("metadata", Self::object("kubernetes.NamespaceMetadata", metadata)),
            (
                "spec",
                Self::object("kubernetes.NamespaceSpec", [("finalizers", Self::list(Self::String))]),
            ),
            (
                "status",
                Self::object(
                    "kubernetes.NamespaceStatus",
                    [("conditions", conditions), ("phase", Self::String)],
                ),
            ),
        ];
        Self::object("kubernetes.Namespace", fields)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dyn | Self::Unknown => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Duration => "duration",
            Self::Type => "type",
            Self::Object(name, _) => name,
            Self::Opaque(name) => name,
            Self::Parameter(name) => return write!(f, "{name}"),
            Self::List(element) => return write!(f, "list({element})"),
            Self::Map(entry) => return write!(f, "map({}, {})", entry.0, entry.1),
            Self::Optional(value) => return write!(f, "optional_type({value})"),
        })
    }
}

fn strings(names: &[&'static str]) -> impl Iterator<Item = (&'static str, Type)> {
    names.iter().map(|name| (*name, Type::String))
}
