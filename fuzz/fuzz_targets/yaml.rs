//! Input: a stream of YAML or JSON documents.
#![no_main]

use pintle_fuzz::assert_diff_applies;
use pintle_value::{Path, Value, json, yaml};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut previous = Value::Null;
    for document in yaml::documents(input).flatten() {
        let value = match document.parse() {
            Ok(value) => value,
            Err(error) => {
                assert!(document.text().get(error.span.clone()).is_some(), "{error:?}");
                continue;
            }
        };
        // A tab, even in a comment, leaves the whole document to the general parser.
        let text = document.text();
        if text.is_ascii() && !text.trim_start().starts_with(['{', '[']) {
            let with_tab = format!("#\t\n{}", text.strip_prefix("---\n").unwrap_or(text));
            assert_eq!(yaml::parse(&with_tab).unwrap(), value);
        }
        let written = yaml::to_string(&value);
        assert_eq!(yaml::parse(&written).unwrap(), value, "written as:\n{written}");
        if let Ok(read) = json::parse(value.to_string()) {
            assert_eq!(read, value);
        }
        assert_diff_applies(&previous, &value);
        let path = last_leaf(&value, Path::root());
        for span in [
            document.locate(&path).span(&document),
            document.locate_within(&path, 1..3),
        ] {
            assert!(document.text().get(span.clone()).is_some(), "{path} is at {span:?}");
        }
        previous = value;
    }
});

fn last_leaf(value: &Value, path: Path) -> Path {
    match (value.items(), value.entries().next_back()) {
        ([before @ .., item], _) => last_leaf(item, path.index(before.len())),
        (_, Some((key, member))) => last_leaf(member, path.key(key.clone())),
        _ => path,
    }
}
