//! Arithmetic on numbers, quantities and durations.

use pintle_value::Value;
use pintle_value::duration::Duration;
use pintle_value::quantity::{self, Quantity};

use super::types::*;
use super::{Arguments, Function, number};
use crate::Error;
use crate::ast::Operator::{self, Add, Divide, FloorDivide, Modulo, Multiply, Subtract};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("add", &[ANY, ANY], ANY, |args| calculate(Add, args.value(0), args.value(1)))
        .doc("The sum of two numbers, quantities or durations. A string is a quantity if it can be: `5m` is not minutes, `5m0s` is.")
        .example("add('1Gi', '512Mi')", r#""1536Mi""#),
    Function::new("divide", &[ANY, ANY], ANY, |args| calculate(Divide, args.value(0), args.value(1)))
        .doc("The ratio of two values of one kind, or a quantity or duration divided by a number. A quantity keeps its precision, rounding down.")
        .example("divide('1Gi', '256Mi')", "4"),
    Function::new("modulo", &[ANY, ANY], ANY, |args| calculate(Modulo, args.value(0), args.value(1)))
        .doc("The remainder of two whole numbers, whole quantities or durations.")
        .example("modulo('25h', '24h')", r#""1h0m0s""#),
    Function::new("multiply", &[ANY, ANY], ANY, |args| calculate(Multiply, args.value(0), args.value(1)))
        .doc("A number, quantity or duration times a number, in either order.")
        .example("multiply(`1.5`, '200m')", r#""300m""#),
    Function::new("round", &[NUMBER, NUMBER], NUMBER, round)
        .doc("The number rounded to so many decimal places, halves away from zero.")
        .example("round(`2.625`, `2`)", "2.63"),
    Function::new("subtract", &[ANY, ANY], ANY, |args| calculate(Subtract, args.value(0), args.value(1)))
        .doc("The difference of two numbers, quantities or durations.")
        .example("subtract('1h', '90s')", r#""58m30s""#),
    Function::new("sum", &[SUMMABLE], ANY, sum)
        .doc("The sum of an array of numbers, of quantities or of durations. 0 for an empty array.")
        .example("sum(['250m', '1', '750m'])", r#""2""#),
];

const SUMMABLE: Type = NUMBERS.or(STRINGS);

#[derive(Clone, Copy)]
enum Operand {
    Number(f64),
    Quantity(Quantity),
    Duration(Duration),
}

#[derive(Debug, thiserror::Error)]
enum ArithmeticError {
    #[error("invalid operands")]
    Operand,
    #[error(transparent)]
    Quantity(quantity::Error),
    #[error("Types mismatch")]
    Mismatch,
    #[error("Zero divisor passed")]
    ZeroDivisor,
    #[error("Non-integer argument(s) passed for modulo")]
    Fraction,
    #[error("the result is out of range")]
    Range,
}

impl Operand {
    fn read(value: &Value) -> Result<Self, ArithmeticError> {
        let written = || match value.text().parse() {
            Ok(quantity) => Ok(Self::Quantity(quantity)),
            Err(error @ quantity::Error::Range) => Err(ArithmeticError::Quantity(error)),
            Err(_) => value
                .text()
                .parse()
                .map(Self::Duration)
                .map_err(|_| ArithmeticError::Operand),
        };
        value.as_f64().map(Self::Number).map_or_else(written, Ok)
    }

    fn amount(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Quantity(quantity) => quantity.to_f64(),
            Self::Duration(duration) => duration.nanos() as f64,
        }
    }

    fn apply(self, operator: Operator, other: Self) -> Result<Self, ArithmeticError> {
        let (left, right) = (self.amount(), other.amount());
        if matches!(operator, Divide | FloorDivide | Modulo) && right == 0.0 {
            return Err(ArithmeticError::ZeroDivisor);
        }
        if operator == Modulo && (left.fract() != 0.0 || right.fract() != 0.0) {
            return Err(ArithmeticError::Fraction);
        }
        let number = |number: f64| number.is_finite().then_some(Self::Number(number));
        let duration = |nanos: Option<i64>| nanos.map(Duration::from_nanos).map(Self::Duration);
        let scaled = |nanos: f64| duration((nanos.abs() < i64::MAX as f64).then_some(nanos as i64));
        let result = match (self, operator, other) {
            (Self::Number(_), Add, Self::Number(_)) => number(left + right),
            (Self::Number(_), Subtract, Self::Number(_)) => number(left - right),
            (Self::Number(_), Multiply, Self::Number(_)) => number(left * right),
            (Self::Number(_), FloorDivide, Self::Number(_)) => number((left / right).floor()),
            (Self::Number(_), Modulo, Self::Number(_)) => number(left % right),
            (Self::Number(_), Multiply, _) => return other.apply(Multiply, self),
            (_, Divide, _) if std::mem::discriminant(&self) == std::mem::discriminant(&other) => number(left / right),
            (Self::Quantity(a), Add, Self::Quantity(b)) => a.checked_add(b).map(Self::Quantity),
            (Self::Quantity(a), Subtract, Self::Quantity(b)) => a.checked_sub(b).map(Self::Quantity),
            (Self::Quantity(a), Modulo, Self::Quantity(b)) => a.checked_rem(b).map(Self::Quantity),
            (Self::Quantity(a), Multiply, Self::Number(b)) => {
                Quantity::from_f64(b).and_then(|b| a.checked_mul(b)).map(Self::Quantity)
            }
            (Self::Quantity(a), Divide, Self::Number(b)) => {
                Quantity::from_f64(b).and_then(|b| a.checked_div(b)).map(Self::Quantity)
            }
            (Self::Duration(a), Add, Self::Duration(b)) => duration(a.nanos().checked_add(b.nanos())),
            (Self::Duration(a), Subtract, Self::Duration(b)) => duration(a.nanos().checked_sub(b.nanos())),
            (Self::Duration(a), Modulo, Self::Duration(b)) => duration(a.nanos().checked_rem(b.nanos())),
            (Self::Duration(_), Multiply, Self::Number(_)) => scaled(left * right),
            (Self::Duration(_), Divide, Self::Number(_)) => scaled(left / right),
            _ => return Err(ArithmeticError::Mismatch),
        };
        result.ok_or(ArithmeticError::Range)
    }
}

impl From<Operand> for Value {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Number(amount) => number(amount),
            Operand::Quantity(quantity) => quantity.to_string().into(),
            Operand::Duration(duration) => duration.to_string().into(),
        }
    }
}

pub(crate) fn calculate(operator: Operator, left: &Value, right: &Value) -> Result<Value, Error> {
    let name = match operator {
        Add => "add",
        Subtract => "subtract",
        Multiply => "multiply",
        Divide | FloorDivide => "divide",
        Modulo => "modulo",
    };
    let result = Operand::read(left).and_then(|left| left.apply(operator, Operand::read(right)?));
    result.map(Value::from).map_err(|error| Error::Function {
        name,
        cause: error.into(),
    })
}

fn sum(args: &Arguments) -> Result<Value, Error> {
    match args.items(0) {
        [] => Ok(Value::Int(0)),
        [only] => Ok(only.clone()),
        [first, rest @ ..] => {
            let add = |sum: Operand, item| sum.apply(Add, Operand::read(item)?);
            args.check(Operand::read(first).and_then(|first| rest.iter().try_fold(first, add)))
                .map(Value::from)
        }
    }
}

fn round(args: &Arguments) -> Result<Value, Error> {
    match args.number(1) {
        places if places < 0.0 || places.fract() != 0.0 => {
            Err(args.fail("the places must be a whole number, 0 or more"))
        }
        places => Ok(number(pintle_builtins::math::round(args.number(0), places as i64))),
    }
}
