//! The ways in which classic rules read a scalar: as text with wildcards, a number, a quantity or a duration.

use pintle_policy::classic::scalar::Relation;
use pintle_schema::Type;
use pintle_value::Value;
use pintle_value::duration::Duration;

use super::Term;
use crate::cel::Expr;

/// What Go's `ParseDuration` reads, less the bare `0`.
const DURATION: &str = "^[-+]?([0-9]*[.]?[0-9]+(ns|us|ms|s|m|h))+$";
const NUMBER: &str = "^[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]{1,2})?$";

/// One way of reading a scalar: whether it can be so read, and what it then is.
pub(crate) struct Coercion {
    pub(crate) applies: Expr,
    pub(crate) value: Expr,
}

impl Coercion {
    fn always(value: Expr) -> Self {
        Self {
            applies: Expr::literal(true),
            value,
        }
    }

    fn never() -> Self {
        Self {
            applies: Expr::literal(false),
            value: Expr::null(),
        }
    }

    /// `compare` of the two if both can be read this way, and else `otherwise`.
    pub(crate) fn or(&self, other: &Self, compare: impl Fn(&Expr, &Expr) -> Expr, otherwise: &Expr) -> Expr {
        Expr::and([self.applies.clone(), other.applies.clone()]).choose(&compare(&self.value, &other.value), otherwise)
    }
}

pub(crate) fn symbol(relation: Relation) -> &'static str {
    match relation {
        Relation::Equal => "==",
        Relation::NotEqual => "!=",
        Relation::Less => "<",
        Relation::LessOrEqual => "<=",
        Relation::Greater => ">",
        Relation::GreaterOrEqual => ">=",
    }
}

/// Compares numbers or durations.
pub(crate) fn ordered(relation: Relation) -> impl Fn(&Expr, &Expr) -> Expr {
    move |left, right| left.binary(symbol(relation), right)
}

/// Compares quantities or versions.
pub(crate) fn compared(relation: Relation) -> impl Fn(&Expr, &Expr) -> Expr {
    move |left, right| {
        left.method("compareTo", [right.clone()])
            .binary(symbol(relation), &Expr::literal(0))
    }
}

/// Whole numbers are written as integers.
pub(crate) fn number(value: f64) -> Expr {
    Expr::literal(if value.fract() == 0.0 && value.abs() < 1e15 {
        Value::Int(value as i64)
    } else {
        value.into()
    })
}

impl Term {
    /// A scalar as a string.
    pub(crate) fn text(&self) -> Expr {
        match self.ty {
            Type::String | Type::Name => self.value.clone(),
            _ => Expr::call("string", [self.value.clone()]),
        }
    }

    /// What JMESPath's `to_string` gives: a scalar as a string, and anything else as JSON.
    pub(crate) fn to_text(&self) -> Expr {
        match self.value.constant() {
            Some(constant) if constant.as_str().is_none() => Expr::literal(constant.to_string()),
            _ if self.ty.is_list() || self.ty.is_object() => Expr::call("json.marshal", [self.value.clone()]),
            _ => self.text(),
        }
    }

    pub(crate) fn as_number(&self) -> Coercion {
        match self.value.as_str().map(str::parse::<f64>) {
            Some(Ok(parsed)) if parsed.is_finite() => Coercion::always(number(parsed)),
            Some(_) => Coercion::never(),
            None if self.ty.is_number() => Coercion::always(self.value.clone()),
            None if self.is_textual() => Coercion {
                applies: self.text().matches(NUMBER),
                value: Expr::call("double", [self.value.clone()]),
            },
            None => Coercion::never(),
        }
    }

    pub(crate) fn as_quantity(&self) -> Coercion {
        let value = Expr::call("quantity", [self.text()]);
        match self.ty {
            Type::Quantity if self.value.constant().is_none() => Coercion::always(value),
            _ if self.is_textual() => Coercion {
                applies: Expr::call("isQuantity", [self.text()]),
                value,
            },
            _ => Coercion::never(),
        }
    }

    /// Text with a unit, or a number of seconds.
    pub(crate) fn as_duration(&self) -> Coercion {
        let of = |text| Expr::call("duration", [text]);
        match self.value.as_str() {
            Some(text) if text != "0" && text.parse::<Duration>().is_ok() => Coercion::always(of(self.value.clone())),
            Some(_) => Coercion::never(),
            None if self.ty.is_number() => Coercion::always(of(Expr::concat([self.text(), Expr::literal("s")]))),
            None if self.is_textual() => Coercion {
                applies: self.text().matches(DURATION),
                value: of(self.text()),
            },
            None => Coercion::never(),
        }
    }

    /// Text that is a bare number, as a duration of so many seconds.
    pub(crate) fn as_seconds(&self) -> Coercion {
        let with_unit = Expr::concat([self.text(), Expr::literal("s")]);
        Coercion {
            applies: self.as_number().applies,
            value: Expr::call("duration", [with_unit]),
        }
    }

    /// Whether it may be a string.
    pub(crate) fn is_textual(&self) -> bool {
        self.ty.is_text() || matches!(self.ty, Type::IntOrString | Type::Unknown)
    }

    /// Whether it may hold a wildcard that is known only at run time.
    pub(crate) fn may_be_pattern(&self) -> bool {
        matches!(self.ty, Type::String | Type::Unknown) && self.value.constant().is_none()
    }

    /// Whether this scalar, as text, matches a pattern with `*` and `?`.
    pub(crate) fn is_like(&self, pattern: &Self) -> Expr {
        match pattern.value.as_str() {
            Some(pattern) => self.is_like_constant(pattern),
            None if pattern.may_be_pattern() => {
                let replace = |text: Expr, from: &str, to: &str| text.method("replace", [from, to].map(Expr::literal));
                let quoted = replace(
                    replace(replace(pattern.text(), r"\E", r"\E\\E\Q"), "*", r"\E.*\Q"),
                    "?",
                    r"\E.\Q",
                );
                self.text().method(
                    "matches",
                    [Expr::concat([Expr::literal(r"(?s)^\Q"), quoted, Expr::literal(r"\E$")])],
                )
            }
            None if self.ty == pattern.ty => self.value.binary("==", &pattern.value),
            None => self.text().binary("==", &pattern.text()),
        }
    }

    pub(crate) fn is_like_constant(&self, pattern: &str) -> Expr {
        let is_plain = |text: &str| !text.contains(['*', '?']);
        let may_spell_other = pattern.parse::<f64>().is_ok() || pattern.parse::<bool>().is_ok();
        match (&self.ty, pattern) {
            (_, "*") | (Type::Bool | Type::Int | Type::Number, "?*" | "*?") => Expr::literal(true),
            (_, "?*" | "*?") => self.value.equals("").not(),
            (Type::Bool, _) => {
                let [yes, no] = ["true", "false"].map(|word| Self::constant(word).is_like_constant(pattern));
                self.value.choose(&yes, &no)
            }
            (Type::Int, _) if is_plain(pattern) => match pattern.parse::<i64>() {
                Ok(number) if number.to_string() == pattern => self.value.equals(number),
                _ => Expr::literal(false),
            },
            (Type::Unknown | Type::IntOrString, _) if is_plain(pattern) && !may_spell_other => {
                self.value.equals(pattern)
            }
            _ if is_plain(pattern) => self.text().equals(pattern),
            _ => {
                let text = if self.ty == Type::Unknown {
                    self.value.clone()
                } else {
                    self.text()
                };
                let inner = pattern.trim_matches('*');
                match (pattern.starts_with('*'), pattern.ends_with('*')) {
                    _ if !is_plain(inner) => text.matches(&regex(pattern, self.ty != Type::Name)),
                    (true, true) => text.method("contains", [Expr::literal(inner)]),
                    (true, false) => text.method("endsWith", [Expr::literal(inner)]),
                    (false, _) => text.method("startsWith", [Expr::literal(inner)]),
                }
            }
        }
    }
}

pub(crate) fn regex(pattern: &str, may_have_lines: bool) -> String {
    let parts = pattern.trim_matches('*').chars().map(|letter| match letter {
        '*' => ".*".into(),
        '?' => ".".into(),
        _ if r"\.+()|[]{}^$".contains(letter) => format!("\\{letter}"),
        _ => letter.to_string(),
    });
    let flags = if may_have_lines { "(?s)" } else { "" };
    let start = if pattern.starts_with('*') { "" } else { "^" };
    let end = if pattern.ends_with('*') { "" } else { "$" };
    format!("{flags}{start}{}{end}", parts.collect::<String>())
}
