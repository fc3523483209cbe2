//! A JMESPath value as CEL: an expression, its type, and the conditions under which it is null or missing.
//!
//! JMESPath has three ways for a value to be absent, and CEL has only errors. A value may be null. A key may be
//! missing, which is an error unless something such as `||` forgives it. And a function may be given null, which only a
//! projection forgives. A term tracks each as a condition, so that its user writes only the guards that it needs.

pub(crate) mod text;

use pintle_schema::Type;
use pintle_value::{Str, Value};

use crate::cel::{Access, Call, Expr, Op, Var};
use crate::findings::{Result, unsupported};

#[derive(Clone, Debug)]
pub(crate) struct Term {
    /// Gives an error where there is no value.
    pub(crate) value: Expr,
    pub(crate) ty: Type,
    /// There is a value if this holds, and the fields that `value` selects last are present.
    guard: Expr,
    /// Like `guard`, but also true where a function is given null, so that the error of that call is kept.
    lenient: Expr,
    /// True unless the value is null.
    defined: Expr,
}

impl Term {
    pub(crate) fn new(value: Expr, ty: Type) -> Self {
        Self::nullable(value, ty, Expr::literal(true))
    }

    /// A value that is null unless the guard holds.
    pub(crate) fn nullable(value: Expr, ty: Type, guard: Expr) -> Self {
        Self {
            value,
            ty,
            lenient: guard.clone(),
            defined: guard.clone(),
            guard,
        }
    }

    /// A key that is missing where this term is null. Its value must give an error there.
    pub(crate) fn missing_if_null(self) -> Self {
        Self {
            defined: Expr::literal(true),
            ..self
        }
    }

    /// A key that is missing unless the guard holds, with a value that would give no error there by itself.
    pub(crate) fn guarded(value: Expr, ty: Type, guard: &Expr) -> Self {
        let holder = guard.choose(&Expr::list([value]), &Expr::list([]));
        Self::new(holder.select(Expr::literal(0), Access::Unchecked), ty)
    }

    /// What a function gives that refuses null.
    pub(crate) fn call(value: Expr, ty: Type, arguments: &[&Self]) -> Result<Self> {
        if arguments.iter().any(|argument| argument.value == Expr::null()) {
            return unsupported("a function is always given null here");
        }
        Ok(Self {
            guard: Expr::and(arguments.iter().map(|argument| argument.present())),
            ..Self::new(value, ty)
        })
    }

    pub(crate) fn constant(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self::nullable(
            Expr::literal(&value),
            Type::of_value(&value),
            Expr::literal(!value.is_null()),
        )
    }

    pub(crate) fn boolean(value: Expr) -> Self {
        Self::new(value, Type::Bool)
    }

    /// A key that is never there.
    pub(crate) fn missing() -> Self {
        Self::constant(Value::Null)
    }

    pub(crate) fn present(&self) -> Expr {
        Expr::and([self.guard.clone(), presence(&self.value)])
    }

    /// The value, for use where [`Term::present`] holds.
    pub(crate) fn assume_present(&self) -> Self {
        Self::new(self.value.with_access(Access::Present), self.ty.clone())
    }

    /// The same place in an object that lacks it.
    pub(crate) fn absent(&self) -> Self {
        Self::nullable(self.value.clone(), self.ty.clone(), Expr::literal(false))
    }

    pub(crate) fn field(&self, name: &str) -> Self {
        let field = match self.ty.field(name) {
            // The cluster may be newer than our schema, and have fields that it lacks.
            None if self.ty.is_object() => Type::Resource.field(name),
            known => known,
        };
        let Some(field) = field else {
            return Self::missing();
        };
        // Even a required field can give an error if its parent may be null.
        let is_covered = self.guard.is(true) || self.value.can_fail();
        let access = if field.is_required && is_covered {
            Access::Present
        } else {
            Access::Unchecked
        };
        let term = self.select(Expr::literal(name), access, field.ty);
        if !field.is_nullable {
            return term;
        }
        let is_set = Expr::and([term.present(), term.assume_present().value.binary("!=", &Expr::null())]);
        Self::nullable(term.value, term.ty, is_set)
    }

    /// A member whose key is computed.
    pub(crate) fn member(&self, key: Expr) -> Self {
        self.select(key, Access::Unchecked, self.ty.item())
    }

    fn select(&self, key: Expr, access: Access, ty: Type) -> Self {
        match (self.value.constant(), key.as_str()) {
            (Some(Value::Null), _) => Self::missing(),
            (Some(constant), Some(key)) => Self::constant(&constant[key]),
            _ => Self {
                value: self.value.select(key, access),
                ty,
                ..self.clone()
            },
        }
    }

    /// An item of a list, which is null past its end.
    pub(crate) fn item(&self, index: Expr) -> Self {
        let is_within = self.assume_present().value.len().binary(">", &index);
        let defined = Expr::and([self.defined.clone(), Expr::or([self.present().not(), is_within])]);
        Self {
            defined,
            ..self.member(index)
        }
    }

    /// Reads a missing key as null.
    pub(crate) fn missing_as_null(&self) -> Self {
        let mut term = self.clone();
        if self.lenient != self.guard {
            term.value = with_strict_base(&self.value);
            term.guard = self.lenient.clone();
        }
        term.defined = term.present();
        term
    }

    /// Also reads a call on null as null.
    pub(crate) fn failed_call_as_null(&self) -> Self {
        Self {
            lenient: self.guard.clone(),
            defined: self.present(),
            ..self.clone()
        }
    }

    /// The left side of a projection. A call on null counts as null there, unless the null came from a look-up.
    pub(crate) fn as_projected(&self) -> Self {
        if self.value.has_look_up() {
            self.missing_as_null()
        } else {
            self.failed_call_as_null()
        }
    }

    /// Makes a missing key the error that it is at the top of an expression.
    pub(crate) fn strict(&self) -> Self {
        if self.defined == self.present() {
            return self.clone();
        }
        Self::nullable(
            self.value.with_access(Access::Strict),
            self.ty.clone(),
            self.defined.clone(),
        )
    }

    /// The value, or an error if there is none.
    pub(crate) fn required(&self) -> Result<Self> {
        if self.value == Expr::null() {
            return unsupported("a value that is always null is an error here");
        }
        Ok(Self::new(self.value.with_access(Access::Strict), self.ty.clone()))
    }

    /// Puts `base` in the place of `stand_in`, the variable for which this term was compiled.
    pub(crate) fn rebased(&self, stand_in: &Var, base: &Self) -> Self {
        let known = |condition: &Expr| condition.substitute(stand_in, &base.assume_present().value);
        let missing_as_null = base.missing_as_null();
        Self {
            value: self.value.substitute(stand_in, &base.value),
            ty: self.ty.clone(),
            guard: Expr::and([base.present(), known(&self.guard)]),
            lenient: Expr::and([missing_as_null.present(), known(&self.lenient)]),
            defined: Expr::and([
                base.defined.clone(),
                Expr::or([base.present().not(), known(&self.defined)]),
            ]),
        }
    }

    /// As one of the policy's `variables`, if it is never absent.
    pub(crate) fn named(&self, name: impl Into<Str>) -> Self {
        if self.present().is(true) {
            Self::new(self.value.named(name), self.ty.clone())
        } else {
            self.clone()
        }
    }

    pub(crate) fn or_value(&self, default: &Expr) -> Expr {
        let sure = self.assume_present().value;
        match optional(&self.value) {
            Some(optional) if self.present() != self.guard => {
                // The type checker wants null to be of the optional's type.
                let is_typed = *default == Expr::null() && !self.value.is_dyn();
                let default = &if is_typed { default.as_dyn() } else { default.clone() };
                self.guard
                    .choose(&optional.method("orValue", [default.clone()]), default)
            }
            _ if default.constant().is_some_and(Value::is_null) && !self.guard.is(true) => {
                self.guard.choose(&sure.as_dyn(), default)
            }
            _ => self.guard.choose(&sure, default),
        }
    }

    /// The type of this or an empty value. An empty string is no quantity.
    pub(crate) fn type_or_empty(&self) -> Type {
        if self.ty == Type::Quantity {
            Type::Name
        } else {
            self.ty.clone()
        }
    }

    /// A list's items, of which there are none if it is absent.
    pub(crate) fn items(&self) -> Expr {
        self.or_value(&Expr::list([]))
    }

    /// Applies `test` to the value, and gives `absent` if there is none. If the test gives `absent` for some constant
    /// too, the result uses `orValue` with that constant and needs no guard.
    pub(crate) fn test(&self, absent: &Expr, test: &dyn Fn(&Self) -> Result<Expr>) -> Result<Expr> {
        let present = self.present();
        if present.is(false) {
            return Ok(absent.clone());
        }
        let guarded = test(&self.assume_present())?;
        if guarded.constant().is_none() && self.guard.is(true) && !present.is(true) && absent.constant().is_some() {
            for default in defaults(&self.ty).into_iter().map(Expr::literal) {
                if test(&Self::new(default.clone(), self.ty.clone())).is_ok_and(|result| result == *absent) {
                    let unguarded = test(&Self::new(self.or_value(&default), self.type_or_empty()))?;
                    // A test that reads the value many times is shorter with a guard.
                    if unguarded.size() <= guarded.size() + present.size() + 2 {
                        return Ok(unguarded);
                    }
                }
            }
        }
        Ok(present.choose(&guarded, absent))
    }

    /// Whether JMESPath takes it for true.
    pub(crate) fn is_true(&self) -> Result<Expr> {
        self.test(&Expr::literal(false), &|term| {
            let value = &term.value;
            Ok(match &term.ty {
                Type::Bool => value.clone(),
                Type::Int | Type::Number => Expr::literal(true),
                Type::String | Type::Name | Type::Quantity => value.equals("").not(),
                Type::IntOrString => value.as_dyn_unless_constant().equals("").not(),
                Type::Unknown => {
                    let falsy = pintle_value::json!([false, "", [], {}]);
                    value.as_dyn_unless_constant().is_in(&Expr::literal(falsy)).not()
                }
                ty if !ty.required_fields().is_empty() => Expr::literal(true),
                _ => value.len().binary(">", &Expr::literal(0)),
            })
        })
    }
}

/// Constants of a type, the emptiest first.
pub(crate) fn defaults(ty: &Type) -> Vec<Value> {
    let list = Value::array::<Value>([]);
    let map = Value::Object(Default::default());
    match ty {
        Type::Bool => vec![false.into(), true.into()],
        Type::Int => vec![0.into(), 1.into()],
        Type::Number => Vec::new(),
        Type::String | Type::Name | Type::Quantity | Type::IntOrString => vec!["".into()],
        Type::List(_) => vec![list],
        Type::Map(_) | Type::Struct(_) | Type::Resource => vec![map],
        Type::Unknown => vec!["".into(), list, false.into()],
    }
}

/// The chain of selections as an optional, if a field in it may be missing.
fn optional(value: &Expr) -> Option<Expr> {
    let (Op::Select(access), [operand, key]) = value.parts() else {
        return None;
    };
    let key = key.with_access(Access::Present);
    match (optional(operand), access) {
        (Some(operand), Access::Unchecked) => Some(operand.select(key, Access::Optional)),
        (Some(operand), _) => Some(operand.select(key, *access)),
        (None, Access::Unchecked) => Some(operand.with_access(Access::Present).select(key, Access::Optional)),
        (None, _) => None,
    }
}

/// Whether the fields in a chain of selections are there.
fn presence(value: &Expr) -> Expr {
    let (Op::Select(access), [operand, key]) = value.parts() else {
        return Expr::literal(true);
    };
    if *access != Access::Unchecked {
        return presence(operand);
    }
    let [operand_if_there, key] = [operand, key].map(|part| part.with_access(Access::Present));
    match optional(operand) {
        Some(operand) => operand.select(key, Access::Optional).method("hasValue", []),
        None if is_index(&key) => operand_if_there.len().binary(">", &key),
        None => operand_if_there.has(key),
    }
}

/// A computed index is wrapped in `int()`.
fn is_index(key: &Expr) -> bool {
    matches!(
        key.parts().0,
        Op::Literal(Value::Int(_)) | Op::Call(Call { name: "int", .. })
    )
}

/// Makes whatever a chain of selections starts from strict.
fn with_strict_base(value: &Expr) -> Expr {
    match value.parts() {
        (Op::Select(access), [operand, key]) => with_strict_base(operand).select(key.clone(), *access),
        _ => value.with_access(Access::Strict),
    }
}
