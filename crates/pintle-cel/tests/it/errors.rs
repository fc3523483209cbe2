//! Errors, as the user sees them.

use pintle_cel::{Activation, Arena, Env, Libraries, Offline, Type};

#[test]
fn messages() {
    let eval = |source: &str| crate::eval(source).inspect(|value| panic!("{source} gave {value}"));
    insta::assert_snapshot!(crate::transcript(include_str!("fixtures/errors.cel"), eval));
}

#[test]
fn an_error_points_into_its_line() {
    let source = "true &&\r\n  'é' == nope";
    let error = Env::new(Libraries::empty()).compile(source).unwrap_err();
    assert_eq!(error.span.text(source), "nope");
    assert_eq!(
        error.render(source),
        "ERROR: <input>:2:10: undeclared reference to 'nope' (in container '')\n |   'é' == nope\n | .........^"
    );
}

#[test]
fn a_result_of_the_wrong_type_is_refused_early_if_it_can_be() {
    let env = Env::new(Libraries::empty());
    let error = env.compile_as("1", &[Type::String, Type::Null]).unwrap_err();
    assert_eq!(
        error.message,
        "output is expected to be of type string or null, but is int"
    );
    let program = env.compile_as("dyn(1)", &[Type::Bool]).unwrap();
    let arena = Arena::new();
    let error = Activation::new(&arena, &Offline).eval_bool(&program).unwrap_err();
    assert_eq!(error.to_string(), "type conversion error from 'int' to 'bool'");
}

#[test]
fn a_library_that_is_off_is_undeclared() {
    for source in [
        "image('a')",
        "Object{}",
        "authorizer",
        "generator.Apply('a', [])",
        "x509.decode('')",
    ] {
        let error = crate::run(Libraries::empty(), &Offline, source).unwrap_err();
        assert!(error.contains("undeclared reference"), "{error}");
    }
}
