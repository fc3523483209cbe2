//! The language, its libraries and its reference.

use pintle_cel::{Offline, Reads, Type, syntax};
use pintle_value::Value;

#[test]
fn results() {
    let eval = |source: &str| crate::eval(source).inspect_err(|error| panic!("{source}: {error}"));
    insta::assert_snapshot!(crate::transcript(include_str!("fixtures/language.cel"), eval));
}

#[test]
fn every_example_in_the_reference_is_true() {
    let wrong: Vec<_> = pintle_cel::examples()
        .map(|(libraries, example)| (example, crate::run(libraries, &Offline, example)))
        .filter(|(_, result)| *result != Ok(Value::Bool(true)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(pintle_cel::examples().count() > 100);
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/cel.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(path, pintle_cel::reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == pintle_cel::reference(),
        "stale: run with INSTA_UPDATE=always"
    );
}

#[test]
fn line_endings_do_not_change_a_result() {
    let source = "// a comment\n'''a\nb''' +\n'c'\n";
    assert_eq!(crate::eval(source), Ok("a\nbc".into()));
    assert_eq!(crate::eval(&source.replace('\n', "\r\n")), crate::eval(source));
}

#[test]
fn types_are_inferred() {
    let (env, _) = crate::env(crate::libraries());
    let ty = |source| env.compile(source).unwrap().result_type().to_string();
    assert_eq!(ty("request.userInfo.groups.map(g, g.size())"), "list(int)");
    assert_eq!(ty("request.?userInfo.extra['a']"), "optional_type(list(string))");
    assert_eq!(ty("true ? [] : [JSONPatch{}]"), "list(JSONPatch)");
    assert_eq!(ty("object.a + 'b'"), "string");
    assert_eq!(ty("object.a + object.b"), "dyn");
    assert_eq!(ty("{}"), "map(dyn, dyn)");
}

#[test]
fn a_program_knows_what_it_reads_through_variables() {
    let (mut env, object) = crate::env(crate::libraries());
    let user = env.declare("user", Type::Dyn);
    let old = env.declare("oldObject", Type::Dyn);
    env.define(
        "variables",
        "stale",
        &env.compile("object.?status.at.orValue(time.now()) == user").unwrap(),
    );
    env.define("variables", "unused", &env.compile("http.Get(oldObject.url)").unwrap());
    let program = env
        .compile("variables.stale && [1].all(oldObject, oldObject == object['spec'])")
        .unwrap();
    assert_eq!(
        ["spec", "status", "metadata"].map(|field| program.uses_field(object, field)),
        [true, true, false]
    );
    assert!(program.uses_field(user, "anything") && !program.uses(old));
    assert_eq!(program.reads(), Reads::CLOCK);
}

#[test]
fn rewriting_keeps_the_rest_of_the_text() {
    let source = "(object.?spec).a  // object.spec\n  == 'object.spec' && [object['spec']].all(s, s != object.specs)";
    let replace = &mut |expr: &syntax::Expr| {
        (expr.path()? == ["object", "spec"]).then(|| format!("{}.template", expr.span.text(source)))
    };
    assert_eq!(
        syntax::rewrite(source, &syntax::parse(source).unwrap(), replace),
        "(object.?spec.template).a  // object.spec\n  == 'object.spec' && [object['spec'].template].all(s, s != object.specs)"
    );
}
