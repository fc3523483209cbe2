//! No input panics, hangs or overflows the stack.

use pintle_jmespath::{Expression, functions};
use pintle_value::json;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{environment, show};

#[test]
fn deep_expressions_are_refused() {
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("!", ""),
        ("abs(", ")"),
        ("", ".a"),
        ("", "[*]"),
        ("", "[]"),
        ("", "[:]"),
        ("", "[*].a"),
        ("a[?", "]"),
        ("a.{a:", "}"),
    ] {
        let nested = |depth| {
            show(
                &format!("{}a{}", open.repeat(depth), close.repeat(depth)),
                &json!({"a": 1}),
            )
        };
        assert!(nested(100_000).contains("nested more than"), "{open}{close}");
        let deepest = (1..)
            .take_while(|depth| !nested(*depth).contains("nested more than"))
            .count();
        assert!(deepest >= 60, "{open}{close}");
    }
}

#[test]
fn growth_is_cut_short() {
    let document = json!("x".repeat(100_000));
    let deep = format!(" | {}@{}", "[".repeat(60), "]".repeat(60));
    for (source, limit) in [
        (format!("@{}", " | [@, @]".repeat(60)), "50 million steps"),
        (format!("@{}", deep.repeat(5)), "256 levels of nesting in a result"),
        ("replace_all(@, '', @)".into(), "128 MiB of results"),
        ("regex_replace_all('x', @, @)".into(), "128 MiB of results"),
        (
            format!("to_string(replace_all(@, 'x', '<'){})", " | [@, @]".repeat(8)),
            "128 MiB of results",
        ),
        ("regex_match('x([xy]{1000}){50}z', @)".into(), "50 million steps"),
        (
            "split(@, '')[?regex_match(join('', ['(y{1000}){100}', @]), 'x')]".into(),
            "50 million steps",
        ),
        ("join(@, split(@, ''))".into(), "128 MiB of results"),
    ] {
        assert_eq!(
            show(&source, &document),
            format!("the expression exceeds its limit of {limit}")
        );
    }
}

const TOKENS: &str = "a b . . * @ [ ] [] [? { } ( ) , : | || && & ! == < 0 -1 99999999999999999999 'é' `[1]` \"a\" \
    $ $a let in = + - // length( sort_by( ' \" ` \\ é";
const ARGUMENTS: &str = "a b &a &@ `null` `0` `-1` `0.5` `1e308` `-9223372036854775808` '' 'é' '(' '.*' '8Ei' '1e999' \
    '-1n' '2562047h' '-1ns' '9999-12-31T23:59:59-23:59' '0000-01-01T00:00:00Z' '_2é.000Z07' '1.x' 'x://' ['8Ei','1e999']";

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_source_panics(tokens in prop::collection::vec(select(TOKENS.split(' ').collect::<Vec<_>>()), 0..8)) {
        let source = tokens.concat();
        for compiled in [Expression::compile(&source), Expression::compile_assertion(&source)] {
            match compiled {
                Ok(expression) => {
                    let _ = expression.search(&json!({"a": [{"a": 1}, [2], "é"], "b": {"a": null}}), &environment());
                    let rewritten = expression.rewrite(|path| Some((path.segments.len(), "z".into())));
                    prop_assert!(Expression::compile_assertion(&rewritten).is_ok(), "{rewritten}");
                }
                Err(error) => prop_assert!(source.get(error.span).is_some()),
            }
        }
    }

    #[test]
    fn no_call_panics(
        name in select(functions().map(|function| function.name).collect::<Vec<_>>()),
        arguments in prop::collection::vec(select(ARGUMENTS.split(' ').collect::<Vec<_>>()), 4),
    ) {
        let calls = (0..=4).map(|count| format!("{name}({})", arguments[..count].join(",")));
        let compiled: Vec<_> = calls.filter_map(|call| Expression::compile(&call).ok()).collect();
        prop_assert!(!compiled.is_empty());
        for expression in compiled {
            let _ = expression.search(&json!({"a": [1, 2.5], "b": {"a": "x"}}), &environment());
        }
    }
}
