//! Kubernetes' quantities.

use pintle_value::quantity::Quantity;

use crate::val::Opaque;
use crate::val::Val::{self, Bool, Double, Int, Own, Str};
use crate::{Activation, Error, Libraries};

library! {
    /// Amounts such as `500m` and `1.5Gi`. `==` compares the amounts, however they are written.
    QUANTITIES("Quantities", needs Libraries::KUBERNETES) |cx|;

    /// The quantity that the string spells.
    #[example = "quantity('1Ki') == quantity('1024')"]
    "quantity(string) -> kubernetes.Quantity" {
        [Str(text)] => cx.own(Opaque::Quantity(text.parse().map_err(Error::invalid)?)),
    }

    /// Whether the string spells a quantity.
    #[example = "isQuantity('200m') && !isQuantity('200MB')"]
    "isQuantity(string) -> bool" {
        [Str(text)] => Bool(text.parse::<Quantity>().is_ok()),
    }

    /// -1, 0 or 1.
    #[example = "quantity('-1m').sign() == -1"]
    "<kubernetes.Quantity>.sign() -> int", "sign(kubernetes.Quantity) -> int" {
        [Own(Opaque::Quantity(amount))] => Int(amount.signum()),
    }

    /// Whether the amount is a whole number that fits an `int`.
    #[example = "quantity('2k').isInteger() && !quantity('500m').isInteger()"]
    "<kubernetes.Quantity>.isInteger() -> bool" {
        [Own(Opaque::Quantity(amount))] => Bool(amount.to_i64().is_some()),
    }

    /// The amount as an `int`. It is an error if it is not one.
    #[example = "quantity('1Mi').asInteger() == 1048576"]
    "<kubernetes.Quantity>.asInteger() -> int" {
        [Own(Opaque::Quantity(amount))] => Int(amount.to_i64().ok_or_else(|| Error::invalid("cannot convert value to integer"))?),
    }

    /// The amount as the nearest double.
    #[example = "quantity('500m').asApproximateFloat() == 0.5"]
    "<kubernetes.Quantity>.asApproximateFloat() -> double" {
        [Own(Opaque::Quantity(amount))] => Double(amount.to_f64()),
    }

    /// The sum.
    #[example = "quantity('500m').add(1) == quantity('1.5')"]
    "<kubernetes.Quantity>.add(kubernetes.Quantity|int) -> kubernetes.Quantity" {
        [Own(Opaque::Quantity(amount)), other] => combine(cx, *amount, other, Quantity::checked_add)?,
    }

    /// The difference.
    #[example = "quantity('1Gi').sub(quantity('512Mi')) == quantity('512Mi')"]
    "<kubernetes.Quantity>.sub(kubernetes.Quantity|int) -> kubernetes.Quantity" {
        [Own(Opaque::Quantity(amount)), other] => combine(cx, *amount, other, Quantity::checked_sub)?,
    }

    /// -1, 0 or 1, as the amount is less than, equal to or greater than the other.
    #[example = "quantity('1G').compareTo(quantity('1Gi')) == -1"]
    "<kubernetes.Quantity>.compareTo(kubernetes.Quantity) -> int" {
        [Own(Opaque::Quantity(a)), Own(Opaque::Quantity(b))] => Int(a.cmp(b) as i64),
    }

    /// Whether the amount is less than the other.
    #[example = "quantity('100m').isLessThan(quantity('1'))"]
    "<kubernetes.Quantity>.isLessThan(kubernetes.Quantity) -> bool" {
        [Own(Opaque::Quantity(a)), Own(Opaque::Quantity(b))] => Bool(a < b),
    }

    /// Whether the amount is greater than the other.
    #[example = "quantity('1Gi').isGreaterThan(quantity('1G'))"]
    "<kubernetes.Quantity>.isGreaterThan(kubernetes.Quantity) -> bool" {
        [Own(Opaque::Quantity(a)), Own(Opaque::Quantity(b))] => Bool(a > b),
    }
}

fn combine<'a>(
    cx: &Activation<'a>,
    amount: Quantity,
    other: Val<'a>,
    operation: fn(Quantity, Quantity) -> Option<Quantity>,
) -> Result<Val<'a>, Error> {
    let other = match other {
        Own(Opaque::Quantity(other)) => *other,
        Int(other) => other.into(),
        _ => return Err(Error::NoSuchOverload),
    };
    Ok(cx.own(Opaque::Quantity(
        operation(amount, other).ok_or(Error::Overflow("quantity"))?,
    )))
}
