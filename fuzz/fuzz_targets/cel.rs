//! Input: an expression, and after a `---` line its `object`.
#![no_main]

use pintle_cel::{Activation, Arena, CompileError, Env, Error, Libraries, Offline, Type, syntax};
use pintle_fuzz::text_and_document;
use pintle_value::Value;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((source, object)) = text_and_document(input) else {
        return;
    };
    // No policy has both kinds of response.
    let unused = if source.contains("envoy") {
        Libraries::HTTP_AUTHORIZATION
    } else {
        Libraries::ENVOY
    };
    let libraries = Libraries::all() - Libraries::NAMESPACED - Libraries::SPECIFICATION - unused;
    let checked = run(libraries - Libraries::UNCHECKED, source, &object);
    if let Err(error) = &checked {
        assert!(source.get(error.span.start..error.span.end).is_some(), "{error:?}");
        error.render(source);
    }
    let Ok(unchecked) = run(libraries, source, &object) else {
        return;
    };
    assert_eq!(
        syntax::rewrite(source, &syntax::parse(source).unwrap(), &mut |_| None),
        source
    );
    // Checking picks overloads early, and must not change what they give. Text is compared, since NaN is not NaN.
    if let (Ok(Ok(checked)), Ok(unchecked)) = (checked, unchecked) {
        assert_eq!(checked.to_string(), unchecked.to_string());
    }
});

fn run(libraries: Libraries, source: &str, object: &Value) -> Result<Result<Value, Error>, CompileError> {
    let mut env = Env::new(libraries);
    let arena = Arena::new();
    let slot = env.declare("object", Type::Dyn);
    let program = env.compile(source)?;
    let mut activation = Activation::new(&arena, &Offline);
    activation.bind(slot, object);
    Ok(activation.eval(&program))
}
