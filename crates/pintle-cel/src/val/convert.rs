//! From a borrowed value to an owned one: a result, a constant or text.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::regex::Regex;
use pintle_value::{Str, Value, format_str};

use super::{Opaque, Val};
use crate::{Activation, Error, limits};

/// A value that a program owns.
#[derive(Clone)]
pub(crate) enum Constant {
    Document(Value),
    /// One that borrows nothing.
    Plain(Val<'static>),
    Bytes(Box<[u8]>),
    Regex(Box<Regex>),
    Own(Box<Opaque<'static>>),
}

impl Constant {
    #[inline]
    pub(crate) fn get(&self) -> Val<'_> {
        match self {
            Self::Plain(value) => *value,
            Self::Document(value) => value.into(),
            Self::Bytes(bytes) => Val::Bytes(bytes),
            Self::Regex(regex) => Val::Regex(regex),
            Self::Own(value) => Val::Own(value),
        }
    }
}

/// The same value, owned, unless owning it would change its type.
pub(crate) fn to_constant<'a>(val: Val<'a>, cx: &Activation<'a>) -> Option<Constant> {
    Some(match val {
        Val::Uint(number) => Constant::Plain(Val::Uint(number)),
        Val::Time(time) => Constant::Plain(Val::Time(time)),
        Val::Duration(nanos) => Constant::Plain(Val::Duration(nanos)),
        Val::Type(name) => Constant::Plain(Val::Type(name)),
        Val::Optional(None) => Constant::Plain(Val::Optional(None)),
        Val::Bytes(bytes) => Constant::Bytes(bytes.into()),
        Val::Own(&Opaque::Quantity(quantity)) => Constant::Own(Opaque::Quantity(quantity).into()),
        Val::Own(&Opaque::Ip(ip)) => Constant::Own(Opaque::Ip(ip).into()),
        Val::Own(&Opaque::Cidr(cidr)) => Constant::Own(Opaque::Cidr(cidr).into()),
        _ => {
            // Converting first bounds the size and depth that `is_json` walks.
            let document = to_value(val, cx).ok()?;
            if !is_json(val) {
                return None;
            }
            Constant::Document(document)
        }
    })
}

fn is_json(val: Val<'_>) -> bool {
    match val {
        Val::Null | Val::Bool(_) | Val::Int(_) | Val::Double(_) | Val::Str(_) | Val::Array(_) | Val::Object(_) => true,
        Val::Items(items) => items.iter().all(|item| is_json(*item)),
        Val::Pairs(pairs) => pairs
            .iter()
            .all(|(key, value)| matches!(key, Val::Str(_)) && is_json(*value)),
        _ => false,
    }
}

/// The value as JSON has it. Parts of documents are shared but charged in full, since the caller may write them out.
pub(crate) fn to_value<'a>(val: Val<'a>, cx: &Activation<'a>) -> Result<Value, Error> {
    to_value_within(val, cx, limits::VALUE_DEPTH)
}

fn to_value_within<'a>(val: Val<'a>, cx: &Activation<'a>, depth: usize) -> Result<Value, Error> {
    let depth = depth.checked_sub(1).ok_or(Error::DepthLimit)?;
    cx.spend(4 + 2 * val.reading_cost())?;
    let convert = |part: &Val<'a>| to_value_within(*part, cx, depth);
    let entry = |(key, value): &(Val<'a>, Val<'a>)| {
        cx.spend(4 + 2 * key.reading_cost())?;
        Ok((format_str!("{key}"), convert(value)?))
    };
    match val {
        Val::Items(items) => items.iter().map(convert).collect::<Result<_, _>>().map(Value::Array),
        Val::Pairs(pairs) => pairs.iter().map(entry).collect::<Result<_, _>>().map(Value::Object),
        Val::Optional(Some(value)) => convert(value),
        _ => charge_size(val, cx, depth).and_then(|()| leaf_value(val)),
    }
}

fn charge_size<'a>(val: Val<'a>, cx: &Activation<'a>, depth: usize) -> Result<(), Error> {
    let part = |key: &str, value: &'a Value| {
        cx.reserve(8 + key.len() + value.text().len())?;
        charge_size(Val::from(value), cx, depth.checked_sub(1).ok_or(Error::DepthLimit)?)
    };
    match val {
        Val::Array(items) => items.iter().try_for_each(|item| part("", item)),
        Val::Object(entries) => entries.iter().try_for_each(|(key, value)| part(key, value)),
        _ => Ok(()),
    }
}

fn leaf_value(val: Val<'_>) -> Result<Value, Error> {
    Ok(match val {
        Val::Null | Val::Optional(None) => Value::Null,
        Val::Bool(value) => Value::Bool(value),
        Val::Int(number) => Value::Int(number),
        Val::Uint(number) => number.into(),
        Val::Double(number) => Value::Float(number),
        Val::Str(text) => Value::String(text.into()),
        Val::Bytes(bytes) => Value::String(BASE64_STANDARD.encode(bytes).into()),
        Val::Array(items) => Value::Array(items.clone()),
        Val::Object(entries) => Value::Object(entries.clone()),
        Val::Own(Opaque::Decision(status)) => (*status).clone(),
        Val::Own(Opaque::Format(_) | Opaque::Check(_) | Opaque::Resource { .. } | Opaque::HttpClient { .. }) => {
            return Err(Error::Conversion {
                from: val.type_name(),
                to: "JSON",
            });
        }
        _ => Value::String(Str::from(val.to_string())),
    })
}

/// The text that `string()` gives. A value that has none shows its type.
impl fmt::Display for Val<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Val::Null => f.write_str("null"),
            Val::Bool(value) => write!(f, "{value}"),
            Val::Int(number) => write!(f, "{number}"),
            Val::Uint(number) => write!(f, "{number}"),
            Val::Double(number) => shortest(number, f),
            Val::Str(text) | Val::Type(text) => f.write_str(text),
            Val::Bytes(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            Val::Time(time) => write!(f, "{time}"),
            Val::Duration(nanos) => {
                write!(
                    f,
                    "{}s",
                    (nanos / 1_000_000_000) as f64 + (nanos % 1_000_000_000) as f64 / 1e9
                )
            }
            Val::Own(Opaque::Quantity(quantity)) => write!(f, "{quantity}"),
            Val::Own(Opaque::Ip(ip)) => write!(f, "{ip}"),
            Val::Own(Opaque::Cidr(cidr)) => write!(f, "{cidr}"),
            Val::Own(Opaque::Url(url)) => write!(f, "{url}"),
            Val::Own(Opaque::Semver(version)) => write!(f, "{version}"),
            Val::Own(Opaque::Image(image)) => write!(f, "{image}"),
            other => f.write_str(other.type_name()),
        }
    }
}

/// Go's `%g`: the fewest digits, with an exponent for very small and large numbers.
fn shortest(number: f64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if number.is_infinite() {
        return f.write_str(if number > 0.0 { "+Inf" } else { "-Inf" });
    }
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => write!(f, "{digits}e{exponent:+03}"),
        _ => write!(f, "{number}"),
    }
}
