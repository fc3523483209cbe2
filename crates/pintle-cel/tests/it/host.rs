//! What expressions ask of their host.

use std::cell::RefCell;

use pintle_cel::{Activation, Arena, Call, Host, Libraries};
use pintle_value::{Value, json};

#[derive(Default)]
struct Recorder(RefCell<Vec<String>>);

impl Host for Recorder {
    fn call(&self, call: Call<'_>) -> Result<Value, String> {
        self.0.borrow_mut().push(format!("{call:?}"));
        Ok(match call {
            Call::ResourceName { .. } => "pods".into(),
            Call::Authorize { .. } => json!({"allowed": true, "reason": "a role"}),
            Call::GlobalContext { name: "broken", .. } => return Err("not ready".to_owned()),
            _ => json!(1),
        })
    }

    fn variable(&self, name: &str) -> Result<Value, String> {
        self.0.borrow_mut().push(name.to_owned());
        Ok(json!({"resource": {"group": "apps", "resource": "deployments"}, "namespace": "shop", "name": "web"}))
    }

    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::constant(86_400, 0)
    }
}

fn calls(libraries: Libraries, fixture: &str) -> String {
    crate::transcript(fixture, |source| {
        let host = Recorder::default();
        let result = crate::run(libraries, &host, source)?;
        Err(format!("{}\n= {result}", host.0.take().join("\n")))
    })
    .replace("    ! ", "    ")
}

#[test]
fn calls_from_a_cluster_wide_policy() {
    insta::assert_snapshot!(calls(crate::libraries(), include_str!("fixtures/calls.cel")));
}

#[test]
fn a_namespaced_policy_cannot_name_a_namespace() {
    insta::assert_snapshot!(calls(
        crate::libraries() | Libraries::NAMESPACED,
        include_str!("fixtures/namespaced.cel")
    ));
}

#[test]
fn variables_are_evaluated_on_first_use_and_once() {
    let (mut env, _) = crate::env(crate::libraries());
    for (name, source) in [
        ("unused", "random()"),
        ("user", "request.name"),
        ("broken", "globalContext.Get('broken')"),
    ] {
        env.define("variables", name, &env.compile(source).unwrap());
    }
    let first = env
        .compile("variables.broken || variables.user + variables['user'] == 'web' + request.name")
        .unwrap();
    let second = env
        .compile("has(variables.user) && variables.?broken.orValue(true)")
        .unwrap();
    let arena = Arena::new();
    let host = Recorder::default();
    let activation = Activation::new(&arena, &host);
    assert_eq!(activation.eval_bool(&first), Ok(true));
    assert_eq!(activation.eval_bool(&second).unwrap_err().to_string(), "not ready");
    assert_eq!(
        host.0.take(),
        [r#"GlobalContext { name: "broken", projection: "" }"#, "request"]
    );
}
