use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// As text, so that the order of keys counts too.
fn general(text: &str) -> Option<String> {
    load(text, 0).ok().map(|value| value.to_string())
}

#[test]
fn what_kubectl_and_helm_write_is_read_here() {
    let text = r#"---
# Source: shop/templates/pod.yaml
metadata:
  annotations:
    last-applied: |
      # not a comment
      {"kind":"Pod"}

    folded: a long text
      that goes on
  managedFields:
  - k:{"name":"web"}:
      .: {}
  creationTimestamp: null
spec:
  containers:
    -   args: # none is quoted
        - --port=8080
        - - 0644
          -
        command: ["sh", "-c"]

        "image": 'web:1.0' # pinned
        stdin: yes
  volumes: []
"#;
    let expected = crate::json!({
        "metadata": {
            "annotations": { "last-applied": "# not a comment\n{\"kind\":\"Pod\"}\n", "folded": "a long text that goes on" },
            "managedFields": [{ "k:{\"name\":\"web\"}": { ".": {} } }],
            "creationTimestamp": null,
        },
        "spec": {
            "containers": [{ "args": ["--port=8080", [420, null]], "command": ["sh", "-c"], "image": "web:1.0", "stdin": true }],
            "volumes": [],
        },
    });
    assert_eq!(read(text), Some(expected));
}

#[test]
fn the_limits_are_those_of_the_general_parser() {
    for last in ["a", "{}", "[[a]]", ""] {
        for depth in MAX_DEPTH - 3..MAX_DEPTH + 3 {
            let text = "- ".repeat(depth) + last;
            assert_eq!(read(&text).map(|it| it.to_string()), general(&text), "{depth} {last}");
        }
    }
    assert_eq!(read(&format!("{}: 1", "k".repeat(1100))), None);
    assert_eq!(read("a: [&x 1, *x]"), None);
}

/// Lines that are mostly well formed, with indentation that mostly fits.
fn document() -> impl Strategy<Value = String> {
    let one_of = |choices: &'static str| select(choices.split('~').collect::<Vec<_>>());
    let odd = || {
        let piece = one_of(r#"a~a~1~-~.~ ~ ~:~: ~#~ #~'~"~\~,~[~]~{~}~?~|~>~&~*~!~%~@~`~<<~---~..."#);
        prop::collection::vec(piece, 1..5).prop_map(|pieces| pieces.concat())
    };
    let key = prop_oneof![
        20 => one_of(r#"a:~b:~c:~d: ~e :~80:~on:~"f":~'g h':~i:j:~~"#).prop_map(String::from),
        1 => odd().prop_map(|key| key + ":"),
    ];
    let value = prop_oneof![
        6 => Just(String::new()),
        8 => one_of(r#"x~x y~1.0~no~-x~x#y~x # y~# y~'x'~"x" #y~''~'x''y'~"\n"~{}~[]~[x, y]~.inf"#).prop_map(String::from),
        3 => one_of(r#"|~|-~|+~>~>+~|1~|2 # y~"x~y"~'x~y'~[x,~y]~&z~&z x~*z~!!str"#).prop_map(String::from),
        2 => odd(),
    ];
    let line = (
        one_of("~~~~~ ~  ~  ~  ~    "),
        one_of("~~~~~- ~- ~-  ~- - "),
        key,
        value,
    )
        .prop_map(|(indent, dashes, key, value)| match key.as_str() {
            "" => format!("{indent}{dashes}{value}"),
            key => format!("{indent}{dashes}{key} {value}"),
        });
    (prop::collection::vec(line, 1..6), one_of("~\n~\n~\n\n~\n  ")).prop_map(|(lines, end)| lines.join("\n") + end)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_value_is_the_one_that_the_general_parser_gives(text in document()) {
        if let Some(value) = read(&text) {
            prop_assert_eq!(Some(value.to_string()), general(&text));
        }
    }
}
