//! Input past a limit is refused by name, and input just within one fits the stack of a test's thread.

use pintle_cel::{Activation, Arena, Error, Offline, limits};
use pintle_value::Value;

use crate::eval;

/// What goes before and after `object` to nest it once more.
const NESTINGS: [(&str, &str); 12] = [
    ("(", ")"),
    ("[", "]"),
    ("{'a': ", "}"),
    ("Object{a: ", "}"),
    ("dyn(", ")"),
    ("!", ""),
    ("", ".?a"),
    ("", " + object"),
    ("object[", "]"),
    ("true ? object : ", ""),
    ("object.map(x, ", ")"),
    ("cel.bind(x, 1, ", ")"),
];

fn nested((open, close): (&str, &str), times: usize, core: &str) -> String {
    format!("{}{core}{}", open.repeat(times), close.repeat(times))
}

#[test]
fn depth() {
    for nesting in NESTINGS {
        let within = eval(&nested(nesting, limits::DEPTH - 2, "object"))
            .err()
            .unwrap_or_default();
        assert!(!within.starts_with("ERROR"), "{nesting:?}: {within}");
        for times in [limits::DEPTH, 5_000] {
            let error = eval(&nested(nesting, times, "object")).unwrap_err();
            assert!(
                error.contains("expression recursion limit exceeded: 250"),
                "{nesting:?}"
            );
        }
    }
}

#[test]
fn a_long_run_of_one_logical_operator_is_not_deep() {
    assert_eq!(eval(&nested(("has(object.a) || ", ""), 5_000, "true")), Ok(true.into()));
}

#[test]
fn length() {
    let literal = |length| format!("'{}'.size()", "é".repeat(length));
    assert_eq!(
        eval(&literal(limits::SOURCE_LENGTH - 9)),
        Ok((limits::SOURCE_LENGTH - 9).into())
    );
    assert!(
        eval(&literal(limits::SOURCE_LENGTH - 8))
            .unwrap_err()
            .contains("size: 100001, limit 100000")
    );
}

#[test]
fn depth_through_variables() {
    for step in [
        "variables.v",
        "[1].map(x, variables.v)[0]",
        "[1].all(x, variables.v)",
        "dyn(variables.v)",
    ] {
        let (mut env, object) = crate::env(crate::libraries());
        let mut deepest = env.compile("object").unwrap();
        let error = loop {
            env.define("variables", "v", &deepest);
            match env.compile(step) {
                Ok(program) => deepest = program,
                Err(error) => break error,
            }
        };
        assert_eq!(
            error.message,
            "the expression and its variables nest deeper than the limit of 500"
        );
        let arena = Arena::new();
        let mut activation = Activation::new(&arena, &Offline);
        activation.bind(object, &Value::Bool(true));
        assert_eq!(activation.eval_bool(&deepest), Ok(true));
    }
}

#[test]
fn depth_of_values() {
    let wrap = format!("cel.bind(x, {}, ", nested(("[", "]"), 100, "x"));
    for usage in ["x", "x == x", "'%s'.format([x])", "x.flatten(1000)", "json.marshal(x)"] {
        let source = format!("cel.bind(x, 1, {})", nested((&wrap, ")"), 20, usage));
        assert_eq!(eval(&source), Err(Error::DepthLimit.to_string()), "{usage}");
    }
}

#[test]
fn cost() {
    let doubled = |first: &str, step: &str, usage: &str| {
        format!(
            "cel.bind(x, {first}, {})",
            nested((&format!("cel.bind(x, {step}, "), ")"), 60, usage)
        )
    };
    let spent = "lists.range(9223372036854775807).size() > 0";
    for source in [
        format!("{spent} || true"),
        format!("[1, 2].exists(i, i == 2 || {spent})"),
        "cel.bind(l, lists.range(1000), l.all(a, l.all(b, l.all(c, a + b + c + a + b + c + a + b + c >= 0))))"
            .to_owned(),
        "lists.range(100000).distinct()".to_owned(),
        "lists.range(100000).all(i, 'a'.matches('a|' + string(i)))".to_owned(),
        "lists.range(30000).map(i, string(i)).join().matches('1([0-9]{1000}){50}a')".to_owned(),
        "lists.range(100000).all(i, http.Get('a') == 1)".to_owned(),
        doubled("'ab'", "x + x", "x"),
        doubled("'aa'", "x.replace('a', x)", "x"),
        doubled("[1]", "x + x", "x"),
        "lists.range(500000).map(i, object)".to_owned(),
        doubled("dyn(1)", "[x, x]", "x"),
        doubled("dyn(1)", "{'a': x, 'b': x}", "'%s'.format([x])"),
    ] {
        assert_eq!(eval(&source), Err(Error::CostLimit.to_string()), "{source}");
    }
    assert_eq!(
        eval("lists.range(100000).map(i, i * 2).filter(i, i % 4 == 0).size()"),
        Ok(50_000.into())
    );
}
