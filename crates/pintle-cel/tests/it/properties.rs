//! Laws that hold for any expression.

use pintle_cel::{Libraries, Offline, syntax};
use proptest::prelude::*;
use proptest::sample::select;

const VALUES: &[&str] = &[
    "0",
    "1",
    "-1",
    "2",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615u",
    "0u",
    "0.5",
    "1e308",
    "(0.0 / 0.0)",
    "''",
    "'a'",
    "'é😀'",
    "'%'",
    "'%.3e%s'",
    "'(a)|'",
    r"'\\9'",
    "'-'",
    "'1Ei'",
    "'::1/0'",
    "'//[%'",
    "'-128:255'",
    r"b'\xff'",
    "true",
    "null",
    "[]",
    "[1, 2]",
    "['é', '']",
    "[[], [0.5]]",
    "{}",
    "{'a': 1}",
    "object",
    "object.spec.containers",
    "optional.none()",
    "optional.of('')",
    "duration(-9223372036854775808)",
    "timestamp(253402300799)",
    "timestamp(-62135596800)",
    "quantity('9e999')",
    "ip('::')",
    "cidr('0.0.0.0/0')",
    "url('/é?%')",
    "semver('1.0.0-a')",
    "image('a')",
    "format.dns1123LabelPrefix()",
    "format.qualifiedName()",
    "authorizer",
    "int",
];

/// The name of every function in the reference.
fn functions() -> Vec<String> {
    let reference = pintle_cel::reference();
    let calls = reference
        .lines()
        .filter(|line| line.contains(") -> ") && !line.starts_with(['_', '-', '@']));
    let names = calls.map(|line| {
        line.split_once(">.")
            .map_or(line.to_owned(), |(_, method)| format!(".{method}"))
    });
    names
        .map(|name| name.split(['(', '|']).next().unwrap().to_owned())
        .collect()
}

fn call(name: &str, first: &str, rest: &[String]) -> String {
    match name.starts_with('.') {
        true => format!("({first}){name}({})", rest.join(", ")),
        false => format!("{name}({})", [&[first.to_owned()], rest].concat().join(", ")),
    }
}

fn expression() -> impl Strategy<Value = String> {
    let functions = select(functions());
    select(VALUES)
        .prop_map(str::to_owned)
        .prop_recursive(3, 12, 3, move |inner| {
            let operator = select(&["+", "-", "*", "/", "%", "<", "==", "in", "&&", "||"][..]);
            let shape = select(
                &[
                    "$[#]",
                    "$[?#]",
                    "[$, ?#]",
                    "{$: #}",
                    "$.map(x, [x, #])",
                    "$.sortBy(x, #)",
                    "$.?a.orValue(#)",
                    "-$",
                ][..],
            );
            prop_oneof![
                (
                    functions.clone(),
                    inner.clone(),
                    prop::collection::vec(inner.clone(), 0..3)
                )
                    .prop_map(|(name, first, rest)| call(&name, &first, &rest)),
                (inner.clone(), operator, inner.clone()).prop_map(|(a, operator, b)| format!("({a} {operator} {b})")),
                (shape, inner.clone(), inner).prop_map(|(shape, a, b)| {
                    shape
                        .chars()
                        .map(|c| match c {
                            '$' => format!("({a})"),
                            '#' => b.clone(),
                            _ => c.to_string(),
                        })
                        .collect()
                }),
            ]
        })
}

fn unchecked(source: &str) -> Result<String, String> {
    crate::run(crate::libraries() | Libraries::UNCHECKED, &Offline, source).map(|value| value.to_string())
}

/// Tries each function on every value and every pair of values, in one expression so as to compile little.
#[test]
fn no_arguments_make_a_function_panic() {
    let mut functions = functions();
    functions.dedup();
    for name in functions.iter().filter(|name| *name != "lists.range") {
        let calls = [&[][..], &["b"], &["b", "b"]]
            .map(|rest| call(name, "a", &rest.iter().map(|&arg| arg.into()).collect::<Vec<_>>()));
        let body = calls.map(|call| format!("type({call}) == null")).join(" || ");
        let result = unchecked(&format!(
            "cel.bind(all, [{}], all.all(a, all.all(b, {body} || true)))",
            VALUES.join(", ")
        ));
        assert_eq!(result, Ok("true".to_owned()), "{name}");
    }
}

proptest! {
    #[test]
    fn no_text_panics(source in r#"([ -~é]|[()\[\]{}'"\\.,?]|object|0x|1e|'''){0,24}"#) {
        if let Err(error) = crate::env(crate::libraries()).0.compile(&source) {
            prop_assert!(source.get(error.span.start..error.span.end).is_some());
        }
        let _ = unchecked(&source);
    }

    /// Checking picks overloads early, and must not change what they give.
    #[test]
    fn checking_does_not_change_a_result(source in expression()) {
        let checked = crate::run(crate::libraries() | Libraries::MIXED_LITERALS, &Offline, &source);
        let unchecked = unchecked(&source);
        if let Ok(value) = checked {
            prop_assert_eq!(Ok(value.to_string()), unchecked);
        }
    }

    /// A literal that is passed through a variable is not folded.
    #[test]
    fn folding_does_not_change_a_result(source in expression()) {
        let hide = &mut |expr: &syntax::Expr| {
            matches!(expr.kind, syntax::Kind::Literal(_)).then(|| format!("cel.bind(v, {}, v)", expr.span.text(&source)))
        };
        let unfolded = syntax::rewrite(&source, &syntax::parse(&source).unwrap(), hide);
        prop_assert_eq!(unchecked(&source).ok(), unchecked(&unfolded).ok());
    }
}
