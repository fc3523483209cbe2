//! The expressions of published policies compile.

use pintle_cel::{Env, Libraries, Type};
use pintle_value::{Value, yaml};

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_only_expressions_that_kyverno_refuses_are_refused() {
    let mut compiled = 0;
    let mut refused = Vec::new();
    for name in ["policies", "kyverno", "field"] {
        let root = crate::suite(name);
        for entry in walkdir::WalkDir::new(&root)
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap)
        {
            let text = std::fs::read_to_string(entry.path())
                .ok()
                .filter(|text| text.contains("xpression:"));
            for document in text.and_then(|text| yaml::parse_all(&text).ok()).unwrap_or_default() {
                // Files that assert on a policy's status hold only part of it.
                if !document.kind().contains("Policy") || document.get("status").is_some() {
                    continue;
                }
                visit(
                    &environment(document.kind()),
                    &document["spec"],
                    &mut |result| match result {
                        Ok(()) => compiled += 1,
                        Err(error) => refused.push(format!(
                            "{}: {error}",
                            entry.path().strip_prefix(&root).unwrap().display()
                        )),
                    },
                );
            }
        }
    }
    eprintln!("{compiled} compiled, {} refused", refused.len());
    assert!(compiled > 1000);
    insta::assert_snapshot!("only_expressions_that_kyverno_refuses_are_refused", refused.join("\n"));
}

fn environment(kind: &str) -> Env {
    let mut libraries = crate::libraries();
    libraries.set(Libraries::NAMESPACED, kind.starts_with("Namespaced"));
    libraries.set(
        Libraries::MIXED_LITERALS,
        kind.contains("Generating") || kind.contains("Mutating"),
    );
    let (mut env, _) = crate::env(libraries);
    env.declare("namespaceObject", Type::namespace());
    for name in [
        "request",
        "oldObject",
        "params",
        "exceptions",
        "images",
        "attestors",
        "attestations",
        "ref",
    ] {
        env.declare(name, Type::Dyn);
    }
    env
}

fn visit(outer: &Env, value: &Value, report: &mut dyn FnMut(Result<(), String>)) {
    let mut env = outer.clone();
    for variable in value["variables"].items() {
        let program = env.compile(variable["expression"].text());
        report(
            program
                .as_ref()
                .map(|program| env.define("variables", variable["name"].text(), program))
                .map_err(ToString::to_string),
        );
    }
    for (key, member) in value.entries().filter(|(key, _)| *key != "variables") {
        match member.as_str() {
            Some(source) if key.ends_with("xpression") => {
                report(env.compile(source).map(drop).map_err(|error| error.message))
            }
            _ => visit(&env, member, report),
        }
    }
    value.items().iter().for_each(|item| visit(&env, item, report));
}
