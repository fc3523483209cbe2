//! The types in functions' signatures.

use std::fmt;

use pintle_value::Value;

/// A set of types, with flags for how a parameter is given.
#[derive(Clone, Copy)]
pub(crate) struct Type(u16);

pub(super) const STRING: Type = Type(1);
pub(super) const NUMBER: Type = Type(1 << 1);
pub(super) const BOOLEAN: Type = Type(1 << 2);
pub(super) const OBJECT: Type = Type(1 << 3);
pub(super) const ARRAY: Type = Type(1 << 4);
pub(super) const NUMBERS: Type = Type(1 << 5);
pub(super) const STRINGS: Type = Type(1 << 6);
pub(super) const ANY: Type = Type(1 << 7);
/// `&expression`.
pub(super) const EXPRESSION: Type = Type(1 << 8);
/// The last parameter may be given any number of times.
pub(super) const REPEATED: Type = Type(1 << 9);
pub(super) const OPTIONAL: Type = Type(1 << 10);
/// The first parameter is compiled with the expression, if it is a constant.
pub(super) const IS_REGEX: Type = Type(1 << 11);
pub(super) const REGEX: Type = STRING.or(IS_REGEX);
pub(super) const SCALAR: Type = STRING.or(NUMBER);

impl Type {
    pub(super) const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn admits(self, value: &Value) -> bool {
        self.has(ANY)
            || match value {
                Value::Null => false,
                Value::Bool(_) => self.has(BOOLEAN),
                Value::Int(_) | Value::Float(_) => self.has(NUMBER),
                Value::String(_) => self.has(STRING),
                Value::Object(_) => self.has(OBJECT),
                Value::Array(items) => {
                    self.has(ARRAY)
                        || (self.has(NUMBERS) && items.iter().all(|item| item.as_f64().is_some()))
                        || (self.has(STRINGS) && items.iter().all(|item| item.as_str().is_some()))
                }
            }
    }
}

/// `{:#}` also marks optional and repeated parameters.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [
            "string",
            "number",
            "boolean",
            "object",
            "array",
            "array[number]",
            "array[string]",
            "any",
            "expref",
        ];
        let names: Vec<_> = (0..)
            .zip(all)
            .filter(|(bit, _)| self.has(Self(1 << bit)))
            .map(|(_, name)| name)
            .collect();
        f.write_str(&names.join("|"))?;
        let mark = [(REPEATED, "..."), (OPTIONAL, "?")]
            .into_iter()
            .find(|(flag, _)| f.alternate() && self.has(*flag));
        mark.map_or(Ok(()), |(_, mark)| f.write_str(mark))
    }
}
