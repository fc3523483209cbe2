//! The language's own conformance suite.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_cel::{Activation, Arena, Env, Libraries, Offline, Type};
use pintle_value::Value;

use crate::textproto::Node;

#[test]
#[ignore = "needs a public suite: see CONTRIBUTING.md"]
fn public_suite_every_case_without_protobuf_messages_passes() {
    let failures = failures(Libraries::SPECIFICATION);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Policies run in Kubernetes' dialect. These are all the cases in which it departs from the specification.
#[test]
#[ignore = "needs a public suite: see CONTRIBUTING.md"]
fn public_suite_the_dialect_of_kubernetes_departs_only_where_known() {
    let failures = failures(Libraries::empty());
    insta::assert_snapshot!(
        "the_dialect_of_kubernetes_departs_only_where_known",
        failures
            .iter()
            .map(|failure| failure.split(':').next().unwrap())
            .collect::<Vec<_>>()
            .join("\n")
    );
}

fn failures(dialect: Libraries) -> Vec<String> {
    let mut files: Vec<_> = crate::suite("cel")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let mut passed = 0;
    let mut skipped = 0;
    let mut failures = Vec::new();
    for path in files {
        let file = Node::parse(&std::fs::read_to_string(path).unwrap());
        for case in file.all("section").flat_map(|section| section.all("test")) {
            if needs_messages(case) {
                skipped += 1;
            } else if let Err(problem) = check(case, dialect) {
                let name = format!("{}/{}", file.at("name").text(), case.at("name").text());
                failures.push(format!("{name}: {}: {problem}", case.at("expr").text()));
            } else {
                passed += 1;
            }
        }
    }
    eprintln!(
        "{passed} passed, {} failed, {skipped} need protobuf message types",
        failures.len()
    );
    assert!(passed > 1000);
    failures
}

/// Whether the case builds a message, or binds or expects one.
fn needs_messages(node: &Node) -> bool {
    let builds = |source: &str| {
        ["TestAllTypes", "Value{", "Any{"]
            .iter()
            .any(|name| source.contains(name))
    };
    node.fields
        .iter()
        .any(|(name, field)| name == "object_value" || name == "expr" && builds(field.text()) || needs_messages(field))
}

fn check(case: &Node, dialect: Libraries) -> Result<(), String> {
    let source = case.at("expr").text();
    let expected = match (case.get("eval_error"), case.get("value")) {
        (Some(error), _) => {
            return match evaluate(case, dialect, source) {
                Ok(Err(_)) => Ok(()),
                Err(message) if message == error.at("errors").at("message").text() => Ok(()),
                other => Err(format!("expected an error at run time, got {other:?}")),
            };
        }
        (None, Some(expected)) => value(expected),
        (None, None) => (Value::Bool(true), "bool"),
    };
    let result = evaluate(case, dialect, source)??;
    let ty = evaluate(case, dialect, &format!("type({source}\n)"))??;
    let same = match (&result, &expected.0) {
        (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan(),
        (a, b) => a == b,
    };
    if same && ty == expected.1 {
        Ok(())
    } else {
        Err(format!("expected {expected:?}, got {result} of type {ty}"))
    }
}

/// The outer error is the compiler's.
fn evaluate(case: &Node, dialect: Libraries, source: &str) -> Result<Result<Value, String>, String> {
    let mut libraries = dialect | Libraries::MIXED_LITERALS;
    libraries.set(
        Libraries::UNCHECKED,
        case.get("disable_check").is_some_and(|flag| flag.text() == "true"),
    );
    let mut env = Env::new(libraries);
    env.set_container(case.get("container").map_or("", Node::text));
    let mut bindings = Vec::new();
    let mut source = source.to_owned();
    for binding in case.all("bindings") {
        let name = binding.at("key").text();
        // A variable holds JSON, which has no bytes.
        if let Some(bytes) = binding.at("value").at("value").get("bytes_value") {
            source = format!("cel.bind({name}, b'{}', {source})", bytes.bytes.escape_ascii());
        }
        let declared = case
            .all("type_env")
            .find(|declaration| declaration.at("name").text() == name);
        let slot = env.declare(
            name,
            declared.map_or(Type::Dyn, |declaration| ty(declaration.at("ident").at("type"))),
        );
        bindings.push((slot, value(binding.at("value").at("value")).0));
    }
    let program = env.compile(&source).map_err(|error| error.message)?;
    let arena = Arena::new();
    let mut activation = Activation::new(&arena, &Offline);
    for (slot, value) in &bindings {
        activation.bind(*slot, value);
    }
    Ok(activation.eval(&program).map_err(|error| error.to_string()))
}

fn ty(node: &Node) -> Type {
    let (kind, node) = &node.fields[0];
    match (kind.as_str(), node.text()) {
        ("list_type", _) => Type::list(ty(node.at("elem_type"))),
        ("map_type", _) => Type::map(ty(node.at("key_type")), ty(node.at("value_type"))),
        (_, "BOOL") => Type::Bool,
        (_, "INT64") => Type::Int,
        (_, "STRING") => Type::String,
        _ => Type::Dyn,
    }
}

/// The value as JSON has it, and the name of its type.
fn value(node: &Node) -> (Value, &'static str) {
    let (kind, node) = &node.fields[0];
    let entry = |entry: &Node| {
        let key = value(entry.at("key")).0;
        (
            key.as_str().map_or_else(|| key.to_string(), str::to_owned),
            value(entry.at("value")).0,
        )
    };
    match kind.as_str() {
        "null_value" => (Value::Null, "null_type"),
        "bool_value" => (Value::Bool(node.text() == "true"), "bool"),
        "int64_value" => (Value::Int(node.text().parse().unwrap()), "int"),
        "uint64_value" => (node.text().parse::<u64>().unwrap().into(), "uint"),
        "double_value" => (Value::Float(node.text().parse().unwrap()), "double"),
        "string_value" => (node.text().into(), "string"),
        "bytes_value" => (BASE64_STANDARD.encode(&node.bytes).into(), "bytes"),
        "type_value" => (node.text().into(), "type"),
        "list_value" => (Value::array(node.all("values").map(|item| value(item).0)), "list"),
        "map_value" => (Value::object(node.all("entries").map(entry)), "map"),
        other => panic!("unknown kind of value {other}"),
    }
}
