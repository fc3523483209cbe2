//! Reads a value into one of this crate's types, saying where it does not fit.

use std::fmt::Display;

use pintle_value::{Path, Step, Str, Value};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use crate::Problems;

/// Reads `value`, which stands at `at` in its document. A null field is absent, and an unknown one is a warning.
/// Gives `None` after reporting the first field that has the wrong type or is missing.
pub fn parse<T: DeserializeOwned>(value: &Value, at: &Path, problems: &mut Problems) -> Option<T> {
    read(value, at, problems, false)
}

/// Like [`parse`], in the way that Kyverno's CLI reads its own files: a field's name may be in any case, and an
/// unknown one is an error.
pub fn parse_strict<T: DeserializeOwned>(value: &Value, at: &Path, problems: &mut Problems) -> Option<T> {
    read(value, at, problems, true)
}

fn read<T: DeserializeOwned>(value: &Value, at: &Path, problems: &mut Problems, strict: bool) -> Option<T> {
    let mut cursor = Cursor {
        steps: at.steps().to_vec(),
        problems,
        strict,
    };
    T::deserialize(Reader {
        value,
        cursor: &mut cursor,
    })
    .map_err(|mismatch| cursor.report(mismatch))
    .ok()
}

/// The candidate that `word` is most likely a misspelling of.
pub fn near_miss<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let close = |candidate: &'a str| {
        let tolerance = candidate.len().div_ceil(3);
        // The distance takes quadratic time, so a very long word is ruled out by its length.
        if word.len().abs_diff(candidate.len()) > tolerance {
            return None;
        }
        let distance = strsim::osa_distance(&word, &candidate.to_lowercase());
        (distance <= tolerance).then_some((distance, candidate))
    };
    candidates
        .into_iter()
        .filter_map(close)
        .min()
        .map(|(_, candidate)| candidate)
}

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("this field is required")]
    Missing(&'static str),
    #[error("{word:?} is not one of {}", allowed.join(", "))]
    Word {
        word: String,
        allowed: &'static [&'static str],
    },
    #[error("expected {expected}, found {found}")]
    Type {
        expected: &'static str,
        found: &'static str,
    },
    #[error("{0}")]
    Other(String),
}

impl de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }

    fn unknown_variant(word: &str, allowed: &'static [&'static str]) -> Self {
        Self::Word {
            word: word.to_owned(),
            allowed,
        }
    }
}

/// Where the reader is. A failure leaves `steps` at the value at fault.
struct Cursor<'p> {
    steps: Vec<Step>,
    problems: &'p mut Problems,
    strict: bool,
}

impl Cursor<'_> {
    fn path(&self) -> Path {
        self.steps.iter().cloned().collect()
    }

    fn read<'de, S: DeserializeSeed<'de>>(&mut self, step: Step, value: &Value, seed: S) -> Result<S::Value, Mismatch> {
        self.steps.push(step);
        let read = seed.deserialize(Reader { value, cursor: self })?;
        self.steps.pop();
        Ok(read)
    }

    fn report(&mut self, mismatch: Mismatch) {
        if let Mismatch::Missing(field) = mismatch {
            self.steps.push(Step::Key(field.into()));
        }
        let path = self.path();
        let problem = self.problems.error(&path, &mismatch);
        if let Mismatch::Type {
            expected: STRING,
            found: BOOLEAN | NUMBER,
        } = mismatch
        {
            problem.hint("put it in quotes");
        }
    }

    fn warn_of_unknown(&mut self, object: &Value, fields: &'static [&'static str]) {
        for (key, _) in object.entries().filter(|(key, _)| !fields.contains(&key.as_str())) {
            let path = self.path().key(key.clone());
            let report = if self.strict {
                Problems::error
            } else {
                Problems::warning
            };
            let warning = report(self.problems, &path, "unknown field");
            warning.is_unknown_field = true;
            if let Some(field) = near_miss(key, fields.iter().copied()) {
                warning.hint(format!("did you mean {field:?}?"));
            }
        }
    }
}

const BOOLEAN: &str = "a boolean";
const NUMBER: &str = "a number";
const STRING: &str = "a string";
const LIST: &str = "a list";
const OBJECT: &str = "an object";

fn require(value: &Value, expected: &'static str) -> Result<(), Mismatch> {
    let found = match value {
        Value::Null if expected == OBJECT || expected == LIST => return Ok(()),
        Value::Null => "null",
        Value::Bool(_) => BOOLEAN,
        Value::Int(_) | Value::Float(_) => NUMBER,
        Value::String(_) => STRING,
        Value::Array(_) => LIST,
        Value::Object(_) => OBJECT,
    };
    if found == expected {
        Ok(())
    } else {
        Err(Mismatch::Type { expected, found })
    }
}

struct Reader<'a, 'p> {
    value: &'a Value,
    cursor: &'a mut Cursor<'p>,
}

impl Reader<'_, '_> {
    fn visit_members<'de, V: Visitor<'de>>(self, keep_nulls: bool, visitor: V) -> Result<V::Value, Mismatch> {
        let rest = self
            .value
            .as_object()
            .map_or(&[][..], |object| object.as_slice())
            .iter();
        visitor.visit_map(Members {
            rest,
            current: None,
            keep_nulls,
            cursor: self.cursor,
        })
    }
}

macro_rules! scalars {
    ($($method:ident: $expected:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            require(self.value, $expected)?;
            match self.value {
                Value::Bool(value) => visitor.visit_bool(*value),
                Value::Int(value) => visitor.visit_i64(*value),
                Value::Float(value) => visitor.visit_f64(*value),
                other => visitor.visit_str(other.text()),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_, '_> {
    type Error = Mismatch;

    scalars!(deserialize_bool: BOOLEAN, deserialize_i32: NUMBER, deserialize_i64: NUMBER, deserialize_f64: NUMBER);
    scalars!(deserialize_str: STRING, deserialize_string: STRING);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(_) => self.deserialize_bool(visitor),
            Value::Int(_) | Value::Float(_) => self.deserialize_f64(visitor),
            Value::String(_) => self.deserialize_str(visitor),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.visit_members(true, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        require(self.value, LIST)?;
        visitor.visit_seq(Items {
            rest: self.value.items().iter().enumerate(),
            cursor: self.cursor,
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        require(self.value, OBJECT)?;
        self.visit_members(false, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if self.cursor.strict && self.value.as_object().is_some() {
            let spelled = |key: &Str| {
                fields
                    .iter()
                    .find(|field| field.eq_ignore_ascii_case(key))
                    .map_or_else(|| key.clone(), Str::new)
            };
            let value = &Value::object(self.value.entries().map(|(key, value)| (spelled(key), value)));
            self.cursor.warn_of_unknown(value, fields);
            return Reader {
                value,
                cursor: self.cursor,
            }
            .deserialize_map(visitor);
        }
        self.cursor.warn_of_unknown(self.value, fields);
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        require(self.value, STRING)?;
        visitor.visit_enum(self.value.text().into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 u32 u64 f32 char bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier
    }
}

struct Items<'a, 'p> {
    rest: std::iter::Enumerate<std::slice::Iter<'a, Value>>,
    cursor: &'a mut Cursor<'p>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        self.rest
            .next()
            .map(|(index, item)| self.cursor.read(Step::Index(index), item, seed))
            .transpose()
    }
}

struct Members<'a, 'p> {
    rest: std::slice::Iter<'a, (Str, Value)>,
    current: Option<&'a (Str, Value)>,
    keep_nulls: bool,
    cursor: &'a mut Cursor<'p>,
}

impl<'de> de::MapAccess<'de> for Members<'_, '_> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        self.current = self.rest.find(|(_, value)| self.keep_nulls || !value.is_null());
        self.current
            .map(|(key, _)| seed.deserialize(key.as_str().into_deserializer()))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (key, value) = self
            .current
            .ok_or_else(|| Mismatch::Other("a value was asked for before its key".into()))?;
        self.cursor.read(Step::Key(key.clone()), value, seed)
    }
}
