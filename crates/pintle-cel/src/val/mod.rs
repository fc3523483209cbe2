//! Values at run time: borrowed views of the input, of the program's constants or of the arena. All are `Copy`.

mod collections;
mod compare;
mod convert;
mod timestamp;

use std::net::IpAddr;

use pintle_value::quantity::Quantity;
use pintle_value::regex::Regex;
use pintle_value::{Array, Object, Value};

pub(crate) use collections::{List, Map};
pub(crate) use convert::Constant;
pub(crate) use timestamp::Timestamp;

use crate::library::{Check, Cidr, Format, Image, Semver, Url};

// With a tag of one byte, a value would be copied in unaligned pieces, which is slow just after it was written.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    /// A list that is part of a document.
    Array(&'a Array),
    /// A list that an expression built.
    Items(&'a [Val<'a>]),
    /// A map that is part of a document.
    Object(&'a Object),
    /// A map that an expression built. Its keys are distinct.
    Pairs(&'a [(Val<'a>, Val<'a>)]),
    Time(Timestamp),
    /// In nanoseconds.
    Duration(i64),
    Type(&'static str),
    Optional(Option<&'a Val<'a>>),
    /// A constant pattern, compiled with the program. It appears only as an argument that is declared `regex`.
    Regex(&'a Regex),
    Own(&'a Opaque<'a>),
}

/// A value of a library's own type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opaque<'a> {
    Quantity(Quantity),
    Ip(IpAddr),
    Cidr(Cidr),
    Format(Format),
    Url(Url<'a>),
    Semver(Semver<'a>),
    Image(Image<'a>),
    Check(Check<'a>),
    /// A SubjectAccessReview's status.
    Decision(&'a Value),
    Resource {
        api_version: &'a str,
        resource: &'a str,
    },
    HttpClient {
        ca_bundle: &'a str,
    },
}

impl<'a> From<&'a Value> for Val<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Int(value) => Self::Int(*value),
            Value::Float(value) => Self::Double(*value),
            Value::String(text) => Self::Str(text),
            Value::Array(items) => Self::Array(items),
            Value::Object(entries) => Self::Object(entries),
        }
    }
}

impl Val<'_> {
    /// An `int` that holds a length or position.
    pub(crate) fn count(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }

    /// The name that `type()` gives.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Str(_) | Self::Regex(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Array(_) | Self::Items(_) => "list",
            Self::Object(_) | Self::Pairs(_) => "map",
            Self::Time(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Type(_) => "type",
            Self::Optional(_) => "optional_type",
            Self::Own(Opaque::Quantity(_)) => "kubernetes.Quantity",
            Self::Own(Opaque::Ip(_)) => "net.IP",
            Self::Own(Opaque::Cidr(_)) => "net.CIDR",
            Self::Own(Opaque::Format(_)) => "kubernetes.NamedFormat",
            Self::Own(Opaque::Url(_)) => "kubernetes.URL",
            Self::Own(Opaque::Semver(_)) => "kubernetes.Semver",
            Self::Own(Opaque::Image(_)) => "kyverno.Image",
            Self::Own(Opaque::Check(_)) => "authorization.Authorizer",
            Self::Own(Opaque::Decision(_)) => "authorization.Decision",
            Self::Own(Opaque::Resource { .. }) => "kyverno.GVR",
            Self::Own(Opaque::HttpClient { .. }) => "http.Context",
        }
    }
}

/// The types that an expression can name, as in `type(x) == int`.
pub(crate) const TYPE_NAMES: [&str; 17] = [
    "null_type",
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "list",
    "map",
    "type",
    "optional_type",
    "google.protobuf.Timestamp",
    "google.protobuf.Duration",
    "net.IP",
    "net.CIDR",
    "kubernetes.Quantity",
    "kubernetes.URL",
];
