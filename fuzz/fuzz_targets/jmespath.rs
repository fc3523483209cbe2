//! Input: an expression, and after a `---` line the document to search.
#![no_main]

use pintle_fuzz::text_and_document;
use pintle_jmespath::{Expression, FixedEnvironment};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((source, document)) = text_and_document(input) else {
        return;
    };
    for compile in [Expression::compile, Expression::compile_assertion] {
        let expression = match compile(source) {
            Ok(expression) => expression,
            Err(error) => {
                assert!(source.get(error.span.clone()).is_some(), "{error:?}");
                continue;
            }
        };
        let search = |expression: &Expression| expression.search_with(&document, &FixedEnvironment::default()).ok();
        let found = search(&expression);
        if let Ok(bracketed) = compile(&format!("({source})")) {
            assert_eq!(search(&bracketed), found);
        }
        // Autogen rewrites paths: putting a path's first key in its own place must change nothing.
        let rewritten =
            expression.rewrite(|path| Some((1, pintle_value::Value::from(path.keys().next()?).to_string())));
        assert_eq!(search(&compile(&rewritten).unwrap()), found, "{rewritten}");
    }
});
