//! Values at run time: borrowed views of the input, of the program's constants or of the arena. All are `Copy`.

mod collections;
pub(crate) mod convert;
mod timestamp;

use std::cmp::Ordering;
use std::net::IpAddr;

use pintle_value::quantity::Quantity;
use pintle_value::regex::Regex;
use pintle_value::{Array, Object, Value};

pub(crate) use collections::{List, Map};
pub(crate) use convert::Constant;
pub(crate) use timestamp::Timestamp;

use crate::library::{Check, Cidr, Format, Image, Semver, Url};
use crate::{Activation, Error, limits};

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

impl<'a> Val<'a> {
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

    #[inline]
    pub(crate) fn as_list(self) -> Option<List<'a>> {
        match self {
            Self::Array(document) => Some(List { document, built: &[] }),
            Self::Items(built) => Some(List { document: &[], built }),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_map(self) -> Option<Map<'a>> {
        match self {
            Self::Object(document) => Some(Map { document, built: &[] }),
            Self::Pairs(built) => Some(Map {
                document: Object::EMPTY,
                built,
            }),
            _ => None,
        }
    }

    /// Equality for values with no parts. It is false for all others.
    #[inline]
    pub(crate) fn same_scalar(self, other: Val<'_>) -> bool {
        match (self, other) {
            (Val::Str(a), Val::Str(b)) => a == b,
            (Val::Bool(a), Val::Bool(b)) => a == b,
            (Val::Int(a), Val::Int(b)) => a == b,
            (Val::Null, Val::Null) => true,
            (Val::Type(a), Val::Type(b)) => a == b,
            _ => self.order(other) == Ok(Ordering::Equal),
        }
    }

    /// Charges for each part that it compares.
    #[inline]
    pub(crate) fn equals(self, other: Self, cx: &Activation<'a>) -> Result<bool, Error> {
        match self {
            Val::Null | Val::Bool(_) | Val::Int(_) => Ok(self.same_scalar(other)),
            Val::Str(text) if text.len() <= 256 => Ok(self.same_scalar(other)),
            _ => self.equals_within(other, cx, limits::VALUE_DEPTH),
        }
    }

    fn equals_within(self, other: Self, cx: &Activation<'a>, depth: usize) -> Result<bool, Error> {
        let depth = depth.checked_sub(1).ok_or(Error::DepthLimit)?;
        cx.spend(1 + self.reading_cost())?;
        if let (Some(a), Some(b)) = (self.as_list(), other.as_list()) {
            let mut pairs = a.iter().zip(b.iter());
            let mut equal = a.len() == b.len();
            while let (true, Some((a, b))) = (equal, pairs.next()) {
                equal = a.equals_within(b, cx, depth)?;
            }
            return Ok(equal);
        }
        if let (Some(a), Some(b)) = (self.as_map(), other.as_map()) {
            let mut entries = a.iter();
            let mut equal = a.len() == b.len();
            while let (true, Some((key, a))) = (equal, entries.next()) {
                equal = cx
                    .look_up(b, key)?
                    .map_or(Ok(false), |b| a.equals_within(b, cx, depth))?;
            }
            return Ok(equal);
        }
        match (self, other) {
            (Val::Optional(Some(a)), Val::Optional(Some(b))) => a.equals_within(*b, cx, depth),
            (Val::Optional(None), Val::Optional(None)) => Ok(true),
            (Val::Own(a), Val::Own(b)) => Ok(a == b),
            _ => Ok(self.same_scalar(other)),
        }
    }

    /// The order of two values of one ordered type, or of two numbers.
    pub(crate) fn order(self, other: Val<'_>) -> Result<Ordering, Unordered> {
        match (self, other) {
            (Val::Int(a), Val::Int(b)) | (Val::Duration(a), Val::Duration(b)) => Ok(a.cmp(&b)),
            (Val::Uint(a), Val::Uint(b)) => Ok(a.cmp(&b)),
            (Val::Int(a), Val::Uint(b)) => Ok(i128::from(a).cmp(&b.into())),
            (Val::Uint(a), Val::Int(b)) => Ok(i128::from(a).cmp(&b.into())),
            (Val::Str(a), Val::Str(b)) => Ok(a.cmp(b)),
            (Val::Bytes(a), Val::Bytes(b)) => Ok(a.cmp(b)),
            (Val::Bool(a), Val::Bool(b)) => Ok(a.cmp(&b)),
            (Val::Time(a), Val::Time(b)) => Ok(a.nanos().cmp(&b.nanos())),
            _ => match (self.as_double(), other.as_double()) {
                (Some(a), Some(b)) => a.partial_cmp(&b).ok_or(Unordered::NotANumber),
                _ => Err(Unordered::Types),
            },
        }
    }

    /// Any number, as the nearest double.
    pub(crate) fn as_double(self) -> Option<f64> {
        match self {
            Val::Int(number) => Some(number as f64),
            Val::Uint(number) => Some(number as f64),
            Val::Double(number) => Some(number),
            _ => None,
        }
    }

    /// What reading a string or bytes from end to end is charged.
    #[inline]
    pub(crate) fn reading_cost(self) -> usize {
        match self {
            Val::Str(text) => text.len() / 16,
            Val::Bytes(bytes) => bytes.len() / 16,
            _ => 0,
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

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unordered {
    Types,
    NotANumber,
}

impl From<Unordered> for Error {
    fn from(cause: Unordered) -> Self {
        match cause {
            Unordered::Types => Error::NoSuchOverload,
            Unordered::NotANumber => Error::invalid("NaN values cannot be ordered"),
        }
    }
}
