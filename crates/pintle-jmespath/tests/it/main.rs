#![expect(clippy::unwrap_used, reason = "tests")]

mod compliance;
mod functions;
mod language;
mod limits;

use pintle_jmespath::{Expression, FixedEnvironment};
use pintle_value::Value;

fn environment() -> FixedEnvironment {
    FixedEnvironment {
        now: "2030-05-01T12:00:00Z".parse().unwrap(),
        seed: 1,
    }
}

/// The result as JSON, or the error's message.
fn show(source: &str, document: &Value) -> String {
    match Expression::compile(source).map(|expression| expression.search(document, &environment())) {
        Ok(Ok(value)) => value.to_string(),
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    }
}
