//! Preconditions and `deny` conditions. Fields hold them as plain values, since a bare list is allowed in most places.

use pintle_value::Str;

objects! {
    pub struct Conditions {
        /// One of these must hold.
        any: Vec<Condition>,
        /// Each of these must hold.
        all: Vec<Condition>,
    }

    pub struct Condition {
        key: Option<Value>,
        #[schemars(extend("enum" = [
            "Equals", "NotEquals", "In", "AnyIn", "AllIn", "NotIn", "AnyNotIn", "AllNotIn",
            "GreaterThanOrEquals", "GreaterThan", "LessThanOrEquals", "LessThan",
            "DurationGreaterThanOrEquals", "DurationGreaterThan", "DurationLessThanOrEquals", "DurationLessThan"
        ]))]
        operator: Str,
        value: Option<Value>,
        /// Shown when this condition decides the outcome.
        message: Str,
    }
}
