use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Path, Str};

fn json(text: &str) -> String {
    Value::from(parse_all(text).unwrap()).to_string()
}

fn only(text: &str) -> Document {
    documents(text.as_bytes()).last().unwrap().unwrap()
}

/// The expected values are what `kubectl label --local -o json` prints for the same text.
#[test]
fn scalars_read_as_kubectl_reads_them() {
    let cases = [
        (
            "[yes, on, N, Off, ~, Null, oN, '~', \"no\"]",
            r#"[true,true,false,false,null,null,"oN","~","no"]"#,
        ),
        (
            "[0644, 089, 0o17, 0x1F, -0b11, +1, 1_000, -0]",
            "[420,89,15,31,-3,1,1000,0]",
        ),
        ("[1.0, 1e3, .5, 1., +.5e1, 1.10]", "[1,1000,0.5,1,5,1.1]"),
        (
            "[1:30, 1e400, 2001-01-01, _1, 0x-1, ._5, =, -inf]",
            r#"["1:30","1e400","2001-01-01","_1","0x-1","._5","=","-inf"]"#,
        ),
        (
            "[!!str 1, !!int '3', !!float 3, !foo 3, !!binary aGk=, ! 12]",
            r#"["1",3,3,"3","hi","12"]"#,
        ),
        (
            "{80: a, y: b, 1.5: c, 0x10: d}",
            r#"{"80":"a","true":"b","1.5":"c","16":"d"}"#,
        ),
        ("a: 1\nb:\na: 2", r#"{"a":2,"b":null}"#),
        (
            "- &b {a: 1, b: 2}\n- {a: 0, <<: *b}",
            r#"[{"a":1,"b":2},{"a":1,"b":2}]"#,
        ),
        ("{<<: [{a: 1}, {a: 7, c: 8}], c: 5, '<<': 1}", r#"{"a":1,"c":5,"<<":1}"#),
        ("a: |\r\n  one\r\n  two", r#"{"a":"one\ntwo\n"}"#),
        ("{\n\t\"a\": \"\\ud83d\\ude00\\/\"\n}", r#"{"a":"😀/"}"#),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text).unwrap().to_string(), expected, "{text}");
    }
}

#[test]
fn text_is_written_so_that_no_ci_runner_obeys_it() {
    let value = crate::json!({ "a": "one\n ::warning::two\n", "::b": "x ##vso[y] [z]", "c": "one\n## [two]\n" });
    let text = to_string(&value);
    assert_eq!(
        text,
        "a: \"one\\n ::warning::two\\n\"\n'::b': \"x ##vso\\u005By] \\u005Bz]\"\nc: |\n  one\n  ## [two]\n"
    );
    assert_eq!(parse(&text).unwrap(), value);
}

#[test]
fn streams_split_at_markers_and_between_json_objects() {
    let cases = [
        "a: 1\n---\nb: 2",
        "\u{feff}---\r\n# Source: none\r\n---\r\na: 1\r\n--- # next\r\nb: 2\r\n---\r\n",
        "a: 1\n...\n%YAML 1.1\n---\nb: 2\n...\n",
        "a: 1\n\u{feff}---\nnull\n--- {b: 2}\n",
        "{\"a\": 1}\n{\n  \"b\": 2\n}\n",
    ];
    for text in cases {
        assert_eq!(json(text), r#"[{"a":1},{"b":2}]"#, "{text:?}");
    }
    assert_eq!(json("a: |\n  ---\n  b\n----: 1"), r#"[{"a":"---\nb\n","----":1}]"#);
}

#[test]
fn a_comment_that_ends_in_a_carriage_return_does_not_hide_the_file() {
    assert_eq!(json("# one\r# two\ra: 1\r"), r#"[{"a":1}]"#);
}

#[test]
fn a_bad_document_does_not_hide_the_others() {
    let stream = b"a: 1\n---\nb: 'open\n---\nc: caf\xe9\n---\nd: 4\n";
    let read = documents(&stream[..]).map(|document| document?.parse());
    let read: Vec<_> = read
        .map(|value| value.map_or_else(|error| error.to_string(), |value| value.to_string()))
        .collect();
    insta::assert_snapshot!(read.join("\n"), @r#"
    {"a":1}
    line 3, column 4: invalid YAML: unclosed quote
    line 5, column 7: the text is not UTF-8
    {"d":4}
    "#);
}

#[test]
fn errors_name_their_cause_and_place() {
    let bomb: String = (0..40)
        .map(|n| format!("k{}: &a{} [*a{n}, *a{n}]\n", n + 1, n + 1))
        .collect();
    let chain: String = (0..200).map(|n| format!("k{}: &a{} [*a{n}]\n", n + 1, n + 1)).collect();
    let cases = [
        "a:\n\tb: 1",
        "a: *nowhere",
        "a: &self [*self]",
        "a: {<<: 1}",
        "a: .inf",
        "a: !!int one",
        "? [a]\n: 1",
        "kind: Pod\nname: {{ request.name }}",
        "kind: Pod\nname: {{ request.name }}-copy",
        "kind: Pod\nname: {{ .Values.name }}",
        "{{- if .Values.enabled }}\nkind: Pod\n{{- end }}",
        &format!("k0: &a0 x\n{bomb}"),
        &format!("k0: &a0 x\n{chain}"),
        &"[".repeat(100_000),
        &"- ".repeat(100_000),
    ];
    let errors = cases.map(|text| parse(text).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n"), @r#"
    line 2, column 2: invalid YAML: tabs disallowed within this context (block indentation)
    line 1, column 4: invalid YAML: while parsing node, found unknown anchor
    line 1, column 11: an alias refers to the value that holds it
    line 1, column 5: `<<` takes a map or a list of maps
    line 1, column 4: `.inf` is a number that JSON cannot hold
    line 1, column 10: `one` is not a valid `!!int`
    line 1, column 3: a key must be a string, a number or a boolean
    line 2, column 7: a value that starts with `{{` is read as a map
    line 2, column 7: a value that starts with `{{` is read as a map
    line 2, column 7: this is a Helm template that has not been rendered
    line 1, column 1: this is a Helm template that has not been rendered
    line 18, column 18: aliases add more than the limit of 16 MiB to the document
    line 129, column 14: the document nests deeper than the limit of 128 levels
    line 1, column 256: the document nests deeper than the limit of 128 levels
    line 1, column 259: the document nests deeper than the limit of 128 levels
    "#);
}

#[test]
fn an_endless_document_is_refused() {
    let mut stream = documents(std::io::BufReader::with_capacity(1 << 20, std::io::repeat(b'a')));
    assert!(matches!(
        stream.next(),
        Some(Err(Error {
            kind: ErrorKind::TooLarge,
            ..
        }))
    ));
    assert!(stream.next().is_none());
}

#[test]
fn paths_are_located_in_the_stream() {
    let document = only("x: 1\n---\nbase: &b {é: one}\nspec:\n  rules:\n  - <<: *b\n    name: 'two'\n    none:\n");
    let rule = Path::root().key("spec").key("rules").index(0);
    let underlined = |path: &Path| {
        let location = document.locate(path);
        let span = location.span(&document);
        let Position { line, column } = document.position(span.start);
        (line, column, document.text().get(span).unwrap(), location.exact)
    };
    assert_eq!(underlined(&rule.key("name")), (7, 11, "'two'", true));
    assert_eq!(underlined(&rule.key("é")), (3, 14, "one", true));
    assert_eq!(underlined(&rule.key("none")), (8, 5, "none", true));
    assert_eq!(underlined(&rule), (6, 5, "<<: *b", true));
    assert_eq!(
        underlined(&Path::root().key("spec").key("absent")),
        (4, 1, "spec", false)
    );
}

#[test]
fn a_range_is_located_inside_every_style_of_scalar() {
    let styles = [
        "a: é == 'x' &&\n  wrong(1)",
        "a: 'é == ''x'' && wrong(1)'",
        "a: \"\\u00e9 == \\\"x\\\"\\n && \\\n  wrong(1)\"",
        "a: >- # wrong\n  é == 'x'\n\n  && wrong(1)\n",
        "a: |\r\n    é == 'x' &&\r\n      wrong(1)\r\n",
    ];
    for text in styles {
        let document = only(text);
        let start = document.parse().unwrap()["a"].text().find("wrong").unwrap();
        let expected = text.rfind("wrong").unwrap();
        assert_eq!(
            document.locate_within(&Path::root().key("a"), start..start + 5),
            expected..expected + 5,
            "{text}"
        );
    }
}

#[test]
fn output_has_kubectls_layout() {
    let text =
        "a:\n- b: \"on\"\n  c: '*'\n  d:\n    e: []\n- - 1.5\n  - \"1:30\"\nf: |\n  one\n\n  two\ng: nginx:1.2\n";
    assert_eq!(to_string(&parse(text).unwrap()), text);
}

/// Pieces that mean something to a YAML reader.
fn tricky_text() -> impl Strategy<Value = String> {
    let pieces = "-|?|:|: |#| #|'|\"|\\| |\t|\n|\n|\r|---|...|<<|&a |*a|!|%|{{|}|[|]|,|>|0|1|.|e|x|_|no|~|a|é|\u{85}|\u{a0}|\u{feff}|\0";
    let piece = prop::sample::select(pieces.split('|').chain(["|"]).collect::<Vec<_>>());
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

fn any_value() -> impl Strategy<Value = Value> {
    let text =
        || prop_oneof![8 => tricky_text(), 1 => any::<String>(), 1 => tricky_text().prop_map(|text| text.repeat(150))];
    let scalar = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::Bool),
        1 => any::<i64>().prop_map(Value::Int),
        1 => any::<f64>().prop_map(Value::Float),
        6 => text().prop_map(|text| Value::String(Str::new(text))),
    ];
    scalar.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::object),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn yaml_and_json_round_trip(value in any_value()) {
        let text = to_string(&value);
        prop_assert_eq!(&parse(&text).unwrap(), &value, "{}", text);
        prop_assert_eq!(&parse(&value.to_string()).unwrap(), &value);
    }

    #[test]
    fn no_text_panics(lines in prop::collection::vec(tricky_text(), 0..4)) {
        for document in documents(lines.concat().as_bytes()).flatten() {
            let span = document.parse().map_or_else(|error| error.span, |_| document.locate_within(&Path::root(), 1..3));
            prop_assert!(document.text().get(span).is_some());
        }
    }
}

#[test]
fn positions_are_right_throughout_a_long_document() {
    let text = format!("a:\n{}b: {}\n", "- é€😀\n".repeat(300), "é".repeat(1500));
    let document = documents(text.as_bytes()).next().unwrap().unwrap();
    for (offset, _) in text.char_indices().chain([(text.len(), ' ')]) {
        let lines: Vec<_> = text.split_at(offset).0.split('\n').collect();
        let column = lines[lines.len() - 1].chars().count() + 1;
        assert_eq!(
            document.position(offset),
            Position {
                line: lines.len(),
                column
            }
        );
    }
}
