//! JMESPath's own compliance suite.

use std::path::Path;

use pintle_jmespath::{Error, Expression, SyntaxErrorKind};
use pintle_value::{Value, json};

/// The result, or the suite's name for the error.
fn run(source: &str, given: &Value) -> Result<Value, &'static str> {
    let expression = Expression::compile(source).map_err(|error| match error.kind {
        SyntaxErrorKind::UnknownFunction { .. } => "unknown-function",
        SyntaxErrorKind::Arity { .. } => "invalid-arity",
        SyntaxErrorKind::ZeroStep => "invalid-value",
        _ => "syntax",
    })?;
    match expression.search(given, &crate::environment()) {
        Ok(value) => Ok(value),
        // The specification has null where policies need an error.
        Err(Error::UnknownKey(_)) => Ok(Value::Null),
        Err(Error::Type { .. }) => Err("invalid-type"),
        Err(_) => Err("other"),
    }
}

#[test]
#[ignore = "needs a public suite: see CONTRIBUTING.md"]
fn public_suite_every_case_passes() {
    let files = Path::new(&std::env::var("PINTLE_SUITES").unwrap())
        .join("jmespath")
        .read_dir()
        .unwrap();
    let mut count = 0;
    let mut failures = Vec::new();
    for file in files {
        for group in json::parse(std::fs::read(file.unwrap().path()).unwrap())
            .unwrap()
            .items()
        {
            for case in group["cases"].items() {
                let actual = run(case["expression"].text(), &group["given"]);
                let passes = match &actual {
                    Ok(value) => case
                        .get("result")
                        .map_or(case.get("bench").is_some(), |result| result == value),
                    Err(error) => case["error"] == *error,
                };
                count += 1;
                failures.extend((!passes).then(|| format!("{case} gave {actual:?}")));
            }
        }
    }
    eprintln!("{count} cases");
    assert!(count > 800 && failures.is_empty(), "{}", failures.join("\n"));
}
