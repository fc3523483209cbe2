use std::path::Path;

use pintle_jmespath::{Expression, functions, reference};
use pintle_value::json;

use crate::{environment, show};

#[test]
fn there_are_51_functions_beyond_the_standard() {
    assert_eq!(functions().filter(|function| !function.is_standard()).count(), 51);
}

#[test]
fn every_example_on_the_reference_page_holds() {
    let document = json!({"certificate": include_str!("../../../pintle-builtins/tests/it/certificate.pem")});
    let page = reference();
    let (variables, assertions) = page.split_once("## Only in assertion trees").unwrap();
    let compilers = [Expression::compile, Expression::compile_assertion];
    for (text, compile) in [variables, assertions].into_iter().zip(compilers) {
        let examples: Vec<_> = text
            .lines()
            .filter_map(|row| row.split_once("| `` ")?.1.split_once(" `` | `"))
            .collect();
        assert!(!examples.is_empty());
        for (source, result) in examples {
            let actual = compile(source).unwrap().search(&document, &environment()).unwrap();
            assert_eq!(actual, json::parse(result.trim_end_matches("` |")).unwrap(), "{source}");
        }
    }
}

#[test]
fn the_reference_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/jmespath.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&path, reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == reference(),
        "stale: run this test with INSTA_UPDATE=always"
    );
}

#[test]
fn edge_cases() {
    for (source, expected) in [
        ("add('5', `1`)", "JMESPath function 'add': Types mismatch"),
        ("add('5m', '1h')", "JMESPath function 'add': Types mismatch"),
        ("add(missing, `1`)", "JMESPath function 'add': invalid operands"),
        (
            "add('1e2000', '1')",
            "JMESPath function 'add': the quantity has too many digits (the limit is 38, with an exponent up to 1000)",
        ),
        ("divide('1Gi', '0')", "JMESPath function 'divide': Zero divisor passed"),
        ("divide('1h', `8`)", r#""7m30s""#),
        (
            "modulo(`1.5`, `1`)",
            "JMESPath function 'modulo': Non-integer argument(s) passed for modulo",
        ),
        (
            "multiply(`1e308`, `10`)",
            "JMESPath function 'multiply': the result is out of range",
        ),
        ("sum(['1h', '30s'])", r#""1h0m30s""#),
        ("split('añb', '')", r#"["a","ñ","b"]"#),
        ("[sum(`[]`), avg(`[]`)]", "[0,null]"),
        (
            "sum(`[null]`)",
            "JMESPath function 'sum': invalid type for argument #1: expected array[number]|array[string], found array",
        ),
        (
            "[sort_by(['a'], &size), max_by(['a'], &size), min_by(['a'], &size)]",
            r#"[["a"],"a","a"]"#,
        ),
        ("split('', ',')", r#"[""]"#),
        ("replace('aaa', 'a', 'b', `-1`)", r#""bbb""#),
        ("truncate('abc', `-1`)", r#""""#),
        (
            "[path_canonicalize('a/../../b'), path_canonicalize('a/..'), path_canonicalize('')]",
            r#"["../b",".",""]"#,
        ),
        ("lookup(['a'], `-1`)", "null"),
        ("items(['a'], 'k', 'v')", r#"[{"k":0,"v":"a"}]"#),
        ("to_string(['<&>'])", r#""[\"\\u003c\\u0026\\u003e\"]""#),
        ("base64_decode('YW\nI=')", r#""ab""#),
        ("time_parse('1', '86400')", r#""1970-01-02T00:00:00Z""#),
        (
            "[is_external_url('tcp://[::ffff:10.0.0.1]:1'), is_external_url('x://192.0.2.1')]",
            "[false,true]",
        ),
        (
            "regex_match('(', '')",
            "JMESPath function 'regex_match': error parsing regexp: unclosed group: `(`",
        ),
        (
            "to_upper(missing)",
            "JMESPath function 'to_upper': invalid type for argument #1: expected string, found null",
        ),
    ] {
        assert_eq!(show(source, &json!({})), expected, "{source}");
    }
}
