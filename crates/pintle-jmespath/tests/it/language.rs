//! What the language has beyond the specification.

use std::borrow::Cow;
use std::cell::RefCell;

use pintle_jmespath::{Environment, Expression, LoadError, Scope};
use pintle_value::{Value, json};

use crate::show;

#[test]
fn a_missing_key_is_an_error_only_on_a_plain_path() {
    let document = json!({"a": {"n": null}, "list": [{"b": 1}, {}]});
    for source in ["a.b", "a.b.c", "a.b[0]", "a && a.b", "list[1].b"] {
        assert_eq!(show(source, &document), r#"Unknown key "b" in path"#, "{source}");
    }
    for source in [
        "a.n.c",
        "a.b || a.c",
        "a.b && a",
        "a | b",
        "a.b[]",
        "a.b[?c]",
        "a.b.*",
        "not_null(a.b)",
        "keys(a.b)[]",
    ] {
        assert_eq!(show(source, &document), "null", "{source}");
    }
    assert_eq!(
        show("[list[].b, !(a.b), a.b == `null`, {k: a.b}]", &document),
        r#"[[1],true,true,{"k":null}]"#
    );
}

#[test]
fn a_call_that_fails_is_not_an_empty_list() {
    for source in [
        "parse_json(text)[]",
        "parse_json(text)[?a]",
        "parse_json(text).*",
        "keys(text)[]",
    ] {
        assert!(
            show(source, &json!({"text": "[a"})).starts_with("JMESPath function"),
            "{source}"
        );
    }
}

/// Has the name `a`, fails to load `broken`, and notes what it is asked for.
#[derive(Default)]
struct Names(RefCell<Vec<String>>);

impl Environment for Names {
    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }

    fn random_seed(&self) -> u64 {
        0
    }

    fn default_registry(&self) -> &str {
        "registry.example"
    }
}

impl Scope for Names {
    fn get(&self, name: &str) -> Result<Option<Cow<'_, Value>>, LoadError> {
        self.0.borrow_mut().push(name.into());
        if name == "broken" {
            Err("cannot load".into())
        } else {
            Ok((name == "a").then(|| Cow::Owned(json!({"b": "app"}))))
        }
    }

    fn root(&self) -> Result<Value, LoadError> {
        Ok(json!({"a": {"b": "app"}}))
    }
}

#[test]
fn only_the_names_that_are_reached_are_loaded() {
    let names = Names::default();
    let evaluate = |source| {
        Expression::compile(source)
            .unwrap()
            .evaluate(&names)
            .map_err(|error| error.to_string())
    };
    assert_eq!(
        evaluate("other || image_normalize(@.a.b) || broken"),
        Ok(json!("registry.example/app:latest"))
    );
    assert_eq!(*names.0.borrow(), ["other", "a"]);
    assert_eq!(evaluate("keys(@)"), Ok(json!(["a"])));
    assert_eq!(evaluate("broken[] || a"), Err("cannot load".into()));
}

#[test]
fn assertions_have_variables_and_arithmetic() {
    let search = |source| {
        let result = Expression::compile_assertion(source)
            .unwrap()
            .search_with(&json!({"n": [2, 7]}), &Names::default());
        result.map_or_else(|error| error.to_string(), |value| value.to_string())
    };
    assert_eq!(
        search("[missing, $a.b, -n[0] + n[1] * `2`, n[1] // n[0]]"),
        r#"[null,"app",12,3]"#
    );
    assert_eq!(
        search("let $least = n[0] in n[?@ > $least].[@, length($.n)]"),
        "[[7,2]]"
    );
    assert_eq!(search("[let $x = n in $x, $x]"), "variable not defined: $x");
}

#[test]
fn syntax_errors_point_and_advise() {
    for (source, message, place, hint) in [
        (
            "a | lenght(@)",
            "unknown function: lenght",
            "lenght",
            "did you mean `length`?",
        ),
        (
            "trim(a)",
            "incorrect number of arguments for trim: found 1",
            "trim",
            "its signature is `trim(string, string) string`",
        ),
        (
            "labels.my-app",
            "SyntaxError: unexpected character '-'",
            "-",
            "put a key with `-` or `/` in double quotes",
        ),
        (
            "a > 10",
            "SyntaxError: expected an expression, found `10`",
            "10",
            "a number is written in backticks: `10`",
        ),
        ("a[?b == 'c]", "SyntaxError: unclosed delimiter: '", "'", ""),
        ("length(a", "SyntaxError: incomplete expression, expected `)`", "", ""),
    ] {
        let error = Expression::compile(source).unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), source.get(error.span.clone())),
            (message, Some(place))
        );
        assert_eq!(error.hint().unwrap_or_default(), hint);
    }
}

#[test]
fn root_paths_leave_out_what_is_read_from_items() {
    let expression = Expression::compile("a.b.c[0].d || f.g[?h].i || sort_by(j.k[*].l, &m) || (n.[o] | p) || keys(@)");
    let paths: Vec<_> = expression
        .unwrap()
        .root_paths()
        .iter()
        .map(|path| path.keys().collect::<Vec<_>>().join("."))
        .collect();
    assert_eq!(paths, ["a.b.c", "f.g", "j.k", "n", ""]);
}

#[test]
fn rewriting_touches_only_root_paths() {
    let expression = Expression::compile(r#"[ a."spec".x, (a).spec[0], b[?a.spec], 'a.spec', a.specs ]"#).unwrap();
    let rewritten = expression.rewrite(|path| path.starts_with(&["a", "spec"]).then(|| (2, "a.t.spec".into())));
    assert_eq!(
        rewritten,
        "[ a.t.spec.x, (a.t.spec)[0], b[?a.spec], 'a.spec', a.specs ]"
    );
}

#[test]
fn the_tree_is_drawn() {
    let expected = "ASTNotExpression {\n  children: {\n    ASTField {\n      value: \"a\"\n    }\n}\n";
    assert_eq!(Expression::compile("!a").unwrap().ast().to_string(), expected);
}

#[test]
fn commas_may_be_missing_in_hashes_and_calls() {
    assert_eq!(show("{a: trim('xax' 'x',) b: `1`}", &json!({})), r#"{"a":"a","b":1}"#);
}
