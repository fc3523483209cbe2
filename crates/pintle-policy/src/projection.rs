//! The views of a GlobalContextEntry's data.

use pintle_api::Problems;
use pintle_cel::{Activation, Arena, Env, Libraries, Offline, Slot, Type};
use pintle_jmespath::FixedEnvironment;
use pintle_value::{Path, Value};

/// Computes one view of an entry's data.
#[derive(Debug)]
pub enum Projection {
    JmesPath(pintle_jmespath::Expression),
    /// Reads the data from the slot.
    Cel(Slot, pintle_cel::Program),
}

impl Projection {
    /// Compiles whichever of the two is given. `at` is their parent, in which `jmes_path` is the field `jmes_field`.
    pub fn compile(
        expression: &str,
        (jmes_field, jmes_path): (&str, &str),
        at: &Path,
        problems: &mut Problems,
    ) -> Option<Self> {
        let (path, compiled) = match (expression, jmes_path) {
            ("", "") => (
                at.clone(),
                Err(format!("one of expression and {jmes_field} is required")),
            ),
            ("", source) => {
                let compiled = pintle_jmespath::Expression::compile(source);
                (
                    at.key(jmes_field),
                    compiled.map(Self::JmesPath).map_err(|error| error.to_string()),
                )
            }
            (source, "") => (at.key("expression"), Self::cel(source)),
            _ => (
                at.clone(),
                Err(format!("only one of expression and {jmes_field} may be given")),
            ),
        };
        compiled.map_err(|message| _ = problems.error(&path, message)).ok()
    }

    /// Without Kyverno's libraries, a projection cannot look anything up.
    fn cel(source: &str) -> Result<Self, String> {
        let mut env = Env::new(Libraries::MIXED_LITERALS);
        let slot = env.declare("object", Type::Dyn);
        let program = env
            .compile(source)
            .map_err(|error| error.render(source).lines().take(1).collect::<String>())?;
        Ok(Self::Cel(slot, program))
    }

    pub fn apply(&self, data: &Value, environment: &FixedEnvironment) -> Result<Value, String> {
        match self {
            Self::JmesPath(expression) => expression.search(data, environment).map_err(|error| error.to_string()),
            Self::Cel(slot, program) => {
                let arena = Arena::new();
                let mut activation = Activation::new(&arena, &Offline);
                activation.bind(*slot, data);
                activation.eval(program).map_err(|error| error.to_string())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    fn project(expression: &str, jmes_path: &str) -> Result<Value, String> {
        let mut problems = Problems::default();
        let at = Path::root().key("it");
        let projection = Projection::compile(expression, ("jmesPath", jmes_path), &at, &mut problems);
        let environment = FixedEnvironment {
            now: jiff::Timestamp::UNIX_EPOCH,
            seed: 0,
        };
        projection
            .ok_or_else(|| problems.summary())?
            .apply(&json!([{"n": 9007199254740995_i64}]), &environment)
    }

    #[test]
    fn takes_exactly_one_language() {
        assert_eq!(
            project("object.map(it, it.n + 1)", ""),
            Ok(json!([9007199254740996_i64]))
        );
        assert_eq!(project("", "length(@)"), Ok(json!(1)));
        assert_eq!(
            project("", "").unwrap_err(),
            "it: one of expression and jmesPath is required"
        );
        assert_eq!(
            project("object", "@").unwrap_err(),
            "it: only one of expression and jmesPath may be given"
        );
        assert!(
            project("globalContext.Get('a', '')", "")
                .unwrap_err()
                .starts_with("it.expression: ")
        );
    }
}
