//! Seeded random values for the property tests.

use pintle_value::Value;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Keys and scalars come from small sets, so that two values often have much in common.
pub(crate) fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![0..3i64, any::<i64>()].prop_map(Value::from),
        any::<i16>().prop_map(|eighths| Value::from(f64::from(eighths) / 8.0)),
        prop_oneof!["[ab]", ".{0,30}"].prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec(("[a0/~-]{0,2}", inner), 0..5).prop_map(Value::object),
        ]
    })
}
