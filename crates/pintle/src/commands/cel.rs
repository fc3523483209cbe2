//! `pintle cel`

use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use pintle_cel::{Activation, Arena, Call, Env, Host, Libraries, Offline, Type};
use pintle_files::Diagnostic;
use pintle_value::Value;

use super::query::Query;

/// Evaluate CEL expressions against a JSON or YAML document, which is `object`
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle cel -i pod.yaml 'object.spec.containers.map(c, c.image)'")]
pub(crate) struct Args {
    #[command(flatten)]
    query: Query,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut env = Env::new(Libraries::KYVERNO | Libraries::X509 | Libraries::USER | Libraries::PATCH);
    let object = env.declare("object", Type::Dyn);
    let compile = |file, text: &str| {
        env.compile(text).map_err(|error| {
            let hint = error.suggestion.as_ref().map(|name| format!("did you mean {name:?}?"));
            Box::new(
                Diagnostic::error(file, &error)
                    .hint(hint)
                    .at(text, 1, error.span.start..error.span.end),
            )
        })
    };
    args.query.run(compile, |program, document| {
        let arena = Arena::new();
        let mut activation = Activation::new(&arena, &ThisMachine);
        activation.bind(object, document);
        activation.eval(program).context("error evaluating CEL expression")
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Has a clock and randomness, and reaches nothing else.
struct ThisMachine;

impl Host for ThisMachine {
    fn call(&self, call: Call<'_>) -> Result<Value, String> {
        let Call::Random { pattern } = call else {
            return Offline.call(call);
        };
        pintle_builtins::random::matching(pattern, fastrand::u64(..))
            .map(Value::from)
            .map_err(|error| error.to_string())
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}
