//! Equality and order. Numbers compare by value across their three types.

use std::cmp::Ordering;

use super::Val;
use crate::{Activation, Error, limits};

impl<'a> Val<'a> {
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
