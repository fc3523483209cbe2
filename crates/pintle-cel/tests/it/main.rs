#![expect(clippy::unwrap_used, clippy::panic, clippy::indexing_slicing, reason = "tests")]

mod api_server;
mod conformance;
mod errors;
mod host;
mod language;
mod limits;
mod policies;
mod properties;
mod textproto;

use std::path::{Path, PathBuf};

use pintle_cel::{Activation, Arena, Env, Host, Libraries, Offline, Slot, Type};
use pintle_value::{Value, json};

fn suite(name: &str) -> PathBuf {
    Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join(name)
}

/// Every library of a cluster-wide policy.
fn libraries() -> Libraries {
    Libraries::all()
        - Libraries::NAMESPACED
        - Libraries::MIXED_LITERALS
        - Libraries::UNCHECKED
        - Libraries::SPECIFICATION
}

/// An environment with `object` and `request`.
fn env(libraries: Libraries) -> (Env, Slot) {
    let mut env = Env::new(libraries);
    let object = env.declare("object", Type::Dyn);
    env.declare("request", Type::admission_request());
    env.declare_group("variables");
    (env, object)
}

fn pod() -> Value {
    json!({
        "metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web", "cost-center": "7"}, "annotations": null},
        "spec": {"priority": 5, "containers": [
            {"name": "app", "image": "ghcr.io/acme/app:1.2", "ports": [{"containerPort": 80}]},
            {"name": "proxy", "image": "envoy", "securityContext": {"privileged": true}},
        ]},
    })
}

/// The result on [`pod`], or the error as the user sees it.
fn run(libraries: Libraries, host: &dyn Host, source: &str) -> Result<Value, String> {
    let ((env, object), pod, arena) = (env(libraries), pod(), Arena::new());
    let program = env.compile(source).map_err(|error| {
        error.render(source)
            + &error
                .suggestion
                .map(|name| format!("\nsuggestion: {name}"))
                .unwrap_or_default()
    })?;
    let mut activation = Activation::new(&arena, host);
    activation.bind(object, &pod);
    activation.eval(&program).map_err(|error| error.to_string())
}

fn eval(source: &str) -> Result<Value, String> {
    run(libraries(), &Offline, source)
}

/// Each line of a fixture that is not blank or a comment, with what it gives.
fn transcript(fixture: &str, eval: impl Fn(&str) -> Result<Value, String>) -> String {
    let entry = |line: &str| match line.is_empty() || line.starts_with("//") {
        true => format!("{line}\n"),
        false => format!(
            "{line}\n    {}\n",
            eval(line)
                .map_or_else(|error| format!("! {error}"), |value| format!("= {value}"))
                .replace('\n', "\n    ")
        ),
    };
    fixture.lines().map(entry).collect()
}
